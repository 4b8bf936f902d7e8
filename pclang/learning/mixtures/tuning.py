"""Choosing the mixtures' settings on held-out rows, one setting at a time, and the final fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import add
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import Builder, Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.learning.background import background_share
from pclang.learning.mixtures import targets
from pclang.learning.mixtures.assembly import assemble
from pclang.learning.mixtures.clusters import Clusters, ClusterStatistics, Members, Regularization, estimate
from pclang.learning.mixtures.em import assign, fit_mixture, gather_statistics, shares_and_log_totals
from pclang.learning.mixtures.features import FeatureLayout, Features
from pclang.learning.mixtures.intervals import spread_factor, with_spread
from pclang.learning.mixtures.links import find_links
from pclang.learning.mixtures.refinement import StepSizes, refined
from pclang.learning.mixtures.starts import by_k_means, by_tree, points_of, with_label_effects
from pclang.learning.task import LEAST_TO_TUNE, WORTH_MIXING, Learned, Task, first_near_best

CLUSTERS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
STEPS, FINAL_STEPS = 6, 20
MOST_RUNS = 12
MOST_CLUSTERS = 800
"""In all runs together, which bounds the size of the circuit."""
MOST_NUMBERS = 400_000
MOST_ROWS = 20_000
"""EM runs on no more rows than this. The last step takes all of them."""
MOST_TUNING_ROWS = 5_000
MOST_FEATURES = 20_000_000
WORTH_NORMALS = 0.1
"""The nats for each row that justify multivariate leaves, which refuse some events."""
_SIZES = (1.0, 2.0, 0.5, 1.4, 0.7, 0.25)
"""Runs differ in their number of clusters, by these factors in turn."""
_CLASS_RATES = (StepSizes(shared=0.02), StepSizes(), StepSizes(0.01, 0.02))
"""The shared tilt comes first: it has few numbers, and often helps by less than a small table can show."""
_NUMBER_RATES = (StepSizes(), StepSizes(own=0.03))
_FINAL_GRADIENT_STEPS = 300
_BROAD = ((1.5, 0.9), (5.0, 0.1), (25.0, 1e-4))
"""How many times as wide as the table each broad cluster is, and its part of the share for unusual rows."""


class MixtureSettings(NamedTuple):
    clusters: int
    smoothing: float
    runs: int
    blur: float


class _Recipe(NamedTuple):
    """The user's `MixtureSettings`, and then the settings that only tuning chooses."""

    clusters: int
    smoothing: float
    runs: int
    blur: float
    columns: tuple[int, ...]
    """For a target, the columns that bear on it. The others are independent of these."""
    steps: int = STEPS
    by_tree: bool = False
    members: Members = "best"
    rates: StepSizes = StepSizes()
    spread: float = 1.0
    """The factor on a numeric target's sd, given the other members of a Normal."""


def learn(task: Task, fixed: dict[str, Any], tune: bool) -> Learned:
    search = _MixtureSearch(task)
    recipe, held_out = search.default()._replace(**fixed), None
    if fixed.get("blur") and task.target is None:  # Likelihood would choose whatever undoes the blur.
        runs = 6 if tune else 3
        clusters = min(len(search.rows) // 16, search.most_clusters(recipe.columns) // runs)
        recipe = recipe._replace(**{"clusters": max(clusters, 1), "runs": runs, "steps": 0, **fixed})
    elif tune and len(search.rows) >= LEAST_TO_TUNE:
        recipe, held_out = search.tune(recipe, fixed)
    circuit = search.circuit(recipe)
    is_likelihood = task.target is None and not task.validation.size  # Validation rows get the circuit's own.
    return task.learned(circuit, MixtureSettings(*recipe[:4]), held_out if is_likelihood else None)


class _MixtureFitter:
    """Fits mixtures to some rows of some columns. Each run has its own stream of random numbers."""

    def __init__(
        self, task: Task, layout: FeatureLayout, rows: Ints, target: int | None, stretches: Floats
    ) -> None:
        self._task, self._target, self._stretches = task, target, stretches
        self.features = Features.of(layout, rows)
        self._points = points_of(self.features, target)
        self._fitted: dict[tuple[_Recipe, int], Clusters] = {}

    def mixtures(self, recipe: _Recipe) -> list[Clusters]:
        key = recipe._replace(runs=0, rates=StepSizes(), spread=1.0)
        wanted = [run for run in range(recipe.runs) if (key, run) not in self._fitted]

        def fit(at: int) -> None:
            self._fitted[key, wanted[at]] = self._fit(recipe, wanted[at])

        self._task.in_parallel(fit, len(wanted))
        return [self._fitted[key, run] for run in range(recipe.runs)]

    def average(self, mixtures: Sequence[Clusters], recipe: _Recipe) -> Clusters:
        """All their clusters, and a few broad, light ones that carry the table's overall trend far out."""
        clusters, target = Clusters.joined(mixtures), self._target
        if target is not None and (recipe.rates.own or recipe.rates.shared):
            hidden = Features.of(
                self.features.layout, _subsample(self._task, self.features.rows, MOST_TUNING_ROWS), target
            )
            clusters = refined(
                clusters, hidden, target, recipe.rates, np.random.default_rng([self._task.seed])
            )
        if target is not None and recipe.spread != 1:
            clusters = with_spread(clusters, target, recipe.spread)
        if not len(self.features.layout.joint) or recipe.members == "none":
            return clusters
        (whole,) = self.mixtures(_Recipe(1, 1.0, 1, recipe.blur, (), steps=0, members="all"))
        weight = clusters.sizes.sum() * background_share(self.features.layout.coding) / whole.sizes.sum()
        broad = [
            replace(whole, sizes=whole.sizes * weight * share, covariances=whole.covariances * width**2)
            for width, share in _BROAD
        ]
        return Clusters.joined([clusters, *broad])

    def estimated(self, statistics: ClusterStatistics, recipe: _Recipe) -> Clusters:
        self._task.advance()
        return estimate(
            self.features.layout, statistics, Regularization(recipe.smoothing, recipe.members, recipe.blur)
        )

    def _fit(self, recipe: _Recipe, run: int) -> Clusters:
        features, target = self.features, self._target
        random = np.random.default_rng([self._task.seed, run + 1])
        count, points = max(round(recipe.clusters * _SIZES[run % len(_SIZES)]), 1), self._points
        stretches = self._stretches * random.lognormal(0, 0.5, len(self._stretches))  # So that runs differ.
        if recipe.blur and target is None:  # The blur is in each column's own spread, and so are distances.
            points, stretches = points_of(features, by_rank=False), self._stretches
        if target is not None:
            outcomes = targets.outcomes_of(features, target, random, residual=run % 3 != 2)
            points = with_label_effects(points, features, outcomes, target)
        if target is not None and recipe.by_tree:
            labels = by_tree(points, count, outcomes, random)[0]
        else:
            labels = by_k_means(points, count, stretches, random)
        if target is not None and targets.is_class(features, target):
            labels = np.unique(labels * 2**16 + targets.classes_of(features, target), return_inverse=True)[1]
        return fit_mixture(features, labels, recipe.steps, lambda each: self.estimated(each, recipe), random)


class _MixtureSearch:
    """Tries recipes on held-out rows, and keeps the layouts and fitted mixtures that they share."""

    def __init__(self, task: Task) -> None:
        self._task, self._all_columns = task, tuple(range(len(task.coding.is_bool)))
        self.rows = task.training
        self._layouts: dict[tuple[int, ...], FeatureLayout] = {}
        self._folds: dict[tuple[int, ...], list[tuple[_MixtureFitter, Features]]] = {}
        layout = self._layout(self._all_columns)
        self._most_rows = min(MOST_ROWS, max(MOST_FEATURES // layout.width, 1000))
        self._importances = np.ones(len(self._all_columns))
        if task.target is not None:
            features = Features.of(
                layout, self._labelled(_subsample(self._task, self.rows, MOST_TUNING_ROWS))
            )
            self._importances = targets.importances(features, task.target, np.random.default_rng([task.seed]))

    def default(self) -> _Recipe:
        clusters = min(max(math.isqrt(len(self.rows)) // 2, 1), self.most_clusters(self._all_columns) // 4)
        recipe = _Recipe(clusters if len(self.rows) >= LEAST_TO_TUNE else 1, 1.0, 3, 0.0, self._all_columns)
        return recipe if self._task.target is None else recipe._replace(steps=0, members="all")

    def tune(self, best: _Recipe, fixed: dict[str, Any]) -> tuple[_Recipe, Floats]:
        scores: dict[_Recipe, Floats] = {}

        def choose(
            setting: str, values: Sequence[Any], margin: float = 0.0, start: int | None = None
        ) -> None:
            """The simplest value comes first. From `start`, each direction is followed while it gains."""
            nonlocal best
            self._task.advance(0.1 if self._task.target is None else 0.07, f"choosing {setting}")
            if setting in fixed:
                return
            candidates = [best._replace(**{setting: value}) for value in values]
            if start is not None:
                tried = {start: score(candidates[start]).mean()}
                for direction in (1, -1):
                    at = start + direction
                    while 0 <= at < len(values) and abs(at - max(tried, key=tried.__getitem__)) <= 2:
                        tried[at], at = score(candidates[at]).mean(), at + direction
                candidates = [candidates[at] for at in sorted(tried)]
            best = candidates[first_near_best([score(candidate) for candidate in candidates], margin)]

        def score(recipe: _Recipe) -> Floats:
            if recipe not in scores:
                folds = self._folds_of(recipe.columns)
                scores[recipe] = np.concatenate([self._score(*fold, recipe) for fold in folds])
            return scores[recipe]

        def choose_clusters() -> None:
            # Samples from small clusters would lie close to their rows.
            least_rows = 20 if self._task.target is None else 12
            most = min(
                min(len(self.rows), MOST_TUNING_ROWS) // least_rows, self.most_clusters(best.columns) // 3
            )
            counts = [count for count in CLUSTERS if count <= max(most, 1)]
            choose("clusters", counts, start=int(np.abs(np.log(counts) - np.log(best.clusters)).argmin()))

        if self._task.target is not None:
            choose("by_tree", [False, True])
            choose("members", ["all", "best"])
            choose("columns", self._subsets())
        choose_clusters()
        choose("smoothing", [1.0, 4.0, 0.3, 0.1] if len(self.rows) > 1000 else [1.0, 3.0, 10.0, 0.3])
        if self._task.target is not None:
            choose("steps", [0, 3])
            choose("by_tree", [best.by_tree, not best.by_tree])
            choose("members", [best.members, "best" if best.members == "all" else "all"])
            choose_clusters()
            choose("rates", _CLASS_RATES if self._has_class() else _NUMBER_RATES)
            if best.rates.shared:  # A shared tilt can use the columns that tell only a little.
                choose("columns", [best.columns, self._all_columns])
        elif not best.blur:
            choose("members", ["none", "best"], margin=WORTH_NORMALS)
        most_runs = int(np.clip(self.most_clusters(best.columns) // best.clusters, 3, MOST_RUNS))
        if self._task.target is None:
            most_runs = min(most_runs, max(self._most_linked_runs(best), 3))
            choose("runs", sorted({1, 3, most_runs}), margin=WORTH_MIXING)
        held_out = score(best)
        if self._task.target is None:
            is_quick = len(self.rows) * self._layout(best.columns).width <= MOST_FEATURES // 20
            best = best._replace(steps=FINAL_STEPS if is_quick else FINAL_STEPS // 2)
        elif "runs" not in fixed:  # An average of more runs never predicts worse.
            best = best._replace(runs=most_runs)
        if self._task.target is not None and not self._has_class():
            best = best._replace(rates=best.rates._replace(steps=_FINAL_GRADIENT_STEPS))
            best = best._replace(spread=self._spread_factor(best))
        if "clusters" not in fixed and best.clusters > 1 and len(self.rows) > MOST_TUNING_ROWS:
            grown = best.clusters * math.sqrt(min(len(self.rows), self._most_rows) / MOST_TUNING_ROWS)
            best = best._replace(
                clusters=max(min(int(grown), self.most_clusters(best.columns) // best.runs), best.clusters)
            )
        return best, held_out

    def circuit(self, recipe: _Recipe) -> Graph:
        circuit = self._final(recipe)
        if not (others := tuple(sorted(set(self._all_columns) - set(recipe.columns)))):
            return circuit
        rest = self._final(_Recipe(min(self.default().clusters, 8), 1.0, 1, 0.0, others))
        builder = Builder()
        parts = [int(builder.include(*part)[-1]) for part in ((circuit, recipe.columns), (rest, others))]
        return builder.finish(builder.product(parts), self._task.name, self._task.coding.table.variables)

    def _final(self, recipe: _Recipe) -> Graph:
        rows = _subsample(self._task, self.rows, self._most_rows)
        fitter = self._fitter(recipe.columns, rows)
        mixtures, layout = fitter.mixtures(recipe), fitter.features.layout
        if len(fitter.features.rows) < len(self.rows) and recipe.steps:
            random, totals = np.random.default_rng([self._task.seed]), list[ClusterStatistics]()
            for chunk in np.array_split(self.rows, -(-len(self.rows) // min(len(rows), MOST_TUNING_ROWS))):
                self._task.advance()
                features = Features.of(layout, chunk)
                parts = [
                    gather_statistics(features, assign(features, each, random), each, random)
                    for each in mixtures
                ]
                totals = list(map(add, totals, parts)) if totals else parts
            mixtures = [fitter.estimated(each, recipe) for each in totals]
        self._task.advance(0.3, "fitting")
        clusters = fitter.average(mixtures, recipe)
        links = [] if self._task.target in recipe.columns else find_links(clusters, fitter.features)
        return assemble(clusters, links, self._task.name)

    def _most_linked_runs(self, recipe: _Recipe) -> int:
        """Links have many numbers, and only fitted clusters show how many."""
        fitter, _ = self._folds_of(recipe.columns)[0]
        clusters = Clusters.joined(fitter.mixtures(recipe))
        links = find_links(clusters, fitter.features)
        numbers = sum(int(link.has_branch(clusters).sum()) * link.table.shape[1] for link in links)
        return recipe.runs * (MOST_NUMBERS // 2) // (numbers + 1)

    def _spread_factor(self, recipe: _Recipe) -> float:
        """The best `spread`. That depends on the number of runs, so `recipe` must be the final one."""
        target = recipe.columns.index(self._task.target or 0)
        if target not in self._layout(recipe.columns).joint_columns:
            return 1.0
        folds = self._folds_of(recipe.columns)
        folds = folds[: math.ceil(600 / len(folds[0][1].rows))]
        return spread_factor(
            [(fitter.average(fitter.mixtures(recipe), recipe), rows) for fitter, rows in folds], target
        )

    def _score(self, fitter: _MixtureFitter, held_out: Features, recipe: _Recipe) -> Floats:
        clusters = fitter.average(fitter.mixtures(recipe), recipe)
        if self._task.target is not None:
            return targets.negative_errors(clusters, held_out, recipe.columns.index(self._task.target))
        logs = shares_and_log_totals(clusters.log_likelihoods(held_out))[1]
        # The floor stands in for the background, which keeps an odd row from deciding everything.
        return np.asarray(np.maximum(logs, np.quantile(logs, 0.01) - 10) + held_out.log_jacobians())

    def _folds_of(self, columns: tuple[int, ...]) -> list[tuple[_MixtureFitter, Features]]:
        """Pairs of a fitter and the rows that it has not seen."""
        if columns not in self._folds:
            target = None if self._task.target is None else columns.index(self._task.target)
            self._folds[columns] = [
                (
                    self._fitter(
                        columns, _subsample(self._task, rows, min(MOST_TUNING_ROWS, self._most_rows))
                    ),
                    Features.of(
                        self._layout(columns), self._labelled(_subsample(self._task, held_out, 2000)), target
                    ),
                )
                for rows, held_out in self._task.folds(wanted_rows=600 if target is None else 1600)
            ]
        return self._folds[columns]

    def _fitter(self, columns: tuple[int, ...], rows: Ints) -> _MixtureFitter:
        target = columns.index(self._task.target) if self._task.target in columns else None
        stretches = np.sqrt(self._importances[list(columns)] / max(self._importances.max(), 1e-300))
        rows = rows if target is None else self._labelled(rows)
        return _MixtureFitter(self._task, self._layout(columns), rows, target, stretches)

    def _layout(self, columns: tuple[int, ...]) -> FeatureLayout:
        if columns not in self._layouts:
            coding = self._task.coding
            self._layouts[columns] = FeatureLayout(
                coding if columns == self._all_columns else coding.only(columns), self.rows
            )
        return self._layouts[columns]

    def _subsets(self) -> list[tuple[int, ...]]:
        """All the columns, and then only those that tell the most of the target."""
        order = np.argsort(-self._importances, kind="stable")
        before = np.cumsum(self._importances[order]) - self._importances[order]
        subsets = [{self._task.target or 0, *order[before < share].tolist()} for share in (0.98, 0.92, 0.8)]
        return list(dict.fromkeys([self._all_columns, *(tuple(sorted(each)) for each in subsets)]))

    def _has_class(self) -> bool:
        return not self._task.coding.table.variables[self._task.target or 0].domain.is_quantity

    def most_clusters(self, columns: tuple[int, ...]) -> int:
        layout = self._layout(columns)
        # A joint column is a member or stands alone, so it has either covariances or shares.
        pieces = int(layout.pieces.sizes[layout.joint_columns].sum())
        numbers = max(len(layout.joint) ** 2, pieces) + len(layout.owners) - pieces + 2 * len(columns)
        return int(np.clip(MOST_NUMBERS // numbers, 12, MOST_CLUSTERS))

    def _labelled(self, rows: Ints) -> Ints:
        """The rows that have the target, if there is one and any do."""
        codes, target = self._task.coding.codes, self._task.target
        known = rows if target is None else rows[codes.cells[rows, target] < codes.sizes[target]]
        return known if len(known) else rows


def _subsample(task: Task, rows: Ints, most: int) -> Ints:
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng([task.seed]).choice(rows, most, replace=False))
