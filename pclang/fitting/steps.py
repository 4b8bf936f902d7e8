"""From the values of a fit's unknowns to their circuit and its expectation step, wherever the rows are."""

import threading
from functools import partial
from typing import Any

import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats
from pclang.circuit.normalization import Normalization
from pclang.cuda.device import gpu_named
from pclang.fitting.layout import FitLayout
from pclang.fitting.maximization import require_valid
from pclang.fitting.on_gpu import GpuExpectation
from pclang.fitting.statistics import Expectation
from pclang.runtime.threads import available


class StepMaker:
    """Keeps the circuit and the step of the latest values, which the training and validation rows share."""

    def __init__(self, layout: FitLayout, threads: int | None, device: str = "cpu") -> None:
        self.layout, self.threads, self.device = layout, threads, device
        self._lock = threading.RLock()
        self._latest: tuple[Floats, Graph, Normalization | None] | None = None
        self._planned: tuple[Graph, Expectation] | None = None
        self._had_ladders = False

    def __reduce__(self) -> tuple[Any, ...]:
        return StepMaker, (self.layout, self.threads, self.device)

    def circuit(self, values: Floats) -> Graph:
        return self._at(values)[0]

    def normalization(self, values: Floats) -> Normalization | None:
        """Of the layout's graph, if that is unnormalised."""
        return self._at(values)[1]

    def _at(self, values: Floats) -> tuple[Graph, Normalization | None]:
        with self._lock:
            if self._latest is None or not np.array_equal(self._latest[0], values):
                if self.layout.space and (derived := self.layout.ties.derived):
                    self.layout.space.evaluate(values[derived.unknowns, None])  # It checks the numbers.
                circuit, normalization = self.layout.ties.apply(self.layout.circuit, values), None
                require_valid(self.layout, circuit)
                if self.layout.is_unnormalized:
                    normalization = Normalization(circuit)
                    normalization.add_ladders()
                    circuit = normalization.circuit
                self._latest = values.copy(), circuit, normalization
            return self._latest[1:]

    def expectation(self, values: Floats) -> Expectation:
        with self._lock:
            circuit, normalization = self._at(values)
            if self._planned is None or self._planned[0] is not circuit:
                threads, previous = self.threads or available(), self._planned[1] if self._planned else None
                has_ladders = bool(normalization and normalization.light)
                if has_ladders or self._had_ladders:
                    previous = None  # Numbers decide the structure of a ladder.
                self._had_ladders = has_ladders
                kind = (
                    Expectation if self.device == "cpu" else partial(GpuExpectation, gpu_named(self.device))
                )
                self._planned = circuit, kind(self.layout, circuit, threads, previous, normalization)
            return self._planned[1]
