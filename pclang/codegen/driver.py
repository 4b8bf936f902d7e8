"""The loop over a query's tiers, and around it a whole query as one function, for callers without Python.

The loop reads a table with a *stage* for each tier. A stage has a routine for a few rows and then one for
many. Each is three fields of 8 bytes: the kernel's address, the program's, and the offset of its header.
A stage whose kernel's address is 0 is skipped. Python's batches have their own loop, in `runtime/engine.py`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from pclang.codegen.kernel.assembler import KernelProgram, SharedImage
from pclang.codegen.kernel.emitter import Emitter
from pclang.codegen.kernel.layout import ALIGNMENT, PARAMETERS, Instruction, Signature
from pclang.codegen.kernel.programs import Tier, assemble
from pclang.codegen.kernel.semirings import Semiring
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.llvm.function import IRFunction
from pclang.codegen.llvm.values import F64, I1, I8, I64, POINTER, Value
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.steps import WriteMoment
from pclang.codegen.straight_line import emit_straight_line, suits_straight_line

DRIVER_PARAMETERS = {
    "rows": POINTER,
    "n": I64,
    "seed": I64,
    "first_row": I64,
    "out": POINTER,
    "scratch": POINTER,
}
"""Arrays are row-major doubles. Scratch may have any alignment. It returns the count of unanswered rows.

The driver of a plan with inputs takes their logarithms as one more argument. If leaves are among them, each
row has its own, one after another.
"""

TIER_LOOP = "run_tiers"
_STAGE_SIZE = 48
FEW_ROWS = 3  # Up to so many are quicker one by one than in a tile.
_CHUNK_IN_TILES, _CHUNK_ONE_BY_ONE = 4096, 16  # The rows that may be pending at once.


class Routine(NamedTuple):
    """A kernel and a program for it, both in the module."""

    kernel: Any
    image: Any
    header: int
    scratch_size: int


class Stage(NamedTuple):
    """One tier's routines: for up to `FEW_ROWS` rows, and for more."""

    one_row: Routine | None
    wide: Routine | None = None


class Driver(NamedTuple):
    function: Any
    scratch_size: int
    few_rows_scratch_size: int
    """Enough for a call with at most `FEW_ROWS` rows."""


class Routines:
    """Adds each instruction, kernel and program to a module once. Call `finish` after the last."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._programs: dict[tuple[Plan, Tier, Tile], KernelProgram] = {}
        self._kernels: dict[tuple[Signature, str | None], Any] = {}
        self._instructions: dict[tuple[Instruction, Tile, Semiring, str | None], str] = {}
        self._shared = SharedImage()
        self._image = ir.GlobalVariable(module, I8, "programs")
        self._image.linkage, self._image.global_constant, self._image.align = "internal", True, ALIGNMENT
        self._image.type = POINTER

    def get(self, plan: Plan, tier: Tier, tile: Tile, cpu: str | None = None) -> Routine:
        """`cpu` overrides the module's."""
        if (plan, tier, tile) not in self._programs:
            self._programs[plan, tier, tile] = assemble(plan, tier, tile, shared=self._shared)
        program = self._programs[plan, tier, tile]
        return Routine(
            self._kernel(program.signature, cpu), self._image, program.header, program.scratch_size
        )

    def straight_line(self, name: str, plan: Plan, cpu: str | None = None) -> Any:
        """The function of `emit_straight_line`, or None if the plan is not one for that."""
        if not suits_straight_line(plan):
            return None
        return emit_straight_line(self._module, name, plan, self.constant, _attributes(cpu))

    def constant(self, f: IRFunction, data: NDArray[Any]) -> Value:
        """The address of the data, in a function of the module."""
        return Value(f.builder, self._image).plus(self._shared.add(data, 8))

    def finish(self) -> None:
        self._image.initializer = byte_array(bytes(self._shared.bytes) or b"\0")
        self._image.value_type = self._image.initializer.type

    def _kernel(self, signature: Signature, cpu: str | None) -> Any:
        if (signature, cpu) not in self._kernels:
            traits = signature.tile, signature.semiring
            emitter, names = Emitter(self._module, *traits, np.dtype(np.float64), _attributes(cpu)), []
            for instruction in signature.instructions:
                if (key := (instruction, *traits, cpu)) not in self._instructions:
                    name = self._instructions[key] = f"{instruction[0].__name__}.{len(self._instructions)}"
                    emitter.instruction(name, instruction).linkage = "internal"
                names.append(self._instructions[key])
            kernel = emitter.dispatcher(f"kernel.{len(self._kernels)}", names)
            kernel.linkage = "internal"
            kernel.attributes.add("noinline")
            self._kernels[signature, cpu] = kernel
        return self._kernels[signature, cpu]


def _attributes(cpu: str | None) -> list[str]:
    return [f'"target-cpu"="{cpu}"'] if cpu else []


def try_one_row(f: IRFunction, straight_line: Any, rows: Value, n: Value, out: Value) -> None:
    """Return 0 from `f` if it has one row, and the straight-line function, if there is one, answers it."""
    if straight_line is not None:
        with f.when(n == 1), f.when(n.call(straight_line.name, I1, [rows, out]), likely=True):
            f.builder.ret(I64(0))


def byte_array(data: bytes) -> Any:
    """As one string, which neither Python nor LLVM has to go through number by number."""
    escaped = data.hex("\\")
    return ir.FormattedConstant(ir.ArrayType(I8, len(data)), f'c"\\{escaped}"')


class _KernelArguments:
    """A kernel's `PARAMETERS`. Those that are never set are 0."""

    def __init__(self, f: IRFunction, original: Value | None = None) -> None:
        """With the address of an `original`, it starts as a copy of that."""
        self._f, self.address = f, f.allocate(ir.ArrayType(F64, len(PARAMETERS)))
        for offset in range(0, 8 * len(PARAMETERS), 8):
            self.address.plus(offset).store(
                f.constant(0) if original is None else original.plus(offset).load(I64)
            )

    def _field(self, name: str) -> Value:
        return self.address.plus(8 * list(PARAMETERS).index(name))

    def get(self, name: str) -> Value:
        return self._field(name).load(PARAMETERS[name])

    def set(self, **fields: Value | int) -> None:
        for name, value in fields.items():
            self._field(name).store(value if isinstance(value, Value) else self._f.constant(value))


def emit_tier_loop(module: Any) -> Any:
    """A function that is called as a kernel is, and hands each stage the rows that the one before gave up."""
    f = IRFunction(module, TIER_LOOP, I64, [POINTER])
    block = _KernelArguments(f, f.arguments[0])
    stage, left = f.variable(block.get("stages")), f.variable(block.get("stage_count"))
    with f.while_(lambda: (left.value > 0) & (block.get("count") > 0)):
        routine = stage.value.plus((block.get("count") > FEW_ROWS).to(I64) * (_STAGE_SIZE // 2))
        block.set(program=routine.plus(8).load(POINTER), header=routine.plus(16).load(I64))
        kernel = routine.load(ir.PointerType(ir.FunctionType(I64, [POINTER])), align=8)
        with f.when(kernel.address() != 0):
            block.set(count=routine.wrap(f.builder.call(kernel.ir, [block.address.ir])), first=-1)
        stage.value, left.value = stage.value.plus(_STAGE_SIZE), left.value - 1
    f.builder.ret(block.get("count").ir)
    return f.ir


def emit_driver(
    module: Any, name: str, plan: Plan, stages: Sequence[Stage], straight_line: Any = None
) -> Driver:
    """Scratch memory holds the list of pending rows, and then the kernels' own. In outline:

    for each chunk of rows:
        run the loop over tiers on it
        write NaN for the rows that are left
    """
    if TIER_LOOP not in module.globals:
        emit_tier_loop(module).linkage = "internal"
    takes_inputs = isinstance(circuit := plan.leaves.circuit, InputGraph)
    f = IRFunction(module, name, I64, [*DRIVER_PARAMETERS.values(), *[POINTER] * takes_inputs])
    rows, n, seed, first_row, out, scratch, *inputs = f.arguments
    try_one_row(f, straight_line, rows, n, out)
    wide = [stage.wide for stage in stages if stage.wide]
    chunk = _CHUNK_IN_TILES if wide else _CHUNK_ONE_BY_ONE
    pending = _aligned(scratch)
    block = _KernelArguments(f)
    block.set(cells=rows, row_stride=8 * len(plan.leaves.circuit.variables) * plan.has_input, column_stride=8)
    block.set(out=out, out_row_stride=8 * plan.outputs, out_column_stride=8, seed=seed, stream_row=first_row)
    block.set(pending=pending, scratch=_aligned(pending.plus(n.minimum(chunk) * 8)))
    block.set(stages=_stage_table(f, stages), stage_count=len(stages))
    if isinstance(circuit, InputGraph):
        step = circuit.input_count if len(circuit.input_leaves) else 0
        block.set(inputs=inputs[0], input_stride=8, input_row_step=step)

    unanswered = f.variable(0)
    with f.for_(n, chunk) as start:
        size = (n - start).minimum(chunk)
        block.set(first=start, count=size)
        count = f.variable(n.call(TIER_LOOP, I64, [block.address]))
        _write_nans(f, out, plan.outputs, pending, count.value)
        if _may_fill_in_nan(plan):
            count.value = _list_rows_with_nans(f, out, plan.outputs, pending, start, size)
            _write_nans(f, out, plan.outputs, pending, count.value)
        unanswered.value += count.value
    f.builder.ret(unanswered.value.ir)

    one_row = 2 * ALIGNMENT + max(stage.one_row.scratch_size for stage in stages if stage.one_row)
    most = max([one_row, *(2 * ALIGNMENT + routine.scratch_size for routine in wide)])
    return Driver(f.ir, most + 8 * chunk, one_row + 8 * FEW_ROWS)


def _aligned(pointer: Value) -> Value:
    return pointer.plus(-pointer.address() & (ALIGNMENT - 1))


def _stage_table(f: IRFunction, stages: Sequence[Stage]) -> Value:
    """It is on the stack, because a constant that holds addresses would need relocating when it is loaded."""
    table = f.allocate(ir.ArrayType(F64, _STAGE_SIZE // 8 * len(stages)))
    routines = [routine for stage in stages for routine in (stage.one_row, stage.wide or stage.one_row)]
    for place, routine in enumerate(routines):
        kernel, image, header, _ = routine or Routine(POINTER(None), POINTER(None), 0, 0)
        for field, value in enumerate([table.wrap(kernel), table.wrap(image), f.constant(header)]):
            table.plus(_STAGE_SIZE // 2 * place + 8 * field).store(value)
    return table


def _write_nans(f: IRFunction, out: Value, outputs: int, pending: Value, count: Value) -> None:
    with f.for_(count) as position:
        row = out.plus(pending.plus(position * 8).load(I64) * (8 * outputs))
        with f.for_(outputs) as column:
            row.plus(column * 8).store(f.constant(math.nan, F64))


def _may_fill_in_nan(plan: Plan) -> bool:
    """A density with no bound has NaN for its mode, and one with heavy tails has it for its mean."""
    imputed = (step for step in plan.steps if isinstance(step, WriteMoment) and step.is_recorded)
    return plan.leaves.has_unbounded or any(not np.isfinite(step.means).all() for step in imputed)


def _list_rows_with_nans(
    f: IRFunction, out: Value, outputs: int, pending: Value, start: Value, size: Value
) -> Value:
    count = f.variable(0)
    with f.for_(size) as position:
        row, has_nan = start + position, f.variable(0)
        with f.for_(outputs) as column:
            has_nan.value |= out.plus((row * outputs + column) * 8).load(F64).is_nan().to(I64)
        pending.plus(count.value * 8).store(row)
        count.value += has_nan.value
    return count.value
