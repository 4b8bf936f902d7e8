"""The product of two leaves over one variable, where that is again made of leaves."""

import math
from typing import Any

import numpy as np

from pclang.errors import NotTractable
from pclang.transforms.single_leaf import Interval, SingleLeaf, common_support

_WeightedLeaves = list[tuple[float, SingleLeaf]]
"""Disjoint leaves, each with the logarithm of its weight. The weights need not add up to 1."""

_LISTED_VALUES = 10_000
"""A product of counts that has at most so many values is written value by value."""


def product_of(first: SingleLeaf, second: SingleLeaf, name: str) -> _WeightedLeaves:
    """`name` is their variable's. A point mass is multiplied by the other leaf's density there."""
    if first.domain.is_finite:
        return _listed(first, first.log_table + second.log_table)
    for point, other in ((first, second), (second, first)):
        if point.name == "Indicator":
            log = float(other.log_density(point.numbers[0])[0])
            return [(log, point)] if log > -math.inf else []
    overlap = common_support(first, second)
    if not overlap:
        return []
    low, high = overlap[0][0], overlap[-1][1]
    if first.is_flat and second.is_flat:
        return _histogram(first, second, overlap)
    if first.is_flat or second.is_flat:
        flat, other = (first, second) if first.is_flat else (second, first)
        lows, highs = np.transpose(overlap)
        logs = (flat.log_density(lows) + other.log_mass(lows, highs)).tolist()
        return _valid([(log, other.truncated(*ends)) for log, ends in zip(logs, overlap, strict=True)], name)
    if shape := _same_family(first, second) or _same_family(second, first):
        ((_, leaf),) = _valid(
            [(0.0, SingleLeaf.of(shape[0], first.domain, **shape[1]).truncated(low, high))], name
        )
        cell = leaf.quantiles(0.5)  # The product is this leaf times a constant, which any cell shows.
        return [
            (float((first.log_density(cell) + second.log_density(cell) - leaf.log_density(cell))[0]), leaf)
        ]
    if first.domain.is_whole and high - low <= _LISTED_VALUES:
        cells = np.arange(low, high)
        logs = (first.log_density(cells) + second.log_density(cells)).tolist()
        values = zip(logs, cells.tolist(), strict=True)
        return [
            (log, SingleLeaf("Indicator", first.domain, (cell,))) for log, cell in values if log > -math.inf
        ]
    raise NotTractable(
        f"`multiply` needs leaves that multiply to leaves, but over `{name}` a {first.name} meets a "
        f"{second.name}, and no family holds their product"
    )


def _valid(mixture: _WeightedLeaves, name: str) -> _WeightedLeaves:
    for _, leaf in mixture:
        if not leaf.is_valid():
            raise NotTractable(f"a product over `{name}` is a {leaf.name} whose parameters are out of range")
    return mixture


def _listed(like: SingleLeaf, logs: Any) -> _WeightedLeaves:
    domain, total = like.domain, float(np.logaddexp.reduce(logs))
    possible = np.flatnonzero(logs > -np.inf)
    if len(possible) < 2:
        return [(total, SingleLeaf("Indicator", domain, (float(domain.cells[at]),))) for at in possible]
    return [(total, SingleLeaf.of("Categorical", domain, p=np.exp(logs - total)))]


def _histogram(first: SingleLeaf, second: SingleLeaf, overlap: list[Interval]) -> _WeightedLeaves:
    edges = np.unique(overlap)
    logs = first.log_density(edges[:-1]) + second.log_density(edges[:-1]) + np.log(np.diff(edges))
    total = float(np.logaddexp.reduce(logs))
    if len(logs) == 1:
        return [(total, SingleLeaf.of("Uniform", first.domain, low=edges[0], high=edges[1]))]
    return [(total, SingleLeaf.of("Histogram", first.domain, edges=edges, p=np.exp(logs - total)))]


def _same_family(first: SingleLeaf, second: SingleLeaf) -> tuple[str, dict[str, float]] | None:
    """The family and arguments that the product is proportional to, before any truncation."""
    is_real = first.domain.kind == "real"
    match first.shape, second.shape:
        case ("Normal", mean, sd), ("Normal", other_mean, other_sd) if is_real:
            mean, sd = _normal_product(mean, sd, other_mean, other_sd)
            return "Normal", {"mean": mean, "sd": sd}
        case ("LogNormal", mu, sigma), ("LogNormal", other_mu, other_sigma) if is_real:
            mu, sigma = _normal_product(mu, sigma, other_mu, other_sigma)
            return "LogNormal", {"mu": mu - sigma * sigma, "sigma": sigma}  # The second 1 / x moves it down.
        case ("Normal", mean, sd), ("Gamma", 1.0, rate) if is_real:
            return "Normal", {"mean": mean - rate * sd * sd, "sd": sd}
        case ("Gamma", 1.0, rate), ("Gamma", 1.0, other_rate) if is_real:
            return "Exponential", {"rate": rate + other_rate}
        case ("Gamma", shape, rate), ("Gamma", other_shape, other_rate) if (
            is_real and shape + other_shape > 1
        ):
            return "Gamma", {"shape": shape + other_shape - 1, "rate": rate + other_rate}
        case ("Beta", a, b, loc, scale), ("Beta", c, d, *place) if (
            is_real and place == [loc, scale] and min(a + c, b + d) > 1
        ):
            return "Beta", {"a": a + c - 1, "b": b + d - 1, "loc": loc, "scale": scale}
        case ("NegativeBinomial", n, p, start), ("NegativeBinomial", 1.0, q, _):
            chance = {"p": p + q - p * q, "start": start}
            return ("Geometric", chance) if n == 1 else ("NegativeBinomial", {"n": n} | chance)
        case ("Poisson", rate, start), ("NegativeBinomial", 1.0, q, _) if q < 1:
            return "Poisson", {"rate": rate * (1 - q), "start": start}
    return None


def _normal_product(mean: float, sd: float, other_mean: float, other_sd: float) -> tuple[float, float]:
    """The centre and width of the product of two Gaussian curves. No square can overflow here."""
    both = math.hypot(sd, other_sd)
    return mean * (other_sd / both) ** 2 + other_mean * (sd / both) ** 2, sd * (other_sd / both)
