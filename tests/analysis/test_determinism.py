import itertools
import math
import random
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import pclang
from pclang import limits
from pclang.analysis import Scopes, determinism, verify
from pclang.analysis.determinism import matrices
from pclang.analysis.determinism.pairs import PairWalk
from pclang.analysis.determinism.supports import Supports
from pclang.circuit import BOOL, REAL, SUM, Domain
from pclang.cli import main
from tests.analysis.graphs import Sketch, is_witness, overlapping_sums, random_graph


def agrees_with_brute_force(graph):
    circuit = verify(graph.circuit())
    expected = overlapping_sums(graph, circuit)
    faults = determinism.check(circuit).faults
    assert [fault.node for fault in faults] == expected
    assert all(is_witness(graph, circuit, fault) for fault in faults)
    first = determinism.check(circuit, first_only=True).faults
    assert len(first) == min(1, len(expected))
    assert set(first) <= set(faults)
    return circuit.root not in expected


@pytest.fixture(params=["all stages", "solver alone", "as if large"])
def stages(request, monkeypatch):
    if request.param == "as if large":
        monkeypatch.setattr(determinism, "_STEPS_BEFORE_SETS", 0)
        monkeypatch.setattr(determinism.decisions, "_EDGES_PER_GROUP", 0)
    if request.param == "solver alone":
        monkeypatch.setattr(PairWalk, "meet", lambda *_: None)
        monkeypatch.setattr(
            Supports, "clusters", lambda _, nodes: [list(range(len(nodes)))] * (len(nodes) > 1)
        )


@pytest.mark.parametrize("structured", [True, False])
def test_random_circuits(stages, structured):
    graphs = (random_graph(random.Random(seed), 1 + seed % 4, structured=structured) for seed in range(300))
    assert 40 < sum(map(agrees_with_brute_force, graphs)) < 260


def boolean_function(graph, rng, variables, rows):
    """A deterministic node that is positive just at these rows, and splits in an order of its own."""
    variable = rng.choice(variables)
    rest = [other for other in variables if other != variable]
    terms = []
    for value in sorted({row[variable] for row in rows}):
        agreeing = [row for row in rows if row[variable] == value]
        below = [boolean_function(graph, rng, rest, agreeing)] if rest else []
        terms.append(graph.times(graph.indicator(variable, value), *below))
    return graph.mix(*terms)


@pytest.mark.parametrize("shared_rows", [0, 1])
def test_random_functions_that_split_in_different_orders(shared_rows):
    for seed in range(20):
        rng = random.Random(seed)
        rows = rng.sample(list(itertools.product([False, True], repeat=5)), 30)
        g = Sketch([BOOL] * 5)
        parts = rows[:10], rows[10:20], rows[20 - shared_rows :]
        g.mix(*(boolean_function(g, rng, range(5), part) for part in parts))
        assert agrees_with_brute_force(g) == (not shared_rows)


def parity(graph, order):
    """Nodes for the strings of even and of odd parity."""
    nodes = [graph.indicator(order[0], value) for value in (False, True)]
    for variable in order[1:]:
        bits = [graph.indicator(variable, value) for value in (False, True)]
        nodes = [graph.mix(*(graph.times(bits[b], nodes[odd ^ b]) for b in (0, 1))) for odd in (0, 1)]
    return nodes


def test_deep_parity_is_proved_in_linear_steps():
    g = Sketch([BOOL] * 3000)
    g.mix(*parity(g, range(3000)))
    assert determinism.check(g.circuit(), budget=20 * 3000).holds


def test_a_deep_witness():
    g = Sketch([BOOL] * 3000)
    g.mix(parity(g, range(3000))[1], parity(g, range(3000))[1])
    (fault,) = determinism.check(g.circuit()).faults
    assert len(fault.witness) == 3000
    assert sum(fault.witness.values()) % 2 == 1


def shuffled_parities(size):
    g = Sketch([BOOL] * size)
    g.mix(parity(g, range(size))[0], parity(g, random.Random(0).sample(range(size), size))[1])
    return g


def test_only_a_spent_budget_leaves_a_sum_unproved():
    circuit = shuffled_parities(14).circuit()
    assert determinism.check(circuit).holds
    (fault,) = determinism.check(circuit, budget=100).faults
    assert (fault.rule, fault.node) == ("determinism-unproved", circuit.root)


def test_a_hard_sum_does_not_hide_an_easy_refutation():
    g = shuffled_parities(60)
    hard = len(g.kinds) - 1
    g.mix(hard, g.product([g.coin(variable) for variable in range(60)]))
    assert [fault.rule for fault in determinism.check(g.circuit(), budget=1000).faults] == [
        "not-deterministic"
    ]


@pytest.mark.parametrize("kind", ["states", "intervals", "bits", "wide rows"])
def test_separated_terms_need_no_search(kind):
    if kind == "states":
        g = Sketch([BOOL, Domain("integers", range(5000))])
        terms = [g.times(g.coin(0), g.indicator(1, state)) for state in range(5000)]
    elif kind == "intervals":
        g = Sketch([REAL])
        terms = [g.uniform(0, n, n + 1) for n in range(2500)] + [g.indicator(0, n + 0.5) for n in range(2500)]
    else:
        constant = 500 if kind == "wide rows" else 0
        g = Sketch([BOOL] * (constant + 9))
        bits = [[g.indicator(variable, value) for value in (False, True)] for variable in range(constant + 9)]
        rows = ((0,) * constant + row for row in itertools.product((0, 1), repeat=9))
        terms = [g.product([bits[variable][b] for variable, b in enumerate(row)]) for row in rows]
    g.mix(*terms)
    assert determinism.check(g.circuit(), budget=0).holds
    g.mix(*terms, terms[77])
    assert [fault.terms for fault in determinism.check(g.circuit(), budget=0).faults] == [(77, len(terms))]


def witnesses(graph, **options):
    return [fault.witness for fault in determinism.check(graph.circuit(), **options).faults]


def test_intervals_that_share_one_float(stages):
    g = Sketch([REAL])
    both = g.mix(g.uniform(0, 0, math.nextafter(1, 2)), g.uniform(0, 1, 2))
    assert witnesses(g) == [{"X0": 1.0}]
    g.mix(both, g.indicator(0, 1.0))
    assert witnesses(g) == []


def test_a_density_that_a_point_mass_swallows_is_positive_nowhere(stages):
    g = Sketch([REAL, BOOL])
    nowhere = g.times(g.uniform(0, 1, math.nextafter(1, 2)), g.coin(1))
    g.mix(nowhere, nowhere, g.times(g.indicator(0, 1.0), g.coin(1)))
    assert witnesses(g) == []


def test_both_zeros_are_one_point_mass():
    g = Sketch([REAL])
    g.mix(g.indicator(0, 0.0), g.indicator(0, -0.0))
    assert witnesses(g) == [{"X0": 0.0}]


def test_a_witness_is_a_short_number_and_no_point_mass():
    g = Sketch([REAL])
    g.mix(g.uniform(0, 0, 2), g.uniform(0, 1, 3))
    assert witnesses(g) == [{"X0": 1.5}]
    g.mix(g.uniform(0, 0, 2), g.uniform(0, 1, 3), g.indicator(0, 1.5), g.indicator(0, 1.0))
    (witness,) = witnesses(g)
    assert 1 < witness["X0"] < 2
    assert witness["X0"] != 1.5


def test_only_sums_over_one_finite_variable_are_exempt():
    g = Sketch([BOOL, REAL])
    categorical = g.mix(g.coin(0, 0.1), g.coin(0, 0.9))
    g.times(categorical, g.mix(g.uniform(1, 0, 1), g.uniform(1, 0, 2)))
    assert [list(witness) for witness in witnesses(g)] == [["X0"], ["X1"]]
    assert [list(witness) for witness in witnesses(g, exempt_categoricals=True)] == [["X1"]]


def test_sums_above_a_poisoned_node_are_passed_over():
    g = Sketch([BOOL])
    poisoned, clean = g.coin(0, 7), g.mix(g.coin(0), g.coin(0))
    g.mix(poisoned, clean, g.coin(-1))
    circuit = g.circuit()
    assert [fault.node for fault in determinism.check(circuit, Scopes(circuit, [poisoned])).faults] == [clean]


GRID = """var Up[7][7]: bool ~ Bernoulli(p=0.8)
let reach(i, j) = Up[i][j] and (i + j == 0 or (i > 0 and reach(i - 1, j)) or (j > 0 and reach(i, j - 1)))
deterministic circuit grid | reach(6, 6)"""


def test_matrices_prove_a_grid_whose_sums_are_over_hidden_values(monkeypatch):
    monkeypatch.setattr(matrices, "_TERMS_AT_ONCE", 100)
    circuit = pclang.loads(GRID)
    assert (matrices.proved_sums(circuit, Scopes(circuit), 10**6) == (circuit.kinds == SUM)).all()
    assert not matrices.proved_sums(circuit, Scopes(circuit), 1000)[circuit.root]
    flipped = circuit.parameters.copy()
    flipped[circuit.parameter_starts[np.flatnonzero(circuit.leaf_variables == 24)]] = 1.0
    broken = replace(circuit, parameters=flipped)
    assert not matrices.proved_sums(broken, Scopes(broken), 10**6)[circuit.root]


@pytest.mark.parametrize("has_steps", [True, False])
def test_a_compiled_file_claims_what_can_be_proved_again(tmp_path, monkeypatch, has_steps):
    if not has_steps:
        monkeypatch.setattr(limits, "DETERMINISM_STEPS", 10)
        monkeypatch.setattr(limits, "DETERMINISM_STEPS_PER_EDGE", 0)
    with nullcontext() if has_steps else pytest.warns(UserWarning, match="`deterministic` is left out"):
        pclang.loads(GRID).save(tmp_path / "grid.pc", compiled=True)
    assert ("deterministic" in pclang.load(tmp_path / "grid.pc").claims) == has_steps

    (tmp_path / "story.pc").write_text(GRID)
    with (tmp_path / "grid.pc").open("a") as file:
        file.write("assert 1 < 2\n")
    command = ["convert", str(tmp_path / "story.pc"), "-o", str(tmp_path / "grid.pc"), "--compiled"]
    printed, text = CliRunner().invoke(main, command).stderr, (tmp_path / "grid.pc").read_text()
    assert ("is left out" in printed) == ("is left out" in text) == (not has_steps)
    assert "assert 1 < 2" in text
    assert ("deterministic" in pclang.load(tmp_path / "grid.pc").claims) == has_steps
