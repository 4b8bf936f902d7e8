"""A model's queries for the distribution of some variables, given the rest of each row."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pclang import tables
from pclang.api.model_base import ModelBase, Names, lazy_on_dask, takes_params
from pclang.circuit.arrays import Floats
from pclang.codegen.plan import quantiles, queries
from pclang.errors import DataError
from pclang.runtime import answers, posteriors
from pclang.runtime.answers import Unknown


class DistributionQueries(ModelBase):
    @takes_params
    @lazy_on_dask
    def posterior(self, X: Any, name: Names, *, missing: Names = (), unknown: Unknown = "error") -> Floats:
        """Rows × states: the distribution of a finite variable, given each row's observed cells.

        For a list of names it is their joint table, with an axis for the states of each.
        """
        columns = self._finite(name, "the posterior")
        if isinstance(name, set | frozenset) and len(name) > 1:
            raise TypeError("the axes of a joint table need an order, so pass the names in a list, not a set")
        if isinstance(name, str) and len(columns) != 1:
            raise DataError(
                f"{name!r} is an array; name one of its elements, call `posteriors` for each element's, "
                f"or pass [{name!r}] for their joint table"
            )
        rows = tables.read_rows(X, self._variables, missing)
        if len(columns) == 1:
            (table,) = posteriors.separate(self.engine, rows, columns, unknown)
        else:
            table = posteriors.joint(self.engine, rows, columns, unknown)
        return table[0] if rows.single else table

    @takes_params
    @lazy_on_dask
    def posteriors(self, X: Any, *, missing: Names = (), unknown: Unknown = "error") -> dict[str, Floats]:
        """The `posterior` of every finite variable, by name, from one backward pass."""
        rows, columns = tables.read_rows(X, self._variables, missing), self._finite_columns
        return {
            self._variables[column].name: table[0] if rows.single else table
            for column, table in zip(
                columns, posteriors.separate(self.engine, rows, columns, unknown), strict=True
            )
        }

    @takes_params
    @lazy_on_dask
    def mutual_information(
        self, X: Any, a: Names, b: Names, *, missing: Names = (), unknown: Unknown = "error"
    ) -> Any:
        """In nats, between two finite variables or two lists of them, given each row's observed cells."""
        first, second = (self._finite(names, "mutual information") for names in (a, b))
        rows = tables.read_rows(X, self._variables, missing)
        nats = posteriors.mutual_information(self.engine, rows, first, second, unknown)
        return float(nats[0]) if rows.single else nats

    @takes_params
    @lazy_on_dask
    def quantile(
        self, X: Any, name: str, levels: ArrayLike, *, missing: Names = (), unknown: Unknown = "error"
    ) -> Any:
        """Rows × levels: the least value whose `cdf` reaches each level, given the row's other cells.

        A single number for `levels` gives one value for each row.
        """
        column, wanted = self._ordered(name, "quantile"), quantiles.read_levels(levels)
        name = self._variables[column].name
        rows = tables.read_rows(
            X, self._variables, [*([missing] if isinstance(missing, str) else missing), name]
        )
        values = answers.conditioned(self.engine.query(quantiles.quantiles, (column,), wanted), rows, unknown)
        values = values if np.ndim(levels) else values[:, 0]
        return (values[0] if np.ndim(levels) else float(values[0])) if rows.single else values

    @takes_params
    @lazy_on_dask
    def cdf(self, X: Any, name: str, *, missing: Names = (), unknown: Unknown = "error") -> Any:
        """The chance that a variable is at most each row's cell, given its other cells; NaN for a gap."""
        column, rows = self._ordered(name, "cdf"), tables.read_rows(X, self._variables, missing)
        chances = answers.conditioned(self.engine.query(quantiles.cdfs, (column,)), rows, unknown)[:, 0]
        return float(chances[0]) if rows.single else chances

    @takes_params
    @lazy_on_dask
    def mean(self, X: Any, *, missing: Names = (), unknown: Unknown = "error") -> Floats:
        """Rows × variables: each cell's mean, given the row's observed cells. NaN for string states."""
        return self._moments(X, "mean", missing, unknown)

    @takes_params
    @lazy_on_dask
    def variance(self, X: Any, *, missing: Names = (), unknown: Unknown = "error") -> Floats:
        """Rows × variables: each cell's variance, given the row's observed cells. NaN for string states."""
        return self._moments(X, "variance", missing, unknown)

    @cached_property
    def _finite_columns(self) -> tuple[int, ...]:
        return tuple(column for column, variable in enumerate(self._variables) if variable.domain.is_finite)

    def _finite(self, names: Names, where: str) -> tuple[int, ...]:
        columns = tables.positions(names, self._variables, where)
        if not columns:
            raise DataError(f"{where} needs the name of a variable")
        for variable in map(self._variables.__getitem__, columns):
            if not variable.domain.is_finite:
                raise DataError(
                    f"{variable.name!r} is `{variable.domain}` and has no list of states; "
                    "use `quantile`, `mean`, `variance` or `query`"
                )
        return tuple(columns)

    def _ordered(self, name: str, where: str) -> int:
        columns = tables.positions(name, self._variables, where)
        if len(columns) != 1:
            raise DataError(f"`{where}` is for one variable, but {name!r} names {len(columns):,}")
        if not quantiles.has_order(domain := self._variables[columns[0]].domain):
            advice = "; use `posterior`" * domain.is_finite
            raise DataError(f"{name!r} has no `{where}`, because its values have no order{advice}")
        return columns[0]

    def _moments(self, X: Any, moment: str, missing: Names, unknown: Unknown) -> Floats:
        rows = tables.read_rows(X, self._variables, missing)
        moments = answers.conditioned(self.engine.query(queries.moments, moment), rows, unknown)
        has_labels = [variable.domain.kind == "labels" for variable in self._variables]
        moments[:, has_labels] = 0
        answers.require_moments(rows, moments, moment)
        moments[:, has_labels] = np.nan
        return moments[0] if rows.single else moments
