"""An outlier detector whose threshold comes from rows that its circuit has not seen."""

import copy
import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from pclang import tables
from pclang.api.model import Model
from pclang.circuit.arrays import Floats, gap_patterns, row_bytes
from pclang.errors import DataError
from pclang.learning import method_for
from pclang.learning.data.domains import Type
from pclang.learning.data.table import repeated_by_weight
from pclang.runtime.alarms import scores_with_gaps
from pclang.sklearn.base import CircuitEstimator, chosen_rows, seed_of

_BLUR = 0.25
_FOLDS = 5
_HELD_OUT = 1000
"""Folds are learned until they hold so many rows, which puts a rate of 5% within about 0.7 points."""


class CircuitOutlierDetector(OutlierMixin, CircuitEstimator):
    """Flags the share `contamination` of new rows that are like the training rows, whatever cells they lack.

    The other settings are those of `pclang.learn`.
    """

    offset_: float

    def __init__(  # scikit-learn reads the settings from this signature, so it must repeat them all.
        self,
        *,
        contamination: float = 0.05,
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
        super().__init__(
            method=method,
            types=types,
            tune=tune,
            significance=significance,
            min_rows=min_rows,
            smoothing=smoothing,
            runs=runs,
            clusters=clusters,
            blur=blur,
            hidden_states=hidden_states,
            time_budget=time_budget,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.contamination = contamination

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if not (isinstance(self.contamination, Real) and 0 < self.contamination <= 0.5):
            raise ValueError(f"contamination must be above 0 and at most 0.5, not {self.contamination!r}")
        self._learn(X := self._validated(X, reset=True), sample_weight)
        cells = self._read(X)[1]
        rows, weights = chosen_rows(sample_weight, len(cells))
        cells = cells[rows if weights is None else repeated_by_weight(rows, weights)]
        self._hold_out(cells[np.lexsort(cells.T)])
        self.offset_ = float(self._thresholds(np.zeros((1, len(self.model_.circuit.variables))))[0])
        return self

    def score_samples(self, X: Any) -> Floats:
        """A complete row's log probability. With gaps, it is shifted so that `offset_` is its threshold too.

        With a value not seen in training, it is below `offset_`.
        """
        _, cells, is_unseen = self._read(self._validated(X, reset=False))
        logs = self.model_.log_prob(cells)
        if len(self._known_rows):  # A circuit flatters its own training rows, outliers most of all.
            keys = _keys(cells)
            found = np.minimum(np.searchsorted(self._known_rows, keys), len(self._known_rows) - 1)
            logs = np.where(self._known_rows[found] == keys, self._known_logs[found], logs)
        has_gaps = np.isnan(cells).any(axis=1)
        logs[has_gaps] += self.offset_ - self._thresholds(cells[has_gaps])
        unseen = is_unseen.sum(axis=1) * math.log(self.n_samples_fit_ + 2)
        return np.asarray(np.where(unseen > 0, np.minimum(logs, self.offset_) - unseen, logs))

    def decision_function(self, X: Any) -> Floats:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[Any]:
        """-1 for an outlier, and otherwise 1."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any) -> Floats:
        """Rows × the columns of `X`: each cell's p-value, given the rest of its row; 0 if it is unseen."""
        rows, _, _ = self._read(self._validated(X, reset=False))
        names, result = self._names(), np.ones((len(rows.cells), self.n_features_in_))
        columns = [names.index(variable.name) for variable in rows.variables]
        result[:, columns] = self.model_.explain(rows, p_values=True, unknown="impossible")
        return result

    def _settings(self) -> dict[str, Any]:
        """Without a blur, an odd row that has some common value would pass for a usual one."""
        settings = super()._settings()
        if self.blur is None and method_for(settings, self.method) in ("auto", "mixtures"):
            settings["blur"] = _BLUR
        return settings

    def _hold_out(self, cells: Floats) -> None:
        """Learn again without each of some folds, and keep its rows to compare with, their gaps drawn."""
        seed, variables = seed_of(self.random_state), self.model_.circuit.variables
        order = np.random.default_rng(seed).permutation(len(cells))
        self._folds: list[tuple[Model, Floats]] = []
        known, logs = [cells[:0]], [np.empty(0)]
        for fold in np.array_split(order, _FOLDS) if len(cells) >= 2 * _FOLDS else ():
            fold = fold[: 2 * _HELD_OUT]
            learner = copy.copy(self)
            learner.types = {variable.name: variable.domain for variable in variables}
            try:
                with warnings.catch_warnings(action="ignore"):
                    learner._learn(tables.to_table(np.delete(cells, fold, axis=0), variables, "polars"))
            except DataError:
                continue  # The fold has all the values that there are.
            if learner.model_.circuit.variables != variables:
                continue  # It has all those of some column.
            self._folds.append((learner.model_, learner.model_.sample(given=cells[fold], seed=seed)))
            known.append(cells[fold])
            logs.append(learner.model_.log_prob(cells[fold]))
            if sum(map(len, known)) >= _HELD_OUT:
                break
        self._folds = self._folds or [(self.model_, self.model_.sample(_HELD_OUT, seed=seed))]
        self._known_rows, firsts = np.unique(_keys(np.concatenate(known)), return_index=True)
        self._known_logs = np.concatenate(logs)[firsts]

    def _thresholds(self, cells: Floats) -> Floats:
        """For each row, the `contamination` quantile of the held-out rows' scores, given its gaps."""
        patterns, groups = gap_patterns(cells)
        by_fold = [scores_with_gaps(model.log_prob, rows, patterns) for model, rows in self._folds]
        thresholds = np.empty(len(cells))
        for group, *scores in zip(groups, *by_fold, strict=True):
            threshold = np.quantile(np.concatenate(scores), self.contamination)
            thresholds[group] = threshold - 1e-9 * (1 + abs(threshold))  # A tie is no outlier.
        return thresholds


def _keys(cells: Floats) -> Any:
    """Each row as one value that sorts, the same for float32 and float64."""
    with np.errstate(over="ignore"):
        return row_bytes(np.where(np.isnan(cells), np.nan, cells + 0.0).astype(np.float32))
