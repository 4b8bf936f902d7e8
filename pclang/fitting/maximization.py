"""The maximisation step: new values for the unknowns, from statistics."""

import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats
from pclang.circuit.families.estimation import Moments
from pclang.circuit.families.host import quiet
from pclang.circuit.families.multivariate import joint_problems_of
from pclang.errors import DataError
from pclang.fitting.joints import JointMoments, JointSlots, floored
from pclang.fitting.layout import FitLayout, LeafBatch
from pclang.fitting.statistics import Statistics
from pclang.fitting.ties import numbers_of, pooled

_NO_WEIGHT = 1e-100  # The statistics of a leaf with less may have underflowed.


@quiet
def maximize(
    layout: FitLayout, values: Floats, statistics: Statistics, smoothing: float, floors: Floats
) -> Floats:
    """`floors` has, for each variable, the width below which its densities may not shrink."""
    numbers = layout.numbers(values)
    values = _share_out(layout, values, numbers, statistics, smoothing)
    for number, batch in enumerate(layout.batches):
        if batch.method == "closed":
            _solve(layout, batch, values, numbers[batch.table], statistics.moments[number], smoothing, floors)
    _solve_joints(layout, values, numbers, statistics, floors)
    return values


def _solve_joints(
    layout: FitLayout, values: Floats, numbers: Floats, statistics: Statistics, floors: Floats
) -> None:
    """The means first. Leaves that share a covariance then pool their moments about those."""
    unknowns = layout.ties.unknowns
    pools: dict[int, list[tuple[JointSlots, JointMoments]]] = {}
    for number, joint in enumerate(layout.joints):
        if (moments := statistics.joints[number]).weight > _NO_WEIGHT:
            mean = numbers[joint.mean]
            if unknowns[joint.mean[0]] >= 0:
                values[unknowns[joint.mean]] = mean = moments.origin + moments.first / moments.weight
            pools.setdefault(int(unknowns[joint.cov[0, 0]]), []).append((joint, moments.about(mean)))
    for pool in (pool for first, pool in pools.items() if first >= 0):
        cov = np.sum([each.second for _, each in pool], axis=0) / sum(each.weight for _, each in pool)
        values[unknowns[pool[0][0].cov]] = floored(
            cov, np.min([floors[joint.variables] for joint, _ in pool], axis=0)
        )


def require_valid(layout: FitLayout, circuit: Graph) -> None:
    if (leaf := first_invalid(layout, circuit)) is not None:
        name = circuit.variables[circuit.leaf_variables[leaf]].name
        raise DataError(
            f"column {name!r} takes {circuit.describe(leaf)} outside the range of its parameters; "
            "rescale the column, or use another family"
        )


def first_invalid(layout: FitLayout, circuit: Graph) -> int | None:
    numbers = numbers_of(circuit)
    for batch in layout.batches:
        if (is_invalid := batch.family.invalid(batch.leaves(numbers))).any():
            return int(batch.nodes[is_invalid.argmax()])
    for joint in layout.joints:
        if joint_problems_of(len(joint.mean), numbers[joint.mean], numbers[joint.cov]):
            return int(joint.coordinates[0])
    return None


def _share_out(
    layout: FitLayout, values: Floats, numbers: Floats, statistics: Statistics, smoothing: float
) -> Floats:
    ties, counts = layout.ties, statistics.counts.copy()
    failures = np.zeros_like(counts)
    for number, batch in enumerate(layout.batches):
        if batch.method == "bins":
            counts[batch.slots] = batch.family.with_unseen(batch.leaves(numbers), counts[batch.slots])
        elif batch.method == "trials":
            slots = batch.table[batch.family.roles.index("chance")]
            trials = batch.family.trials(numbers[batch.table], statistics.moments[number])
            counts[slots], failures[slots] = np.maximum(trials, 0.0)
    totals = pooled(ties.unknowns, counts, len(values)) + pooled(ties.opposites, failures, len(values))
    if ties.derived:  # A weight's count goes to each of its factors, and is shared out among its terms.
        totals += values * ties.derived.pull_back(values, np.where(counts > 0, counts / numbers, 0.0))
    is_seen = pooled(ties.simplexes, totals, len(ties.masses) + 1)[ties.simplexes] > 0
    return ties.shared_out(np.where(is_seen & (ties.start > 0), totals + smoothing, 0.0), values)


def _solve(
    layout: FitLayout,
    batch: LeafBatch,
    values: Floats,
    columns: Floats,
    moments: Moments,
    smoothing: float,
    floors: Floats,
) -> None:
    """Each parameter in turn takes its best value given the others, which never lowers the likelihood."""
    family = batch.family
    for position, role in enumerate(family.roles):
        unknowns = layout.ties.unknowns[batch.table[position]]
        tied = np.flatnonzero(unknowns >= 0)
        chosen, pools, uses = np.unique(unknowns[tied], return_inverse=True, return_counts=True)
        shared_smoothing = np.zeros(len(unknowns))
        shared_smoothing[tied] = smoothing / uses[pools]
        parts = (*family.estimate(position, columns, moments, shared_smoothing), moments.weight)
        above, below, weight = (np.bincount(pools, part[tied], len(chosen)) for part in parts)
        old, ratio = values[chosen], above / below
        new = old + ratio if role == "location" else np.sqrt(ratio) if role == "spread" else ratio
        # By how much it may shrink. One column that resolves a narrow width is enough for all that share it.
        room, rooms = np.ones(len(chosen)), family.width(columns) / floors[batch.variables]
        np.maximum.at(room, pools, np.where(moments.weight > _NO_WEIGHT, rooms, 1.0)[tied])
        if role in ("spread", "rate"):
            new = np.maximum(new, old / room) if role == "spread" else np.minimum(new, old * room)
        if role == "spread":
            new = np.maximum(new, family.parameters[position].allowed.least)
        values[chosen] = np.where(weight > _NO_WEIGHT, new, old)
        columns[position, tied] = values[unknowns[tied]]
