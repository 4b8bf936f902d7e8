"""Moving the clusters' numbers, by gradient steps, toward what predicts a target.

A step *tilts* a cluster: it multiplies its density by exp(a bias + slopes · the row's inputs). The result is
a cluster of the same form. A Normal keeps its covariance and moves its mean, a column that stands alone gets
other shares, and the cluster's size takes up the total.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp

from pclang.circuit.arrays import Floats, Ints
from pclang.learning.mixtures import targets
from pclang.learning.mixtures.clusters import Clusters
from pclang.learning.mixtures.features import FeatureLayout, Features

BATCH = 160
_JOINT_WEIGHT = 0.1
"""How much the likelihood of the other columns counts, beside the target's. It keeps the joint in place."""
_MOST_MOVE = 4.0
"""In a cluster's own sds."""
_MOST_GROWTH = {"own": 1.0, "shared": 3.0}
"""The logarithm of a factor on its size. A shared tilt must also reach the clusters that lie far out."""

_Float32s = NDArray[Any]
"""The steps run in single precision, which halves their time."""


class StepSizes(NamedTuple):
    """The sizes of the steps, and their number."""

    own: float = 0.0
    """Of each cluster's own tilt."""
    shared: float = 0.0
    """Of the tilt that all the clusters of a class share, as in a logistic regression."""
    steps: int = 120


def refined(
    clusters: Clusters, hidden: Features, target: int, rates: StepSizes, random: Generator
) -> Clusters:
    """`hidden` are the training rows' features without the target."""
    basis, columns = _basis(hidden.layout, target)
    inputs = _float32s(np.hstack([np.nan_to_num(hidden.joint), hidden.sparse @ basis]))
    is_free = _float32s(np.hstack([clusters.without(target).is_member, clusters.is_alone[:, columns]]))
    objective = _PredictionObjective(clusters, hidden, target)
    tilts = _Tilts(clusters, basis, _MOST_GROWTH["shared" if rates.shared else "own"])
    average, order = np.zeros_like(tilts.numbers), random.permutation(len(inputs))
    own_squares, shared_squares = np.zeros_like(tilts.bias), 0.0
    for step in range(1, rates.steps + 1):
        rows = order.take(np.arange(BATCH) + step * BATCH, mode="wrap")
        scores = inputs[rows] @ tilts.slopes.T + tilts.bias.T
        if rates.own:  # A row's own cluster fits it too well, so each row does without half of the clusters.
            scores -= np.float32(20) * random.integers(2, size=scores.shape, dtype=np.bool_)
        gradients, sizes = objective.gradients(rows, scores).T, tilts.shares * (_JOINT_WEIGHT * BATCH)
        by_bias = gradients.sum(axis=1, keepdims=True) - sizes
        by_slope = (gradients @ inputs[rows] - sizes * tilts.means) * is_free

        # A step is measured in the gradient's recent size. A cluster's own step turns about its mean.
        if rates.own:
            change = np.hstack([by_bias, (by_slope - by_bias * tilts.means) * is_free])
            own_squares += ((change**2).mean(axis=1, keepdims=True) - own_squares) / min(step, 30)
            change *= rates.own / (np.sqrt(own_squares) + 0.3 * np.sqrt(own_squares.mean()) + 1e-12)
            change[:, 0] -= (change[:, 1:] * tilts.means).sum(axis=1)
            tilts.numbers += change
        if rates.shared:
            change = objective.outcomes.T @ np.hstack([by_bias, by_slope])
            shared_squares += (float((change**2).mean()) - shared_squares) / min(step, 30)
            tilts.numbers += objective.outcomes @ (change * (rates.shared / (shared_squares**0.5 + 1e-6)))
            tilts.slopes *= is_free
        tilts.restrain()
        average += (tilts.numbers - average) * (2 / (step + 1))
    bias, slopes, others = np.split(average.astype(np.float64), [1, 1 + hidden.joint.shape[1]], axis=1)
    return tilted(clusters, bias[:, 0], slopes, others @ basis.T)


def tilted(clusters: Clusters, bias: Floats, slopes: Floats, by_state: Floats) -> Clusters:
    """Each cluster times exp(its bias + its slopes · z + its numbers for the row's states)."""
    layout = clusters.layout
    shifts = (clusters.covariances @ slopes[:, :, None])[:, :, 0]
    shares = clusters.shares * np.exp(by_state)
    totals = layout.by_column(shares)
    logs = np.log(clusters.sizes) + bias + np.log(totals).sum(axis=1)
    logs += (slopes * (clusters.means + shifts / 2)).sum(axis=1)
    sizes = np.exp(np.maximum(logs - logsumexp(logs), -200.0)) * clusters.sizes.sum()
    shares /= totals[:, layout.owners]
    return replace(clusters, sizes=sizes, shares=shares, means=clusters.means + shifts)


class _PredictionObjective:
    """The objective: the true class's log probability, or minus half of the squared error."""

    def __init__(self, clusters: Clusters, hidden: Features, target: int) -> None:
        logs, outcomes = targets.predictions(clusters, hidden, target)
        self._logs = _float32s(np.maximum(logs - logs.max(axis=1, keepdims=True), -1e4))
        self._weights = _float32s(hidden.weights[:, None])
        self._classes = targets.classes_of(hidden, target) if targets.is_class(hidden, target) else None
        if self._classes is None:  # Each cluster's error, in units of the mixture's.
            outcomes = outcomes - targets.z_of(hidden, target)[:, None]
            outcomes /= np.sqrt(np.mean((_softmax(self._logs) * outcomes).sum(axis=1) ** 2)) + 1e-9
        self.outcomes = _float32s(outcomes)

    def gradients(self, rows: Ints, scores: _Float32s) -> _Float32s:
        """Rows × clusters: the gradient by the `scores`, which are added to the log-likelihoods."""
        shares = _softmax(self._logs[rows] + scores)
        if self._classes is None:
            errors = (shares * self.outcomes[rows]).sum(axis=1, keepdims=True)
            gradients = shares * (errors - self.outcomes[rows]) * np.clip(errors, -5, 5)
        else:
            agreeing = shares * (self.outcomes.T[self._classes[rows]] + 1e-8)
            gradients = agreeing / agreeing.sum(axis=1, keepdims=True) - shares
        return np.asarray((gradients + _JOINT_WEIGHT * shares) * self._weights[rows])


class _Tilts:
    """Each cluster's bias and slopes. `shares` and `means` estimate, to second order, what they lead to."""

    def __init__(self, clusters: Clusters, basis: Floats, most_growth: float) -> None:
        self._most_growth = most_growth
        means = clusters.shares @ basis
        self._variances = _float32s(np.maximum(clusters.shares @ basis**2 - means**2, 0))
        self._covariances = _float32s(clusters.covariances)
        self._log_sizes = _float32s(np.log(clusters.sizes))
        self._centres = _float32s(np.hstack([clusters.means, means]))
        self.numbers = np.zeros((len(means), 1 + self._centres.shape[1]), np.float32)
        self.bias, self.slopes = self.numbers[:, :1], self.numbers[:, 1:]
        self.restrain()

    def restrain(self) -> None:
        """Keep each cluster from moving or growing far, and bring `means` and `shares` up to date."""
        slopes, centres = self.slopes, self._centres
        joint, others = np.split(slopes, [self._covariances.shape[1]], axis=1)
        shifts = np.hstack([(self._covariances @ joint[:, :, None])[:, :, 0], self._variances * others])
        growths = np.minimum(
            self.bias[:, 0] + (slopes * (centres + shifts / 2)).sum(axis=1), self._most_growth
        )
        kept = np.maximum((slopes * shifts).sum(axis=1, keepdims=True) / _MOST_MOVE**2, 1) ** -0.5
        slopes *= kept
        self.means, self.shares = centres + shifts * kept, _softmax((self._log_sizes + growths)[None]).T
        self.bias[:, 0] = growths - (slopes * (centres + self.means)).sum(axis=1) / 2


def _basis(layout: FeatureLayout, target: int) -> tuple[Floats, Ints]:
    """States × inputs, each with mean 0, and each input's column.

    A label is an input, and so is a common piece. One more for a numeric column rises with its pieces.
    """
    is_input = (layout.owners != target) & (layout.shares > np.where(layout.is_piece, 0.05, 0.002))
    states, numeric = np.flatnonzero(is_input), layout.numeric[layout.numeric != target]
    columns = np.concatenate([layout.owners[states], numeric])
    indicators = (np.arange(len(is_input))[:, None] == states) - layout.shares[states]
    basis = np.hstack([indicators, np.tile(layout.scores[:, None], len(numeric))])
    return basis * (layout.owners[:, None] == columns), columns


def _float32s(numbers: ArrayLike) -> _Float32s:
    return np.asarray(numbers, np.float32)


def _softmax(scores: _Float32s) -> _Float32s:
    shares = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), np.float32(-30)))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
