"""Estimators of one column from the others, in a joint distribution that is learned for that column."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from pclang import tables
from pclang.circuit.arrays import Floats
from pclang.sklearn.base import CircuitEstimator


class _Predictor(CircuitEstimator):
    target_: str

    def _checked(self, X: Any, y: Any) -> tuple[Any, NDArray[Any]]:
        """Also names the target, after `y` if it has a name."""
        X, name = self._validated(X, reset=True), getattr(y, "name", None)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        if len(y) != len(X):
            raise ValueError(f"X has {len(X):,} rows, but y has {len(y):,}")
        self.target_ = name if isinstance(name, str) and name else "y"
        while self.target_ in self._names():
            self.target_ += "_"
        return X, y

    def _cells_without_target(self, X: Any) -> tuple[Floats, int]:
        """The rows' cells without the target, and the target's position."""
        _, cells, _ = self._read(self._validated(X, reset=False), [self.target_])
        (column,) = tables.positions([self.target_], self.model_.circuit.variables, "the target")
        cells[:, column] = np.nan  # No column may stand in for the target by having a like name.
        return cells, column


class CircuitClassifier(ClassifierMixin, _Predictor):
    """The class's posterior, with missing cells summed out.

    The settings are those of `pclang.learn`. `target_` is the class's name in `model_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        labels = [str(label) for label in self.classes_]
        self._learn(X, sample_weight, pl.Series(self.target_, labels, dtype=pl.Enum(labels)).gather(codes))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Rows × `classes_`."""
        cells, _ = self._cells_without_target(X)
        return self.model_.posterior(cells, self.target_)

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class CircuitRegressor(RegressorMixin, _Predictor):
    """The target's conditional mean and quantiles, with missing cells summed out.

    The settings are those of `pclang.learn`. `target_` is the target's name in `model_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y)
        self._learn(X, sample_weight, pl.Series(self.target_, y.astype(np.float64)))
        return self

    def predict(self, X: Any) -> Floats:
        """Within the bounds that the training targets keep, such as 0 for prices, and not rounded."""
        cells, column = self._cells_without_target(X)
        domain = self.model_.circuit.variables[column].domain
        return np.asarray(np.clip(self.model_.mean(cells)[:, column], domain.min, domain.max))

    def predict_quantiles(self, X: Any, levels: Sequence[float]) -> Floats:
        """Rows × levels. `[0.05, 0.95]` gives an interval that holds the target nine times in ten."""
        cells, _ = self._cells_without_target(X)
        quantiles: Floats = self.model_.quantile(cells, self.target_, levels)
        return quantiles
