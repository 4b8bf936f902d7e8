"""EM's expectation step, on the compiled forward and backward passes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Graph
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.codegen.llvm.target import host
from pclang.codegen.plan.expectations import ExpectationPlan, expectations, with_numbers
from pclang.codegen.plan.queries import Plan
from pclang.garbage import without_collection
from pclang.runtime.engine import CompiledQuery, EngineOptions, Extras


class Expected(NamedTuple):
    log_probs: Floats
    edge_counts: Floats
    """For each edge of a sum, the weight of the rows that are expected to take it; 0 under a product."""
    shares: Floats
    """Rows × products of leaves: the row's weight times the chance that it uses that product."""
    failed: Ints
    """Rows that are impossible or have a bad cell. Their results mean nothing, and they add to no count."""


class ExpectationStep:
    """Runs the expectation step for one set of a circuit's numbers.

    `leaves` and `columns` list pairs: a leaf, and a column of `Expected.shares` whose product holds that
    leaf. A leaf's share in a row is the sum of its columns.
    Each call runs on its own thread, and several may run at once.
    """

    def __init__(
        self,
        circuit: Graph,
        previous: "ExpectationStep | None" = None,
        compile_plan: Callable[[Plan], CompiledQuery] = lambda plan: CompiledQuery(
            plan, EngineOptions(host())
        ),
        is_fixed: Bools | None = None,
    ) -> None:
        """`previous`, for a circuit that differs only in its numbers, saves planning again.

        The leaves that `is_fixed` marks are the same in both, and may lack a share.
        """
        self._circuit = circuit
        self._layout: ExpectationPlan
        self.query: CompiledQuery
        if previous and (plan := with_numbers(previous._layout.plan, circuit)):
            self._layout = previous._layout._replace(plan=plan)
            self.query = previous.query.with_numbers(plan)
        else:
            with without_collection():
                self._layout = expectations(circuit, is_fixed)
            self.query = compile_plan(self._layout.plan)
        _, self._edges, self.leaves, outputs = self._layout
        self.columns = outputs - 1
        self.total_count = len(self._edges)

    def __call__(self, cells: NDArray[Any], row_weights: Floats | None = None) -> Expected:
        """`row_weights` are from 0 to 2**60."""
        weights = (
            np.ones(len(cells)) if row_weights is None else np.ascontiguousarray(row_weights, np.float64)
        )
        if weights.shape != (len(cells),):
            raise ValueError("each row needs one weight")
        totals = np.zeros(self.total_count)
        out, failed = self.query.run(
            cells, Extras(row_weights=weights.ctypes.data, totals=totals.ctypes.data)
        )
        return Expected(out[:, 0], self.edge_counts(totals), out[:, 1:], failed)

    def edge_counts(self, totals: Floats) -> Floats:
        """From what the query's tallies have added up."""
        counts = np.zeros(self._circuit.num_edges + 1)
        counts[self._edges] = totals
        return counts[:-1] * self._circuit.convex_weights
