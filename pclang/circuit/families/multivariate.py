"""`MultivariateNormal`, the leaf whose scope is several variables.

A graph holds it as a product of *coordinates*, one leaf for each variable, so the passes that follow scopes
need no special case. That product is not a product of densities: it stands for a `JointNormal`. Leaving
some coordinates out gives the marginal of the others.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pclang import limits
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.families.base import Family, Leaves
from pclang.circuit.families.parameters import LOCATION, Parameter, invalid_parameter, spell
from pclang.circuit.families.special.elementary import LOG_SQRT_2PI
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake
from pclang.errors import NotTractable

NAME = "MultivariateNormal"
LEAST_EIGENVALUE = 1e-12
"""Of the correlation matrix. Below it, rounding could make a conditional variance negative."""
SYMMETRY_TOLERANCE = 1e-9  # In correlations.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-300, 1e300


class Coordinate(Family):
    """Its packed parameters are the variable's position in the whole leaf, its mean, and its row of `cov`."""

    name = NAME
    parameters = (Parameter("mean", is_list=True), Parameter("cov", is_list=True))
    domain_kinds = ("real",)
    domain_words = "`real` variables"

    def unpack(self, numbers: Sequence[float]) -> dict[str, float | list[float]]:
        return {"mean": numbers[1], "cov": list(numbers[2:])}

    def valid_rows(self, domain: Domain, table: Floats) -> Bools:
        """The numbers are checked together, by `joint_problems_of`."""
        return np.ones(len(table), dtype=np.bool_)

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        return [(-math.inf, math.inf)]

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise NotTractable(
            f"this has no exact answer, because it would take apart the variables of a `{NAME}` leaf"
        )

    prepare = log_density = log_mass = draw = moments = peak = entropy = _refuse

    def marginals(self, leaves: Leaves) -> Leaves:
        """The parameters of a `Normal` for each coordinate on its own."""
        starts = leaves.starts[:-1]
        variances = leaves.numbers[starts + 2 + leaves.numbers[starts].astype(np.int64)]
        return Leaves.of_columns(
            leaves.domain, leaves.numbers[starts + 1], np.sqrt(variances), -np.inf, np.inf
        )


COORDINATE = Coordinate()


def joint_problems_of(size: int, mean: Any, cov: Any) -> list[Mistake]:
    """Why these arrays or lists make no distribution of `size` variables."""

    def invalid(parameter: str, message: str, hint: str | None = None) -> list[Mistake]:
        return [invalid_parameter(parameter, message, hint)]

    if not 1 <= size <= limits.JOINT_VARIABLES:
        message = f"a `{NAME}` has from 1 to {limits.JOINT_VARIABLES:,} variables, but this has {size:,}"
        return [Mistake("limit-exceeded" if size else "invalid-parameter", message)]
    if len(mean) != size:
        return invalid(
            "mean", f"`mean` needs one number for each of {size} variables, but it has {len(mean)}"
        )
    if len(cov) != size or any(len(row) != size for row in cov):
        return invalid("cov", f"`cov` needs {size} rows of {size} numbers, one for each variable")
    for centre in mean:
        if not LOCATION.holds(centre):
            return invalid(
                "mean", f"each `mean` must be {LOCATION.requirement(centre)}, but one is {spell(centre)}"
            )
    matrix = np.array(cov, dtype=np.float64)
    for position, variance in enumerate(np.diag(matrix).tolist()):
        if not _LEAST_VARIANCE <= variance <= _MOST_VARIANCE:
            demand = "positive" if variance <= 0 else "from 1e-300 to 1e+300"
            entry = f"`cov[{position}][{position}]`"
            return invalid("cov", f"{entry} is a variance and must be {demand}, but it is {spell(variance)}")
    sds = np.sqrt(np.diag(matrix))
    with np.errstate(all="ignore"):
        correlations = matrix / sds / sds[:, None]
        for i, j in np.argwhere(np.abs(correlations - correlations.T) > SYMMETRY_TOLERANCE)[:1].tolist():
            pair = f"`cov[{i}][{j}]` is {spell(matrix[i, j])} and `cov[{j}][{i}]` is {spell(matrix[j, i])}"
            return invalid("cov", f"`cov` must be symmetric, but {pair}")
    for i, j in np.argwhere(~(np.abs(correlations) < 1) & ~np.eye(size, dtype=np.bool_))[:1].tolist():
        message = (
            f"`cov` is not positive definite: `cov[{i}][{j}]` makes a correlation of {correlations[i, j]:.6g}"
        )
        return invalid("cov", message, "`cov` holds variances and covariances, not standard deviations")
    if (least := np.linalg.eigvalsh(correlations)[0]) < LEAST_EIGENVALUE:
        message = f"`cov` is not positive definite: its correlations have the eigenvalue {least:.3g}"
        hint = "if one variable is a linear function of the others, leave it out or add to its variance"
        return invalid("cov", message, hint)
    return []


class JointNormal(NamedTuple):
    variables: Ints
    """Positions in `Graph.variables`."""
    mean: Floats
    cov: Floats

    @property
    def sds(self) -> Floats:
        return np.sqrt(np.diag(self.cov))

    @property
    def correlations(self) -> Floats:
        return np.asarray(self.cov / self.sds / self.sds[:, None])

    @property
    def precision(self) -> Floats:
        return np.asarray(np.linalg.inv(self.correlations) / self.sds / self.sds[:, None])

    @property
    def log_peaks(self) -> Floats:
        """For each variable, its highest log density given all the earlier ones, or any of them."""
        narrowing = np.diag(np.linalg.cholesky(self.correlations))
        return np.asarray(-np.log(self.sds * narrowing) - LOG_SQRT_2PI)

    @property
    def entropy(self) -> float:
        return float(len(self.mean) / 2 - self.log_peaks.sum())

    def marginal(self, kept: Bools) -> "JointNormal":
        return JointNormal(self.variables[kept], self.mean[kept], self.cov[np.ix_(kept, kept)])

    def regression(self, is_given: Bools) -> tuple[Floats, Floats]:
        """The slopes of the other variables' means on the given ones, and the covariance that is left."""
        rest, correlations, sds = ~is_given, self.correlations, self.sds
        across = correlations[np.ix_(is_given, rest)]
        slopes = np.linalg.solve(correlations[np.ix_(is_given, is_given)], across).T
        left = (correlations[np.ix_(rest, rest)] - slopes @ across) * sds[rest] * sds[rest, None]
        return slopes * sds[rest, None] / sds[is_given], (left + left.T) / 2

    def given(self, cells: Floats) -> "JointNormal":
        """The distribution of the variables whose cell is NaN. There is a cell for each variable."""
        is_given = ~np.isnan(cells)
        slopes, cov = self.regression(is_given)
        mean = self.mean[~is_given] + slopes @ (cells - self.mean)[is_given]
        return JointNormal(self.variables[~is_given], mean, cov)
