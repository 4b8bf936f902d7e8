"""What rows drawn from two circuits show: an estimate of their divergence, and a row on which they differ."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pclang.circuit import LEAF, REAL, SUM, Graph, Value, Variable
from pclang.circuit.arrays import Floats, owners, reachable_along
from pclang.circuit.families.flat import edges_and_p
from pclang.comparison.equality import Matching
from pclang.transforms.pairing import SideBySide
from pclang.transforms.rewriting import subgraph

if TYPE_CHECKING:
    from pclang.api.model import Model

Compile = Callable[[Graph], "Model"]

_CELLS_AT_ONCE = 4_000_000
_FOCUSED_ROWS = 2_000


class Estimate(NamedTuple):
    value: float
    standard_error: float


class Witness(NamedTuple):
    """A row, and its log probability or density under each circuit."""

    row: dict[str, Value]
    old: float
    new: float


class CompiledPair:
    """Both circuits compiled over the same columns and cells."""

    def __init__(self, both: SideBySide, compile: Compile, seed: int) -> None:
        self.both, self._compile, self._seed = both, compile, seed
        # The samples of a `real` with a step are rounded, and so are not drawn from its density.
        self._variables = tuple(
            Variable(variable.name, REAL) if variable.domain.kind == "real" else variable
            for variable in both.variables
        )
        self.models = [self._model(both.graph, side) for side in (0, 1)]

    def _model(self, graph: Graph, side: int) -> "Model":
        return self._compile(replace(subgraph(graph, self.both.roots[side]), variables=self._variables))

    def affordable(self, rows: int) -> int:
        """At most so many rows, and fewer if they are wide."""
        return min(rows, max(200, _CELLS_AT_ONCE // len(self._variables)))

    def rows(self, side: int, count: int, first_row: int = 0) -> Floats:
        return np.asarray(self.models[side].sample(count, seed=self._seed, first_row=first_row))

    def kl(self, count: int) -> Estimate:
        """The mean of log(first / second) over so many of the first circuit's rows."""
        chunk, parts = self.affordable(count), []
        for start in range(0, count, chunk):
            rows = self.rows(0, min(chunk, count - start), start)
            first, second = (model.log_prob(rows) for model in self.models)
            # A density's sample can round onto an end of its support, or onto a point mass.
            parts.append(first[first > -np.inf] - second[first > -np.inf])
        ratios = np.concatenate(parts)
        if np.isinf(ratios).any():
            return Estimate(math.inf, 0.0)
        return Estimate(float(ratios.mean()), float(ratios.std(ddof=1) / math.sqrt(len(ratios))))

    def witness(self, typical: Sequence[Floats]) -> Witness | None:
        """The row on which the circuits differ most, of these and some that go where their nodes differ."""
        candidates = list(typical)
        differences = Matching(self.both).lowest_differences()
        focused = _focused(self.both, differences)
        for side in {int(node > self.both.roots[0]) for node in differences}:
            candidates.append(
                self._model(focused, side).sample(self.affordable(_FOCUSED_ROWS), seed=self._seed)
            )
        rows = np.concatenate(candidates)
        recorded = rows.copy()  # Rounded as the data would be, a row is easier to read.
        for column, variable in enumerate(self.both.variables):
            if variable.domain.recording:
                recorded[:, column] = variable.domain.recording.record(rows[:, column])
        return self._largest_gap(recorded) or self._largest_gap(rows)

    def _largest_gap(self, rows: Floats) -> Witness | None:
        old, new = (model.log_prob(rows) for model in self.models)
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(np.abs(old - new), nan=0.0, posinf=np.inf)
        gaps[gaps <= 2e-11 + 2e-13 * np.abs(np.maximum(old, new))] = 0.0  # Rounding could explain those.
        # A row that only the new circuit rules out says most, since it makes the divergence infinite.
        best = int(np.lexsort((np.maximum(old, new), gaps, np.isinf(gaps) & np.isinf(new)))[-1])
        if not gaps[best]:
            return None
        cells = zip(self.both.variables, rows[best].tolist(), strict=True)
        return Witness(
            {v.name: v.domain.value(cell) for v, cell in cells}, float(old[best]), float(new[best])
        )


def _focused(both: SideBySide, targets: list[int]) -> Graph:
    """The graph with weights that lead every row to one of these nodes, and then to any of its terms.

    So a difference is visited however improbable it is.
    """
    graph = both.graph
    parents, is_live = owners(graph.child_starts), graph.weights > 0
    leads = reachable_along(graph.children[is_live], parents[is_live], targets, graph.num_nodes)
    is_taken = is_live & (np.isin(parents, targets) | leads[graph.children])
    taken = np.bincount(parents, is_taken, graph.num_nodes)[parents]
    weights = np.where(
        (graph.kinds[parents] == SUM) & (taken > 0), is_taken / np.maximum(taken, 1), graph.weights
    )

    parameters = graph.parameters.copy()
    for node in filter(lambda node: both.kinds[node] == LEAF, targets):
        own = parameters[graph.parameter_starts[node] : graph.parameter_starts[node + 1]]
        family = both.leaf(node).name
        if family in ("Categorical", "Histogram"):
            p = own if family == "Categorical" else edges_and_p(own)[1]
            p[:] = (p > 0) / np.count_nonzero(p)
        elif family == "Bernoulli" and 0 < own[0] < 1:
            own[0] = 0.5
    return replace(graph, weights=weights, parameters=parameters)
