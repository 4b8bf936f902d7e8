"""Writing each sub-circuit over one finite variable as one `Categorical` leaf."""

import numpy as np

from pclang import limits
from pclang.circuit import Builder, Graph
from pclang.circuit.families import BY_NAME
from pclang.circuit.finite_mixtures import mixture_tables, single_variables
from pclang.transforms.rewriting import finish_from


def collapse_finite_mixtures(circuit: Graph) -> Graph:
    """The same distribution. Probabilities below 1e-323 become 0."""
    variables = single_variables(circuit, limits.STATES)
    tables = dict(mixture_tables(circuit, variables))
    if not tables:
        return circuit
    builder = Builder()
    nodes = range(circuit.num_nodes)
    for node in nodes:
        if node in tables:
            builder.leaf(BY_NAME["Categorical"], int(variables[node]), np.exp(tables[node]))
        else:
            builder.copy(circuit, node, nodes)
    return finish_from(circuit, builder, circuit.root, np.arange(circuit.num_nodes))
