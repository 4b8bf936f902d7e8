"""The distributions of finite variables given each row: one by one, jointly, and how they depend."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from pclang.circuit import Graph, Variable
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.finite_mixtures import check_table_size
from pclang.codegen.driver import FEW_ROWS
from pclang.codegen.plan import queries, sweeps
from pclang.codegen.plan.purpose import planning_for
from pclang.runtime import answers
from pclang.runtime.answers import Unknown
from pclang.runtime.engine import Engine
from pclang.tables import Rows

_CELLS_AT_ONCE = 2**22


def _spans(variables: Sequence[Variable], columns: Sequence[int]) -> dict[int, slice]:
    """Where each column's states are among the outputs of `queries.posteriors`."""
    starts = list(accumulate([len(variables[column].domain.states) for column in columns], initial=0))
    return dict(zip(columns, map(slice, starts, starts[1:]), strict=True))


def _posteriors_of_few_rows(circuit: Graph, columns: Sequence[int]) -> queries.Plan:
    with planning_for("few rows"):
        return queries.posteriors(circuit, columns)


def separate(engine: Engine, rows: Rows, columns: tuple[int, ...], unknown: Unknown) -> list[Floats]:
    """Rows × states, for each column."""
    is_few = (
        len(rows.cells) <= FEW_ROWS and not engine.options.backend and sweeps.suits_few_rows(engine.circuit)
    )
    planner, planned = _posteriors_of_few_rows if is_few else queries.posteriors, columns
    if not engine.has_room_for(planner, columns):
        # Asked about many names in turn, one plan for all of them saves making a plan for each.
        sizes = [len(variable.domain.states) for variable in rows.variables]
        if sum(sizes) * max(len(rows.cells), 64) <= _CELLS_AT_ONCE:
            planned = tuple(np.flatnonzero(sizes).tolist())
    out = answers.conditioned(engine.query(planner, planned), rows, unknown)
    spans = _spans(rows.variables, planned)
    tables = [out[:, spans[column]] for column in columns]
    return tables if planned == columns else [table.copy() for table in tables]


def joint(engine: Engine, rows: Rows, columns: Sequence[int], unknown: Unknown) -> Floats:
    """An axis for the rows, and one for the states of each column."""
    out = np.empty((len(rows.cells), *_joint_shape(rows, columns)))
    for chunk, table in _joint_tables(engine, rows, columns, unknown):
        out[chunk] = table
    return out


def mutual_information(
    engine: Engine, rows: Rows, first: Sequence[int], second: Sequence[int], unknown: Unknown
) -> Floats:
    """For each row, in nats, between two sets of columns."""
    columns, out = list(dict.fromkeys([*first, *second])), np.empty(len(rows.cells))

    def entropy(table: Floats, kept: Sequence[int]) -> Floats:
        p = table.sum(axis=tuple(axis for axis, column in enumerate(columns, 1) if column not in kept))
        return np.asarray(-(p * np.log(p, out=np.zeros_like(p), where=p > 0)).reshape(len(p), -1).sum(axis=1))

    for chunk, table in _joint_tables(engine, rows, columns, unknown):
        out[chunk] = entropy(table, first) + entropy(table, second) - entropy(table, columns)
    return np.maximum(out, 0.0)


def _joint_shape(rows: Rows, columns: Sequence[int]) -> list[int]:
    shape = [len(rows.variables[column].domain.states) for column in columns]
    check_table_size(math.prod(max(size, 2) for size in shape), f"a joint table of {len(shape)} variables")
    return shape


def _joint_tables(
    engine: Engine, rows: Rows, columns: Sequence[int], unknown: Unknown
) -> Iterator[tuple[slice, Floats]]:
    """By the chain rule: each column's posterior, given each possible state of those before it."""
    shape, cells = _joint_shape(rows, columns), answers.possible_cells(engine, rows, unknown)
    size, spans = math.prod(shape), _spans(rows.variables, sorted(columns))
    strides = {column: math.prod(shape[axis + 1 :]) for axis, column in enumerate(columns)}
    narrow_first = [columns[axis] for axis in np.argsort(shape, kind="stable")]
    cases_at_once = max(1, _CELLS_AT_ONCE // (cells.shape[1] + sum(shape)))

    def fill(engine: Engine, table: Floats, cases: Floats, places: Ints, chances: Floats, level: int) -> None:
        column, query = narrow_first[level], engine.query(queries.posteriors, tuple(spans))
        products = query.run(cases)[0][:, spans[column]] * chances[:, None]
        case, state = np.nonzero(products)
        places, chances = places[case] + strides[column] * state, products[case, state]
        if level + 1 == len(columns):
            table[places] = chances
            return
        for start in range(0, len(case), cases_at_once):
            part = slice(start, start + cases_at_once)
            clamped = cases[case[part]]
            clamped[:, column] = rows.variables[column].domain.cells[state[part]]
            fill(engine, table, clamped, places[part], chances[part], level + 1)

    step = max(1, min(cases_at_once, _CELLS_AT_ONCE // size))
    for run, own_engine in engine.by_numbers(len(cells)):
        for start in range(run.start, run.stop, step):
            chunk = slice(start, min(start + step, run.stop))
            count = chunk.stop - start
            table = np.zeros(count * size)
            fill(own_engine, table, cells[chunk], np.arange(count) * size, np.ones(count), 0)
            yield chunk, table.reshape(count, *shape)
