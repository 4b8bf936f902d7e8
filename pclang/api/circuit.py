"""The circuit that users hold. Its methods import what they need, so that loading a file stays quick."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pclang import formats, tables
from pclang.circuit import Graph, Value
from pclang.errors import DataError
from pclang.files import StrPath

if TYPE_CHECKING:
    from pclang.fitting.document import FittedFile


class Circuit(Graph):
    """A checked, immutable probabilistic circuit."""

    document: "FittedFile | None" = None
    """The text that a fitted circuit is saved as. It is no field, so that a changed copy drops it."""

    @classmethod
    def of(cls, graph: Graph) -> "Circuit":
        """The same circuit, which shares the graph's arrays."""
        if isinstance(graph, cls):
            return graph
        circuit = cls.__new__(cls)
        vars(circuit).update(vars(graph))
        return circuit

    def save(self, path: StrPath, *, compiled: bool = False) -> None:
        """Write the circuit atomically, in the format that the path's extension names.

        With `compiled`, a network, formula or story is written node by node, and so loads quickly.
        """
        if not compiled and formats.format_of(path) == "pc" and (document := document_to_save(self)):
            document.save(path)
        elif note := formats.save(self, path, compiled=compiled):
            warnings.warn(f"{path}: {note}", stacklevel=2)

    def condition(self, evidence: Mapping[str, Value] | str) -> "Circuit":
        """The distribution of the other variables given these values, or of all of them given an event."""
        if isinstance(evidence, str):
            from pclang.frontend.queries.conditioning import given_event

            return Circuit.of(given_event(self, evidence))
        from pclang.transforms.condition import given_cells

        try:
            evidence = dict(evidence)
        except (TypeError, ValueError):
            raise TypeError('`condition` takes a dict such as {"Rain": True}, or an event as text') from None
        rows = tables.read_rows(evidence, self.variables)
        if tables.outside(rows.cells, self.variables).any():
            raise rows.outside_domain(0)
        if not np.isnan(cells := rows.cells[0].astype(np.float64)).any():
            raise DataError("the evidence gives every variable a value, which leaves none for a circuit")
        if (conditional := given_cells(self, cells)) is None:
            raise DataError(f"the evidence {evidence!r} is impossible under this circuit")
        return Circuit.of(conditional)

    def marginal(self, names: Iterable[str]) -> "Circuit":
        """The distribution of these variables alone, which keep their order."""
        from pclang.transforms.marginal import summed_out

        if not (kept := tables.positions(names, self.variables, "marginal")):
            raise DataError("a marginal needs at least one variable")
        return Circuit.of(summed_out(self, ~np.isin(np.arange(len(self.variables)), kept)))

    def prune(
        self,
        data: Any,
        edges: int,
        *,
        validation: Any = None,
        weights: Any = None,
        threads: int | None = None,
        missing: Iterable[str] = (),
        unknown: Literal["error", "missing"] = "error",
    ) -> "Circuit":
        """A circuit of at most so many `edges`: without those that the rows use least, and refitted to them.

        The other options are those of `pclang.fit`.
        """
        from pclang.fitting import pruning, read_weighted

        missing = missing if isinstance(missing, str) else tuple(missing)
        rows, held_out = read_weighted(data, self.variables, weights, missing, unknown), None
        if validation is not None:
            column = weights if isinstance(weights, str) else None
            held_out = read_weighted(validation, self.variables, column, missing, unknown)
        return Circuit.of(pruning.prune(self, rows, edges, validation=held_out, threads=threads))

    def _repr_svg_(self) -> str | None:
        from pclang.drawing import notebook_svg

        return notebook_svg(self)


def document_to_save(circuit: Circuit) -> "FittedFile | None":
    """The text of a fitted circuit or of a story, which `save` writes in the place of its nodes."""
    if circuit.document or "~" not in getattr(circuit.origin, "text", ""):
        return circuit.document
    from pclang.fitting.document import story_of  # It imports Numba, which other saves need not wait for.

    return story_of(circuit)
