"""Built code that takes `param`s gives the answers of `params=`."""

import ctypes
import json

import numpy as np
import pytest

import pclang
from pclang.export import build
from pclang.export.errors import BuildError
from pclang.runtime.param_engine import ParamEngine
from tests.export.support import compile_c, run, tool
from tests.params.models import CONDITIONED, MIXTURE, gappy_rows, random_params, written

RNG = np.random.default_rng(0)
START, NEW = random_params(RNG), random_params(RNG)
GIVEN = {name: NEW[name] for name in ("q", "w", "logits")}
NUMBERS = np.concatenate(list(GIVEN.values()))
TEXT = CONDITIONED.replace("coin(B, q[1])", "coin(B, min(sqrt(q[1]), 0.99) * abs(-logits[1]) ** 2 % 1)")


def flat(gradient):
    return np.concatenate([gradient[name] for name in GIVEN], axis=-1)


def library_of(folder, circuit, **options):
    """A function that calls the built model, and gives its result and its output."""
    tool("gcc")
    build(circuit, folder / "m.so", cpu="native", **options)
    library = ctypes.CDLL(str(folder / "m.so"))

    def call(name, shape, *arguments):
        function, out = getattr(library, f"m_{name}"), np.zeros(shape)
        function.restype = ctypes.c_int64
        passed = [ctypes.c_int64(each) if type(each) is int else each.ctypes for each in (*arguments, out)]
        return function(*passed), out

    return call


def test_a_shared_library(tmp_path):
    model = written(TEXT, START)
    call = library_of(tmp_path, model.circuit, queries="all", params="q,w,logits")
    rows = np.ascontiguousarray(gappy_rows(model, 70))
    logs = model.log_prob(rows, params=GIVEN)
    np.testing.assert_allclose(call("log_prob", 70, rows, 70, NUMBERS)[1], logs, atol=1e-12)
    posteriors = np.hstack(list(model.posteriors(rows, params=GIVEN).values()))
    np.testing.assert_allclose(call("posteriors", (70, 6), rows, 70, NUMBERS)[1], posteriors, atol=1e-12)
    slopes = flat(model.gradient(rows, params={name: np.tile(each, (70, 1)) for name, each in GIVEN.items()}))
    rows[69, 0] = 0.5
    unanswered, out = call("gradient", (70, 7), rows, 70, NUMBERS)
    np.testing.assert_allclose(out[:69], np.c_[logs, slopes][:69], atol=1e-11)
    assert unanswered == 1 and np.isnan(out[69]).all()
    log, slopes = ParamEngine(model.parametric, [GIVEN.get(name) for name in START]).row_gradients(None)
    expected = np.r_[log, flat(dict(zip(START, slopes, strict=True)))[0]]
    np.testing.assert_allclose(call("log_evidence", 7, NUMBERS)[1], expected, atol=1e-12)
    for bad in (NUMBERS + 1, NUMBERS * np.nan, np.r_[0, 0, NUMBERS[2:]]):
        assert call("log_prob", 1, rows, 1, bad)[0] == -2
    compile_c(tmp_path, '#include "m.h"\nint main(void) { return M_PARAMS + M_PARAM_w - 8; }')


def test_params_in_formulas_and_in_the_masses_of_tests(tmp_path):
    text = """param mean = 1 param s = 0 param rates = [2, 5]
        var X: real ~ Normal(mean=mean, sd=exp(s))
        var Hot: bool ~ Bernoulli(p=0.9 if X > 2 else 0.2)
        var N: count ~ Poisson(rate=rates[1] if Hot else rates[0])
        circuit m"""
    model = pclang.compile(pclang.loads(text))
    call = library_of(tmp_path, model.circuit, queries="gradient", params="mean,s,rates")
    rows, numbers = np.ascontiguousarray(gappy_rows(model, 70)), np.array([1.5, 0.3, 3, 4])
    each = {"mean": np.full(70, 1.5), "s": np.full(70, 0.3), "rates": np.tile([3, 4], (70, 1))}
    expected = np.column_stack(
        [model.log_prob(rows, params=each), *model.gradient(rows, params=each).values()]
    )
    np.testing.assert_allclose(call("gradient", (70, 5), rows, 70, numbers)[1], expected, atol=1e-10)
    np.testing.assert_allclose(call("log_prob", 70, rows, 70, numbers)[1], expected[:, 0], atol=1e-11)
    assert call("log_prob", 1, rows, 1, -numbers)[0] == -2


def test_webassembly(tmp_path):
    circuit = pclang.loads("var K: range(2) param w = [1, 1] circuit m = Categorical(K | p=normalize(w))")
    build(circuit, tmp_path / "m.wasm", queries="gradient", params=["w"])
    (tmp_path / "main.mjs").write_text(
        'import { load } from "./m.mjs"; const model = await load();'
        "console.log(JSON.stringify(model.gradient({ K: 1 }, { w: [1, 3] })));"
    )
    found = json.loads(run("node", tmp_path / "main.mjs"))
    assert [found["value"], *found["gradient"]["w"]] == pytest.approx([np.log(0.75), -1 / 4, 1 / 3 - 1 / 4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": "x"}, "no `param` called 'x'; it has w, "),
        ({"params": "w", "queries": "sample"}, "with params, the queries are"),
        ({"queries": "gradient"}, "needs --params"),
    ],
)
def test_what_cannot_be_built(tmp_path, options, message):
    with pytest.raises(BuildError, match=message):
        build(written(MIXTURE, START).circuit, tmp_path / "m.ll", **options)
