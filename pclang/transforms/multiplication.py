"""The normalised product of two circuits."""

import math
from dataclasses import replace

import numpy as np

from pclang import analysis
from pclang.analysis import determinism
from pclang.circuit import Builder, Graph, normalized
from pclang.circuit.families import BY_NAME, point_masses
from pclang.errors import DataError
from pclang.transforms.gaussian_parts import gaussian_of, gaussian_product
from pclang.transforms.leaf_products import product_of
from pclang.transforms.merging import merged
from pclang.transforms.pairing import SideBySide, pair_up
from pclang.transforms.zeros import without_zeros


def multiply(first: Graph, second: Graph, name: str) -> Graph:
    """The circuit over the variables of both that is proportional to `first × second`.

    Its `log_mass` is the logarithm of what the product was divided by.
    """
    both, parts, whole = pair_up(SideBySide(first, second), "`multiply`")
    builder = Builder()
    builder.include(replace(both.graph, weights=both.graph.convex_weights))
    points = [
        {
            (circuit.variables[column].name, cell)
            for column, cells in point_masses(circuit).items()
            for cell in cells
        }
        for circuit in (first, second)
    ]

    def leaves(a: int, b: int) -> int:
        column, pair = int(both.graph.leaf_variables[a]), (both.leaf(a), both.leaf(b))
        variable = both.variables[column].name
        for side in (0, 1):  # A circuit's densities are 0 wherever it has a point mass.
            is_point = pair[side].is_point_mass and not pair[1 - side].is_point_mass
            if is_point and (variable, pair[side].numbers[0]) in points[1 - side]:
                return builder.sum([], [])
        terms = [
            builder.product([builder.leaf(BY_NAME[leaf.name], column, leaf.numbers), builder.constant(log)])
            for log, leaf in product_of(*pair, variable)
            if log > -math.inf
        ]
        return builder.sum(terms, np.ones(len(terms)))

    nodes: list[int] = []
    for (ours, theirs), side, terms in parts:
        if side is not None:
            products = [builder.product([nodes[part] for part in inner]) for _, inner in terms]
            nodes.append(builder.sum(products, [weight for weight, _ in terms]))
        elif ours and theirs and not both.joints.keys().isdisjoint(ours + theirs):
            normal, log = gaussian_product(
                *(gaussian_of(both, each, "`multiply`") for each in (ours, theirs))
            )
            leaf = builder.multivariate_normal(normal.variables.tolist(), normal.mean, normal.cov)
            nodes.append(builder.product([leaf, builder.constant(log)]))
        else:
            nodes.append(leaves(ours[0], theirs[0]) if ours and theirs else (ours + theirs)[0])
    product = without_zeros(
        builder.finish(builder.product([nodes[part] for part in whole]), name, both.variables)
    )
    if product is None:
        raise DataError("the circuits have no possible row in common, so their product is 0 everywhere")
    circuit = analysis.verify(merged(normalized(product)))
    if "deterministic" in first.claims & second.claims and determinism.check(circuit, first_only=True).holds:
        return replace(circuit, claims=frozenset({"deterministic"}))
    return circuit
