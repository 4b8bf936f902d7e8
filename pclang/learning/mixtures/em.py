"""Fitting one mixture by a few steps of EM."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from pclang.circuit.arrays import Floats, Ints
from pclang.learning.mixtures import gaps
from pclang.learning.mixtures.clusters import Clusters, ClusterStatistics
from pclang.learning.mixtures.features import Features

LEAST_CLUSTER = 4.0
"""A cluster of fewer rows gives them up to the others, so that no cluster is a copy of one row."""


def shares_and_log_totals(logs: Floats) -> tuple[Floats, Floats]:
    """Each row's shares among the clusters, and the log of its total."""
    peaks = logs.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(logs - peaks, -80.0))  # Smaller numbers would be slow, and change nothing.
    totals = shares.sum(axis=1, keepdims=True)
    return shares / totals, (peaks + np.log(totals))[:, 0]


def assign(features: Features, clusters: Clusters, random: Generator) -> Floats:
    """Rows × clusters of shares. A row that lacks a joint cell goes to one cluster, by chance."""
    shares, incomplete = shares_and_log_totals(clusters.log_likelihoods(features))[0], features.incomplete
    chosen = (shares[incomplete].cumsum(axis=1)[:, :-1] < random.random((len(incomplete), 1))).sum(axis=1)
    shares[incomplete] = chosen[:, None] == np.arange(shares.shape[1])
    return shares


def gather_statistics(
    features: Features, shares: Floats, clusters: Clusters | None, random: Generator
) -> ClusterStatistics:
    """The rows' statistics, with each gap in a joint column drawn from its row's cluster."""
    statistics, layout = ClusterStatistics.of(features, shares), features.layout
    if len(rows := features.incomplete) and clusters:
        z, chosen, width = features.joint[rows], shares[rows].argmax(axis=1), len(layout.joint)
        filled = gaps.completed(
            z, chosen, clusters.means, clusters.precisions, random.standard_normal(z.shape)
        )
        # The features have 0 in each gap. What its draw adds to the sums is in one row and column of z z'.
        at, columns = np.nonzero(np.isnan(z))
        draws = csr_array(
            (filled[at, columns] * features.weights[rows[at]], (chosen[at] * width + columns, at)),
            (shares.shape[1] * width, len(rows)),
        )
        products = (draws @ ((filled + np.nan_to_num(z)) / 2)).reshape(-1, width, width)
        statistics.dense[:, 1 : layout.first_pair] += draws.sum(axis=1).reshape(-1, width)
        symmetric = products + products.swapaxes(1, 2)
        statistics.dense[:, layout.first_pair : layout.first_alone] += symmetric[:, *layout.pairs]
    return statistics


def fit_mixture(
    features: Features,
    labels: Ints,
    steps: int,
    estimated: Callable[[ClusterStatistics], Clusters],
    random: Generator,
) -> Clusters:
    """From each row's first cluster. With no `steps`, only the rows of the smallest clusters move."""
    is_kept = (sizes := np.bincount(labels)) >= min(LEAST_CLUSTER, sizes.max())
    shares = (labels[:, None] == np.flatnonzero(is_kept)).astype(np.float64)
    clusters = estimated(gather_statistics(features, shares, None, random))
    if not steps:
        if len(strays := np.flatnonzero(~is_kept[labels])):
            shares[strays, clusters.log_likelihoods(features)[strays].argmax(axis=1)] = 1.0
        for _ in range(3 if len(features.incomplete) else bool(len(strays))):
            clusters = estimated(gather_statistics(features, shares, clusters, random))
    for _ in range(steps):
        shares = assign(features, clusters, random)
        if not (is_kept := (sizes := shares.sum(axis=0)) >= min(LEAST_CLUSTER, sizes.max())).all():
            shares = assign(features, clusters := clusters.only(is_kept), random)
        clusters = estimated(gather_statistics(features, shares, clusters, random))
    return clusters
