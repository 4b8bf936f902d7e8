"""Fitting a numeric target's spread to held-out rows.

Clusters borrow their spread and runs disagree, so an average of mixtures is less sure than it could be.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from pclang.circuit.arrays import Floats
from pclang.learning.mixtures import targets
from pclang.learning.mixtures.clusters import Clusters
from pclang.learning.mixtures.em import shares_and_log_totals
from pclang.learning.mixtures.features import Features

COVER = 0.9
_FACTORS = 2 ** np.linspace(-1.5, 1, 31)


def spread_factor(folds: Sequence[tuple[Clusters, Features]], target: int) -> float:
    """The factor nearest to 1 with which the central interval holds about COVER of the folds' rows."""
    are_covered = np.hstack([_are_covered(*fold, target) for fold in folds])
    if not are_covered.size:
        return 1.0
    misses = np.abs(are_covered.mean(axis=1) - COVER)
    is_as_good = misses <= misses.min() + np.sqrt(COVER * (1 - COVER) / are_covered.shape[1]) / 2
    return float(min(_FACTORS[is_as_good], key=lambda factor: abs(np.log(factor))))


def with_spread(clusters: Clusters, target: int, factor: float) -> Clusters:
    """With this factor on the target's sd given the other members. No mean of the target changes."""
    covariances = clusters.covariances.copy()
    for at in np.flatnonzero(clusters.layout.joint_columns == target):
        covariances[:, at, at] += (factor**2 - 1) / clusters.precisions[:, at, at]
    return replace(clusters, covariances=covariances)


def _are_covered(clusters: Clusters, hidden: Features, target: int) -> Floats:
    """Factors × the rows that have all the joint columns. An interval's ends are rounded to the step."""
    layout, states = hidden.layout, hidden.layout.states_of(target)
    (at,) = np.flatnonzero(layout.joint_columns == target)
    logs, means = targets.predictions(clusters, hidden, target)
    shares, z = shares_and_log_totals(logs)[0], targets.z_of(hidden, target)
    rows, chosen = np.nonzero((shares > 1e-4) & clusters.is_member[:, at])
    sds, half = clusters.precisions[chosen, at, at] ** -0.5, layout.steps[layout.joint[at]] / 2
    alone = (shares * ~clusters.is_member[:, at]) @ clusters.shares[:, states]

    def below(ends: Floats) -> Floats:
        scores = (ends[rows] - means[rows, chosen]) / sds
        members = [np.bincount(rows, shares[rows, chosen] * ndtr(scores / f), len(z)) for f in _FACTORS]
        return np.asarray(members + (alone * (layout.values[states] < ends[:, None])).sum(axis=1))

    is_covered = (below(z + half) >= (1 - COVER) / 2) & (below(z - half) <= (1 + COVER) / 2)
    return np.delete(is_covered, hidden.incomplete, axis=1).astype(np.float64)
