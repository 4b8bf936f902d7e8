"""A model's queries that fill in missing cells: by their means, at their most probable, or at random."""

import operator
import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pclang import tables
from pclang.api.model_base import ModelBase, Names, lazy_on_dask, takes_params
from pclang.circuit import Value
from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.plan import queries
from pclang.errors import DataError, NotTractable
from pclang.knowledge.errors import CorrelatedRange
from pclang.runtime import answers
from pclang.runtime.answers import Unknown
from pclang.runtime.engine import Engine, Extras
from pclang.runtime.tractability import determinism_fault
from pclang.tables.chosen_rows import ChosenRows
from pclang.tables.names import gap_flags
from pclang.tables.rows import is_meant_as_event

if TYPE_CHECKING:
    from pclang.runtime.event_samples import TwoStageSampler


class CompletionQueries(ModelBase):
    _last_event: "tuple[str, CompletionQueries | TwoStageSampler] | None" = None

    @takes_params
    @lazy_on_dask
    def impute(self, X: Any, *, missing: Names = (), unknown: Unknown = "error") -> Any:
        """X with each missing number at its rounded conditional mean, and each label or code at its mode."""
        rows = tables.read_rows(X, self._variables, missing)
        filled = answers.conditioned(self.engine.query(queries.imputations), rows, unknown)
        answers.require_moments(rows, filled, "mean")
        return rows.restore(filled)

    @takes_params
    @lazy_on_dask
    def map(
        self,
        X: Any,
        *,
        over: Names | None = None,
        approximate: bool = False,
        missing: Names = (),
        unknown: Unknown = "error",
    ) -> Any:
        """X with its missing cells at their most probable joint values.

        With `over`, only those variables are filled; other missing cells are summed out and stay missing.
        Where one pass is not exact it searches, within a limit. `approximate` asks for that pass's estimate.
        """
        from pclang.runtime import most_probable

        columns, rows = self._over(over), tables.read_rows(X, self._variables, missing)
        return rows.restore(
            most_probable.best(self.engine, rows, columns, self._determinism_fault, approximate, unknown)
        )

    @takes_params
    def top(
        self, row: Any, k: int, over: Names | None = None, *, missing: Names = (), unknown: Unknown = "error"
    ) -> list[tuple[dict[str, Value], float]]:
        """One row's `k` most probable completions, best first, or all that are possible if they are fewer.

        Each has the values of the row and of the cells filled in, and its log probability given the row.
        """
        rows = tables.read_rows(
            [row] if isinstance(row, np.ndarray | list) and np.ndim(row) == 1 else row,
            self._variables,
            missing,
        )
        if len(rows.cells) != 1:
            raise DataError(f"`top` takes one row, but there are {len(rows.cells):,}")
        _, completions, logs = self._top_cells(rows, k, over, unknown)
        return [
            ({v.name: v.domain.value(x) for v, x in zip(self._variables, cells, strict=True) if x == x}, log)
            for cells, log in zip(completions.tolist(), logs.tolist(), strict=True)
        ]

    def _top_cells(
        self, rows: tables.Rows, k: int, over: Names | None, unknown: Unknown
    ) -> tuple[Ints, Floats, Floats]:
        """`top` for many rows: each completion's row, its cells, and its log probability."""
        from pclang.runtime import most_probable

        if operator.index(k) < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        cases = most_probable.top(self.engine, rows, self._over(over), self._determinism_fault, k, unknown)
        return cases.rows, cases.completions, cases.logs

    @takes_params
    @lazy_on_dask
    def sample(
        self,
        n: int | None = None,
        *,
        given: Any = None,
        where: str | None = None,
        seed: int | None = None,
        output: Literal["pandas", "polars", "arrow"] | None = None,
        first_row: int = 0,
        missing: Names = (),
        unknown: Unknown = "error",
    ) -> Any:
        """`n` rows, or the rows `given` with their missing cells drawn, or `n` completions of one given row.

        With `where`, they are drawn given that event. A seed fixes an endless stream of rows, and `first_row`
        says how far into it to start.
        """
        if is_meant_as_event(given):
            raise DataError(
                f"`given` takes rows, and there is no such file; for an event, write where={given!r}"
            )
        sampler = None if where is None else self._given_event(where)
        if isinstance(sampler, CompletionQueries):
            return sampler.sample(
                n,
                given=given,
                seed=seed,
                output=output,
                first_row=first_row,
                missing=missing,
                unknown=unknown,
            )
        if n is None and given is None:
            raise TypeError("sample needs a number of rows, or `given` rows to complete")
        if n is not None and not hasattr(n, "__index__"):
            raise TypeError(
                f"`n` is a whole number of rows, not a {type(n).__name__}; rows to complete go in given="
            )
        if n is not None and operator.index(n) < 0:
            raise ValueError(f"the number of rows must be at least 0, not {n}")
        stream = Extras.for_draws(secrets.randbits(64) if seed is None else seed, first_row)
        if sampler and given is not None:
            raise NotTractable("`given` rows cannot be completed within a range on a `MultivariateNormal`")
        if sampler:
            cells = sampler.draw(n or 0, stream)
        elif given is None:
            cells, _ = self.engine.query(queries.samples).run(np.empty((n or 0, 0)), stream)
            for flag, column in gap_flags(self._variables):
                cells[cells[:, flag] == 1, column] = np.nan
        else:
            rows = tables.read_rows(given, self._variables, missing)
            if n is not None and n != len(rows.cells):
                if len(rows.cells) != 1:
                    raise DataError(f"{n} samples need one given row, or {n}, not {len(rows.cells)}")
                copies = np.broadcast_to(rows.cells, (n, len(self._variables)))
                rows = ChosenRows(rows, copies, np.broadcast_to(0, n))
            cells = answers.conditioned(self.engine.query(queries.conditional_samples), rows, unknown, stream)
            if n is None and output is None:
                return rows.restore(cells)
        return cells if output is None else tables.to_table(cells, self._variables, output)

    def _given_event(self, text: str) -> "CompletionQueries | TwoStageSampler":
        """The last one is kept, so that drawing batch after batch compiles it once."""
        if not isinstance(text, str):
            raise TypeError('`where` takes an event as text, such as "Year > 2010"; rows go in `given`')
        if (last := self._last_event) is None or last[0] != text:
            try:
                last = text, CompletionQueries(self.circuit.condition(text), self.threads, self.dtype)
            except CorrelatedRange:
                from pclang.runtime.event_samples import TwoStageSampler

                last = text, TwoStageSampler(self.engine, text)
            self._last_event = last
        return last[1]

    @cached_property
    def _determinism_fault(self) -> str | None:
        return self.engine.fact(_determinism_fault_of)

    def _over(self, over: Names | None) -> Sequence[int]:
        return (
            range(len(self._variables)) if over is None else tables.positions(over, self._variables, "over")
        )


def _determinism_fault_of(engine: Engine) -> str | None:
    return determinism_fault(engine.circuit)
