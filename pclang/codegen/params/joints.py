"""`MultivariateNormal` leaves whose numbers depend on `param`s.

`joint_code` has the same density and gradient in IR, for a few rows and for built code. Both are kept:
this NumPy code takes over 15 times as long on one row, and the IR 3 to 10 times as long on a large batch.
"""

from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats, Ints, distinct_rows
from pclang.circuit.families.multivariate import joint_problems_of
from pclang.circuit.families.special.elementary import LOG_SQRT_2PI


class BoundJoint(NamedTuple):
    """One leaf. Its numbers are a table whose first row is the mean, and whose others are the covariance."""

    nodes: Ints
    variables: Ints
    written: Floats
    positions: Ints
    """Where each number is among the evaluation's values; -1 for a plain one."""

    def _tables(self, values: Floats) -> Floats:
        return np.where(self.positions >= 0, values.T[:, self.positions], self.written)

    def first_problem(self, values: Floats) -> tuple[int, str] | None:
        """The first set of numbers that makes no distribution, and why."""
        tables = self._tables(values)
        for row in np.sort(distinct_rows(tables.reshape(len(tables), -1))[0]).tolist():
            for problem in joint_problems_of(len(self.nodes), tables[row, 0], tables[row, 1:]):
                return row, problem.message
        return None

    def log_densities(self, cells: Floats, values: Floats) -> tuple[Floats, Floats]:
        """For each row, the log density of its observed cells and its derivatives by the table."""
        tables, x = self._tables(values), cells[:, self.variables].astype(np.float64)
        is_seen = np.isfinite(x)
        offsets, which = np.where(is_seen, x - tables[:, 0], 0.0), np.arange(len(x))
        seen = is_seen
        if len(tables) == 1:  # Then each pattern of gaps needs one inverse.
            firsts, which = distinct_rows(is_seen)
            seen = is_seen[firsts]
        both, cov = seen[:, :, None] & seen[:, None], (tables[:, 1:] + tables[:, 1:].swapaxes(1, 2)) / 2
        sds = np.sqrt(np.einsum("nii->ni", cov))
        scales = sds[:, :, None] * sds[:, None]
        correlations = np.where(both, cov / scales, np.eye(len(self.nodes)))
        precision = (np.linalg.inv(correlations) * both / scales)[which]
        peaks = -np.linalg.slogdet(correlations)[1] / 2 - ((np.log(sds) + LOG_SQRT_2PI) * seen).sum(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            pull = np.einsum("nij,nj->ni", precision, offsets)
            by_cov = (pull[:, :, None] * pull[:, None] - precision) / 2
            logs = np.nan_to_num(peaks[which] - (pull * offsets).sum(axis=1) / 2, nan=-np.inf, neginf=-np.inf)
        return logs, np.concatenate([pull[:, None], by_cov], axis=1)
