"""The table of each sub-circuit over one finite variable, which lets it stand in for a leaf."""

from collections.abc import Iterator

import numpy as np

from pclang import limits
from pclang.circuit.arrays import Floats, Ints, owners, select_segments
from pclang.circuit.families import groups, has_family, host
from pclang.circuit.graph import LEAF, SUM, Graph
from pclang.errors import NotTractable


def check_table_size(entries: int, what: str) -> None:
    if entries > limits.TABLE_ENTRIES:
        raise NotTractable(f"{what} needs {entries:,} numbers; the limit is {limits.TABLE_ENTRIES:,}")


def positions_in(cells: Floats, values: Floats) -> Ints:
    """Where each of the values stands among the cells, which hold them all."""
    order = np.argsort(cells, kind="stable")
    return order[np.searchsorted(cells, values, sorter=order)]


def single_variables(circuit: Graph, most_states: int) -> Ints:
    """For each node whose scope is one finite variable of at most so many states, that variable; else -1."""
    small = [v.domain.is_finite and len(v.domain.states) <= most_states for v in circuit.variables]
    variables: Ints = np.where([*small, False], np.arange(len(small) + 1), -1)[circuit.leaf_variables]
    may_be_single = (circuit.kinds == SUM) | (circuit.child_starts[1:] == circuit.child_starts[:-1] + 1)
    candidates = np.flatnonzero(may_be_single)
    firsts = circuit.children[circuit.child_starts[candidates]]
    kept, found = may_be_single[firsts] | (variables[firsts] >= 0), variables.data
    for node, first in zip(candidates[kept].tolist(), firsts[kept].tolist(), strict=True):
        found[node] = found[first]  # A smooth sum has the scope of any of its terms.
    return variables


def mixture_tables(circuit: Graph, variables: Ints) -> Iterator[tuple[int, Floats]]:
    """The log probabilities, in domain order, of each inner node that has one of `single_variables`."""
    inner = np.flatnonzero((variables >= 0) & (circuit.kinds != LEAF))
    if not len(inner):
        return
    needed = np.zeros(circuit.num_nodes, dtype=np.bool_)
    needed[inner] = True
    starts, edges = select_segments(circuit.child_starts, inner)
    all_children, weights, parents = circuit.children[edges], circuit.weights[edges], owners(starts)
    needed[all_children] = True
    # An indicator adds to one entry of its parent's table, and has no table of its own.
    is_indicator = has_family(circuit, "Indicator")
    needed &= ~is_indicator
    states = np.array([len(variable.domain.states) for variable in circuit.variables])
    check_table_size(int(states[variables[needed]].sum()), "merging the mixtures over single variables")
    tables: dict[int, Floats] = {}
    for family, nodes, leaves in groups(circuit):
        if len(chosen := np.flatnonzero(needed[nodes])):
            logs = host.log_density(family, leaves.select(chosen), leaves.domain.cells)
            tables.update(zip(nodes[chosen].tolist(), logs.T, strict=True))
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights / np.bincount(parents, weights)[parents])
    for node, start, stop in zip(inner.tolist(), starts.tolist(), starts[1:].tolist(), strict=False):
        cells = circuit.variables[variables[node]].domain.cells
        children, logs = all_children[start:stop], log_weights[start:stop]
        single = is_indicator[children]
        terms = np.array([tables[child] for child in children[~single].tolist()]).reshape(-1, len(cells))
        tables[node] = np.logaddexp.reduce(terms + logs[~single, None])
        if single.any():
            values = circuit.parameters[circuit.parameter_starts[children[single]]]
            np.logaddexp.at(tables[node], positions_in(cells, values), logs[single])
        yield node, tables[node]
