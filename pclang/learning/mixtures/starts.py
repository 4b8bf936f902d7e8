"""The first clusters of a run: by k-means, or for a target by a random decision tree."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from pclang.circuit.arrays import Floats, Ints
from pclang.learning.mixtures.features import Features

_COMMON_LABEL, _COMMON_PIECE = 0.02, 0.1
_TRIED_SPLITS = 12


class RowPoints(NamedTuple):
    """Rows as points, whose distances do not depend on any column's units."""

    places: Floats
    """Rows × axes."""
    columns: Ints
    """For each axis."""


def normal_scores(cells: Floats) -> Floats:
    """Each cell's rank, as the standard Normal's quantile. 0 for a gap."""
    scores, ordered = np.zeros(len(cells)), np.sort(cells[is_known := cells == cells])
    ranks = ordered.searchsorted(cells[is_known]) + ordered.searchsorted(cells[is_known], "right")
    scores[is_known] = ndtri(ranks / (2 * len(ordered)))
    return scores


def points_of(features: Features, without: int | None = None, by_rank: bool = True) -> RowPoints:
    """A numeric column is its Normal score or its z, and a common state has an axis. A gap is at 0."""
    layout, coding = features.layout, features.layout.coding
    is_axis = layout.shares > np.where(layout.is_piece, _COMMON_PIECE, _COMMON_LABEL)
    is_axis &= np.diff(layout.state_starts)[layout.owners] > 1
    is_axis &= by_rank | ~np.isin(layout.owners, layout.joint_columns)
    states = features.sparse[:, np.flatnonzero(is_axis)].toarray()
    is_seen = features.is_observed[:, layout.owners[is_axis]]
    scores = np.zeros((len(features.rows), len(layout.numeric)))
    for at, column in enumerate(layout.numeric):
        scores[:, at] = normal_scores(coding.table.cells[features.rows, column])
    if not by_rank:
        scores[:, layout.joint] = np.nan_to_num(features.joint / layout.spreads)
    places = np.hstack([scores, (states - layout.shares[is_axis]) * is_seen])
    columns = np.concatenate([layout.numeric, layout.owners[is_axis]])
    return RowPoints(places[:, columns != without], columns[columns != without])


def with_label_effects(points: RowPoints, features: Features, outcomes: Floats, target: int) -> RowPoints:
    """One more axis for each column of many labels: the mean outcome of the rows with that label."""
    codes = features.layout.coding.codes
    columns = [c for c in np.flatnonzero((codes.states > 2) & (codes.axes < 0)).tolist() if c != target]
    effects, outcomes = np.zeros((len(outcomes), len(columns))), outcomes - outcomes.mean()
    for at, column in enumerate(columns):
        labels = codes.cells[features.rows, column]
        effects[:, at] = np.bincount(labels, outcomes)[labels] / (np.bincount(labels)[labels] + 10)
    effects /= effects.std(axis=0) + 1e-300
    return RowPoints(
        np.hstack([points.places, effects]), np.append(points.columns, np.array(columns, np.int64))
    )


def by_k_means(points: RowPoints, count: int, stretches: Floats, random: Generator) -> Ints:
    """Each row's cluster, once each column is stretched by its factor."""
    places = points.places * stretches[points.columns]
    centres = places[random.choice(len(places), min(count, len(places)), replace=False)]
    for _ in range(3):
        # Rounding error must not break a tie between equal rows, or units would decide it.
        labels: Ints = np.round((centres**2).sum(axis=1) / 2 - places @ centres.T, 9).argmin(axis=1)
        members = labels == np.unique(labels)[:, None]
        centres = members @ places / members.sum(axis=1, keepdims=True)
    return labels


def by_tree(points: RowPoints, count: int, outcomes: Floats, random: Generator) -> tuple[Ints, Floats]:
    """Each row's leaf in a tree of about `count`, and how much the splits on each axis tell of the outcomes.

    The tree grows a level at a time. Each node takes the best of a few splits at the values of random rows.
    """
    size, width = points.places.shape
    labels, gains, rows = np.zeros(size, np.int64), np.zeros(width), np.arange(size)
    least = max(size // (4 * count), 3)
    for _ in range(40 if width else 0):
        sizes, totals = np.bincount(labels), np.bincount(labels, outcomes)
        order, firsts = np.argsort(labels, kind="stable"), np.cumsum(sizes) - sizes
        best, best_axes, best_cuts = np.zeros(len(sizes)), np.zeros_like(sizes), np.zeros(len(sizes))
        for _ in range(min(max(_TRIED_SPLITS, width // 2), 50)):
            axes = random.integers(width, size=len(sizes))
            cuts = points.places[order[firsts + random.integers(sizes)], axes]
            goes_left = points.places[rows, axes[labels]] <= cuts[labels]
            lefts, left_totals = np.bincount(labels, goes_left), np.bincount(labels, goes_left * outcomes)
            gain = (
                (left_totals - lefts * totals / sizes) ** 2 * sizes / np.maximum(lefts * (sizes - lefts), 1)
            )
            is_better = (gain > best * (1 + 1e-6) + 1e-9) & (np.minimum(lefts, sizes - lefts) >= least)
            for kept, tried in ((best, gain), (best_axes, axes), (best_cuts, cuts)):
                kept[is_better] = tried[is_better]
        # A large node is split first, so that the last level does not spend the leaves on noise.
        room = min(count - len(sizes), len(sizes) // 2 + 1)
        wanted = np.argsort(-best * np.sqrt(sizes), kind="stable")[:room]
        is_split = np.isin(np.arange(len(sizes)), wanted) & (best > 0)
        if not is_split.any():
            break
        spreads = np.bincount(labels, outcomes**2) / sizes - (totals / sizes) ** 2
        # A split by chance alone would gain about three times the variance.
        gains += np.bincount(best_axes, np.maximum(best - 3 * spreads, 0) * is_split, width)
        goes_right = is_split[labels] & (points.places[rows, best_axes[labels]] > best_cuts[labels])
        labels = np.unique(2 * labels + goes_right, return_inverse=True)[1]
    return labels, gains
