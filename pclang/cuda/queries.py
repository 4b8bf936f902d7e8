"""Running a plan on a GPU, tier by tier and chunk by chunk."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.gpu import programs
from pclang.codegen.gpu.hardware import WARP, Hardware
from pclang.codegen.gpu.programs import GpuProgram
from pclang.codegen.gpu.warps import GPU_PARAMETERS, GROUP_ROWS
from pclang.codegen.kernel.layout import Signature
from pclang.codegen.kernel.programs import Tier, tiers
from pclang.codegen.kernel.semirings import LINEAR
from pclang.codegen.plan.queries import Plan
from pclang.cuda import NeedsHostRows
from pclang.cuda.device import DeviceArray, Gpu
from pclang.garbage import without_collection
from pclang.runtime import jit
from pclang.runtime.engine import NO_EXTRAS, NO_ROWS, BatchOnly, Extras

SHORT_TASK, LONG_TASK = 8, 64
"""A few rows wait for the longest task of each layer. Many rows pay for starting each task."""
_FEW_ROWS = 2**11
_MOST_GROUPS = 2**14
_ROWS_TO_SEARCH_FOR_GAPS = 2**12


class GpuQuery(BatchOnly):
    """One plan, as `CompiledQuery` is on a CPU. A tier's program is built when a row first needs it."""

    def __init__(self, plan: Plan, gpu: Gpu, allows_float32: bool = False) -> None:
        programs.require_supported(plan)
        self.plan, self.gpu, self._allows_float32 = plan, gpu, allows_float32
        self._tiers = tiers(plan)
        self._loaded: dict[tuple[Tier, int], _LoadedProgram] = {}
        self._outdated: dict[tuple[Tier, int], _LoadedProgram] = {}

    def with_numbers(self, plan: Plan) -> "GpuQuery":
        """For a plan that has this one's steps. Only the numbers in the programs are worked out again."""
        query = GpuQuery(plan, self.gpu, self._allows_float32)
        query._outdated = self._outdated | self._loaded
        return query

    def run(
        self, cells: NDArray[Any], extras: Extras = NO_EXTRAS, inputs: Floats | None = None
    ) -> tuple[Floats, Ints]:
        """Rows × outputs, and the rows that have no answer. Host memory is streamed through the GPU."""
        gpu = self.gpu
        with gpu.in_use():
            if not isinstance(cells, np.ndarray):
                out, failed = self.run_resident(cells)
                if len(failed):
                    raise NeedsHostRows
                return out, failed
            size = self.chunk_rows(cells.shape[1] + (0 if inputs is None else len(inputs)))
            if len(cells) <= size:
                return self._run_chunk(cells, inputs)
            out, failures = np.empty((len(cells), self.plan.outputs), order="F"), []
            for start in range(0, len(cells), size):
                rows = slice(start, start + size)
                own_inputs = inputs if inputs is None or inputs.shape[1] == 1 else inputs[:, rows]
                out[rows], failed = self._run_chunk(cells[rows], own_inputs)
                failures.append(start + failed)
            return out, np.concatenate(failures)

    def _run_chunk(self, cells: NDArray[Any], inputs: Floats | None) -> tuple[Floats, Ints]:
        gpu = self.gpu
        uploaded = None if inputs is None else gpu.upload(np.ascontiguousarray(inputs))
        out, failed = self.run_resident(gpu.upload(cells), inputs=uploaded)
        return gpu.download(out), failed

    def chunk_rows(self, columns: int) -> int:
        """How many rows' cells and outputs may be on the GPU at once."""
        return GROUP_ROWS * _fitting_groups(self.gpu, 8 * GROUP_ROWS * (columns + self.plan.outputs))

    def run_resident(
        self,
        cells: DeviceArray,
        row_weights: DeviceArray = None,
        totals: DeviceArray = None,
        inputs: DeviceArray = None,
    ) -> tuple[DeviceArray, Ints]:
        """As `run`, on arrays that are on the GPU. `totals` has one number to spare at its end."""
        gpu = self.gpu
        out = gpu.xp.empty((len(cells), self.plan.outputs), order="F")
        arguments = {
            "cells": gpu.address(cells),
            "out": gpu.address(out),
            "row_weights": 0 if row_weights is None else gpu.address(row_weights),
        }
        arguments["row_stride"], arguments["column_stride"] = cells.strides
        arguments["out_row_stride"], arguments["out_column_stride"] = out.strides
        if inputs is not None:
            width = inputs.shape[1]
            arguments |= {
                "inputs": gpu.address(inputs),
                "input_stride": 8 * width,
                "input_row_step": width > 1,
            }
        count, pending = len(cells), None
        for tier in self._tiers_for(cells):
            if not count:
                break
            failed = self._program(tier, count).run(arguments, cells.dtype, count, pending, totals)
            if failed is None:
                return out, NO_ROWS
            pending = failed if pending is None else pending[failed]
            count = len(pending)
        return out, NO_ROWS if pending is None else gpu.download(pending)

    def _tiers_for(self, cells: DeviceArray) -> list[Tier]:
        """A GPU cannot leave a bad tile early, so it tries only one of the two tiers of plain doubles."""
        first, *others = self._tiers
        if not first.complete:
            return self._tiers
        is_complete = cells.dtype.kind != "f" or (
            len(cells) >= _ROWS_TO_SEARCH_FOR_GAPS and not self.gpu.xp.isnan(cells).sum()
        )
        return [first, *(tier for tier in others if tier.semiring is not LINEAR)] if is_complete else others

    def _program(self, tier: Tier, rows: int) -> "_LoadedProgram":
        task_cost = SHORT_TASK if rows <= _FEW_ROWS else LONG_TASK
        key = tier, task_cost
        if key not in self._loaded:
            outdated = self._outdated.pop(key, None)
            with jit.BUILDING, without_collection():
                self._loaded[key] = (outdated and outdated.with_numbers(self.plan)) or _LoadedProgram(
                    self.gpu,
                    programs.assemble(self.plan, tier, self.gpu.hardware, task_cost, self._allows_float32),
                )
        return self._loaded[key]


def _fitting_groups(gpu: Gpu, group_bytes: int) -> int:
    """A power of two, so that few different grids are ever launched."""
    return min(_MOST_GROUPS, 1 << max(1, gpu.working_bytes // group_bytes).bit_length() - 1)


class _LoadedProgram:
    """A program in the GPU's memory, and its recorded launches."""

    def __init__(self, gpu: Gpu, program: GpuProgram, like: "_LoadedProgram | None" = None) -> None:
        """`like` differs only in its numbers."""
        self._gpu, self._program, self._image = gpu, program, gpu.upload(program.tables.image)
        self._recorded: dict[tuple[np.dtype[Any], int], Callable[[], object]] = like._recorded if like else {}
        self._positions: list[DeviceArray] = (
            like._positions if like else [gpu.upload(sums.positions) for sums in program.partial_sums]
        )
        self._group_bytes = WARP * program.tables.scratch_size
        self.most_groups = _fitting_groups(gpu, self._group_bytes)

    def with_numbers(self, plan: Plan) -> "_LoadedProgram | None":
        program = self._program.with_numbers(plan)
        return _LoadedProgram(self._gpu, program, self) if program else None

    def run(
        self,
        arguments: dict[str, int],
        dtype: np.dtype[Any],
        count: int,
        pending: DeviceArray,
        totals: DeviceArray,
    ) -> DeviceArray:
        """Run `count` rows: the first, or those in `pending`. Return the failed ones' places, or None."""
        gpu, xp, program = self._gpu, self._gpu.xp, self._program
        groups = -(-count // GROUP_ROWS)
        scratch = xp.empty(min(groups, self.most_groups) * self._group_bytes, dtype=np.uint8)
        failed = xp.zeros(groups * GROUP_ROWS + 1, dtype=np.uint8)
        partial_sums: DeviceArray = xp.zeros(program.partial_sums[-1].stop) if program.partial_sums else None
        arguments = arguments | {
            "program": gpu.address(self._image),
            "scratch": gpu.address(scratch),
            "scratch_size": program.tables.scratch_size,
            "totals": 0 if partial_sums is None else gpu.address(partial_sums),
            "any_failed": gpu.address(failed) + len(failed) - 1,
        }
        size = self.most_groups * GROUP_ROWS
        for start in range(0, count, size):
            arguments["count"], arguments["failed"] = min(size, count - start), gpu.address(failed) + start
            if pending is None:
                arguments["first"] = start
            else:
                arguments["first"], arguments["pending"] = -1, gpu.address(pending) + 8 * start
            block = np.array([arguments.get(name, 0) for name in GPU_PARAMETERS], dtype=np.int64)
            gpu.overwrite(_argument_block(gpu), block)
            self._launches(dtype, 1 << (-(-arguments["count"] // GROUP_ROWS) - 1).bit_length())()
        for sums, positions in zip(program.partial_sums, self._positions, strict=True):
            totals[positions] += partial_sums[sums.start : sums.stop].reshape(sums.shape).sum(axis=1).ravel()
        # Reading this waits for the kernels, so the memory that they use can then be freed.
        return xp.flatnonzero(failed[:count]) if gpu.download(failed[-1:])[0] else None

    def _launches(self, dtype: np.dtype[Any], groups: int) -> Callable[[], object]:
        if (dtype, groups) not in self._recorded:
            gpu, block = self._gpu, self._gpu.address(_argument_block(self._gpu))
            calls = []
            signature = self._program.tables.signature
            for name, items, count, warps, neighbours in self._program.launches:
                warps = warps or groups
                threads = (count + -count % neighbours) * warps * WARP
                kernel = _kernel(gpu, gpu.hardware, name, signature, dtype)
                calls.append((kernel, threads, (block, items, count, warps)))
            self._recorded[dtype, groups] = gpu.record(calls)
        return self._recorded[dtype, groups]


@cache
def _argument_block(gpu: Gpu) -> DeviceArray:
    """Recorded launches name only this address, so they serve any arrays."""
    return gpu.xp.empty(len(GPU_PARAMETERS), dtype=np.int64)


@cache
def _kernel(gpu: Gpu, hardware: Hardware, name: str, signature: Signature, dtype: np.dtype[Any]) -> Any:
    return _load_once(gpu, programs.emit_kernel(name, hardware, signature, dtype), name)


@cache
def _load_once(gpu: Gpu, module: str, name: str) -> Any:
    """Most kernels are the same for every signature."""
    return gpu.load(module, name)
