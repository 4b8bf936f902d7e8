"""`params=` gives the answers of the file that has those numbers written in it."""

import math
import pickle

import numpy as np
import pytest

import pclang
from tests.params.models import CONDITIONED, MIXTURE, gappy_rows, random_params, stacked, written

RNG = np.random.default_rng(0)
START, *SETS = (random_params(RNG) for _ in range(6))
FINITE = CONDITIONED.replace("mean=mean[0], sd=s", "mean=1, sd=2")
QUERIES = {
    "log_prob": lambda model, rows, **options: model.log_prob(rows, **options),
    "given": lambda model, rows, **options: model.log_prob(rows, given=["B"], **options),
    "posterior": lambda model, rows, **options: model.posterior(rows, "B", **options),
    "explain": lambda model, rows, **options: model.explain(rows, **options),
    "mean": lambda model, rows, **options: model.mean(rows, **options),
    "between": lambda model, rows, **options: model.log_prob_between(rows, rows + 1, **options),
    "quantile": lambda model, rows, **options: model.quantile(rows, "X", [0.1, 0.6], **options),
    "cdf": lambda model, rows, **options: model.cdf(rows, "X", **options),
    "p_value": lambda model, rows, **options: model.p_value(rows, draws=100, **options),
    "map": lambda model, rows, **options: model.map(rows, **options),
}


@pytest.mark.parametrize(
    ("text", "names"),
    [(MIXTURE, ["log_prob", "posterior"]), (CONDITIONED, ["given"]), (FINITE, QUERIES)],
    ids=["mixture", "conditioned", "finite"],
)
def test_for_all_rows_and_for_each(text, names):
    model, others = written(text, START), [written(text, each) for each in SETS]
    rows = gappy_rows(model, len(SETS))
    for name in names:
        ask = QUERIES[name]
        expected = [ask(other, rows) for other in others]
        np.testing.assert_allclose(ask(model, rows, params=SETS[0]), expected[0], atol=1e-12, err_msg=name)
        each = [answers[row] for row, answers in enumerate(expected)]
        np.testing.assert_allclose(ask(model, rows, params=stacked(SETS)), each, atol=1e-12, err_msg=name)
    evidence = [other.log_evidence() for other in others]
    assert model.log_evidence(params=SETS[0]) == pytest.approx(evidence[0], abs=1e-12)
    assert model.log_evidence(params=stacked(SETS)) == pytest.approx(evidence, abs=1e-12)
    assert model.query("P(B = true)", params=SETS[0]) == pytest.approx(others[0].query("P(B = true)"))


def test_the_numbers_are_listed_and_others_are_kept():
    model = pickle.loads(pickle.dumps(written(MIXTURE, START)))
    np.testing.assert_equal(model.params, START)
    rows = gappy_rows(model, 200)
    mixed = written(MIXTURE, START | {"s": np.array(3.0)}).log_prob(rows)
    np.testing.assert_allclose(model.log_prob(rows, params={"s": np.full(200, 3, np.float32)}), mixed)
    assert model.log_prob(rows[:0], params={"s": []}).shape == (0,)
    assert pclang.compile(pclang.loads("var B: bool circuit m = [B = true]")).params == {}


def test_a_mass_beyond_doubles_in_either_direction():
    text = """var X[1500]: bool param w = [1, 1]
    circuit m = prod(unnormalized(w[0] * [x = false] + w[1] * [x = true]) for x in X)"""
    model, w = pclang.compile(pclang.loads(text)), np.array([[1, 1], [0.1, 0.2], [30, 10], [1e-320, 0]])
    assert model.log_evidence(params={"w": w}) == pytest.approx(1500 * np.log(w.sum(axis=1)), rel=1e-12)
    assert model.log_prob(np.ones((1, 1500)), params={"w": [1, 3]}) == pytest.approx([1500 * math.log(0.75)])


CHECKED = """var K: range(3) var X: real
param w = [0.5, 0.5, 0] param sd = 1 param n = 2 param cut = 0 param p = 0.2
let at(k, low) = [K = k] * Normal(X | mean=0, sd=sd, low=low, high=low + 1)
let choice = 0 if p < 0.5 else 1
deterministic circuit m = w[0] * at(choice, cut) + w[1] * at(0, len(range(n))) + w[2] * at(0, 0)"""


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sdd": 1}, "no `param` called `sdd`; did you mean `sd`"),
        ({"w": [0.5, 0.5]}, r"`w` must have the shape \(3,\) or \(rows, 3\), not \(2,\)"),
        ({"sd": [1, 2, 3]}, "`sd` has numbers for 3 rows, but there are 2"),
        ({"sd": [1, 2], "p": [0.1]}, "`p` has numbers for 1 rows, and another `param` for 2"),
        ({"sd": "wide"}, "`sd` must be an array of real numbers"),
        ({"sd": [1, -1]}, "row 1: `sd` .* is -1, but must be from"),
        ({"sd": math.nan}, "`sd` is nan"),
        ({"w": [0.6, 0.5, 0]}, r"`w\[0\]` and the rest of its list add up to 1.1, not 1"),
        ({"w": [1.5, -0.5, 0]}, r"`w\[1\]` is -0.5, but must be finite and not negative"),
        ({"p": [0.3, 0.7]}, "row 1: `p` .* decides a condition at line 4"),
        ({"n": 3}, "`n` .* passed to `range`"),
        ({"cut": 1e6}, "`cut` .* keeps only a tail"),
        ({"cut": 1.5}, "`cut` .* claims to be `deterministic`"),
        ({"w": [[0, 1, 0], [0.4, 0.4, 0.2]]}, "row 1: `w` .* claims to be `deterministic`"),
    ],
)
def test_numbers_that_are_refused(params, message):
    with pytest.raises(pclang.DataError, match=message):
        pclang.compile(pclang.loads(CHECKED)).log_prob([[0, 0.5], [0, 2.5]], params=params)


def test_numbers_that_keep_the_structure_and_the_claim():
    params = {"p": 0.4, "cut": -1, "w": [0.2, 0.3, 0.5]}
    assert pclang.compile(pclang.loads(CHECKED)).query("P(X < 0)", params=params) == pytest.approx(0.2)


def test_a_bad_cell_among_rows_with_their_own_numbers():
    model, rows = written(FINITE, START), np.array([[1, 1, 1, 0.5], [1, 7, 1, 0.5]])
    params = {"q": [[0.5, 0.5], [0.3, 0.2]]}
    assert np.isinf(model.explain(rows, params=params)).tolist() == [[False] * 4, [False, True, False, False]]
    with pytest.raises(pclang.DataError, match="row 1, column 'B'"):
        model.p_value(rows, params=params, unknown="error", draws=10)


def test_an_impossible_condition():
    model = written(FINITE, START)
    params = {"q": [[0.5, 0.5], [0, 0]]}
    assert model.log_evidence(params=params)[1] == -np.inf
    with pytest.raises(pclang.DataError, match="row 1: the circuit's condition is impossible"):
        model.log_prob(np.full((2, 4), np.nan), params=params)


@pytest.mark.parametrize("rows", [1, 500])
def test_weights_that_have_underflowed_are_refused(rows):
    text = "var A: bool param w = [0, 0] circuit c = Categorical(A | p=normalize([exp(x) for x in w]))"
    with pytest.raises(pclang.DataError, match="too small to keep its digits"):
        pclang.compile(pclang.loads(text)).log_prob(np.zeros((rows, 1)), params={"w": [-744, -745]})
