"""Splitting rows in two, by EM on a mixture of two naive Bayes models.

A *feature* is one code of one column. A state has its own probability, the bins of a numeric column share
a Normal, and a missing cell counts for neither cluster. A row that could be either's is divided between
them, as EM divides it. EM runs on a subsample, which lists for each row only the features that are not
their column's most common.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.fitting.jit import kernel_part, lean_kernel
from pclang.learning.data.coding import BLUR, Codes

PRIOR_ROWS = 0.5
"""Each cluster is smoothed with this many rows' worth of all the rows."""
LEAST_SHARE = 0.03
"""A row goes wholly to one cluster if its share in the other is less."""
LEAST_DIVISIBLE_WEIGHT = 0.3
"""A lighter row is not divided again, but goes to one cluster by chance. So no row is in many slices."""
MOST_OVERLAP = 0.8
"""Clusters that overlap more than this would each be much like the whole, so the rows are cut sharply."""


class EmEffort(NamedTuple):
    rows: int
    """About how many rows EM looks at."""
    restarts: int
    trial_steps: int
    """EM steps for each restart."""
    final_steps: int
    """EM steps for the best restart."""


_Half = tuple[Ints, Floats, float]
"""Rows, their weights, and the total weight."""


_FIRST, _SECOND, _WHOLE = range(3)
"""The two clusters, and the whole subsample taken as one."""


class _CodeFeatures(NamedTuple):
    firsts: Ints
    """Each column's first feature."""
    modes: Ints
    """Each column's most common feature."""
    priors: Floats
    """Each feature's share of all the rows, not just the subsample."""
    counts: Floats
    """For `_FIRST`, `_SECOND` and `_WHOLE`: each feature's weight, but 0 for the modes."""
    logs: Floats
    """For those three: each feature's log-likelihood less its mode's. After a step of EM, `_FIRST` has the
    difference of the first two, which is the feature's log odds."""


class _Subsample(NamedTuple):
    rows: Ints
    weights: Floats
    starts: Ints
    features: NDArray[np.uint32]
    shares: Floats
    """Each row's share in the first cluster: for the best start so far, and for the one being tried."""


class RowSplitter:
    """Splits one slice after another. Its arrays are large enough for `most_rows` and for that `effort`."""

    def __init__(self, codes: Codes, most_rows: int, effort: EmEffort) -> None:
        self._codes, width, features = codes, len(codes.sizes), int(codes.sizes.sum()) + len(codes.sizes)
        firsts, modes = np.empty((2, width + 1), np.int64)
        self._features = _CodeFeatures(firsts, modes, np.empty(features), *np.empty((2, 3, features)))
        size = min(most_rows, 2 * effort.rows + 100) + 1
        self._sample = _Subsample(
            np.empty(size, np.int64),
            np.empty(size),
            np.empty(size, np.int64),
            np.empty(size * width, np.uint32),
            np.empty((2, size)),
        )
        self._rows, self._weights = np.empty((2, most_rows), np.int64), np.empty((2, most_rows))

    def __call__(
        self,
        rows: Ints,
        weights: Floats,
        columns: Ints,
        counts: Floats,
        group: Ints,
        effort: EmEffort,
        seed: int,
    ) -> tuple[_Half, _Half, float]:
        """Two clusters, and their mixture's gain in log-likelihood for each row.

        `group` has the row of `counts`, which come from `Tally`, for each of `columns`.
        """
        new_rows, new_weights = self._rows, self._weights
        ones, one_size, others, other_size, gain = _split_rows(
            self._codes, rows, weights, columns, counts, group, effort, seed,
            self._features, self._sample, new_rows, new_weights,
        )  # fmt: skip
        first = new_rows[0, :ones].copy(), new_weights[0, :ones].copy(), one_size
        return first, (new_rows[1, :others].copy(), new_weights[1, :others].copy(), other_size), gain


@lean_kernel
def _split_rows(
    codes: Codes,
    rows: Ints,
    weights: Floats,
    columns: Ints,
    counts: Floats,
    group: Ints,
    effort: EmEffort,
    seed: int,
    features: _CodeFeatures,
    sample: _Subsample,
    new_rows: Ints,
    new_weights: Floats,
) -> tuple[int, float, int, float, float]:
    """The number and weight of each cluster's `new_rows`, and the gain.

    Each part is called from one place, since it is compiled again for each.
    """
    all_weight = _list_features(codes.sizes, columns, counts, group, features)
    size, total = _subsample(
        codes.cells, rows, weights, all_weight, columns, effort.rows, seed, features, sample
    )
    seed += len(rows)
    best, best_fit = 0, -math.inf
    fit = bias = alone = 0.0
    for attempt in range(effort.restarts + 1):
        is_trial = attempt < effort.restarts
        shares = sample.shares[1 - best if is_trial else best]
        if is_trial:
            seed += 1
            _start_from_a_column(codes, columns, features.firsts, sample, size, shares, _uniform(seed))
        steps = effort.trial_steps if is_trial else effort.final_steps
        fit, bias, alone = _run_em(codes, columns, features, sample, size, total, shares, steps, not is_trial)
        if is_trial and (fit > best_fit or attempt == 0):
            best, best_fit = 1 - best, fit
    first = mixed = 0.0
    for i in range(size):
        share = sample.shares[best, i]
        first += sample.weights[i] * share
        mixed += sample.weights[i] * share * (1 - share)
    cut = first / total if mixed > MOST_OVERLAP * first * (1 - first / total) else -1.0
    ones, one_size, others, other_size = _assign(
        codes.cells, rows, weights, columns, features, bias, cut, seed + 1, new_rows, new_weights
    )
    return ones, one_size, others, other_size, (fit - alone) / total


@kernel_part
def _list_features(sizes: Ints, columns: Ints, counts: Floats, group: Ints, features: _CodeFeatures) -> float:
    """Fill in `firsts`, `modes` and `priors`, and return the weight of all the rows."""
    firsts, modes, priors, feature_counts, _ = features
    total = 0.0
    for code in range(sizes[columns[0]] + 1):
        total += counts[group[0], code]
    firsts[0] = 0
    for j in range(len(columns)):
        first = mode = firsts[j]
        firsts[j + 1] = first + sizes[columns[j]] + 1
        for feature in range(first, firsts[j + 1]):
            priors[feature], feature_counts[_WHOLE, feature] = counts[group[j], feature - first] / total, 0.0
            if priors[feature] > priors[mode]:
                mode = feature
        modes[j] = mode
    return total


@kernel_part
def _subsample(
    cells: NDArray[Any],
    rows: Ints,
    weights: Floats,
    all_weight: float,
    columns: Ints,
    wanted: int,
    seed: int,
    features: _CodeFeatures,
    sample: _Subsample,
) -> tuple[int, float]:
    """Fill in `sample` and its counts, and return its number of rows and its weight."""
    firsts, modes, _, counts, _ = features
    chosen, chosen_weights, starts, listed, _ = sample
    # Rows that weigh `bar` or more are all kept. Lighter ones are kept by chance, and then weigh `bar`.
    bar = 0.0
    if len(rows) > wanted:
        bar = all_weight / wanted
        for _ in range(3):
            kept = 0.0
            for i in range(len(rows)):
                kept += min(weights[i], bar)
            bar = kept / wanted
    size = 0
    for i in range(len(rows)):
        chosen[size], chosen_weights[size] = rows[i], max(weights[i], bar)
        size += (weights[i] > bar * _uniform(seed + i)) & (size + 1 < len(chosen))

    at, total, starts[0] = 0, 0.0, 0
    for i in range(size):
        row = np.uint64(chosen[i])
        for j in range(len(columns)):
            feature = firsts[j] + cells[row, np.uint64(columns[j])]
            listed[np.uint64(at)] = feature
            at += feature != modes[j]
        starts[i + 1] = at
        total += chosen_weights[i]
        for k in range(starts[i], at):
            counts[_WHOLE, listed[k]] += chosen_weights[i]
    listed[at] = 0  # For `_start_from_a_column`, where every row is at its modes.
    return size, total


@kernel_part
def _start_from_a_column(
    codes: Codes, columns: Ints, firsts: Ints, sample: _Subsample, size: int, shares: Floats, chance: float
) -> None:
    """The column is taken in proportion to how often it is not at its mode."""
    feature = sample.features[np.int64(chance * sample.starts[size])]
    j = 0
    while firsts[j + 1] <= feature:
        j += 1
    column, pivot = columns[j], feature - firsts[j]
    states = codes.states[column]
    # Two Normals that start nearly alike are very slow to part.
    start = 0.99 if pivot >= states and codes.axes[column] >= 0 else 0.7
    for i in range(size):
        code = codes.cells[sample.rows[i], column]
        shares[i] = start if code == pivot or states <= pivot < code else 1 - start


@kernel_part
def _run_em(
    codes: Codes,
    columns: Ints,
    features: _CodeFeatures,
    sample: _Subsample,
    size: int,
    total: float,
    shares: Floats,
    steps: int,
    is_final: bool,
) -> tuple[float, float, float]:
    """Improve each row's share in the first cluster.

    Returns the log-likelihood, a bias, and if `is_final` the log-likelihood under one cluster. A row's log
    odds of the first cluster are the bias plus those of its features.
    """
    _, weights, starts, listed, _ = sample
    counts, logs, count = features.counts, features.logs, features.firsts[len(columns)]
    fit = bias = alone = 0.0
    for step in range(steps):
        for feature in range(count):
            counts[_FIRST, feature] = 0.0
        first = second = 0.0
        for i in range(size):
            weight = weights[i] * shares[i]
            first += weight
            second += weights[i] - weight
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                counts[_FIRST, listed[k]] += weight
        for feature in range(count):
            counts[_SECOND, feature] = counts[_WHOLE, feature] - counts[_FIRST, feature]
        bias = math.log((first + 0.1) / (second + 0.1))
        for cluster in range(3 if step == steps - 1 and is_final else 2):
            weight = first if cluster == _FIRST else second if cluster == _SECOND else total
            likelihood, at_modes = _fit_cluster(codes, columns, features, cluster, weight)
            if cluster == _FIRST:
                bias += at_modes
            elif cluster == _SECOND:
                bias -= at_modes
                fit = likelihood + total * (at_modes + math.log((second + 0.1) / (total + 0.2)))
            else:
                alone = likelihood + total * at_modes
        for feature in range(count):
            logs[_FIRST, feature] -= logs[_SECOND, feature]
        for i in range(size):
            score = bias
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                score += logs[_FIRST, listed[k]]
            shares[i] = 1 / (1 + math.exp(-score))
            if step == steps - 1:
                fit += weights[i] * (max(score, 0.0) + math.log(1 + math.exp(-abs(score))))
    return fit, bias, alone


@kernel_part
def _fit_cluster(
    codes: Codes, columns: Ints, features: _CodeFeatures, cluster: int, size: float
) -> tuple[float, float]:
    """Fit the `logs` of one cluster, of weight `size`, to its `counts`.

    Returns their total over the whole subsample, and the log-likelihood of the row of modes.
    """
    firsts, modes, priors, counts, all_logs = features
    logs = all_logs[cluster]
    at_modes = whole = 0.0
    for j in range(len(columns)):
        column, first, mode, missing = columns[j], firsts[j], modes[j], firsts[j + 1] - 1
        bins = first + codes.states[column]
        rest = size
        for feature in range(first, missing + 1):
            rest -= counts[cluster, feature]
        for feature in range(first, missing + 1):
            count = rest if feature == mode else counts[cluster, feature]
            logs[feature] = max(count, 0.0) + PRIOR_ROWS * priors[feature]
        observed = size + PRIOR_ROWS - logs[missing]
        logs[missing] = 0.0
        for feature in range(first, bins):
            logs[feature] = math.log(logs[feature] / observed + 1e-300)
        axis = codes.axes[column]
        if axis >= 0:
            _fit_normal(
                logs, priors, bins, missing, codes.positions[axis], codes.scales[axis, BLUR], observed
            )
        at_mode = logs[mode]
        at_modes += at_mode
        for feature in range(first, missing + 1):
            logs[feature] -= at_mode
            whole += counts[_WHOLE, feature] * logs[feature]
    return whole, at_modes


@kernel_part
def _fit_normal(
    logs: Floats, priors: Floats, first: int, end: int, positions: Floats, blur: float, observed: float
) -> None:
    """Replace the smoothed weight of each bin, from `first` to before `end`, by its log density."""
    weight = total = squares = 1e-300
    for feature in range(first, end):
        # The full smoothing would keep a tight cluster wide.
        count, position = logs[feature] - 0.8 * PRIOR_ROWS * priors[feature], positions[feature - first]
        weight += count
        total += count * position
        squares += count * (position * position)
    mean = total / weight
    variance = max(squares / weight - mean * mean, blur)
    peak = math.log(weight / observed) - 0.5 * math.log(variance)
    precision = 0.5 / variance
    for feature in range(first, end):
        offset = positions[feature - first] - mean
        logs[feature] = peak - precision * (offset * offset)


@kernel_part
def _assign(
    cells: NDArray[Any],
    rows: Ints,
    weights: Floats,
    columns: Ints,
    features: _CodeFeatures,
    bias: float,
    cut: float,
    seed: int,
    new_rows: Ints,
    new_weights: Floats,
) -> tuple[int, float, int, float]:
    """Share out all the rows. With a `cut` that is not negative, those above it go wholly to the first."""
    firsts, logs = features.firsts, features.logs
    ones = others = 0
    one_size = other_size = 0.0
    for i in range(len(rows)):
        row, weight, score = rows[i], weights[i], bias
        for j in range(len(columns)):
            score += logs[_FIRST, np.uint64(firsts[j] + cells[np.uint64(row), np.uint64(columns[j])])]
        share = 1 / (1 + math.exp(-score))
        if cut >= 0:
            share = 1.0 if share > cut else 0.0
        elif min(share, 1 - share) < LEAST_SHARE:
            share = 1.0 if share > 0.5 else 0.0
        elif weight < LEAST_DIVISIBLE_WEIGHT:
            share = 1.0 if _uniform(seed + i) < share else 0.0
        # The row is written to both, and overwritten where it has no share.
        new_rows[0, np.uint64(ones)], new_weights[0, np.uint64(ones)] = row, weight * share
        new_rows[1, np.uint64(others)], new_weights[1, np.uint64(others)] = row, weight * (1 - share)
        one_size += weight * share
        other_size += weight * (1 - share)
        ones += share != 0
        others += share != 1
    return ones, one_size, others, other_size


@lean_kernel
def _uniform(counter: int) -> float:
    """A number in [0, 1), by SplitMix64. Counting up from a random 62-bit seed gives a stream of them."""
    bits = (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
