"""What the smooth densities share: truncation, masses, draws, moments and entropy, from a few formulas.

Each family names a *coordinate* t that rises with the cell, and in which its density is log-concave, free of
singularities, and greatest at t = 0: the z-score for `Normal`, a logarithm for `Gamma`, a logit for `Beta`.
There Newton's method and Gauss's rules are sure to work, and nothing overflows.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families import quadrature
from pclang.circuit.families.base import Leaves
from pclang.circuit.families.formula import Constants, Lanes, Math, read_constants
from pclang.circuit.families.host import NUMPY, quiet
from pclang.circuit.families.parameters import invalid_parameter
from pclang.circuit.families.special.elementary import clip, log_add
from pclang.circuit.families.special.incomplete import LOWER, UPPER
from pclang.circuit.families.tails import NARROW, Tail, between_tails, log_average
from pclang.circuit.families.truncated import Ends, Truncatable
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake

DEEPEST_CUT = 10_000
"""A truncated density is a quotient. It has ten digits only while each part's log is above minus this."""

Shape = TypeVar("Shape", bound=tuple[Lanes, ...])


class _Truncation(NamedTuple):
    """A leaf's truncation. Among its constants, this follows the shape."""

    first: Lanes
    last: Lanes
    high: Lanes
    log_kept: Lanes
    log_below: Lanes
    log_above: Lanes
    flat: Lanes
    """1 where what is kept is so short that the density is constant on it to six digits, or else 0."""


class SmoothDensity(Truncatable, Generic[Shape]):
    shape_type: Any
    """The named tuple of constants that the formulas below take."""

    @abstractmethod
    def shape(self, *parameters: Floats) -> Shape:
        """The formulas' constants, from the parameters before `low`."""

    @abstractmethod
    def centre(self, *parameters: Any) -> Any:
        """The cell at t = 0, for floats or arrays."""

    @abstractmethod
    def coordinate(self, m: Math, x: Lanes, shape: Shape) -> Lanes:
        """t at a cell from `bottom` to `top`, which are at minus and plus infinity."""

    @abstractmethod
    def cell(self, m: Math, t: Lanes, shape: Shape) -> Lanes: ...

    @abstractmethod
    def span(self, m: Math, low: Lanes, high: Lanes, shape: Shape) -> Lanes:
        """t(high) - t(low), to its last digits."""

    @abstractmethod
    def log_stretch(self, m: Math, t: Lanes, shape: Shape) -> Lanes:
        """log dx/dt."""

    @abstractmethod
    def log_distance(self, m: Math, t: Lanes, step: Lanes, shape: Shape) -> Lanes:
        """log |x(t + step) - x(t)|, to its last digits."""

    @abstractmethod
    def kernel(self, m: Math, t: Lanes, shape: Shape) -> Lanes:
        """The log density of t."""

    @abstractmethod
    def tail(self, m: Math, t: Lanes, shape: Shape) -> Tail:
        """The mass on one side of a finite t."""

    @abstractmethod
    def modes(self, *parameters: Floats) -> tuple[Any, ...]:
        """The cells or ends, in rising order, at which the density may be greatest."""

    @abstractmethod
    def whole_moments(self, *parameters: Floats) -> tuple[Floats, Floats]:
        """The mean and variance without truncation."""

    def kernel_change(self, m: Math, t: Lanes, step: Lanes, shape: Shape) -> Lanes:
        """kernel(t + step) - kernel(t). A kernel that falls fast needs a form that keeps more digits."""
        return self.kernel(m, t + step, shape) - self.kernel(m, t, shape)

    def narrow_log_mass(self, m: Math, start: Lanes, span: Lanes, log_span: Lanes, shape: Shape) -> Lanes:
        """The log mass of a stretch of t so short that the tails at its ends cancel."""
        middle = start + 0.5 * span
        return log_span + log_average(
            m, lambda offset: self.kernel(m, middle + offset, shape), math.sqrt(0.15) * span, 5 / 18
        )

    def ends_of(self, shape: Shape) -> Ends:
        """As `ends`, from a leaf's constants."""
        return self.ends()

    def poles(self, *parameters: Floats) -> tuple[Any, Any]:
        """Whether the density has no bound at `bottom`, and at `top`."""
        return False, False

    def unbounded_order(self, *parameters: Floats) -> Any:
        """The highest of the moments 0, 1 and 2 that exists on an unbounded interval."""
        return 2.0

    def whole_log_density(self, m: Math, x: Lanes, shape: Shape) -> Lanes:
        """The log density inside the support, without truncation."""
        t = self.coordinate(m, x, shape)
        return self.kernel(m, t, shape) - self.log_stretch(m, t, shape)

    def whole_quantile(self, m: Math, p: Lanes, shape: Shape) -> Lanes:
        """The coordinate t of the quantile at p, without truncation."""
        return self._solve(m, m.log(p), m.log1p(0.0 - p), shape)

    # Checking

    @quiet
    def _depth(self, parameters: Sequence[Any], low: Any, high: Any) -> Any:
        """How far the kernel has fallen where truncation starts to keep it."""
        shape = self.shape(*map(np.atleast_1d, parameters))
        nearest = np.clip(self.centre(*parameters), low, high)
        return 0.0 - self.kernel_change(NUMPY, np.zeros(()), self.coordinate(NUMPY, nearest, shape), shape)

    def truncation_problems(self, parameters: Sequence[float], low: float, high: float) -> list[Mistake]:
        centre = self.centre(*parameters)
        if low <= centre <= high or self._depth(parameters, low, high) <= DEEPEST_CUT:
            return []
        name = "low" if low > centre else "high"
        message = f"`{name}` keeps only a tail whose density is below exp(-{DEEPEST_CUT}) times the centre's"
        hint = "check its units; so far out, an `Exponential` with `low=` has almost the same shape"
        return [invalid_parameter(name, message, hint if name == "low" else "check its units")]

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        *parameters, low, high = columns
        centre = self.centre(*parameters)
        shallow = (low <= centre) & (centre <= high)
        if not shallow.all():
            shallow |= self._depth(parameters, low, high) <= DEEPEST_CUT
        return shallow & super().jointly_valid(domain, *columns)

    # Formulas

    def _bound(self, m: Math, bound: Lanes, shape: Shape) -> Lanes:
        """A bound, moved into the support. Any mass below the first cell belongs to that cell."""
        bottom, first, top = self.ends_of(shape)
        return m.where(bound > first, m.minimum(bound, top), bottom)

    def _tail_anywhere(self, m: Math, t: Lanes, shape: Shape) -> Tail:
        finite = m.abs(t) < math.inf
        log_mass, side = self.tail(m, t, shape)
        return Tail(
            m.where(finite, log_mass, -math.inf), m.where(finite, side, m.where(t > 0.0, UPPER, LOWER))
        )

    def _whole_log_mass(self, m: Math, low: Lanes, high: Lanes, shape: Shape) -> tuple[Lanes, Tail, Tail]:
        """The log mass between two rising `_bound`s, without truncation, and the tail at each."""
        start = self.coordinate(m, low, shape)
        below = self._tail_anywhere(m, start, shape)
        above = self._tail_anywhere(m, self.coordinate(m, high, shape), shape)
        wide, share = m.call(between_tails, *below, *above)

        span = self.span(m, low, high, shape)
        log_span = m.where(span > 1e-290, m.log(span), m.log(high - low) - self.log_stretch(m, start, shape))
        narrow = self.narrow_log_mass(m, start, span, log_span, shape)
        cancels = (share < NARROW) & (span < NARROW) & (wide > -math.inf)
        return m.where(cancels, narrow, wide), below, above

    def _solve(self, m: Math, log_below: Lanes, log_above: Lanes, shape: Shape) -> Lanes:
        """The t that has these masses on its two sides, by Newton's method on the log of the smaller."""
        side, target = m.where(log_below < log_above, LOWER, UPPER), m.minimum(log_below, log_above)

        def improve(t: Lanes, error: Lanes, rounds: Lanes) -> tuple[Lanes, ...]:
            log_mass = self.tail(m, t, shape).towards(m, side)
            error, reach = log_mass - target, 1.0 + m.abs(t)
            step = clip(m, error * m.exp(log_mass - self.kernel(m, t, shape)), 0.0 - reach, reach)
            return t + side * step, error, rounds + 1.0

        # Start from Pólya's approximation to the quantile of a Normal that has the same height.
        z = m.sqrt(m.maximum(-0.5 * math.pi * (log_below + log_above + math.log(4)), 0.0))
        width = m.exp(0.0 - self.kernel(m, 0.0, shape)) / math.sqrt(2 * math.pi)
        start = side * m.minimum(z * width, 1.0)
        return m.loop(
            lambda _, error, rounds: (m.abs(error) > 1e-7) & (rounds < 100.0), improve, start, 1.0, 0.0
        )[0]

    @quiet
    def prepare(self, leaves: Leaves) -> Leaves:
        *parameters, low, high = leaves.columns(len(self.parameters))
        shape = self.shape(*parameters)
        log_kept, flat = np.zeros_like(low), np.zeros_like(low)  # Dual numbers, if the parameters are.
        log_below, log_above = log_kept - np.inf, log_kept - np.inf
        cut = np.flatnonzero(self.is_truncated(leaves))
        if len(cut):
            part = self._select(shape, cut)
            ends = self._bound(NUMPY, low[cut], part), self._bound(NUMPY, high[cut], part)
            log_kept[cut], below, above = self._whole_log_mass(NUMPY, *ends, part)
            log_below[cut], log_above[cut] = below.towards(NUMPY, LOWER), above.towards(NUMPY, UPPER)
            log_share = log_kept[cut] - np.minimum(below.log_mass, above.log_mass)
            flat[cut] = (log_share < math.log(1e-6)) & (self.span(NUMPY, *ends, part) < 1e-6)
        first, last = self.end_cells(*parameters, low, high)
        truncation = _Truncation(first, last, high, log_kept, log_below, log_above, flat)
        return Leaves.of_columns(leaves.domain, *shape, *truncation)

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        shape, cut = read_constants(c, self.shape_type, _Truncation)
        whole = self.whole_log_density(m, x, shape)
        if not self.truncates and self.bottom == -math.inf:
            return whole
        return m.where((x >= cut.first) & (x <= cut.last), whole - cut.log_kept, -math.inf)

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        shape, cut = read_constants(c, self.shape_type, _Truncation)
        everything = (low <= cut.first) & (high > cut.last)
        low = self._bound(m, m.maximum(low, cut.first), shape)
        high = self._bound(m, m.minimum(high, cut.high), shape)
        log_mass = m.minimum(self._whole_log_mass(m, low, high, shape)[0] - cut.log_kept, 0.0)
        return m.where(everything, 0.0, m.where(low < high, log_mass, -math.inf))

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        shape, cut = read_constants(c, self.shape_type, _Truncation)
        if self.truncates:
            log_below = m.call(log_add, cut.log_below, cut.log_kept + m.log(uniform))
            log_above = m.call(log_add, cut.log_above, cut.log_kept + m.log1p(0.0 - uniform))
            x = self.cell(m, self._solve(m, log_below, log_above, shape), shape)
            x = m.where(cut.flat > 0.0, cut.first + uniform * (cut.last - cut.first), x)
        else:
            x = self.cell(m, self.whole_quantile(m, uniform, shape), shape)
        return clip(m, x, cut.first, cut.last)

    # On the host

    def _select(self, shape: Shape, chosen: Ints) -> Any:
        return self.shape_type(*(field[chosen] for field in shape))

    def _split(self, leaves: Leaves) -> tuple[Shape, _Truncation]:
        prepared = self.prepare(leaves)
        columns: Any = prepared.columns(len(self.shape_type._fields) + len(_Truncation._fields))
        shape, cut = read_constants(columns, self.shape_type, _Truncation)
        return shape, cut

    @quiet
    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        *parameters, low, high = leaves.columns(len(self.parameters))
        shape, cut = self._split(leaves)
        best, height = cut.first, np.full(leaves.size, -np.inf)
        for mode in self.modes(*parameters):
            cell = np.clip(mode, cut.first, cut.last)
            log_density = self.whole_log_density(NUMPY, cell, shape) - cut.log_kept
            better = log_density > height + 1e-11  # A tie must not be decided by rounding.
            best, height = np.where(better, cell, best), np.where(better, log_density, height)
        at_bottom, at_top = self.poles(*parameters)
        ends = self.ends_of(shape)
        at_bottom, at_top = at_bottom & (low <= ends.first), at_top & (high >= ends.top)
        best = np.where(at_bottom, cut.first, np.where(at_top, cut.last, best))
        return best, np.where(at_bottom | at_top, np.inf, height)

    def _integral(
        self, parameters: Sequence[Floats], low: Floats, high: Floats, order: Any
    ) -> tuple[Floats, quadrature.Integral]:
        """The anchors' cells, and the integral between two `_bound`s."""
        shape = self.shape(*parameters)
        anchor = np.clip(self.centre(*parameters), low, high)
        t = self.coordinate(NUMPY, anchor, shape)

        def around_anchor(formula: Any) -> quadrature.LeafFunction:
            return lambda chosen, step: formula(NUMPY, t[chosen], step, self._select(shape, chosen))

        before = np.where(low < anchor, self.span(NUMPY, low, anchor, shape), 0.0)
        after = np.where(anchor < high, self.span(NUMPY, anchor, high, shape), 0.0)
        weight, distance = around_anchor(self.kernel_change), around_anchor(self.log_distance)
        return anchor, quadrature.Integral(weight, distance, before, after, np.full(len(t), order), False)

    @quiet
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        *parameters, own_low, own_high = leaves.columns(len(self.parameters))
        shape, ends = self.shape(*parameters), self.ends(*parameters)
        low = self._bound(NUMPY, np.maximum(low, own_low), shape)
        high = self._bound(NUMPY, np.minimum(high, own_high), shape)
        mean, variance = (np.where(low < high, whole, np.nan) for whole in self.whole_moments(*parameters))
        cut = np.flatnonzero((low < high) & ((low > ends.bottom) | (high < ends.top)))
        parameters, low, high = [column[cut] for column in parameters], low[cut], high[cut]
        order = np.where(np.isinf(low) | np.isinf(high), self.unbounded_order(*parameters), 2.0)
        anchor, integral = self._integral(parameters, low, high, order)
        shift, spread = quadrature.shift_and_variance(integral)
        # An interval too short to measure in t is flat.
        flat = integral.before + integral.after < 1e-100
        flat &= np.abs(integral.log_weight(np.arange(len(cut)), integral.after - integral.before)) < 1e-12
        mean[cut] = np.where(flat, low / 2 + high / 2, anchor + shift)
        variance[cut] = np.where(flat, (high - low) ** 2 / 12, spread)
        return mean, variance

    @quiet
    def entropy(self, leaves: Leaves) -> Floats:
        *parameters, low, high = leaves.columns(len(self.parameters))
        shape, cut = self._split(leaves)
        bounds = self._bound(NUMPY, low, shape), self._bound(NUMPY, high, shape)
        anchor, integral = self._integral(parameters, *bounds, 0.0)
        t = self.coordinate(NUMPY, anchor, shape)

        def surprise(chosen: Ints, step: Floats) -> Any:
            log_stretch = self.log_stretch(NUMPY, t[chosen] + step, self._select(shape, chosen))
            return log_stretch - integral.log_weight(chosen, step)

        entropy = quadrature.expectation(integral, surprise) + (cut.log_kept - self.kernel(NUMPY, t, shape))
        return np.asarray(np.where(cut.flat > 0, np.log(high - low), entropy))
