"""One mixture: its clusters' parameters from their statistics, and each row's log-likelihood in each.

In a cluster, a joint column is either a *member* of the multivariate Normal or stands *alone*, with a share
for each of its pieces, as a column of labels has for each label. Each cluster takes whichever fits its rows
better. So a column that is all 0 in one cluster can follow the others closely in the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr

from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.learning.data.numeric import FEW_VALUES
from pclang.learning.mixtures import gaps
from pclang.learning.mixtures.features import FeatureLayout, Features

_LOG_2PI = float(np.log(2 * np.pi))
MOST_SPILL = 0.1
"""The mass that a member may have beyond its column's bounds, where samples are recorded at the bound."""
_BORROWED = np.array([0.01, 0.1, 0.5, 2.0, 8.0, 30.0, 150.0, 3000.0])
"""The amounts of smoothing, in rows, that are tried for a cluster's shares."""


Members = Literal["none", "best", "all"]
"""Which joint columns a Normal takes. With "all" it keeps even one that would fit better alone, for what
that says of the others."""


class Regularization(NamedTuple):
    """How far the clusters may depart from their own rows."""

    smoothing: float
    members: Members = "best"
    blur: float = 0.0
    """A standard deviation that is added to every joint column, as a share of the column's own."""


@dataclass(frozen=True)
class ClusterStatistics:
    """Clusters × features: the weighted sum of the features of each cluster's rows."""

    dense: Floats
    sparse: Floats

    @classmethod
    def of(cls, features: Features, shares: Floats) -> "ClusterStatistics":
        """`shares` are rows × clusters."""
        shares = shares * features.weights[:, None]
        return cls(shares.T @ features.dense, (features.sparse.T @ shares).T)

    def __add__(self, other: "ClusterStatistics") -> "ClusterStatistics":
        return ClusterStatistics(self.dense + other.dense, self.sparse + other.sparse)


@dataclass(frozen=True)
class Clusters:
    """Each array has a row for each cluster."""

    layout: FeatureLayout
    sizes: Floats
    shares: Floats
    """The probability of each state, in the order of the sparse features."""
    is_member: Bools
    means: Floats
    covariances: Floats
    """These three are over the joint columns. A column that stands alone has only its variance here."""

    @classmethod
    def joined(cls, mixtures: Sequence["Clusters"]) -> "Clusters":
        arrays = ([getattr(each, field.name) for each in mixtures] for field in fields(cls)[1:])
        return cls(mixtures[0].layout, *map(np.concatenate, arrays))

    def only(self, is_kept: Bools) -> "Clusters":
        return Clusters(self.layout, *(getattr(self, field.name)[is_kept] for field in fields(self)[1:]))

    def without(self, column: int) -> "Clusters":
        """With a column summed out of the Normals, for features in which it is hidden."""
        is_member = self.is_member & (self.layout.joint_columns != column)
        return replace(self, is_member=is_member, covariances=_between_members(self.covariances, is_member))

    @property
    def precisions(self) -> Floats:
        return np.asarray(np.linalg.inv(self.covariances), dtype=np.float64)

    @property
    def is_alone(self) -> Bools:
        """Clusters × columns: whether the column is outside the cluster's Normal."""
        is_alone = np.ones((len(self.sizes), len(self.layout.pieces.sizes)), dtype=np.bool_)
        is_alone[:, self.layout.joint_columns] = ~self.is_member
        return is_alone

    def log_likelihoods(self, features: Features) -> Floats:
        """Rows × clusters, each including its cluster's share. Densities are those of z."""
        layout, is_alone = self.layout, self.is_alone
        logs: Floats = features.sparse @ (np.log(self.shares) * is_alone[:, layout.owners]).T
        logs += np.log(self.sizes / self.sizes.sum())

        are_members = self.is_member[:, :, None] & self.is_member[:, None]
        precisions = self.precisions * are_members
        _, determinants = np.linalg.slogdet(
            np.where(are_members, self.covariances, np.eye(len(layout.joint)))
        )
        peaks = -(determinants + self.is_member.sum(axis=1) * _LOG_2PI) / 2
        pulls = (precisions @ self.means[:, :, None])[:, :, 0]
        first, second = layout.pairs
        joint = [
            (peaks - (pulls * self.means).sum(axis=1) / 2)[:, None],
            pulls,
            precisions[:, first, second] * np.where(first == second, -0.5, -1.0),
        ]
        weights, rows = np.hstack([*joint, is_alone[:, layout.numeric]]), features.incomplete
        logs += features.dense @ weights.T
        if len(rows) and len(own := np.flatnonzero(self.is_member.any(axis=1))):
            logs[np.ix_(rows, own)] += gaps.log_corrections(
                features.joint[rows], self.means[own], precisions[own], self.is_member[own]
            )
        return logs


def estimate(
    layout: FeatureLayout, statistics: ClusterStatistics, regularization: Regularization
) -> Clusters:
    """Every cluster has the mean of its own rows. Its spread and its shares borrow from all the clusters."""
    is_used = statistics.dense[:, 0] > 1e-9 * statistics.dense[:, 0].max()
    statistics = ClusterStatistics(statistics.dense[is_used], statistics.sparse[is_used])
    sizes = statistics.dense[:, 0]
    shares, fits = _shares(layout, statistics.sparse, regularization.smoothing)
    rows = np.maximum(layout.by_column(statistics.sparse)[:, layout.numeric], 1e-9)
    alone = ((fits[:, layout.numeric] + statistics.dense[:, layout.first_alone :]) / rows)[:, layout.joint]

    means, covariances = _normals(layout, statistics, regularization)
    sds = np.sqrt(np.einsum("kii->ki", covariances))
    low, high = layout.limits[:, layout.joint]
    is_member = ndtr((low - means) / sds) + ndtr((means - high) / sds) < MOST_SPILL
    # A spike between two steps is no Normal.
    is_member &= sds > 0.6 * layout.steps[layout.joint]
    for _ in range(2):
        precisions = np.einsum("kii->ki", np.linalg.inv(_between_members(covariances, is_member)))
        is_member &= (np.log(precisions) - 1 - _LOG_2PI) / 2 > alone
    if regularization.members != "best" or regularization.blur:
        is_member[:] = regularization.members != "none"
    is_member &= is_member.sum(axis=1, keepdims=True) > 1
    return Clusters(layout, sizes, shares, is_member, means, _between_members(covariances, is_member))


def _between_members(covariances: Floats, is_member: Bools) -> Floats:
    is_kept = (is_member[:, :, None] & is_member[:, None]) | np.eye(is_member.shape[1], dtype=np.bool_)
    return covariances * is_kept


def _shares(layout: FeatureLayout, counts: Floats, smoothing: float) -> tuple[Floats, Floats]:
    """Clusters × states of shares, and clusters × columns of the rows' log-likelihood under them."""
    totals = layout.by_column(counts)
    expected = _expected_shares(layout, counts, totals)
    borrowed, fits = best_borrowing(counts, expected, totals, layout.owners)
    # A label that leaks into a cluster of large numbers would move its mean. A range borrows only nearby.
    is_ranges = (layout.coding.codes.axes >= 0) & (layout.pieces.sizes > FEW_VALUES)
    most = np.where(is_ranges, np.inf, layout.coding.most_smoothing / len(counts))
    borrowed = np.minimum(borrowed * smoothing**0.5, most)
    return (counts + borrowed[layout.owners] * expected) / (totals + borrowed)[:, layout.owners], fits


def _expected_shares(layout: FeatureLayout, counts: Floats, totals: Floats) -> Floats:
    """What a cluster borrows from: a column's own shares, and for numbers those near the cluster's cells."""
    owners, scores = layout.owners, layout.scores
    means = layout.by_column(counts * scores) / (totals + 1e-6)
    variances = (layout.by_column(counts * scores**2) + 1e-6) / (totals + 1e-6) - means**2
    # A bell curve over the pieces' Normal scores, as a multiple of the whole column's.
    log_ratios = (scores**2 - (scores - means[:, owners]) ** 2 / np.maximum(variances, 1e-3)[:, owners]) / 2
    floor = min(1e-4, layout.coding.most_leak / 100)
    expected: Floats = layout.shares * (np.exp(np.maximum(log_ratios, -30.0)) + floor)
    weights = (totals / (totals + 10) + 1e-9)[:, owners]
    wanted = counts.sum(axis=0) + layout.shares
    for _ in range(2):  # Taken together, the clusters must borrow as much of each piece as the column has.
        expected /= layout.by_column(expected)[:, owners]
        expected *= np.where(layout.is_piece, wanted / (weights * expected).sum(axis=0), 1.0)
    # Then each leans to one side, so that borrowing leaves the cluster with the mean of its own rows.
    own = counts + 1e-6 * layout.shares
    offsets = layout.values - (layout.by_column(own * layout.values) / layout.by_column(own))[:, owners]
    for _ in range(1 if layout.coding.most_leak == np.inf else 5):
        usual = layout.by_column(expected * np.abs(offsets)) / layout.by_column(expected)
        sides = offsets / (np.abs(offsets) + usual[:, owners] + 1e-300)
        leans = layout.by_column(expected * offsets) / (layout.by_column(expected * offsets * sides) + 1e-300)
        expected *= np.maximum(1 - leans[:, owners] * sides, 0.05)
    return expected / layout.by_column(expected)[:, owners]


def best_borrowing(counts: Floats, expected: Floats, totals: Floats, owners: Ints) -> tuple[Floats, Floats]:
    """For each column, the rows' worth of `expected` that best predicts each row from the rest of its group.

    `counts` are groups × states, and `totals` groups × columns. So is the second result, the log-likelihood.
    """
    groups, states = np.nonzero(counts > 0.02)
    seen, slots = counts[groups, states], groups * totals.shape[1] + owners[states]
    others, prior = np.maximum(seen - 1, 0), expected[groups, states]
    rows = np.bincount(slots, seen, totals.size).reshape(totals.shape)
    fits = np.array(
        [
            np.bincount(slots, seen * np.log(others + borrowed * prior), totals.size).reshape(totals.shape)
            - rows * np.log(np.maximum(totals - 1, 0) + borrowed)
            for borrowed in _BORROWED
        ]
    )
    # An average, since the best of two that tie would be chosen by rounding error.
    chances = np.exp((overall := fits.sum(axis=1)) - overall.max(axis=0))
    chances /= chances.sum(axis=0)
    return np.exp(np.log(_BORROWED) @ chances), (fits * chances[:, None]).sum(axis=0)


def _normals(
    layout: FeatureLayout, statistics: ClusterStatistics, regularization: Regularization
) -> tuple[Floats, Floats]:
    """Each covariance borrows from the clusters' common shape, at its own size."""
    smoothing, members, blur = regularization
    width, sizes = len(layout.joint), statistics.dense[:, 0]
    averages = statistics.dense[:, : layout.first_alone] / sizes[:, None]
    means, own = averages[:, 1 : layout.first_pair], np.empty((len(sizes), width, width))
    if not width:
        return means, own
    first, second = layout.pairs
    own[:, first, second] = own[:, second, first] = averages[:, layout.first_pair :]
    own -= means[:, :, None] * means[:, None]
    ridge = np.maximum(layout.steps[layout.joint] / 5, 1e-4) ** 2 + 1e-11 * means**2
    own += ridge[:, :, None] * np.eye(width)
    variances = np.einsum("kii->ki", own)
    scales = np.exp(np.log(variances).mean(axis=1))
    freedom = np.maximum(sizes - 1, 1e-3)
    for _ in range(2):
        common = np.tensordot(freedom / scales, own, 1) / freedom.sum()
        loosened = smoothing * (width / (width + sizes.sum())) ** 2
        common = (common + loosened * np.diag(np.diag(common))) / (1 + loosened)
        scales = np.einsum("ij,kij->k", np.linalg.inv(common), own) / width
    trust = freedom / (freedom + 1)
    sized = np.exp(trust * np.log(scales) + (1 - trust) * np.average(np.log(scales), weights=freedom))
    # Halfway to the cluster's own widths fits best, but it makes spikes and bends exact relations.
    widths = (variances / np.diag(common) / sized[:, None]) ** (0.0 if members == "all" else 0.5)
    spreads = np.sqrt(sized[:, None] * widths)
    prior = spreads[:, :, None] * common * spreads[:, None]
    if blur:  # Clusters of like sizes rank rows by their distance, and not by how tight their neighbours are.
        prior = np.tensordot(sizes, own, 1) / freedom.sum()
    borrowed = smoothing * width
    blended = (sizes[:, None, None] * own + borrowed * prior) / (freedom + borrowed)[:, None, None]
    return means, blended + np.diag((blur * layout.spreads) ** 2)
