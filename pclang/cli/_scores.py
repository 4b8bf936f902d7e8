"""The columns that `eval` writes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from pclang import limits
from pclang.circuit import Variable
from pclang.cli._options import named
from pclang.errors import DataError
from pclang.tables import Rows
from pclang.tables.names import state_text

if TYPE_CHECKING:
    from pclang import Model

ColumnGroup = tuple[list[str], Callable[["Model", Rows], Iterable[Any]]]
"""The names of some columns, and the function that gives them for a batch of rows."""
_LEVELS = (0.05, 0.5, 0.95)


class Scores(NamedTuple):
    """The values of the options that choose the columns."""

    given: tuple[str, ...]
    posterior: tuple[str, ...]
    posteriors: bool
    joint: tuple[str, ...]
    mutual_information: tuple[str, ...]
    quantile: tuple[str, ...]
    levels: Sequence[float] | None
    cdf: tuple[str, ...]
    explain: bool
    p_value: bool
    seed: int

    @property
    def adds_columns(self) -> bool:
        tables = self.posterior or self.posteriors or self.joint or self.mutual_information
        return bool(tables or self.quantile or self.cdf or self.explain or self.p_value)

    def column_groups(
        self, variables: Sequence[Variable], unknown: Any, reference: Any
    ) -> Iterator[ColumnGroup]:
        """With `unknown=None` an unseen label is impossible, and is named as the cause."""
        by_name, or_error = {v.name: v for v in variables}, unknown or "error"

        def chosen(texts: Sequence[str], option: str) -> list[Variable]:
            return [by_name[name] for name in named(texts, variables, option)]

        given = named(self.given, variables, "--given")
        yield (
            ["log_prob"],
            lambda model, rows: [model.log_prob(rows, given=given, unknown=unknown or "impossible")],
        )

        finite = chosen(self.posterior, "--posterior")
        for v in finite:
            if not v.domain.is_finite:
                raise DataError(f"--posterior: {v.name!r} is {v.domain}, and has no states to list")
        finite = [v for v in variables if v.domain.is_finite] if self.posteriors else finite
        if finite:
            yield (
                [name for v in finite for name in _state_columns([v])],
                partial(_posteriors, finite, or_error),
            )

        if self.explain:
            yield (
                [f"log_prob({name})" for name in by_name],
                lambda model, rows: model.explain(rows, unknown=unknown).T,
            )
        options = {"unknown": unknown, "seed": self.seed, "reference": reference}
        if self.p_value:
            yield ["p_value"], lambda model, rows: [model.p_value(rows, **options)]
        if self.p_value and self.explain:
            names = [f"p_value({name})" for name in by_name]
            yield names, lambda model, rows: model.explain(rows, p_values=True, **options).T

        for joined in (chosen([text], "--joint") for text in self.joint):
            if math.prod(len(v.domain.states) for v in joined) > limits.TABLE_COLUMNS:
                raise click.UsageError(f"--joint would add more than {limits.TABLE_COLUMNS:,} columns")
            yield _state_columns(joined), partial(_joint, [v.name for v in joined], or_error)
        for pair in (named([text], variables, "--mutual-information") for text in self.mutual_information):
            if len(pair) != 2:
                raise click.UsageError("--mutual-information takes two variables, with a comma between them")
            yield [f"I({pair[0]}; {pair[1]})"], partial(_one_column, "mutual_information", pair, or_error)
        levels = self.levels or _LEVELS
        for v in chosen(self.quantile, "--quantile"):
            yield (
                [f"quantile({v.name}, {level!r})" for level in levels],
                partial(_quantiles, v, levels, or_error),
            )
        for name in named(self.cdf, variables, "--cdf"):
            yield [f"cdf({name})"], partial(_one_column, "cdf", [name], or_error)


def _state_columns(joined: Sequence[Variable]) -> list[str]:
    tests = [[f"{v.name}={state_text(state)}" for state in v.domain.states] for v in joined]
    return [f"P({', '.join(each)})" for each in itertools.product(*tests)]


def _posteriors(variables: Sequence[Variable], unknown: Any, model: "Model", rows: Rows) -> Iterable[Any]:
    if len(variables) == 1:
        return list(model.posterior(rows, variables[0].name, unknown=unknown).T)
    by_name = model.posteriors(rows, unknown=unknown)
    return [column for variable in variables for column in by_name[variable.name].T]


def _joint(names: list[str], unknown: Any, model: "Model", rows: Rows) -> Iterable[Any]:
    table = model.posterior(rows, names, unknown=unknown)
    return list(table.reshape(len(table), math.prod(table.shape[1:])).T)


def _one_column(query: str, names: list[str], unknown: Any, model: "Model", rows: Rows) -> Iterable[Any]:
    return [getattr(model, query)(rows, *names, unknown=unknown)]


def _quantiles(
    v: Variable, levels: Sequence[float], unknown: Any, model: "Model", rows: Rows
) -> Iterable[Any]:
    from pclang.tables.values import values_of

    return [values_of(column, v.domain) for column in model.quantile(rows, v.name, levels, unknown=unknown).T]
