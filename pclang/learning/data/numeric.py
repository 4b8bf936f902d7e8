"""What a whole numeric column says about how to model it. Every method starts from this description.

A column has up to three parts:

    atoms       single values that are far more common than their neighbours: a 0, a price point, a code
    wild cells  the few that lie so far out that one of them would move any mean that it leaked into
    the rest    which densities describe
"""

import math
from dataclasses import dataclass

import numpy as np

from pclang.circuit import Domain
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.learning.data.resolution import MOST_CODES, is_common

BINS = 128
FEW_VALUES = 16
"""With no more distinct values than this, each one that repeats is an atom."""
MOST_ATOMS = 12
"""A column may have more only if they cover nearly all its cells."""
_MOST_LEVERAGE = 20


@dataclass(frozen=True)
class NumericColumn:
    domain: Domain
    step: float
    """1 for whole numbers, and 0 if the column has none."""
    atoms: Floats
    fences: tuple[float, float]
    """A cell outside these is wild."""
    most_leak: float
    """The probability that smoothing may move from one group of rows to another without moving its mean."""
    limits: tuple[float, float]
    """Where densities are cut off, to keep within the column's bounds."""
    center: float
    scale: float
    """Moments are taken of `(x - center) / scale`, which neither overflows nor cancels."""
    is_positive: bool
    """Moments are also taken of `log(x / center)`."""
    mean: float
    sd: float
    least_sd: float
    """No density is narrower. This, `mean` and `sd` are in units of `scale`."""
    edges: Floats
    """The least value in each of the bins, which hold about equally many rows."""
    positions: Floats
    """Where each bin lies on the axis along which rows are clustered."""
    blur: float
    """The least variance of a cluster on that axis."""

    def is_wild(self, cells: Floats) -> Bools:
        return np.asarray((cells < self.fences[0]) | (cells > self.fences[1]))


def describe(cells: Floats, domain: Domain) -> NumericColumn:
    """`cells` are the observed ones, already rounded to the domain's step."""
    step = 1.0 if domain.is_whole else domain.step or 0.0
    values, counts = np.unique(cells, return_counts=True)
    is_nonnegative = values[0] >= 0
    fences = (-math.inf, math.inf) if domain.is_code else _fences(values, counts)
    is_tame = (values >= fences[0]) & (values <= fences[1])
    values, counts = values[is_tame], counts[is_tame]
    is_atom = _find_atoms(values, counts, domain, step)
    atoms = values[is_atom] + 0.0  # Makes -0.0 plain zero.
    resolution = _resolution(values, step)
    most_leak = (
        math.inf if domain.is_code else leak_limit(cells[(cells >= values[0]) & (cells <= values[-1])])
    )
    if not is_atom.all():
        values, counts = values[~is_atom], counts[~is_atom]

    below = np.cumsum(counts) - counts
    total = int(counts.sum())
    low, center, high = _quantiles(values, counts, [0.25, 0.5, 0.75])
    scale = float(max(values[-1] - center, center - values[0], resolution))
    scaled = (values - center) / scale
    mean, variance = _moments(scaled, counts)
    # At 0.4 of the resolution, a Normal's peak gives a recorded value probability 1.
    least_sd = max(0.4 * resolution / scale, 1e-3 * (high - low) / scale * (most_leak == math.inf), 1e-100)

    is_positive = bool(is_nonnegative and values[0] > 1e-150 * values[-1] > 0)
    axis = np.log1p(values) if domain.kind == "count" and not is_positive else scaled
    if is_positive:
        logs = np.log(values) - np.log(center)
        log_mean, log_variance = _moments(logs, counts)
        if np.sqrt(log_variance) * np.exp(log_mean) * (center / scale) < 0.9 * np.sqrt(variance):
            axis = logs
    firsts = np.arange(len(values))
    if len(values) > BINS:
        firsts = np.flatnonzero(np.diff(below * BINS // total, prepend=-1))
    positions = np.add.reduceat(axis * counts, firsts) / np.add.reduceat(counts, firsts)
    return NumericColumn(
        domain=domain,
        step=step,
        atoms=atoms,
        fences=fences,
        most_leak=most_leak,
        limits=_limits(domain, step, values, atoms),
        center=float(center),
        scale=scale,
        is_positive=is_positive,
        mean=mean,
        sd=max(float(np.sqrt(variance)), least_sd),
        least_sd=least_sd,
        edges=values[firsts],
        positions=positions,
        blur=max((0.4 * _resolution(positions, 0.0)) ** 2, 1e-200),
    )


def leak_limit(cells: Floats) -> float:
    """The probability that moves the mean of the column's tightest group by about a tenth of a percent.

    It is infinite in an ordinary column, where no smoothing could move a mean by much.
    """
    cells = np.sort(cells[cells != 0])
    if len(cells) < 20:
        return math.inf
    width = len(cells) // 5
    start = int((cells[width:] / 2 - cells[:-width] / 2).argmin())
    low, high = cells[start], cells[start + width]
    size = max(5 * (high - low), abs(low), abs(high))
    leverage = float(np.abs(cells / size - low / size).mean())
    return max(0.001 / leverage, 1e-100) if leverage > _MOST_LEVERAGE else math.inf


def _fences(values: Floats, counts: Ints) -> tuple[float, float]:
    """Cells are wild beyond 20 times the distance that holds 99%, or beyond a wide gap that leaves 5% out."""
    (median,) = _quantiles(values, counts, [0.5])
    distances = np.abs(values - median)
    order = np.argsort(distances)[1:]
    distances, reached = distances[order], np.cumsum(counts[order])
    if not len(order) or reached[-1] < 20:
        return -math.inf, math.inf
    reach = 20 * distances[np.searchsorted(reached, 0.99 * reached[-1] - 1)]
    is_before_gap = (distances[1:] > 30 * distances[:-1]) & (reached[:-1] >= 0.95 * reached[-1] - 1)
    reach = min(reach, 20 * distances[:-1][is_before_gap].min(initial=np.inf))
    return float(median - reach), float(median + reach)


def _find_atoms(values: Floats, counts: Ints, domain: Domain, step: float) -> Bools:
    if domain.is_code:
        is_atom = np.ones(len(values), dtype=np.bool_)
    elif len(values) <= FEW_VALUES and counts.sum() >= 5 * len(values):
        is_atom = counts >= 2
    else:
        are_adjacent = np.diff(values) < 1.5 * step if step else True
        before, after = np.append(0, counts[:-1] * are_adjacent), np.append(counts[1:] * are_adjacent, 0)
        is_atom = is_common(counts) & (counts >= 5 * np.maximum(np.maximum(before, after), 1.5))
        if counts[is_atom].sum() < 0.9 * counts.sum():
            is_atom &= counts >= 5 * np.median(counts)
    if step and domain.kind == "real" and values[0] == 0:
        is_atom[0] = True  # So that the other cells have logarithms.
    is_whole_column = counts[is_atom].sum() >= 0.9 * counts.sum() and np.median(counts) >= 2
    most = MOST_CODES if is_whole_column else MOST_ATOMS
    common = np.flatnonzero(is_atom)
    is_atom[common[np.argsort(-counts[common], kind="stable")[most:]]] = False
    return is_atom


def _limits(domain: Domain, step: float, values: Floats, atoms: Floats) -> tuple[float, float]:
    """A bound that ordinary cells reach cuts nothing: what lies beyond it is recorded there."""
    low, high = (0.0 if domain.kind == "count" else domain.min), domain.max
    return (
        low + (step / 2 if low in atoms else -step / 2) if values[0] > low else -math.inf,
        high - (step / 2 if high in atoms else -step / 2) if values[-1] < high else math.inf,
    )


def _quantiles(values: Floats, counts: Ints, levels: list[float]) -> Floats:
    below = np.cumsum(counts) - counts
    return np.asarray(values[np.searchsorted(below, np.array(levels) * counts.sum(), "right") - 1])


def _resolution(values: Floats, step: float) -> float:
    """The usual gap between sorted, distinct values. A lone value has only its size to go by."""
    if len(values) == 1:
        return max(0.1 * abs(float(values[0])), step) or 1.0
    return float(np.quantile(np.diff(values), 0.5, method="lower"))


def _moments(values: Floats, counts: Ints) -> tuple[float, float]:
    mean = np.average(values, weights=counts)
    return float(mean), float(np.average((values - mean) ** 2, weights=counts))
