"""Each step against hmmlearn, scikit-learn, SciPy and plain counting."""

import pickle
import warnings

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from scipy import optimize, stats
from sklearn.mixture import GaussianMixture

import pclang
from pclang.circuit.families import BY_NAME
from pclang.fitting import FitSettings, LocalRows, run_fit
from pclang.fitting.layout import FitLayout
from pclang.fitting.statistics import Expectation
from tests.fitting.files import hmm_text, mixture_text, params
from tests.support import reference
from tests.support.circuits import SAMPLE_LEAVES, every_family_circuit, random_circuit

EXACT = {"smoothing": 0, "tolerance": 0}


def history(circuit, rows, **options):
    seen = []
    fitted = pclang.fit(circuit, rows, progress=seen.append, **options)
    return fitted, np.array([each.log_likelihood for each in seen])


@pytest.mark.parametrize("states", [2, 5])
def test_each_step_is_baum_welch(states):
    rng = np.random.default_rng(states)
    start, switch = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    emit, rolls = rng.dirichlet(np.ones(4), states), rng.integers(4, size=(30, 25))
    peer = CategoricalHMM(states, n_features=4, n_iter=1, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = start, switch, emit
    circuit = pclang.loads(hmm_text(start, switch, emit, 25))
    for _ in range(3):
        peer.fit(rolls.reshape(-1, 1), [25] * 30)
        circuit = pclang.fit(circuit, rolls, iterations=1, **EXACT)
        found = params(circuit)
        np.testing.assert_allclose(found["start"], peer.startprob_, rtol=1e-10)
        np.testing.assert_allclose(found["switch"], peer.transmat_, rtol=1e-10)
        np.testing.assert_allclose(found["emit"], peer.emissionprob_, rtol=1e-10)


@pytest.mark.parametrize("steps", [1, 2, 10])
def test_each_step_is_that_of_a_diagonal_mixture(steps):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 3)) + 2 * rng.integers(3, size=(900, 1))
    w, mean, sd = rng.dirichlet(np.full(4, 5)), rng.normal(2, 2, (4, 3)), rng.uniform(1, 2, (4, 3))
    starts = {"weights_init": w, "means_init": mean, "precisions_init": sd**-2}
    with warnings.catch_warnings(action="ignore"):
        peer = GaussianMixture(4, covariance_type="diag", reg_covar=0, tol=0, max_iter=steps, **starts).fit(
            rows
        )
    found = params(pclang.fit(pclang.loads(mixture_text(w, mean, sd)), rows, iterations=steps, **EXACT))
    np.testing.assert_allclose(found["w"], peer.weights_, rtol=1e-10)
    np.testing.assert_allclose(found["mean"], peer.means_, rtol=1e-10)
    np.testing.assert_allclose(found["sd"] ** 2, peer.covariances_, rtol=1e-10)


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_the_likelihood_never_falls(seed):
    circuit = every_family_circuit() if seed is None else random_circuit(seed, 4, zeros=True)
    rows = pclang.compile(circuit).sample(150, seed=1)
    rows[np.random.default_rng(seed or 0).random(rows.shape) < 0.2] = np.nan
    fitted, logs = history(circuit, rows, iterations=5 if seed else 1, **EXACT)
    assert np.diff(logs).min() > -1e-11
    assert logs[-1] > logs[0]
    assert reference.log_prob(fitted, rows).mean() == pytest.approx(logs[-1], abs=1e-7)
    assert not fitted.weights[circuit.weights == 0].any()


def lone(leaf):
    builder = pclang.circuit.Builder()
    root = builder.leaf(leaf.family, 0, leaf.family.pack(leaf.arguments))
    return builder.finish(root, "one", [pclang.circuit.Variable("X", leaf.domain)])


FITTED = [leaf for leaf in SAMPLE_LEAVES if leaf.family.roles and leaf.arguments.get("p") not in (0, 1)]


def test_every_family_says_how_it_is_fitted():
    assert {family.name for family in BY_NAME.values() if not family.roles} == {"Indicator", "Uniform"}


@pytest.mark.parametrize("leaf", FITTED, ids=str)
def test_a_leaf_reaches_a_maximum_of_scipys_likelihood(leaf):
    circuit = lone(leaf)
    rows = pclang.compile(circuit).sample(1500, seed=2)
    fitted = pclang.fit(circuit, rows, smoothing=0, tolerance=1e-12, iterations=300)
    found = leaf.family.unpack(fitted.parameters.tolist())
    roles = dict(zip([each.name for each in leaf.family.parameters], leaf.family.roles, strict=False))

    def score(arguments):
        return reference.log_prob(lone(leaf._replace(arguments=arguments)), rows).mean()

    best, slack = score(found), 1e-5 if leaf.family.name == "Laplace" else 1e-8  # It has a kink at each row.
    assert best >= score(leaf.arguments)
    for name, value in found.items():
        if not roles.get(name):
            assert value == leaf.arguments[name]
        elif roles[name] == "shares":
            for shake in np.random.default_rng(0).uniform(0.98, 1.02, (4, len(value))):
                assert score(found | {name: (value * shake / (value @ shake)).tolist()}) <= best + 1e-8
        else:
            assert max(score(found | {name: value * factor}) for factor in (0.99, 1.01)) <= best + slack


def test_a_numerical_step_finds_the_maximum_from_afar():
    x = np.random.default_rng(0).gamma(40, 250, 2000)
    text = "var X: real param a = 1 param b = 1 circuit c = Gamma(X | shape=a, rate=b)"
    found = params(pclang.fit(pclang.loads(text), x[:, None], smoothing=0))
    shape, _, scale = stats.gamma.fit(x, floc=0)
    assert [found["a"], found["b"]] == pytest.approx([shape, 1 / scale], rel=1e-5)


def test_a_parameter_tied_across_families():
    rng = np.random.default_rng(0)
    x, k = rng.normal(4, 1, 300), rng.poisson(3, 300)
    text = "var X: real var K: count param m = 1 circuit c = Normal(X | mean=m, sd=1) * Poisson(K | rate=m)"
    best = optimize.brentq(lambda m: (x - m).sum() + (k / m - 1).sum(), 0.1, 10)
    assert params(pclang.fit(pclang.loads(text), np.c_[x, k]))["m"] == pytest.approx(best, rel=1e-6)


def test_a_tied_mean_and_a_tied_spread():
    rows = np.random.default_rng(0).normal([3, 4, 9], [1, 2, 1], (200, 3))
    text = """var A, B, C: real param m = 0 param n = 0 param s = 1
    circuit c = Normal(A | mean=m, sd=1) * Normal(B | mean=m, sd=2) * Normal(C | mean=n, sd=s)"""
    found = params(pclang.fit(pclang.loads(text), rows, iterations=1))
    assert found["m"] == pytest.approx(np.average(rows[:, :2].mean(axis=0), weights=[4, 1]))
    assert found["s"] == pytest.approx(rows[:, 2].std())
    text = """var A, B, C: real param m = [0, 0, 0] param s = 1
    circuit c = prod(Normal([A, B, C][i] | mean=m[i], sd=s) for i in range(3))"""
    assert params(pclang.fit(pclang.loads(text), rows))["s"] == pytest.approx(rows.var(axis=0).mean() ** 0.5)


def test_a_missing_cell_adds_nothing():
    text = """var X: real var B: bool var K: {"a", "b"}
    param m = 0 param s = 1 param p = 0.5 param q = [0.5, 0.5]
    circuit c = Normal(X | mean=m, sd=s) * Bernoulli(B | p=p) * Categorical(K | p=q)"""
    nan = np.nan
    rows = [[1, nan, 0], [3, 1, nan], [nan, 0, 1], [nan, 0, 1], [nan, 0, 1]]
    found = params(pclang.fit(pclang.loads(text), rows, iterations=1, smoothing=0))
    assert [found["m"], found["s"], found["p"], *found["q"]] == pytest.approx([2, 1, 0.25, 0.25, 0.75])


def test_a_narrow_leaf_far_from_zero_keeps_its_digits():
    x = 1e9 + np.random.default_rng(0).normal(size=(500, 1)) * 1e-3
    fitted = pclang.fit(pclang.loads("var X: real circuit c = Normal(X | mean=0, sd=1)"), x, smoothing=0)
    assert fitted.parameters[1] == pytest.approx((x - 1e9).std(), rel=1e-6)


def test_parameters_are_recovered_from_the_circuits_own_samples():
    text = """var X, T: real var K: count
    param w = {} param shape = {} param rate = {} param loc = {} param df = {} param calls = {}
    circuit c = sum(w[k] * Gamma(X | shape=shape[k], rate=rate[k]) * Poisson(K | rate=calls[k])
        * StudentT(T | df=df, loc=loc[k], scale=1) for k in range(2))"""
    truth = pclang.loads(text.format([0.3, 0.7], [2, 9], [1, 1.5], [-2, 3], 4, [1, 6]))
    start = pclang.loads(text.format([0.5, 0.5], [1, 1], [1, 1], [-1, 1], 10, [2, 3]))
    fitted = pclang.fit(start, pclang.compile(truth).sample(8000, seed=0))
    np.testing.assert_allclose(fitted.parameters, truth.parameters, rtol=0.1)
    np.testing.assert_allclose(fitted.weights, truth.weights, rtol=0.05)


@pytest.mark.parametrize(
    "leaf",
    [
        "Normal(X | mean=4, sd=1)",
        "LogNormal(X | mu=1, sigma=1)",
        "StudentT(X | df=3, loc=4, scale=1)",
        "Gamma(X | shape=4, rate=1)",
        "Exponential(X | rate=1, low=5)",
    ],
)
def test_a_collapse_is_kept_finite_and_smoothing_stops_it_at_the_resolution(leaf):
    circuit = pclang.loads(f"var X: real circuit c = 0.5 * {leaf} + 0.5 * Uniform(X | low=0, high=100)")
    rows = np.r_[np.full(60, 5.0), np.arange(50.0, 90)][:, None]
    _, logs = history(circuit, rows, iterations=12, **EXACT)
    assert np.isfinite(logs).all()
    assert all(
        rise > -1e-9 or log > 100 for rise, log in zip(np.diff(logs), logs, strict=False)
    )  # Until it is stopped.
    height = np.exp(pclang.compile(pclang.fit(circuit, rows)).log_prob({"X": 5})) / 0.6
    assert height == pytest.approx(12**0.5 * (1 if "low" in leaf else stats.norm.pdf(0)), rel=0.05)


def test_statistics_add_up_over_parts_and_threads_change_no_digit():
    circuit = every_family_circuit()
    cells, weights, *_ = LocalRows.of(pclang.compile(circuit).sample(20_000, seed=0))
    layout = pickle.loads(pickle.dumps(FitLayout.untied(circuit)))
    expect = Expectation(layout, circuit)
    whole, threaded = expect(cells, weights), Expectation(layout, circuit, threads=3)(cells, weights)
    parts = expect(cells[:70], weights[:70]) + pickle.loads(pickle.dumps(expect(cells[70:], weights[70:])))
    assert threaded.log_likelihood == whole.log_likelihood == pytest.approx(parts.log_likelihood)
    np.testing.assert_array_equal(threaded.counts, whole.counts)
    np.testing.assert_allclose(parts.counts, whole.counts)
    for key, moments in whole.moments.items():
        np.testing.assert_array_equal(threaded.moments[key], moments)
        np.testing.assert_allclose(parts.moments[key], moments)


def test_a_shared_chain_is_fitted_with_no_file():
    lets = "".join(f"let n{i + 1} = 0.5 * n{i} + 0.5 * n{i}\n" for i in range(60))
    circuit = pclang.loads(f"var B: bool let n0 = Bernoulli(B | p=0.5) {lets} circuit c = n60")
    fitted = run_fit(circuit, LocalRows.of([[1], [1], [1], [0]]), FitSettings(smoothing=0))
    assert fitted.best.circuit.parameters == pytest.approx([0.75])
    assert fitted.stop == "converged"
