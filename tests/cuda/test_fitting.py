"""EM on a GPU takes the steps that it takes on a CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pclang
from pclang.fitting import FitTarget
from pclang.fitting.rows import LocalRows
from pclang.fitting.steps import StepMaker
from tests.cuda.test_queries import MIXTURE, chain
from tests.runtime import test_joint_normals
from tests.support import circuits
from tests.support.differential import CLOSE


def compare(circuit, rows, **options):
    logs = {"cpu": [], "cuda": []}
    cpu, cuda = (
        pclang.fit(circuit, rows, iterations=2, device=name, progress=logs[name].append, **options)
        for name in logs
    )
    assert_allclose(*([step.score for step in steps] for steps in logs.values()), rtol=1e-6)
    assert_allclose(cuda.weights, cpu.weights, rtol=1e-6, atol=1e-9)
    return cpu, cuda


def rows_of(circuit, size):
    rows = pclang.compile(circuit).sample(size, seed=0)
    return np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)


def compare_statistics(seed):
    """Whole fits would not do here: an optimiser's path turns on the last digits, on a CPU too."""
    circuit = circuits.random_circuit(seed, 5, zeros=seed % 2)
    layout, rows = FitTarget(circuit).layout, LocalRows(rows_of(circuit, 200), np.arange(200) % 4 + 0.5)
    cpu, cuda = (rows.statistics(StepMaker(layout, 1, name), layout.ties.start) for name in ("cpu", "cuda"))
    assert_allclose(cuda.log_likelihood, cpu.log_likelihood, **CLOSE)
    assert_allclose(cuda.counts, cpu.counts, **CLOSE)
    for ours, theirs in ((cuda.moments, cpu.moments), (cuda.scores, cpu.scores)):
        assert ours.keys() == theirs.keys()
        for key in ours:
            for a, b in zip(ours[key], theirs[key], strict=True):
                assert_allclose(a, b, **CLOSE)


def test_the_statistics_of_a_random_circuit(gpu):
    compare_statistics(2)


@pytest.mark.parametrize("seed", range(3, 27))
def test_many_more_on_a_real_gpu(real_gpu, seed):
    compare_statistics(seed)


@pytest.mark.parametrize("option", ["batch_size", "validation", "weights"])
def test_options(gpu, option):
    circuit = circuits.random_circuit(0, 5, finite=True)
    rows = rows_of(circuit, 300)
    compare(
        circuit,
        rows,
        **{option: {"batch_size": 128, "validation": rows[:99], "weights": np.arange(300)}[option]},
    )


@pytest.mark.parametrize(("states", "steps"), [(37, 3), (16, 70)], ids=["uneven", "rescaled"])
def test_dense_layers_in_chunks(gpu, monkeypatch, states, steps):
    monkeypatch.setattr(gpu, "working_bytes", 2**17)
    circuit = pclang.loads(pclang.dumps(chain(states, steps)))
    cpu, cuda = compare(circuit, rows_of(circuit, 300))
    assert_allclose(cuda.parameters, cpu.parameters, rtol=1e-9)


def test_rows_that_underflow_count_once(gpu):
    x = np.random.default_rng(0).normal(np.resize([0, 10, 10, 80, -1e5], 200))
    circuit, rows = pclang.loads(MIXTURE), np.column_stack([np.full(200, np.nan), x])
    cpu, cuda = compare(circuit, rows)
    assert_allclose(cuda.parameters, cpu.parameters, rtol=1e-9)
    assert_array_equal(pclang.fit(circuit, rows, iterations=2, device="cuda").parameters, cuda.parameters)


def test_an_impossible_row_is_named(gpu):
    circuit = pclang.loads("var A: bool\nvar B: bool\ncircuit m = [A = true] * Bernoulli(B | p=0.25)")
    with pytest.raises(pclang.DataError, match="row 2 is impossible"):
        pclang.fit(circuit, [[1, 1], [1, 0], [0, 1]], device="cuda")


def test_multivariate_leaves(gpu):
    circuit = test_joint_normals.mixture()
    cpu, cuda = compare(circuit, rows_of(circuit, 300))
    assert_allclose(cuda.parameters, cpu.parameters, rtol=1e-7, atol=1e-9)
