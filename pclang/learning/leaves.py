"""Leaves for a numeric column, from the moments of some of its rows. Each leaf has its rows' mean."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaln, log_ndtr, ndtr

from pclang.circuit import Builder, Domain
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families.special.elementary import LOG_SQRT_2PI
from pclang.learning.data.numeric import NumericColumn
from pclang.learning.nodes import leaves_of, rounded, rounded_probabilities

EVIDENCE = 2.0
"""The nats by which a family must beat the plain choice, Normal or Poisson."""
MOST_SHAPE = 1e7
LEAST_SD = 1e-290
MOST_SPILL = 1e-3
"""The mass that a leaf may have beyond its column's limits."""


class LeafMoments(NamedTuple):
    """For each leaf, of the cells that are not atoms. Those of the logarithm serve a positive column."""

    rows: Floats
    mean: Floats
    sd: Floats
    log_mean: Floats
    log_variance: Floats


def add_values(builder: Builder, column: int, domain: Domain, values: Floats) -> Ints:
    """`[X = value]` for each of the values."""
    variables = np.full(len(values), column)
    if domain.step and domain.recording:
        low, high = domain.recording.edge(values), domain.recording.edge(values, after=True)
        return leaves_of(
            builder, "Uniform", variables, low=low, high=np.maximum(high, np.nextafter(low, np.inf))
        )
    return leaves_of(builder, "Indicator", variables, value=values)


def add_atoms(builder: Builder, column: int, numeric: NumericColumn, nodes: Ints, shares: Floats) -> Ints:
    """For each of `nodes`, its mixture with the column's atoms. Its own share is the last in its row."""
    if not len(numeric.atoms):
        return nodes
    atoms = add_values(builder, column, numeric.domain, np.tile(numeric.atoms, len(nodes)))
    return builder.sums(np.column_stack([atoms.reshape(len(nodes), -1), nodes]), shares)


def add_densities(builder: Builder, column: int, numeric: NumericColumn, moments: LeafMoments) -> Ints:
    """Normal, LogNormal or Gamma, whichever gives the rows the highest mean log density."""
    rows, mean, sd, log_mean, log_variance = moments
    sd = np.maximum(sd, LEAST_SD)
    if numeric.domain.is_whole:  # Rounding adds this variance back.
        sd = np.sqrt(np.maximum(sd**2 - 1 / 12, 0.1))
    with np.errstate(all="ignore"):
        choices = [_normals(numeric, mean, sd)]
        if numeric.is_positive:
            choices += _skewed(numeric, mean, sd, log_mean, log_variance)
    fits = np.nan_to_num([fit for _, _, fit in choices], nan=-np.inf, neginf=-np.inf)
    # Near a Normal the three agree, and noise would decide between them.
    fits[0] = np.where(sd > 0.15 * mean, fits[0] + EVIDENCE / (rows + 1e-6), np.inf)
    best, nodes = fits.argmax(axis=0), np.empty(len(mean), dtype=np.int64)
    for choice, (name, arguments, _) in enumerate(choices):
        chosen = best == choice
        given = {key: numbers[chosen] for key, numbers in arguments.items()}
        nodes[chosen] = leaves_of(builder, name, np.full(chosen.sum(), column), **given)
    return nodes


_Choice = tuple[str, dict[str, Floats], Floats]
"""A family, its arguments for each leaf, and the mean log density of the leaf's rows."""


def _normals(numeric: NumericColumn, mean: Floats, sd: Floats) -> _Choice:
    """A Normal that would spill past a limit is cut off there, and moved so that it keeps its mean."""
    low, high = numeric.limits
    is_cut = ndtr((low - mean) / sd) + ndtr((mean - high) / sd) > MOST_SPILL
    is_cut &= (mean - low > sd / 100) & (high - mean > sd / 100)
    shift, width, log_kept = np.zeros(len(mean)), np.ones(len(mean)), np.zeros(len(mean))
    if is_cut.any():
        shift[is_cut], width[is_cut], log_kept[is_cut] = _match_moments(
            ((low - mean) / sd)[is_cut], ((high - mean) / sd)[is_cut]
        )
    whole = 0.5 * numeric.domain.is_whole  # On whole numbers, `low` is a value and not the edge below it.
    arguments = {
        "mean": rounded(mean + shift * sd, sd),
        "sd": rounded(width * sd),
        "low": np.where(is_cut, float(f"{low + whole:.15g}"), -np.inf),
        "high": np.where(is_cut, float(f"{high + whole:.15g}"), np.inf),
    }
    return (
        "Normal",
        arguments,
        -np.log(width * sd) - LOG_SQRT_2PI - (1 + shift**2) / (2 * width**2) - log_kept,
    )


def _match_moments(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The Normal that has mean 0 and about variance 1 between these limits, and its log mass there."""
    mean, sd = np.zeros(len(low)), np.ones(len(low))
    most_sd = np.minimum(3.0, 30 * np.minimum(-low, high))  # Keeps the centre within 30 sd of the limit.
    for turn in range(40):
        sd = np.minimum(sd, most_sd)
        ends = np.clip((np.array([low, high]) - mean) / sd, -1e3, 1e3)
        near, far = np.where(ends.sum(axis=0) > 0, -ends, ends[::-1])
        log_kept = log_ndtr(near) + np.log1p(-np.exp(log_ndtr(far) - log_ndtr(near)))
        heights = np.exp(-(ends**2) / 2 - LOG_SQRT_2PI - log_kept)
        offset = heights[0] - heights[1]
        variance = np.maximum(1 + ends[0] * heights[0] - ends[1] * heights[1] - offset**2, 1e-5)
        mean -= (mean + sd * offset) / variance
        if turn < 24 and turn % 2:
            sd = np.sqrt(sd / np.sqrt(variance))
    return mean, sd, log_kept


def _skewed(
    numeric: NumericColumn, mean: Floats, sd: Floats, log_mean: Floats, log_variance: Floats
) -> list[_Choice]:
    # Where the cells are far smaller than the column's centre, only their logarithms have kept any digits.
    mean = np.where(
        mean > 1e-9 * numeric.center, mean, np.exp(log_mean + log_variance / 2).clip(0, 1e-9 * numeric.center)
    )
    mean = np.maximum(mean, np.exp(log_mean))
    gap = np.log(mean) - log_mean
    # The likeliest LogNormal among those that have this mean.
    sigma = rounded(np.clip(np.sqrt(2 * np.expm1(np.log1p(log_variance + gap**2) / 2)), 1e-5, 30))
    mu = np.maximum(np.log(mean) - sigma**2 / 2, -700)
    lognormal = (
        -np.log(sigma) - log_mean - LOG_SQRT_2PI - (log_variance + (log_mean - mu) ** 2) / (2 * sigma**2)
    )
    # Below shape 1 a Gamma's density has no bound, and so no mode.
    shape = rounded(np.clip(mean / sd, 1, MOST_SHAPE**0.5) ** 2)
    gamma = shape * (np.log(shape) - gap - 1) - log_mean - gammaln(shape)
    # Below a limit of half a step, a sample is recorded as 0 or as the step, and that does no harm.
    low, high = numeric.limits[0] * (numeric.limits[0] > numeric.step), numeric.limits[1]
    lognormal[ndtr((np.log(low) - mu) / sigma) + ndtr((mu - np.log(high)) / sigma) > MOST_SPILL] = -np.inf
    inside = gammainc(shape, high * shape / mean) - gammainc(shape, max(low, 0) * shape / mean)
    gamma[inside < 1 - MOST_SPILL] = -np.inf
    return [
        ("LogNormal", {"mu": rounded(mu, np.minimum(sigma, 1)), "sigma": sigma}, lognormal),
        ("Gamma", {"shape": shape, "rate": rounded(shape / np.maximum(mean, LEAST_SD))}, gamma),
    ]


def add_counts(builder: Builder, column: int, moments: LeafMoments) -> Ints:
    """Poisson, unless the counts are clearly more or less spread out than it allows."""
    rows, variance = moments.rows, moments.sd**2
    mean, variables = np.maximum(moments.mean, 0.5 / (rows + 1)), np.full(len(rows), column)
    dispersion = variance / mean
    is_clear = rows * (dispersion - 1 - np.log(dispersion)) / 2 > EVIDENCE
    wide, narrow = is_clear & (dispersion > 1), is_clear & (dispersion < 1)
    nodes = np.empty(len(variables), dtype=np.int64)
    rate = rounded(mean, np.minimum(mean, np.sqrt(mean)))
    nodes[~is_clear] = leaves_of(builder, "Poisson", variables[~is_clear], rate=rate[~is_clear])

    n = rounded(np.clip(mean[wide] / (dispersion[wide] - 1), 1e-3, MOST_SHAPE))
    p = rounded_probabilities(n / (n + mean[wide]))
    nodes[wide] = leaves_of(builder, "NegativeBinomial", variables[wide], n=n, p=p)
    # A Binomial ends at n, so n keeps well clear of the values seen.
    least = (mean + 4 * np.sqrt(variance))[narrow]
    n = np.ceil(np.clip(mean[narrow] / (1 - dispersion[narrow]), least, 1e10))
    p = rounded(mean[narrow] / n, np.sqrt(variance[narrow]) / n)
    nodes[narrow] = leaves_of(builder, "Binomial", variables[narrow], n=n, p=p)
    return nodes


def add_flat(builder: Builder, column: int, domain: Domain, low: Floats, high: Floats) -> Ints:
    """An even spread between each pair of edges, which on whole numbers lie halfway between two values."""
    if domain.is_whole:
        low, high = np.ceil(low), np.ceil(high)
    return leaves_of(builder, "Uniform", np.full(len(low), column), low=low, high=high)
