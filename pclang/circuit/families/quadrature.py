"""Adaptive Gauss rules for the moments and entropies that have no stable closed form, many leaves at a time.

A leaf's distribution is given around an *anchor*, near which its weight is greatest. All is kept in logs.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats, Ints

_POINTS = 12
_ROUNDS = 16
_NEGLIGIBLE = 45.0
_LEAVES_AT_ONCE = 2000

LeafFunction = Callable[[Ints, Floats], Floats]
"""A function of the positions of some leaves, and of offsets from their anchors."""


class Integral(NamedTuple):
    log_weight: LeafFunction
    """Up to a constant for each leaf. It must fall away on each side of the anchor."""
    log_distance: LeafFunction
    """The log of the distance from the anchor's cell to the cell at an offset."""
    before: Floats
    after: Floats
    """The offsets run over [-before, after)."""
    order: Floats
    """The highest moment wanted of each leaf: 0, 1 or 2."""
    whole: bool
    """Whether this is a sum over whole offsets, and not an integral."""


class _Panels(NamedTuple):
    leaf: Ints
    start: Floats
    stop: Floats


class _PanelPoints(NamedTuple):
    """A row for each panel."""

    leaf: Ints
    offset: Floats
    log_weight: Floats
    log_distance: Floats


def _gauss_rule(sizes: Floats) -> tuple[Floats, Floats]:
    """Offsets from the centre, as shares of the length, and weights, to average over so many even points.

    An infinite size gives Gauss-Legendre. This is Golub-Welsch on the discrete Chebyshev polynomials.
    """
    distinct, inverse = np.unique(sizes, return_inverse=True)
    k = np.arange(1, _POINTS)
    jacobi = np.zeros((len(distinct), _POINTS, _POINTS))
    jacobi[:, k, k - 1] = k / 2 * np.sqrt(np.maximum(1 - (k / distinct[:, None]) ** 2, 0) / (4 * k * k - 1))
    nodes, vectors = np.linalg.eigh(jacobi)
    weights = vectors[:, 0] ** 2
    return nodes[inverse], np.where(weights > 1e-20, weights, 0.0)[inverse]


def _points(integral: Integral, panels: _Panels) -> _PanelPoints:
    leaf, length = panels.leaf[:, None], (panels.stop - panels.start)[:, None]
    nodes, weights = _gauss_rule(np.maximum(length[:, 0], 1) if integral.whole else np.array([np.inf]))
    offset = panels.start[:, None] + (length - integral.whole) / 2 + nodes * length
    if integral.whole:
        offset = np.where(length <= _POINTS, np.round(offset), offset)
    log_weight = integral.log_weight(leaf, offset) + np.log(weights) + np.log(length)
    return _PanelPoints(panels.leaf, offset, log_weight, integral.log_distance(leaf, offset))


def _integrands(integral: Integral, leaf: Ints, log_weight: Floats, log_distance: Floats) -> Floats:
    """Those of the moments 0, 1 and 2. Above a leaf's order, the highest that it has stands in."""
    powers = (np.minimum(integral.order[leaf], power) for power in range(3))
    return np.stack([log_weight + np.where(power > 0, power * log_distance, 0.0) for power in powers])


def _outward_panels(integral: Integral, leaf: Ints, direction: float) -> Iterator[_Panels]:
    """Panels that double in length, until the end or until nothing further out counts."""
    limit = (integral.after if direction > 0 else integral.before)[leaf]
    leaf, limit = leaf[limit > 0], limit[limit > 0]
    near, far = np.zeros(len(leaf)), np.minimum(limit, 1.0)
    if not integral.whole:
        top = integral.log_weight(leaf, near)
        while (steep := (integral.log_weight(leaf, direction * far) < top - 4) & (far > 1e-300)).any():
            far = np.where(steep, far / 4, far)
    best = np.full((3, len(leaf)), -np.inf)
    while len(leaf):
        yield _Panels(leaf, near, far) if direction > 0 else _Panels(leaf, -far, -near)
        edge = direction * far
        here = _integrands(integral, leaf, integral.log_weight(leaf, edge), integral.log_distance(leaf, edge))
        best = np.maximum(best, here + np.log(far))
        going = (far < limit) & (here + np.log(far) > best - _NEGLIGIBLE).any(axis=0)
        leaf, limit, best, near = leaf[going], limit[going], best[:, going], far[going]
        far = np.minimum(2 * near, limit)
        # A count's formula has a singularity just past 0, so panels shrink towards an end.
        if integral.whole:
            far = np.minimum(far, near + np.maximum(np.floor((limit - near) / 2), _POINTS))


def _log_sum(logs: Floats) -> Floats:
    top = np.nan_to_num(logs.max(axis=-1), neginf=0.0)
    return np.asarray(top + np.log(np.exp(logs - top[..., None]).sum(axis=-1)))


def _log_totals(leaf: Ints, logs: Floats, size: int) -> Floats:
    totals = np.full(size, -np.inf)
    np.logaddexp.at(totals, leaf, logs)
    return totals


def _converged_points(integral: Integral, first: int, size: int) -> Iterator[_PanelPoints]:
    """Halve each panel until that changes none of its leaf's totals."""

    def estimates(points: _PanelPoints) -> Floats:
        return _log_sum(_integrands(integral, points.leaf[:, None], points.log_weight, points.log_distance))

    def totals(leaf: Ints, logs: Floats) -> Floats:
        return np.stack([_log_totals(leaf - first, row, size) for row in logs])

    leaves = np.arange(first, first + size)
    outward = [*_outward_panels(integral, leaves, 1.0), *_outward_panels(integral, leaves, -1.0)]
    if not outward:
        return
    panels = _Panels(*map(np.concatenate, zip(*outward, strict=True)))
    coarse = estimates(_points(integral, panels))
    settled = np.full((3, size), -np.inf)
    for depth in range(_ROUNDS):
        leaf, start, stop = panels
        middle = np.floor((start + stop) / 2) if integral.whole else (start + stop) / 2
        halves = _Panels(np.tile(leaf, 2), np.concatenate([start, middle]), np.concatenate([middle, stop]))
        points = _points(integral, halves)
        parts = estimates(points)
        fine = np.logaddexp(*np.split(parts, 2, axis=1))
        total = np.logaddexp(settled, totals(leaf, fine))[:, leaf - first]
        # The halves are far better than the difference says. The bar drops, so that rounding cannot hold us.
        differs = (np.abs(np.exp(fine - total) - np.exp(coarse - total)) > 1e-12 * 3.0**depth).any(axis=0)
        again = np.tile(differs & (depth < _ROUNDS - 1), 2)
        yield _PanelPoints(*(field[~again] for field in points))
        if not again.any():
            return
        settled = np.logaddexp(settled, totals(halves.leaf[~again], parts[:, ~again]))
        panels, coarse = _Panels(*(field[again] for field in halves)), parts[:, again]


def _batches(integral: Integral) -> Iterator[tuple[slice, _PanelPoints]]:
    """Runs of leaves, and their points, whose weights add up to 1 for each leaf."""
    for first in range(0, len(integral.order), _LEAVES_AT_ONCE):
        size = min(_LEAVES_AT_ONCE, len(integral.order) - first)
        if found := list(_converged_points(integral, first, size)):
            points = _PanelPoints(*map(np.concatenate, zip(*found, strict=True)))
            totals = _log_totals(points.leaf - first, _log_sum(points.log_weight), size)
            log_weight = points.log_weight - totals[points.leaf - first, None]
            yield slice(first, first + size), points._replace(log_weight=log_weight)


def shift_and_variance(integral: Integral) -> tuple[Floats, Floats]:
    """Each leaf's mean less its anchor's cell, and its variance. NaN above its order, or with no mass."""
    logs = np.full((3, len(integral.order)), -np.inf)
    found = np.zeros(len(integral.order), dtype=np.bool_)
    for run, (leaf, offset, log_weight, log_distance) in _batches(integral):
        first = log_weight + log_distance
        terms = (
            np.where(offset > 0, first, -np.inf),
            np.where(offset < 0, first, -np.inf),
            first + log_distance,
        )
        logs[:, run] = [_log_totals(leaf - run.start, _log_sum(term), run.stop - run.start) for term in terms]
        found[leaf[(log_weight > -np.inf).any(axis=1)]] = True
    rightward, leftward, square = logs
    shift = np.exp(rightward) - np.exp(leftward)
    relative_shift = np.exp(rightward - square / 2) - np.exp(leftward - square / 2)
    variance = np.where(square > -np.inf, np.exp(square + np.log1p(-(relative_shift**2))), 0.0)
    order = np.where(found, integral.order, 0)
    return np.where(order >= 1, shift, np.nan), np.where(order >= 2, variance, np.nan)


def expectation(integral: Integral, f: LeafFunction) -> Floats:
    """Each leaf's mean of f, which may grow only as the log of the weight does."""
    means = np.full(len(integral.order), np.nan)
    for run, (leaf, offset, log_weight, _) in _batches(integral):
        weight = np.exp(log_weight)
        terms = np.where(weight > 0, weight * f(leaf[:, None], offset), 0.0)
        means[run] = np.bincount(leaf - run.start, terms.sum(axis=1), minlength=run.stop - run.start)
    return means
