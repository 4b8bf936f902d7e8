"""What two leaves over one variable add to the divergence of their circuits."""

import math
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.errors import NotTractable
from pclang.transforms.single_leaf import Interval, SingleLeaf

_TOLERANCE = 1e-9
_SUMMED_VALUES = 20_000_000
_CHUNK = 1_000_000
_TAILS = np.array([1e-300, 1 - 2.0**-53])


class LogRatioBounds(NamedTuple):
    """Bounds on log(p / q), where both are positive."""

    least: float
    greatest: float


def ratios(p: SingleLeaf, q: SingleLeaf, overlap: list[Interval]) -> LogRatioBounds:
    """Bounds, which are infinite for leaves of different shapes."""
    if p.domain.is_whole and sum(high - low for low, high in overlap) <= 1000:
        cells = np.concatenate([np.arange(low, high) for low, high in overlap])
    elif p.shape == q.shape:
        cells = _cells_inside(p, overlap)
    else:
        return LogRatioBounds(-math.inf, math.inf)
    logs = p.log_density(cells) - q.log_density(cells)
    return LogRatioBounds(float(logs.min()), float(logs.max()))


def _cells_inside(leaf: SingleLeaf, overlap: list[Interval]) -> Floats:
    if leaf.is_flat:
        return np.asarray(np.mean(overlap, axis=1))
    return np.array([leaf.truncated(*ends).quantiles(0.5)[0] for ends in overlap])


def divergence(p: SingleLeaf, q: SingleLeaf, overlap: list[Interval], name: str) -> tuple[float, float]:
    """Over the intervals in which both are positive: the mass of p, and the integral of p log(p / q)."""
    masses = np.exp(p.log_mass(*np.transpose(overlap)))
    overlap, masses = [ends for ends, mass in zip(overlap, masses, strict=True) if mass], masses[masses > 0]
    if not overlap:
        return 0.0, 0.0
    if p.name == "Indicator" or p.shape == q.shape:
        cells = np.array(p.numbers) if p.name == "Indicator" else _cells_inside(p, overlap)
        means = p.log_density(cells) - q.log_density(cells)
    elif (
        p.name == q.name == "Normal"
        and p.domain.kind == "real"
        and p.support == q.support == [(-math.inf, math.inf)]
    ):
        (mean, sd), (other_mean, other_sd) = p.numbers[:2], q.numbers[:2]
        shift, log_ratio = (mean - other_mean) / other_sd, math.log(sd) - math.log(other_sd)
        with np.errstate(over="ignore"):
            means = np.array([(shift * shift + np.expm1(2 * log_ratio)) / 2 - log_ratio])
    else:
        mean_of = _summed if p.domain.is_whole else _integrated
        means = np.array([mean_of(p, q, ends, name) for ends in overlap])
    return float(masses.sum()), float(masses @ means)


def _summed(p: SingleLeaf, q: SingleLeaf, ends: Interval, name: str) -> float:
    """The mean of log(p / q) under p, within `ends`."""
    part = p.truncated(*ends)
    first, last = part.quantiles(_TAILS).tolist()
    if last - first > _SUMMED_VALUES:
        raise NotTractable(
            f"`kl` would add up more than {_SUMMED_VALUES:,} values of `{name}` for one pair of leaves"
        )
    total = 0.0
    for start in np.arange(first, last + 1, _CHUNK):
        cells = np.arange(start, min(start + _CHUNK, last + 1))
        total += float(np.exp(part.log_density(cells)) @ (p.log_density(cells) - q.log_density(cells)))
    return total


def _integrated(p: SingleLeaf, q: SingleLeaf, ends: Interval, name: str) -> float:
    """The same for densities. The tanh-sinh rule over p's quantiles suits any scale, and singular ends."""
    part = SingleLeaf.of("Uniform", p.domain, low=ends[0], high=ends[1]) if p.is_flat else p.truncated(*ends)
    inside = math.nextafter(ends[0], math.inf), math.nextafter(ends[1], -math.inf)
    for step in (1 / 16, 1 / 128):
        steps = np.arange(-3.125, 3.125 + step / 2, step)
        logits = math.pi * np.sinh(steps)
        weights = step * math.pi * np.cosh(steps) / (2 + 2 * np.cosh(logits))
        cells = np.clip(part.quantiles(np.minimum(1 / (1 + np.exp(-logits)), _TAILS[1])), *inside)
        with np.errstate(all="ignore"):
            terms = weights * (p.log_density(cells) - q.log_density(cells))
            # A tail that still counts at the last quantiles, or a cell that ran into an end, spoils the sum.
            lost = (
                np.abs(terms[[0, -1]]).sum() / step
                + np.abs(terms[(cells == inside[0]) | (cells == inside[1])]).sum()
            )
            error = abs(terms.sum() - 2 * terms[::2].sum()) + lost
            if error <= _TOLERANCE * max(np.abs(terms).sum(), 1e-3) < math.inf:
                return float(terms.sum())
    raise NotTractable(
        f"the divergence of a {p.name} from a {q.name} over `{name}` may be infinite: its integral does "
        f"not settle"
    )
