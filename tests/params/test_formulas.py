"""Weighted counts and marginals of public formulas, against PySDD's."""

import numpy as np
import pytest

import pclang
from pclang.runtime.param_engine import ParamEngine

# By PySDD 1.0.6, with the chances below: the log count, X[1]'s marginal, and the sum of (i + 1) × X[i]'s.
PYSDD = {
    "4-grid": (-20.7314676818626, 0.21219490188159718, 148.79539617603314),
    "road_r": (-12.467516747263003, 0.025459343276053252, 257.9316696668152),
    "sudoku_4": (-39.42939750423825, 0.18413496460577733, 520.0000000000002),
    "random45": (-6.868435362133447, 0.49174150547377893, 533.1720189534201),
}


@pytest.mark.parametrize("name", PYSDD)
def test_counts_and_marginals(public_data, name):
    model = pclang.compile(public_data / "formulas" / f"{name}.sdd")
    places = np.arange(len(model.params["p"]))
    p = (places % 9 + 1) / 10
    (log_count,), ((slopes,),) = ParamEngine(model.parametric, [p]).row_gradients(None)
    marginals = p + p * (1 - p) * slopes
    assert (log_count, marginals[1], marginals @ (places + 1)) == pytest.approx(PYSDD[name], rel=1e-10)
