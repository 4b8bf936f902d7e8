"""scikit-learn estimators that learn a circuit, and answer from its compiled model."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "pclang.sklearn needs scikit-learn. Install pclang with its `sklearn` extra, "
        "or run `pip install scikit-learn`.",
        name="sklearn",
    )

from pclang.sklearn.estimators import CircuitDensity, CircuitImputer
from pclang.sklearn.outliers import CircuitOutlierDetector
from pclang.sklearn.predictors import CircuitClassifier, CircuitRegressor

__all__ = [
    "CircuitClassifier",
    "CircuitDensity",
    "CircuitImputer",
    "CircuitOutlierDetector",
    "CircuitRegressor",
]
