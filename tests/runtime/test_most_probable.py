"""Marginal MAP and the k best, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pclang
from pclang import limits
from tests.support import circuits, reference
from tests.support.programs import MIXTURE, model_of

NAN = np.nan


def ranked(circuit, row, over):
    """The log probability of each possible completion of the row's gaps in these columns, best first."""
    gaps = [column for column in over if np.isnan(row[column])]
    values = list(itertools.product(*(circuit.variables[column].domain.cells for column in gaps)))
    completions = np.tile(row, (len(values), 1))
    completions[:, gaps] = values
    logs = reference.log_prob(circuit, completions)
    return np.sort(logs[logs > -np.inf])[::-1]


@pytest.mark.parametrize("seed", range(24))
def test_random_circuits(seed):
    rng = np.random.default_rng(seed)
    circuit = circuits.random_circuit(
        rng, 6, depth=3, finite=seed % 4 > 0, deterministic=seed % 3 == 0, zeros=True
    )
    model = pclang.compile(circuit)
    rows = model.sample(12, seed=seed)
    rows[rng.random(rows.shape) < 0.7] = NAN
    finite = [at for at, variable in enumerate(circuit.variables) if variable.domain.is_finite]
    over = finite if seed % 2 else finite[::2]
    names = [circuit.variables[column].name for column in over]

    best = model.map(rows, over=names)
    stays = ~np.isnan(rows) | ~np.isin(range(6), over)
    assert_array_equal(best[stays], rows[stays])
    assert not np.isnan(best[:, over]).any()
    assert_allclose(
        reference.log_prob(circuit, best), [ranked(circuit, row, over)[0] for row in rows], atol=1e-9
    )

    for row, given in zip(rows[:3], reference.log_prob(circuit, rows), strict=False):
        found = model.top(row, 7, names)
        assert_allclose([log for _, log in found], ranked(circuit, row, over)[:7] - given, atol=1e-9)
        assert_allclose(
            [model.log_prob(values) - given for values, _ in found], [log for _, log in found], atol=1e-9
        )
        assert len({tuple(values.items()) for values, _ in found}) == len(found)


def test_a_choice_among_four_rows_is_exact():
    model = model_of(MIXTURE)
    assert model.map({}) == {"A": False, "B": True}
    assert_allclose(np.exp([log for _, log in model.top({}, 9)]), [0.384, 0.276, 0.244, 0.096])


def test_summing_out_changes_the_answer_and_leaves_the_gap():
    model = model_of("""var A, B: bool
        circuit c = 0.4 * [A = true] * [B = true] + 0.6 * [A = false] * Bernoulli(B | p=0.5)""")
    assert model.map({})["A"] is True
    assert model.map({}, over="A") == {"A": False}
    assert model.top({}, 1, ["A"]) == [({"A": False}, pytest.approx(np.log(0.6)))]
    filled = model.map(pd.DataFrame({"A": [None, None], "B": [None, True]}), over=["A"])
    assert filled["A"].tolist() == [False, True]
    assert filled["B"].isna().tolist() == [True, False]


def test_a_real_is_maximised_where_one_pass_is_exact():
    model = model_of("""var A, B: bool var X: real
        circuit c = 0.7 * [A = 0] * Normal(X | mean=0, sd=9) * Bernoulli(B | p=1)
            + 0.3 * [A = 1] * Normal(X | mean=5, sd=1) * Bernoulli(B | p=0.5)""")
    assert model.map({}, over=["A", "X"]) == {"A": True, "X": 5}
    with pytest.raises(pclang.NotTractable, match="`X` is missing, and has no list of states"):
        model.map({}, over=["X"])
    assert model.map({}, over=["X"], approximate=True) == {"X": 5}
    with pytest.raises(pclang.NotTractable, match="'X' is missing, and has no list of states to rank"):
        model.top({}, 2)


def test_ties_do_not_multiply_the_cases():
    model = model_of("var X[60]: bool circuit c = prod(Bernoulli(x | p=0.5) for x in X)")
    assert_allclose([log for _, log in model.top({}, 5)], [-60 * np.log(2)] * 5)


def test_a_search_past_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_EDGES", 0)
    monkeypatch.setattr(limits, "SEARCH_CASES", 1)
    with pytest.raises(
        pclang.NotTractable, match=r"row 1: .* did not end within its limit.*approximate=True"
    ):
        model_of(MIXTURE).map([[0, 0], [NAN, NAN]])


def test_rows_whose_cases_do_not_fit_together_are_searched_apart(monkeypatch):
    model = pclang.compile(circuits.random_circuit(1, 6, depth=3, finite=True))
    rows = np.full((300, 6), NAN)
    rows[0, 1:] = model.sample(1, seed=0)[0, 1:]
    expected = model.map(rows)
    monkeypatch.setattr(limits, "SEARCH_CELLS", 1000)
    assert_array_equal(model.map(rows), expected)


def test_each_row_has_its_own_params():
    model = model_of("""var A, B: bool param w = 0.9
        circuit c = w * Bernoulli(A | p=0.9) * Bernoulli(B | p=0.5) + (1 - w) * [A = false] * [B = true]""")
    assert model.map(np.full((2, 2), NAN), over="A", params={"w": [0.9, 0.1]})[:, 0].tolist() == [1, 0]


def test_a_padded_sequence_gets_its_own_viterbi_path():
    from hmmlearn.hmm import CategoricalHMM

    rng = np.random.default_rng(0)
    hmm = CategoricalHMM(4, n_features=5)
    hmm.startprob_, hmm.transmat_ = rng.dirichlet(np.ones(4)), rng.dirichlet(np.ones(4), 4)
    hmm.emissionprob_ = rng.dirichlet(np.ones(5), 4)
    model = pclang.compile(pclang.from_estimator(hmm, length=40, states=True))
    names = [variable.name for variable in model.circuit.variables]
    seen = [name for name in names if not name.startswith("State")]
    for length in (1, 17, 40):
        symbols = rng.integers(5, size=length)
        states = [f"State[{t}]" for t in range(length)]
        best = model.map(dict(zip(seen, symbols.tolist(), strict=False)), over=states)
        assert [best[name] for name in states] == hmm.decode(symbols[:, None])[1].tolist()


@pytest.mark.parametrize("far", [0, 1e9])
def test_summed_out_terms_add_up_beside_point_masses_and_far_cells(far):
    """At Y = 0 the first case has 0.242 against 0.199, though each of its terms has only half of that."""
    model = model_of("""var A: bool var X, Y, Z: real
        let two = 0.5 * Normal(Y | mean=-1, sd=1) + 0.5 * Normal(Y | mean=1, sd=1)
        circuit c = Normal(Z | mean=0, sd=1)
            * (0.5 * [A = true] * [X = 5] * two + 0.5 * [A = false] * [X = 6] * Normal(Y | mean=0, sd=2))""")
    rows = np.array([[np.nan, np.nan, y, far] for y in (0, 4, np.nan)])
    assert_array_equal(model.map(rows, over=["A", "X"])[:2, :2], [[1, 5], [0, 6]])
