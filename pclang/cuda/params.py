"""Values and gradients for `param`s whose numbers are on the GPU already, with no copy to the host.

This is the common case of `runtime.parametric`: every `param` ends in weights, and nothing is wrong. The same
`Evaluation` runs here, on CuPy's arrays. Whatever else turns up is left to the code for the host.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from pclang.circuit.evaluation import ExpressionStage
from pclang.circuit.operations import is_built_in
from pclang.codegen.plan import queries
from pclang.codegen.plan.gradients import gradients
from pclang.cuda import NeedsHostRows
from pclang.cuda.device import DeviceArray, Gpu
from pclang.runtime.engine import Engine
from pclang.runtime.parametric import ParametricCircuit


class GpuParams:
    """Call it under `gpu.in_use()`."""

    def __init__(self, gpu: Gpu, parametric: ParametricCircuit) -> None:
        space, upload = parametric.space, gpu.upload
        self._gpu, self._parametric, self._slices = gpu, parametric, space.slices
        self._serves = not (space.leaves or space.joints or len(space.zeros)) and all(
            is_built_in(stage.operation) for stage in space.evaluation.stages
        )
        self._starts = [upload(start) for start in space.params.values()]
        self._least, self._most = upload(space.least), upload(space.most)
        self._weights, self._mass_weights = upload(parametric.weights), upload(parametric.mass_weights)
        self._evaluation = evaluation = copy(space.evaluation)
        evaluation.constants = upload(evaluation.constants)
        evaluation.stages = [
            ExpressionStage(*stage[:2], upload(stage.operands)) for stage in evaluation.stages
        ]

    def evaluate(
        self, cells: DeviceArray, arrays: Sequence[DeviceArray], with_gradients: bool
    ) -> tuple[DeviceArray, list[DeviceArray]]:
        """As `ParamEngine.row_gradients`, for arrays of the right shapes."""
        parametric, xp = self._parametric, self._gpu.xp
        if not self._serves or (cells is None and not parametric.is_unnormalized):
            raise NeedsHostRows
        values = self._values(arrays)
        if cells is not None:
            logs, slopes = self._run(parametric.engine, self._weights, cells, values, with_gradients)
        if parametric.is_unnormalized:
            no_cells = xp.zeros((values.shape[1], 1), dtype=np.uint8)
            masses, mass_slopes = self._run(
                parametric.mass_engine, self._mass_weights, no_cells, values, with_gradients
            )
            if cells is None:
                logs, slopes = masses + parametric.log_offset, mass_slopes
            else:
                logs, slopes = logs - masses, slopes - mass_slopes
        if not with_gradients:
            return logs, []
        entries, pairs = (
            self._evaluation.backward(values, slopes),
            zip(self._slices, self._starts, strict=True),
        )
        return logs, [entries[own].T.reshape(len(logs), *start.shape) for own, start in pairs]

    def _values(self, arrays: Sequence[DeviceArray]) -> DeviceArray:
        given = [
            (start if array is None else array).reshape(-1, start.size).T
            for start, array in zip(self._starts, arrays, strict=True)
        ]
        entries = self._gpu.xp.empty((self._slices[-1].stop, max(each.shape[1] for each in given)))
        for own, numbers in zip(self._slices, given, strict=True):
            entries[own] = numbers
        values = self._evaluation.forward(entries)
        if int(((values >= self._least) & (values <= self._most)).sum()) < values.size:
            raise NeedsHostRows
        return values

    def _run(
        self,
        engine: Engine,
        weights: DeviceArray,
        cells: DeviceArray,
        values: DeviceArray,
        with_gradients: bool,
    ) -> tuple[DeviceArray, Any]:
        """The log of the root, and its direct derivatives by the values, or 0."""
        xp = self._gpu.xp
        query: Any = engine.query(gradients) if with_gradients else engine.query(queries.log_root, "summed")
        out, failed = query.run_resident(cells, inputs=xp.ascontiguousarray(xp.log(values[weights])))
        if len(failed):
            raise NeedsHostRows
        if not with_gradients:
            return out[:, 0], 0
        slopes = xp.zeros((len(values), len(cells)))
        slopes[weights] = out.T[1:]
        return out[:, 0], slopes
