"""`MultivariateNormal` leaves, with `params=` and in a fit."""

import numpy as np
import pytest
from scipy import stats

import pclang
from pclang.fitting import FitSettings, LocalRows, run_fit
from tests.fitting.files import params
from tests.params.test_gradients import assert_close, differences

COV = np.array([[4, 1.5, 0], [1.5, 1, 0.3], [0, 0.3, 2]])
RNG = np.random.default_rng(0)
ROWS = RNG.multivariate_normal([1, 2, 3], COV, 400)
GAPPY = np.where(RNG.random(ROWS.shape) < 0.25, np.nan, ROWS)
EXACT = {"smoothing": 0, "tolerance": 1e-12, "iterations": 300}
IDENTITY = "[[1, 0, 0], [0, 1, 0], [0, 0, 1]]"


def one_leaf(declared, mean, cov):
    return pclang.loads(
        f"var X[3]: real {declared}\ncircuit c = MultivariateNormal(X | mean={mean}, cov={cov})"
    )


def test_other_numbers_and_their_gradient():
    model = pclang.compile(
        pclang.loads("""var X[3]: real param m = [0, 0] param r = 0 param s = 1
        let cov = [[s, r, 0], [r, 2, r], [0, r, 3]]
        circuit c = 0.5 * MultivariateNormal(X | mean=m + [1], cov=cov)
            + 0.5 * prod(Normal(x | mean=0, sd=2) for x in X)""")
    )
    shared = {"m": np.array([1.0, 2.0]), "r": np.array(0.5), "s": np.array(4.0)}
    joint = stats.multivariate_normal.pdf(ROWS[:9], [1, 2, 1], [[4, 0.5, 0], [0.5, 2, 0.5], [0, 0.5, 3]])
    expected = np.log((joint + stats.norm.pdf(ROWS[:9], scale=2).prod(axis=1)) / 2)
    np.testing.assert_allclose(model.log_prob(ROWS[:9], params=shared), expected)
    for given in (shared, shared | {"r": np.linspace(-1, 1, 9)}):
        expected = differences(lambda moved: model.log_prob(GAPPY[:9], params=moved).sum(), given)
        assert_close(model.gradient(GAPPY[:9], params=given), expected)
    with pytest.raises(pclang.DataError, match=r"row 1: .* not positive definite"):
        model.log_prob(ROWS[:2], params={"r": [0, 5]})


def test_with_no_gaps_one_step_gives_the_moments():
    for circuit in (
        one_leaf("", "[0, 0, 0]", IDENTITY),
        one_leaf(f"param m = [0] * 3 param S = {IDENTITY}", "m", "S"),
    ):
        table = pclang.fit(circuit, ROWS, iterations=1).parameters.reshape(3, 5)
        np.testing.assert_allclose(table[:, 1:], np.c_[ROWS.mean(axis=0), np.cov(ROWS.T, bias=True)])


def test_em_and_gradients_agree_on_rows_with_gaps():
    declared = f"param m = [0, 0, 0] param S = {IDENTITY}"
    by_em = params(pclang.fit(one_leaf(declared, "m", "S"), GAPPY, **EXACT))
    by_gradient = params(pclang.fit(one_leaf(declared, "[2 * x for x in m]", "S"), GAPPY, **EXACT))
    np.testing.assert_allclose(2 * by_gradient["m"], by_em["m"], atol=1e-4)
    np.testing.assert_allclose(by_gradient["S"], by_em["S"], atol=1e-4)
    np.testing.assert_allclose(by_em["S"], COV, atol=0.5)


def test_classes_that_share_a_covariance():
    text = f"""var B: bool var X[3]: real param m = [[0, 0, 0], [0, 0, 0]] param S = {IDENTITY}
    circuit c = sum(0.5 * [B = b] * MultivariateNormal(X | mean=m[b], cov=S) for b in range(2))"""
    parts = ROWS[:100], ROWS[100:] + 5
    found = params(
        pclang.fit(pclang.loads(text), np.c_[np.arange(400) >= 100, np.vstack(parts)], iterations=1)
    )
    np.testing.assert_allclose(found["S"], sum(len(part) * np.cov(part.T, bias=True) for part in parts) / 400)


def test_a_column_that_repeats_another_leaves_a_valid_leaf():
    rows = ROWS[:, [0, 0, 1]].round(1)
    fitted = pclang.fit(one_leaf("", "[0, 0, 0]", IDENTITY), rows)
    assert np.linalg.eigvalsh(fitted.parameters.reshape(3, 5)[:, 2:])[0] == pytest.approx(0.1**2 / 12)


def test_beside_a_leaf_with_no_formula_it_still_takes_one_step():
    text = f"""var X[3]: real var Y: real
    circuit c = MultivariateNormal(X | mean=[0, 0, 0], cov={IDENTITY}) * Gamma(Y | shape=1, rate=1)"""
    rows = LocalRows.of(np.c_[ROWS, np.exp(ROWS[:, 1])])
    fitted = run_fit(pclang.loads(text), rows, FitSettings(iterations=1)).best.circuit
    table = fitted.parameters[:15].reshape(3, 5)
    np.testing.assert_allclose(table[:, 1:], np.c_[ROWS.mean(axis=0), np.cov(ROWS.T, bias=True)])


def test_a_built_leaf_on_more_rows_than_one_chunk_and_in_batches():
    builder = pclang.CircuitBuilder(dict.fromkeys("XYZ", "real"))
    circuit = builder.circuit(builder.multivariate_normal("XYZ", mean=[0, 0, 0], cov=COV))
    assert pclang.compile(circuit).log_prob(ROWS) == pytest.approx(
        stats.multivariate_normal(cov=COV).logpdf(ROWS)
    )
    rows = np.random.default_rng(1).multivariate_normal([1, 2, 3], COV, 10_000)
    best = stats.multivariate_normal(rows.mean(axis=0), np.cov(rows.T, bias=True)).logpdf(ROWS)
    assert pclang.compile(pclang.fit(circuit, rows)).log_prob(ROWS) == pytest.approx(best)
    batched = pclang.fit(circuit, rows, batch_size=2500, iterations=10)
    assert pclang.compile(batched).log_prob(ROWS).mean() == pytest.approx(best.mean(), abs=0.01)


def test_sketches_of_several_chunks_add_up():
    rows = np.random.default_rng(1).gamma(3, 0.5, (10_000, 1))
    circuit = pclang.loads("var X: real param g = [30, 1] circuit c = Gamma(X | shape=g[0], rate=g[1])")
    shape, _, scale = stats.gamma.fit(rows, floc=0)
    assert params(pclang.fit(circuit, rows, iterations=2))["g"] == pytest.approx([shape, 1 / scale], rel=0.01)
