"""Derivatives of leaves by their parameters, from each family's own formulas run on dual numbers."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families import host
from pclang.circuit.families.base import Family, Leaves
from pclang.circuit.families.duals import Dual, slope_of, value_of
from pclang.circuit.operations import Operation
from pclang.circuit.variables import Domain

_BLOCK = 2**13  # Cells whose many intermediate arrays stay in the cache.
_ALL = slice(None)
_ABOVE_ZERO, _BELOW_ONE = 1e-100, 1 - 2.0**-53


class _DualConstants:
    """Constants that do not depend on the parameter are plain arrays, which are quicker."""

    def __init__(self, prepared: Leaves, owners: Ints | slice) -> None:
        self._table, self._owners = prepared.numbers.reshape(prepared.size, -1).T, owners

    def __getitem__(self, position: Any) -> Any:
        constant: Any = self._table[position]
        return (constant if slope_of(constant).any() else value_of(constant))[self._owners]


def just_inside(numbers: Any, is_moving: Any, least: Any, most: Any) -> Any:
    """A parameter at 0 or 1, where that ends its range, is differentiated just inside."""
    numbers = np.where(is_moving & (least == 0) & (numbers == 0), _ABOVE_ZERO, numbers)
    return np.where(is_moving & (most == 1), np.minimum(numbers, _BELOW_ONE), numbers)


@host.quiet
def _differentiate(
    formula: str,
    family: Family,
    leaves: Leaves,
    position: int | Ints,
    *inputs: Floats,
    owners: Ints | slice = _ALL,
) -> tuple[Floats, Floats]:
    """`position` may differ by leaf. At an end of its range, the results are those from just inside."""
    least, most, _ = np.array([parameter.allowed for parameter in family.parameters]).T[:, :, None]
    columns = leaves.columns(len(family.parameters))
    is_moving = np.broadcast_to(np.arange(len(columns))[:, None] == position, columns.shape)
    plain = leaves._replace(numbers=just_inside(columns, is_moving, least, most).T.ravel())
    moving: Any = Dual(plain.numbers, is_moving.T.ravel().astype(np.float64))
    prepared = family.prepare(plain._replace(numbers=moving))
    compute = getattr(family.specialized(plain), formula)

    def run(owners: Any, *inputs: Any) -> tuple[Floats, Floats]:
        logs = compute(host.NUMPY, *inputs, _DualConstants(prepared, owners))
        return value_of(logs), np.where(value_of(logs) > -np.inf, slope_of(logs), 0.0)

    if isinstance(owners, slice) or len(owners) <= _BLOCK:
        return run(owners, *inputs)
    blocks = [
        run(*(each[at : at + _BLOCK] for each in (owners, *inputs))) for at in range(0, len(owners), _BLOCK)
    ]
    logs, slopes = map(np.concatenate, zip(*blocks, strict=True))
    return logs, slopes


def log_density_slopes(
    family: Family, leaves: Leaves, position: int | Ints, x: Floats, owners: Ints | slice = _ALL
) -> tuple[Floats, Floats]:
    """Rows × leaves of log densities, and of their derivatives by one parameter, which is no list.

    For a missing cell they are 0. With `owners`, `x` is a list of cells, and that says each one's leaf.
    """
    logs, slopes = _differentiate("log_density", family, leaves, position, x, owners=owners)
    return np.where(np.isnan(x), 0.0, logs), np.where(np.isnan(x), 0.0, slopes)


def _where_valid(
    formula: Callable[..., Floats],
    family: Family,
    domain: Domain,
    cells: Sequence[Any],
    parameters: Sequence[Any],
) -> Floats:
    """Each leaf's formula at its own cells; NaN for one that makes no distribution."""
    leaves = Leaves.of_columns(domain, *parameters)
    logs, valid = np.full(leaves.size, np.nan), np.flatnonzero(~family.invalid(leaves))
    if len(valid):
        own_cells = [np.ravel(each)[None, valid] for each in cells]
        logs[valid] = formula(family, leaves.select(valid), *own_cells)[0]
    return logs.reshape(np.shape(cells[0]))


def _mass(family: Family, domain: Domain, low: Any, high: Any, *parameters: Any) -> Floats:
    return np.exp(_where_valid(host.log_mass, family, domain, [low, high], parameters))


def _mass_slopes(
    family: Family, domain: Domain, result: Any, low: Any, high: Any, *parameters: Any
) -> list[Any]:
    leaves, bounds = Leaves.of_columns(domain, *parameters), (np.ravel(low), np.ravel(high))
    slopes: list[Any] = []
    for bound, sign in zip(bounds, (-1, 1), strict=True):
        logs = host.log_density(family, leaves, bound[None])[0] if domain.kind == "real" else -np.inf
        slopes.append(np.where(np.isfinite(bound), sign * np.exp(logs), 0.0))
    by_parameter = np.zeros((len(parameters), leaves.size))
    moving = [
        at
        for at, each in enumerate(family.parameters)
        if not (each.allowed.whole or np.isinf(parameters[at]).all())
    ]
    # A copy of the leaves for each parameter, so that one call does all.
    copies = np.tile(np.arange(leaves.size), len(moving))
    logs, slope = _differentiate(
        "log_mass",
        family,
        leaves.select(copies),
        np.repeat(moving, leaves.size),
        *(bound[copies] for bound in bounds),
    )
    by_parameter[moving] = (np.exp(logs) * slope).reshape(len(moving), -1)
    slopes += list(by_parameter)
    return [slope.reshape(np.shape(result)) for slope in slopes]


def _log_density(family: Family, domain: Domain, x: Any, *parameters: Any) -> Floats:
    return _where_valid(host.log_density, family, domain, [x], parameters)


def _log_density_slopes(family: Family, domain: Domain, result: Any, x: Any, *parameters: Any) -> list[Any]:
    leaves, cells = Leaves.of_columns(domain, *parameters), np.ravel(x)[None]
    return [0.0] + [
        0.0
        if np.isinf(column).all()
        else log_density_slopes(family, leaves, at, cells)[1].reshape(np.shape(x))
        for at, column in enumerate(parameters)
    ]


LeafUse = Literal["log_mass", "log_density"]
_USES: dict[LeafUse, tuple[Any, Any]] = {
    "log_mass": (_mass, _mass_slopes),
    "log_density": (_log_density, _log_density_slopes),
}


@cache
def _leaf_operation(family: Family, domain: Domain, use: LeafUse) -> Operation:
    compute, slopes = (partial(function, family, domain) for function in _USES[use])
    return Operation(f"{use} of {family.name}", compute, slopes)


def mass_operation(family: Family, domain: Domain) -> Operation:
    """P(low <= X < high), from `low`, `high` and the parameters of a family that has no lists."""
    return _leaf_operation(family, domain, "log_mass")


def log_density_operation(family: Family, domain: Domain) -> Operation:
    """A log density, from a cell and the parameters of a family that has no lists."""
    return _leaf_operation(family, domain, "log_density")


def leaf_of(operation: Operation) -> tuple[Family, Domain, LeafUse]:
    """The leaf and the use that a `mass_operation` or a `log_density_operation` was made for."""
    assert isinstance(operation.compute, partial)
    family, domain = operation.compute.args
    return family, domain, "log_mass" if operation.compute.func is _mass else "log_density"
