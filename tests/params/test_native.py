"""The native code for expressions and leaves gives what NumPy gives."""

import ctypes

import numpy as np
import pytest
from llvmlite import ir

import pclang
from pclang.circuit import Builder, Variable
from pclang.circuit.families import Leaves, host
from pclang.circuit.families.slopes import log_density_slopes
from pclang.codegen.llvm.target import host as this_cpu
from pclang.codegen.params.functions import emit_evaluation, emit_gradient, emit_inputs
from pclang.codegen.params.layout import InputLayout
from pclang.runtime import jit
from pclang.runtime.param_engine import ParamEngine
from tests.params.models import CONDITIONED, MIXTURE, gappy_rows, random_params, stacked, written
from tests.params.test_leaf_slopes import SMOOTH, movable


def call(emit, layout, options, *arrays):
    function, tables = emit(module := ir.Module(), "f", layout, *options)
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * len(function.args))
    native = signature(jit.link(module, "f", this_cpu()))
    return lambda: native(*(each.ctypes.data for each in (tables, *arrays)))


def is_long(leaf):
    return leaf.domain.kind == "integer" or {"low", "high"} & set(leaf.arguments)


ONE_OF_EACH = {
    (leaf.family.name, bool(is_long(leaf))): leaf for leaf in SMOOTH if leaf.family.name != "Bernoulli"
}
QUICK = [
    leaf for (name, long), leaf in ONE_OF_EACH.items() if not long or name in ("Normal", "Uniform", "Poisson")
]


@pytest.mark.parametrize("leaf", QUICK, ids=str)
def test_a_leaf(leaf):
    builder, positions = Builder(), [position for position, *_ in movable(leaf)]
    numbers = leaf.family.pack(leaf.arguments)
    leaves = Leaves.of_columns(leaf.domain, *numbers)
    entries = builder.expressions.declare("a", [numbers[at] for at in positions])
    for position, entry in zip(positions, entries, strict=True):
        numbers[position] = builder.expressions[entry]
    root = builder.leaf(getattr(leaf.family, "density", leaf.family), 0, numbers)
    layout = InputLayout(builder.finish(root, "leaf", (Variable("X", leaf.domain),)))
    values, row, inputs = layout.space.start[:, 0].copy(), np.zeros(1), np.zeros(1)
    slopes, out = np.zeros_like(values), np.ones(3)
    evaluate, write = (
        call(emit_evaluation, layout, (), values),
        call(emit_inputs, layout, [True], values, row, inputs),
    )
    differentiate = call(emit_gradient, layout, [True], values, slopes, out, row, inputs, out)
    assert evaluate()
    for row[0] in host.draw(leaf.family, leaves, [0.02, 0.4, 0.97])[:, 0]:
        write(), differentiate()
        np.testing.assert_allclose(
            inputs + layout.scales, host.log_density(leaf.family, leaves, row)[0], atol=1e-11
        )
        expected = [log_density_slopes(leaf.family, leaves, at, row[None])[1].item() for at in positions]
        np.testing.assert_allclose(slopes[: len(positions)], expected, rtol=1e-9, atol=1e-11)
    values[0] = np.nan
    assert not evaluate()


@pytest.mark.parametrize(
    "text", [MIXTURE.replace(", low=-3", ""), CONDITIONED], ids=["mixture", "conditioned"]
)
def test_a_few_rows(text):
    rng = np.random.default_rng(0)
    model = written(text, random_params(rng))
    rows, each = gappy_rows(model, 3), list(stacked([random_params(rng) for _ in range(3)]).values())
    for cells in (rows, None):
        for arrays in (each, [each[0], *(array[0] for array in each[1:])]):
            logs, slopes = ParamEngine(model.parametric, arrays).row_gradients(cells)
            found = model.parametric.for_few_rows(cells, arrays, 3, True)
            for ours, expected in zip([found[0], *found[1]], [logs, *slopes], strict=True):
                np.testing.assert_allclose(ours, expected, rtol=1e-10, atol=1e-12, strict=True)
    assert model.parametric.for_few_rows(rows, [-each[0], *each[1:]], 3, False) is None


def test_correlated_leaves():
    text = """var A, B, C: real param mean = [0, 1, 2] param cov = [[2, 1, 0], [1, 2, 1], [0, 1, 2]]
    circuit m = 0.6 * MultivariateNormal([B, C, A] | mean=mean, cov=cov)
        + 0.4 * [C = 1] * MultivariateNormal([A, B] | mean=[mean[0], 0], cov=[[1, 0.5], [0.5, cov[1][1]]])"""
    parametric, nan = pclang.compile(pclang.loads(text)).parametric, np.nan
    rows = np.array([[0.5, 1, 3], [nan, 2, 1], [1, nan, nan], [nan] * 3, [-1, nan, 0]])
    arrays = [np.array([0.3, -1, 2]), np.array([[1, -0.4, 0.2], [-0.4, 3, 0.7], [0.2, 0.7, 0.5]])]
    (logs, slopes), found = (
        ParamEngine(parametric, arrays).row_gradients(rows),
        parametric.for_few_rows(rows, arrays, 5, True),
    )
    for ours, expected in zip([found[0], *found[1]], [logs, *slopes], strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-12)
    for bad in (np.ones((3, 3)), np.triu(arrays[1]), arrays[1] - 0.49 * np.eye(3)):
        assert parametric.for_few_rows(rows, [None, bad], 5, False) is None


def test_a_long_chain_of_expressions_and_a_long_list():
    text = """var K: range(300) param w = [1 for i in range(300)] param r = 0.5
    let down(x, n) = x if n == 0 else down(x * (1 - x) + 0.1, n - 1)
    circuit m = down(r, 200) * Categorical(K | p=normalize(w)) + (1 - down(r, 200)) * [K = 0]"""
    model, w = pclang.compile(pclang.loads(text)), np.arange(300.0)
    assert model.parametric.for_few_rows(np.ones((1, 1)), [w, None], 1, False)[0] == pytest.approx(
        np.log(0.1**0.5 / w.sum())
    )
