"""A huge tree's `log_prob` is planned and assembled with arrays. Here small trees take that way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pclang
from pclang.circuit import BOOL, Builder, Domain, Variable
from pclang.circuit.families import BY_NAME
from pclang.codegen.kernel.instructions import sums
from pclang.codegen.plan import queries, trees
from pclang.codegen.plan.purpose import planning_for
from pclang.runtime import engine
from tests.support import circuits, reference

DOMAINS = [
    BOOL,
    BOOL,
    Domain("labels", tuple("abc")),
    Domain("integers", range(7)),
    Domain("integers", range(40)),
]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(trees, "LEAST_EDGES", 0)
    monkeypatch.setattr(trees, "_MOST_IN_TERM", 4)
    monkeypatch.setattr(sums, "_SUMS_AT_ONCE", 3)


def random_tree(seed, domains):
    """With sums of sums, products of products, zero weights, mixtures over one variable and shared leaves."""
    rng, builder, last = np.random.default_rng(seed), Builder(), {}
    variables = [Variable(f"V{at}", domains[at % len(domains)]) for at in range(12)]

    def grow(scope, depth):
        if len(scope) == 1 and (depth <= 0 or rng.random() < 0.8):
            if scope[0] not in last or rng.random() < 0.7:
                p = rng.dirichlet(np.ones(len(variables[scope[0]].domain.states)))
                last[scope[0]] = builder.leaf(BY_NAME["Categorical"], scope[0], p)
            return last[scope[0]]
        if depth > 0 and (len(scope) == 1 or rng.random() < 0.5):
            weights = [*rng.dirichlet(np.ones(rng.integers(1, 4))), 0.0][: rng.integers(3, 5)]
            return builder.sum([grow(scope, depth - 1) for _ in weights], weights)
        parts = np.array_split(
            rng.permutation(scope), rng.integers(2, len(scope) + 1) if depth > 0 else len(scope)
        )
        return builder.product([grow(part.tolist(), depth - 1) for part in parts])

    return builder.finish(grow(list(range(12)), 4), "tree", variables)


def is_one_step(circuit):
    return isinstance(queries.log_root(circuit).steps[0], trees.SumTree)


@pytest.mark.parametrize("domains", [[BOOL], DOMAINS], ids=["bits", "mixed"])
@pytest.mark.parametrize("seed", range(6))
def test_a_tree_gives_the_reference_values(seed, domains, monkeypatch):
    monkeypatch.setattr(engine, "BRIEF_ROWS", 2048 * (seed % 2))
    circuit, rng = random_tree(seed, domains), np.random.default_rng(seed)
    assert is_one_step(circuit)
    model = pclang.compile(circuit)
    for count, missing in [(70, 0), (70, 0.3), (1, 0.3)]:
        rows = circuits.random_rows(rng, circuit, count, missing=missing)
        assert_allclose(model.log_prob(rows), reference.log_prob(circuit, rows), rtol=1e-12, atol=1e-12)


def test_a_row_that_underflows_takes_the_next_tier(monkeypatch):
    monkeypatch.setattr(trees, "_MOST_IN_TERM", 200)
    circuit = pclang.loads(
        "var X[450]: bool let all(p) = prod(Bernoulli(x | p=p) for x in X)\n"
        "circuit c = 0.25 * all(0.001) + 0.75 * all(0.002)"
    )
    expected = np.logaddexp(np.log(0.25) + 450 * np.log(0.001), np.log(0.75) + 450 * np.log(0.002))
    assert is_one_step(circuit)
    assert_allclose(pclang.compile(circuit).log_prob(np.ones((20, 450))), expected, rtol=1e-12)


def test_other_circuits_and_gpus_get_single_steps():
    head = "var A, B: bool var X: real let both = Bernoulli(A | p=0.1) * Bernoulli(B | p=0.2)\n"
    assert not is_one_step(pclang.loads(head + "circuit c = both * Normal(X | mean=0, sd=1)"))
    shared = "circuit c = 0.5 * both * [X = 1] + 0.5 * both * [X = 0]"
    assert not is_one_step(pclang.loads(head.replace("real", "bool") + shared))
    with planning_for("gpu"):
        assert not is_one_step(random_tree(0, [BOOL]))


def test_a_large_circuit_builds_no_tier_for_complete_rows_until_there_is_one(monkeypatch):
    monkeypatch.setattr(engine, "_LARGE_EDGES", 0)
    circuit = random_tree(0, [BOOL])
    model, rows = (
        pclang.compile(circuit),
        circuits.random_rows(np.random.default_rng(0), circuit, 20, missing=0),
    )
    for gaps, programs in [(slice(None), 1), (slice(1, None), 2)]:
        (cells := rows.astype(float))[gaps, 3] = np.nan
        assert_allclose(model.log_prob(cells), reference.log_prob(circuit, cells), rtol=1e-12)
        assert len(model._likelihood._programs) == programs
