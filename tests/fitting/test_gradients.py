"""Fits that EM has no formula for, against SciPy on likelihoods that are written out."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import pclang
from pclang.fitting import FitSettings, LocalRows, run_fit
from tests.fitting.files import params

RNG = np.random.default_rng(0)
EXACT = {"smoothing": 0, "tolerance": 1e-12, "iterations": 300}
CAUSES = RNG.integers(2, size=(600, 3))
TABLE = """var C[3]: bool var E: bool {}
let case(c) = prod([C[i] = c[i]] for i in range(3)) * Bernoulli(E | p={})
circuit m = sum(1/8 * case([a, b, c]) for a in range(2) for b in range(2) for c in range(2))"""
LOGISTIC = TABLE.format(
    "param w = [0, 0, 0] param b = 0", "1 / (1 + exp(-b - sum(w[i] * c[i] for i in range(3))))"
)
EFFECTS = RNG.random(600) < special.expit(CAUSES @ [2, -1, 0.5] - 1)


def best(chance, effects, start):
    def loss(x):
        return -stats.bernoulli.logpmf(effects, np.clip(chance(x), 1e-12, 1 - 1e-12)).sum()

    return optimize.minimize(loss, start, method="Nelder-Mead", tol=1e-9, options={"maxiter": 5000}).x


def test_a_logistic_table():
    found = params(pclang.fit(pclang.loads(LOGISTIC), np.c_[CAUSES, EFFECTS], **EXACT))
    expected = best(lambda x: special.expit(CAUSES @ x[:3] + x[3]), EFFECTS, [2, -1, 0.5, -1])
    assert [*found["w"], found["b"]] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("truth", [[0.8, 0.5, 0.3, 0.1], [1, 0.5, 0.3, 0.1]])
def test_a_noisy_or(truth):
    def chance(x):
        return 1 - (1 - x[3]) * np.prod(1 - np.array(x[:3]) * CAUSES, axis=1)

    text = TABLE.format(
        "param w = [0.5] * 3 param leak = 0.5", "1 - (1 - leak) * prod(1 - w[i] * c[i] for i in range(3))"
    )
    effects = np.random.default_rng(1).random(600) < chance(truth)
    found = params(pclang.fit(pclang.loads(text), np.c_[CAUSES, effects]))
    expected = np.minimum(best(lambda x: chance(np.minimum(x, 1)), effects, truth), 1)
    assert [*found["w"], found["leak"]] == pytest.approx(expected, abs=2e-3)


def test_a_spread_by_its_logarithm_with_restarts():
    x = RNG.normal(1000, 0.01, (300, 1))
    circuit = pclang.loads(
        "var X: real param m = 0 param s = 0 circuit c = Normal(X | mean=2 * m, sd=exp(s))"
    )
    found = params(pclang.fit(circuit, x, restarts=1))
    assert found["m"] == pytest.approx(x.mean() / 2, abs=1e-5)
    assert np.exp(found["s"]) == pytest.approx(x.std(), rel=1e-3)


def test_a_conditioned_model():
    """Only families with a boy are seen, so the share of boys among them is too high."""
    text = """var A, B: bool param p = 0.5
    circuit c = unnormalized(p * [A = true] * Bernoulli(B | p=p) + (1 - p) * p * [A = false] * [B = true])"""
    found = params(pclang.fit(pclang.loads(text), [[1, 1], [1, 0], [0, 1]], weights=[9, 21, 21], **EXACT))
    assert found["p"] == pytest.approx(0.3)


def test_two_lists_that_share_a_number():
    text = """var K: range(3) var B: bool param p = 0.25 param q = 0.25
    circuit c = Categorical(K | p=[p, q, 1 - p - q]) * Bernoulli(B | p=p)"""
    found = params(pclang.fit(pclang.loads(text), [[0, 1], [1, 1], [2, 0], [2, 0], [2, 0]], **EXACT))
    assert [found["p"], found["q"]] == pytest.approx([0.3, 0.7 / 4])


@pytest.mark.parametrize("weights", ["p * p * 4, 0.75", "1 - p, 0.25"])
def test_probabilities_that_add_up_only_by_chance(weights):
    circuit = pclang.loads(f"var B: bool param p = 0.25 circuit c = Categorical(B | p=[{weights}])")
    with pytest.raises(pclang.CircuitError, match="add up to 1 only at its present numbers"):
        pclang.fit(circuit, [[0]])


@pytest.mark.parametrize("sd", ["s", "abs(s)"])
def test_a_sparse_column_does_not_floor_a_shared_width(sd):
    rows = RNG.normal(size=(1000, 3))
    rows[:, 2] = [2.5, -2.5, *[np.nan] * 998]
    text = f"var X[3]: real param s = 2.0 circuit c = prod(Normal(X[t] | mean=0, sd={sd}) for t in range(3))"
    found = params(pclang.fit(pclang.loads(text), rows))
    assert abs(found["s"]) == pytest.approx(np.sqrt(np.nanmean(rows**2)), rel=1e-4)


@pytest.mark.parametrize("p", ["p", "abs(p)"])
@pytest.mark.parametrize("weight", [1e-4, 1e-12, 1, 1e4])
def test_smoothing_does_not_depend_on_the_weights_scale(p, weight):
    circuit = pclang.loads(f"var B: bool param p = 0.5 circuit c = Bernoulli(B | p={p})")
    rows = np.arange(10_000)[:, None] < 2
    found = params(pclang.fit(circuit, rows, weights=np.full(10_000, weight)))
    assert found["p"] == pytest.approx(0.0002, rel=0.02)


def test_leaves_that_share_nothing_each_reach_their_own_maximum_in_a_few_steps():
    """Narrow counts send a `NegativeBinomial` toward infinity, which must not stall the others."""
    random = np.random.default_rng(0)
    rows = np.column_stack([random.binomial(9, 0.5, 600), *random.gamma([0.5, 3, 40], 2.0, (600, 3)).T])
    circuit = pclang.loads(
        "var N: count\nvar X[3]: real\n"
        "circuit c = NegativeBinomial(N | n=2, p=0.5) * "
        "prod(Gamma(X[i] | shape=2, rate=1 / (1 + 9 * i)) for i in range(3))"
    )
    fitted = run_fit(circuit, LocalRows.of(rows), FitSettings(iterations=15)).best.circuit
    for column in 1, 2, 3:
        (leaf,) = np.flatnonzero(fitted.leaf_variables == column)
        shape, _, scale = stats.gamma.fit(rows[:, column], floc=0)
        start = fitted.parameter_starts[leaf]
        np.testing.assert_allclose(fitted.parameters[start : start + 2], [shape, 1 / scale], rtol=0.02)


@pytest.mark.parametrize("scale", [1e-4, 1e-150])
def test_weights_that_are_shares_fit_as_their_counts_do(scale):
    circuit = pclang.loads("var N: count param rate = 0.5 circuit c = Poisson(N | rate=rate)")
    rows, counts = np.array([[0], [1]]), np.array([9999, 1])
    fitted = pclang.fit(circuit, rows, weights=scale * counts)
    assert params(fitted)["rate"] == pytest.approx(1e-4, rel=2e-3)
    error = pclang.standard_errors(fitted, rows, weights=scale * counts)["rate"]
    assert error == pytest.approx(np.sqrt(1e-4 / (scale * counts.sum())), rel=1e-2)


def test_pruning_does_not_depend_on_the_weights_scale():
    circuit = pclang.loads(
        "var C[3]: bool circuit c = sum(prod(Bernoulli(c | p=p) for c in C) / 3 for p in [0.1, 0.5, 0.8])"
    )
    whole, light = (circuit.prune(CAUSES, 8, weights=np.full(600, weight)) for weight in (1, 1e-5))
    assert light.parameters == pytest.approx(whole.parameters)


@pytest.mark.parametrize("df", [1000, 1e9])
def test_a_large_df_comes_back_to_heavy_tails(df):
    rows = 5 + 2 * np.random.default_rng(0).standard_t(3, (300, 1))
    text = f"var X: real param t = [{df}, 0, 1] circuit c = StudentT(X | df=t[0], loc=t[1], scale=t[2])"
    found = params(pclang.fit(pclang.loads(text), rows))["t"]
    assert found == pytest.approx(stats.t.fit(rows, 3, loc=5, scale=2), rel=1e-2)
