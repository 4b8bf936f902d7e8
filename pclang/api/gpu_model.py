"""A model on a GPU, which also takes the arrays that other libraries keep there."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, wraps
from inspect import getmembers, isfunction
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pclang.api.model import Model
from pclang.circuit import Graph
from pclang.cuda import NeedsHostRows
from pclang.cuda.device import DeviceArray, Gpu, gpu_number_of
from pclang.cuda.params import GpuParams
from pclang.cuda.queries import GpuQuery
from pclang.errors import DeviceError
from pclang.runtime.engine import Engine
from pclang.tables import Rows
from pclang.tables.arrays import EXACT_TYPES, KERNEL_TYPES, has_huge_states

_RESIDENT_QUERIES = ("log_prob", "posterior", "posteriors", "explain")
"""Those that do nothing to the rows but run one plan."""


class GpuModel(Model):
    """A CuPy array or a PyTorch tensor on its GPU gives results of the same kind."""

    def __init__(self, circuit: Graph, threads: int | None, dtype: DTypeLike, gpu: Gpu) -> None:
        super().__init__(circuit, threads, dtype)
        self.gpu, self.device = gpu, f"cuda:{gpu.number}"

        def backend(plan: Any, options: Any) -> Any:
            return GpuQuery(plan, gpu, options.allows_float32)

        self.engine = Engine(circuit, self.engine.options._replace(backend=backend))
        has_huge = any(has_huge_states(variable.domain) for variable in circuit.variables)
        self._resident_types = EXACT_TYPES if has_huge else KERNEL_TYPES

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuModel, (self.circuit, self.threads, self.dtype, self.gpu)

    def __repr__(self) -> str:
        return f"<Model of {self.circuit!r} on {self.device}>"

    def row_function(self) -> Any:
        raise DeviceError('`row_function` is code for a CPU; compile the circuit with device="cpu" for it')

    def evaluate_resident(
        self, cells: Any, arrays: Sequence[Any], with_gradients: bool
    ) -> tuple[DeviceArray, list[DeviceArray]]:
        """As `ParamEngine.row_gradients`, for any library's arrays on this GPU. Raises `NeedsHostRows`."""
        with self.gpu.in_use():
            cells, *arrays = (None if each is None else self.gpu.borrow(each) for each in (cells, *arrays))
            checked = None if cells is None else self._as_rows(cells).cells
            return self._resident_params.evaluate(checked, arrays, with_gradients)

    @cached_property
    def _resident_params(self) -> GpuParams:
        return GpuParams(self.gpu, self.parametric)

    def _as_rows(self, array: DeviceArray) -> Rows:
        if array.shape[1:] != (len(self.circuit.variables),) or array.dtype not in self._resident_types:
            raise NeedsHostRows
        return Rows(array, self.circuit.variables, array)


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: _mapped(function, item) for name, item in tree.items()}
    return tuple(_mapped(function, item) for item in tree) if isinstance(tree, tuple) else function(tree)


def _taking_gpu_arrays(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def dispatch(model: GpuModel, /, *args: Any, **options: Any) -> Any:
        gpu, found = model.gpu, []

        def borrow(item: Any) -> Any:
            if (number := gpu_number_of(item)) is None:
                return item
            if number != gpu.number:
                raise DeviceError(f"this array is on cuda:{number}, but the model is on {model.device}")
            found.append(item)
            return gpu.borrow(item)

        def download(item: Any) -> Any:
            return item if gpu_number_of(item) is None else gpu.download(item)

        def give_back(result: Any) -> Any:
            torch = sys.modules.get("torch")
            array = gpu.upload(np.asarray(result)) if gpu_number_of(result) is None else result
            return torch.from_dlpack(array) if torch and isinstance(found[0], torch.Tensor) else array

        with gpu.in_use():
            args, options = _mapped(borrow, (args, options))
            names = [str] * (method.__name__ == "posterior")
            is_plain = (
                bool(args) and [type(each) for each in args[1:]] == names and set(options) <= {"unknown"}
            )
            is_plain &= all(isinstance(name, str) for name in args[1:])  # A joint table takes many runs.
            if is_plain and method.__name__ in _RESIDENT_QUERIES and gpu_number_of(args[0]) is not None:
                with suppress(NeedsHostRows):
                    return _mapped(give_back, method(model, model._as_rows(args[0]), *args[1:], **options))
            args, options = _mapped(download, (args, options))
        results = method(model, *args, **options)
        if not found:
            return results
        with gpu.in_use():
            return _mapped(give_back, results)

    return dispatch


for _name, _method in getmembers(Model, isfunction):
    if not _name.startswith("_") and _name not in vars(GpuModel):
        setattr(GpuModel, _name, _taking_gpu_arrays(_method))
