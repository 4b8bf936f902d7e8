"""The pairs of columns that say the most about each other, in the data and in the model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pclang.circuit import Variable
from pclang.circuit.arrays import Floats
from pclang.drawing.contrasts import is_ordered

_BINS = 8
_ROWS = 10_000
_MOST_COLUMNS = 200
_MOST_PAIRS = 8
_WEAKEST = 0.02


class Dependence(NamedTuple):
    first: int
    second: int
    in_data: float
    in_model: float


def strongest_dependences(cells: Floats, drawn: Floats, variables: Sequence[Variable]) -> list[Dependence]:
    """A pair's strength is the share of the simpler column's entropy that the other explains, in bins."""
    variables = variables[:_MOST_COLUMNS]
    samples = [each[:: -(-len(each) // _ROWS)] for each in (cells, drawn)]
    bins = [
        _binned(np.concatenate([each[:, at] for each in samples]), variable)
        for at, variable in enumerate(variables)
    ]
    in_data, in_model = map(_strengths, np.split(np.column_stack(bins), [len(samples[0])]))
    pairs = [
        Dependence(first, second, float(in_data[first, second]), float(in_model[first, second]))
        for first, second in np.argwhere(np.triu(np.maximum(in_data, in_model), 1) >= _WEAKEST).tolist()
    ]
    return sorted(pairs, key=lambda pair: -max(pair.in_data, pair.in_model))[:_MOST_PAIRS]


def _binned(cells: Floats, variable: Variable) -> Floats:
    """From 0 to `_BINS` - 1, and NaN for a gap."""
    values, numbers, counts = np.unique(cells, return_inverse=True, return_counts=True)
    counts = np.where(np.isfinite(values), counts, 0)
    if is_ordered(variable.domain) and np.count_nonzero(counts) > _BINS:
        bins = (np.cumsum(counts) - counts / 2) * _BINS // max(counts.sum(), 1)
    else:
        bins = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where(np.isfinite(cells), np.minimum(bins, _BINS - 1)[numbers], np.nan)


def _strengths(bins: Floats) -> Floats:
    width = bins.shape[1]
    marks = (bins[:, :, None] == np.arange(_BINS)).reshape(len(bins), -1).astype(np.float32)
    counts = (marks.T @ marks).reshape(width, _BINS, width, _BINS).transpose(0, 2, 1, 3).astype(np.float64)
    rows = np.maximum(counts.sum(axis=(2, 3)), 1)
    joint = counts / rows[:, :, None, None]
    first, second = joint.sum(axis=3), joint.sum(axis=2)
    entropies = entr(first).sum(axis=2), entr(second).sum(axis=2)
    # Independent columns show about this much in so many rows.
    chance = ((first > 0).sum(axis=2) - 1) * ((second > 0).sum(axis=2) - 1) / (2 * rows)
    information = entropies[0] + entropies[1] - entr(joint).sum(axis=(2, 3)) - chance
    return np.asarray(np.clip(information / np.maximum(np.minimum(*entropies), 0.05), 0, 1))
