"""Every result on a cluster is compared with that of one process."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import pclang
import pclang.distributed
from pclang.cli import main

pytestmark = pytest.mark.usefixtures("client")
SOURCE = """
var Rain: bool
var Sky: {"clear", "cloudy", "stormy"}
var Temp: real
var Wind: real
let wet = ([Rain = true] * Categorical(Sky | p=[0.0, 0.6, 0.4]) * Normal(Temp | mean=12, sd=3)
    * StudentT(Wind | df=5, loc=20, scale=4))
let dry = ([Rain = false] * Categorical(Sky | p=[0.7, 0.2, 0.1]) * Normal(Temp | mean=21, sd=4)
    * StudentT(Wind | df=5, loc=9, scale=2))
circuit weather = 0.3 * wet + 0.7 * dry
"""
CHUNKS = (100, 0, 1, 250, 249), (1, 3)


@pytest.fixture(scope="module")
def model():
    return pclang.compile(pclang.loads(SOURCE))


@pytest.fixture(scope="module")
def gaps():
    return np.random.default_rng(0).random((600, 4)) < 0.3


@pytest.fixture(scope="module")
def array(model, gaps):
    return np.where(gaps, np.nan, model.sample(600, seed=0))


@pytest.fixture(scope="module")
def frame(model, gaps):
    """Its first partition has no gaps, and filling widens the type of Temp."""
    types = {"Rain": "boolean", "Sky": "string[pyarrow]", "Temp": "float32"}
    frame = model.sample(600, seed=0, output="pandas").astype(types)
    frame = frame.mask(gaps & (np.arange(600) >= 100)[:, None]).assign(id=np.arange(600))
    return frame.set_axis(np.arange(600) * 10)


def spread(frame):
    """Six partitions, of which one is empty."""
    lazy = dd.from_pandas(frame, npartitions=6)
    return lazy[(lazy.id < 200) | (lazy.id >= 300)], frame[(frame.id < 200) | (frame.id >= 300)]


QUERIES = {
    "log_prob": lambda model, X: model.log_prob(X),
    "given": lambda model, X: model.log_prob(X, iter(["Rain"])),
    "between": lambda model, X: model.log_prob_between({"Temp": 0}, X),
    "posterior": lambda model, X: model.posterior(X, "Rain"),
    "posteriors": lambda model, X: model.posteriors(X)["Sky"],
    "quantile": lambda model, X: model.quantile(X, "Temp", [0.1, 0.9]),
    "cdf": lambda model, X: model.cdf(X, "Temp"),
    "information": lambda model, X: model.mutual_information(X, "Rain", "Sky"),
    "mean": lambda model, X: model.mean(X),
    "variance": lambda model, X: model.variance(X=X),
    "explain": lambda model, X: model.explain(X),
}
FILLS = {
    "impute": lambda model, X, **options: model.impute(X, **options),
    "map": lambda model, X, **options: model.map(X, **options),
    "over": lambda model, X, **options: model.map(X, over="Rain", **options),
    "sample": lambda model, X, **options: model.sample(given=X, seed=3, first_row=7, **options),
}


@pytest.mark.parametrize("name", QUERIES | FILLS)
def test_arrays(model, array, name):
    ask = (QUERIES | FILLS)[name]
    lazy, expected = ask(model, da.from_array(array, CHUNKS)), ask(model, array)
    assert lazy.shape == expected.shape
    assert_allclose(lazy.compute(), expected, rtol=1e-12, atol=1e-14)


def test_joint_tables(model, array, frame):
    lazy = model.posterior(da.from_array(array, CHUNKS), ["Sky", "Rain"])
    assert lazy.shape == (600, 3, 2)
    assert_allclose(lazy.compute(), model.posterior(array, ["Sky", "Rain"]), rtol=1e-12)
    table = model.posterior(dd.from_pandas(frame, npartitions=2), ["Sky", "Rain"]).compute()
    assert_allclose(table["cloudy, true"], model.posterior(frame, ["Sky", "Rain"])[:, 1, 1], rtol=1e-12)


def test_an_array_of_unknown_height(model, array):
    lazy = da.from_array(array, CHUNKS)
    drawn = model.sample(given=lazy[lazy[:, 2] > 15], seed=1)
    assert_allclose(drawn.compute(), model.sample(given=array[array[:, 2] > 15], seed=1), rtol=1e-12)


@pytest.mark.parametrize("name", QUERIES)
def test_frames(model, frame, name):
    lazy, frame = spread(frame)
    answer = QUERIES[name](model, lazy).compute()
    assert answer.index.equals(frame.index)
    assert_allclose(answer, QUERIES[name](model, frame), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", FILLS)
@pytest.mark.parametrize("missing", [[], ["Sky"]])
def test_filled_frames_have_the_types_that_they_promise(model, frame, name, missing):
    lazy, frame = spread(frame.drop(columns=missing))
    filled = FILLS[name](model, lazy, missing=missing)
    expected = FILLS[name](model, frame, missing=missing)
    pd.testing.assert_frame_equal(filled.compute(), expected, rtol=1e-12)
    for part in dask.compute(*filled.to_delayed()):
        assert list(map(str, part.dtypes)) == list(map(str, filled.dtypes))


def test_part_of_a_draw_is_that_part_of_the_whole(model, frame):
    drawn = model.sample(given=dd.from_pandas(frame, npartitions=6), seed=1)
    expected = model.sample(given=frame, seed=1)
    assert_array_equal(drawn.partitions[4].compute().Temp, expected.Temp.iloc[400:500])
    assert_array_equal(drawn.tail().Temp, expected.tail().Temp)
    assert_array_equal(drawn.loc[3500:4500].Temp.compute(), expected.loc[3500:4500].Temp)


def test_results_are_named_and_can_be_assigned(model, frame):
    lazy = dd.from_pandas(frame, npartitions=3).clear_divisions()
    scored = lazy.assign(score=model.log_prob(lazy), rain=model.posterior(lazy, "Rain")["true"]).compute()
    assert_allclose(scored.score, model.log_prob(frame))
    assert_allclose(scored.rain, model.posterior(frame, "Rain")[:, 1])


def test_lazy_draws(model):
    drawn = pclang.distributed.sample(model, 250, seed=2**64 - 1, partition_rows=100)
    assert_array_equal(drawn.compute(), model.sample(250, seed=2**64 - 1))
    options = {"seed": 1, "given": {"Sky": "stormy"}, "output": "pandas"}
    table = pclang.distributed.sample(model, 250, partition_rows=100, **options)
    pd.testing.assert_frame_equal(table.compute(), model.sample(250, **options))
    unseeded = pclang.distributed.sample(model, 10)
    assert_array_equal(unseeded.compute(), unseeded.compute())
    assert pclang.distributed.sample(model, 0).compute().shape == (0, 4)


def test_errors_wait_for_the_rows_and_name_them(model, array, frame):
    array, frame = array.copy(), frame.copy()
    array[400, 1], frame.loc[4010, "Sky"] = 7, "clowdy"
    scores = (
        model.log_prob(da.from_array(array, CHUNKS)),
        model.log_prob(dd.from_pandas(frame, npartitions=6)),
    )
    with pytest.raises(pclang.DataError, match=r"^row 400, column 'Sky': 7"):
        scores[0].compute()
    with pytest.raises(pclang.DataError, match=r"^partition 4, row 1 \(index 4010\), .*'cloudy'"):
        scores[1].compute()


def test_other_errors_come_at_once(model, frame):
    with pytest.raises(pclang.DataError, match="Temp"):
        model.impute(dd.from_pandas(frame.drop(columns="Temp"), npartitions=2))
    with pytest.raises(pclang.DataError, match=r"shape \(rows, 4\)"):
        model.log_prob(da.zeros((5, 3)))
    with pytest.raises(pclang.DataError, match="not a Series"):
        model.log_prob(dd.from_pandas(frame, npartitions=2).Temp)
    for low in (da.zeros((3, 4), chunks=((1, 2), 4)), np.zeros((3, 4))):
        with pytest.raises(pclang.DataError, match="the same partitions"):
            model.log_prob_between(low, da.ones((3, 4), chunks=((2, 1), 4)))
    with pytest.raises(TypeError, match="leave out `n`"):
        model.sample(3, given=da.zeros((5, 4)))


def test_each_worker_plans_a_query_once(client, array):
    def count_engines():
        from pclang.api import model_base

        class Counted(model_base.Engine):
            made = 0

            def __init__(self, *arguments):
                Counted.made += 1
                super().__init__(*arguments)

        model_base.Engine = Counted

    client.run(count_engines)
    fresh = pclang.compile(pclang.loads(SOURCE.replace("12", "13")))
    for size in (50, 60):
        fresh.log_prob(da.from_array(array, (size, 4))).compute()
    assert max(client.run(lambda: sys.modules["pclang.api.model_base"].Engine.made).values()) == 1


def assert_same_numbers(circuit, expected):
    assert_allclose(circuit.weights, expected.weights, rtol=1e-6)
    assert_allclose(circuit.parameters, expected.parameters, rtol=1e-6)


@pytest.mark.parametrize("options", [{"restarts": 1}, {"batch_size": 250}])
def test_fit_to_an_array(model, array, options):
    options = {"iterations": 2, "weights": np.arange(600) % 3, **options}
    lazy, here, there = da.from_array(array, CHUNKS), [], []
    expected = pclang.fit(model.circuit, array, validation=array[:99], progress=here.append, **options)
    fitted = pclang.fit(model.circuit, lazy, validation=lazy[:99], progress=there.append, **options)
    assert_same_numbers(fitted, expected)
    assert_allclose([step[-2:] for step in there], [step[-2:] for step in here], rtol=1e-7)


def test_light_weights_count_alike_on_a_cluster(model, array):
    weights = np.linspace(1e-9, 3e-9, len(array))
    fitted = pclang.fit(model.circuit, da.from_array(array, CHUNKS), weights=weights, iterations=2)
    assert_same_numbers(fitted, pclang.fit(model.circuit, array, weights=weights * 1e9, iterations=2))


def test_fit_to_a_frame(model, frame):
    lazy, frame = spread(frame)
    options = {"iterations": 3, "weights": "id"}
    assert_same_numbers(
        pclang.fit(model.circuit, lazy, **options), pclang.fit(model.circuit, frame, **options)
    )


def test_fit_names_an_impossible_row(model, frame):
    frame = frame.copy()
    frame.loc[4010, ["Rain", "Sky"]] = True, "clear"
    with pytest.raises(pclang.DataError, match=r"^partition 4, row 1 \(index 4010\) is impossible"):
        pclang.fit(model.circuit, dd.from_pandas(frame, npartitions=6))


@pytest.fixture
def files(tmp_path, monkeypatch, frame):
    """Twelve files in a folder, and their rows in one."""
    monkeypatch.chdir(tmp_path)
    Path("weather.pc").write_text(SOURCE)
    Path("days").mkdir()
    frame.to_parquet("all.parquet", index=False)
    for number in range(12):
        frame.iloc[50 * number : 50 * number + 50].to_parquet(f"days/part.{number}.parquet", index=False)


def test_a_draw_survives_dask_merging_files(model, frame, files):
    """Dask joins partitions of which few columns are read."""
    options = {"seed": 1, "missing": ["Rain", "Sky", "Wind"]}
    drawn = model.sample(given=dd.read_parquet("days")[["Temp"]], **options)
    assert_array_equal(drawn.Wind.compute(), model.sample(given=frame[["Temp"]], **options).Wind)


def run(command, status=0):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    "command",
    [
        "eval weather.pc {} --posteriors --keep-columns",
        "eval weather.pc {} --mean",
        "impute weather.pc {}",
        "map weather.pc {}",
        "sample weather.pc --given {} --seed 1",
        "sample weather.pc -n 100 --seed 1",
    ],
)
def test_commands(client, files, command):
    run(command.format("all.parquet") + " -o one.parquet")
    for data, option in (("days", f"--scheduler {client.scheduler.address}"), ("days/*.parquet", "")):
        run(f"{command.format(data)} {option} -o many.parquet")
        pd.testing.assert_frame_equal(
            pd.read_parquet("many.parquet"), pd.read_parquet("one.parquet"), rtol=1e-12
        )


def test_fit_command(client, files):
    run("fit weather.pc all.parquet --iterations 2 -o one.pc")
    for option in (f"--scheduler {client.scheduler.address}", ""):
        run(f"fit weather.pc days --iterations 2 -o many.pc {option}")
        assert_same_numbers(pclang.load("many.pc"), pclang.load("one.pc"))


def test_commands_name_the_file_and_row(client, files):
    part = pd.read_parquet("days/part.7.parquet")
    part.loc[4, ["Rain", "Sky"]] = True, "clear"
    part.to_parquet("days/part.7.parquet", index=False)
    for command in ("impute weather.pc days -o out.csv", "fit weather.pc days -o out.pc"):
        for option in (f"--scheduler {client.scheduler.address}", ""):
            assert "part.7.parquet, row 5" in run(f"{command} {option}", 2)
    assert not list(Path().glob("out.*"))


def test_a_set_that_would_lose_data_is_refused(files, frame):
    assert "is itself one of the files" in run("impute weather.pc days -o days/part.3.parquet", 2)
    assert "no Parquet files that match" in run("eval weather.pc nights/*.parquet", 2)
    Path("days/year=2020").mkdir()
    frame.to_parquet("days/year=2020/part.parquet", index=False)
    assert "differ in 'year'" in run("impute weather.pc days", 2)
    frame.iloc[:, ::-1].to_parquet("days/part.3.parquet", index=False)
    assert "in another order" in run("impute weather.pc days", 2)


def test_a_scheduler_that_does_not_answer(files):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in run(f"eval weather.pc days --scheduler {address}", 2)


def test_dask_is_imported_only_when_asked_for(files):
    code = (
        "import sys, pclang, pclang.cli.eval, pclang.fitting; pclang.compile('weather.pc').impute({});"
        "assert 'dask' not in sys.modules; sys.modules['dask'] = None; pclang.cli.main()"
    )
    command = [sys.executable, "-c", code, "eval", "weather.pc", "days", "--scheduler", "unused"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "`dask` extra" in result.stderr) == (2, True), result.stderr


def test_a_worker_dies_during_a_draw(model, array, tmp_path):
    marker = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id == (6, 0) and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    lazy = da.from_array(array, (50, 4)).map_blocks(die_once, meta=array[:0])
    assert_array_equal(model.sample(given=lazy, seed=5).compute(), model.sample(given=array, seed=5))
    assert marker.exists()


def test_a_worker_dies_with_its_rows_during_a_fit(client, model, array):
    def kill_one(latest):
        if latest.iteration == 1:
            holder, keys = max(client.has_what().items(), key=lambda item: len(item[1]))
            assert len(keys) > 1
            os.kill(client.run(os.getpid, workers=[holder])[holder], 9)

    client.wait_for_workers(2)
    fitted = pclang.fit(model.circuit, da.from_array(array, (50, 4)), iterations=3, progress=kill_one)
    assert_same_numbers(fitted, pclang.fit(model.circuit, array, iterations=3))
