"""The domain of a column of numbers: its step, its bounds, and whether its numbers are codes.

Each test compares the column with itself, so a change of units changes the step and bounds in proportion.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import BOOL, CODE, COUNT, INTEGER, Domain
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.recording import WHOLE_FLOATS, Recording

LARGEST_COUNT = 1_000
"""Larger whole numbers are mostly measurements, such as grams or dollars."""
MOST_CODES = 100
FINER_CELLS = 0.05
"""The share of cells that may be finer than the step, as a baby's age is among ages in years."""
_MOST_STEPS = 1e12
_FLOAT32_STEPS = 4e6


def are_whole(numbers: NDArray[Any]) -> bool:
    return bool(np.all((numbers == np.floor(numbers)) & (np.abs(numbers) <= 2.0**53)))


def is_common(counts: Ints) -> Bools:
    """Which values repeat too often to be chance in a column of measurements."""
    return np.asarray(counts >= max(5, 0.005 * counts.sum()))


def number_domain(numbers: NDArray[Any]) -> Domain:
    """The domain for these observed numbers. Except for `bool`, it has room for others like them."""
    values, counts = np.unique(np.asarray(numbers, dtype=np.float64), return_counts=True)
    if not are_whole(values):
        return _recorded_domain(values, counts)
    low, high = float(values[0]), float(values[-1])
    if low >= 0 and high <= 1:
        return BOOL
    step = find_step(values, counts) or 1.0
    if _are_codes(values, counts, step):
        return CODE
    is_narrow = max(-low, high) <= LARGEST_COUNT or (high <= 10 * LARGEST_COUNT and high - low < 16)  # Years.
    if step == 1 and (is_narrow or max(-low, high) > WHOLE_FLOATS / 4):
        return COUNT if is_narrow and low >= 0 else INTEGER
    return _recorded_domain(values, counts, step)


def recorded_domain(numbers: NDArray[Any], step: float | None = None) -> Domain:
    """A `real` with the bounds that these numbers keep, and with their step unless one is given."""
    return _recorded_domain(*np.unique(np.asarray(numbers, dtype=np.float64), return_counts=True), step)


def _recorded_domain(values: Floats, counts: Ints, step: float | None = None) -> Domain:
    if not np.isfinite(values).all():
        return Domain("real")  # The reader names the cell.
    step = step or find_step(values, counts)
    recording = Recording.of(step)
    with np.errstate(over="ignore"):
        least, most = recording.record(values[[0, -1]]).tolist()
    low = -math.inf if least < 0 else step if step and least >= step else 0.0
    high = math.inf
    if most <= 0 and least < 0:
        high = 0.0
    elif least >= 0 and most <= 1 and (step or 0) < 1:
        high = float(recording.record(math.floor(1 / step + 1e-6) * step)) if step else 1.0
    if step and least < most:  # Many cells at an end show that the column stops there.
        low, high = np.where(is_common(counts)[[0, -1]], [least, most], [low, high]).tolist()
    return Domain("real", step=step, min=low + 0.0, max=high + 0.0 if low < high else math.inf)


def find_step(values: Floats, counts: Ints) -> float | None:
    """The largest step of which the sorted, distinct `values` are multiples.

    A column without one gets a fine step if it repeats some value, so that the value has a width.
    """
    is_exact = is_common(counts) | ((values == 0) & (values[0] == 0))
    step = _common_divisor(values, counts)
    # Digits that float32 would lose must not decide how wide a repeated value is.
    if is_exact.any() and (step is None or (step < 1 and np.median(np.abs(values)) > _FLOAT32_STEPS * step)):
        return _fine_step(values, counts, is_exact)
    return step


def _common_divisor(values: Floats, counts: Ints) -> float | None:
    is_whole = are_whole(values)
    is_sure = len(values) >= 6 or (not is_whole and counts.sum() >= 10 * len(values))
    if not values.any() or (is_whole and not is_sure):
        return 1.0
    with np.errstate(all="ignore"):
        is_single = not is_whole and bool((values.astype(np.float32) == values).all())
        is_heavy = counts >= max(5, FINER_CELLS * counts.sum())
        chosen = np.union1d(np.flatnonzero(is_heavy), np.arange(0, len(values), len(values) // 2000 + 1))
        values, weights, is_heavy = values[chosen], np.where(is_heavy, 0, counts)[chosen], is_heavy[chosen]
        for step in _candidate_steps(values, is_sure):
            steps = np.abs(values) / step
            slack = 0.0 if is_whole else np.minimum(steps * (2.5e-7 if is_single else 1e-11), 0.2)
            is_off = (np.abs(steps - np.rint(steps)) > slack) | (steps > _MOST_STEPS)
            most_off = FINER_CELLS * weights.sum() * is_sure
            if is_whole and step <= 1:
                break
            # A cell may lose its last digits, but few may lose them all.
            if not is_off[is_heavy].any() and weights @ (is_off * np.where(steps < 1, 4, 1)) <= most_off:
                return step
    return 1.0 if is_whole else None


def _candidate_steps(values: Floats, is_sure: bool) -> list[float]:
    """From the largest: round numbers, and the usual gap between values, for a column in converted units."""
    sizes = np.abs(values[values != 0])
    top = math.floor(math.log10(np.median(sizes)))
    leads = (5, 2.5, 2, 1) if is_sure else (1,)
    steps = [float(f"{lead}e{power}") for power in range(top + 1, max(top - 13, -290), -1) for lead in leads]
    gaps = np.diff(values)
    if is_sure and len(gaps := gaps[gaps > 1e-6 * np.median(sizes)]):
        gap = float(np.quantile(gaps, 0.05, method="lower"))
        if len(near := sizes[(sizes > gap / 2) & (sizes <= 1000 * gap)]):
            gap = float(np.median(near / np.rint(near / gap)))
        if not np.isclose(gap, steps, rtol=1e-4, atol=0).any():
            steps += [float(f"{gap:.6g}") * (1 + 1e-15), float(f"{gap:.15g}")]
    return [float(f"{step:.14g}") for step in sorted(steps, reverse=True)]


def _fine_step(values: Floats, counts: Ints, is_exact: Bools) -> float | None:
    """About the gap between close values, and such that the commonest values are multiples of it."""
    exact = values[is_exact][np.argsort(-counts[is_exact], kind="stable")][:8]
    largest = float(np.abs(exact).max())
    has_others = counts[~is_exact].sum() > FINER_CELLS * counts.sum() or not largest
    gap = float(np.quantile(np.diff(values), 0.25)) if has_others and len(values) > 1 else 0.0
    step = max(gap, 1e-5 * largest, 1e-30 * float(np.abs(values).max()), 1e-290)
    if not len(exact := exact[np.abs(exact) > step / 100]):
        return float(f"{step:.4g}")
    first = max(round(abs(exact[0]) / step), 1)
    steps = abs(exact[0]) / np.arange(first, 2 * first + 1)[:4096]
    errors = np.abs((exact / steps[:, None] + 0.5) % 1 - 0.5).max(axis=1)
    return float(steps[np.maximum(errors, 0.02).argmin()])


def _are_codes(values: Floats, counts: Ints, step: float) -> bool:
    """Few values, far apart, that nearly all repeat: statuses, or the months of a loan."""
    if not 2 <= len(values) <= MOST_CODES or counts.sum() < 5 * len(values):
        return False
    gaps = np.diff(values) / step
    if len(values) == 2:
        return bool(gaps[0] > 1)
    longest_run = np.diff(np.flatnonzero(np.concatenate([[True], gaps > 1, [True]]))).max()
    is_amount = len(values) > 16 and values[counts.argmax()] == 0  # Mostly nothing, as a capital gain is.
    are_scattered = gaps.sum() >= 4 * len(values) and 2 * longest_run <= len(values)
    return bool(
        are_scattered and (counts == 1).sum() <= len(values) / 10 + (len(values) > 5) and not is_amount
    )
