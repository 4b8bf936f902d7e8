"""Adding many nodes at once, with numbers rounded to what a person would want to read."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pclang.circuit import SUM, Builder, Graph, Variable
from pclang.circuit.arrays import Floats, Ints, owners, select_segments
from pclang.circuit.families import BY_NAME
from pclang.learning.data.coding import Coding

DIGITS = 4
"""Far more than any table can pin down."""
LEAST_PROBABILITY = 1e-12
LEAST_SHARE = 1e-200
"""So small that a term with this weight moves no mean, however far off it lies."""


def rounded(numbers: Floats, scale: Floats | None = None) -> Floats:
    """`numbers` to the last of DIGITS significant digits of `scale`, which by default is themselves."""
    magnitudes = np.floor(np.log10(np.maximum(np.abs(numbers if scale is None else scale), 1e-300)))
    decimals = DIGITS - 1 - magnitudes
    up, down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)
    return np.asarray(np.rint(numbers * up / down) * down / up + 0.0)


def rounded_probabilities(p: Floats) -> Floats:
    """Rounded so that neither `p` nor `1 - p` loses its digits, or becomes 0."""
    lesser = rounded(np.maximum(np.minimum(p, 1 - p), LEAST_PROBABILITY))
    return np.where(p > 0.5, np.round(1 - lesser, 15), lesser)


def rounded_shares(shares: Floats, starts: Ints) -> Floats:
    """Each segment scaled to add up to 1 and rounded. Its largest share takes up the difference."""
    owner = owners(starts)
    shares = rounded(np.maximum(shares / np.bincount(owner, shares)[owner], LEAST_SHARE))
    largest = np.flatnonzero(shares == np.maximum.reduceat(shares, starts[:-1])[owner])
    largest = largest[np.searchsorted(largest, starts[:-1])]
    shares[largest] = np.round(shares[largest] + 1 - np.bincount(owner, shares), 7)
    return shares


def leaves_of(builder: Builder, name: str, variables: Ints, **arguments: ArrayLike) -> Ints:
    """A leaf of this family for each of `variables`. An argument has a number, or a list, for each."""
    family, count = BY_NAME[name], len(variables)
    if not count:
        return variables
    columns = [np.asarray(arguments.get(p.name, p.default), np.float64) for p in family.parameters]
    return builder.leaves(
        family, variables, np.column_stack([c if c.ndim else np.full(count, c) for c in columns])
    )


def add_product(builder: Builder, factors: list[int]) -> int:
    return factors[0] if len(factors) == 1 else builder.product(factors)


def add_products(builder: Builder, children: Ints) -> Ints:
    """A product for each row of `children`, unless that is a single node."""
    return children[:, 0] if children.shape[1] == 1 else builder.products(children)


def add_layer(builder: Builder, children: Ints, weights: Floats) -> Ints:
    """A sum of the same children for each row of `weights`, unless there is a single child."""
    return np.repeat(children, len(weights)) if len(children) == 1 else builder.sums(children, weights)


def finish_rounded(
    builder: Builder, root: int, name: str, variables: Iterable[Variable], claims: Iterable[str] = ()
) -> Graph:
    """The circuit, with each sum's weights scaled to add up to 1, and rounded."""
    circuit = builder.finish(root, name, variables, claims)
    starts, edges = select_segments(circuit.child_starts, np.flatnonzero(circuit.kinds == SUM))
    weights = circuit.weights.copy()
    if len(edges):
        weights[edges] = rounded_shares(weights[edges], starts)
    return replace(circuit, weights=weights)


def add_categoricals(builder: Builder, coding: Coding, column: int, p: Floats) -> Ints:
    """A leaf of a finite column for each row of `p`, which has a probability for each of its codes."""
    variables = np.full(len(p), column)
    if coding.is_bool[column]:
        return leaves_of(builder, "Bernoulli", variables, p=rounded_probabilities(p[:, 1]))
    p = rounded_shares(p.ravel(), np.arange(len(p) + 1) * p.shape[1]).reshape(p.shape)
    return leaves_of(builder, "Categorical", variables, p=p)
