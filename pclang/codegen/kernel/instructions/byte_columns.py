"""Reading the columns whose cells are a range of small numbers, such as `bool`, a whole tile at a time.

Each cell becomes a byte. The bytes of one column, in the order of `Tile.word_rows`, are checked and
turned into its word of codes by a few operations. A row-major array is read in blocks, which are transposed.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext
from pclang.codegen.kernel.layout import ALIGNMENT, Line
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.llvm.values import F32, F64, I8, I32, I64, Type, Value, concatenate, pack, size_of, vector

BLOCK = 16  # The bytes that every vector unit can interleave in one instruction.
LARGEST_CELL = 127
_MISSING, _OUTSIDE = 254, 255
_LEAST_IN_BLOCK = 5  # Fewer columns are quicker to read cell by cell.


class ByteColumn(NamedTuple):
    column: int
    first: int
    last: int
    place: int
    copies: int
    """How many words to write there. Each has the codes one bit higher than the word before."""


def cell_type(context: EmitContext) -> Type:
    size = context.dtype.itemsize
    return (F64 if size == 8 else F32) if context.dtype.kind == "f" else ir.IntType(8 * size)


def suits_bytes(tile: Tile) -> bool:
    return tile.rows == size_of(tile.word) >= BLOCK


def assemble_bytes(assembler: Assembler, columns: Sequence[ByteColumn], width: int, complete: bool) -> None:
    """`columns` are in rising order, and a row has `width` cells."""
    blocks: list[list[int]] = []
    for column, *_ in columns:
        if not blocks or column >= blocks[-1][0] + BLOCK:
            blocks.append([])
        blocks[-1].append(column)
    blocks = [block for block in blocks if len(block) >= _LEAST_IN_BLOCK and width >= BLOCK]
    starts = [min(block[0], width - BLOCK) for block in blocks]
    tile = assembler.tile
    memory = assembler.reserve(tile.line + (1 + len(blocks)) * _block_size(tile))
    transposed = {
        column: memory + tile.line + at * _block_size(tile) + (column - start) * tile.rows
        for at, (start, block) in enumerate(zip(starts, blocks, strict=True), 1)
        for column in block
    }
    assembler.start(emit_bytes, not complete, bool(blocks))
    assembler.words(assembler.pool(np.array(tile.word_rows, dtype=np.uint8)), memory)
    if blocks:
        assembler.words(len(starts), *starts)
    assembler.words(len(columns))
    for column, first, last, *rest in columns:
        assembler.words(column, transposed.get(column, 0), first, last - first, *rest)


def _block_size(tile: Tile) -> int:
    """A block's bytes, with padding: blocks a power of two apart would push each other out of the cache."""
    return BLOCK * tile.rows + ALIGNMENT


def emit_bytes(context: EmitContext, may_be_missing: bool, has_blocks: bool, is_brief: bool = False) -> None:
    """The brief form reads cell by cell, whatever the layout."""
    f, rows = context.f, context.tile.rows
    if is_brief:
        f.skip_optimizing()
    may_be_missing &= context.dtype.kind == "f"
    order, memory = context.pooled(), context.place()
    reader = _ByteReader(context, order, memory, may_be_missing)
    is_transposed = (context.arguments["column_stride"] == context.dtype.itemsize) & (not is_brief)
    if has_blocks:
        count = context.code.word()
        starts = context.code.take(count * 4)
    if has_blocks and not is_brief:
        with f.when(is_transposed):
            reader.transpose(starts, count)
    faults, cells = (f.variable(f.constant(0, I8, rows)) for _ in range(2))
    with context.repeat():
        column, place = context.code.word(), context.code.word()
        with f.builder.if_else((is_transposed & (place != 0)).ir) as (transposed, otherwise):
            with transposed:
                cells.value = context.scratch.plus(place).load(vector(I8, rows))
            with otherwise:
                cells.value = reader.cell_by_cell(column) if is_brief else reader.column(column)
        first, last_code = (context.code.word().to(I8) for _ in range(2))
        positions = cells.value - first
        codes = positions.intrinsic("umin", last_code)
        if may_be_missing:
            is_missing = cells.value == _MISSING
            positions, codes = (is_missing.select(last_code + 1, each) for each in (positions, codes))
        faults.value |= codes ^ positions
        _write_copies(context, codes.bits_as(I32))
    with f.when((faults.value != 0).any(), likely=False):
        memory.store(faults.value)
        with f.for_(rows) as byte, f.when(memory.plus(byte).load(I8) != 0):
            context.line(Line.FAILED).plus(order.plus(byte).load(I8)).store(f.constant(1, I8))


def _write_copies(context: EmitContext, codes: Value) -> None:
    place, copies = context.place(), context.code.word()
    word = context.f.variable(codes)
    with context.f.for_(copies) as copy:
        place.plus(copy * context.tile.rows).store(word.value)
        word.value <<= 1


class _ByteReader:
    """Reads cells as bytes. Its memory has a line of the rows' offsets, a spare block and the blocks."""

    def __init__(self, context: EmitContext, order: Value, memory: Value, may_be_missing: bool) -> None:
        f, tile, arguments = context.f, context.tile, context.arguments
        self._context, self._may_be_missing = context, may_be_missing
        self._offsets, self._spare = memory, memory.plus(tile.line)
        numbers = context.line(Line.ROW_NUMBERS)
        with f.for_(tile.rows) as byte:
            number = numbers.plus(order.plus(byte).load(I8).to(I64) * 8).load(I64)
            self._offsets.plus(byte * 8).store(number * arguments["row_stride"])

    def transpose(self, starts: Value, count: Value) -> None:
        """Fill each block with the bytes of its columns in turn. The rows are read front to back."""
        context, f, rows = self._context, self._context.f, self._context.tile.rows
        size, block_size = context.dtype.itemsize, _block_size(context.tile)
        cells, tile_size = context.arguments["cells"], rows * context.arguments["row_stride"]
        blocks = self._spare.plus(block_size)
        with f.for_(BLOCK) as byte:
            firsts = [self._cell(cells, byte + part) for part in range(0, rows, BLOCK)]
            tile = cells.plus((byte == BLOCK - 1).select(tile_size, 0))
            nexts = [self._cell(tile, ((byte + 1) & (BLOCK - 1)) + part) for part in range(0, rows, BLOCK)]
            with f.for_(count) as block:
                offset = starts.plus(block * 4).load(I32).to(I64) * size
                parts = concatenate([self._neighbours(each.plus(offset), BLOCK) for each in firsts])
                blocks.plus(block * block_size + byte * rows).store(self._as_bytes(parts))
                for each, line in product(nexts, range(0, BLOCK * size, ALIGNMENT)):
                    each.plus(offset + line).prefetch()
        # Four rounds of interleaving the first eight vectors with the last eight transpose each square.
        half = BLOCK // 2
        lows = [
            part + at + other for part in range(0, rows, BLOCK) for at in range(half) for other in (0, rows)
        ]
        highs = [lane + half for lane in lows]
        with f.for_(count * 2) as turn:
            places = [blocks.plus((turn >> 1) * block_size).plus(rows * at) for at in range(BLOCK)]
            vectors = [place.load(vector(I8, rows)) for place in places]
            for _ in range(2):
                pairs = zip(vectors[:half], vectors[half:], strict=True)
                vectors = [a.shuffled(order, b) for a, b in pairs for order in (lows, highs)]
            for place, each in zip(places, vectors, strict=True):
                place.store(each)

    def column(self, column: Value) -> Value:
        context = self._context
        f, tile, arguments = context.f, context.tile, context.arguments
        first, size = arguments["cells"].plus(column * arguments["column_stride"]), context.dtype.itemsize
        is_column_major = context.is_consecutive & (arguments["row_stride"] == size)
        with f.when(~is_column_major), f.for_(tile.rows, tile.lanes) as byte:
            cells = [
                self._cell(first, byte + at).load(cell_type(context), align=1) for at in range(tile.lanes)
            ]
            self._spare.plus(byte * size).store(pack(cells))
        source = is_column_major.select(
            first.plus(context.line(Line.ROW_NUMBERS).load(I64) * size), self._spare
        )
        for line in range(0, tile.rows * size, ALIGNMENT):
            source.plus(tile.rows * size + line).prefetch()
        as_bytes = self._as_bytes(self._neighbours(source, tile.rows))
        return is_column_major.select(as_bytes.shuffled(tile.word_rows), as_bytes)

    def cell_by_cell(self, column: Value) -> Value:
        context, rows = self._context, self._context.tile.rows
        first = context.arguments["cells"].plus(column * context.arguments["column_stride"])
        with context.f.for_(rows) as byte:
            self._spare.plus(byte).store(self._as_bytes(self._neighbours(self._cell(first, byte), 1)))
        return self._spare.load(vector(I8, rows))

    def _cell(self, column: Value, byte: Value) -> Value:
        """The address in the row that has this byte of a word."""
        return column.plus(self._offsets.plus(byte * 8).load(I64))

    def _neighbours(self, first: Value, count: int) -> Value:
        return first.load(vector(cell_type(self._context), count), align=1)

    def _as_bytes(self, cells: Value) -> Value:
        """Whole numbers up to `LARGEST_CELL` stay as they are. Any other cell becomes a larger byte."""
        if not cells.is_float:
            return cells.intrinsic("umin", _OUTSIDE).to(I8)
        nearest = cells.maximum(0.0).minimum(LARGEST_CELL).intrinsic("floor")
        numbers = (nearest == cells).select(nearest, _OUTSIDE)
        if self._may_be_missing:
            numbers = cells.is_nan().select(_MISSING, numbers)
        return numbers.to(I32).to(I8)
