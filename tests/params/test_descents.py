"""`map` and `sample` with `params=` run on one plan, and answer as the file with those numbers does."""

import numpy as np
import pytest
from scipy import stats

import pclang
from pclang.runtime.param_engine import ParamEngine
from tests.params.models import CONDITIONED, MIXTURE, gappy_rows, random_params, stacked, written

STORY = """param w = {w} param logits = {logits} param mean = {mean} param s = {s} param q = {q}
let hidden(i) ~ Bernoulli(p=q[i])
var A: range(3) ~ hidden(0) + hidden(1)
var B: bool ~ Bernoulli(p=w[0] if A == 1 else 1 / (1 + exp(-logits[0])))
var X: real(step=0.25) ~ Normal(mean=mean[0], sd=s) if B else Laplace(loc=0, scale=1)
var N: count ~ Poisson(rate=5 * mean[1] + A)
let seen ~ Bernoulli(p=w[1] if B else 0.1)
circuit m | seen"""

RNG = np.random.default_rng(1)
START, *SETS = (random_params(RNG) for _ in range(9))


@pytest.fixture
def no_more_plans(monkeypatch):
    monkeypatch.delattr(ParamEngine, "engine_at")


@pytest.mark.parametrize("text", [STORY, CONDITIONED], ids=["story", "conditioned"])
def test_map(text, no_more_plans):
    model = written(text, START)
    rows = gappy_rows(model, len(SETS))
    rows[::2] = np.nan
    expected = [written(text, each).map(rows)[row] for row, each in enumerate(SETS)]
    np.testing.assert_allclose(model.map(rows, params=stacked(SETS)), expected, atol=1e-12)
    np.testing.assert_allclose(model.map(rows, params=SETS[0]), written(text, SETS[0]).map(rows), atol=1e-12)


@pytest.mark.parametrize("text", [STORY, CONDITIONED, MIXTURE], ids=["story", "conditioned", "mixture"])
def test_samples(text, no_more_plans):
    model, count = written(text, START), 4000
    params = {
        name: np.tile(each, (count, *[1] * (each.ndim - 1))) for name, each in stacked(SETS[:2]).items()
    }
    given = np.full((2 * count, len(model.circuit.variables)), np.nan)
    given[1::2, 1] = 1
    drawn = model.sample(given=given, seed=0, params=params)
    for row, each in enumerate(SETS[:2]):
        expected = written(text, each).sample(given=given[row::2], seed=1)
        for ours, theirs in zip(
            *(np.c_[rows, rows.sum(axis=1)].T for rows in (drawn[row::2], expected)), strict=True
        ):
            assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3
    whole = model.sample(100, seed=3, params=SETS[0])
    np.testing.assert_array_equal(model.sample(1, seed=3, first_row=70, params=SETS[0]), whole[70:71])


def test_weights_of_zero_and_an_impossible_condition():
    model = written(CONDITIONED, START)
    assert model.sample(3, params={"q": [[1, 0], [0, 1], [1, 1]]})[:, :2].tolist() == [[1, 0], [0, 1], [1, 1]]
    with pytest.raises(pclang.DataError, match="row 1: the circuit's condition is impossible"):
        model.sample(2, params={"q": [[0.5, 0.5], [0, 0]]})


def test_completions_of_one_row_with_numbers_for_each_and_no_rows():
    model = written(CONDITIONED, START)
    drawn = model.sample(2, given={"A": True}, params={"mean": [[-100, 0], [100, 0]]}, seed=0)
    assert drawn[:, 3] == pytest.approx([-100, 100], abs=10)
    assert model.map(drawn[:0], params={"s": []}).shape == (0, 4)


def test_a_density_that_loses_its_bound():
    model = pclang.compile(pclang.loads("var X: real param k = 2 circuit m = Gamma(X | shape=k, rate=1)"))
    assert model.map([[np.nan]], params={"k": 3}).tolist() == [[2]]
    with pytest.raises(pclang.NotTractable, match="has no bound"):
        model.map([[np.nan]], params={"k": 0.5})
