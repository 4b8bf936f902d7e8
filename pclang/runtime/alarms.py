"""How unusual a row is: the share of reference rows that score no higher, once they are given its gaps.

Hiding the same cells on both sides makes the share comparable between rows, and cancels the columns' units.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pclang import tables
from pclang.circuit.arrays import Bools, Floats, gap_patterns
from pclang.codegen.plan import queries
from pclang.errors import DataError
from pclang.runtime import answers
from pclang.runtime.answers import Unknown
from pclang.runtime.engine import CompiledQuery, Engine, Extras

Score = Callable[[Floats], Floats]
"""From rows of cells to rows × scores, in logarithms."""

DRAWS = 10_000
_STAGES = (0.1, 0.4, 1.0)  # Shares of the reference rows, after each of which a row with gaps may be done.
_ENOUGH = 0.02  # It is done once this share of all the reference rows has scored no higher.
_CHUNK_CELLS = 1 << 21
_TIE = 1e-9  # Equal probabilities can differ in their last digits.


@dataclass(frozen=True)
class ReferenceRows:
    """Complete rows to compare with, which come a slice at a time."""

    height: int
    rows: Callable[[int, int], Floats]
    """From a start to a stop."""
    is_drawn: bool = True

    @classmethod
    def drawn(cls, engine: Engine, draws: int, seed: int) -> "ReferenceRows":
        if operator.index(draws) < 10:
            raise ValueError(f"draws must be at least 10, not {draws}")
        query, stream = engine.query(queries.samples), Extras.for_draws(seed)
        return cls(
            draws, lambda start, stop: query.run(np.empty((stop - start, 0)), stream.from_row(start))[0]
        )

    @classmethod
    def given(cls, engine: Engine, rows: tables.Rows, seed: int) -> "ReferenceRows":
        """The user's own rows. Their gaps, and any values that the circuit lacks, are filled by a draw."""
        if not len(rows.cells):
            raise DataError("the reference has no rows")
        query = engine.query(queries.conditional_samples)
        cells = answers.conditioned(query, rows, "missing", Extras.for_draws(seed))
        return cls(len(cells), lambda start, stop: cells[start:stop], is_drawn=False)


def row_p_values(
    engine: Engine, rows: tables.Rows, unknown: Unknown | None, reference: ReferenceRows
) -> Floats:
    query = engine.query(queries.log_root, "summed")
    cells, is_unseen = _without_unseen(rows, unknown)
    own = np.where(is_unseen.any(axis=1), -np.inf, answers.log_probs(query, rows, cells, "error"))
    return _p_values(partial(_scores, query), cells, own[:, None], reference)[:, 0]


def explanations(
    engine: Engine, rows: tables.Rows, unknown: Unknown | None, reference: ReferenceRows | None
) -> Floats:
    """log p(cell | the row's other cells), or with a `reference` the p-value of that within its column."""
    query = engine.query(queries.explanations)
    if reference is None and unknown in ("error", "missing"):
        return answers.conditioned(query, rows, unknown)
    logs, failed = query.run(rows.cells)
    cells = rows.cells
    if len(failed) or reference:
        cells, is_unseen = _without_unseen(rows, unknown)
        if len(failed):  # All rows run again, since each may have `params` of its own.
            logs, impossible = query.run(cells)
            answers.require_possible(rows, impossible)
        logs[is_unseen] = -np.inf
    return logs if reference is None else _p_values(partial(cell_scores, engine), cells, logs, reference)


def cell_scores(engine: Engine, cells: Floats) -> Floats:
    """log p(cell | the row's other cells), and -inf for each cell of a row where that has no answer."""
    return _scores(engine.query(queries.explanations), cells)


def _without_unseen(rows: tables.Rows, unknown: Unknown | None) -> tuple[Floats, Bools]:
    """The cells with those outside their domains as gaps, and which of those count as impossible.

    By default a state that a finite variable lacks is impossible, and a word for a number is an error.
    """
    if unknown is not None and unknown not in answers.UNKNOWN:
        raise answers.bad_unknown(unknown)
    is_outside = tables.outside(rows.cells, rows.variables)
    is_error = is_outside & [
        unknown == "error" or not (unknown or v.domain.is_finite) for v in rows.variables
    ]
    if is_error.any():
        raise rows.outside_domain(*divmod(int(is_error.argmax()), is_error.shape[1]))
    return np.where(is_outside, np.nan, rows.cells.astype(np.float64)), is_outside & (unknown != "missing")


def _scores(query: CompiledQuery, cells: Floats) -> Floats:
    logs, impossible = query.run(cells)  # Rounding to a step can move a draw off its leaf.
    logs[impossible] = -np.inf
    return logs


def scores_with_gaps(score: Score, rows: Floats, patterns: Bools) -> Iterator[Floats]:
    """For each pattern, the scores of `rows` with those cells hidden."""
    size = max(1, _CHUNK_CELLS // rows.size)
    for start in range(0, len(patterns), size):
        hidden = np.where(patterns[start : start + size, None, :], np.nan, rows)
        yield from score(hidden.reshape(-1, rows.shape[1])).reshape(len(hidden), len(rows), -1)


def _p_values(score: Score, cells: Floats, own: Floats, reference: ReferenceRows) -> Floats:
    """The p-value of each of `own`, the scores of `cells`. No row's result depends on the other rows.

    Each pattern of gaps costs a pass over the reference, so a drawn one is cut short for the rows that are
    plainly ordinary.
    """
    hits, compared = np.zeros(own.shape), np.zeros((len(own), 1))
    lowest = np.full(own.shape, np.inf)
    with np.errstate(invalid="ignore"):
        bounds = np.where(np.isfinite(own), own + _TIE * (1 + abs(own)), own)
    pending, done = np.arange(len(own)), 0
    for share in _STAGES if reference.is_drawn else (1.0,):
        patterns, groups = gap_patterns(cells[pending])
        end, size = round(share * reference.height), max(1, _CHUNK_CELLS // cells.shape[1])
        for start in range(done, end if len(pending) else 0, size):
            rows = reference.rows(start, min(start + size, end))
            for group, scores in zip(groups, scores_with_gaps(score, rows, patterns), strict=True):
                members, scores = pending[group], np.sort(scores.T)
                for column, ordered in enumerate(scores):
                    hits[members, column] += np.searchsorted(ordered, bounds[members, column], "right")
                lowest[members] = np.minimum(lowest[members], scores[:, 0])
                compared[members] += len(rows)
        is_done = (hits[pending] >= _ENOUGH * reference.height).all(axis=1)
        pending, done = pending[~(is_done & np.isnan(cells[pending]).any(axis=1))], end
    # Below every reference row, the p-value goes on falling with the score, so that such rows keep an order.
    with np.errstate(invalid="ignore", under="ignore"):
        beyond = np.where(own == -np.inf, 0.0, np.exp(np.minimum(own - lowest, 0)))
    return np.asarray((hits + 1) / (compared + 1) * beyond)
