"""What the families over whole numbers share: truncation, masses, draws, moments and entropy."""

import itertools
import math
import sys
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.families import quadrature
from pclang.circuit.families.base import Arguments, Family, Leaves
from pclang.circuit.families.estimation import Moments
from pclang.circuit.families.formula import Constants, Lanes, Math, read_constants
from pclang.circuit.families.host import NUMPY, quiet
from pclang.circuit.families.parameters import invalid_parameter, order_problem, spell
from pclang.circuit.families.smooth import DEEPEST_CUT
from pclang.circuit.families.special.elementary import ceiling, clip, log_add
from pclang.circuit.families.special.incomplete import LOWER, UPPER
from pclang.circuit.families.tails import NARROW, Tail, between_tails, log_average
from pclang.circuit.variables import COUNT, Domain
from pclang.diagnostics import Mistake


class CountConstants(NamedTuple):
    """A leaf's constants before truncation. Its cells are `start + k`, and the other fields speak of k."""

    start: Lanes
    stop: Lanes
    """One past the last k that the formulas serve."""
    n: Lanes
    p: Lanes
    """The parameters. A rate is kept in `n`."""
    log_zero: Lanes
    """log P(k = 0)."""
    mean: Lanes
    variance: Lanes
    gain: Lanes
    gain_slope: Lanes
    """P(k + 1) = P(k) (gain + gain_slope k) / (k + 1)."""


class CountTruncation(NamedTuple):
    """A leaf's truncation, which follows its `CountConstants` among its constants."""

    first: Lanes
    stop: Lanes
    """The first k that is kept, and one past the last."""
    log_mass: Lanes
    log_below: Lanes
    log_above: Lanes
    """What the leaf has on those k, and on each side of them, before it is renormalised."""


def _select(leaf: CountConstants, chosen: Ints) -> CountConstants:
    return CountConstants(*(field[chosen] for field in leaf))


def _first_gap(domain: Domain, start: float) -> float:
    """The least of start, start + 1, … that the domain lacks."""
    if not domain.is_finite:
        return math.inf
    if not math.isfinite(start):
        return start
    if isinstance(domain.states, range) and domain.states.step == 1:
        return domain.states.stop if int(start) in domain.states else start
    return next(k for k in itertools.count(int(start)) if domain.position(k) is None)


class Counting(Family):
    """Its last two parameters are `low` and `high`. The abstract methods take those before them."""

    domain_kinds: tuple[str, ...] = ("integers", "count", "integer")
    domain_words = "a variable over whole numbers"

    @abstractmethod
    def counts(self, *parameters: Floats) -> CountConstants: ...

    @abstractmethod
    def log_pmf(self, m: Math, k: Lanes, leaf: CountConstants) -> Lanes:
        """For 0 < k <= stop - 1, whole or not."""

    @abstractmethod
    def tail(self, m: Math, k: Lanes, leaf: CountConstants) -> Tail:
        """The mass below k, or from k up, for 0 < k < stop."""

    @abstractmethod
    def rising_until(self, leaf: CountConstants) -> Floats:
        """P(k) > P(k - 1) exactly where k is less than this, so the mode is the last such k."""

    @abstractmethod
    def extent(self, *parameters: float) -> tuple[float, float]:
        """The least and greatest cell of positive probability."""

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        *parameters, low, high = numbers
        least, most = self.extent(*parameters)
        least, most = max(least, np.ceil(low)), min(most, np.ceil(high) - 1)
        return [(float(least), min(float(most), sys.float_info.max))]

    # Checking

    @quiet
    def _window(self, *columns: Any) -> tuple[CountConstants, Floats, Floats]:
        """From all the parameters: the leaves, the first k that they keep, and one past the last."""
        *parameters, low, high = map(np.atleast_1d, columns)
        leaf = CountConstants(*np.broadcast_arrays(*self.counts(*parameters)))
        return leaf, *self.offsets(NUMPY, low, high, leaf)

    @quiet
    def _keeps_enough(self, leaf: CountConstants, first: Floats, stop: Floats) -> Bools:
        enough = first < stop
        cut = np.flatnonzero(enough & ((first > 0) | (stop < leaf.stop)))
        if len(cut):
            part = _select(leaf, cut)
            nearest = np.clip(self._mode(part), first[cut], stop[cut] - 1)
            enough[cut] = (self._log_pmf_anywhere(NUMPY, nearest, part) > -DEEPEST_CUT) & (nearest < 2.0**52)
        return enough

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        is_bounded = "low" in arguments or "high" in arguments
        if not is_bounded and not domain.is_finite:
            return []
        *parameters, low, high = self.pack(arguments)
        if not low < high:
            return [order_problem(low, high)]
        leaf, first, stop = self._window(*parameters, low, high)
        if not self._keeps_enough(leaf, first, stop).all():
            name = "low" if low > (leaf.start + self._mode(leaf)).item() else "high"
            kept = "no count whose probability is above exp(-10000)" if first < stop else "no count"
            message = f"`{name}={spell(low if name == 'low' else high)}` leaves this `{self.name}` {kept}"
            return [invalid_parameter(name, message, "it keeps the counts in [low, high)")]
        least, end = (leaf.start + first).item(), (leaf.start + stop).item()
        if (gap := _first_gap(domain, least)) >= end:
            return []
        reach = f"to {end - 1:.0f}" if end < math.inf else "up"
        message = (
            f"this `{self.name}` counts from {least:.0f} {reach}, but its variable has no value {gap:.0f}"
        )
        bound = f"high={gap:.0f}" if gap > least else "low="
        declared = f"`range({end:.0f})` or `count`" if end < math.inf else "`count`"
        hint = f"declare it as {declared}, or truncate the leaf with `{bound}`"
        return [Mistake("domain-mismatch", message, parameter="n" if end < math.inf else None, help=hint)]

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        leaf, first, stop = self._window(*columns)
        valid = self._keeps_enough(leaf, first, stop)
        if domain.is_finite:
            starts, places = np.unique(leaf.start + first, return_inverse=True)
            valid &= np.array([_first_gap(domain, start) for start in starts])[places] >= leaf.start + stop
        return valid

    # Formulas

    def is_truncated(self, columns: Floats) -> Bools:
        """Which leaves lose some of their counts to `low` or `high`."""
        leaf, first, stop = self._window(*columns)
        return np.asarray((first > 0) | (stop < leaf.stop))

    @quiet
    def _constants(self, leaves: Leaves) -> tuple[CountConstants, CountTruncation]:
        leaf, first, stop = self._window(*leaves.columns(len(self.parameters)))
        zeros = np.zeros_like(first)  # Dual numbers, if the parameters are.
        kept = CountTruncation(first, stop, zeros, zeros - np.inf, zeros - np.inf)
        if len(cut := np.flatnonzero((first > 0) | (stop < leaf.stop))):
            part, first, stop = _select(leaf, cut), first[cut], stop[cut]
            kept.log_mass[cut] = self.whole_log_mass(NUMPY, first, stop, part)
            kept.log_below[cut] = self._tail_anywhere(NUMPY, first, part).towards(NUMPY, LOWER)
            kept.log_above[cut] = self._tail_anywhere(NUMPY, stop, part).towards(NUMPY, UPPER)
        return leaf, kept

    def prepare(self, leaves: Leaves) -> Leaves:
        leaf, kept = self._constants(leaves)
        return Leaves.of_columns(leaves.domain, *leaf, *kept)

    def _log_pmf_anywhere(self, m: Math, k: Lanes, leaf: CountConstants) -> Lanes:
        inside = m.where(k > 0.0, self.log_pmf(m, k, leaf), leaf.log_zero)
        return m.where((k >= 0.0) & (k <= leaf.stop - 1.0), inside, -math.inf)

    def _tail_anywhere(self, m: Math, k: Lanes, leaf: CountConstants) -> Tail:
        inside = (k > 0.0) & (k < leaf.stop)
        # NaN ends a continued fraction at once.
        log_mass, side = self.tail(m, m.where(inside, k, math.nan), leaf)
        return Tail(
            m.where(inside, log_mass, -math.inf), m.where(inside, side, m.where(k > 0.0, UPPER, LOWER))
        )

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        leaf, kept = read_constants(c, CountConstants, CountTruncation)
        k = x - leaf.start
        whole = m.where(k > 0.0, self.log_pmf(m, k, leaf), leaf.log_zero)
        return m.where((k >= kept.first) & (k < kept.stop), whole - kept.log_mass, -math.inf)

    def offsets(self, m: Math, low: Lanes, high: Lanes, leaf: CountConstants) -> tuple[Lanes, Lanes]:
        """The first k in [low, high), and one past the last."""
        first, stop = (clip(m, ceiling(m, bound) - leaf.start, 0.0, leaf.stop) for bound in (low, high))
        return first, stop

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        leaf, kept = read_constants(c, CountConstants, CountTruncation)
        first, stop = self.offsets(m, low, high, leaf)
        first, stop = m.maximum(first, kept.first), m.minimum(stop, kept.stop)
        log_mass = m.minimum(self.whole_log_mass(m, first, stop, leaf) - kept.log_mass, 0.0)
        log_mass = m.where((first == kept.first) & (stop == kept.stop), 0.0, log_mass)
        return m.where(first < stop, log_mass, -math.inf)

    def whole_log_mass(self, m: Math, first: Lanes, stop: Lanes, leaf: CountConstants) -> Lanes:
        """log P(first <= k < stop) without truncation, where first < stop."""
        ends = (*self._tail_anywhere(m, first, leaf), *self._tail_anywhere(m, stop, leaf))
        wide, share = m.call(between_tails, *ends)

        # Gauss's rule for sums. With three cells or fewer, its points are the cells themselves.
        size = m.minimum(stop - first, 1e100)
        spread = 3.0 * size * size - 7.0
        centre = first + 0.5 * (size - 1.0)
        narrow = m.log(size) + log_average(
            m,
            lambda offset: self._log_pmf_anywhere(m, centre + offset, leaf),
            m.sqrt(m.maximum(spread, 0.0) / 20.0),
            5.0 * (size * size - 1.0) / (6.0 * spread),
        )
        cancels = (share < NARROW) & ((size <= 3.0) | (size < NARROW * first))
        return m.where(cancels, narrow, wide)

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        """Small counts add up probabilities from 0. Large ones, and the far tail, search the tails."""
        leaf, kept = read_constants(c, CountConstants, CountTruncation)
        sd = m.sqrt(leaf.variance)
        # The draw's place in the leaf without truncation.
        below = m.exp(kept.log_below) + m.exp(kept.log_mass) * uniform
        is_small = (leaf.mean + sd < 400.0) & (leaf.log_zero > -600.0)
        walks = is_small & (below < 1.0 - 1e-9) & (kept.log_mass > -7.0)

        def walk(k: Lanes, term: Lanes, left: Lanes) -> tuple[Lanes, ...]:
            term = term * ((leaf.gain + leaf.gain_slope * k) / (k + 1.0))
            return k + 1.0, term, left - term

        zero = m.exp(leaf.log_zero)
        left = m.where(walks, below - zero, 0.0)
        walked = m.loop(lambda k, term, left: left > 0.0, walk, 0.0, zero, left)[0]

        def halve(least: Lanes, most: Lanes) -> tuple[Lanes, Lanes]:
            middle = m.floor(0.5 * (least + most))
            log_mass, side = self._tail_anywhere(m, m.where(least < most, middle + 1.0, 0.0), leaf)
            reached = m.where(side < 0.0, log_mass - log_below, log_above - log_mass) >= 0.0
            return m.where(reached, least, middle + 1.0), m.where(reached, middle, most)

        def bracket() -> tuple[Lanes, ...]:
            """Cantelli's inequality bounds the quantile."""
            log_below = m.call(log_add, kept.log_below, kept.log_mass + m.log(uniform))
            log_above = m.call(log_add, kept.log_above, kept.log_mass + m.log1p(0.0 - uniform))
            odds = m.exp(0.5 * (log_below - log_above))
            least = clip(m, m.floor(leaf.mean - sd / odds), kept.first, last)
            return log_below, log_above, least, clip(m, ceiling(m, leaf.mean + sd * odds), least, last)

        last = m.minimum(kept.stop - 1.0, 2.0**52)
        walked = clip(m, walked, kept.first, last)
        # A loop of at most one round, so that rows which have walked do not pay for the logarithms.
        _, log_below, log_above, least, most = m.loop(
            lambda searches, *_: searches > 0.0,
            lambda *_: (0.0, *bracket()),
            m.where(walks, 0.0, 1.0),
            0.0,
            0.0,
            walked,
            walked,
        )
        return leaf.start + m.loop(lambda least, most: least < most, halve, least, most)[0]

    # On the host

    def _mode(self, leaf: CountConstants) -> Floats:
        return np.atleast_1d(np.clip(np.ceil(self.rising_until(leaf)) - 1, 0, leaf.stop - 1))

    @quiet
    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        leaf, kept = self._constants(leaves)
        mode = np.clip(self._mode(leaf), kept.first, kept.stop - 1)
        return leaf.start + mode, self._log_pmf_anywhere(NUMPY, mode, leaf) - kept.log_mass

    def _sum(
        self, leaf: CountConstants, anchor: Floats, first: Any, stop: Any, order: float
    ) -> quadrature.Integral:
        def log_weight(chosen: Ints, offset: Floats) -> Any:
            return self._log_pmf_anywhere(NUMPY, anchor[chosen] + offset, _select(leaf, chosen))

        def log_distance(chosen: Ints, offset: Floats) -> Floats:
            return np.log(np.abs(offset))

        before, after = (np.where(first < stop, length, 0.0) for length in (anchor - first, stop - anchor))
        return quadrature.Integral(log_weight, log_distance, before, after, np.full(len(anchor), order), True)

    @quiet
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        *parameters, own_low, own_high = leaves.columns(len(self.parameters))
        leaf, first, stop = self._window(*parameters, np.maximum(low, own_low), np.minimum(high, own_high))
        mean, variance = leaf.mean.astype(np.float64), leaf.variance.astype(np.float64)
        cut = np.flatnonzero((first > 0) | (stop < leaf.stop))
        part, first, stop = _select(leaf, cut), first[cut], stop[cut]
        anchor = np.clip(self._mode(part), first, stop - 1)
        shift, variance[cut] = quadrature.shift_and_variance(self._sum(part, anchor, first, stop, 2))
        mean[cut] = anchor + shift
        return leaf.start + mean, variance

    @quiet
    def entropy(self, leaves: Leaves) -> Floats:
        leaf, kept = self._constants(leaves)
        mode = np.clip(self._mode(leaf), kept.first, kept.stop - 1)
        total = self._sum(leaf, mode, kept.first, kept.stop, 0)
        return np.asarray(kept.log_mass - quadrature.expectation(total, total.log_weight))

    @quiet
    def truncated_trials(
        self, columns: Floats, moments: Moments, p: Floats, slope: Floats, whole: tuple[Floats, Floats]
    ) -> tuple[Floats, Floats]:
        """The `whole` successes and failures, with those of truncated leaves replaced.

        There the chance p has no closed form. So they get made-up trials, whose share of successes is one
        step of Newton's method away from p. `slope` is d log(P(k + 1) / P(k)) / d logit(p).
        """
        cut = np.flatnonzero(self.is_truncated(columns) & (p > 0) & (p < 1))
        leaves, everywhere = Leaves.of_columns(COUNT, *columns[:, cut]), np.full(len(cut), np.inf)
        mean, variance = self.moments(leaves, -everywhere, everywhere)
        p, slope, weight = p[cut], slope[cut], moments.weight[cut]
        score = slope * (moments.first[cut] - weight * mean)
        trials = weight * slope**2 * variance / (p * (1 - p))
        # No step more than halves p or 1 - p.
        trials = np.maximum(trials, 2 * np.abs(score) / np.where(score > 0, 1 - p, p))
        successes, failures = np.array(whole)
        successes[cut], failures[cut] = trials * p + score, trials * (1 - p) - score
        return successes, failures
