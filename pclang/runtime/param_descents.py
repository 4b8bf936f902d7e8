"""MAP and sampling with `params=`, on one plan for all numbers."""

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families import host
from pclang.codegen.params.descents import DescentGraph
from pclang.codegen.params.layout import InputLayout
from pclang.runtime.engine import CompiledQuery, Extras


class ParamDescent:
    """`query` is a plan of `descent`'s graph, in which each weight that is an input has become a node."""

    def __init__(self, layout: InputLayout, descent: DescentGraph, query: CompiledQuery) -> None:
        self._layout, self._descent, self.query = layout, descent, query
        self._weights = descent.weights.position(descent.graph.weight_expressions)
        self._takes_best = query.plan.leaves.reading == "maximized"

    def run(self, cells: Floats, values: Floats, logs: Floats, stream: Extras) -> tuple[Floats, Ints] | None:
        """`logs` are the usual inputs. It is None if a mode may be needed of a density that has no bound."""
        layout, descent, count = self._layout, self._descent, len(self._layout.weights)
        weights = descent.weights.forward(logs[:count])[self._weights]
        if not descent.formula_columns:
            return self.query.run(cells, stream, weights)
        for bound in layout.space.leaves if self._takes_best else ():
            peaks = bound.family.peak(bound.at(values))[1].reshape(values.shape[1], len(bound.nodes))
            if (peaks == np.inf).any():
                return None
            is_missing, own = (
                np.isnan(cells[:, layout.space.graph.leaf_variables[bound.nodes]]),
                layout.inputs_of(bound.nodes),
            )
            logs[own] = np.where(is_missing, peaks, logs[own].T).T
        wider = np.hstack([cells, np.full((len(cells), len(descent.formula_columns)), np.nan)])
        out, failed = self.query.run(wider, stream, np.vstack([weights, logs[count:]]))
        out[failed, cells.shape[1] :] = -1
        self._fill_in(out, cells, values)
        return np.ascontiguousarray(out[:, : cells.shape[1]]), failed

    def _fill_in(self, out: Floats, cells: Floats, values: Floats) -> None:
        """The missing cells whose tokens name a leaf that is an input."""
        layout, columns = self._layout, np.array(self._descent.formula_columns)
        tokens = out[:, cells.shape[1] :]
        rows, places = np.nonzero(np.isnan(cells[:, columns]) & (tokens >= 0))
        fractions, picked = np.modf(tokens[rows, places])
        inputs = len(layout.weights) + picked.astype(np.int64)
        for bound in layout.space.leaves:
            own = layout.inputs_of(bound.nodes)
            if not len(at := np.flatnonzero(np.isin(inputs, own))):
                continue
            sets = rows[at] if values.shape[1] > 1 else 0
            leaves = bound.at(values).select(sets * len(own) + own.searchsorted(inputs[at]))
            if self._takes_best:
                filled = bound.family.peak(leaves)[0]
            else:
                filled = host.draw(bound.family, leaves, np.maximum(fractions[None, at], 2.0**-54))[0]
            recording = leaves.domain.recording
            out[rows[at], columns[places[at]]] = host.quiet(recording.record)(filled) if recording else filled
