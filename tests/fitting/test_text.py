"""No fit, and no command that replaces a file, loses what a person wrote."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pclang
from pclang import limits
from pclang.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


def without_numbers(text):
    return re.sub(r"-?\d[\d./]*(e-?\d+)?", "N", text)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("weather.pc", "weather.csv"):
        shutil.copy(EXAMPLES / name, name)
    return lambda line: CliRunner().invoke(main, line.split())


def test_a_file_with_no_param_keeps_all_but_its_numbers(run):
    before = Path("weather.pc").read_text()
    assert run("sample weather.pc -n 200 --seed 0 -o rows.csv").exit_code == 0
    assert run("fit weather.pc rows.csv -o weather.pc").exit_code == 0
    after = Path("weather.pc").read_text()
    assert after != before and without_numbers(after) == without_numbers(before)
    assert after[after.index("assert") :] == before[before.index("assert") :]
    assert run("test weather.pc").exit_code == 1


def test_numbers_in_lists_fractions_and_rests():
    text = """var K: range(3) var X: real let means = [-1, 0, 1] let p = 1/3
    circuit c = p * [K = 0] * Normal(X | mean=means[0], sd=1, low=-9)
        + (1 - p) * Categorical(K | p=[0, 0.5, 0.5]) * Normal(X | mean=means[2], sd=2)"""
    fitted = pclang.fit(
        pclang.loads(text), [[0, 2], [0, 4], [1, 5], [1, 9], [2, 5], [1, 9]], smoothing=0, tolerance=1e-12
    )
    assert without_numbers(fitted.document.text) == without_numbers(text)
    model = pclang.compile(fitted)
    assert [model.query(f"E(X | K = {k})") for k in (0, 1)] == pytest.approx([3, 7])
    assert model.query("P(K = 1)") == pytest.approx(0.5)


def test_a_story_with_no_param_stays_a_story():
    text = """var Rain: bool ~ Bernoulli(p=0.5)  # Mine.
    var Wet: bool ~ Bernoulli(p=0.5 if Rain else 0.5)
    circuit lawn"""
    fitted = pclang.fit(
        pclang.loads(text), [[1, 1], [1, 0], [0, 1], [0, 0]], weights=[9, 1, 6, 24], smoothing=0
    )
    assert without_numbers(fitted.document.text) == without_numbers(text)
    assert [float(number) for number in re.findall(r"0\.\d+", fitted.document.text)] == pytest.approx(
        [0.25, 0.9, 0.2]
    )


def test_a_number_for_many_leaves_is_untied_and_the_text_stays_as_a_comment():
    text = """var X[2]: bool
let coin(x) = Bernoulli(x | p=0.5)  # Mine.
circuit coins = coin(X[0]) * coin(X[1])
let fair = 0.5
# Why.
assert P(X[0] = true) == fair  # How."""
    fitted = pclang.fit(pclang.loads(text), [[1, 0], [0, 0]], smoothing=0)
    assert fitted.parameters.tolist() == [0.5, 0]
    assert "\nlet fair = 0.5\n# Why.\nassert P(X[0] = true) == fair  # How.\n" in fitted.document.text
    assert "#| let coin(x) = Bernoulli(x | p=0.5)  # Mine.\n" in fitted.document.text


@pytest.mark.parametrize("command", ["convert other.pc", "fit other.pc weather.csv"])
def test_a_replaced_file_keeps_its_asserts(run, command):
    text = Path("weather.pc").read_text()
    Path("other.pc").write_text(text[: text.index("assert")].replace("0.3 * wet + 0.7", "0.5 * wet + 0.5"))
    for _ in range(2):
        assert run(f"{command} -o weather.pc").exit_code == 0
        assert Path("weather.pc").read_text().count("assert") == text.count("assert")
    assert run("test weather.pc").exit_code == 1


def test_an_assert_that_cannot_be_kept_stops_the_command(run):
    before = Path("weather.pc").read_text()
    Path("other.pc").write_text("var Rain: bool circuit c = [Rain = true]")
    result = run("convert other.pc -o weather.pc")
    assert "weather.pc:16: an `assert` needs `Sky`" in result.output
    assert Path("weather.pc").read_text() == before


def test_a_networks_equal_entries_are_not_tied(run):
    Path("chain.pc").write_text(
        """param a = [0.5, 0.5, 0] param b = [[0.5, 0.5]] * 3 param c = [[0.5, 0.5]] * 2
        var A: range(3) ~ Categorical(p=a)
        var B: range(2) ~ Categorical(p=b[A])
        var C: range(2) ~ Categorical(p=c[B])
        circuit chain"""
    )
    rng = np.random.default_rng(0)
    rows = np.zeros((4000, 3))
    rows[:, 0] = rng.random(4000) < 0.5
    for column, (if_first, otherwise) in enumerate([(0.1, 0.7), (0.4, 0.8)], 1):
        rows[:, column] = rng.random(4000) < np.where(rows[:, column - 1] == 0, if_first, otherwise)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    seen = []
    model = pclang.compile(pclang.fit("chain.pc", rows, progress=seen.append))
    assert model.query("P(B = 0 | A = 0)") == pytest.approx(0.9, abs=0.02)
    assert model.query("P(C = 0 | B = 1, A = 0)") == pytest.approx(0.2, abs=0.03)
    assert np.diff([each.log_likelihood for each in seen]).min() > -1e-9


def test_learning_again_keeps_the_asserts(run):
    assert run("sample weather.pc -n 60 --seed 0 -o rows.csv").exit_code == 0
    assert run("learn rows.csv -o weather.pc --method chow-liu --no-tune").exit_code == 0
    assert Path("weather.pc").read_text().count("\nassert ") == 5
    assert run("test weather.pc").exit_code == 1


def test_the_items_of_a_repeated_list_are_not_tied():
    text = """let unused = [0] * 4
var A: range(3) ~ Categorical(p=[1/3] * 3)
let table = [[0.5] * 2] * 3
var B: bool ~ Categorical(p=table[A])
circuit c
"""
    counts = np.array([[1, 3], [4, 4], [6, 2]])
    fitted = pclang.fit(pclang.loads(text), np.argwhere(counts), weights=counts.ravel(), smoothing=0)
    assert pclang.compile(fitted).posterior({}, ["A", "B"]) == pytest.approx(counts / 20)
    assert fitted.document.text.startswith("let unused = [0] * 4\nvar A: range(3) ~ Categorical(p=[0.2")


def test_a_worked_out_map_is_written_with_its_own_keys():
    text = """var `A[0]`, `b[c`[1], X[1][1]: bool
param p = {key: 0.5 for key in [`A[0]`, `b[c`[0], X[0][0]]}
circuit c = prod(Bernoulli(key | p=p[key]) for key in p)"""
    fitted = pclang.fit(pclang.loads(text), np.tri(4, 3), smoothing=0)
    assert "{`A[0]`: 1.0, `b[c`[0]: 0.75, X[0][0]: 0.5}" in fitted.document.text


def test_stored_nodes_with_an_assert_stay_stored(run, monkeypatch):
    monkeypatch.setattr(limits, "NUMBERS_IN_TEXT", 3)
    pclang.load("weather.pc").save("big.pc")
    Path("big.pc").write_text(Path("big.pc").read_text() + "assert P(Rain) > 0  # It rains.\n")
    assert run("fit big.pc weather.csv -o big.pc").exit_code == 0
    (arrays,), text = Path().glob("*.npz"), Path("big.pc").read_text()
    assert f'load_nodes("{arrays.name}"' in text
    assert text.endswith("assert P(Rain) > 0  # It rains.\n")
    stored, written = pclang.compile("big.pc"), pclang.compile(pclang.fit("weather.pc", "weather.csv"))
    assert stored.log_prob("weather.csv") == pytest.approx(written.log_prob("weather.csv"))
