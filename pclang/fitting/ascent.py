"""Climbing an `Objective` with SciPy's L-BFGS-B."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from pclang.circuit.arrays import Floats
from pclang.fitting.objective import Coordinates, Objective, Point

_ROUNDS = 5, 10, 20, 40  # Steps before the coordinates are whitened again. The last repeats.
_ROUGH_STEPS = 30


def climb(
    objective: Objective, point: Point, goes_on: Callable[[Point], bool], least_gain: float = 1e-15
) -> Point:
    """Call `goes_on` after each step, until it says no, or no step is higher. Return the highest point.

    It takes no step that promises a row less than `least_gain`.
    """
    rounds = iter(_ROUNDS)
    while True:
        objective.weigh_floors(point)
        start = objective.with_moderate_df(objective.point(point.values, point.statistics))
        stage = _Round(objective, start, goes_on)
        options = {
            "maxiter": next(rounds, _ROUNDS[-1]),
            "maxcor": 40,
            "maxls": 30,
            "ftol": 0,
            "gtol": math.sqrt(least_gain) / stage.unit,
        }
        minimize(
            stage.depth,
            np.zeros(len(point.values)),
            jac=True,
            method="L-BFGS-B",
            callback=stage.accept,
            options=options,
        )
        point = stage.accepted
        if stage.is_stopped or not point.height > start.height:
            return point


def maximize_roughly(objective: Objective, start: Point) -> Floats:
    """The values after a few steps, or after one that gains little beside those before it."""
    heights = [start.height]

    def goes_on(point: Point) -> bool:
        heights.append(point.height)
        return len(heights) <= _ROUGH_STEPS and heights[-1] - heights[-2] > 1e-4 * (heights[-1] - heights[0])

    return climb(objective, start, goes_on, 1e-6).values


class _Round:
    def __init__(self, objective: Objective, start: Point, goes_on: Callable[[Point], bool]) -> None:
        self._objective, self._goes_on, self._start = objective, goes_on, start
        self._coordinates = Coordinates(objective.layout, start.values)
        self._whitening = objective.whitening(self._coordinates, start)
        self.accepted = self._latest = start
        self.is_stopped = False
        # L-BFGS-B's first step has length 1. In these units, that is the step that the information suggests.
        self.unit = min(float(np.linalg.norm(self._of(start, 1.0)[1])), 1.0) or 1.0

    def _of(self, point: Point, unit: float) -> tuple[float, Floats]:
        slopes = self._whitening.T @ self._coordinates.pull_back(point.values, point.slopes)
        scale = -1 / (point.statistics.weight * unit**2)
        return scale * (point.height - self._start.height), scale * unit * slopes

    def depth(self, position: Floats) -> tuple[float, Floats]:
        """How far the position is below the round's start, which SciPy minimises, and its gradient."""
        values = self._coordinates.values(self._whitening @ (self.unit * position))
        point = self._objective.at(values) if position.any() else self._start
        if point is None or not np.isfinite(point.height):
            # The mirror image of the line's start, which makes the search halve its step.
            depth, slopes = self._of(self.accepted, self.unit)
            return depth + 1e-9 * (1 + abs(depth)), -slopes
        self._latest = point
        return self._of(point, self.unit)

    def accept(self, intermediate_result: OptimizeResult) -> None:
        if self._latest.height > self.accepted.height:
            self.accepted = self._latest
            self.is_stopped = not self._goes_on(self.accepted)
        if self.is_stopped:
            raise StopIteration
