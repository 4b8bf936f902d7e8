"""Reading the tile's cells from the caller's array, checking them, and keeping them in the forms needed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from pclang.circuit import Domain
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families.lookup import last_at_most
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.folding import fields_that_fit
from pclang.codegen.kernel.instructions.byte_columns import (
    LARGEST_CELL,
    ByteColumn,
    assemble_bytes,
    cell_type,
    suits_bytes,
)
from pclang.codegen.kernel.layout import Line
from pclang.codegen.llvm.elementary import log, whole_to_integer
from pclang.codegen.llvm.formulas import IRConstants
from pclang.codegen.llvm.values import F64, I32, I64, Value, element_of, pack, size_of
from pclang.codegen.plan.leaves import LeafPlan

_MOST_SHIFTED = 2**15  # Bytes of codes. More would cost more in cache misses than they save in shifts.


class ColumnHandling(NamedTuple):
    """How a column is read. Columns that are handled alike share one instruction."""

    check: Literal["range", "set", "count", "integer", "real", "none"]
    code: Literal["word", "wide", "none"]
    """How a finite cell's *code* is kept: in a byte of a word (see `Tile`), in 32 bits, or not at all.

    The code indexes tables. It is the cell's position among the sorted states, or their count if missing.
    """
    keeps_cell: bool
    keeps_log: bool
    """Whether the cell's logarithm is kept too, in the line after the cell."""
    may_be_missing: bool


class ColumnLayout:
    """Where each column of the tile is kept in scratch memory."""

    def __init__(self, assembler: Assembler, complete: bool) -> None:
        """With `complete`, rows with a missing cell are given up, and so tables need no entry for one."""
        leaves, tile = assembler.leaves, assembler.tile
        self._assembler = assembler
        if leaves.reads_variables:
            self.domains: Sequence[Domain | None] = [variable.domain for variable in leaves.circuit.variables]
        else:
            self.domains = [None] * 2 * len(leaves.circuit.variables)
        count = len(self.domains)
        is_coded, keeps_cell = np.zeros((2, count + 1), dtype=np.bool_)
        is_coded[leaves.columns[leaves.formula_of < 0]] = True
        keeps_cell[[*leaves.columns[leaves.formula_of >= 0], *assembler.plan.cells]] = True
        is_coded, keeps_cell = is_coded[:-1], keeps_cell[:-1] | (not leaves.reads_variables)

        self.states = np.array([len(domain.states) if domain else 0 for domain in self.domains])
        self.fields = np.where(is_coded, fields_that_fit(self.states, tile.index_bits, complete), 0)
        """How many columns like this one fit in the index of a small table; 0 if it needs a large one."""
        distinct = {id(domain): domain for domain in self.domains}
        checks = {key: check_of(domain) for key, domain in distinct.items()}
        self.checks = [checks[id(domain)] for domain in self.domains]
        """`check_of` each column's domain."""
        is_small = [
            kind == "range" and 0 <= first <= last <= LARGEST_CELL for kind, _, first, last in self.checks
        ]
        self._is_byte = (self.fields > 0) & ~keeps_cell & is_small & suits_bytes(tile)
        highest_shifts = (self.fields - 1) * (tile.index_bits // np.maximum(self.fields, 1))
        copies = np.where(self.fields, highest_shifts + 1, 0)
        self.is_shifted = bool(
            self.fields.max() > 1
            and self._is_byte[self.fields > 1].all()
            and copies.sum() * tile.rows <= _MOST_SHIFTED
        )
        """Whether a word of codes has a copy for each shift, so that an index is joined with no shifting."""
        self._copies = copies if self.is_shifted else np.minimum(self.fields, 1)
        self.codes = np.zeros(count, dtype=np.int64)
        for sizes in (self._copies * size_of(tile.word), (is_coded & (self.fields == 0)) * 4 * tile.rows):
            offsets = assembler.reserve(int(sizes.sum())) + np.cumsum(sizes) - sizes
            self.codes[sizes > 0] = offsets[sizes > 0]
        self._keeps_log = np.isin(range(count), columns_taking_logs(leaves))
        sizes = keeps_cell * tile.line + self._keeps_log * tile.line
        self.cells = assembler.reserve(int(sizes.sum())) + np.cumsum(sizes) - sizes
        self._is_coded, self._keeps_cell, self.complete = is_coded, keeps_cell, complete
        self._scales = assembler.section(lambda plan: plan.leaves.scales)

    def assemble(self, chosen: Iterable[int]) -> None:
        """The code that loads and checks these columns."""
        assembler, scales = self._assembler, self._scales
        checks: dict[int, tuple[str, int, float, float]] = {}
        alike: defaultdict[ColumnHandling, list[int]] = defaultdict(list)
        as_bytes = []
        for column in chosen:
            domain = self.domains[column]
            kind, cells, first, last = self.checks[column]
            if self._is_byte[column]:
                layout = self.codes[column], self._copies[column]
                as_bytes.append(ByteColumn(column, int(first), int(last), *layout))
                continue
            if id(domain) not in checks:
                checks[id(domain)] = kind, assembler.pool(cells) if len(cells) else 0, first, last
            is_coded = bool(self._is_coded[column])
            code = "word" if self.fields[column] else "wide" if is_coded else "none"
            flags = bool(self._keeps_cell[column]), bool(self._keeps_log[column]), not self.complete
            alike[ColumnHandling(checks[id(domain)][0], code, *flags)].append(column)  # type: ignore[arg-type]
        for handling, columns in sorted(alike.items()):
            assembler.start(_emit_load, handling)
            assembler.words(len(columns))
            for column in columns:
                _, sorted_cells, first, last = checks[id(self.domains[column])]
                pooled = scales + 8 * column if handling.check == "real" else sorted_cells
                assembler.words(column, self.codes[column], self.cells[column], pooled)
                assembler.numbers(first, last)
        if as_bytes:
            assemble_bytes(assembler, as_bytes, len(self.domains), self.complete)
        assembler.checkpoint()


def columns_taking_logs(leaves: LeafPlan) -> Ints:
    """The columns with a formula that reads the cell's logarithm. That is worked out once for all leaves."""
    takes_log = [bool(formula.shortcut and formula.shortcut.takes_log) for formula in leaves.formulas]
    return np.asarray(leaves.columns[np.array([*takes_log, False])[leaves.formula_of]])


def check_of(domain: Domain | None) -> tuple[str, Floats, float, float]:
    """How to check a cell: the kind of check, the sorted cells of a set, and two bounds.

    The bounds are the first and last cell of a range, or the first and last position in a set.
    """
    if domain is None or not domain.is_finite:
        return domain.kind if domain else "none", np.empty(0), 0.0, 0.0
    cells = np.sort(domain.cells)
    if cells[-1] - cells[0] == len(cells) - 1:
        return "range", np.empty(0), cells[0], cells[-1]
    return "set", cells, 0.0, len(cells) - 1.0


def _read_cells(context: EmitContext, addresses: list[Value]) -> Value:
    cells = pack([address.load(cell_type(context), align=1) for address in addresses])
    return cells.to(F64, signed=context.dtype.kind == "i")


def _emit_load(context: EmitContext, handling: ColumnHandling) -> None:
    """Each group of rows is read across all the columns, so a row-major array is read front to back."""
    f, tile, arguments = context.f, context.tile, context.arguments
    strides = arguments["row_stride"], arguments["column_stride"]
    with context.strips(tile.lanes) as strip:
        numbers = context.line(Line.ROW_NUMBERS).plus(strip.row * 8)
        offsets = [numbers.plus(8 * lane).load(I64) * arguments["row_stride"] for lane in range(tile.lanes)]
        rows = [arguments["cells"].plus(offset) for offset in offsets]
        faults = f.variable(f.constant(0.0, F64, tile.lanes))
        log_scale = f.variable(strip.read(context.line(Line.LOG_SCALE)))
        with context.repeat():
            column = context.code.word()
            offset = column * arguments["column_stride"]
            code_place, cell_place, pooled = context.place(), context.place(), context.pooled()
            first, last = context.code.number(), context.code.number()
            context.prefetch_next_tile(rows[0], column, *strides)
            cell = _read_cells(context, [row.plus(offset) for row in rows])
            position, fits = locate(context, handling.check, cell, pooled, first, last)
            if handling.may_be_missing and context.dtype.kind == "f":
                position, fits = cell.is_nan().select(last - first + 1.0, position), fits | cell.is_nan()
            faults.value = fits.select(faults.value, 1.0)
            if handling.check == "real":
                log_scale.value += cell.is_nan().select(0.0, pooled.load(F64))
            if handling.keeps_cell:
                # A formula need not be safe on a cell outside its domain, but must be on NaN.
                strip.write(cell_place, fits.select(cell, math.nan))
            if handling.keeps_log:
                strip.write(cell_place.plus(tile.line), log(cell.maximum(0.0)))
            if handling.code != "none":
                _write_code(strip, handling, code_place, whole_to_integer(position))
        strip.fail(faults.value > 0.0)
        strip.write(context.line(Line.LOG_SCALE), log_scale.value)


def locate(
    context: EmitContext, check: str, cell: Value, sorted_cells: Value, first: Value, last: Value
) -> tuple[Value, Value]:
    """A finite cell's position, in range whatever the cell, and whether the cell is in the domain."""
    whole = cell.intrinsic("floor") if context.dtype.kind == "f" else cell
    if check == "range":
        nearest = whole.maximum(first).minimum(last)
        return nearest - first, nearest == cell
    if check == "set":
        m = context.math.with_lanes(cell.lanes)
        table = IRConstants(sorted_cells, context.f.constant(0), cell.lanes)
        position = last_at_most(m, table, 0.0, m.lanes(last + 1.0), cell)
        return position, table[position] == cell
    if check == "integer":
        return cell, (whole == cell) & (cell.intrinsic("fabs") < math.inf)
    if check == "count":
        return cell, (whole.maximum(0.0) == cell) & (cell < math.inf)
    return cell, cell.intrinsic("fabs") < math.inf if check == "real" else cell == cell


def _write_code(strip: Strip, handling: ColumnHandling, place: Value, code: Value) -> None:
    tile = strip.context.tile
    if handling.code == "wide":
        strip.write(place, code.to(I32))
    else:
        word = tile.to_word_order(code.to(element_of(tile.word))) & 255
        place.store((place.load(tile.word) << 8) | word if tile.groups > 1 else word)
