"""Shrinking a circuit where rows use it least.

A node is *full* if it is positive at every row of values that the circuit has leaves for. Two changes keep
all those rows possible: a sum that keeps a full term loses another term, and a product takes the busiest full
node of a factor's scope in that factor's place. The second is what shrinks a deterministic circuit, and it
stays one.
"""

import math
from bisect import bisect_left, bisect_right
from dataclasses import replace

import numpy as np

from pclang.analysis import Scopes
from pclang.circuit import LEAF, PRODUCT, SUM, Builder, Graph, families
from pclang.circuit.arrays import Bools, Floats, Ints, owners, select_segments, starts_of
from pclang.transforms.merging import merged

_REPLACEMENT_COST = 20
"""Replacing a factor does this many times the harm of dropping a term that as many rows use.

A dropped term's rows can each move to the nearest other term.
"""


class Pruning:
    """`counts` has, for each edge of a sum, how many rows are expected to pass through it."""

    def __init__(self, circuit: Graph, counts: Floats) -> None:
        self._circuit = circuit
        parents, scopes = owners(circuit.child_starts), Scopes(circuit)
        ids = np.array(scopes.ids)
        self._sizes = np.array(scopes.sets.sizes)[ids]
        is_term, is_full = circuit.kinds[parents] == SUM, _full_nodes(circuit)
        visits = _visits(circuit, np.where(is_term, counts, 0.0))

        # Each sum keeps its busiest full term, or failing that its busiest.
        is_safe = is_full[circuit.children] & (circuit.weights > 0)
        order = np.lexsort((circuit.weights, counts, is_safe, parents))
        kept = np.full(circuit.num_nodes, -1)
        kept[parents[order]] = order
        is_spare = is_term & (kept[parents] != np.arange(circuit.num_edges))
        # Over one endless variable, a full term that few rows use is a tail, which new rows need.
        is_endless = np.array([not variable.domain.is_finite for variable in circuit.variables])
        is_spare &= ~(
            is_safe & ((self._sizes == 1) & is_endless[np.minimum(ids, len(is_endless)) - 1])[parents]
        )
        self._is_droppable = is_spare & (is_safe[kept[parents]] | (circuit.weights == 0))
        self._is_unused = is_spare & (counts == 0)

        order = np.lexsort((visits, is_full, ids))
        busiest = dict(zip(ids[order].tolist(), order.tolist(), strict=True))
        self._stand_ins = np.array([busiest[scope] for scope in scopes.ids])[circuit.children]
        is_inner_factor = (circuit.kinds != LEAF)[circuit.children] & (
            self._sizes[circuit.children] < self._sizes[parents]
        )
        self._is_replaceable = is_inner_factor & is_full[circuit.children]
        self._uses = np.where(is_term, counts, _REPLACEMENT_COST * visits[circuit.children])
        # A large term is worth more rows, but less than in proportion: its own parts can be pruned instead.
        self._uses /= np.sqrt(_savings(circuit))

    def without_unused(self) -> Graph:
        """Without the terms that no row uses, even where nothing else allows their values."""
        return merged(self._rewired(~self._is_unused, self._circuit.children))

    def to_size(self, edges: int) -> Graph:
        """The largest circuit of at most so many edges that the two changes give, or else the smallest."""
        changeable = np.flatnonzero(self._is_droppable | self._is_replaceable)
        changeable = changeable[np.argsort(self._uses[changeable], kind="stable")]

        def changing(count: int) -> Graph:
            is_changed = np.zeros(self._circuit.num_edges, dtype=np.bool_)
            is_changed[changeable[:count]] = True
            is_dropped = is_changed & self._is_droppable
            return self._rewired(
                ~is_dropped,
                np.where(is_changed & self._is_replaceable, self._stand_ins, self._circuit.children),
            )

        def size(graph: Graph) -> int:
            """Its edges, once each node with one child has been replaced by that child."""
            return graph.num_edges - int(np.count_nonzero(np.diff(graph.child_starts) == 1))

        count = bisect_left(range(len(changeable)), True, key=lambda count: size(changing(count)) <= edges)
        return merged(changing(count))

    def _rewired(self, is_kept: Bools, children: Ints) -> Graph:
        circuit, parents = self._circuit, owners(self._circuit.child_starts)
        totals = np.bincount(parents, circuit.weights * is_kept, circuit.num_nodes)
        weights = (circuit.weights / np.where(circuit.kinds == SUM, totals, 1.0)[parents])[is_kept]
        # A stand-in has a smaller scope than its new parent, so in order of scope the children come first.
        order = np.argsort(self._sizes, kind="stable")
        child_starts, edges = select_segments(
            starts_of(np.bincount(parents[is_kept], minlength=len(order))), order
        )
        parameter_starts, parameters = select_segments(circuit.parameter_starts, order)
        builder = Builder()
        builder.include(
            replace(
                circuit,
                kinds=circuit.kinds[order],
                child_starts=child_starts,
                children=np.argsort(order)[children[is_kept][edges]],
                weights=weights[edges],
                leaf_variables=circuit.leaf_variables[order],
                leaf_families=circuit.leaf_families[order],
                parameter_starts=parameter_starts,
                parameters=circuit.parameters[parameters],
                bindings=None,
            )
        )
        return builder.finish(circuit.root, circuit.name, circuit.variables)


def _savings(circuit: Graph) -> Floats:
    """For each edge, about how many edges go with it. A shared node's edges are divided among its parents."""
    starts, children = circuit.child_starts.tolist(), circuit.children.tolist()
    parents = np.maximum(np.bincount(circuit.children, minlength=circuit.num_nodes), 1).tolist()
    shares: list[float] = []
    for node, count in enumerate(parents):
        shares.append(sum(1 + shares[child] for child in children[starts[node] : starts[node + 1]]) / count)
    return np.asarray(1 + np.array(shares)[circuit.children])


def _visits(circuit: Graph, counts: Floats) -> Floats:
    """For each node, how many rows are expected to pass through it."""
    visits: list[float] = np.bincount(circuit.children, counts, circuit.num_nodes).astype(float).tolist()
    visits[-1] = math.inf
    starts, children = circuit.child_starts.tolist(), circuit.children.tolist()
    for node in np.flatnonzero(circuit.kinds == PRODUCT)[::-1].tolist():
        for child in children[starts[node] : starts[node + 1]]:
            visits[child] += visits[node]
    return np.array(visits)


_FULL, _UNKNOWN = (-1, 0), (-2, 0)


def _full_nodes(circuit: Graph) -> Bools:
    """Nodes that are certainly full. It also follows those that lack only some values of one variable."""
    masks, everything = _leaf_masks(circuit)
    starts, children = circuit.child_starts.tolist(), circuit.children.tolist()
    is_positive = (circuit.weights > 0).tolist()
    reach: list[tuple[int, int]] = []
    """For each node: the one variable that it may lack values of, and a bit for each value that it has."""
    for node, kind in enumerate(circuit.kinds.tolist()):
        below = [reach[children[edge]] for edge in range(starts[node], starts[node + 1]) if is_positive[edge]]
        lacking = [each for each in below if each != _FULL]
        if kind == LEAF:
            variable, mask = masks[node]
        elif kind == PRODUCT:
            variable, mask = _UNKNOWN if len(lacking) > 1 else min(lacking, default=_FULL)
        elif len(lacking) < len(below):
            variable, mask = _FULL
        else:
            variable, mask = max(lacking)
            for other, more in lacking:
                mask |= more if other == variable else 0
        reach.append(_FULL if everything.get(variable) == mask else (variable, mask))
    return np.array([each == _FULL for each in reach])


def _leaf_masks(circuit: Graph) -> tuple[dict[int, tuple[int, int]], dict[int, int]]:
    """Each leaf's variable, with a bit for each stretch of its support; and all of each variable's bits."""
    supports = {
        node: (
            int(circuit.leaf_variables[node]),
            family.support(leaves.domain, circuit.parameters_of(node).tolist()),
        )
        for family, nodes, leaves in families.groups(circuit)
        for node in nodes.tolist()
    }
    ends: list[set[float]] = [set(variable.domain.cells.tolist()) for variable in circuit.variables]
    for variable, intervals in supports.values():
        if not (domain := circuit.variables[variable].domain).is_finite:
            for low, last in intervals:
                ends[variable] |= {low, last + 1 if domain.is_whole else math.nextafter(last, math.inf)}
    firsts = [sorted(cells) for cells in ends]
    masks, everything = {}, dict.fromkeys(range(len(firsts)), 0)
    for node, (variable, intervals) in supports.items():
        cells = firsts[variable]
        mask = sum(
            (1 << bisect_right(cells, last)) - (1 << bisect_left(cells, low)) for low, last in intervals
        )
        masks[node] = variable, mask
        everything[variable] |= mask
    return masks, everything
