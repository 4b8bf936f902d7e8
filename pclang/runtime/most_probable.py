"""`map` and `top`: by one pass where the circuit's structure allows, and otherwise by a search."""

from collections.abc import Sequence

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.kernel.instructions.completion import unbounded_leaf
from pclang.codegen.plan import queries
from pclang.errors import NotTractable
from pclang.runtime import answers
from pclang.runtime.answers import Unknown
from pclang.runtime.engine import CompiledQuery, Engine
from pclang.runtime.search import Cases, CompletionSearch, Unsolved
from pclang.tables import Rows


def _max_product(engine: Engine, rows: Rows, unknown: Unknown, merges: bool = True) -> Floats:
    """One pass. With `merges`, each mixture over one finite variable counts as one leaf."""
    query = engine.query(queries.max_product, merges)
    best = answers.conditioned(query, rows, unknown)
    if engine.fact(_has_real_variable):  # Only then need a cached query be planned, to look at its leaves.
        _require_modes(query, rows, best, range(len(best)))
    return best


def _merges_mixtures(engine: Engine) -> bool:
    return bool(engine.query(queries.max_product, True).plan.leaves.mixtures)


def _has_real_variable(engine: Engine) -> bool:
    variables = engine.query(queries.max_product, True).plan.leaves.circuit.variables
    return any(variable.domain.kind == "real" for variable in variables)


def estimate(engine: Engine, rows: Rows, unknown: Unknown) -> Floats:
    """All missing cells, by max-product on a circuit that is not deterministic."""
    best = _max_product(engine, rows, unknown)
    if engine.fact(_merges_mixtures):
        # Merging mixtures usually improves on plain max-product, but not always.
        plain = _max_product(engine, rows, unknown, merges=False)
        differ = np.flatnonzero((plain != best).any(axis=1))
        likelihood = engine.query(queries.log_root, "summed")
        better = differ[likelihood.run(plain[differ])[0][:, 0] > likelihood.run(best[differ])[0][:, 0]]
        best[better] = plain[better]
    return best


def best(
    engine: Engine, rows: Rows, over: Sequence[int], fault: str | None, approximate: bool, unknown: Unknown
) -> Floats:
    """The rows with their missing cells in the columns `over` filled in.

    `fault` says why the circuit is not known to be deterministic, if it is not.
    """
    if len(over) == len(rows.variables) and fault is None:
        return _max_product(engine, rows, unknown)
    if len(over) == len(rows.variables) and approximate:
        return estimate(engine, rows, unknown)
    cells = answers.possible_cells(engine, rows, unknown)
    for run, own_engine in engine.by_numbers(len(cells)):
        gaps = run.start + np.flatnonzero(np.isnan(cells[run, list(over)]).any(axis=1))
        if not len(gaps):
            continue
        some, columns = cells[gaps], _widened(cells[gaps], over, fault)
        query = own_engine.query(queries.marginal_max_product, columns, fault is None)
        maxima = query.plan.leaves.maxima
        assert maxima is not None
        if approximate or maxima.loose_sum is None:
            cells[gaps] = np.where(maxima.is_maximized, query.run(some)[0], some)
            _require_modes(query, rows, np.where(maxima.is_maximized, cells[gaps], 0.0), gaps)
            continue
        try:
            cells[gaps] = CompletionSearch(own_engine, columns, fault is None, 1).run(some).completions
        except Unsolved as unsolved:
            cause = own_engine.circuit.describe(maxima.loose_sum) + " mixes over the cells to fill"
            raise NotTractable(
                f"{rows.place(int(gaps[unsolved.row]))}: `map` is not exact in one pass, because "
                f"{fault if fault and len(over) == len(rows.variables) else cause}; and {unsolved}. "
                "Name fewer variables with over= (--over) or, for an estimate, "
                "pass approximate=True (--approximate)."
            ) from None
    return cells


def top(
    engine: Engine, rows: Rows, over: Sequence[int], fault: str | None, k: int, unknown: Unknown
) -> Cases:
    """Each row's `k` best completions, best first, with their log probabilities given the row."""
    cells = answers.possible_cells(engine, rows, unknown)
    for column in over:
        variable, gaps = rows.variables[column], np.flatnonzero(np.isnan(cells[:, column]))
        if len(gaps) and not variable.domain.is_finite:
            raise NotTractable(
                f"{rows.place(int(gaps[0]))}: {variable.name!r} is missing, and has no list of states to "
                "rank. Name the variables to fill with over= (--over)."
            )
    ((_, engine),) = engine.by_numbers(len(cells))
    try:
        cases = CompletionSearch(engine, _widened(cells, over, fault), fault is None, k).run(cells)
    except Unsolved as unsolved:
        raise NotTractable(
            f"{rows.place(unsolved.row)}: {unsolved}. Ask for fewer completions, or name fewer variables "
            "with over= (--over)."
        ) from None
    likelihood = engine.query(queries.log_root, "summed")
    logs = likelihood.run(cases.completions)[0][:, 0] - likelihood.run(cells)[0][cases.rows, 0]
    return cases._replace(logs=np.minimum(logs, 0.0))


def _widened(cells: Floats, over: Sequence[int], fault: str | None) -> tuple[int, ...]:
    """All columns, if that asks the same of these rows and lets determinism decide every sum."""
    if fault is None and not np.isnan(np.delete(cells, list(over), axis=1)).any():
        return tuple(range(cells.shape[1]))
    return tuple(sorted(over))


def _require_modes(query: CompiledQuery, rows: Rows, best: Floats, positions: Ints | range) -> None:
    """`best` completes the rows at these positions."""
    if query.plan.leaves.has_unbounded and (cell := answers.first_nan(best)):
        raise NotTractable(
            f"{rows.place(int(positions[cell[0]]))} has no most probable value for "
            f"{rows.variables[cell[1]].name!r}: "
            f"the density of {query.plan.leaves.circuit.describe(unbounded_leaf(best[cell]))} has no bound"
        )
