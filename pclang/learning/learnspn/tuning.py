"""Choosing LearnSPN's settings on held-out rows, and the final fit.

A tree is grown once for each significance, down to small slices. Where to cut it and how much to smooth it
are then tried on that same tree.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.learning.data.coding import Coding, WeightedRows, sample_of
from pclang.learning.learnspn.assembly import assemble
from pclang.learning.learnspn.clustering import EmEffort
from pclang.learning.learnspn.growth import SliceTree, grow
from pclang.learning.learnspn.statistics import widths
from pclang.learning.task import LEAST_TO_TUNE, WORTH_MIXING, Learned, Task, first_near_best

QUICK = EmEffort(rows=200, restarts=1, trial_steps=1, final_steps=4)
THOROUGH = EmEffort(rows=1000, restarts=3, trial_steps=3, final_steps=15)

MOST_TO_FOLD = 2_000
"""Up to this many rows, every row is held out in turn. One small split would be mostly noise."""
LEAST_TO_MIX = 1_000
"""A smaller table gets one tree, so that its file stays readable."""
MIXED_RUNS = 4


class LearnSpnSettings(NamedTuple):
    significance: float
    """The p-value below which two columns are dependent."""
    min_rows: float
    """A slice of fewer rows is not split."""
    smoothing: float
    runs: int
    """How many trees are mixed."""


def learn(task: Task, fixed: dict[str, Any], tune: bool) -> Learned:
    settings = default_settings(task.coding)._replace(**fixed)
    search = _LearnSpnSearch(task)
    if tune and len(task.training) >= LEAST_TO_TUNE:
        return search.tune(settings, fixed)
    return task.learned(search.fit(settings, QUICK, share=1.0), settings)


def fit(task: Task, settings: LearnSpnSettings) -> Graph:
    """With these settings, and as much care as tuning takes."""
    return _LearnSpnSearch(task).fit(settings, THOROUGH, share=1.0)


def default_settings(coding: Coding) -> LearnSpnSettings:
    # The more columns, the more pairs pass a test by chance.
    significance = _one_digit(min(0.01, 0.03 / len(coding.table.variables)))
    min_rows = max(20, math.isqrt(coding.table.training_rows), least_rows(coding))
    return LearnSpnSettings(significance, min_rows, smoothing=4.0, runs=1)


def _one_digit(number: float) -> float:
    return float(f"{number:.1g}")


def least_rows(coding: Coding) -> int:
    """Bounds a tree's depth, and its size to some hundreds of thousands of numbers."""
    clusters = max(min(2_000, 400_000 / widths(coding.codes).sum()), 8)
    return max(10, int(coding.table.training_rows / clusters))


class _LearnSpnSearch:
    """Each tree has its own stream of random numbers, whichever thread grows it."""

    def __init__(self, task: Task) -> None:
        self._task, self._coding = task, task.coding
        self._training, self._validation = task.training, task.validation

    def tune(self, best: LearnSpnSettings, fixed: dict[str, float]) -> Learned:
        """Try each setting in turn, except those that are `fixed`."""
        least = least_rows(self._coding)
        choices: dict[str, Sequence[float]] = {
            # From the smallest circuit to the largest.
            "significance": [_one_digit(min(best.significance * f, 0.05)) for f in (1e-3, 0.03, 1, 20)],
            "min_rows": [least * factor for factor in (16, 8, 4, 2, 1)],
            "smoothing": [64.0, 16.0, 4.0, 1.0],
            "runs": [1, MIXED_RUNS] if len(self._training) >= LEAST_TO_MIX else [1],
        }
        choices.update({setting: [value] for setting, value in fixed.items()})
        best = best._replace(min_rows=fixed.get("min_rows", 2 * least), runs=1)
        folds = self._folds()
        grown: dict[tuple[float, int], list[SliceTree]] = {}
        scores: dict[LearnSpnSettings, Floats] = {}
        final_share = 0.0 if self._validation.size else 0.3
        share = (1 - final_share) / (len(choices["significance"]) + choices["runs"][-1] - 1)

        def trees_of(settings: LearnSpnSettings, fold: int) -> list[SliceTree]:
            return [grown[settings.significance, run][fold] for run in range(settings.runs)]

        # A mixture of trees overfits less than one, so the cut is chosen again at the end.
        for setting in (*choices, "min_rows"):
            candidates = [best._replace(**{setting: value}) for value in choices[setting]]  # type: ignore[arg-type]
            wanted = sorted({(c.significance, run) for c in candidates for run in range(c.runs)} - set(grown))
            jobs = [(sample, significance, run) for significance, run in wanted for sample, _ in folds]
            trees = self._grow(
                jobs, min(choices["min_rows"]), THOROUGH, share * len(wanted), f"choosing {setting}"
            )
            for at, key in enumerate(wanted):
                grown[key] = trees[at * len(folds) : (at + 1) * len(folds)]
            for candidate in candidates:
                if candidate not in scores:
                    scores[candidate] = np.concatenate([
                        self._task.score(self._assemble(trees_of(candidate, fold), candidate), held_out)
                        for fold, (_, held_out) in enumerate(folds)
                    ])  # fmt: skip
            margin = WORTH_MIXING if setting == "runs" else 0.0
            best = candidates[first_near_best([scores[candidate] for candidate in candidates], margin)]

        if not self._validation.size:
            return Learned(self.fit(best, THOROUGH, final_share), best, scores[best])
        return self._task.learned(self._assemble(trees_of(best, 0), best), best, scores[best])

    def _folds(self) -> list[tuple[WeightedRows, Ints]]:
        """Pairs of rows to learn from and rows to score."""
        folds = self._task.folds(len(self._training) if len(self._training) <= MOST_TO_FOLD else 1)
        return [(sample_of(self._coding, rows), held_out) for rows, held_out in folds]

    def fit(self, settings: LearnSpnSettings, effort: EmEffort, share: float) -> Graph:
        sample = sample_of(self._coding, self._training)
        jobs = [(sample, settings.significance, run) for run in range(settings.runs)]
        return self._assemble(self._grow(jobs, settings.min_rows, effort, share, "fitting"), settings)

    def _grow(
        self,
        jobs: Sequence[tuple[WeightedRows, float, int]],
        min_rows: float,
        effort: EmEffort,
        share: float,
        stage: str,
    ) -> list[SliceTree]:
        """A tree for each sample, significance and run number."""

        trees: dict[int, SliceTree] = {}

        def advance(done: float) -> None:
            self._task.advance(done * share / len(jobs), stage)

        def grow_one(job: int) -> None:
            sample, significance, run = jobs[job]
            random = np.random.default_rng([self._task.seed, run + 1])
            trees[job] = grow(self._coding, sample, significance, min_rows, effort, random, advance)

        self._task.in_parallel(grow_one, len(jobs))
        return [trees[job] for job in range(len(jobs))]

    def _assemble(self, trees: Sequence[SliceTree], settings: LearnSpnSettings) -> Graph:
        self._task.advance()
        return assemble(self._coding, trees, settings.min_rows, settings.smoothing, self._task.name)
