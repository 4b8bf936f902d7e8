"""From a plan to a GPU's program, and the launches that run it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir

from pclang.circuit import Domain
from pclang.codegen.gpu import matrices, tallies, tasks
from pclang.codegen.gpu.hardware import Hardware
from pclang.codegen.gpu.warps import NEIGHBOURS, THREAD_TILE, Launch
from pclang.codegen.kernel.assembler import Assembler, KernelProgram
from pclang.codegen.kernel.layout import STOP, Signature
from pclang.codegen.kernel.programs import StepAssembler, Tier
from pclang.codegen.kernel.semirings import LINEAR, Probabilities
from pclang.codegen.plan import steps
from pclang.codegen.plan.layers import schedule
from pclang.codegen.plan.purpose import planning_for
from pclang.codegen.plan.queries import Plan
from pclang.errors import DeviceError

_COLUMNS_IN_TASK = 16

# A step belongs here once its instructions are known to write nothing but its own nodes and outputs.
_STEPS = {
    steps.Sum,
    steps.Densities,
    steps.ConditionalMoments,
    steps.Matrix,
    steps.ReadInput,
    steps.Reciprocal,
    steps.WeightedReciprocal,
    steps.Rescale,
    steps.Require,
    steps.Tally,
    steps.WriteLog,
    steps.WriteShare,
    steps.WriteSurprise,
    steps.WritePosterior,
    steps.WriteMode,
    steps.WriteMoment,
    steps.WriteParts,
    steps.WriteNans,
    steps.WriteCdf,
    steps.WriteQuantiles,
}


@dataclass(frozen=True, eq=False)
class GpuProgram:
    tables: KernelProgram
    """Its `scratch_size` is for one thread."""
    launches: Sequence[Launch]
    partial_sums: Sequence[tallies.PartialSums]

    def with_numbers(self, plan: Plan) -> "GpuProgram | None":
        """For a plan with the same steps and layout of leaves. None if its numbers need other code."""
        tables = self.tables.with_numbers(plan)
        return replace(self, tables=tables) if tables else None


def require_supported(plan: Plan) -> None:
    if not {type(step) for step in plan.steps} <= _STEPS:
        raise DeviceError('this query does not run on a GPU; compile the circuit with device="cpu" for it')


def assemble(plan: Plan, tier: Tier, hardware: Hardware, task_cost: int, allows_float32: bool) -> GpuProgram:
    if plan.unbounded and tier.semiring is not LINEAR:
        with planning_for("gpu"):
            plan = plan.unbounded()
    uses_tensor_cores = hardware.has_fast_doubles and tier.semiring is LINEAR

    def is_large(step: steps.Matrix) -> bool:
        return uses_tensor_cores and min(step.weights.shape) >= matrices.SMALLEST_SIDE

    layered = schedule(plan.steps, task_cost, is_large)
    assembler = Assembler(plan, tier.semiring, THREAD_TILE, layered.slots, layered.slot_count)
    writer = StepAssembler(assembler, tier, allows_float32)
    launches = [Launch(tasks.CLEAR, 0, 1)]

    def launch(kernel: str, items: Any, neighbours: int = 1) -> None:
        if len(items):
            listed = assembler.pool(np.asarray(items, dtype=np.uint32))
            launches.append(Launch(kernel, listed, len(items), neighbours=neighbours))

    def loading_task(columns: Iterable[int]) -> list[int]:
        starts = writer.start_task()
        writer.columns.assemble(columns)
        assembler.words(STOP)
        return starts

    def task(task_steps: list[steps.Step]) -> list[int]:
        starts = writer.start_task()
        for step in task_steps:
            writer.assemble(step)
        assembler.words(STOP)
        return starts

    for column_tasks in _column_layers(writer.columns.domains):
        launch(tasks.TASKS, [loading_task(columns) for columns in column_tasks if columns])
    for layer in layered.layers:
        launch(tasks.TASKS, [task(task_steps) for task_steps in layer.tasks])
        items = [item for step in layer.matrices for item in matrices.matrix_items(assembler, step)]
        launch(matrices.MATRICES, items, NEIGHBOURS)
    final_launches, partial_sums = tallies.tally_launches(assembler, layered.tallies, uses_tensor_cores)
    return GpuProgram(writer.finish(), launches + final_launches, partial_sums)


def _column_layers(domains: Sequence[Domain | None]) -> list[list[list[int]]]:
    """Cells of infinite domains may change the row's scale, so one task loads them all, on its own."""
    finite = [column for column, domain in enumerate(domains) if domain and domain.is_finite]
    others = sorted(set(range(len(domains))) - set(finite))
    groups = [finite[start : start + _COLUMNS_IN_TASK] for start in range(0, len(finite), _COLUMNS_IN_TASK)]
    return [groups, [others]]


def emit_kernel(name: str, hardware: Hardware, signature: Signature, dtype: np.dtype[Any]) -> str:
    """The IR of the kernel that a launch names."""
    module = ir.Module()
    match name:
        case tasks.CLEAR:
            tasks.emit_clear(module, hardware)
        case tasks.TASKS:
            tasks.emit_tasks(module, hardware, signature, dtype)
        case matrices.MATRICES:
            matrices.emit_matrices(module, hardware)
        case tallies.PAIRS:
            assert isinstance(signature.semiring, Probabilities)
            tallies.emit_pair_tallies(module, hardware, signature.semiring)
        case tallies.BLOCKS:
            tallies.emit_block_tallies(module, hardware)
    return str(module)
