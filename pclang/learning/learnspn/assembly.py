"""From grown trees, and the smoothed estimates of their slices (see `statistics`), to a circuit."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pclang.circuit import Builder, Graph
from pclang.circuit.arrays import Floats, Ints, owners
from pclang.learning.background import add_background, background_share
from pclang.learning.data.coding import Coding
from pclang.learning.learnspn.growth import SliceTree
from pclang.learning.learnspn.statistics import MOMENTS, estimate, widths
from pclang.learning.leaves import LeafMoments, add_atoms, add_counts, add_densities
from pclang.learning.nodes import (
    add_categoricals,
    add_product,
    finish_rounded,
    leaves_of,
    rounded_probabilities,
)

_OpenSum = list[tuple[float, int]]
"""A sum that is not built yet: each term's weight in rows, and its node."""


def assemble(
    coding: Coding, trees: Sequence[SliceTree], min_rows: float, smoothing: float, name: str
) -> Graph:
    """An even mixture of the trees, in which no slice of fewer than `min_rows` rows is split."""
    builder = Builder()
    terms: _OpenSum = []
    for tree in trees:
        estimates = estimate(coding.codes, tree.entries, min(smoothing, coding.most_smoothing))
        terms += _add_tree(builder, coding, tree, estimates, min_rows)
    if coding.numerics:
        weight = sum(tree.sizes[0] for tree in trees) * background_share(coding)
        terms.append((weight, add_background(builder, coding)))
    return finish_rounded(builder, _add_sum(builder, terms), name, coding.table.variables)


def _add_tree(
    builder: Builder, coding: Coding, tree: SliceTree, estimates: Floats, min_rows: float
) -> _OpenSum:
    entries, slices = tree.entries, owners(tree.entry_starts)
    is_kept = (tree.sizes[tree.parents] >= min_rows) | (tree.parents < 0)
    is_leaf = is_kept[slices]
    is_leaf[entries.above[is_leaf & (slices > 0)]] = False
    chosen = np.flatnonzero(is_leaf)
    nodes = _add_leaves(
        builder, coding, entries.columns[chosen], entries.starts[chosen], estimates, entries.statistics
    )
    leaves, starts = nodes.tolist(), np.searchsorted(chosen, tree.entry_starts).tolist()

    parents, sums, sizes = tree.parents.tolist(), tree.sums.tolist(), tree.sizes.tolist()
    below: dict[int, dict[int, _OpenSum]] = defaultdict(lambda: defaultdict(list))
    for slice_ in np.flatnonzero(is_kept)[::-1].tolist():
        # In the order they were built, like leaves stand together, and print as one comprehension.
        factors = sorted(leaves[starts[slice_] : starts[slice_ + 1]])
        splits = list(below.pop(slice_, {}).values())
        if len(splits) == 1 and not factors:
            terms = splits[0]  # A sum of sums is one sum.
        else:
            factors += [_add_sum(builder, split) for split in splits]
            terms = [(sizes[slice_], add_product(builder, factors))]
        below[parents[slice_]][sums[slice_]] += terms
    return below[-1][-1]


def _add_sum(builder: Builder, terms: _OpenSum) -> int:
    weights, children = zip(*sorted(terms, reverse=True), strict=True)
    return children[0] if len(terms) == 1 else builder.sum(children, weights)


def _add_leaves(
    builder: Builder, coding: Coding, columns: Ints, starts: Ints, estimates: Floats, statistics: Floats
) -> Ints:
    """The node for each entry, given its column and where its estimates and statistics start."""
    nodes = np.empty(len(columns), dtype=np.int64)
    is_bool = coding.is_bool[columns]
    p = rounded_probabilities(estimates[starts[is_bool] + 1])
    nodes[is_bool] = leaves_of(builder, "Bernoulli", columns[is_bool], p=p)
    others = np.flatnonzero(~is_bool)
    if not len(others):
        return nodes
    others = others[np.argsort(columns[others], kind="stable")]
    width = widths(coding.codes)
    for chosen in np.split(others, np.flatnonzero(np.diff(columns[others])) + 1):
        column = int(columns[chosen[0]])
        places = starts[chosen, None] + np.arange(width[column])
        if column in coding.numerics:
            rows = statistics[places[:, -MOMENTS - 1]]
            nodes[chosen] = _add_numeric(builder, coding, column, estimates[places], rows)
        else:
            nodes[chosen] = add_categoricals(builder, coding, column, estimates[places])
    return nodes


def _add_numeric(builder: Builder, coding: Coding, column: int, estimates: Floats, rows: Floats) -> Ints:
    numeric = coding.numerics[column]
    mean, variance, log_mean, log_variance = estimates[:, -MOMENTS:].T
    moments = LeafMoments(
        rows,
        numeric.center + numeric.scale * mean,
        numeric.scale * np.sqrt(variance),
        log_mean + np.log(numeric.center if numeric.is_positive else 1.0),
        log_variance,
    )
    if numeric.domain.kind == "count":
        nodes = add_counts(builder, column, moments)
    else:
        nodes = add_densities(builder, column, numeric, moments)
    return add_atoms(builder, column, numeric, nodes, estimates[:, :-MOMENTS])
