"""Joint tables, mutual information, tiny posteriors and wide domains."""

import math
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pclang
from pclang.codegen.plan import queries
from pclang.runtime import engine, posteriors
from tests.support import circuits, reference
from tests.support.programs import MIXTURE, model_of

NAN = np.nan


def enumerated(circuit, row, columns):
    every = reference.assignments(circuit)
    p = np.exp(reference.log_prob(circuit, every)) * ((every == row) | np.isnan(row)).all(axis=1)
    table = p.reshape([len(variable.domain.states) for variable in circuit.variables]) / p.sum()
    return np.einsum(table, range(table.ndim), columns)


@pytest.mark.parametrize("seed", range(6))
def test_joint_tables_and_mutual_information(seed, monkeypatch):
    monkeypatch.setattr(posteriors, "_CELLS_AT_ONCE", 100 if seed % 2 else 2**22)
    rng = np.random.default_rng(seed)
    circuit = circuits.random_circuit(rng, 5, depth=3, finite=True, zeros=True)
    model, columns = pclang.compile(circuit), rng.permutation(5)[:3].tolist()
    rows = np.where(rng.random((9, 5)) < 0.75, NAN, model.sample(9, seed=0))
    a, b, c = names = [circuit.variables[column].name for column in columns]
    tables = np.array([enumerated(circuit, row, columns) for row in rows])
    assert_allclose(model.posterior(rows, names), tables, rtol=1e-9)
    apart = tables.sum(axis=(2, 3), keepdims=True) * tables.sum(axis=1, keepdims=True)
    expected = special.rel_entr(tables, apart).sum(axis=(1, 2, 3))
    assert_allclose(model.mutual_information(rows, a, [b, c]), expected, atol=1e-12)


def test_one_row_and_bad_names():
    model = model_of(MIXTURE)
    assert_allclose(model.posterior({}, ["B", "A"]), [[0.276, 0.244], [0.384, 0.096]])
    assert model.mutual_information({}, "A", "A") == pytest.approx(stats.entropy([0.66, 0.34]))
    with pytest.raises(pclang.DataError, match="needs the name of a variable"):
        model.posterior({}, [])
    wide = model_of("var X[40]: bool circuit c = prod(Bernoulli(x | p=0.5) for x in X)")
    with pytest.raises(pclang.NotTractable, match="a joint table of 40 variables"):
        wide.posterior({}, ["X"])


def test_every_posterior_that_a_float_holds_keeps_its_digits(cpu):
    model = model_of("""var C: bool var X: real
        circuit c = 0.5 * [C = false] * Normal(X | mean=0, sd=1)
            + 0.5 * [C = true] * Normal(X | mean=10, sd=1)""")
    x = np.arange(-66.0, 78.0)
    rows = np.column_stack([np.full(len(x), NAN), x])
    expected = np.exp(special.log_expit(np.column_stack([50 - 10 * x, 10 * x - 50])))
    assert_allclose(model.posterior(rows, "C"), expected, rtol=1e-10, atol=1e-323)
    assert_allclose([model.posterior(row[None], "C")[0] for row in rows], expected, rtol=1e-10, atol=1e-323)


WITNESSES = """var C: range(3) var X[150]: bool
    let seen(p) = prod(Bernoulli(x | p=p) for x in X)
    circuit c = 0.5 * [C = 0] * seen(0.1) + 0.5 * [C = 1] * seen(0.001)"""


def test_products_of_tables_that_underflow(cpu):
    trues = np.arange(151)
    rows = np.column_stack([np.full(151, NAN), np.arange(150) < trues[:, None]])
    odds = trues * math.log(0.01) + (150 - trues) * math.log(0.999 / 0.9)
    expected = np.column_stack([special.expit(-odds), special.expit(odds), np.zeros(151)])
    assert_allclose(model_of(WITNESSES).posterior(rows, "C"), expected, rtol=1e-10)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64", "arm64"), reason="needs a CPU's flag")
def test_a_true_zero_stays_in_plain_doubles():
    query = model_of(WITNESSES).engine.query(queries.posteriors, (0,))
    rows = np.column_stack([np.full(70, NAN), np.zeros((70, 150))])
    for tiny in (1.0, 1e-300):
        assert tiny * tiny <= 1  # An earlier underflow is no reason to doubt these rows.
        assert not query.run(rows)[0][:, 2].any()
    assert [tier for tier, *_ in query._loaded] == [0]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64", "arm64"), reason="needs a CPU's flag")
def test_a_true_zero_beside_densities_is_told_from_an_exp_that_underflows():
    model = model_of("""var C: {0, 1, 2} var X: real
        circuit c = 0.5 * [C = 0] * Normal(X | mean=0, sd=1) + 0.5 * [C = 1] * Normal(X | mean=28, sd=1)""")
    query = model.engine.query(queries.posteriors, (0,))
    assert_allclose(query.run(np.tile([NAN, 14.0], (70, 1)))[0], [[0.5, 0.5, 0]] * 70)
    assert [tier for tier, *_ in query._loaded] == [0]
    assert_allclose(query.run(np.tile([NAN, -10.0], (70, 1)))[0], [[1, math.exp(-672), 0]] * 70, rtol=1e-10)


@pytest.mark.parametrize("height", [1, 9])
def test_an_exp_that_underflows_among_many(height):
    model = model_of("""var C: range(9) var X: real
        circuit c = sum([C = i] * Normal(X | mean=(28 if i == 8 else i / 10), sd=1) / 9 for i in range(9))""")
    expected = special.softmax(stats.norm.logpdf(-10, [*np.arange(8) / 10, 28]))
    assert_allclose(model.posterior(np.tile([NAN, -10.0], (height, 1)), "C")[0], expected, rtol=1e-10)


def test_an_ordinary_posterior_beside_densities_stays_in_plain_doubles():
    model = model_of("var C: bool var X: real circuit c = Bernoulli(C | p=1e-9) * Normal(X | mean=0, sd=1)")
    query = model.engine.query(queries.posteriors, (0,))
    assert_allclose(query.run(np.tile([NAN, 3.0], (70, 1)))[0][:, 1], 1e-9)
    assert [tier for tier, *_ in query._loaded] == [0]


def test_a_rescaled_chain():
    model = model_of("""var C: bool var X[400]: bool
        let rest(t, s) = Bernoulli(X[t] | p=[0.3, 0.4][s]) * (tail(s) if t == 399
            else [0.9, 0.2][s] * rest(t + 1, 0) + [0.1, 0.8][s] * rest(t + 1, 1))
        let tail(s) = Bernoulli(C | p=[1e-250, 1e-280][s])
        circuit c = 0.5 * rest(0, 0) + 0.5 * rest(0, 1)""")
    rows = np.array([[NAN, *[1] * 400], [1, *[1] * 400]])
    expected = np.exp(np.diff(reference.log_prob(model.circuit, rows)))
    assert_allclose(model.posterior(rows[:1], "C")[:, 1], expected, rtol=1e-9)


def test_asking_about_each_name_in_turn_keeps_a_few_plans(monkeypatch):
    monkeypatch.setattr(engine, "_KEPT_EDGES", 0)
    model = model_of("var X[20]: bool circuit c = prod(Bernoulli(X[i] | p=i / 20) for i in range(20))")
    for i in range(20):
        assert_allclose(model.posterior({}, f"X[{i}]"), [1 - i / 20, i / 20])
    assert len(model.engine._queries) == 3
    for i in range(20):
        assert model.quantile({}, f"X[{i}]", 0.5) == (i > 10)
    assert len(model.engine._queries) == 3


def test_a_sum_of_many_indicators():
    model = model_of("""var K: range(12000)
        circuit c = normalize(sum((2 if k == 777 else 1) * [K = k] for k in range(12000)))""")
    assert model.impute({}) == model.map({}) == {"K": 777}
    assert model.posterior({}, "K")[[0, 777]] == pytest.approx([1 / 12001, 2 / 12001])
    assert model.entropy() == pytest.approx(math.log(12001) - 2 * math.log(2) / 12001)


@pytest.mark.parametrize(
    ("mixture", "mode"),
    [
        ("0.5 * Poisson(N | rate=1e12 - 0.5) + 0.5 * NegativeBinomial(N | n=1e10, p=0.01)", 10**12 - 1),
        ("0.6 * Uniform(N | low=0, high=10**12) + 0.4 * Uniform(N | low=10**11, high=10**13)", 10**11),
        ("0.5 * Normal(N | mean=1e9, sd=1e8, high=10**8) + 0.5 * Uniform(N | low=0, high=10**9)", 10**8 - 1),
    ],
)
def test_the_mode_of_a_code_with_wide_leaves(mixture, mode):
    assert model_of(f"var N: code circuit c = {mixture}").impute({}) == {"N": mode}


def test_the_mode_of_a_code_agrees_with_enumeration():
    random, cells = np.random.default_rng(0), np.arange(-200.0, 400)[:, None]
    kinds = ["Normal(N | mean={}, sd={})", "Uniform(N | low={0}, high={0} + {1})", "Poisson(N | rate={})"]
    kinds += ["Laplace(N | loc={0}, scale={1}, low={0} + 3)", "Normal(N | mean={0}, sd={1}, high={0} - 2)"]
    leaves = [kinds[k].format(*random.integers(5, [60, 20])) for k in random.integers(len(kinds), size=60)]
    terms = (f"[K = {at // 3}] * {leaf} / 60" for at, leaf in enumerate(leaves))
    model = model_of(f"var K: range(20) var N: code circuit c = {' + '.join(terms)}")
    filled = model.impute(np.column_stack([range(20), [NAN] * 20]))
    best = [model.log_prob(np.insert(cells, 0, k, axis=1)).max() for k in range(20)]
    assert_allclose(model.log_prob(filled), best, rtol=1e-12)


def test_wide_leaves_of_a_code_that_overlap_are_refused_at_once():
    model = model_of("var N: code circuit c = sum(Normal(N | mean=m, sd=1e9) / 2 for m in [0, 1e9])")
    with pytest.raises(pclang.NotTractable, match="wide and overlap"):
        model.impute({})


def test_arguments_of_the_wrong_kind_say_what_to_write():
    model = model_of("var A, B: bool circuit c = Bernoulli(A | p=0.1) * Bernoulli(B | p=0.3)")
    with pytest.raises(TypeError, match="need an order"):
        model.posterior({}, {"A", "B"})
    with pytest.raises(TypeError, match="given="):
        model.sample({"A": True})
    with pytest.raises(TypeError, match="takes a dict"):
        model.circuit.condition(["A"])


def test_one_name_of_a_missing_column_beside_bounds():
    model = model_of("var X, Other: real circuit c = Normal(X | mean=0, sd=1) * Normal(Other | mean=0, sd=1)")
    assert model.log_prob_between({"X": 0}, {}, missing="Other") == pytest.approx(math.log(0.5))
