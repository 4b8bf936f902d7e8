"""The loop of a fit, by EM or by gradients, on a circuit and arrays of cells."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats
from pclang.errors import DataError
from pclang.fitting.ascent import climb, maximize_roughly
from pclang.fitting.layout import FitLayout
from pclang.fitting.leaf_steps import leaves_stand_alone, step_each_leaf
from pclang.fitting.maximization import first_invalid, maximize
from pclang.fitting.objective import Coordinates, Objective, statistics_from_sketches
from pclang.fitting.rows import TrainingRows
from pclang.fitting.statistics import Statistics
from pclang.fitting.steps import StepMaker

_PATIENCE = 5  # Iterations with no better held-out likelihood, or none better from mini-batches.
_STEP_DECAY = 0.6
_LEAST_ROUGH_GAIN, _ROUGH_SHARE = 1e-4, 0.6
_CALM_STEPS = 3  # One small step of an optimiser does not show that it has arrived.
_NARROWEST = 1e-100  # With no smoothing, this only keeps a collapsed density finite.


@dataclass(frozen=True)
class FitSettings:
    iterations: int = 100
    tolerance: float = 1e-6
    smoothing: float = 1e-3
    restarts: int = 0
    batch_size: int | None = None
    seed: int = 0
    threads: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name in ("tolerance", "smoothing"):
            if not 0 <= (number := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be a finite number from 0, not {number}")
        for name, least in {"iterations": 0, "restarts": 0, "seed": 0, "batch_size": 1, "threads": 1}.items():
            if (count := getattr(self, name)) is not None and operator.index(count) < least:
                raise ValueError(f"{name} must be at least {least}, not {count}")


class Iterate(NamedTuple):
    """The state after `iteration` steps of run number `run`. Log-likelihoods are means over rows."""

    circuit: Graph
    values: Floats
    run: int
    iteration: int
    log_likelihood: float
    held_out: float | None

    @property
    def score(self) -> float:
        return self.log_likelihood if self.held_out is None else self.held_out


class FitResult(NamedTuple):
    first: Iterate
    best: Iterate
    stop: str
    """Why the best run ended: "converged", "no better", "iterations" or "interrupted"."""


def run_fit(
    circuit: Graph | FitLayout,
    training: TrainingRows,
    settings: FitSettings,
    *,
    validation: TrainingRows | None = None,
    progress: Callable[[Iterate], None] | None = None,
) -> FitResult:
    """Of a plain circuit, all weights and leaves are fitted. An interrupt gives the best fit so far."""
    layout = circuit if isinstance(circuit, FitLayout) else FitLayout.untied(circuit)
    fitter = _Fitter(layout, training, validation, settings)
    fitted: FitResult | None = None
    earlier: FitResult | None = None

    def report(latest: Iterate, best: Iterate, stop: str) -> None:
        nonlocal fitted
        if earlier is None or best.score > earlier.best.score:
            fitted = FitResult(fitted.first if fitted else latest, best, stop)
        if progress:
            progress(latest)

    try:
        for run in range(1 + settings.restarts):
            earlier = fitted
            fitter.run(_Run(fitter, run, report))
    except KeyboardInterrupt:
        if fitted is None:
            raise
        return fitted._replace(stop="interrupted")
    assert fitted is not None
    return fitted


class _Fitter:
    def __init__(
        self,
        layout: FitLayout,
        training: TrainingRows,
        validation: TrainingRows | None,
        settings: FitSettings,
    ) -> None:
        self.layout, self.settings, self.validation = layout, settings, validation
        self.is_batched = (settings.batch_size or math.inf) < training.height and not layout.by_gradient
        self.steps, self.uncollapsed = StepMaker(layout, settings.threads, settings.device), training
        self._sketching_steps = StepMaker(layout.sketching(), settings.threads, settings.device)
        self.training = training if self.is_batched else training.collapsed()
        self.floors = np.full(len(layout.circuit.variables), _NARROWEST)
        if settings.smoothing > 0:
            reals = [column for column, v in enumerate(layout.circuit.variables) if v.domain.kind == "real"]
            self.floors[reals] = training.width_floors(reals)
        self.random = np.random.default_rng(settings.seed)

    def run(self, run: "_Run") -> None:
        values = self._random_start() if run.number else self.layout.ties.start
        if self.layout.by_gradient:
            self._climb(run, values)
            return
        running = statistics = self.expect(values, self.training, self.settings.iterations == 0)
        if not run.goes_on(values, statistics):
            return
        while True:
            if self.is_batched:  # `running` starts from every row, so that no batch rules out what it lacks.
                values, running = self._epoch(values, running, run.iteration)
            else:
                values = self._maximize(values, statistics)
            is_last = run.iteration + 1 == self.settings.iterations
            statistics = self.expect(values, self.training, is_last or self.is_batched)
            if not run.goes_on(values, statistics):
                return

    def _climb(self, run: "_Run", values: Floats) -> None:
        values = self._warm_up(run, values)
        if run.is_over:
            return
        statistics = self.expect(values, self.training, False)
        objective = Objective(
            self.steps,
            partial(self.training.statistics, self.steps),
            self.settings.smoothing,
            self.floors,
        )
        top = climb(
            objective,
            objective.point(values, statistics),
            lambda point: run.goes_on(point.values, point.statistics),
        )
        if not run.is_over:
            run.goes_on(top.values, top.statistics, is_at_top=True)

    def _warm_up(self, run: "_Run", values: Floats) -> Floats:
        """Steps of EM on sketches of the leaves' cells, for as long as they gain much.

        From a poor start, gradients alone take a mixture's weights to 0 before its leaves have moved.
        """
        steps, least_gain = self._sketching_steps, max(_LEAST_ROUGH_GAIN, 10 * self.settings.tolerance)
        statistics = self.expect(values, self.training, False, steps=steps)
        most_steps = math.inf if leaves_stand_alone(self.layout) else _ROUGH_SHARE * self.settings.iterations
        while run.goes_on(values, statistics) and run.iteration < most_steps:
            if (moved := self._maximize_on_sketches(values, statistics)) is None:
                break
            found = self.training.statistics(steps, moved)
            gain = found.log_likelihood - statistics.log_likelihood
            if not gain > least_gain * statistics.weight:
                return moved if gain > 0 else values
            values, statistics = moved, found
        return values

    def _maximize_on_sketches(self, values: Floats, statistics: Statistics) -> Floats | None:
        steps, smoothing = self._sketching_steps, self.settings.smoothing
        objective = Objective(
            steps, partial(statistics_from_sketches, steps, statistics), smoothing, self.floors
        )
        if leaves_stand_alone(self.layout):
            return step_each_leaf(objective, self._maximize(values, statistics), statistics, self.floors)
        start = objective.at(values)
        return None if start is None else maximize_roughly(objective, start)

    def expect(
        self,
        values: Floats,
        rows: TrainingRows,
        only_likelihood: bool,
        may_fail: bool = False,
        steps: StepMaker | None = None,
    ) -> Statistics:
        statistics = rows.statistics(steps or self.steps, values, only_likelihood)
        if statistics.log_likelihood == -math.inf and not may_fail:
            raise DataError(
                f"{rows.impossible_place(self.steps, values) or 'a row'} is impossible under this circuit. "
                "Fitting keeps zeros and supports as they are: give the row's values a chance, "
                "or leave the row out"
            )
        return statistics

    def _maximize(self, values: Floats, statistics: Statistics) -> Floats:
        return maximize(self.layout, values, statistics, self.settings.smoothing, self.floors)

    def _epoch(self, values: Floats, running: Statistics, epoch: int) -> tuple[Floats, Statistics]:
        """Stepwise EM: each batch takes a shrinking share in the running statistics."""
        height = self.training.height
        batches = math.ceil(height / (self.settings.batch_size or 1))
        for number, rows in enumerate(np.array_split(self.random.permutation(height), batches)):
            statistics = self.training.take(rows).statistics(self.steps, values)
            share = (epoch * batches + number + 2) ** -_STEP_DECAY
            running = running.scaled(1 - share) + statistics.scaled(share * batches)
            values = self._maximize(values, running)
        return values, running

    def _random_start(self) -> Floats:
        """Shares are drawn afresh, locations are taken from random rows, and other parameters are shaken."""
        layout, ties, training = self.layout, self.layout.ties, self.uncollapsed
        direct = layout.direct_unknowns()
        shares = ties.shared_out(self.random.gamma(2.0, size=len(ties.start)) * (ties.start > 0), ties.start)
        values = shares.copy()
        for batch in layout.batches:
            for role, slots in zip(batch.family.roles, () if batch.bins else batch.table, strict=False):
                tied = direct[slots] >= 0
                unknowns = direct[slots[tied]]
                if role == "location":
                    cells = training.take(self.random.integers(training.height, size=len(unknowns))).cells
                    drawn = batch.family.statistic(cells[np.arange(len(cells)), batch.variables[tied]])
                    values[unknowns] = np.where(np.isnan(drawn), values[unknowns], drawn)
                elif role in ("spread", "rate", "positive"):
                    values[unknowns] = ties.start[unknowns] * self.random.lognormal(0, 0.5, len(unknowns))
        for joint in layout.joints:
            own = direct[joint.mean]
            drawn = training.take(self.random.integers(training.height, size=1)).cells[0, joint.variables]
            values[own[(own >= 0) & ~np.isnan(drawn)]] = drawn[(own >= 0) & ~np.isnan(drawn)]
        if layout.space:
            return self._shaken(values)
        return values if first_invalid(layout, ties.apply(layout.circuit, values)) is None else shares

    def _shaken(self, values: Floats) -> Floats:
        """Move the unknowns that are still at their start, by less and less until the rows are possible."""
        start = self.layout.ties.start
        objective = Objective(self.steps, partial(self.training.statistics, self.steps), 0.0, None)
        point = objective.at(values) or objective.point(start, self.expect(start, self.training, False))
        coordinates = Coordinates(self.layout, point.values)
        is_due = (point.values == start) & (coordinates.pull_back(point.values, point.slopes) != 0)
        offsets = (
            np.clip(objective.scales(coordinates, point), 0.5, None)
            * is_due
            * self.random.normal(size=len(start))
        )
        tries = (coordinates.values(offsets / 2**halving) for halving in range(20))
        return next((values for values in tries if objective.at(values)), point.values)


class _Run:
    """Keeps one run's best state, and says when the run ends."""

    def __init__(self, fitter: _Fitter, number: int, report: Callable[[Iterate, Iterate, str], None]) -> None:
        self._fitter, self.number, self._report = fitter, number, report
        self.iteration, self.is_over = -1, False
        self._best: Iterate | None = None
        self._previous, self._calm_steps = -math.inf, 0

    def goes_on(self, values: Floats, statistics: Statistics, is_at_top: bool = False) -> bool:
        """Report the state after another step."""
        fitter, settings = self._fitter, self._fitter.settings
        self.iteration += 1
        held_out = None
        if fitter.validation is not None:
            held = fitter.expect(values, fitter.validation, True, may_fail=self.number + self.iteration > 0)
            held_out = held.log_likelihood / held.weight
        mean = statistics.log_likelihood / statistics.weight
        latest = Iterate(fitter.steps.circuit(values), values, self.number, self.iteration, mean, held_out)
        # In any other fit each step raises the likelihood plus the smoothing's part, so the last is best.
        may_worsen = fitter.is_batched or held_out is not None
        if self._best is None or not may_worsen or latest.score > self._best.score:
            self._best = latest
        self._calm_steps = self._calm_steps + 1 if abs(mean - self._previous) < settings.tolerance else 0
        self._previous = mean
        stop = "no better" if self.iteration - self._best.iteration >= _PATIENCE else "iterations"
        if is_at_top or self._calm_steps >= (_CALM_STEPS if fitter.layout.by_gradient else 1):
            stop = "converged"
        self.is_over = stop != "iterations" or self.iteration == settings.iterations
        self._report(latest, self._best, stop)
        return not self.is_over
