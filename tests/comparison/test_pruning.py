"""Pruning reaches its size, keeps what the rows need, and rules nothing out that it need not."""

import numpy as np
import pytest
from click.testing import CliRunner

import pclang
from pclang import analysis
from pclang.analysis import determinism
from pclang.circuit import SUM
from pclang.circuit.arrays import owners
from pclang.cli import main
from pclang.transforms.pruning import Pruning
from tests.support import reference
from tests.support.circuits import random_circuit


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return 1.0 * (rng.random((1500, 7)) < rng.beta(0.5, 0.5, (3, 7))[rng.integers(3, size=1500)])


@pytest.mark.parametrize("seed", range(25))
def test_the_pass_keeps_every_possible_row_and_determinism(seed):
    circuit = random_circuit(seed, 5, finite=True, zeros=seed % 2, deterministic=seed % 3 == 0)
    counts = np.random.default_rng(seed).random(circuit.num_edges) * (
        circuit.kinds[owners(circuit.child_starts)] == SUM
    )
    pruning, cells = Pruning(circuit, counts), reference.assignments(circuit)
    smallest = pruning.to_size(0)
    goal = (smallest.num_edges + circuit.num_edges + 1) // 2
    assert pruning.to_size(goal).num_edges <= goal
    for pruned in (smallest, pruning.to_size(goal)):
        chances = np.exp(reference.log_prob(analysis.verify(pruned), cells))
        assert chances.sum() == pytest.approx(1)
        assert ((chances > 0) == (reference.log_prob(circuit, cells) > -np.inf)).all()
        assert seed % 3 or determinism.check(pruned).holds


def test_the_unused_components_go_and_the_rest_is_refitted():
    circuit = pclang.loads(
        "var X: real var B: bool\n"
        "circuit c = sum(0.2 * Normal(X | mean=m, sd=2) * Bernoulli(B | p=0.5) for m in [-90, 1, 50, 19, 90])"
    )
    rng = np.random.default_rng(0)
    cluster = rng.random(2000) < 0.25
    data = np.column_stack([rng.normal(20 * cluster), cluster])
    pruned = circuit.prune(data, edges=6)
    assert pruned.num_edges == 6
    for flag in (0, 1):
        mean = pclang.compile(pruned).query(f"E(X | B = {'true' if flag else 'false'})")
        assert mean == pytest.approx(data[cluster == flag, 0].mean(), abs=0.02)
    assert circuit.prune(data, edges=15) is circuit


@pytest.mark.parametrize(
    ("method", "share", "loss"), [("hclt", 0.25, 0.01), ("learnspn", 0.7, 0.03), ("cutset", 0.7, 0.1)]
)
def test_learned_circuits(rows, method, share, loss):
    training, held_out = rows[:1000], rows[1000:]
    circuit = pclang.learn(training, method=method, tune=False)
    pruned = circuit.prune(training, int(share * circuit.num_edges))
    assert pruned.num_edges <= share * circuit.num_edges and pruned.claims == circuit.claims
    before, after = (reference.log_prob(each, held_out).mean() for each in (circuit, pruned))
    assert after > before * (1 + loss)
    assert np.isfinite(reference.log_prob(pruned, reference.assignments(pruned))).all()


def test_unused_terms_go_only_as_a_last_resort():
    circuit = pclang.loads(
        "var A, B: range(4) deterministic circuit c = sum(0.25 * [A = k] * [B = k] for k in range(4))"
    )
    data = np.array([[0.0, 0], [2, 2], [2, 2]])
    pruned = circuit.prune(data, edges=6)
    assert np.exp(reference.log_prob(pruned, np.array([[0.0, 0], [1, 1]]))) == pytest.approx([1.1 / 3.2, 0])
    with pytest.raises(pclang.NotTractable, match="it needs 6"):
        circuit.prune(data, edges=5)
    with pytest.raises(pclang.DataError, match="row 1 is impossible"):
        circuit.prune(np.array([[0.0, 0], [0, 1]]), edges=6)


def test_the_commands(rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("rows.csv", rows, "%d", ",", header="a,b,c,d,e,f,g", comments="")
    learn = ["learn", "rows.csv", "--method", "hclt", "--hidden-states", "6", "--no-tune"]
    assert CliRunner().invoke(main, [*learn, "--max-edges", "150", "-o", "small.pc"]).exit_code == 0
    assert 100 < pclang.load("small.pc").num_edges <= 150
    result = CliRunner().invoke(main, ["prune", "small.pc", "rows.csv", "--edges", "80", "-o", "tiny.pc"])
    tiny = pclang.load("tiny.pc")
    assert tiny.num_edges <= 80 and f"{reference.log_prob(tiny, rows).mean():.6f} after" in result.stdout
    assert (
        CliRunner()
        .invoke(main, ["prune", "small.pc", "rows.csv", "--edges", "80", "-o", "small.pc"])
        .exit_code
        == 2
    )


def test_a_learned_circuit_is_not_refitted_into_overfitting():
    rng = np.random.default_rng(0)
    rows = 1.0 * (rng.random((2150, 12)) < rng.uniform(0.2, 0.8, 12))
    training, held_out = rows[:150], rows[150:]
    builder = pclang.CircuitBuilder(dict.fromkeys("abcdefghijkl", "bool"))
    # One component leans toward each training row, which EM on those rows alone would learn by heart.
    leaning = 0.8 * training.mean(axis=0) + 0.2 * training
    terms = [
        builder.product(
            builder.leaf("Bernoulli", name, p=p) for name, p in zip("abcdefghijkl", row, strict=True)
        )
        for row in leaning
    ]
    circuit = builder.circuit(builder.sum(terms, [1 / 150] * 150))
    pruned = circuit.prune(training, circuit.num_edges // 2)
    refitted = pclang.fit(pruned, training, iterations=12, smoothing=0.1)
    before, after, overfitted = (
        reference.log_prob(each, held_out).mean() for each in (circuit, pruned, refitted)
    )
    assert after > before - 0.1 > overfitted


def test_learning_prunes_to_max_edges(rows):
    whole = pclang.learn(rows, method="learnspn", tune=False)
    same, pruned = (
        pclang.learn(rows, method="learnspn", tune=False, max_edges=edges)
        for edges in (whole.num_edges, whole.num_edges * 2 // 3)
    )
    assert pclang.dumps(same) == pclang.dumps(whole) and pruned.num_edges <= whole.num_edges * 2 // 3
    before, after = (reference.log_prob(each, rows).mean() for each in (whole, pruned))
    assert after > before * 1.05
