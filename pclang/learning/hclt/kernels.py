"""Mini-batch EM on a tree of hidden variables, as small matrix products in single precision.

Working arrays are states × rows, for CHUNK rows at a time.

`fitting.run_fit` can do the same job, but it rewrites a program's numbers after each batch. With batches of
256 rows, a pass over the jester table then takes over three times as long, and tuning makes hundreds of them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.fitting.jit import kernel

CHUNK = 128
_TINY = np.float32(1e-15)  # Keeps clear of subnormal numbers, which are slow.

Float32s = NDArray[np.float32]


class TreeShape(NamedTuple):
    parents: Ints
    """For each hidden variable. Parents come first, and the root has -1."""
    columns: Ints
    column_starts: Ints
    """The columns that depend on hidden variable h are `columns[column_starts[h]:column_starts[h + 1]]`."""
    piece_starts: Ints
    """Each column's first row in `emissions`."""


class TreeNumbers(NamedTuple):
    """Probabilities, or expected counts."""

    transitions: Float32s
    """Hidden variables × the parent's states × states. The root uses only its first row."""
    emissions: Float32s
    """Pieces × states."""


class PassArrays(NamedTuple):
    beliefs: Float32s
    """For each hidden variable, in proportion to the likelihood of the cells below it; then its posterior."""
    messages: Float32s
    """That likelihood, for each of its parent's states."""


def scratch_for(numbers: TreeNumbers) -> PassArrays:
    return PassArrays(*np.empty((2, *numbers.transitions.shape[:2], CHUNK), np.float32))


@kernel
def log_likelihoods(
    shape: TreeShape, numbers: TreeNumbers, scratch: PassArrays, cells: NDArray[Any], rows: Ints
) -> Floats:
    """Of the pieces that the cells fall in."""
    logs = np.empty(len(rows))
    for first in range(0, len(rows), CHUNK):
        chunk = rows[first : first + CHUNK]
        found = _upward(shape, numbers, scratch, _codes(shape, cells, chunk))
        for i in range(len(chunk)):
            logs[first + i] = found[i]
    return logs


@kernel
def add_counts(
    shape: TreeShape,
    numbers: TreeNumbers,
    scratch: PassArrays,
    cells: NDArray[Any],
    rows: Ints,
    counts: TreeNumbers,
) -> None:
    """The counts of transitions are left to be multiplied by their probabilities."""
    beliefs, messages = scratch
    states, most = beliefs.shape[1], _most_pieces(shape)
    spare, square = np.empty((states, CHUNK), np.float32), np.empty((states, states), np.float32)
    marks, found = np.empty((most, CHUNK), np.float32), np.empty((most, states), np.float32)
    for first in range(0, len(rows), CHUNK):
        codes = _codes(shape, cells, rows[first : first + CHUNK])
        _upward(shape, numbers, scratch, codes)
        for hidden, parent in enumerate(shape.parents):
            ratios, own = messages[hidden], beliefs[hidden]
            for state in range(states):
                for i in range(CHUNK):
                    if parent >= 0:
                        ratios[state, i] = beliefs[parent, state, i] / ratios[state, i]
                    else:
                        ratios[state, i] = (state == 0 and first + i < len(rows)) / ratios[state, i]
            _add(counts.transitions[hidden], np.dot(ratios, own.T, square))
            np.dot(numbers.transitions[hidden].T, ratios, spare)
            for state in range(states):
                for i in range(CHUNK):
                    own[state, i] *= spare[state, i]
            for column in shape.columns[shape.column_starts[hidden] : shape.column_starts[hidden + 1]]:
                low, high = shape.piece_starts[column], shape.piece_starts[column + 1]
                _mark(marks[: high - low], codes[column], -1)
                _add(counts.emissions[low:high], np.dot(marks[: high - low], own.T, found[: high - low]))


@kernel
def train(
    shape: TreeShape,
    numbers: TreeNumbers,
    scratch: PassArrays,
    cells: NDArray[Any],
    batches: Ints,
    running: TreeNumbers,
    priors: TreeNumbers,
    step: float,
) -> None:
    """Stepwise EM: each batch of rows takes the share `step` in the `running` counts for one row."""
    counts = TreeNumbers(np.zeros_like(numbers.transitions), np.zeros_like(numbers.emissions))
    kept, added = np.float32(1 - step), np.float32(step / batches.shape[1])
    for batch in range(len(batches)):
        add_counts(shape, numbers, scratch, cells, batches[batch], counts)
        old, new, p = running.transitions.ravel(), counts.transitions.ravel(), numbers.transitions.ravel()
        for k in range(len(old)):
            old[k], new[k] = kept * old[k] + added * new[k] * p[k], 0
        old, new = running.emissions.ravel(), counts.emissions.ravel()
        for k in range(len(old)):
            old[k], new[k] = kept * old[k] + added * new[k] + _TINY, 0
        maximize(shape, running, priors, numbers)


@kernel
def maximize(shape: TreeShape, counts: TreeNumbers, priors: TreeNumbers, numbers: TreeNumbers) -> None:
    states = numbers.emissions.shape[1]
    totals = np.empty(states, np.float32)
    for hidden in range(len(shape.parents)):
        table, own, prior = numbers.transitions[hidden], counts.transitions[hidden], priors.transitions[0]
        for above in range(states):
            totals[above] = 0
        for state in range(states):
            for above in range(states):
                totals[above] += own[above, state] + prior[above, state]
        for above in range(states):
            scale = np.float32(1) / totals[above]
            for state in range(states):
                table[above, state] = (own[above, state] + prior[above, state]) * scale
    for column in range(len(shape.piece_starts) - 1):
        for state in range(states):
            totals[state] = 0
        for piece in range(shape.piece_starts[column], shape.piece_starts[column + 1]):
            for state in range(states):
                numbers.emissions[piece, state] = counts.emissions[piece, state] + priors.emissions[piece, 0]
                totals[state] += numbers.emissions[piece, state]
        for piece in range(shape.piece_starts[column], shape.piece_starts[column + 1]):
            for state in range(states):
                numbers.emissions[piece, state] /= totals[state]


@kernel
def _upward(shape: TreeShape, numbers: TreeNumbers, scratch: PassArrays, codes: NDArray[Any]) -> Floats:
    beliefs, messages = scratch
    states = beliefs.shape[1]
    spare, marks = np.empty((states, CHUNK), np.float32), np.empty((_most_pieces(shape), CHUNK), np.float32)
    logs, scales, totals = np.zeros(CHUNK), np.ones(CHUNK), np.empty(CHUNK, np.float32)
    is_started = np.zeros(len(shape.parents), np.bool_)
    factors = 0
    for hidden in range(len(shape.parents) - 1, -1, -1):
        first, last = shape.column_starts[hidden], shape.column_starts[hidden + 1]
        for at in range(first, last + (hidden > 0)):
            if at < last:
                column, target, factor = shape.columns[at], hidden, spare
                low, high = shape.piece_starts[column], shape.piece_starts[column + 1]
                _mark(marks[: high - low], codes[column], high - low)
                np.dot(numbers.emissions[low:high].T, marks[: high - low], factor)
            else:
                target, factor = shape.parents[hidden], messages[hidden]
                np.dot(numbers.transitions[hidden], beliefs[hidden], factor)
            _multiply(beliefs[target], factor, is_started[target], totals, scales)
            is_started[target] = True
            factors += 1
            if factors % 16 == 0:
                for i in range(CHUNK):
                    logs[i], scales[i] = logs[i] + math.log(scales[i]), 1.0
    np.dot(numbers.transitions[0], beliefs[0], messages[0])
    for i in range(CHUNK):
        logs[i] += math.log(scales[i] * messages[0, 0, i])
    return logs


@kernel
def _multiply(target: Float32s, factor: Float32s, is_started: bool, totals: Float32s, scales: Floats) -> None:
    """Each row of the table is scaled to add up to 1, and `scales` keeps account of that."""
    if not is_started:
        for state in range(len(target)):
            for i in range(CHUNK):
                target[state, i] = factor[state, i]
        return
    for i in range(CHUNK):
        totals[i] = 0
    for state in range(len(target)):
        for i in range(CHUNK):
            totals[i] += target[state, i] * factor[state, i]
    for i in range(CHUNK):
        scales[i] *= totals[i]
        totals[i] = np.float32(1) / totals[i]
    for state in range(len(target)):
        for i in range(CHUNK):
            target[state, i] = target[state, i] * factor[state, i] * totals[i] + _TINY


@kernel
def _most_pieces(shape: TreeShape) -> int:
    most = 0
    for column in range(len(shape.columns)):
        most = max(most, shape.piece_starts[column + 1] - shape.piece_starts[column])
    return most


@kernel
def _codes(shape: TreeShape, cells: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """Columns × CHUNK. A short chunk repeats its last row."""
    codes = np.empty((len(shape.columns), CHUNK), cells.dtype)
    for i in range(CHUNK):
        row = cells[rows[min(i, len(rows) - 1)]]
        for column in range(len(row)):
            codes[column, i] = row[column]
    return codes


@kernel
def _mark(marks: Float32s, codes: NDArray[Any], wild: int) -> None:
    """1 at each row's piece. The code `wild` marks every piece."""
    for piece in range(len(marks)):
        for i in range(CHUNK):
            marks[piece, i] = (np.int32(codes[i]) == np.int32(piece)) | (np.int32(codes[i]) == np.int32(wild))


@kernel
def _add(target: Float32s, amounts: Float32s) -> None:
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] += amounts[i, j]
