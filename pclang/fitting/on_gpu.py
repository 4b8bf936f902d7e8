"""The expectation step on a GPU. Only the statistics come back, and the maximisation step is the CPU's."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.plan.queries import Plan
from pclang.cuda.device import DeviceArray, Gpu
from pclang.cuda.leaf_statistics import LeafKernels
from pclang.cuda.queries import GpuQuery
from pclang.fitting.joints import JointSlots
from pclang.fitting.layout import FitLayout, LeafBatch
from pclang.fitting.statistics import Expectation, Gather, Statistics
from pclang.runtime.expectations import ExpectationStep

_KEPT_TABLES = 2  # The rows to fit to, and the validation rows.


class GpuExpectation(Expectation):
    def __init__(
        self,
        gpu: Gpu,
        layout: FitLayout,
        circuit: Graph,
        threads: int,
        previous: Expectation | None,
        *others: Any,
    ) -> None:
        self._gpu, self._kernels = gpu, LeafKernels(gpu)
        self._kept: list[tuple[Floats, DeviceArray]] = (
            previous._kept if isinstance(previous, GpuExpectation) else []
        )
        super().__init__(layout, circuit, threads, previous, *others)
        self._query = cast(GpuQuery, self._step.query)
        self._host_chunk, self._chunk = self._chunk, sys.maxsize  # `_chunks` does the cutting.

    def _new_step(self, circuit: Graph, previous: ExpectationStep | None) -> ExpectationStep:
        def compile_plan(plan: Plan) -> Any:
            return GpuQuery(plan, self._gpu)

        return ExpectationStep(circuit, previous, compile_plan)

    def first_impossible(self, cells: Floats, weights: Floats) -> int | None:
        with self._gpu.in_use():
            for start, _, _, failed in self._chunks(cells, weights, self._new_totals()):
                if len(failed := failed[weights[start + failed] > 0]):
                    return start + int(failed.min())
        return None

    def _of_chunk(self, cells: Floats, weights: Floats, gathers: list[Gather]) -> Statistics:
        gpu, counts, parts = self._gpu, np.zeros(len(self._numbers)), []
        with gpu.in_use():
            totals = self._new_totals()
            for start, chunk, out, failed in self._chunks(cells, weights, totals):
                own_weights, log_probs = weights[start : start + len(chunk)], gpu.download(out[:, 0])
                if len(failed):
                    out[failed], log_probs[failed] = 0.0, np.where(own_weights[failed] > 0, -np.inf, 0.0)
                part = Statistics(float(own_weights.sum()), float((own_weights * log_probs).sum()), counts)
                for gather in gathers:
                    gather(out[:, 1:].T, chunk.T, part)
                parts.append(replace(part, counts=counts[:0]))
            self._set_edge_counts(counts, self._step.edge_counts(gpu.download(totals[:-1])))
        return replace(reduce(add, parts), counts=counts)

    def _new_totals(self) -> DeviceArray:
        return self._gpu.xp.zeros(self._step.total_count + 1)

    def _chunks(
        self, cells: Floats, weights: Floats, totals: DeviceArray
    ) -> Iterator[tuple[int, DeviceArray, DeviceArray, Ints]]:
        """Run each chunk, and give its first row's number, its cells, its outputs and its failed rows."""
        gpu, size, kept = self._gpu, self._query.chunk_rows(cells.shape[1]), self._on_gpu(cells)
        for start in range(0, max(len(cells), 1), size):
            rows = slice(start, start + size)
            chunk = gpu.upload(np.asfortranarray(cells[rows])) if kept is None else kept[rows]
            yield start, chunk, *self._query.run_resident(chunk, gpu.upload(weights[rows]), totals)

    def _on_gpu(self, cells: Floats) -> DeviceArray:
        """Rows that fit stay on the GPU from one iteration to the next. None for the others."""
        if cells.nbytes > self._gpu.working_bytes:
            return None
        for original, copy in self._kept:  # Holding the original keeps its address from being used again.
            if original.__array_interface__ == cells.__array_interface__:
                return copy
        del self._kept[: 1 - _KEPT_TABLES]
        self._kept.append((cells, self._gpu.upload(np.asfortranarray(cells))))
        return self._kept[-1][1]

    def _scores(self, number: int, batch: LeafBatch) -> Gather:
        return self._on_host(super()._scores(number, batch))

    def _joints(self, joints: list[JointSlots]) -> Gather:
        return self._on_host(super()._joints(joints))

    def _on_host(self, gather: Gather) -> Gather:
        """For what is worked out in NumPy, from the shares."""
        download = self._gpu.download

        def on_host(shares: DeviceArray, cells: DeviceArray, to: Statistics) -> None:
            parts = []
            for start in range(0, max(cells.shape[1], 1), self._host_chunk):
                rows = slice(start, start + self._host_chunk)
                parts.append(Statistics(0.0, 0.0, to.counts[:0]))
                gather(download(shares[:, rows]), download(cells[:, rows]), parts[-1])
            total = reduce(add, parts)
            to.scores.update(total.scores)
            to.sketches.update(total.sketches)
            to.joints.update(total.joints)

        return on_host
