"""Terms of the root for the rows that no cluster describes.

The *background* has independent columns with heavy tails, so that every row scores finite. Each group of rows
with a *wild* cell (see `data.numeric`) is kept out of the learning and gets a term of its own, without
smoothing: if any other row could have that cell, its mean would move.
"""

import numpy as np

from pclang.circuit import Builder, Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.learning.data.coding import Coding
from pclang.learning.leaves import LEAST_SD, add_atoms, add_flat, add_values
from pclang.learning.nodes import (
    add_categoricals,
    add_layer,
    add_product,
    finish_rounded,
    leaves_of,
    rounded,
    rounded_probabilities,
)

BACKGROUND_SHARE = 0.001
MOST_WILD = 0.1


def background_share(coding: Coding) -> float:
    """One row's worth, or less in a small table, or where that would move a mean."""
    return min(1 / coding.table.training_rows, BACKGROUND_SHARE, coding.most_leak)


def add_background(builder: Builder, coding: Coding) -> int:
    factors = [_add_wide_leaf(builder, coding, column) for column in range(len(coding.is_bool))]
    return add_product(builder, factors)


def _add_wide_leaf(builder: Builder, coding: Coding, column: int) -> int:
    shares, variables = coding.shares(column)[None], np.array([column])
    if not (numeric := coding.numerics.get(column)):
        return int(add_categoricals(builder, coding, column, shares)[0])
    mean = np.array([numeric.center + numeric.scale * numeric.mean])
    if numeric.domain.kind == "count":
        p = rounded_probabilities(1 / (1 + np.maximum(mean, 0.1)))
        nodes = leaves_of(builder, "Geometric", variables, p=p)
    else:
        sd = np.array([max(numeric.scale * numeric.sd, LEAST_SD)])
        nodes = leaves_of(builder, "StudentT", variables, df=3, loc=rounded(mean, sd), scale=rounded(2 * sd))
    return int(add_atoms(builder, column, numeric, nodes, shares)[0])


def wild_groups(coding: Coding, rows: Ints) -> list[Ints]:
    """The rows with a wild cell, grouped by its column, its side and its order of magnitude."""
    keys = np.zeros((len(rows), 2))
    for column, numeric in coding.numerics.items():
        cells = coding.table.cells[rows, column].astype(np.float64)
        is_wild = numeric.is_wild(cells)
        reach = numeric.fences[1] / 2 - numeric.fences[0] / 2
        offsets = cells[is_wild] - numeric.center
        keys[is_wild, 0] = np.sign(offsets) * (column + 1)
        keys[is_wild, 1] = np.floor(np.log10(np.abs(offsets)) - np.log10(reach))
    wild = np.flatnonzero(keys[:, 0])
    distinct, numbers = np.unique(keys[wild], axis=0, return_inverse=True)
    groups = [rows[wild[numbers.ravel() == group]] for group in np.argsort(-distinct[:, 1], kind="stable")]
    # In a wide table of heavy tails, most rows could have some wild cell. The wildest go first.
    totals = np.cumsum([len(group) for group in groups])
    return groups[: np.searchsorted(totals, MOST_WILD * len(rows) + 1, "right")]


def with_wild_terms(circuit: Graph, coding: Coding, groups: list[Ints]) -> Graph:
    """`circuit`, which was learned without these groups of rows, mixed with a term for each."""
    builder, weights = Builder(), coding.table.weights
    terms = [int(builder.include(circuit)[-1])]
    for rows in groups:
        factors = [_add_own_leaf(builder, coding, column, rows) for column in range(len(coding.is_bool))]
        terms.append(add_product(builder, factors))
    sizes = [float(weights[rows].sum()) for rows in groups]
    root = builder.sum(terms, [weights[: coding.table.training_rows].sum() - sum(sizes), *sizes])
    return finish_rounded(builder, root, circuit.name, circuit.variables)


def _add_own_leaf(builder: Builder, coding: Coding, column: int, rows: Ints) -> int:
    """What these rows have in the column, blurred if it is a measurement, and nothing far from it."""
    cells = coding.table.cells[rows, column].astype(np.float64)
    cells, weights = cells[~np.isnan(cells)], coding.table.weights[rows][~np.isnan(cells)]
    if not len(cells):
        return _add_wide_leaf(builder, coding, column)
    numeric, domain = coding.numerics.get(column), coding.table.variables[column].domain
    is_exact = np.isin(cells, numeric.atoms if numeric else cells)
    values, numbers = np.unique(cells[is_exact], return_inverse=True)
    nodes = add_values(builder, column, domain, values)
    shares = np.bincount(numbers, weights[is_exact]).astype(np.float64)
    if numeric and not is_exact.all():
        cells, weights = cells[~is_exact], weights[~is_exact]
        mean = float(np.average(cells, weights=weights))
        reach = max(float(np.abs(cells - mean).max()), numeric.scale * numeric.sd / 2)
        if np.ptp(cells) or len(cells) < 5:  # One value that keeps coming back is a code for something.
            reach = max(reach, abs(mean - numeric.center) / 4)
        elif numeric.step:
            reach = 0.0
        low, high = (0.0 if domain.kind == "count" else domain.min), domain.max
        reach = max(min(reach, mean - low, high - mean), numeric.step / 2, 1e-12 * abs(mean), LEAST_SD)
        ends: Floats = np.array([[mean - reach], [mean + reach]])
        ends = rounded(ends, np.array(reach / 10))
        nodes = np.append(nodes, add_flat(builder, column, domain, *ends))
        shares = np.append(shares, weights.sum())
    return int(add_layer(builder, nodes, shares[None])[0])
