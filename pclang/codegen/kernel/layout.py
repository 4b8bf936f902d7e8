"""The memory that a kernel works on: its arguments, its program and its scratch memory.

A *program* is one read-only block of bytes. Each part starts at a multiple of `ALIGNMENT`:

    header    the offsets of the three streams, as 64-bit numbers, in the order of `STREAMS`
    pool      data that the code names by its offset: leaves' constants, large tables, sorted states
    tables    a stream of small lookup tables, in the order in which the code uses them
    weights   a stream of the semiring's elements, in the order in which the code uses them
    code      a stream of 32-bit words: an opcode, its operands, the next opcode, ..., STOP

The kernel reads each stream front to back, once for each tile of rows. An operand is a count, a column, an
offset in the program or in scratch memory, or a double that takes two words. Opcodes are numbered for each
program, in the order of `Signature.instructions`.

The programs of a built model share one such block, in which each has its own header, and equal parts are
stored once.

*Scratch memory* is made of *lines*, each with one double for every row of the tile:

    lines     those of `Line`
    slots     the values of the plan's nodes, with a line for each component of the semiring
    columns   the tile's cells, and their positions among their variables' states
    the rest  what single instructions reserve
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from pclang.codegen.kernel.semirings import Semiring
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.llvm.values import I64, POINTER, Type

ALIGNMENT = 64
STREAMS = ("tables", "weights", "code")

STOP, CHECKPOINT, FIRST_INSTRUCTION = range(3)
"""Opcodes. At a CHECKPOINT, a tile in which most rows have failed is left to the next tier."""

Instruction = tuple[Callable[..., None], tuple[Any, ...]]
"""A function that emits the instruction's IR, and the arguments after the `EmitContext` to call it with."""

# A kernel takes one pointer to a block with 8 bytes for each of these, which a caller can fill in ahead.
PARAMETERS: dict[str, Type] = {
    "program": POINTER,
    "header": I64,  # Its offset in the program.
    "stages": POINTER,  # These two are for the loop over tiers, which sets those two: see `driver`.
    "stage_count": I64,
    "scratch": POINTER,  # Aligned to 64 bytes, as the program is.
    "cells": POINTER,
    "row_stride": I64,  # Strides are in bytes.
    "column_stride": I64,
    "out": POINTER,
    "out_row_stride": I64,
    "out_column_stride": I64,
    "pending": POINTER,  # Gets the i64 numbers of the rows that were given up. Their count is returned.
    "first": I64,  # The first row to do, or -1 to do those that `pending` lists.
    "count": I64,
    "seed": I64,
    "stream_row": I64,  # Where row 0 stands in the seed's stream.
    "row_weights": POINTER,  # These two are for EM: a double for each row, and the doubles to add up in.
    "totals": POINTER,
    "inputs": POINTER,  # The logarithms that `ReadInput` steps read, as doubles.
    "input_stride": I64,
    "input_row_step": I64,  # The doubles from one row's input to the next row's: 0 if all rows share it.
}


class Line(IntEnum):
    """The lines at the start of scratch memory."""

    ZEROS = 0
    ROW_NUMBERS = 1
    """Each row's position in the caller's arrays."""
    FAILED = 2
    """A byte for each row: 1 if this tier gives the row up."""
    LOG_SCALE = 3
    """The log of what the row's observed cells have divided the root by."""
    RESULT = 4
    """For an instruction's own use, such as a result on its way to the caller's array."""
    REAL_ROWS = 5
    """One integer: how many of the tile's rows are the caller's. The last is repeated to fill the tile."""
    LOGS = 6
    """Zeros, except while the leaves of one product are added up."""


@dataclass(frozen=True)
class Signature:
    """All that a kernel's code depends on, apart from the target and the type of the input."""

    tile: Tile
    semiring: Semiring
    instructions: tuple[Instruction, ...]
    is_brief: bool = False
    """Whether it is compiled quickly at the cost of running slowly."""
