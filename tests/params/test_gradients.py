"""Gradients, against finite differences and closed forms."""

import math

import numpy as np
import pytest

import pclang
from pclang.circuit import LEAF, SUM, Builder
from pclang.circuit.families import FAMILIES
from pclang.fitting.ties import numbers_of, roles_of
from pclang.runtime.param_engine import ParamEngine
from tests.params.models import CONDITIONED, MIXTURE, gappy_rows, random_params, stacked, written
from tests.support import reference
from tests.support.circuits import random_circuit


def differences(function, params, step=2e-7):
    """The step is within the rounding that a list of probabilities may have, and that is divided out."""
    found = {name: np.zeros(numbers.shape) for name, numbers in params.items()}
    for name, numbers in params.items():
        for at in np.ndindex(numbers.shape):
            moved = np.zeros(numbers.shape)
            moved[at] = step
            up, down = (function(params | {name: numbers + sign * moved}) for sign in (1, -1))
            found[name][at] = (up - down) / (2 * step)
    return found


def assert_close(found, expected):
    for name, slopes in expected.items():
        np.testing.assert_allclose(found[name], slopes, rtol=1e-5, atol=1e-6, err_msg=name, strict=True)


@pytest.mark.parametrize("text", [MIXTURE, CONDITIONED], ids=["mixture", "conditioned"])
def test_seeded_numbers_give_finite_differences(text):
    rng = np.random.default_rng(0)
    model = written(text, random_params(rng))
    for seed in range(3):
        rows, shared = gappy_rows(model, 5, seed), random_params(rng)
        each = stacked([random_params(rng) for _ in rows])
        for params in (shared, each, each | {"q": shared["q"]}):
            expected = differences(lambda moved, rows=rows: model.log_prob(rows, params=moved).sum(), params)
            assert_close(model.gradient(rows, params=params), expected)
    logs, slopes = ParamEngine(model.parametric, list(each.values())).row_gradients(None)
    np.testing.assert_allclose(logs, model.log_evidence(params=each))
    expected = differences(lambda moved: model.log_evidence(params=moved).sum(), each)
    assert_close(dict(zip(each, slopes, strict=True)), expected)


def with_every_number_a_param(circuit):
    builder = Builder()
    table, roles = builder.expressions, roles_of(circuit)
    entries = table.declare("numbers", numbers_of(circuit))
    for node, kind in enumerate(circuit.kinds):
        children = circuit.children[circuit.edges(node)].tolist()
        if kind == LEAF:
            slots = circuit.num_edges + np.arange(*circuit.parameter_starts[node : node + 2])
            numbers = np.array(
                [table[entries[at]] if roles[at] else table.values[entries[at]] for at in slots]
            )
            numbers[roles[slots] == "shares"] = table.shares(list(numbers[roles[slots] == "shares"]))
            builder.leaf(FAMILIES[circuit.leaf_families[node]], circuit.leaf_variables[node], numbers)
        elif kind == SUM:
            builder.sum(children, table.shares([table[at] for at in entries[circuit.edges(node)]]))
        else:
            builder.product(children)
    return builder.finish(circuit.root, "random", circuit.variables)


@pytest.mark.parametrize("seed", range(6))
def test_random_circuits_give_finite_differences(seed):
    circuit = random_circuit(seed, 4)
    model = pclang.compile(with_every_number_a_param(circuit))
    rows, numbers = gappy_rows(model, 6, seed), model.params["numbers"]
    np.testing.assert_allclose(
        model.log_prob(rows, params=model.params), reference.log_prob(circuit, rows), atol=1e-9
    )
    inside = np.isfinite(numbers) & (numbers != 0) & (numbers != 1)
    for direction in np.random.default_rng(seed).uniform(-1, 1, (3, len(numbers))) * np.where(
        inside, numbers, 0
    ):
        up, down = (
            model.log_prob(rows, params={"numbers": numbers + step * direction}).sum()
            for step in (2e-7, -2e-7)
        )
        assert model.gradient(rows)["numbers"] @ direction == pytest.approx(
            (up - down) / 4e-7, rel=1e-5, abs=1e-6
        )


def compiled(text):
    return pclang.compile(pclang.loads(text))


def test_where_the_probability_underflows():
    model = compiled("""var B[2000]: bool var X: real param p = 0.25 param m = 0
        circuit c = prod(Bernoulli(b | p=p) for b in B) * Normal(X | mean=m, sd=1)""")
    assert model.gradient([[1] * 2000 + [1e4]]) == pytest.approx({"p": 8000, "m": 1e4})


@pytest.mark.parametrize(
    ("leaf", "p", "cell", "slope"),
    [
        ("Categorical(N | p=[1 - p, p, 0, 0])", 0, 1, 1),
        ("Categorical(N | p=[1 - p, p, 0, 0])", 1, 0, -1),
        ("Binomial(N | n=3, p=p)", 0, 1, 3),
        ("Binomial(N | n=3, p=p)", 0, 2, 0),
        ("Binomial(N | n=3, p=p)", 1, 2, -3),
        ("Binomial(N | n=3, p=p)", 1, 3, 3),
        ("Poisson(N | rate=p, high=4)", 0, 1, 1),
        ("Geometric(N | p=p, high=4)", 1, 1, -1),
    ],
)
def test_one_sided_at_zero_and_one(leaf, p, cell, slope):
    """`slope` is that of the leaf's own probability."""
    model = compiled(
        f"var N: range(4) param p = {p} circuit c = 0.5 * {leaf} + 0.5 * Binomial(N | n=3, p=0.5)"
    )
    probability = math.exp(model.log_prob({"N": cell}))
    assert model.gradient({"N": cell})["p"] == pytest.approx(0.5 * slope / probability, abs=1e-12)


@pytest.mark.parametrize(
    "leaf", ["Normal(X | mean=m, sd=1", "StudentT(X | df=3, loc=m, scale=1", "Laplace(X | loc=m, scale=1"]
)
def test_a_cut_at_the_very_centre(leaf):
    model = compiled(f"var X: real param m = 0 circuit c = {leaf}, low=0)")
    expected = differences(lambda moved: model.log_prob({"X": 1}, params=moved), {"m": np.array(0.0)})
    assert_close(model.gradient({"X": 1}), expected)


def test_rows_that_have_no_gradient():
    model = compiled("var B: bool param p = 0 circuit c = Bernoulli(B | p=p)")
    with pytest.raises(pclang.DataError, match="row 1 is impossible"):
        model.gradient([[0], [1]])
    with pytest.raises(pclang.DataError, match="row 1, column 'B'"):
        model.gradient([[0], [2]])
    assert model.gradient([[0], [2]], unknown="missing") == {"p": -1}


def test_a_subtracted_term_and_a_floor_division():
    model = pclang.compile(
        pclang.loads("""param p = -0.25 param m = 7.5 var A: bool var X: real
        circuit c = ((1 + p) * [A = true] - p * [A = false]) * Normal(X | mean=m // 2 + m, sd=1)""")
    )
    for count in (1, 500):  # In native code, and in NumPy.
        found = model.gradient(np.zeros((count, 2)), params={"p": -0.5})
        assert_close(found, {"p": np.array(-2.0 * count), "m": np.array(-10.5 * count)})
