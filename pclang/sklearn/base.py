"""What the estimators share: their settings, and the way from scikit-learn's `X` to a circuit's cells."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from pclang import tables
from pclang.api.learning import learn
from pclang.api.model import Model
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.errors import DataError
from pclang.learning import SETTINGS, LeftOutWarning, method_for
from pclang.learning.data.domains import Type, declared_states
from pclang.learning.data.resolution import recorded_domain
from pclang.learning.data.table import checked_weights, copies
from pclang.tables.rows import shown
from pclang.tables.spellings import is_null


class CircuitEstimator(BaseEstimator):
    """The settings are those of `pclang.learn`. `model_` is the compiled circuit."""

    model_: Model

    def __init__(
        self,
        *,
        method: str = "auto",
        types: Mapping[str, Type] | None = None,
        tune: bool = True,
        significance: float | None = None,
        min_rows: int | None = None,
        smoothing: float | None = None,
        runs: int | None = None,
        clusters: int | None = None,
        blur: float | None = None,
        hidden_states: int | None = None,
        time_budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method, self.types, self.tune = method, types, tune
        self.significance, self.min_rows, self.smoothing, self.runs = significance, min_rows, smoothing, runs
        self.clusters, self.blur = clusters, blur
        self.hidden_states, self.time_budget = hidden_states, time_budget
        self.random_state, self.n_jobs = random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validated(self, X: Any, *, reset: bool) -> Any:
        """A table whose names are those of training as it is, and anything else as an array."""
        if not reset:
            check_is_fitted(self)
        if hasattr(type(X), "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if hasattr(self, "feature_names_in_") and _has_text_names(X):
                return X
            return check_array(np.asarray(X), dtype=None, ensure_all_finite="allow-nan", estimator=self)
        if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, dtype=object)  # Beside text, NumPy would turn numbers into text.
        return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")

    def _names(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{column}" for column in range(self.n_features_in_)]

    def _learn(self, X: Any, sample_weight: Any = None, target: pl.Series | None = None) -> None:
        """`X` is validated. With a `target`, the circuit has that after the columns of `X`."""
        is_array = isinstance(X, np.ndarray)
        frame = _frame(X, self._names()) if is_array else tables.read_frame(X)
        frame = frame if target is None else frame.hstack([target])
        # Whole weights repeat rows. In one order, the rows then give the circuit that their copies would.
        rows, weights = chosen_rows(sample_weight, frame.height)
        sortable = [
            column for column in frame[rows] if not column.dtype.is_nested() and column.dtype != pl.Object
        ]
        sortable = [column.fill_nan(None) if column.dtype.is_float() else column for column in sortable]
        order = np.lexsort([rows * 0, *(column.rank("min").fill_null(0).to_numpy() for column in sortable)])
        frame, weights = frame[rows[order]], None if weights is None else weights[order]

        types = {**declared_states(X), **(self.types or {})}
        for column in frame.get_columns():
            values = (column.drop_nans() if column.dtype.is_float() else column).drop_nulls()
            if frame.height and values.is_empty() and types.get(column.name) != "ignore":
                warnings.warn(f"left out column {column.name!r}, which has no value", LeftOutWarning, 3)
                types[column.name] = "ignore"
            elif column.dtype.is_float() and column.name not in types:
                is_target = target is not None and column.name == target.name
                if is_target or (is_array and values.n_unique() == len(values) > 2):
                    types[column.name] = recorded_domain(values.to_numpy())  # Never identifiers or codes.
        settings, threads = self._settings(), effective_n_jobs(self.n_jobs)
        if target is not None:
            has_target = method_for(settings, self.method) in ("auto", "mixtures")
            settings |= {"target": target.name if has_target else None, "gaps": "informative"}
        circuit = learn(
            frame,
            method=self.method,
            types=types,
            weights=weights,
            tune=self.tune,
            seed=seed_of(self.random_state),
            threads=threads,
            **settings,
        )
        self.model_, self.n_samples_fit_ = Model(circuit, threads), frame.height

    def _settings(self) -> dict[str, Any]:
        return {setting: getattr(self, setting) for setting in SETTINGS}

    def _read(self, X: Any, absent: Sequence[str] = ()) -> tuple[tables.Rows, Floats, Bools]:
        """The rows of a validated `X`, their cells with unseen values as missing, and where those are."""
        variables = self.model_.circuit.variables
        rows = tables.read_rows(
            _frame(X, self._names()) if isinstance(X, np.ndarray) else X, variables, absent
        )
        is_unseen = tables.outside(rows.cells, variables)
        is_faulty = is_unseen & np.isinf(rows.cells) & [not v.domain.is_finite for v in variables]
        if is_faulty.any():
            row, column = divmod(int(is_faulty.argmax()), len(variables))
            raise DataError(
                f"{rows.place(row)}, column {variables[column].name!r}: "
                f"expected a finite number, not {shown(rows.value(row, column))}"
            )
        return rows, np.where(is_unseen, np.nan, rows.cells.astype(np.float64)), is_unseen


def chosen_rows(sample_weight: Any, height: int) -> tuple[Ints, Floats | None]:
    """The rows to learn from, and their weights if repeating rows does not do the job."""
    if sample_weight is None:
        return np.arange(height), None
    return copies(checked_weights(np.asarray(sample_weight), height))


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _has_text_names(table: Any) -> bool:
    return all(isinstance(name, str) for name in getattr(table, "column_names", table.columns))


def _frame(array: NDArray[Any], names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame({name: _column(array[:, at]) for at, name in enumerate(names)})


def _column(values: NDArray[Any]) -> pl.Series:
    """Labels if any cell is text, or else numbers."""
    if values.dtype.kind in "OU":
        cells = [None if is_null(value) else value for value in values.tolist()]
        if any(isinstance(cell, str) for cell in cells):
            return pl.Series([None if cell is None else str(cell) for cell in cells])
        values = np.array(cells, dtype=np.float64)
    return pl.Series(np.array(values, dtype=np.float64))
