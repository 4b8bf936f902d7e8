"""A model's queries for how unusual each row or cell is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pclang import tables
from pclang.api.model_base import ModelBase, Names, lazy_on_dask, takes_params
from pclang.circuit.arrays import Floats
from pclang.runtime import alarms
from pclang.runtime.answers import Unknown
from pclang.runtime.engine import Engine
from pclang.tables.chosen_rows import ChosenRows


class SurpriseQueries(ModelBase):
    @takes_params
    @lazy_on_dask
    def explain(
        self,
        X: Any,
        *,
        p_values: bool = False,
        reference: Any = None,
        draws: int = alarms.DRAWS,
        seed: int = 0,
        missing: Names = (),
        unknown: Unknown | None = None,
    ) -> Floats:
        """Rows × variables: log p(cell | the row's other cells); 0 if missing, and -inf for an unseen label.

        With `p_values`, each becomes a p-value as in `p_value`, and those compare across columns.
        """
        rows = tables.read_rows(X, self._variables, missing)
        if p_values:
            scores = np.empty(rows.cells.shape)
            for run, engine, part, baseline in self._comparisons(rows, reference, draws, seed, missing):
                scores[run] = alarms.explanations(engine, part, unknown, baseline)
        else:
            scores = alarms.explanations(self.engine, rows, unknown, None)
        return scores[0] if rows.single else scores

    @takes_params
    @lazy_on_dask
    def p_value(
        self,
        X: Any,
        *,
        reference: Any = None,
        draws: int = alarms.DRAWS,
        seed: int = 0,
        missing: Names = (),
        unknown: Unknown | None = None,
    ) -> Any:
        """The share of rows with each row's gaps that are no more probable than it; 0 for an unseen label.

        Those are `draws` rows from the model, or the held-out rows in `reference`. With 10,000 draws the
        standard error is at most 0.005, and 0.002 near 0.05; for rows with gaps, 0.016 and 0.0035.
        """
        rows = tables.read_rows(X, self._variables, missing)
        shares = np.empty(len(rows.cells))
        for run, engine, part, baseline in self._comparisons(rows, reference, draws, seed, missing):
            shares[run] = alarms.row_p_values(engine, part, unknown, baseline)
        return float(shares[0]) if rows.single else shares

    def _comparisons(
        self, rows: tables.Rows, reference: Any, draws: int, seed: int, missing: Names
    ) -> Iterator[tuple[slice, Engine, tables.Rows, alarms.ReferenceRows]]:
        """Each run of rows that share their `param`s' numbers, with its own rows to be compared with."""
        given = None if reference is None else tables.read_rows(reference, self._variables, missing)
        for run, engine in self.engine.by_numbers(len(rows.cells)):
            if given is None:
                baseline = alarms.ReferenceRows.drawn(engine, draws, seed)
            else:
                baseline = alarms.ReferenceRows.given(engine, given, seed)
            yield run, engine, ChosenRows(rows, rows.cells[run], range(run.start, run.stop)), baseline
