"""The function that runs a program."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from pclang.codegen.kernel.context import EmitContext
from pclang.codegen.kernel.layout import FIRST_INSTRUCTION, STREAMS, Instruction, Line
from pclang.codegen.kernel.semirings import LINEAR, Semiring
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.llvm.function import IRFunction, IRVariable
from pclang.codegen.llvm.values import F64, I8, I32, I64, POINTER, Type, Value, mangled, pack, vector


class Emitter:
    """Adds the functions of a kernel to a module."""

    def __init__(
        self,
        module: Any,
        tile: Tile,
        semiring: Semiring,
        dtype: np.dtype[Any],
        attributes: Sequence[str] = (),
    ) -> None:
        self._module, self._attributes = module, attributes
        self._traits = tile, semiring, dtype
        self._callees: dict[object, Any] = {}

    def _context(self, name: str, result: Type, parameters: Sequence[Type]) -> EmitContext:
        return EmitContext(
            IRFunction(self._module, name, result, parameters, self._attributes), *self._traits, self._callees
        )

    def instruction(self, name: str, instruction: Instruction) -> Any:
        return _emit_instruction(self._context(name, ir.VoidType(), [POINTER, POINTER, I64]), *instruction)

    def dispatcher(self, name: str, instructions: Sequence[str], is_brief: bool = False) -> Any:
        """The kernel itself. It calls the instructions by name, and so they may be in other modules."""
        context = self._context(name, I64, [POINTER])
        if is_brief:
            context.f.skip_optimizing()
        return _emit_dispatcher(context, instructions)


def _emit_dispatcher(context: EmitContext, instructions: Sequence[str]) -> Any:
    """In outline:

    for each tile:
        number its rows; the last one repeats to fill it
        until STOP: switch (next opcode) { call its instruction }
        list the rows that failed
    """
    f, rows = context.f, context.tile.rows
    for line in (Line.ZEROS, Line.LOGS):
        context.line(line).store(f.constant(0, I64, rows))
    given_up, skips, next_skips = f.variable(0), f.variable(0), f.variable(0)
    with f.for_(context.arguments["count"], rows) as start:
        _number_rows(context, start)
        is_skipped = skips.value > 0
        context.line(Line.FAILED).store(is_skipped.to(I8).spread(rows))
        skips.value -= 1
        with f.when(~is_skipped, likely=True):
            _run_program(context, instructions)
            if context.semiring is LINEAR and rows > 1:
                # Rows resemble their neighbours: after each bad tile, hand more on without a try.
                is_bad = _mostly_failed(context)
                skips.value = is_bad.select(next_skips.value, 0)
                next_skips.value = is_bad.select(next_skips.value * 4 + 1, 0).minimum(1024)
        _list_failures(context, given_up)
    f.builder.ret(given_up.value.ir)
    return f.ir


def _emit_instruction(context: EmitContext, emit: Callable[..., None], arguments: Sequence[Any]) -> Any:
    """A function that runs the instruction for as long as its opcode comes next.

    Inlined in the dispatcher, each instruction's constants would take registers from all the others.
    """
    f, (_, cursors, opcode) = context.f, context.f.arguments
    streams = {8 * position: getattr(context, name) for position, name in enumerate(STREAMS)}
    for offset, stream in streams.items():
        stream.cursor.value = cursors.plus(offset).load(POINTER)
    again = f.variable(f.constant(1) > 0)
    with f.while_(lambda: again.value):
        emit(context, *arguments)
        again.value = context.code.word() == opcode
    context.code.take(-4)
    for offset, stream in streams.items():
        cursors.plus(offset).store(stream.cursor.value)
    f.builder.ret_void()
    return f.ir


def _number_rows(context: EmitContext, start: Value) -> None:
    f, rows, numbers = context.f, context.tile.rows, context.line(Line.ROW_NUMBERS)
    first, count, pending = (context.arguments[name] for name in ("first", "count", "pending"))
    context.line(Line.REAL_ROWS).store((count - start).minimum(rows))
    with f.builder.if_else(context.is_consecutive.ir, likely=True) as (consecutive, otherwise):
        with consecutive:
            numbers.store(pack([f.constant(row) for row in range(rows)]) + (first + start))
        with otherwise, f.for_(rows) as row:
            position = (start + row).minimum(count - 1)
            number = f.variable(first + position)
            with f.when(first < 0):
                number.value = pending.plus(position * 8).load(I64)
            numbers.plus(row * 8).store(number.value)


def _run_program(context: EmitContext, instructions: Sequence[str]) -> None:
    f = context.f
    context.line(Line.LOG_SCALE).store(f.constant(0.0, F64, context.tile.rows))
    cursors = f.allocate(ir.ArrayType(I64, len(STREAMS)))
    for offset in range(0, 8 * len(STREAMS), 8):
        start = context.program.plus(context.arguments["header"] + offset).load(I64)
        cursors.plus(offset).store(context.program.plus(start))
    running = f.variable(f.constant(1) > 0)

    def stop() -> None:
        running.value = f.constant(0) > 0

    def checkpoint() -> None:
        """Leave a tile to the next kernel if most of its rows are going there anyway."""
        if context.semiring is LINEAR or context.semiring.is_extended:
            with f.when(_mostly_failed(context), likely=False):
                context.line(Line.FAILED).store(f.constant(1, I8, context.tile.rows))
                stop()

    cases = [
        partial(cursors.call, name, ir.VoidType(), [f.arguments[0], cursors, f.constant(opcode)])
        for opcode, name in enumerate(instructions, FIRST_INSTRUCTION)
    ]
    with f.while_(lambda: running.value):
        code_cursor = cursors.plus(8 * STREAMS.index("code"))
        code = code_cursor.load(POINTER)
        code_cursor.store(code.plus(4))
        f.switch(code.load(I32), [stop, checkpoint, *cases])


def _failures(context: EmitContext) -> Value:
    flags = context.line(Line.FAILED).load(vector(I8, context.tile.rows))
    return flags.call(f"llvm.vector.reduce.add.{mangled(flags.type)}", I8, [flags])


def _mostly_failed(context: EmitContext) -> Value:
    return _failures(context) > context.tile.rows // 2


def _list_failures(context: EmitContext, given_up: IRVariable) -> None:
    """This may overwrite the list that is being worked through, but only the part that is done."""
    f, arguments = context.f, context.arguments
    with f.when(_failures(context) != 0), f.for_(context.real_rows) as row:
        number = context.line(Line.ROW_NUMBERS).plus(row * 8).load(I64)
        arguments["pending"].plus(given_up.value * 8).store(number)
        given_up.value += context.line(Line.FAILED).plus(row).load(I8).to(I64)
