"""Running a query on users' rows, and what becomes of the rows that have no answer."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from pclang import tables
from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.plan import queries
from pclang.errors import DataError
from pclang.runtime.engine import NO_EXTRAS, NO_ROWS, CompiledQuery, Engine, Extras
from pclang.tables import Rows

Unknown = Literal["error", "missing", "impossible"]
UNKNOWN = get_args(Unknown)
_FAR = -1e6  # The difference of two logarithms of this size is off by about 1e-10.


def bad_unknown(unknown: object) -> ValueError:
    return ValueError(f'unknown must be "error", "missing" or "impossible", not {unknown!r}')


def _answer(
    query: CompiledQuery, rows: Rows, cells: NDArray[Any], unknown: Unknown, stream: Extras
) -> tuple[Floats, Ints]:
    """The outputs, and the rows that are impossible."""
    if unknown not in UNKNOWN:
        raise bad_unknown(unknown)
    if len(cells) == 1 and stream is NO_EXTRAS and (out := query.run_one(cells)) is not None:
        return out[None], NO_ROWS
    out, failed = query.run(cells, stream)
    if len(failed) and unknown != "impossible":
        outside = tables.outside(cells[failed], rows.variables)
        if outside.any() and unknown == "error":
            raise rows.outside_domain(failed[outside.any(axis=1).argmax()])
        if outside.any():
            cells = cells.astype(np.float64)
            cells[failed] = np.where(outside, np.nan, cells[failed])
            return query.run(cells, stream)
    return out, failed


def log_probs(query: CompiledQuery, rows: Rows, cells: NDArray[Any], unknown: Unknown) -> Floats:
    logs, impossible = _answer(query, rows, cells, unknown, NO_EXTRAS)
    if len(impossible):
        logs[impossible] = -np.inf
    return logs.reshape(-1)


def possible_cells(engine: Engine, rows: Rows, unknown: Unknown) -> Floats:
    """A copy of the cells, with NaN for those that count as missing. Each row's evidence must be possible."""
    logs = log_probs(engine.query(queries.log_root, "summed"), rows, rows.cells, unknown)
    require_possible(rows, np.flatnonzero(logs == -np.inf))
    return _known(rows, rows.cells) if unknown == "missing" else rows.cells.astype(np.float64)


def _known(rows: Rows, cells: NDArray[Any]) -> Floats:
    return np.where(tables.outside(cells, rows.variables), np.nan, cells).astype(np.float64, copy=False)


def conditional_log_probs(engine: Engine, rows: Rows, given: Sequence[int], unknown: Unknown) -> Floats:
    """log p(each row's other cells | those in the columns `given`)."""
    evidence = np.full(rows.cells.shape, np.nan, order="F")
    evidence[:, given] = rows.cells[:, given]
    likelihood = engine.query(queries.log_root, "summed")
    logs, conditions = (log_probs(likelihood, rows, cells, unknown) for cells in (rows.cells, evidence))
    require_possible(rows, np.flatnonzero(conditions == -np.inf))
    logs -= conditions
    if (is_far := (conditions < _FAR) & (logs > -np.inf)).any():
        for run, own_engine in engine.by_numbers(len(logs)):
            far, query = run.start + np.flatnonzero(is_far[run]), own_engine.query(queries.root_parts)
            above, below = (query.run(_known(rows, cells[far]))[0].T for cells in (rows.cells, evidence))
            _, high, middle, low, log_scale = above - below  # Part by part, so that the huge ones cancel.
            logs[far] = np.log(above[0] / below[0]) + (high + middle + low) * math.log(2) + log_scale
    return logs


def conditioned(query: CompiledQuery, rows: Rows, unknown: Unknown, stream: Extras = NO_EXTRAS) -> Floats:
    out, impossible = _answer(query, rows, rows.cells, unknown, stream)
    require_possible(rows, impossible)
    return out


def require_moments(rows: Rows, results: Floats, moment: str) -> None:
    if cell := first_nan(results):
        raise DataError(
            f"{rows.place(cell[0])}: {rows.variables[cell[1]].name!r} has no finite {moment} here, "
            "because the tails of one of its leaves are too heavy"
        )


def first_nan(results: Floats) -> tuple[int, int] | None:
    is_nan = np.isnan(results)
    return divmod(int(is_nan.argmax()), results.shape[1]) if is_nan.any() else None


def require_possible(rows: Rows, impossible: Ints) -> None:
    if len(impossible):
        raise DataError(
            f"{rows.place(int(impossible[0]))}: the evidence is impossible under this circuit, "
            "so nothing can be conditioned on it"
        )
