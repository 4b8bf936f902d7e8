"""The circuits that `best` mixes. Each method's next one varies the settings of one that did well."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats
from pclang.fitting import FitSettings, LocalRows, run_fit
from pclang.learning import cutset, hclt
from pclang.learning.data.coding import WeightedRows, sample_of
from pclang.learning.learnspn import tuning as learnspn
from pclang.learning.mixtures import tuning as mixtures
from pclang.learning.task import Task

REFINING_STEPS = 4
LEAST_SMOOTHING, MOST_SMOOTHING = 0.01, 256.0


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    method: str
    settings: Any
    circuit: Graph
    scores: Floats
    """The log-likelihood of each held-out row."""
    seed: int = 0
    seconds: float = 0.0


class MemberBudget(NamedTuple):
    seconds: float
    edges: float


FittedMember = tuple[Any, Graph, Floats | None]
"""The settings that were used, the circuit, and its held-out scores if they came for free."""


class MemberLearner(NamedTuple):
    """`vary` proposes settings near those of a parent member, and `fit` learns a circuit with them."""

    vary: Callable[[Task, EnsembleMember | None, Generator], Any]
    fit: Callable[[Task, Any, MemberBudget], FittedMember]
    least_share: float
    """The method gets time in proportion to this number plus its weight in the mixture."""


def _scaled(number: float, factor: float, random: Generator, low: float, high: float) -> float:
    return float(np.clip(number * factor ** float(random.integers(-1, 2)), low, high))


def _smoothing(parent: EnsembleMember, random: Generator) -> float:
    return _scaled(parent.settings.smoothing, 3, random, LEAST_SMOOTHING, MOST_SMOOTHING)


def _resampled(task: Task) -> WeightedRows:
    """The rows with random weights, as in the Bayesian bootstrap."""
    rows, weights = sample_of(task.coding, task.training)
    return WeightedRows(rows, np.random.default_rng([task.seed, 2]).gamma(weights))


def _vary_learnspn(
    task: Task, parent: EnsembleMember | None, random: Generator
) -> learnspn.LearnSpnSettings | None:
    if parent is None:
        return None
    significance = _scaled(parent.settings.significance, 8, random, 1e-12, 0.1)
    least = learnspn.least_rows(task.coding)
    min_rows = _scaled(parent.settings.min_rows, 2, random, least, len(task.training))
    return learnspn.LearnSpnSettings(significance, min_rows, _smoothing(parent, random), runs=1)


def _fit_learnspn(
    task: Task, settings: learnspn.LearnSpnSettings | None, budget: MemberBudget
) -> FittedMember:
    if settings is None:
        learned = learnspn.learn(task, {"runs": 1}, tune=True)
        return learned.settings, learned.circuit, learned.held_out
    return settings, learnspn.fit(task, settings), None


def _vary_refined(task: Task, parent: EnsembleMember | None, random: Generator) -> Graph | None:
    return parent.circuit if parent else None


def _fit_refined(task: Task, circuit: Graph, budget: MemberBudget) -> FittedMember:
    cells = task.coding.table.cells
    # Smoothing would bring back the states that a cluster lacks, and with them another cluster's mean.
    smoothing = min(0.1, task.coding.most_smoothing)
    fitted = run_fit(
        circuit,
        LocalRows.of(cells[task.training])._replace(weights=task.coding.table.weights[task.training]),
        FitSettings(iterations=REFINING_STEPS, smoothing=smoothing, threads=1),
        validation=LocalRows.of(cells[task.validation]),
        progress=lambda _: task.advance(),
    )
    if fitted.stop == "interrupted":
        raise KeyboardInterrupt
    return None, fitted.best.circuit, None


class _HcltRecipe(NamedTuple):
    hidden_states: int
    smoothing: float
    passes: int
    is_resampled: bool


def _vary_hclt(task: Task, parent: EnsembleMember | None, random: Generator) -> _HcltRecipe:
    if parent is None:
        return _HcltRecipe(16, 0.5, 16, is_resampled=False)
    states = parent.settings.hidden_states * random.choice([0.5, 1, 2], p=[0.1, 0.45, 0.45])
    passes = parent.settings.passes * random.choice([0.6, 1, 1.7], p=[0.15, 0.35, 0.5])
    return _HcltRecipe(
        int(np.clip(states, 4, 128)), _smoothing(parent, random), int(max(passes, 12)), random.random() < 0.7
    )


def _fit_hclt(task: Task, settings: _HcltRecipe, budget: MemberBudget) -> FittedMember:
    pieces, tree = hclt.structure(task, _resampled(task) if settings.is_resampled else None)
    states = min(settings.hidden_states, hclt.most_states(tree, budget.edges))
    states -= states % 8 if states > 8 else 0
    chosen = hclt.HcltSettings(states, settings.smoothing)
    model = hclt.train(task, pieces, tree, chosen, passes=settings.passes, seconds=budget.seconds)
    scores = model.score(task, task.validation) if task.validation.size else None
    return settings._replace(hidden_states=states), model.circuit(task.name), scores


def _vary_cutset(task: Task, parent: EnsembleMember | None, random: Generator) -> cutset.CutsetSettings:
    rows = len(task.training)
    if parent is None:
        return cutset.CutsetSettings(max(rows // 4, 2000), smoothing=1.0)
    min_rows = _scaled(parent.settings.min_rows, 4, random, cutset.LEAST_ROWS, 2 * rows)
    return cutset.CutsetSettings(int(min_rows), _smoothing(parent, random))


def _fit_cutset(task: Task, settings: cutset.CutsetSettings, budget: MemberBudget) -> FittedMember:
    network = cutset.CutsetNetwork(
        task, sample_of(task.coding, task.training), np.random.default_rng(task.seed)
    )
    return settings, replace(network.circuit(settings), claims=frozenset()), None


def _vary_mixtures(task: Task, parent: EnsembleMember | None, random: Generator) -> dict[str, Any] | None:
    if parent is None:
        return None
    clusters = _scaled(parent.settings["clusters"], 2, random, 1, max(len(task.training) // 16, 1))
    smoothing = _scaled(parent.settings["smoothing"], 3, random, LEAST_SMOOTHING, MOST_SMOOTHING)
    return {"clusters": min(int(clusters), 512), "smoothing": smoothing, "runs": 3}


def _fit_mixtures(task: Task, settings: dict[str, Any] | None, budget: MemberBudget) -> FittedMember:
    fixed = {} if settings is None else {**settings, "steps": mixtures.FINAL_STEPS}
    learned = mixtures.learn(task, fixed, tune=settings is None)
    return learned.settings._asdict(), learned.circuit, learned.held_out


REFINED = "learnspn with EM"
METHODS = {
    "mixtures": MemberLearner(_vary_mixtures, _fit_mixtures, 0.8),
    "hclt": MemberLearner(_vary_hclt, _fit_hclt, 0.6),
    "learnspn": MemberLearner(_vary_learnspn, _fit_learnspn, 0.1),
    "cutset": MemberLearner(_vary_cutset, _fit_cutset, 0.02),
    REFINED: MemberLearner(_vary_refined, _fit_refined, 0.02),
}
