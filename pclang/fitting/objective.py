"""The log-likelihood as a smooth function of free coordinates, for fits that EM has no formula for.

Its gradient comes from the expectation step: by Fisher's identity, the derivative by a weight is that
weight's expected count divided by the weight. So it runs wherever EM does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.special import expit, logit

from pclang.circuit import operations
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families.host import quiet
from pclang.errors import DataError
from pclang.fitting.layout import FitLayout, LeafBatch
from pclang.fitting.scores import own_information, scores_of
from pclang.fitting.statistics import Statistics, flows
from pclang.fitting.steps import StepMaker
from pclang.fitting.ties import pooled

_PROBES = 8
_FLOOR_MARGIN, _FLOOR_STIFFNESS = 0.01, 60.0  # Rows that pull a width down move it less than the margin.
_WIDTH_STEP = 1e-7
_LEAST_INFORMATION = 1e-9
# The likelihood is almost flat in a `StudentT`'s `df` once that is large. So a step that followed the
# information would leap to the end of its range, and the slope there is too slight to lead back.
_LEAST_DF_INFORMATION = 1e-2  # In a row, about the logarithm of `df`.
_LARGE_DF = 50.0


class Coordinates:
    """Any real numbers give unknowns that are in their ranges. All zeros give the `origin`.

    A simplex is a softmax. A lone unknown moves by its logit, by its logarithm, or else as it is.
    """

    def __init__(self, layout: FitLayout, origin: Floats) -> None:
        self._ties, self.origin = layout.ties, origin
        least, most = layout.ranges()
        self._in_simplex = layout.ties.simplexes >= 0
        self._is_logit = ~self._in_simplex & (least >= 0) & (most == 1)
        self._is_log = self._in_simplex | ((least >= 0) & ~self._is_logit)
        self.is_linear = ~(self._is_log | self._is_logit)

    @quiet
    def values(self, offsets: Floats) -> Floats:
        ties, origin = self._ties, self.origin
        values = np.where(self._is_log, origin * np.exp(offsets), origin + offsets)
        values = np.where(self._is_logit & (offsets != 0), expit(logit(origin) + offsets), values)
        has_moved = self.totals(np.abs(offsets)) > 0
        return np.where(has_moved, ties.shared_out(values * ties.repeats, values), values)

    @quiet
    def stretch(self, values: Floats) -> Floats:
        """d value / d offset, apart from the scaling of a simplex."""
        return np.where(self._is_log, values, np.where(self._is_logit, values * (1 - values), 1.0))

    def totals(self, amounts: Floats) -> Floats:
        """For each unknown, the total over its simplex; 0 for a lone one."""
        return np.asarray(
            pooled(self._ties.simplexes, amounts, len(self._ties.masses) + 1)[self._ties.simplexes]
        )

    def shares(self, values: Floats) -> Floats:
        """Each unknown's part of its simplex; 0 for a lone one."""
        parts = values * self._ties.repeats
        totals = self.totals(parts)
        return np.asarray(parts / np.where(totals > 0, totals, np.inf))

    def pull_back(self, values: Floats, slopes: Floats) -> Floats:
        """The derivatives by the offsets, from those by the unknowns."""
        stretch = self.stretch(values)
        direct = np.where(stretch > 0, stretch * np.nan_to_num(slopes), 0.0)
        return direct - self.shares(values) * self.totals(direct)


class Point(NamedTuple):
    values: Floats
    statistics: Statistics
    height: float
    """The log-likelihood, with what smoothing and the floors add to it."""
    slopes: Floats
    """Of the height, by the unknowns."""


class Objective:
    def __init__(
        self,
        steps: StepMaker,
        statistics: Callable[[Floats], Statistics],
        smoothing: float,
        floors: Floats | None,
    ) -> None:
        """`floors` has, for each variable, the width below which its densities may not shrink."""
        self.layout, self._steps = steps.layout, steps
        self._statistics, self._smoothing = statistics, smoothing
        self._floors = {} if floors is None else self.layout.shared_floors(floors)
        self._leaf_weights: dict[int, Floats] = {}

    @quiet
    def at(self, values: Floats) -> Point | None:
        """None where the numbers make no circuit, or one that rules a row out."""
        try:
            statistics = self._statistics(values)
        except DataError:
            return None
        return self.point(values, statistics) if np.isfinite(statistics.log_likelihood) else None

    @quiet
    def point(self, values: Floats, statistics: Statistics) -> Point:
        layout, ties = self.layout, self.layout.ties
        numbers = layout.numbers(values)
        counts, height = statistics.counts.copy(), statistics.log_likelihood
        if normalization := self._steps.normalization(values):  # The derivatives of the log of its mass.
            counts[: layout.circuit.num_edges] -= flows(normalization, statistics.weight)
        for batch in layout.batches:
            if batch.method == "bins":
                counts[batch.slots] = batch.family.with_unseen(batch.leaves(numbers), counts[batch.slots])
        slopes = np.where(numbers > 0, counts / numbers, 0.0)
        for number, scores in statistics.scores.items():
            slopes[layout.batches[number].table] = scores.first
        for number, joint in enumerate(layout.joints):
            slopes[joint.mean], slopes[joint.cov] = statistics.joints[number].slopes(joint.normal(numbers))
        penalty, pressure, _ = self._floor_penalty(numbers)
        height, slopes = height - penalty, ties.pull_back(values, slopes - pressure)
        return Point(values, statistics, height + self._smooth(values, slopes), slopes)

    def _smooth(self, values: Floats, slopes: Floats) -> float:
        """The log-likelihood of `smoothing` more counts for each probability. Its slopes are added."""
        ties, derived = self.layout.ties, self.layout.ties.derived
        if not self._smoothing:
            return 0.0
        if derived is None:
            found, chances = values, np.flatnonzero(self.layout.is_chance(ties.unknowns, len(values)))
            shares = np.flatnonzero(ties.simplexes >= 0)
        else:
            evaluated, positions = derived.evaluate(values), np.full(len(ties.unknowns), -1)
            positions[derived.slots] = derived.positions
            found, chances = evaluated[:, 0], np.flatnonzero(self.layout.is_chance(positions, len(evaluated)))
            stages = [
                stage.results for stage in derived.evaluation.stages if stage.operation is operations.SHARE
            ]
            shares = np.r_[(slice(0), *stages)]
        direct, height = np.zeros(len(found)), 0.0
        for chosen, probabilities, sign in (shares, found, 1), (chances, found, 1), (chances, 1 - found, -1):
            chosen = chosen[probabilities[chosen] > 0]
            height += self._smoothing * float(np.log(probabilities[chosen]).sum())
            direct[chosen] += sign * self._smoothing / probabilities[chosen]
        slopes += direct if derived is None else derived.to_unknowns(values, direct)
        return height

    def with_moderate_df(self, point: Point) -> Point:
        """Each large `df` that the rows pull down is brought back from afar, if that gives a higher point."""
        layout, values = self.layout, point.values.copy()
        for batch in filter(_fits_df, layout.batches):
            unknowns = layout.direct_unknowns()[batch.table[0]]
            unknowns = unknowns[unknowns >= 0]
            values[unknowns[(values[unknowns] > 2 * _LARGE_DF) & (point.slopes[unknowns] < 0)]] = _LARGE_DF
        other = None if np.array_equal(values, point.values) else self.at(values)
        return other if other and other.height > point.height else point

    def weigh_floors(self, point: Point) -> None:
        """From now on, each floor pushes back in proportion to its leaf's rows at this point."""
        numbers = self.layout.numbers(point.values)
        for number, floors in self._floors.items():
            batch = self.layout.batches[number]
            if number not in self._leaf_weights:  # A leaf that starts below its floor is not forced up.
                self._floors[number] = np.minimum(floors, batch.family.width(numbers[batch.table]))
            self._leaf_weights[number] = point.statistics.scores[number].weight

    def _floor_penalty(self, numbers: Floats) -> tuple[float, Floats, Floats]:
        """For densities that are narrower than their floors, with each slot's slope and curvature."""
        penalty, (slopes, bends) = 0.0, np.zeros((2, len(numbers)))
        for number, weights in self._leaf_weights.items():
            batch = self.layout.batches[number]
            columns = numbers[batch.table]
            widths = batch.family.width(columns)
            shortfalls = np.maximum(np.log(self._floors[number] / widths) + _FLOOR_MARGIN, 0.0)
            stiffness = np.where(shortfalls > 0, 2 * _FLOOR_STIFFNESS * weights, 0.0)
            penalty += float(stiffness @ shortfalls**2) / 2
            for position in batch.fitted if stiffness.any() else ():
                step = np.zeros_like(columns)
                step[position] = _WIDTH_STEP * np.abs(columns[position])
                growth = np.nan_to_num(np.log(batch.family.width(columns + step) / widths) / step[position])
                slopes[batch.table[position]] = -stiffness * shortfalls * growth
                bends[batch.table[position]] = stiffness * growth**2
        return penalty, slopes, bends

    def scales(self, coordinates: Coordinates, point: Point) -> Floats:
        """About how far each coordinate moves for one row's worth of information."""
        return np.asarray(np.sqrt(self.whitening(coordinates, point).power(2).sum(axis=1)))

    @quiet
    def whitening(self, coordinates: Coordinates, point: Point) -> csr_array:
        """A change of coordinates after which the information in a row is about 1 in every direction.

        The optimiser's first step is then about EM's, however rarely a weight or a leaf is used.
        """
        layout, ties, values = self.layout, self.layout.ties, point.values
        statistics, numbers = point.statistics, layout.numbers(values)
        roots = np.where(numbers > 0, np.sqrt(statistics.counts + self._smoothing) / numbers, 0.0)
        seconds = {}
        for number, scores in statistics.scores.items():
            # A few rows, or equal ones, can hide the curvature that rows of the leaf's own would show.
            batch = layout.batches[number]
            seconds[number] = (
                scores.second + scores.weight * own_information(batch, batch.leaves(numbers))
            ) / 2
            if _fits_df(batch):
                least = _LEAST_DF_INFORMATION * scores.weight / numbers[batch.table[0]] ** 2
                seconds[number][0, 0] = np.maximum(seconds[number][0, 0], least)
            roots[batch.table] = np.sqrt(np.einsum("iil->il", seconds[number]))
        for number, joint in enumerate(layout.joints):
            diagonal, weight = np.diag(joint.normal(numbers).precision), statistics.joints[number].weight
            roots[joint.mean] = np.sqrt(weight * diagonal)
            roots[joint.cov] = np.sqrt(weight * np.outer(diagonal, diagonal) / 2)
        nearest_end = np.minimum(numbers, 1 - numbers)[layout.chances]
        roots[layout.chances] += np.where(nearest_end > 0, np.sqrt(self._smoothing) / nearest_end, 0.0)
        roots += np.sqrt(self._floor_penalty(numbers)[2])
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(roots))) * roots
        pulled = [coordinates.pull_back(values, ties.pull_back(values, probe)) for probe in probes]
        information = np.mean(np.square(pulled), axis=0) / statistics.weight
        if ties.derived is None:  # Then it is known exactly, and EM's own step is to ignore the softmax.
            direct = coordinates.stretch(values) * ties.pull_back(values, roots)
            information = np.square(direct) / statistics.weight
        information = np.where(
            coordinates.is_linear & (information > 0), information, information + _LEAST_INFORMATION
        )
        scales, everyone = 1 / np.sqrt(information), np.arange(len(values))
        parts: list[tuple[Floats, Ints, Ints]] = []
        own = layout.own_unknowns()
        for number, second in seconds.items():
            free = list(layout.batches[number].fitted)
            unknowns = own[layout.batches[number].table[free]]
            alone = np.flatnonzero((unknowns >= 0).all(axis=0))
            parts.append(_uncorrelated(second[free][:, free][:, :, alone], unknowns.T[alone], scales))
            scales[unknowns[:, alone]] = 0.0
        entries, rows, columns = map(np.concatenate, zip((scales, everyone, everyone), *parts, strict=True))
        return csr_array(coo_array((entries, (rows, columns)), shape=(len(values),) * 2))


def _fits_df(batch: LeafBatch) -> bool:
    return batch.family.name == "StudentT" and 0 in batch.fitted


@quiet
def statistics_from_sketches(steps: StepMaker, sketched: Statistics, values: Floats) -> Statistics:
    """The statistics at other values, as if each row were known to take the paths that it is expected to.

    Their log-likelihood is what a step of EM maximises, but for the error in the sketches.
    """
    layout, circuit = steps.layout, steps.circuit(values)
    numbers, counts = layout.numbers(values), sketched.counts
    scores = {
        number: scores_of(layout.batches[number], layout.batches[number].leaves(numbers), *sketch.points())
        for number, sketch in sketched.sketches.items()
    }
    total = counts[counts > 0] @ np.log(numbers[counts > 0]) - sketched.weight * circuit.log_mass
    total += sum(each.log_density.sum() for each in scores.values())
    total += sum(
        each.log_likelihood(layout.joints[number].normal(numbers)) for number, each in sketched.joints.items()
    )
    return Statistics(sketched.weight, float(total), counts, scores=scores, joints=sketched.joints)


def _uncorrelated(second: Floats, unknowns: Ints, scales: Floats) -> tuple[Floats, Ints, Ints]:
    """The whitening of each leaf's own parameters, such as a `Gamma`'s two, which move almost as one."""
    sizes = np.sqrt(np.einsum("iil->li", second))
    correlations = np.nan_to_num(second.T / (sizes[:, :, None] * sizes[:, None, :]), posinf=0.0, neginf=0.0)
    spreads, axes = np.linalg.eigh(correlations)
    blocks = scales[unknowns][:, :, None] * axes / np.sqrt(np.maximum(spreads, 1e-3))[:, None, :]
    rows, columns = np.broadcast_arrays(unknowns[:, :, None], unknowns[:, None, :])
    return blocks.ravel(), rows.ravel(), columns.ravel()
