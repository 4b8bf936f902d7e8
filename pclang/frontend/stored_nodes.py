"""The arrays in which `save` keeps a large circuit's nodes, and from which `load_nodes` makes them again.

docs/language.md describes them. Users' files hold them, so their meaning can never change.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.analysis.verification import bad_numbers
from pclang.circuit import LEAF, PRODUCT, SUM, Graph, Variable
from pclang.circuit.arrays import starts_of
from pclang.circuit.families import FAMILIES, Family
from pclang.circuit.joint_leaves import joint_leaves
from pclang.diagnostics import Mistake

_INNER_KINDS = {"product": PRODUCT, "sum": SUM}


def _heading(family: Family) -> str:
    """It names the parameters, so that a version in which the family has more can tell these apart."""
    return f"{family.name}({', '.join(parameter.name for parameter in family.parameters)})"


def to_arrays(circuit: Graph) -> dict[str, NDArray[Any]]:
    is_leaf, edge_counts = circuit.kinds == LEAF, np.diff(circuit.child_starts)
    used = np.flatnonzero(np.bincount(circuit.leaf_families[is_leaf]))
    kinds = np.where(
        is_leaf, len(_INNER_KINDS) + used.searchsorted(circuit.leaf_families), circuit.kinds == SUM
    )
    return {
        "kind_names": np.array([*_INNER_KINDS, *[_heading(FAMILIES[each]) for each in used]]),
        "kinds": _narrowed(kinds),
        "sizes": _narrowed(edge_counts + np.diff(circuit.parameter_starts)),
        "children": _narrowed(circuit.children),
        "weights": circuit.weights[(circuit.kinds == SUM).repeat(edge_counts)],
        "variables": _narrowed(circuit.leaf_variables[is_leaf]),
        "parameters": np.ascontiguousarray(circuit.parameters),
    }


def _narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def from_arrays(read: Callable[[str, str], NDArray[Any]], variables: Sequence[Variable]) -> Graph:
    """`read` gives the array of a name, if it is of one of these NumPy kinds.

    The numbers of each leaf and sum are checked, and scopes are not. Raises `Mistake`.
    """

    def column(name: str, types: str, length: int | None = None, bound: int | None = None) -> NDArray[Any]:
        array = read(name, types)
        _require(array.ndim == 1 and length in (None, len(array)), f"`{name}` has the wrong shape")
        if bound is not None and len(array):
            _require(array.min() >= 0 and array.max() < bound, f"`{name}` must lie from 0 to {bound - 1:,}")
        return array

    known = {_heading(family): number for number, family in enumerate(FAMILIES)}
    names = column("kind_names", "U").tolist()
    for name in names:
        _require(name in known or name in _INNER_KINDS, f"this version knows no node `{name[:60]}`")
    codes = column("kinds", "iu", bound=len(names))
    _require(len(codes) > 0, "there is no node")
    kinds = np.array([_INNER_KINDS.get(name, LEAF) for name in names])[codes]
    is_leaf = kinds == LEAF
    sizes = column("sizes", "iu", len(kinds), 2**31)
    _require(sizes.all(), "a node has no children or parameters")
    child_starts, parameter_starts = starts_of(sizes * ~is_leaf), starts_of(sizes * is_leaf)
    children = column("children", "iu", child_starts[-1], len(kinds)).astype(np.int64)
    inner = np.flatnonzero(~is_leaf)
    latest_children = np.maximum.reduceat(children, child_starts[inner])
    _require((latest_children < inner).all(), "a node comes before one of its children")
    of_sums = (kinds[inner] == SUM).repeat(sizes[inner].astype(np.int64))
    weights, over = np.ones(len(children)), np.full(len(kinds), -1)
    weights[of_sums] = column("weights", "f", int(of_sums.sum()))
    over[is_leaf] = column("variables", "iu", len(kinds) - len(inner), len(variables))
    graph = Graph(
        name="",
        variables=tuple(variables),
        kinds=kinds,
        child_starts=child_starts,
        children=children,
        weights=weights,
        leaf_variables=over,
        leaf_families=np.array([known.get(name, -1) for name in names])[codes],
        parameter_starts=parameter_starts,
        parameters=column("parameters", "f", parameter_starts[-1]).astype(np.float64, copy=False),
    )
    _check_numbers(graph)
    return graph


def _check_numbers(graph: Graph) -> None:
    for node, coordinates in joint_leaves(graph).items():
        starts = graph.parameter_starts[coordinates]
        sizes = graph.parameter_starts[coordinates + 1] - starts
        is_whole = sizes.min() == sizes.max() and np.isin(graph.parameters[starts], range(sizes[0] - 2)).all()
        _require(is_whole, f"the coordinates under node {node} do not fit together")
    for fault in bad_numbers(graph):
        raise Mistake(fault.rule, fault.explain(graph))


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Mistake("load-error", otherwise)
