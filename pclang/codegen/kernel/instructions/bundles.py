"""The instructions for `plan/bundles.py`: one row in plain doubles, with a node in each lane."""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from pclang.circuit.arrays import Floats, items
from pclang.circuit.families.formula import Lanes
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.densities import log_value, record_lost_exps
from pclang.codegen.kernel.instructions.matrices import LARGE_TABLE, stored_tables
from pclang.codegen.kernel.instructions.results import watches_underflow
from pclang.codegen.kernel.layout import ALIGNMENT, Line
from pclang.codegen.kernel.semirings import LINEAR
from pclang.codegen.llvm.formulas import IRConstants
from pclang.codegen.llvm.values import F64, I32, I64, Type, Value, pack, vector
from pclang.codegen.plan.bundles import (
    LEAF_LANES,
    PAIRED_CODES,
    SUM_LANES,
    Bundle,
    DensityBundle,
    MatrixBundle,
    SumBundle,
    TableBundle,
)
from pclang.codegen.plan.leaves import LeafFormula
from pclang.codegen.plan.steps import ONE, Term

_ZERO = sys.maxsize  # Stands for a node that is 0.
_NO_TERM = Term(ONE, (_ZERO,))


class BundleAssembler:
    def __init__(self, assembler: Assembler, columns: ColumnLayout) -> None:
        self._assembler, self._layout = assembler, columns
        self._columns, self._starts = items(assembler.leaves.columns), items(assembler.leaves.starts)
        self._codes = columns.codes.tolist()
        self._pooled: dict[bytes, int] = {}
        self._weights: dict[tuple[int, ...], int] = {}
        """A number for each vector of weights, by their positions in the plan."""
        self._weight_operands: list[int] = []
        """The places in the code that hold such a number, until `finish`."""
        self._places: dict[int | None, int] = {None: assembler.reserve(8), _ZERO: Line.ZEROS}
        """Each node's offset in scratch memory. None stands for a factor of 1."""
        self._places.update(assembler.slots.items())
        self._fill(self._places[None], 1, 1.0)
        # The numbers decide which data is shared, so other numbers need another program.
        leaves, weights = assembler.leaves, assembler.plan.weights
        assembler.section(
            lambda plan: np.zeros(0) if plan.leaves is leaves and plan.weights is weights else None
        )

    def assemble(self, step: Bundle) -> None:
        match step:
            case SumBundle():
                self._assemble_sums(step)
            case TableBundle():
                self._assemble_tables(step)
            case DensityBundle():
                self._assemble_densities(step)
            case MatrixBundle():
                self._assemble_matrix(step)
        self._assembler.words(self._assembler.slots[step.targets[0]])

    def _assemble_sums(self, step: SumBundle) -> None:
        """A lane with too few terms gets more that are 0, and a term with too few factors gets 1s."""
        code, place_of = self._assembler.code, self._places.__getitem__
        sums = step.sums + [[]] * (SUM_LANES - len(step.sums))
        self._assembler.start(_emit_sums)
        code.append(max(map(len, sums)))
        for terms in zip_longest(*sums, fillvalue=_NO_TERM):
            weights, nodes, _ = zip(*terms, strict=True)
            self._weight_operands.append(len(code))
            code.append(self._weights.setdefault(weights, len(self._weights)))
            code.append(max(map(len, nodes)))
            code.extend(map(place_of, chain(*zip_longest(*nodes))))

    def _assemble_tables(self, step: TableBundle) -> None:
        """A column has one table of codes × lanes, with 1s for the products that lack it.

        Large tables are left as they are where that would waste memory, and then each lane reads its own.
        """
        by_columns: defaultdict[tuple[int, ...], dict[int, Floats]] = defaultdict(dict)
        for lane, product in enumerate(step.products):
            for columns, numbers in product:
                by_columns[columns][lane] = numbers
        tables: dict[tuple[int, ...], Floats] = {}
        own_tables: list[list[tuple[int, int]]] = [[] for _ in range(LEAF_LANES)]
        for columns, lanes in sorted(by_columns.items()):
            shape = next(iter(lanes.values())).shape
            if shape[0] > LARGE_TABLE and (self._assembler.shared or len(lanes) <= LEAF_LANES // 2):
                for lane, numbers in lanes.items():
                    own_tables[lane].append((self._codes[columns[0]], self._pool(numbers, 8)))
            else:
                tables[columns] = np.ones((*shape, LEAF_LANES))
                for lane, numbers in lanes.items():
                    tables[columns][..., lane] = numbers
        rows = [
            (self._codes[low], self._codes[high[0]] if high else Line.ZEROS, self._pool(table))
            for (*high, low), table in _in_pairs(tables).items()
        ]
        entries = list(zip_longest(*own_tables, fillvalue=(Line.ZEROS, self._pool(np.ones(1), 8))))
        self._assembler.start(_emit_tables)
        self._assembler.words(len(rows), *chain(*rows), len(entries), *chain(*chain(*entries)))

    def _assemble_densities(self, step: DensityBundle) -> None:
        """Each formula adds its logarithms to the targets. A lane with no leaf reads a missing cell."""
        assembler, leaves = self._assembler, self._assembler.leaves
        first, constants = assembler.slots[step.targets[0]], self._pool(leaves.constants)
        formula_of, cells = items(leaves.formula_of), self._layout.cells.tolist()
        operands: defaultdict[tuple[int, int], list[list[tuple[int, int]]]] = defaultdict(
            lambda: [[] for _ in range(SUM_LANES)]
        )
        for position, product in enumerate(step.products):
            for leaf in product:
                lanes = operands[formula_of[leaf], position // SUM_LANES]
                lanes[position % SUM_LANES].append(
                    (cells[self._columns[leaf]], constants + 8 * self._starts[leaf])
                )
        self._fill(first, len(step.targets), 0.0)
        self._fill(missing := assembler.reserve(16), 2, math.nan)
        for (formula, group), lanes in sorted(operands.items()):
            rounds = list(zip_longest(*lanes, fillvalue=(missing, max(lanes)[0][1])))
            assembler.start(_emit_formulas, leaves.formulas[formula])
            assembler.words(len(rounds), *chain(*chain(*rounds)), first + 8 * SUM_LANES * group)
        assembler.start(_emit_exps, watches_underflow(assembler))
        assembler.words(8 * len(step.targets))

    def _assemble_matrix(self, step: MatrixBundle) -> None:
        """A wide vector is several registers, whose sums do not wait for each other."""
        assembler, count = self._assembler, len(step.targets)
        tables = stored_tables(assembler, step.weights)
        if not tables:
            first = self._pool(np.ascontiguousarray(step.weights.T))
            tables = [first + 8 * count * source for source in range(len(step.sources))]
        assembler.start(_emit_matrix, 16 if count >= 16 else SUM_LANES)
        sources = map(assembler.slots.__getitem__, step.sources)
        assembler.words(len(tables), *chain(*zip(sources, tables, strict=True)), 8 * count)

    def _fill(self, place: int, count: int, number: float) -> None:
        self._assembler.start(_emit_fill)
        self._assembler.words(place, 8 * count)
        self._assembler.numbers(number)

    def _pool(self, numbers: Floats, alignment: int = ALIGNMENT) -> int:
        """Equal data is stored once, so that the steps of a chain keep their matrix in the cache."""
        content = numbers.tobytes()
        if content not in self._pooled:
            self._pooled[content] = self._assembler.pool(numbers, alignment)
        return self._pooled[content]

    def finish(self) -> None:
        weights = self._assembler.plan.weights[np.array(list(self._weights), dtype=np.int64)]
        first, code = self._pool(weights), self._assembler.code
        for place in self._weight_operands:
            code[place] = first + 8 * SUM_LANES * code[place]


def _in_pairs(tables: dict[tuple[int, ...], Floats]) -> dict[tuple[int, ...], Floats]:
    """Each small column's table goes into one for two columns: one that has the column, or a new one."""
    small = {
        columns[0]: table for columns, table in tables.items() if table.shape == (PAIRED_CODES, LEAF_LANES)
    }
    paired = {
        columns: table for columns, table in tables.items() if table.shape != (PAIRED_CODES, LEAF_LANES)
    }
    for high, low in [columns for columns in paired if len(columns) == 2]:
        paired[high, low] *= small.pop(high, np.ones(1))[:, None] * small.pop(low, 1.0)
    while len(small) > 1:
        (low, lows), (high, highs) = small.popitem(), small.popitem()
        paired[high, low] = highs[:, None] * lows
    return paired | {(column,): table for column, table in small.items()}


def _emit_fill(context: EmitContext) -> None:
    first, size, number = context.place(), context.code.word(), context.code.number()
    with context.f.for_(size, 8) as offset:
        first.plus(offset).store(number)


def _places(context: EmitContext, count: int) -> list[Value]:
    """As `context.place`, with two operands in each load, since loads are what these loops wait for."""
    words = [context.code.take(8).load(I64, align=4) for _ in range(count // 2)]
    return [context.scratch.plus(half) for word in words for half in (word.to(I32), word >> 32)]


def _emit_sums(context: EmitContext) -> None:
    """total = Σ weights × Π nodes. Each factor has an operand for each lane."""
    f = context.f
    total = f.variable(f.constant(0.0, F64, SUM_LANES))
    with context.repeat():
        product = f.variable(context.pooled().load(vector(F64, SUM_LANES)))
        with context.repeat():
            product.value *= pack([place.load(F64) for place in _places(context, SUM_LANES)])
        total.value += product.value
    context.place().store(total.value)


def _emit_tables(context: EmitContext) -> None:
    """Multiply the row of each table that two columns' codes choose, and then entries of large tables."""
    product = context.f.variable(context.f.constant(1.0, F64, LEAF_LANES))
    with context.repeat():
        low, high = (place.load(I32) for place in _places(context, 2))
        row = context.pooled().plus((high * PAIRED_CODES + low).to(I64) * (8 * LEAF_LANES))
        product.value *= row.load(vector(F64, LEAF_LANES))
    with context.repeat():
        entries = [(context.place().load(I32), context.pooled()) for _ in range(LEAF_LANES)]
        product.value *= pack([table.plus(code.to(I64) * 8).load(F64) for code, table in entries])
    context.place().store(product.value)


@dataclass(frozen=True)
class _LeafLanes(Strip):
    """Stands in for a strip of rows in a formula's code. Each lane has a cell and constants of its own."""

    cells: Sequence[Value] = ()

    def read(self, line: Value, element: Type = F64) -> Value:
        return pack([line.plus(cell).load(element) for cell in self.cells])


class _LeafConstants(IRConstants):
    def __init__(self, program: Value, offsets: Sequence[Value]) -> None:
        super().__init__(program, pack(offsets) >> 3, len(offsets))
        self._addresses = [program.plus(offset) for offset in offsets]

    def __getitem__(self, position: Lanes) -> Value:
        if isinstance(position, Value):
            return super().__getitem__(position)
        return pack([address.plus(8 * int(position)).load(F64) for address in self._addresses])


def _emit_formulas(context: EmitContext, formula: LeafFormula) -> None:
    f = context.f
    total = f.variable(f.constant(0.0, F64, SUM_LANES))
    with context.repeat():
        words = [context.code.word() for _ in range(2 * SUM_LANES)]
        leaves = _LeafLanes(context, f.constant(0), SUM_LANES, words[::2])
        constants = _LeafConstants(context.program, words[1::2])
        total.value += log_value(leaves, formula, context.scratch, constants, complete=False) - constants[-1]
    logs = context.place()
    logs.store(logs.load(vector(F64, SUM_LANES)) + total.value)


def _emit_exps(context: EmitContext, is_watched: bool) -> None:
    size, first = context.code.word(), context.place()
    with context.f.for_(size, 8 * SUM_LANES) as offset:
        logs = first.plus(offset).load(vector(F64, SUM_LANES))
        Strip(context, context.f.constant(0), 1).fail((logs > LINEAR.LARGEST_LOG).any().spread(1))
        if is_watched:
            record_lost_exps(context, logs)
        first.plus(offset).store(*LINEAR.from_log(logs, logs))


def _emit_matrix(context: EmitContext, lanes: int) -> None:
    """Each source has a table with a weight for each target. The last vector may overlap the one before."""
    f, length = context.f, context.code.word() * 8
    sources, size, targets = context.code.take(length), context.code.word(), context.place()
    with f.for_(size, 8 * lanes) as start:
        start, total = start.minimum(size - 8 * lanes), f.variable(f.constant(0.0, F64, lanes))
        tables = context.program.plus(start)
        with f.for_(length, 8) as offset:
            slot, table = (sources.plus(offset).plus(at).load(I32) for at in (0, 4))
            weights = tables.plus(table).load(vector(F64, lanes))
            total.value = weights.times_plus(context.scratch.plus(slot).load(F64), total.value)
        targets.plus(start).store(total.value)
