"""What all of a model's queries work from, and the decorators that let each take `params=` and Dask."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from pclang.api.circuit import Circuit
from pclang.circuit import Graph
from pclang.codegen.llvm.target import host
from pclang.runtime.engine import Engine, EngineOptions
from pclang.runtime.threads import available
from pclang.tables.rows import is_dask

Names = Iterable[str]
Params = Mapping[str, Any]
Result = TypeVar("Result")
QueryMethod = TypeVar("QueryMethod", bound=Callable[..., Any])


class ModelBase:
    def __init__(self, circuit: Graph, threads: int | None = None, dtype: DTypeLike = "float64") -> None:
        if threads is not None and operator.index(threads) < 1:
            raise ValueError(f"threads must be at least 1, not {threads}")
        self.circuit, self.threads, self.dtype = Circuit.of(circuit), threads, np.dtype(dtype)
        if self.dtype not in (np.float64, np.float32):
            raise ValueError(f"dtype must be float64 or float32, not {self.dtype}")
        self.engine = Engine(circuit, EngineOptions(host(), threads or available(), self.dtype == np.float32))
        self._variables, self._one_row = circuit.variables, (1, len(circuit.variables))


def takes_params(method: Callable[..., Result]) -> Callable[..., Result]:
    """With `params`, the method runs on a view of the model that has those numbers."""

    @wraps(method)
    def dispatch(model: Any, /, *args: Any, params: Params | None = None, **options: Any) -> Result:
        return method(model if params is None else model._with(params), *args, **options)

    own, added = signature(method), Parameter("params", Parameter.KEYWORD_ONLY, default=None)
    dispatch.__signature__ = own.replace(parameters=[*own.parameters.values(), added])  # type: ignore[attr-defined]
    return dispatch


def lazily(model: Any, method: str, **arguments: Any) -> Any:
    from pclang.distributed import ask

    return ask(model, method, arguments)


def lazy_on_dask(method: QueryMethod) -> QueryMethod:
    """With a Dask collection among its arguments, `method` runs on each partition, when that is computed."""

    @wraps(method)
    def dispatch(model: Any, /, *args: Any, **options: Any) -> Any:
        for argument in (*args, *options.values()):
            if is_dask(argument):
                _, *arguments = signature(method).bind(model, *args, **options).arguments.items()
                return lazily(model, method.__name__, **dict(arguments))
        return method(model, *args, **options)

    return cast(QueryMethod, dispatch)
