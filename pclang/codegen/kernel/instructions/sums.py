"""Sums of products, whose small finite leaves are folded into tables of several leaves each."""

from array import array
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import cycle
from operator import add, or_
from typing import Any

import numpy as np

from pclang.circuit.arrays import Floats, Ints, extend, interleaved, items, owners, ranges, starts_of
from pclang.codegen.kernel.assembler import Assembler, SmallTables
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.folding import NO_LEAF, Folding
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.matrices import MatrixAssembler
from pclang.codegen.kernel.semirings import LINEAR, Element
from pclang.codegen.llvm.values import F64, I32, I64, pack, size_of, vector
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.steps import Matrix, Sum
from pclang.codegen.plan.trees import SumTree

_SUMS_AT_ONCE = 2048  # Their working arrays stay in the cache.
_LEAST_ROWS_TO_COMPARE = 16


class SumAssembler:
    def __init__(
        self, assembler: Assembler, columns: ColumnLayout, matrices: MatrixAssembler, folding: Folding
    ) -> None:
        self._assembler, self._columns, self._matrices = assembler, columns, matrices
        self._folding, self._word_size = folding, size_of(assembler.tile.word)
        self._members = {kind: array("i") for kind in folding.kinds if kind}
        self._table_kinds = array("b")

    @cached_property
    def _fields(self) -> Any:
        return items(self._folding.fields)

    @cached_property
    def _codes(self) -> Any:
        return items(np.append(self._columns.codes, 0)[self._folding.columns])

    def assemble(self, step: Sum) -> None:
        assembler = self._assembler
        code, slots = assembler.code, assembler.slots
        if len(step.terms) > 1 and all(len(nodes) == 1 and not tables for _, nodes, tables in step.terms):
            weights = np.array([[term.weight for term in step.terms]])
            self._matrices.assemble(Matrix(step.reads(), [step.target], weights))
            return
        kinds = self._folding.kinds if any(term.tables for term in step.terms) else ()
        assembler.start(_emit_shifted_sum if kinds and self._columns.is_shifted else _emit_sum, kinds)
        code.append(len(step.terms))
        for weight, nodes, tables in step.terms:
            assembler.weights.append(weight)
            code.append(len(nodes))
            code.extend([slots[node] for node in nodes])
            for kind in kinds:
                chosen = [each for each in tables if self._fields[each] == kind] if len(kinds) > 1 else tables
                if kind:
                    self._assemble_small(kind, self._folding.pack(chosen, kind))
                else:
                    self._assemble_large(chosen)
        code.append(slots[step.target])

    def _assemble_small(self, fields: int, members: list[int]) -> None:
        count, places = len(members) // fields, map(self._codes.__getitem__, members)
        if self._columns.is_shifted:
            places = map(add, places, cycle(self._shifts(fields)))
        self._assembler.words(count, *places)
        self._members[fields].fromlist(members)
        self._table_kinds.fromlist([fields] * count)

    def _shifts(self, fields: int) -> range:
        """How far past a column's code stands the copy that is shifted into each field."""
        step = self._assembler.tile.index_bits // fields * self._word_size
        return range((fields - 1) * step, -1, -step)

    def assemble_tree(self, step: SumTree) -> None:
        """The same words as `assemble` writes, for many sums at once."""
        assembler, kinds = self._assembler, self._folding.kinds
        slots = np.array([assembler.slots[node] for node in step.writes()])
        extend(assembler.weights, np.arange(len(step.sizes)))
        for first in range(0, len(step.targets), _SUMS_AT_ONCE):
            assembler.start(_emit_shifted_sum if self._columns.is_shifted else _emit_sum, kinds)
            starts = step.term_starts[first : first + _SUMS_AT_ONCE + 1]
            sizes = step.sizes[starts[0] : starts[-1]]
            factors = step.factors[ranges(step.firsts[starts[0] : starts[-1]], sizes)]
            terms, places, ones = owners(starts_of(sizes)), step.places[factors], np.ones_like(sizes)
            opens, closes = np.zeros((2, len(sizes)), dtype=np.int64)
            opens[starts[:-1] - starts[0]], closes[starts[1:] - starts[0] - 1] = 2, 1
            headings = np.column_stack(np.broadcast_arrays(assembler.code[-1], np.diff(starts)))
            counts = np.bincount(terms[places >= 0], minlength=len(sizes))
            parts = [(opens, headings.ravel()), (ones, counts), (counts, slots[places[places >= 0]])]
            leaves, terms = factors[places < 0], terms[places < 0]
            fields = self._columns.fields[assembler.leaves.columns[leaves]]
            for kind in kinds:
                counts = np.bincount(terms[fields == kind], minlength=len(sizes))
                counts, operands = self._many_tables(kind, leaves[fields == kind], counts)
                parts += [(ones, counts), (counts * operands.shape[1], operands.ravel())]
            parts.append((closes, slots[step.targets[first : first + _SUMS_AT_ONCE]]))
            extend(assembler.code, interleaved(parts)[1:])  # The first opcode is there already.
            small = np.array([parts[3 + 2 * at][1] * bool(kind) for at, kind in enumerate(kinds)])
            extend(self._table_kinds, np.tile(kinds, len(sizes)).repeat(small.T.ravel()))

    def _many_tables(self, fields: int, leaves: Ints, counts: Ints) -> tuple[Ints, Ints]:
        """For terms with so many of these leaves each: their numbers of tables, and each table's operands."""
        codes = self._columns.codes[self._assembler.leaves.columns[leaves]]
        if not fields:
            offsets = np.fromiter(map(self._large_table, leaves.tolist()), np.int64)
            return counts, np.column_stack([codes, offsets])
        tables = -(-counts // fields)
        members, operands = np.full((2, tables.sum(), fields), [[[NO_LEAF]], [[0]]])
        filled = ranges(starts_of(tables)[:-1] * fields, counts)
        members.flat[filled], operands.flat[filled] = leaves, codes
        extend(self._members[fields], members)
        return tables, operands + np.array(self._shifts(fields)) * self._columns.is_shifted

    def _assemble_large(self, leaves: Sequence[int]) -> None:
        self._assembler.words(len(leaves))
        for leaf in leaves:
            self._assembler.words(self._codes[leaf], self._large_table(leaf))

    def _large_table(self, leaf: int) -> int:
        """The offset of a leaf's table. A shared image stores only those that are read, each once."""
        assembler, semiring, leaves = self._assembler, self._assembler.semiring, self._assembler.leaves
        start = int(leaves.starts[leaf])
        if assembler.shared is None:
            return self._all_tables + semiring.constant_size * start
        return assembler.shared.add(
            self._encoded[start : start + self._columns.states[leaves.columns[leaf]] + 1], 8
        )

    @cached_property
    def _encoded(self) -> Floats:
        return self._assembler.semiring.encode_logs(self._assembler.leaves.tables)

    @cached_property
    def _all_tables(self) -> int:
        semiring = self._assembler.semiring
        return self._assembler.section(lambda plan: semiring.encode_logs(plan.leaves.tables))

    @property
    def table_bytes(self) -> int:
        """The size of the small tables of the steps so far."""
        assembler = self._assembler
        return (len(self._table_kinds) * assembler.semiring.constant_size) << assembler.tile.index_bits

    def tables(self) -> SmallTables:
        """Tables × components × entries."""
        tile, semiring, folding = self._assembler.tile, self._assembler.semiring, self._folding
        kinds = np.array(self._table_kinds)
        members = {n: np.array(each).reshape(-1, n) for n, each in self._members.items()}

        def write(plan: Plan, tables: Floats) -> None:
            for rows, logs in folding.logs(plan, kinds, members):
                tables[rows] = tile.arrange(semiring.encode_logs(logs).swapaxes(1, 2))

        return SmallTables((len(kinds), semiring.constant_size // 8, 2**tile.index_bits), write)


def _emit_sum(context: EmitContext, kinds: tuple[int, ...], is_shifted: bool = False) -> None:
    """total = Σ weight × Π nodes × Π tables, on the whole tile."""
    semiring, rows = context.semiring, context.tile.rows
    is_lean = semiring is LINEAR and context.tile.groups > 1 and len(kinds) == 1 and kinds[0] > 0
    with context.strips(rows) as strip:
        total = context.accumulator(context.zero(rows))
        with context.repeat():
            weight = context.weight(rows)
            if is_lean:
                total.value = semiring.multiply_add(
                    weight, _lean_product(strip, kinds[0], is_shifted), total.value
                )
            else:
                total.value = semiring.add(total.value, _product(strip, weight, kinds, is_shifted))
        strip.store(context.place(), total.value)


def _product(strip: Strip, weight: Element, kinds: tuple[int, ...], is_shifted: bool) -> Element:
    context, product = strip.context, strip.context.accumulator(weight)
    with context.repeat():
        product.value = context.semiring.multiply(product.value, strip.load(context.place()))
    for fields in kinds:
        with context.repeat():
            factor = _look_up_small(context, fields, is_shifted) if fields else _look_up_large(context)
            product.value = context.semiring.multiply(product.value, factor)
    return product.value


def _lean_product(strip: Strip, fields: int, is_shifted: bool) -> Element:
    """`_product` in plain doubles, without the weight. Starting from a table saves a multiplication."""
    context, f = strip.context, strip.context.f
    length = context.code.word() * 4
    nodes, tables = context.code.take(length), context.code.word()
    product = f.variable(f.constant(1.0, F64, strip.lanes))
    with f.when(tables > 0, likely=True):
        (product.value,) = _look_up_small(context, fields, is_shifted)
        with f.for_(tables - 1):
            product.value *= _look_up_small(context, fields, is_shifted)[0]
    with f.for_(length, 4) as offset:
        product.value *= strip.read(context.scratch.plus(nodes.plus(offset).load(I32)))
    return (product.value,)


def _emit_shifted_sum(context: EmitContext, kinds: tuple[int, ...]) -> None:
    """Each operand names a word whose codes are in their field already."""
    _emit_sum(context, kinds, is_shifted=True)


def _look_up_small(context: EmitContext, fields: int, is_shifted: bool) -> Element:
    tile = context.tile
    words = [context.place().load(tile.word) for _ in range(fields)][::-1]
    width = 0 if is_shifted else tile.index_bits // fields
    index = reduce(
        or_, [word << width * field if width * field else word for field, word in enumerate(words)]
    )
    tables = [context.tables.take(8 * 2**tile.index_bits) for _ in range(context.semiring.constant_size // 8)]
    return context.semiring.decode(tuple(tile.look_up(table, index) for table in tables))


def _look_up_large(context: EmitContext) -> Element:
    codes, table, parts = context.place(), context.pooled(), context.semiring.constant_size // 8
    f, rows = context.f, context.tile.rows

    def entries(count: int) -> Element:
        places = [table.plus(codes.plus(4 * row).load(I32).to(I64) * (8 * parts)) for row in range(count)]
        return tuple(pack([place.plus(8 * part).load(F64) for place in places]) for part in range(parts))

    if rows < _LEAST_ROWS_TO_COMPARE:
        return context.semiring.decode(entries(rows))
    # A hidden variable is missing from every row, and then one entry serves them all.
    constant = context.accumulator(tuple(part.shuffled([0] * rows) for part in entries(1)))
    with f.when((codes.load(vector(I32, rows)) != codes.load(I32)).any()):
        constant.value = entries(rows)
    return context.semiring.decode(constant.value)
