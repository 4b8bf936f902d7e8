"""A multivariate Normal on a row with gaps.

Put 0 in the missing cells M. With the precision P and the row's residual r, let g = P r. The missing cells
then have precision P[M, M] and the mean -P[M, M]⁻¹ g[M]. Only that small matrix is factorised.
"""

import math
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.families.special.elementary import LOG_SQRT_2PI
from pclang.fitting.jit import kernel_part, lean_kernel


class _Solution(NamedTuple):
    """Room for what `_solve` finds for one row."""

    residual: Floats
    missing: Ints
    factor: Floats
    pull: Floats

    @classmethod
    def empty(cls, width: int) -> "_Solution":
        return cls(np.empty(width), np.empty(width, np.int64), np.empty((width, width)), np.empty(width))


def log_corrections(z: Floats, means: Floats, precisions: Floats, is_member: Bools) -> Floats:
    """Rows × clusters: what turns the log density with 0 in the gaps into that of the cells that are seen."""
    logs = np.empty((len(z), len(means)))
    z, means, precisions = map(np.ascontiguousarray, (z, means, precisions))  # One layout to compile.
    _log_corrections(z, means, precisions, is_member, _Solution.empty(z.shape[1]), logs)
    return logs


def completed(z: Floats, clusters: Ints, means: Floats, precisions: Floats, noise: Floats) -> Floats:
    """Each row with its gaps drawn from its own cluster, given standard Normal `noise`."""
    filled, width = np.array(z, order="C"), z.shape[1]
    means, precisions, noise = map(np.ascontiguousarray, (means, precisions, noise))
    _complete(filled, clusters, means, precisions, noise, np.ones(width, np.bool_), _Solution.empty(width))
    return filled


@lean_kernel
def _log_corrections(
    z: Floats,
    means: Floats,
    precisions: Floats,
    is_member: Bools,
    solution: _Solution,
    logs: Floats,
) -> None:
    _, _, factor, pull = solution
    for k in range(len(means)):
        precision = precisions[k]
        for i in range(len(z)):
            count = _solve(z[i], means[k], precision, is_member[k], solution)
            square, determinant = 0.0, 1.0
            for a in range(count):
                square += pull[a] * pull[a]
                determinant *= factor[a, a]
            logs[i, k] = square / 2 + count * LOG_SQRT_2PI - math.log(determinant)


@lean_kernel
def _complete(
    z: Floats,
    clusters: Ints,
    means: Floats,
    precisions: Floats,
    noise: Floats,
    everyone: Bools,
    solution: _Solution,
) -> None:
    _, missing, factor, pull = solution
    for i in range(len(clusters)):
        k = clusters[i]
        count = _solve(z[i], means[k], precisions[k], everyone, solution)
        for a in range(count - 1, -1, -1):
            total = noise[i, a] - pull[a]
            for b in range(a + 1, count):
                total -= factor[b, a] * pull[b]
            pull[a] = total / factor[a, a]
            z[i, missing[a]] = pull[a]


@kernel_part
def _solve(z: Floats, mean: Floats, precision: Floats, is_member: Bools, solution: _Solution) -> int:
    """Fill in r, M, the Cholesky factor L of P[M, M], and L⁻¹ g[M]. Returns the size of M."""
    residual, missing, factor, pull = solution
    count = 0
    for a in range(len(z)):
        is_missing = math.isnan(z[a])
        residual[a] = ((0.0 if is_missing else z[a]) - mean[a]) * is_member[a]
        missing[count] = a
        count += is_member[a] and is_missing
    for a in range(count):
        total = 0.0
        for b in range(len(z)):
            total += precision[missing[a], b] * residual[b]
        for b in range(a + 1):
            entry = precision[missing[a], missing[b]]
            for c in range(b):
                entry -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = entry / factor[b, b]
                total -= factor[a, b] * pull[b]
            else:
                factor[a, a] = math.sqrt(max(entry, 1e-300))
        pull[a] = total / factor[a, a]
    return count
