"""Judging mixtures by how well they predict one column from the others."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pclang.circuit.arrays import Floats, Ints
from pclang.learning.mixtures import gaps
from pclang.learning.mixtures.clusters import Clusters
from pclang.learning.mixtures.em import shares_and_log_totals
from pclang.learning.mixtures.features import Features
from pclang.learning.mixtures.starts import by_tree, points_of, with_label_effects

_TREES = 12


def is_class(features: Features, target: int) -> bool:
    return not features.layout.coding.table.variables[target].domain.is_quantity


def classes_of(features: Features, target: int) -> Ints:
    pieces = features.layout.pieces
    return np.asarray(np.minimum(pieces.cells[features.rows, target], pieces.sizes[target] - 1), np.int64)


def outcomes_of(features: Features, target: int, random: Generator, residual: bool) -> Floats:
    """A standardised number for each row that a tree can be grown on: a random one for each class.

    With `residual`, it leaves out what is linear in the joint columns, since every cluster has that already.
    """
    layout = features.layout
    if is_class(features, target):
        outcomes = random.standard_normal(layout.pieces.sizes[target])[classes_of(features, target)]
    else:
        outcomes = z_of(features, target)
        if residual:
            is_input = np.append(True, layout.joint_columns != target)
            inputs = features.dense[:, : layout.first_pair][:, is_input]
            outcomes = outcomes - inputs @ np.linalg.lstsq(inputs, outcomes, rcond=1e-6)[0]
    return np.asarray((outcomes - outcomes.mean()) / (outcomes.std() + 1e-12))


def importances(features: Features, target: int, random: Generator) -> Floats:
    """Each column's share of what some random trees tell of the target."""
    plain, totals = points_of(features, target), np.zeros(len(features.layout.coding.is_bool))
    for _ in range(_TREES):
        outcomes = outcomes_of(features, target, random, residual=False)
        points = with_label_effects(plain, features, outcomes, target)
        totals += np.bincount(
            points.columns, by_tree(points, max(len(outcomes) // 25, 4), outcomes, random)[1], len(totals)
        )
    totals += 1e-4 * totals.max() + 1e-12
    totals[target] = 0.0
    return np.asarray(totals / max(totals.sum(), 1e-300))


class Predictions(NamedTuple):
    """Each cluster's prediction for some rows whose target is hidden."""

    logs: Floats
    """Rows × clusters, of the log-likelihood."""
    outcomes: Floats
    """Clusters × classes of shares, or rows × clusters of the mean z."""


def predictions(clusters: Clusters, hidden: Features, target: int) -> Predictions:
    layout = hidden.layout
    logs, states = clusters.without(target).log_likelihoods(hidden), layout.states_of(target)
    if is_class(hidden, target):
        return Predictions(logs, clusters.shares[:, states])
    means = np.tile(clusters.shares[:, states] @ layout.values[states], (len(logs), 1))
    for at in np.flatnonzero(layout.joint_columns == target):
        is_member, precisions = clusters.is_member[:, at], clusters.precisions
        slopes = -precisions[:, at] / precisions[:, at, at, None]
        lines = np.nan_to_num(hidden.joint) @ slopes.T - (slopes * clusters.means).sum(axis=1)
        if len(hidden.incomplete):  # Only the clusters that a row could be in are worth solving for.
            rows, chosen = np.nonzero((shares_and_log_totals(logs[hidden.incomplete])[0] > 1e-6) & is_member)
            z = hidden.joint[rows := hidden.incomplete[rows]]
            z[:, at], lines[hidden.incomplete] = np.nan, clusters.means[:, at]
            filled = gaps.completed(z, chosen, clusters.means, precisions, np.zeros(z.shape))
            lines[rows, chosen] = filled[:, at]
        means = np.where(is_member, lines, means)
    return Predictions(logs, means)


def negative_errors(clusters: Clusters, hidden: Features, target: int) -> Floats:
    """Minus each row's squared error. `hidden` are the rows' features without the target."""
    logs, outcomes = predictions(clusters, hidden, target)
    shares = shares_and_log_totals(logs)[0]
    if not is_class(hidden, target):
        return np.asarray(-(((shares * outcomes).sum(axis=1) - z_of(hidden, target)) ** 2))
    chances = shares @ outcomes
    chances[np.arange(len(chances)), classes_of(hidden, target)] -= 1
    return np.asarray(-(chances**2).sum(axis=1))


def z_of(features: Features, column: int) -> Floats:
    layout, at = features.layout, features.layout.coding.codes.axes[column]
    cells = layout.coding.table.cells[features.rows, column].astype(np.float64)
    return np.asarray(np.nan_to_num((cells - layout.centers[at]) / layout.units[at]))
