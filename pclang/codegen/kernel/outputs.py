"""Copying a tile's results to the caller's array, whose rows or whose columns may be contiguous.

Results for adjacent outputs wait in adjacent lines of scratch memory, and leave together. So each row of a
row-major array gets whole vectors, and not one number at a time.
"""

from pclang.codegen.kernel.context import EmitContext
from pclang.codegen.kernel.layout import ALIGNMENT, Line
from pclang.codegen.llvm.values import F64, I64, Value, vector

MOST_WAITING = 32
_SHORT_ROW = 4096
_HUGE = 2**25  # Bytes of results that no cache would keep for the caller.


def emit_outputs(context: EmitContext, is_only_output: bool, is_brief: bool = False) -> None:
    """The operands are the first output, their count, their first line, and the count of all outputs.

    The brief form writes number by number, whatever the layout.
    """
    f, tile, arguments = context.f, context.tile, context.arguments
    first, count = context.code.word(), context.code.word()
    lines, outputs = context.place(), context.code.word()
    row_stride, column_stride = arguments["out_row_stride"], arguments["out_column_stride"]
    out, side = arguments["out"].plus(first * column_stride), 8 if tile.unit == "avx512" else 4

    def row_at(row: Value | int) -> Value:
        return out.plus(context.line(Line.ROW_NUMBERS).plus(row * 8).load(I64) * row_stride)

    def number_by_number() -> None:
        with f.for_(context.real_rows) as row, f.for_(1 if is_only_output else count) as column:
            row_at(row).plus(column * column_stride).store(lines.plus(column * tile.line + row * 8).load(F64))

    if is_brief:
        f.skip_optimizing()
        number_by_number()
        return
    by_columns = context.is_consecutive & (row_stride == 8)
    if is_only_output:  # The code for many would take LLVM a tenth of the time of a whole `log_prob`.
        with f.when(by_columns):
            row_at(0).store(lines.load(vector(F64, tile.rows)))
        with f.when(~by_columns):
            number_by_number()
        return
    by_squares = ~by_columns & (column_stride == 8) & (count >= side)
    with f.when(by_columns), f.for_(count) as column:
        line, place = lines.plus(column * tile.line), row_at(0).plus(column * column_stride)
        is_huge = (outputs >= MOST_WAITING) & (outputs * column_stride >= _HUGE)
        with f.when(is_huge):
            _stream(line, place, tile.line)
        with f.when(~is_huge):
            place.store(line.load(vector(F64, tile.rows)))
    with f.when(~by_columns), f.for_(context.real_rows, side) as row:
        # Backwards, so that the last real row overwrites those that repeat its number to fill the tile.
        rows = {lane: row_at(row + lane) for lane in reversed(range(side))}
        results = lines.plus(row * 8)
        # Fetch the next tile's places, unless the cache could not keep them until then.
        ahead = (row_stride <= _SHORT_ROW).select(row_stride * tile.rows, 0)
        with f.when(by_squares), f.for_(count, side) as start:
            column = start.minimum(count - side)  # The last square may overlap the one before.
            square = _transposed(
                [results.plus((column + at) * tile.line).load(vector(F64, side)) for at in range(side)]
            )
            for lane, address in rows.items():
                address.plus(column * 8).store(square[lane])
                address.plus(column * 8 + ahead).prefetch()
        with f.when(~by_squares), f.for_(count) as column:
            rows[0].plus(column * ALIGNMENT + ahead).prefetch()
            for lane, address in rows.items():
                number = results.plus(column * tile.line + 8 * lane).load(F64)
                address.plus(column * column_stride).store(number)


def _stream(source: Value, target: Value, size: int) -> None:
    """Write the target's whole cache lines past the cache, which would first read each one from memory.

    Only Python asks for columns, and taking its lock again makes such writes visible to other threads.
    """
    head = -target.address() & (ALIGNMENT - 1)
    for offset in range(0, size - ALIGNMENT, ALIGNMENT):
        target.plus(head + offset).stream(source.plus(head + offset).load(vector(F64, ALIGNMENT // 8)))
    for offset in range(0, min(size, ALIGNMENT), 8):
        edge = (head > offset).select(head.paired(offset)[1], max(size - ALIGNMENT, 0) + offset)
        target.plus(edge).store(source.plus(edge).load(F64))


def _transposed(square: list[Value]) -> list[Value]:
    """Each round swaps the off-diagonal blocks of one size."""
    side = len(square)
    for size in (2**power for power in range(side.bit_length() - 1)):
        low = [lane - size + side if lane & size else lane for lane in range(side)]
        square = [
            square[at & ~size].shuffled([lane + (at & size) for lane in low], square[at | size])
            for at in range(side)
        ]
    return square
