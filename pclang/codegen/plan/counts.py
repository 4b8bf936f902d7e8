"""Cutting counts off where they become rare, so that their leaves are tables and need no `exp`."""

from dataclasses import replace

import numpy as np

from pclang.circuit import Domain, Graph
from pclang.circuit.families import groups
from pclang.circuit.finite_mixtures import single_variables
from pclang.codegen.plan.leaves import TABLED_STATES

_DEVIATIONS = 6
_STEP = 16  # Few different bounds make few groups of leaves.
_MOST_ENTRIES = 2**21


def bound_counts(circuit: Graph) -> Graph | None:
    """The circuit with finite domains for its small counts, if it has any.

    No leaf is renormalised: a row inside the bounds keeps its value, and any other is outside a domain.
    """
    reach = np.full(len(circuit.variables), np.nan)
    if not any(variable.domain.kind == "count" for variable in circuit.variables):
        return None
    for family, nodes, leaves in groups(circuit):
        if leaves.domain.kind == "count":
            means, variances = family.moments(leaves, np.zeros(leaves.size), np.full(leaves.size, np.inf))
            ends = np.nan_to_num(means + _DEVIATIONS * np.sqrt(variances), nan=np.inf)
            np.fmax.at(reach, circuit.leaf_variables[nodes], ends)
    sizes = np.where(reach < TABLED_STATES - _STEP, (np.floor(reach / _STEP) + 2) * _STEP - 1, 0).astype(int)
    domains = {size: Domain("integers", range(size)) for size in np.unique(sizes[sizes > 0]).tolist()}
    if not domains:
        return None
    variables = tuple(
        replace(variable, domain=domains[size]) if size else variable
        for variable, size in zip(circuit.variables, sizes.tolist(), strict=True)
    )
    bounded = replace(circuit, variables=variables)
    entries = np.append(sizes, 0)[single_variables(bounded, TABLED_STATES)].sum()
    return bounded if entries <= _MOST_ENTRIES else None
