"""A compiled circuit: its probabilities and its `param`s. Its other queries come from its base classes."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from pclang import formats, tables
from pclang.api.circuit import Circuit
from pclang.api.completions import CompletionQueries
from pclang.api.distributions import DistributionQueries
from pclang.api.model_base import Names, Params, lazily, lazy_on_dask, takes_params
from pclang.api.surprises import SurpriseQueries
from pclang.circuit import Graph
from pclang.circuit.arrays import Floats
from pclang.codegen.plan import queries
from pclang.errors import DataError
from pclang.files import StrPath
from pclang.runtime import answers
from pclang.runtime.answers import Unknown
from pclang.runtime.bounds import read_bounds, require_exact_boxes
from pclang.runtime.engine import CompiledQuery
from pclang.runtime.tractability import determinism_fault
from pclang.tables.arrays import EXACT_TYPES
from pclang.tables.one_row import one_row_cells
from pclang.tables.rows import is_dask

if TYPE_CHECKING:
    from pclang.runtime.param_engine import ParamEngine
    from pclang.runtime.parametric import ParametricCircuit


def compile(
    circuit: Graph | StrPath, *, threads: int | None = None, dtype: DTypeLike = "float64", device: str = "cpu"
) -> "Model":
    """A model of a circuit, or of the one in a file. Each query's native code is built on first use.

    With `dtype="float32"`, dense layers of sums are multiplied in single precision.
    With `device="cuda"`, queries run on an NVIDIA GPU.
    """
    graph = circuit if isinstance(circuit, Graph) else formats.load(circuit)
    if device == "cpu":
        return Model(graph, threads, dtype)
    from pclang.api.gpu_model import GpuModel
    from pclang.cuda.device import gpu_named

    return GpuModel(graph, threads, dtype, gpu_named(device))


class Model(DistributionQueries, SurpriseQueries, CompletionQueries):
    """Each method takes rows `X` as a 2-D array, a table, a file's path, or a dict for one row.

    A table may lack the columns in `missing`. `unknown` says what a value outside its domain is:
    an "error", "missing" or "impossible". A Dask array or data frame gives a lazy result.
    `params` maps the names of `param`s to other numbers: in the same shape, or with a first axis of rows.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.circuit, self.threads, self.dtype)  # The receiver compiles for its own CPU.

    def __repr__(self) -> str:
        return f"<Model of {self.circuit!r}>"

    def log_prob(
        self,
        X: Any,
        given: Names | None = None,
        *,
        missing: Names = (),
        unknown: Unknown = "error",
        params: Params | None = None,
    ) -> Any:
        """Each row's log probability or density, with missing cells summed out.

        With `given`, it is that of the row's other cells, given those of these variables.
        """
        if params is not None:
            return self._with(params).log_prob(X, given, missing=missing, unknown=unknown)
        if given is None and not missing and unknown == "error":
            if type(X) is np.ndarray:
                row = X if X.shape == self._one_row and X.dtype in EXACT_TYPES else None
            else:
                row = one_row_cells(X, self._variables)
            if row is not None and (logs := self._likelihood.run_one(row)) is not None:
                return logs
        if is_dask(X):
            return lazily(self, "log_prob", X=X, given=given, missing=missing, unknown=unknown)
        rows = tables.read_rows(X, self._variables, missing)
        if given is not None and (columns := tables.positions(given, self._variables, "given")):
            logs = answers.conditional_log_probs(self.engine, rows, columns, unknown)
        else:
            logs = answers.log_probs(self._likelihood, rows, rows.cells, unknown)
        return float(logs[0]) if rows.single else logs

    @takes_params
    @lazy_on_dask
    def log_prob_between(self, low: Any, high: Any, *, missing: Names = ()) -> Any:
        """The log of the mass of low <= X < high for each row. A missing cell is no bound."""
        bounds, single = read_bounds(low, high, self._variables, missing)
        query = self.engine.query(queries.log_root, "between")
        require_exact_boxes(query.plan.leaves.circuit, bounds)
        logs = query.run(bounds)[0][:, 0]
        return float(logs[0]) if single else logs

    @takes_params
    def query(self, text: str) -> float:
        """The value of an expression such as `P(Rain = true | Temp < 10)`."""
        from pclang.frontend.queries.answering import Queries

        return float(Queries.over(self.circuit).ask(text))

    @takes_params
    def entropy(self) -> float:
        """In nats. It is exact on a deterministic circuit, and refused on another."""
        from pclang.runtime.entropy import entropy

        return entropy(self.circuit)

    @property
    def params(self) -> dict[str, Floats]:
        """The numbers of each `param`. A map counts as the list of its values."""
        if self._with_params.parametric is None:
            return {}
        return {name: numbers.copy() for name, numbers in self.parametric.params.items()}

    def gradient(
        self, X: Any, *, params: Params | None = None, missing: Names = (), unknown: Unknown = "error"
    ) -> dict[str, Floats]:
        """For each `param`, the derivative of the rows' total `log_prob`, in the shape that it was given."""
        if is_dask(X):
            raise TypeError("`gradient` takes no Dask collection; add up its results for each partition")
        engine = self._engine_with(params)
        slopes = engine.gradient(tables.read_rows(X, self._variables, missing), unknown)
        return dict(zip(self.parametric.params, slopes, strict=True))

    def log_evidence(self, *, params: Params | None = None) -> Any:
        """The log probability of the circuit's condition: a float, or one for each row of `params`."""
        if not params:
            return self.circuit.log_mass
        engine = self._engine_with(params)
        return float(engine.log_evidence()[0]) if engine.sets is None else engine.log_evidence()

    @cached_property
    def parametric(self) -> "ParametricCircuit":
        """Values and gradients on plain arrays, for `pclang.torch` and `pclang.jax`."""
        from pclang.runtime.parametric import ParametricCircuit  # Most first answers need none of it.

        if self._with_params.parametric is None:
            raise DataError(
                "this circuit has no `param`; mark numbers with `param` in its file to change them"
            )
        is_own = self._with_params is self.circuit
        return ParametricCircuit(self.engine if is_own else self.engine.for_circuit(self._with_params))

    @cached_property
    def _with_params(self) -> Graph:
        """An imported network is compiled with its `param`s only when they are needed."""
        return self.circuit if self.circuit.parametric else formats.from_transcript(self.circuit)

    def _with(self, params: Params) -> "Model":
        if isinstance(params, Mapping) and not params:
            return self
        return _ModelWithParams(self, self._engine_with(params))

    def _engine_with(self, params: Params | None) -> "ParamEngine":
        return self._param_engine_type(self.parametric, self.parametric.space.in_order(params))

    @cached_property
    def _param_engine_type(self) -> "type[ParamEngine]":
        """Imported once, and only when it is needed: an import in each call would slow a single row."""
        from pclang.runtime.param_engine import ParamEngine

        return ParamEngine

    def row_function(self) -> Any:
        """`log_prob` of one row of cells, as a function that `@numba.njit` code can call."""
        from pclang.runtime.row_function import row_function

        return row_function(self.circuit)

    @cached_property
    def _likelihood(self) -> CompiledQuery:
        return self.engine.query(queries.log_root, "summed")


class _ModelWithParams(Model):
    """A model for one call, which shares the compiled code of the one that it is a view of."""

    engine: "ParamEngine"

    def __init__(self, model: Model, engine: "ParamEngine") -> None:
        self._model, self.engine, self.threads, self.dtype = model, engine, model.threads, model.dtype
        self._variables, self._one_row = model._variables, model._one_row

    @cached_property
    def circuit(self) -> Circuit:  # type: ignore[override]
        return Circuit.of(self.engine.circuit)

    @cached_property
    def _determinism_fault(self) -> str | None:
        circuit = self.engine.parametric.base.circuit
        if self.engine.parametric.space.is_claimed or circuit.proved_children is circuit.children:
            return None  # Numbers that would break a claim are refused, and the compiler's proof needs none.
        if self._model._determinism_fault is None and self.engine.keeps_supports():
            return None
        faults = (
            determinism_fault(self.engine.engine_at(row).circuit) for row in self.engine.first_rows_of_sets()
        )
        return next(filter(None, faults), None)
