"""The maximisation step where no fitted number is shared, as in a learned circuit.

Then weights and each `MultivariateNormal` have EM's formula, and each other leaf can climb on its own. One
line search for all would move at the pace of the most awkward leaf, and give up where that one does.
"""

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.circuit.families import Leaves, host
from pclang.fitting.joints import has_closed_form
from pclang.fitting.layout import FitLayout, LeafBatch
from pclang.fitting.objective import Coordinates, Objective
from pclang.fitting.scores import Sketch
from pclang.fitting.statistics import Statistics

_LENGTHS = 0.0, 1.0, 1 / 4, 1 / 16, 1 / 128  # Of the step that the leaf's information suggests.
_MOST_STEPS = 30
_LARGE_GAIN = 0.05  # For each row. Only a start that is far off gains more, and so earns another step.


def leaves_stand_alone(layout: FitLayout) -> bool:
    if layout.ties.derived or layout.is_unnormalized:
        return False
    if layout.joints and not has_closed_form(layout.joints, layout.ties.unknowns):
        return False
    own = layout.own_unknowns()
    return all((own[batch.table[list(batch.fitted)]] >= 0).all() for batch in layout.batches if batch.fitted)


@host.quiet
def step_each_leaf(objective: Objective, values: Floats, sketched: Statistics, floors: Floats) -> Floats:
    """Fisher scoring, in which each leaf takes the length of step that suits its own sketch best."""
    layout, values = objective.layout, values.copy()
    for _ in range(_MOST_STEPS):
        if (point := objective.at(values)) is None:
            break
        coordinates, gain = Coordinates(layout, values), 0.0
        whitening = objective.whitening(coordinates, point)
        step = whitening @ (whitening.T @ coordinates.pull_back(values, point.slopes)) / sketched.weight
        tries = np.array([coordinates.values(length * np.nan_to_num(step)) for length in _LENGTHS])
        numbers = np.array([layout.numbers(each) for each in tries])
        for number, sketch in sketched.sketches.items():
            batch = layout.batches[number]
            heights = _heights(batch, numbers, sketch, floors[batch.variables])
            unknowns = layout.ties.unknowns[batch.table[list(batch.fitted)]]
            values[unknowns] = tries[heights.argmax(axis=0), unknowns]
            gain += float((heights.max(axis=0) - heights[0]).sum())
        if not gain > _LARGE_GAIN * sketched.weight:
            break
    return values


def _heights(batch: LeafBatch, numbers: Floats, sketch: Sketch, floors: Floats) -> Floats:
    """Tries × leaves of log-likelihoods. A try that is invalid, or narrower than allowed, has -inf."""
    tries, size = len(numbers), len(batch.nodes)
    columns = numbers[:, batch.table].transpose(1, 0, 2).reshape(len(batch.table), -1)
    leaves = Leaves.of_columns(batch.domain, *columns)
    is_allowed = ~batch.family.invalid(leaves)
    if batch.domain.kind == "real":
        widths = batch.family.width(columns).reshape(tries, size)
        is_allowed &= (widths >= np.minimum(floors, widths[0])).ravel()
    allowed, heights = np.flatnonzero(is_allowed), np.full(tries * size, -np.inf)
    cells, weights = (each[:, allowed % size] for each in sketch.points())
    logs = host.log_density(batch.family, leaves.select(allowed), cells)
    heights[allowed] = np.where(weights > 0, weights * logs, 0.0).sum(axis=0)
    return np.where(np.isnan(heights), -np.inf, heights).reshape(tries, size)
