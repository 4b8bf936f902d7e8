"""The columns in which some rows no longer fit a model.

The rows are compared with a baseline, drawn from the model or known to be good. A column's values get
Pearson's χ², and their fit to the rest of their rows gets Fisher's exact test. The bins are cut from both
samples together, so each test is calibrated whatever the column's distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import chi2, hypergeom

from pclang import tables
from pclang.circuit import Variable
from pclang.circuit.arrays import Floats, Ints
from pclang.drawing.contrasts import is_ordered, spell_cell
from pclang.runtime.alarms import cell_scores
from pclang.runtime.engine import Engine

_BINS = 10
_LEAST_EXPECTED = 10  # Rows of the smaller sample in a bin. With fewer, χ²'s far tail would be too thin.


@dataclass(frozen=True)
class ColumnDrift:
    column: str
    drifted: bool
    test: Literal["values", "dependence"]
    """The one with more evidence: of the column's own values, or of how they go with the rest of the row."""
    p_value: float
    """Adjusted for the number of tests in the report."""
    shift: float
    """The share of the rows that would have to move to another bin, to match the baseline, beyond chance."""
    detail: str


class _TestResult(NamedTuple):
    p_value: float = 1.0
    shift: float = 0.0


def find_drift(
    engine: Engine, cells: Floats, baseline: Floats, *, is_drawn: bool, alpha: float, min_shift: float
) -> list[ColumnDrift]:
    """With rows like the baseline's, the chance that any column counts as drifted is at most `alpha`."""
    variables = engine.circuit.variables
    cells, baseline = (np.where(tables.outside(each, variables), np.inf, each) for each in (cells, baseline))
    tests = len(variables) * (1 if len(variables) == 1 else 2)

    def has_drifted(result: _TestResult) -> bool:
        return result.p_value * tests <= alpha and result.shift >= min_shift

    by_values = [
        _compare_values(cells[:, column], baseline[:, column], is_ordered(variable.domain), is_drawn)
        for column, variable in enumerate(variables)
    ]
    # A column that has moved is summed out, or it would make those that depend on it look wrong too.
    has_moved = np.array(list(map(has_drifted, by_values)))
    own, usual = (
        _cell_log_probs(engine, np.where(has_moved | np.isinf(each), np.nan, each))
        for each in (cells, baseline)
    )
    found = []
    for column, (variable, values) in enumerate(zip(variables, by_values, strict=True)):
        fit = _compare_fits(own[:, column], usual[:, column]) if len(variables) > 1 else _TestResult()
        result = max(values, fit, key=lambda each: (has_drifted(each), -each.p_value))
        detail = _change(cells[:, column], baseline[:, column], variable)
        if result is not values:
            detail = "its values fit the rest of their rows worse"
        test: Literal["values", "dependence"] = "values" if result is values else "dependence"
        p_value = min(1.0, result.p_value * tests)
        found.append(ColumnDrift(variable.name, has_drifted(result), test, p_value, result.shift, detail))
    return found


def _cell_log_probs(engine: Engine, cells: Floats) -> Floats:
    """log p(cell | the rest of its row), with NaN for a gap. Rounding makes equal probabilities tie."""
    return np.where(np.isnan(cells), np.nan, cell_scores(engine, cells).round(9))


def _compare_fits(own: Floats, usual: Floats) -> _TestResult:
    """Whether too many of the worst tenth are `own`. Too few is no drift: smoothing makes a model modest."""
    own, usual = own[~np.isnan(own)], usual[~np.isnan(usual)]
    if not len(own) or not len(usual):
        return _TestResult()
    bound = np.quantile(np.concatenate([own, usual]), 1 / _BINS, method="lower")
    ours, theirs = int((own <= bound).sum()), int((usual <= bound).sum())
    p_value = hypergeom.sf(ours - 1, len(own) + len(usual), ours + theirs, len(own))
    return _TestResult(float(p_value), max(0.0, ours / len(own) - theirs / len(usual)))


def _compare_values(own: Floats, usual: Floats, has_order: bool, is_drawn: bool) -> _TestResult:
    """+inf stands for a value outside the domain, which a model never draws."""
    own, usual = own[~np.isnan(own)], usual[~np.isnan(usual)]
    fewer = min(len(own), len(usual))
    if not fewer:
        return _TestResult()
    pooled = np.concatenate([own, usual])
    least = _LEAST_EXPECTED * len(pooled) / fewer
    bins = _ranges(pooled, max(least, len(pooled) / _BINS)) if has_order else _states(pooled, least)
    counts = np.array([np.bincount(part, minlength=bins.max() + 1) for part in np.split(bins, [len(own)])])
    counts = counts[:, counts.any(axis=0)]
    shares = counts.sum(axis=0) / len(pooled)
    chance = np.sqrt(2 / np.pi * shares * (1 - shares) * (1 / len(own) + 1 / len(usual)))
    shift = max(0.0, float((abs(counts[0] / len(own) - counts[1] / len(usual)) - chance).sum() / 2))
    if is_drawn and (own == np.inf).any():
        return _TestResult(0.0, max(shift, float((own == np.inf).mean())))
    if counts.shape[1] < 2:
        return _TestResult()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(pooled)
    statistic = ((counts - expected) ** 2 / expected).sum()
    return _TestResult(float(chi2.sf(statistic, counts.shape[1] - 1)), shift)


def _ranges(pooled: Floats, least: float) -> Ints:
    """Each value's bin, among bins of neighbouring values that each hold `least` or more."""
    _, numbers, counts = np.unique(pooled, return_inverse=True, return_counts=True)
    running, ends, taken = np.cumsum(counts), [], 0
    while (end := int(np.searchsorted(running, taken + int(least)))) < len(running):
        ends.append(end)
        taken = running[end]
    return np.searchsorted(ends[:-1], numbers)


def _states(pooled: Floats, least: float) -> Ints:
    """A bin for each common state, and one for the rare ones together, if that is large enough."""
    _, numbers, counts = np.unique(pooled, return_inverse=True, return_counts=True)
    order = np.argsort(counts, kind="stable")
    merged = max(int((counts < least).sum()), int(np.searchsorted(np.cumsum(counts[order]), least)) + 1)
    return np.asarray(np.maximum(np.argsort(order) - merged + 1, 0)[numbers])


def _change(own: Floats, usual: Floats, variable: Variable) -> str:
    """The plainest difference between a column's values and the baseline's, in words."""
    domain, own, usual = variable.domain, own[~np.isnan(own)], usual[~np.isnan(usual)]
    strange = (own == np.inf).sum()
    words = [f"{strange:,} of {len(own):,} values are outside its domain"] if strange else []
    own, usual = own[np.isfinite(own)], usual[np.isfinite(usual)]
    if not len(own) or not len(usual):
        return "; ".join(words) or "it has no values"
    if is_ordered(domain) and len(np.unique(usual)) > 5:
        here, there = (
            _summary(np.quantile(each, [0.1, 0.5, 0.9], method="nearest"), variable) for each in (own, usual)
        )
        return "; ".join([*words, f"{here} against {there}"])
    values, (now, before) = value_shares(own, usual)
    state = int(abs(now - before).argmax())
    return "; ".join(
        [*words, f"{spell_cell(values[state], domain)} is {now[state]:.1%} against {before[state]:.1%}"]
    )


def value_shares(*samples: Floats) -> tuple[Floats, Floats]:
    """The values that any of the samples has, and samples × values of their shares."""
    values = np.unique(np.concatenate(samples))
    counts = np.array([np.bincount(np.searchsorted(values, each), minlength=len(values)) for each in samples])
    return values, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _summary(deciles: Sequence[float] | Floats, variable: Variable) -> str:
    low, median, high = (spell_cell(cell, variable.domain) for cell in deciles)
    return f"median {median} (80% from {low} to {high})"
