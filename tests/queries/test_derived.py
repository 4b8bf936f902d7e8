"""`condition`, `marginal` and `entropy` against the reference evaluator."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

import pclang
from pclang import analysis
from pclang.analysis import determinism
from tests.support import reference
from tests.support.circuits import random_circuit, random_rows
from tests.support.programs import MIXTURE, TWINS, model_of


def claiming(circuit):
    """The circuit with every claim that holds."""
    passes = {"deterministic": determinism, "structured": analysis.structure}
    claims = frozenset(name for name in passes if passes[name].check(circuit))
    return pclang.Circuit.of(replace(circuit, claims=claims))


def reloaded(circuit):
    return pclang.loads(pclang.dumps(circuit))


def some_columns(rng):
    return np.sort(rng.choice(5, rng.integers(1, 5), replace=False))


@pytest.mark.parametrize("seed", range(24))
def test_a_marginal_scores_as_missing_cells_do(seed):
    rng = np.random.default_rng(seed)
    circuit = claiming(random_circuit(rng, 5, finite=seed % 3 == 0, deterministic=seed % 2 == 0, zeros=True))
    kept = some_columns(rng)
    marginal = reloaded(circuit.marginal([f"X{column}" for column in reversed(kept)]))
    assert marginal.variables == tuple(circuit.variables[column] for column in kept)
    assert marginal.claims == circuit.claims & claiming(marginal).claims
    rows = np.where(np.isin(range(5), kept), random_rows(rng, circuit, 200, 0.2), np.nan)
    np.testing.assert_allclose(
        reference.log_prob(marginal, rows[:, kept]), reference.log_prob(circuit, rows), atol=1e-11
    )


@pytest.mark.parametrize("seed", range(18))
def test_a_conditional_scores_as_a_ratio_does(seed):
    rng = np.random.default_rng(seed)
    circuit = claiming(random_circuit(rng, 5, finite=seed % 3 == 0, deterministic=seed % 2 == 0, zeros=True))
    is_given = np.isin(range(5), some_columns(rng))
    candidates = np.where(is_given, random_rows(rng, circuit, 500), np.nan)
    logs = reference.log_prob(circuit, candidates)
    first = np.flatnonzero(logs > -np.inf)[0]
    pairs = zip(circuit.variables, candidates[first], strict=True)
    evidence = {v.name: v.domain.value(cell) for v, cell in pairs if not np.isnan(cell)}
    conditional = reloaded(circuit.condition(evidence))
    assert conditional.claims == circuit.claims
    rows = np.where(is_given, candidates[first], random_rows(rng, circuit, 200, 0.2))
    np.testing.assert_allclose(
        reference.log_prob(conditional, rows[:, ~is_given]),
        reference.log_prob(circuit, rows) - logs[first],
        atol=1e-10,
    )


def test_a_point_mass_that_is_ruled_out_still_holds_its_point():
    circuit = pclang.loads(
        """var A: range(4) var X: real
        let never = 0.5 * [A = 0] * [X = 1] + 0.5 * [A = 1] * [X = 1]
        deterministic circuit c = 0.2 * never
            + 0.4 * [A = 2] * Uniform(X | low=0, high=2) + 0.4 * [A = 3] * Normal(X | mean=0, sd=1)"""
    )
    conditional = reloaded(circuit.condition({"A": 2}))
    assert reference.log_prob(conditional, [[1], [1.5]]).tolist() == [-np.inf, math.log(0.5)]
    assert conditional.claims == {"deterministic"}
    assert "Normal" not in pclang.dumps(conditional)
    assert reference.log_prob(circuit.condition({"X": 1}), [[0], [2]]).tolist() == [math.log(0.5), -np.inf]


def test_long_chains_and_evidence_that_underflows():
    circuit = pclang.loads(
        """var X[1500]: bool
        let rest(t, s) = Bernoulli(X[t] | p=0.2 + 0.6 * s) * (
            1 if t == 1499 else 0.9 * rest(t + 1, s) + 0.1 * rest(t + 1, 1 - s))
        structured circuit c = 0.5 * rest(0, 0) + 0.5 * rest(0, 1)"""
    )
    last = circuit.condition({f"X[{t}]": t % 2 for t in range(1499)})
    belief, switch = np.array([0.5, 0.5]), np.array([[0.9, 0.1], [0.1, 0.9]])
    for t in range(1499):
        belief = belief * ([0.2, 0.8] if t % 2 else [0.8, 0.2]) @ switch
        belief /= belief.sum()
    assert pclang.compile(reloaded(last)).query("P(X[1499])") == pytest.approx(belief @ [0.2, 0.8], rel=1e-9)
    assert len(circuit.marginal(["X"]).variables) == 1500


def test_what_makes_no_circuit_is_an_error():
    twins = pclang.loads(TWINS.replace("A, B", "A, B, C").replace("= 0.5", "= [C = 0] * (0.5") + ")")
    for make, words in [
        (lambda: twins.condition({"A": 0, "B": 1}), "impossible"),
        (lambda: twins.condition({"A": 2}), "'A'"),
        (lambda: twins.condition({"D": 1}), "no variable 'D'"),
        (lambda: twins.condition({"A": 0, "B": 0, "C": 0}), "leaves none"),
        (lambda: twins.marginal(["D"]), "no variable 'D'"),
        (lambda: twins.marginal([]), "at least one"),
    ]:
        with pytest.raises(pclang.DataError, match=words):
            make()


@pytest.mark.parametrize("seed", range(8))
def test_entropy_against_enumeration(seed):
    circuit = random_circuit(seed, 5, finite=True, deterministic=True, zeros=True)
    masses = np.exp(reference.log_prob(circuit, reference.assignments(circuit)))
    assert pclang.compile(circuit).entropy() == pytest.approx(stats.entropy(masses), rel=1e-11)


def test_entropy_against_quadrature():
    model = model_of(
        """var X: real var A: bool
        circuit c = 0.2 * [X = 0] * Bernoulli(A | p=0.5)
            + 0.3 * Normal(X | mean=1, sd=2, high=1) * (0.5 * Bernoulli(A | p=0.1) + 0.5 * [A = 1])
            + 0.5 * Gamma(X | shape=2, rate=1, low=1) * Bernoulli(A | p=0.9)"""
    )

    def surprise(x):
        logs = reference.log_prob(model.circuit, [[x, 0], [x, 1]])
        return -np.exp(logs) @ logs

    truth = surprise(0) + sum(integrate.quad(surprise, *piece)[0] for piece in [(-25, 1), (1, 40)])
    assert model.entropy() == pytest.approx(truth, rel=1e-9)


def test_entropy_of_one_leaf():
    assert model_of("var X: real circuit c = Uniform(X | low=0, high=3)").entropy() == pytest.approx(
        math.log(3)
    )


def test_entropy_names_the_sum_that_is_not_deterministic():
    with pytest.raises(pclang.NotTractable, match="the sum `m`"):
        model_of(MIXTURE).entropy()
