"""The methods other than LearnSPN."""

import itertools
import threading

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from scipy.sparse.csgraph import minimum_spanning_tree

import pclang
from pclang import limits
from pclang.circuit import SUM
from pclang.errors import PclangError
from pclang.frontend import analyze
from pclang.frontend.printing.printer import dumps
from pclang.learning import hclt, learn_table, read_training
from pclang.learning.best.search import fit_weights
from pclang.learning.data.coding import encode
from pclang.learning.hclt import kernels
from pclang.learning.hclt.model import HiddenTree
from pclang.learning.task import Task
from tests.learning.test_learn import mixed_rows
from tests.support.reference import log_prob

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {
    "chow-liu": {},
    "cutset": {"min_rows": 150, "tune": False},
    "hclt": {"hidden_states": 4, "tune": False},
    "best": {"time_budget": 1},
}


def switching_chain(count, seed=0, width=6):
    """Each column tends to copy the last, or to oppose it if the first is true. No one tree fits."""
    random = np.random.default_rng(seed)
    rows = random.random((count, width)) < [0.4, 0.3, *np.linspace(0.05, 0.2, width - 2)]
    for column in range(2, width):
        rows[:, column] ^= rows[:, column - 1] ^ rows[:, 0]
    return rows.astype(float)


def with_gaps(rows, share=0.2):
    return np.where(np.random.default_rng(1).random(rows.shape) < share, np.nan, rows)


def every_row(width):
    return np.array(list(itertools.product([0.0, 1.0], repeat=width)))


def task_for(rows, **options):
    return Task(encode(read_training(rows, **options)), np.arange(len(rows)), np.arange(0), "m", 0, 1)


def test_a_chow_liu_tree_has_the_likelihood_of_scipys_spanning_tree():
    random = np.random.default_rng(0)
    rows = (random.normal(size=(900, 9)) @ random.normal(size=(9, 9)) > 0.5).astype(float)

    def entropy(*columns):
        return stats.entropy(np.unique(rows[:, columns], axis=0, return_counts=True)[1])

    gains = np.array([[entropy(a) + entropy(b) - entropy(a, b) for a in range(9)] for b in range(9)])
    best = 8 - minimum_spanning_tree(np.triu(1 - gains, 1)).sum() - sum(map(entropy, range(9)))
    circuit = pclang.learn(rows, method="chow-liu", smoothing=1e-6, tune=False)
    assert log_prob(circuit, rows).mean() == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("method", QUICK)
def test_probabilities_add_up_to_one(method):
    circuit = pclang.learn(with_gaps(switching_chain(600)), method=method, **QUICK[method])
    assert special.logsumexp(log_prob(circuit, every_row(6))) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("method", ["cutset", "hclt"])
def test_what_no_tree_can_fit_is_learned(method):
    rows, fresh = switching_chain(3000), switching_chain(3000, seed=1)
    truth = -sum(stats.bernoulli(p).entropy() for p in [0.4, 0.3, *np.linspace(0.05, 0.2, 4)])
    score, of_tree = (
        pclang.compile(pclang.learn(rows, method=each)).log_prob(fresh).mean()
        for each in (method, "chow-liu")
    )
    assert of_tree < truth - 0.3
    assert score == pytest.approx(truth, abs=0.08)


@pytest.mark.parametrize("method", ["chow-liu", "cutset"])
def test_the_map_is_that_of_enumeration(method):
    circuit = pclang.learn(with_gaps(switching_chain(600)), method=method, **QUICK[method])
    rows = every_row(6)[every_row(6)[:, 3] == 1]
    found = pclang.compile(circuit).map(np.array([[np.nan, np.nan, np.nan, 1, np.nan, np.nan]]))
    assert log_prob(circuit, np.asarray(found))[0] == pytest.approx(log_prob(circuit, rows).max())


@pytest.mark.parametrize("method", QUICK)
def test_mixed_columns_with_gaps(method):
    rows, fresh = with_gaps(mixed_rows(800)), with_gaps(mixed_rows(300, seed=1))
    circuit = pclang.learn(rows, method=method, **QUICK[method])
    program = analyze(dumps(circuit))  # This proves a claim of determinism afresh.
    assert not program.diagnostics
    assert ("deterministic" in program.circuit.claims) == (method in ("chow-liu", "cutset"))
    scores = log_prob(program.circuit, fresh)
    alone = [np.where(np.arange(4) == column, fresh, np.nan) for column in range(4)]
    assert scores.mean() > sum(log_prob(circuit, each).mean() for each in alone) + 0.2
    assert np.isfinite(log_prob(circuit, np.array([[-1e9, -5, 10**6, 1], [1e9, 1e9, 0, 0]]))).all()


@pytest.mark.parametrize("method", ["chow-liu", "cutset", "hclt"])
@pytest.mark.parametrize(
    ("columns", "types"),
    [
        ({"a": [1.5]}, {}),
        ({"a": [2.5] * 40, "b": ["x"] * 40, "c": [7] * 40}, {}),
        ({"a": [1e200, -1e200, 3.0] * 15, "b": [1e-200, 0.0, None] * 15}, {}),
        ({"a": [1e16, 1e16 + 2, 1e16 + 4, 1e16 + 6], "b": [0, 10**8, 5, None]}, {"b": "count"}),
        ({"a": [0.5, *[None] * 39], "b": [None, *[3, 4, 9] * 13]}, {}),
        ({"a": [f"k{i % 300}" for i in range(900)], "b": [True, False] * 450}, {"a": "category"}),
    ],
)
def test_awkward_tables(method, columns, types):
    frame = pl.DataFrame(columns)
    circuit = pclang.learn(frame, method=method, types=types, smoothing=1.0)
    assert np.isfinite(pclang.compile(circuit).log_prob(frame)).all()


def test_hclt_counts_are_those_of_enumeration():
    rows = with_gaps(np.column_stack([switching_chain(150), np.arange(150) % 3]))
    task = task_for(rows, types={"X[6]": "category"})
    pieces, tree = hclt.structure(task)
    model = HiddenTree(pieces, tree, 2, 1.0, np.random.default_rng(0))
    model.train(task.training, 50, 0.5, task.advance)
    shape, (moves, emissions) = model.shape, model.numbers
    paths = every_row(len(shape.parents)).astype(int)
    above = np.where(shape.parents >= 0, paths[:, shape.parents], 0)
    owners = np.repeat(np.arange(len(shape.parents)), np.diff(shape.column_starts))[np.argsort(shape.columns)]
    expected, logs = [np.zeros(moves.shape), np.zeros(emissions.shape)], []
    for row in rows:
        seen = ~np.isnan(row)
        emitted = shape.piece_starts[:-1][seen] + row[seen].astype(int), paths[:, owners[seen]]
        moved = np.arange(len(shape.parents)), above, paths
        joint = moves[moved].prod(axis=1) * emissions[emitted].prod(axis=1)
        logs.append(np.log(joint.sum()))
        for totals, places in zip(expected, (moved, emitted), strict=True):
            np.add.at(totals, places, joint[:, None] / joint.sum())

    counts = kernels.TreeNumbers(np.zeros_like(moves), np.zeros_like(emissions))
    kernels.add_counts(shape, model.numbers, kernels.scratch_for(counts), pieces.cells, task.training, counts)
    assert len(shape.parents) > 1
    np.testing.assert_allclose(counts.transitions * moves, expected[0], atol=1e-3)
    np.testing.assert_allclose(counts.emissions, expected[1], atol=1e-3)
    np.testing.assert_allclose(model.score(task, task.training), logs, atol=1e-4)
    np.testing.assert_allclose(log_prob(model.circuit("m"), rows), logs, atol=5e-3)


def test_hclt_layers_list_the_same_children_after_saving(tmp_path):
    pclang.learn(switching_chain(500), method="hclt", hidden_states=8, tune=False).save(tmp_path / "m.pc")
    circuit = pclang.compile(tmp_path / "m.pc").circuit
    lists = [tuple(circuit.children[circuit.edges(node)]) for node in np.flatnonzero(circuit.kinds == SUM)]
    assert {(len(children), lists.count(children)) for children in lists[:-1]} == {(8, 8)}


@pytest.mark.parametrize("method", ["cutset", "hclt"])
def test_threads_do_not_change_the_result(method):
    rows = switching_chain(300)
    assert len({dumps(pclang.learn(rows, method=method, threads=threads)) for threads in (1, 3)}) == 1


def test_mixture_weights_are_recovered():
    random = np.random.default_rng(0)
    values = random.normal(4 * (random.random(5000) < 0.3))
    scores = stats.norm.logpdf(values, [[0], [4], [40]])
    weights, mixed = fit_weights(scores)
    np.testing.assert_allclose(weights, [0.7, 0.3, 0], atol=0.02)
    np.testing.assert_allclose(mixed, special.logsumexp(scores, axis=0, b=weights[:, None]))


def test_best_stops_when_nothing_improves_and_reports_its_own_score():
    rows, validation = switching_chain(1000), switching_chain(500, seed=1)
    table = read_training(rows, validation)
    learned = learn_table(table, {"time_budget": 1e9}, method="best", threads=2)
    np.testing.assert_allclose(learned.held_out, log_prob(learned.circuit, validation), atol=5e-3)
    assert learned.held_out.mean() >= learn_table(table, {}, tune=False).held_out.mean()
    assert sum(learned.shares.values()) == pytest.approx(1)


def test_best_has_a_result_with_no_time():
    learned = learn_table(read_training(switching_chain(500)), {"time_budget": 0.001}, method="best")
    assert learned.shares == {"learnspn": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "tree"}, "no method 'tree'"),
        ({"time_budget": 5}, "not a setting of the method 'learnspn', but of 'best'"),
        ({"method": "hclt", "runs": 2}, "runs is not a setting"),
        ({"method": "best", "time_budget": float("nan")}, "time_budget must be a number"),
        ({"method": "best", "tune": False}, "always tunes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(PclangError, match=message):
        pclang.learn(switching_chain(50), **options)


def test_too_many_pieces_for_a_tree(monkeypatch):
    monkeypatch.setattr(limits, "TREE_PIECES", 11)
    with pytest.raises(PclangError, match="12 states and ranges"):
        pclang.learn(switching_chain(300), method="chow-liu")
    pclang.learn(switching_chain(300), method="best", time_budget=0.5)


def test_an_interrupt_stops_the_other_threads_work():
    meeting, late_reports = threading.Barrier(2, timeout=60), []

    def progress(share, stage):
        if threading.current_thread() is threading.main_thread():
            meeting.wait()
            raise KeyboardInterrupt
        late_reports.append(share)
        if len(late_reports) == 1:
            meeting.wait()
            threading.Event().wait(0.5)

    table = read_training(switching_chain(3000, width=30))
    with pytest.raises(KeyboardInterrupt):
        learn_table(table, {"runs": 2, "min_rows": 10}, tune=False, threads=2, progress=progress)
    assert len(late_reports) == 1
