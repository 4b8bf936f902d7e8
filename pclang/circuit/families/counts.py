"""`Binomial`, `Poisson`, `NegativeBinomial` and `Geometric`."""

import math
from typing import Any

import numpy as np

from pclang.circuit.arrays import Bools, Floats
from pclang.circuit.families.base import Arguments, Leaves
from pclang.circuit.families.counting import CountConstants, Counting, CountTruncation
from pclang.circuit.families.estimation import Moments, Role
from pclang.circuit.families.formula import Constants, Lanes, Math, read_constants
from pclang.circuit.families.host import NUMPY, quiet
from pclang.circuit.families.parameters import (
    HIGH,
    LOW,
    PROBABILITY,
    START,
    Parameter,
    Range,
    invalid_parameter,
    spell,
)
from pclang.circuit.families.special.elementary import clip, log_complement
from pclang.circuit.families.special.incomplete import beta_tail_factor, gamma_tail_factor
from pclang.circuit.families.special.saddle import log_beta_kernel, log_gamma_kernel
from pclang.circuit.families.tails import Tail
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake

_LARGEST_MEAN = 1e12
_SUCCESS = Parameter("p", allowed=Range(1 / _LARGEST_MEAN, 1))


def _times(m: Math, count: Lanes, log_p: Lanes) -> Lanes:
    """log(p^count), where 0^0 is 1."""
    return m.where(count > 0.0, count * log_p, 0.0)


def _beta_tail(m: Math, a: Lanes, b: Lanes, x: Lanes) -> Tail:
    kernel = m.call(log_beta_kernel, a, b, x, 1.0 - x)
    return Tail.of_kernel(m, kernel, *m.call(beta_tail_factor, a, b, x, 1.0 - x))


class Binomial(Counting):
    name = "Binomial"
    parameters = (
        Parameter("n", allowed=Range(0, 1e10, whole=True)),
        Parameter("p", allowed=PROBABILITY),
        LOW,
        HIGH,
    )
    roles = (None, "chance")
    domain_kinds = ("bool", "integers", "count", "integer")

    def extent(self, *parameters: float) -> tuple[float, float]:
        n, p = parameters
        return n if p == 1 else 0, n if p > 0 else 0

    def counts(self, *parameters: Floats) -> CountConstants:
        n, p = parameters
        odds = np.where(p < 1, p / (1 - p), 0.0)
        return CountConstants(
            0.0, n + 1, n, p, _times(NUMPY, n, np.log1p(-p)), n * p, n * p * (1 - p), n * odds, -odds
        )

    def log_pmf(self, m: Math, k: Lanes, leaf: CountConstants) -> Lanes:
        n, p = leaf.n, leaf.p
        inner = m.call(log_beta_kernel, k, n - k, p, 1.0 - p) + m.log(n / (k * (n - k)))
        return m.where(k < n, inner, n * m.log(p))

    def tail(self, m: Math, k: Lanes, leaf: CountConstants) -> Tail:
        log_mass, side = _beta_tail(m, k, leaf.stop - k, leaf.p)
        return Tail(log_mass, 0.0 - side)

    def rising_until(self, leaf: CountConstants) -> Floats:
        return np.atleast_1d(leaf.stop * leaf.p)

    def trials(self, columns: Floats, moments: Moments) -> tuple[Floats, Floats]:
        n, p = columns[:2]
        whole = moments.first, n * moments.weight - moments.first
        return self.truncated_trials(columns, moments, p, np.ones_like(p), whole)


class Poisson(Counting):
    name = "Poisson"
    parameters = (Parameter("rate", allowed=Range(0, _LARGEST_MEAN)), START, LOW, HIGH)
    roles = ("positive",)

    def extent(self, *parameters: float) -> tuple[float, float]:
        rate, start = parameters
        return start, math.inf if rate > 0 else start

    def counts(self, *parameters: Floats) -> CountConstants:
        rate, start = parameters
        return CountConstants(start, math.inf, rate, 0.0, 0.0 - rate, rate, rate, rate, 0.0)

    def log_pmf(self, m: Math, k: Lanes, leaf: CountConstants) -> Lanes:
        return log_gamma_kernel(m, k, leaf.n) - m.log(k)

    def tail(self, m: Math, k: Lanes, leaf: CountConstants) -> Tail:
        log_factor, side = m.call(gamma_tail_factor, k, leaf.n, k - leaf.n)
        return Tail.of_kernel(m, log_gamma_kernel(m, k, leaf.n), log_factor, 0.0 - side)

    def rising_until(self, leaf: CountConstants) -> Floats:
        return np.atleast_1d(leaf.n)

    def has_closed_form(self, columns: Floats) -> Bools:
        return ~self.is_truncated(columns)

    def estimate(
        self, position: int, columns: Floats, moments: Moments, smoothing: Floats
    ) -> tuple[Any, Any]:
        """Smoothing adds so many rows that hold a count of one."""
        rate, start = columns[:2]
        return moments.about(start).first + smoothing * (rate > 0), moments.weight + smoothing


class NegativeBinomial(Counting):
    name = "NegativeBinomial"
    parameters: tuple[Parameter, ...] = (
        Parameter("n", allowed=Range(1e-3, 1e10)),
        _SUCCESS,
        START,
        LOW,
        HIGH,
    )
    roles: tuple[Role | None, ...] = ("positive", "fraction")

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        if self._has_small_mean(*self.pack(arguments)):
            return super().joint_problems(domain, arguments)
        message = f"the mean, `n * (1 - p) / p`, must be at most {spell(_LARGEST_MEAN)}"
        return [invalid_parameter("p", message, "use a `real` variable for numbers this large")]

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        return self._has_small_mean(*columns) & super().jointly_valid(domain, *columns)

    def _has_small_mean(self, *columns: Any) -> Any:
        n, p = columns[:2]
        return n * (1 - p) <= _LARGEST_MEAN * p

    def extent(self, *parameters: float) -> tuple[float, float]:
        p, start = parameters[-2:]
        return start, math.inf if p < 1 else start

    def counts(self, *parameters: Floats) -> CountConstants:
        n, p, start = parameters
        q = 1 - p
        return CountConstants(start, math.inf, n, p, n * np.log(p), n * q / p, n * q / p**2, n * q, q)

    def log_pmf(self, m: Math, k: Lanes, leaf: CountConstants) -> Lanes:
        return m.call(log_beta_kernel, leaf.n, k, leaf.p, 1.0 - leaf.p) - m.log(k)

    def tail(self, m: Math, k: Lanes, leaf: CountConstants) -> Tail:
        return _beta_tail(m, leaf.n, k, leaf.p)

    def rising_until(self, leaf: CountConstants) -> Floats:
        return np.atleast_1d((leaf.n - 1) * (1 - leaf.p) / leaf.p)


class Geometric(NegativeBinomial):
    """The case n = 1, which has closed forms."""

    name = "Geometric"
    parameters = (_SUCCESS, START, LOW, HIGH)
    roles = ("chance",)

    def _has_small_mean(self, *columns: Any) -> Any:
        return True

    def counts(self, *parameters: Floats) -> CountConstants:
        return super().counts(np.ones(1), *parameters)

    def log_pmf(self, m: Math, k: Lanes, leaf: CountConstants) -> Lanes:
        return leaf.log_zero + k * m.log1p(0.0 - leaf.p)

    def whole_log_mass(self, m: Math, first: Lanes, stop: Lanes, leaf: CountConstants) -> Lanes:
        log_q = m.log1p(0.0 - leaf.p)
        return _times(m, first, log_q) + m.call(log_complement, (stop - first) * log_q)

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        leaf, kept = read_constants(c, CountConstants, CountTruncation)
        log_q = m.log1p(0.0 - leaf.p)
        share = 0.0 - m.expm1((kept.stop - kept.first) * log_q)  # Of the counts from the first kept one up.
        k = kept.first + m.floor(m.log1p(0.0 - uniform * share) / log_q)
        return leaf.start + clip(m, k, kept.first, kept.stop - 1.0)

    @quiet
    def entropy(self, leaves: Leaves) -> Floats:
        columns = leaves.columns(len(self.parameters))
        p, cut = columns[0], np.flatnonzero(self.is_truncated(columns))
        entropy: Floats = 0.0 - np.log(p) - _times(NUMPY, (1 - p) / p, np.log1p(-p))
        entropy[cut] = super().entropy(leaves.select(cut))
        return entropy

    def trials(self, columns: Floats, moments: Moments) -> tuple[Floats, Floats]:
        p, start = columns[:2]
        return self.truncated_trials(columns, moments, p, -p, (moments.weight, moments.about(start).first))
