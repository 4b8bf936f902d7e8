"""Standard errors of fitted `param`s, from the curvature of the log-likelihood."""

from functools import partial

import numpy as np

from pclang.circuit import Expressions, Graph
from pclang.circuit.arrays import Floats
from pclang.errors import DataError, NotTractable, PclangError
from pclang.fitting.objective import Coordinates, Objective
from pclang.fitting.param_ties import gradient_layout
from pclang.fitting.rows import TrainingRows
from pclang.fitting.steps import StepMaker

MOST_NUMBERS = 2_000
_STEP = 1e-4
_FLAT = 1e-7  # Of the curvature that the rows would give if no variable were hidden.


def require_params(circuit: Graph) -> Expressions:
    """The circuit's expressions, if it has `param`s, and few enough numbers in them."""
    graph = circuit.parametric
    if graph is None or graph.bindings is None:
        raise PclangError("standard errors are those of `param`s, and this circuit has none")
    table = graph.bindings.expressions
    if (count := sum(param.size for param in table.params.values())) > MOST_NUMBERS:
        raise NotTractable(f"standard errors are found for up to {MOST_NUMBERS:,} numbers, not {count:,}")
    return table


def standard_errors(circuit: Graph, training: TrainingRows, threads: int | None = None) -> dict[str, Floats]:
    """From the observed information, which is found by differences of the exact gradient.

    A number that the rows do not determine gets infinity, and one that stays at 0 or 1 gets 0.
    """
    require_params(circuit)
    layout, unknowns = gradient_layout(circuit, pins_scale=True)
    start, weight_unit, training = layout.ties.start, training.weight_unit, training.collapsed()
    steps, coordinates = StepMaker(layout, threads), Coordinates(layout, start)
    objective = Objective(steps, partial(training.statistics, steps), 0.0, None)
    if (centre := objective.at(start)) is None:
        raise DataError(
            f"{training.impossible_place(steps, start) or 'a row'} is impossible under this circuit"
        )
    # A simplex has one direction fewer than items: its largest follows from the others.
    is_free = coordinates.stretch(start) > 0
    order = np.lexsort((-start, layout.ties.simplexes))
    simplexes, firsts = np.unique(layout.ties.simplexes[order], return_index=True)
    is_free[order[firsts[simplexes >= 0]]] = False
    scales = np.minimum(objective.scales(coordinates, centre), np.where(coordinates.is_linear, np.inf, 1e3))
    free = np.flatnonzero(is_free)
    bends, moves = np.zeros((len(free), len(free))), np.zeros((len(start), len(free)))
    for column, at in enumerate(free.tolist()):
        ends = [
            objective.at(coordinates.values(sign * _STEP * scales * (np.arange(len(start)) == at)))
            for sign in (1, -1)
        ]
        if any(ends):  # At the edge of what is valid, the difference is one-sided.
            up, down = (end or centre for end in ends)
            width = _STEP * sum(map(bool, ends))
            slopes_up, slopes_down = (coordinates.pull_back(end.values, end.slopes) for end in (up, down))
            bends[:, column] = (scales * (slopes_down - slopes_up))[free] / width
            moves[:, column] = (up.values - down.values) / width
    sizes, axes = np.linalg.eigh((bends + bends.T) / 2)
    # Just short of the top, the slope that is left gives a curved ridge a curvature of its own size.
    left = np.linalg.norm((scales * coordinates.pull_back(start, centre.slopes))[free])
    is_flat = sizes <= _FLAT * centre.statistics.weight + min(3 * left, 1e-2 * centre.statistics.weight)
    along = (moves @ axes) ** 2
    variances = along[:, ~is_flat] @ (1 / sizes[~is_flat]) / weight_unit
    errors = np.where(along[:, is_flat].sum(axis=1) > 1e-4 * along.sum(axis=1), np.inf, np.sqrt(variances))
    return {
        name: np.reshape(
            [errors[unknowns.of_entry[entry]] for entry in param.entries.ravel().tolist()], param.shape
        )
        for name, param in unknowns.table.params.items()
    }
