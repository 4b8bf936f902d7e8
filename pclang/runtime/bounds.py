"""The boxes of `log_prob_between`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pclang import tables
from pclang.circuit import REAL, Graph, Variable
from pclang.circuit.arrays import Floats
from pclang.circuit.joint_leaves import joint_leaves
from pclang.errors import DataError, NotTractable


def read_bounds(
    low: Any, high: Any, variables: Sequence[Variable], missing: Iterable[str]
) -> tuple[Floats, bool]:
    """Each variable's low and high bound in adjacent columns, and whether they came as one bare row."""
    missing = missing if isinstance(missing, str) else tuple(missing)
    lows, highs = (_read_side(side, variables, missing) for side in (low, high))
    if len(lows.cells) != len(highs.cells) and 1 not in (len(lows.cells), len(highs.cells)):
        raise DataError(f"`low` has {len(lows.cells):,} rows, but `high` has {len(highs.cells):,}")
    sides = np.broadcast_arrays(
        np.fmax(lows.cells, -math.inf, dtype=float), np.fmin(highs.cells, math.inf, dtype=float)
    )
    bounds = np.stack(sides, axis=-1)
    for column, variable in enumerate(variables):
        if variable.domain.kind == "real" and variable.domain.recording:
            bounds[:, column] = variable.domain.recording.cut(bounds[:, column])
    return bounds.reshape(-1, 2 * len(variables)), lows.single and highs.single


def require_exact_boxes(circuit: Graph, bounds: Floats) -> None:
    """A `MultivariateNormal` has an exact mass only where at most one of its variables is bounded."""
    scopes = {
        tuple(sorted(circuit.leaf_variables[leaves].tolist())) for leaves in joint_leaves(circuit).values()
    }
    if not scopes:
        return
    low, high = bounds[:, ::2], bounds[:, 1::2]
    is_bounded = ((low > -math.inf) | (high < math.inf)) & (low < high).all(axis=1, keepdims=True)
    for scope in sorted(scopes):
        for row in np.flatnonzero(is_bounded[:, scope].sum(axis=1) > 1)[:1].tolist():
            first, second, *_ = (
                circuit.variables[column].name for column in scope if is_bounded[row, column]
            )
            raise NotTractable(
                f"row {row} bounds both {first!r} and {second!r}, but the mass of a `MultivariateNormal` "
                "is exact only for a range of one of its variables. Estimate it from `sample`."
            )


def _read_side(data: Any, variables: Sequence[Variable], missing: Sequence[str]) -> tables.Rows:
    """A bound need not be a state: `high=7` takes in the 6 of a die."""
    loose = [v if v.domain.kind in ("bool", "labels", "real") else Variable(v.name, REAL) for v in variables]
    rows = tables.read_rows(data, loose, missing)
    if not isinstance(data, np.ndarray):
        # Here +inf may stand for a value that could not be read.
        for row, column in np.argwhere(rows.cells == math.inf).tolist():
            if not _is_infinity(rows.value(row, column)):
                raise rows.outside_domain(row, column)
    return rows


def _is_infinity(value: Any) -> bool:
    try:
        return float(value) == math.inf
    except (TypeError, ValueError):
        return False
