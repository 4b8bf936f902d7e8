"""The compiler finds the small circuit where there is one, and refuses where there is none."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from pclang import CircuitError, formats, limits
from pclang.analysis import determinism
from pclang.circuit import BOOL, Builder, Variable
from pclang.circuit.families import BY_NAME
from pclang.cli import main
from pclang.codegen.plan import queries, steps
from pclang.knowledge import FactorGraph, TooWide, compile_circuit, dense, limited_to


def is_proved_by_search(circuit):
    return bool(determinism.check(replace(circuit, proved_children=None)))


def booleans(count):
    graph = FactorGraph(Builder(), [Variable(f"X{i}", BOOL) for i in range(count)])
    for column in range(count):
        graph.show(graph.choice(f"X{column}", 2), column)
    return graph


@pytest.mark.parametrize("word", ["let", "param"])
def test_a_hidden_chain_is_one_matrix_product_for_each_step(word):
    circuit = formats.loads(f"""
    {word} switch = [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.3, 0.3, 0.4]]
    let state(t) ~ Categorical(p=[0.2, 0.3, 0.5] if t == 0 else switch[state(t - 1)])
    var Seen[t in range(50)]: bool ~ Bernoulli(p=[0.1, 0.5, 0.8][state(t)])
    circuit chain
    """)
    assert circuit.num_edges <= 50 * (9 + 6)
    assert sum(isinstance(step, steps.Matrix) for step in queries.log_root(circuit).steps) >= 48


@pytest.mark.parametrize(
    ("condition", "most_edges", "worlds"),
    [
        ("sum(X) = 5", 3 * 2 * 6 * 200, math.comb(200, 5)),
        ("sum(X) >= 3", 3 * 2 * 4 * 200, 2**200 - 1 - 200 - math.comb(200, 2)),
        ("any(X[i] and X[i + 100] for i in range(100))", 30 * 100, 4**100 - 3**100),
        ("all(X[i] or X[i + 1] for i in range(199))", 15 * 200, round(((1 + 5**0.5) / 2) ** 202 / 5**0.5)),
    ],
)
def test_equal_states_merge(condition, most_edges, worlds):
    circuit = formats.loads(f"var X[200]: bool ~ Bernoulli(p=0.5)\ncircuit coins | {condition}")
    assert circuit.num_edges <= most_edges
    assert circuit.log_mass == pytest.approx(math.log(worlds) - 200 * math.log(2), abs=1e-11)
    assert is_proved_by_search(circuit)


def test_a_sum_of_sums_is_proved_deterministic_without_its_construction():
    circuit = formats.loads("""
    var X[4][30]: bool ~ Bernoulli(p=0.5)
    circuit rows | sum(sum(X[row]) % 16 for row in range(4)) = 40
    """)
    assert is_proved_by_search(circuit)


def test_equal_entries_merge_only_when_they_are_fixed():
    sizes = []
    for has_params in (False, True):
        graph, table = booleans(8), np.ones([2] * 8)
        table[(1,) * 8] = 3
        numbers = graph.builder.expressions.declare("table", table) if has_params else None
        graph.weigh("table", range(8), dense(table, numbers))
        circuit = compile_circuit(graph).finish(graph.builder, "table", graph.variables)
        assert circuit.log_mass == pytest.approx(math.log(258))
        sizes.append(circuit.num_edges)
    assert sizes[0] < 100 < 256 < sizes[1]
    assert set(circuit.parametric.bindings.weights) >= set(numbers.ravel())


@pytest.mark.parametrize(("name", "most_edges"), [("water", 60_000), ("andes", 800_000)])
def test_zeros_and_orders_keep_public_networks_small(public_data, name, most_edges):
    circuit = formats.load(public_data / "networks" / "large" / f"{name}.bif.gz")
    assert circuit.num_edges < most_edges
    assert is_proved_by_search(circuit)


def all_pairs(count, table):
    graph = booleans(count)
    for pair in itertools.combinations(range(count), 2):
        graph.weigh("pair", pair, dense(table))
    return graph


def test_a_refusal_rests_on_the_real_size():
    at_most_one = all_pairs(60, [[1, 1], [1, 0]])
    with limited_to(100_000):
        assert compile_circuit(at_most_one).log_mass == pytest.approx(math.log(61))
    with pytest.raises(
        TooWide, match=r"too wide: it needs a table of at least .* X0, X1, .* and 52 more"
    ) as error:
        compile_circuit(all_pairs(60, [[1, 2], [3, 4]]))
    assert len(error.value.labels) == 60


GRID = """
let link(row, column, way) ~ Bernoulli(p=0.9)
let reached(row, column) =
    row == 0 and column == 0
    or row > 0 and reached(row - 1, column) and link(row - 1, column, "down")
    or column > 0 and reached(row, column - 1) and link(row, column - 1, "right")
var Delivered: bool ~ reached(N - 1, N - 1)
circuit grid
"""


def test_a_hidden_part_leaves_no_nodes_and_a_hopeless_one_is_refused_early():
    assert formats.loads(f"let N = 8{GRID}").num_edges == 2
    with pytest.raises(CircuitError, match=r"too wide: it needs tables of about .* `?reached"):
        formats.loads(f"let N = 24{GRID}", max_edges=300_000)


def test_the_limit_can_be_raised_and_progress_is_reported():
    with pytest.raises(TooWide, match="limit of 1,000 edges"), limited_to(1_000):
        compile_circuit(all_pairs(10, [[1, 2], [3, 4]]))
    reports = []
    with limited_to(10_000):
        compile_circuit(all_pairs(10, [[1, 2], [3, 4]]), progress=lambda *both: reports.append(both))
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1]


def test_tables_over_the_same_choices_share_their_products():
    """One leaf depends on the hidden pair (0, 1), and four on each of the pairs (0, 2) and (1, 2)."""
    rng, builder, sizes = np.random.default_rng(0), Builder(), [7, 7, 8]
    graph = FactorGraph(builder, [Variable(f"X{at}", BOOL) for at in range(9)])
    hidden = [graph.choice(at, size) for at, size in enumerate(sizes)]
    for column, pair in enumerate([(0, 1), *[(0, 2), (1, 2)] * 4]):
        rows = np.argwhere(np.ones([sizes[at] for at in pair]))
        leaves = builder.leaves(BY_NAME["Bernoulli"], column, rng.random((len(rows), 1)))
        graph.attach("X", [hidden[at] for at in pair], rows, leaves)
    circuit = compile_circuit(graph).finish(builder, "triangle", graph.variables)
    assert circuit.num_edges <= 3 * 7 * 7 * 8 + 11 * 7 * 8


def test_the_limit_reaches_queries_and_asserts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "COMPILED_EDGES", 300)
    text = "var X[9]: bool ~ Bernoulli(p=0.5)\ncircuit coins\n"
    question = "P(all(X[a] or X[b] or X[c] for a in range(9) for b in range(a) for c in range(b)))"
    (path := tmp_path / "coins.pc").write_text(text)
    refused = CliRunner().invoke(main, ["query", str(path), question])
    assert "limit of 300 edges" in refused.output
    answered = CliRunner().invoke(main, ["query", str(path), question, "--max-edges", "100000"])
    assert float(answered.output) == pytest.approx(46 / 512)
    path.write_text(f"{text}assert {question} > 0\n")
    assert CliRunner().invoke(main, ["test", str(path)]).exit_code
    assert not CliRunner().invoke(main, ["test", "--max-edges", "100000", str(path)]).exit_code
