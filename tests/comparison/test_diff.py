"""`diff` proves equal what is equal, and shows a row where it is not."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pclang
from pclang.circuit import SUM
from pclang.circuit.arrays import owners
from pclang.cli import main
from pclang.comparison.equality import are_proved_equal
from pclang.syntax.formatter import format_text
from pclang.transforms.rerooting import rerooted
from tests.support import reference
from tests.support.circuits import random_circuit, random_rows

EXAMPLES = {path.stem: path for path in (Path(__file__).parents[2] / "examples").glob("*.pc")}


def example(name):
    return EXAMPLES[name].read_text().replace("T = 2000", "T = 30").replace("N = 24", "N = 16")


def nudged(circuit, edge, amount):
    """With one weight of a sum changed by this share of itself."""
    weights, parents = circuit.weights.copy(), owners(circuit.child_starts)
    weights[edge] *= 1 + amount
    weights[parents == parents[edge]] /= weights[parents == parents[edge]].sum()
    return replace(circuit, weights=weights, bindings=None, unnormalized=None)


def assert_witness(comparison, old, new):
    assert comparison.verdict == "different"
    row, *logs = comparison.witness
    cells = np.array([[variable.domain.cell(row[variable.name]) for variable in old.variables]])
    expected = [reference.log_prob(circuit, cells)[0] for circuit in (old, new)]
    assert logs == pytest.approx(expected, rel=1e-10) and expected[0] != expected[1]


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_equals_its_other_spellings_and_not_a_nudged_one(name, tmp_path):
    circuit = pclang.loads(example(name), EXAMPLES[name])
    circuit.save(tmp_path / "nodes.pc", compiled=True)
    formatted = pclang.loads(format_text(example(name)), EXAMPLES[name])
    for other in (formatted, tmp_path / "nodes.pc", rerooted(circuit, len(circuit.variables) - 1)):
        assert pclang.diff(circuit, other).verdict == "equal"
    is_choice = (
        (circuit.kinds[owners(circuit.child_starts)] == SUM) & (circuit.weights > 0) & (circuit.weights < 1)
    )
    for edge in np.flatnonzero(is_choice)[[0, -1]]:
        changed = nudged(circuit, edge, 1e-6)
        assert_witness(pclang.diff(circuit, changed), circuit, changed)


STORIES = {
    "casino": """
        let switch = [[0.95, 0.05], [0.1, 0.9]]
        let faces = [[1/6] * 6, [0.1, 0.1, 0.1, 0.1, 0.1, 0.5]]
        let die(t) ~ Categorical(p=[0.5, 0.5] if t == 0 else switch[die(t - 1)])
        var Roll[t in range(30)]: range(1, 7) ~ Categorical(p=faces[die(t)])
        circuit story""",
    "gpa": """
        var Country: {"India", "USA"} ~ Choice(of=states(Country))
        let perfect ~ Bernoulli(p=0.01)
        let top = 4 if Country == "USA" else 10
        var GPA: real ~ top if perfect else Uniform(low=0, high=top)
        circuit story""",
    "monty_hall": """
        var Car, Pick: {1, 2, 3} ~ Choice(of=[1, 2, 3])
        var Opened: {1, 2, 3} ~ Choice(of=[door for door in [1, 2, 3] if door != Car and door != Pick])
        circuit story""",
    "parity": """
        var Bit[16]: bool ~ Bernoulli(p=0.5)
        let odd ~ Bernoulli(p=0.1)
        circuit story | sum(Bit) % 2 == odd""",
    "rainfall": """
        var Season: {"winter", "summer"} ~ Choice(of=states(Season))
        let dry ~ Bernoulli(p=0.4 if Season == "winter" else 0.8)
        var Rain: real ~ 0 if dry else Exponential(rate=0.2)
        circuit story""",
    "team": """
        var Pick[i in range(5)]: bool ~ Bernoulli(p=(i + 1) / (i + 2))
        circuit story | sum(Pick) = 2""",
    "weather": """
        var Rain: bool ~ Bernoulli(p=0.3)
        var Sky: {"clear", "cloudy", "stormy"} ~ Categorical(p=[0.1, 0.5, 0.4] if Rain else [0.7, 0.3, 0])
        var Temp: real ~ Normal(mean=12, sd=3) if Rain else Normal(mean=21, sd=4)
        circuit story""",
}


@pytest.mark.parametrize("name", STORIES)
def test_each_example_of_nodes_equals_its_story(name):
    assert pclang.diff(pclang.loads(example(name)), pclang.loads(STORIES[name])).verdict == "equal"


@pytest.mark.parametrize("seed", range(12))
def test_a_proof_follows_rerooting_and_never_a_change(seed):
    circuit = random_circuit(seed, 4, zeros=True, deterministic=seed % 3 == 0)
    turned, rows = rerooted(circuit, seed % 4), random_rows(seed, circuit, 200, missing=0.2)
    logs = reference.log_prob(circuit, rows)
    assert reference.log_prob(turned, rows) == pytest.approx(logs)
    assert are_proved_equal(circuit, turned)
    for edge in np.flatnonzero(circuit.kinds[owners(circuit.child_starts)] == SUM)[-3:]:
        if not np.allclose(reference.log_prob(nudged(circuit, edge, 0.5), rows), logs):
            assert not are_proved_equal(nudged(circuit, edge, 1e-9), turned)
            assert are_proved_equal(nudged(circuit, edge, 5e-13), circuit)


@pytest.mark.parametrize(
    ("variables", "first", "second"),
    [
        ("X: real", "Exponential(X | rate=2)", "Gamma(X | shape=1, rate=2)"),
        ("X: real", "Uniform(X | low=0, high=4)", "Histogram(X | edges=[0, 1, 4], p=[0.25, 0.75])"),
        ("X: real", "Uniform(X | low=0, high=1)", "Beta(X | a=1, b=1)"),
        (
            "X: real",
            "Normal(X | mean=0, sd=1)",
            "0.5 * Normal(X | mean=0, sd=1, high=0) + 0.5 * Normal(X | mean=0, sd=1, low=0)",
        ),
        ("X: count", "Binomial(X | n=2, p=0.5)", "0.25 * [X = 0] + 0.5 * [X = 1] + 0.25 * [X = 2]"),
        (
            "X: count",
            "Geometric(X | p=0.25)",
            "0.25 * [X = 0] + 0.75 * NegativeBinomial(X | n=1, p=0.25, low=1)",
        ),
        (
            "X: real var B: bool",
            "(0.5 * Normal(X | mean=0, sd=1) + 0.5 * Normal(X | mean=1, sd=1)) * Bernoulli(B | p=0.25)",
            "sum(0.5 * [0.75, 0.25][b] * [B = b] * Normal(X | mean=m, sd=1) for b in [0, 1] for m in [1, 0])",
        ),
    ],
)
def test_one_distribution_written_two_ways(variables, first, second):
    a, b = (pclang.loads(f"var {variables} circuit c = {node}") for node in (first, second))
    assert pclang.diff(a, b).verdict == "equal"


def test_a_chain_and_a_tree_of_the_same_parity_are_equal():
    chain = pclang.load(EXAMPLES["parity"])
    tree = pclang.loads(
        "var Bit[24]: bool\n"
        "let part(a, b, odd) = [Bit[a] = odd] if b == a + 1 else sum(\n"
        "    0.5 * part(a, (a + b) // 2, k) * part((a + b) // 2, b, (odd + k) % 2) for k in range(2))\n"
        "circuit tree = 0.9 * part(0, 24, 0) + 0.1 * part(0, 24, 1)"
    )
    assert pclang.diff(chain, tree).verdict == "equal"


def test_a_change_that_no_sample_would_visit_is_found():
    text = (
        "var X[40]: bool\n"
        "let rest(i) = Bernoulli(X[i] | p={}) if i == 39 else\n"
        "    0.1 * [X[i] = true] * rest(i + 1) + 0.9 * prod([X[k] = false] for k in range(i, 40))\n"
        "circuit deep = rest(0)"
    ).format
    old, new = pclang.loads(text(1e-20)), pclang.loads(text(1.000001e-20))
    comparison = pclang.diff(old, new)
    assert_witness(comparison, old, new)
    assert all(comparison.witness.row.values())


LAWN = """
var Rain: bool var Wet: bool var Temp: real
circuit lawn = ({} * [Rain = true] * Bernoulli(Wet | p=0.9) + {} * [Rain = false] * Bernoulli(Wet | p={}))
    * {}
""".format
NORMAL = "Normal(Temp | mean={}, sd=1)".format
OLD = LAWN(0.2, 0.8, 0.1, NORMAL(0))


@pytest.fixture
def diff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(old, new, *options):
        (tmp_path / "old.pc").write_text(old)
        (tmp_path / "new.pc").write_text(new)
        return CliRunner().invoke(main, ["diff", "old.pc", "new.pc", *options], catch_exceptions=False)

    return run


def test_the_evidence(diff):
    result = diff(OLD, LAWN(0.2, 0.8, 0.9, NORMAL(0.5)), "--output-format", "json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["verdict"], found["standard_error"]) == (1, "different", None)
    assert found["kl"] == pytest.approx(0.8 * 0.8 * math.log(9) + 0.125)
    wet, temp = found["marginals"]
    assert wet == {
        "variable": "Wet",
        "event": "Wet = true",
        "old": pytest.approx(0.26),
        "new": pytest.approx(0.9),
    }
    cut = float(temp["event"].removeprefix("Temp < "))
    assert [temp["old"], temp["new"]] == pytest.approx(
        [(1 + math.erf((cut - m) / 2**0.5)) / 2 for m in (0, 0.5)]
    )
    joint = np.array([[0.72, 0.08], [0.02, 0.18]])
    information = (joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum()
    assert found["dependences"] == [
        {"variables": ["Rain", "Wet"], "old": pytest.approx(information), "new": 0, "is_exact": True}
    ]


def test_a_dependence_inside_a_joint_leaf_is_estimated(diff):
    text = (
        "var A, B: real circuit c = MultivariateNormal([A, B] | mean=[0, 0], cov=[[1, {0}], [{0}, 1]])".format
    )
    found = json.loads(diff(text(0), text(0.6), "--output-format", "json").stdout)
    assert (found["verdict"], found["marginals"]) == ("different", [])
    assert found["kl"] == pytest.approx(1 / 0.64 - 1 + math.log(0.64) / 2)
    (change,) = found["dependences"]
    assert not change["is_exact"] and change["old"] < 0.01 and 0.16 < change["new"] < -math.log(0.64) / 2


def test_exit_codes(diff):
    shifted = LAWN(0.2, 0.8, 0.1, NORMAL(0.1))  # By 0.005 nats.
    mixture = LAWN(0.2, 0.8, 0.1, f"(0.5 * {NORMAL(0.1)} + 0.5 * {NORMAL(0.1 + 1e-9)})")
    for new, options, code, words in [
        (OLD, [], 0, "Equal"),
        (OLD.replace("var Rain: bool var Wet: bool", "var Wet, Rain: bool"), [], 0, "another order"),
        (shifted, [], 1, "0.005 nats (exact)"),
        (shifted, ["--threshold", "0.006"], 0, "Within the threshold"),
        (shifted, ["--threshold", "0.004"], 1, "Different"),
        (mixture, ["--threshold", "0.01"], 0, "an estimate"),
        (mixture, ["--threshold", "0.005"], 2, "Undecided"),
        (mixture, ["--threshold", "0.001"], 1, "an estimate"),
        (OLD.replace("sd=1", "sd=1, low=-3"), ["--threshold", "9"], 1, "is infinite"),
        (OLD.replace("Temp", "Heat"), ["--threshold", "9"], 1, "absent"),
        (OLD.replace("real", "real(step=0.5)"), [], 1, "real(step=0.5)"),
        (shifted.replace("real", "real(step=0.5)"), ["--threshold", "0.006"], 0, "Within the threshold"),
        ("circuit", [], 2, "syntax-error"),
    ]:
        result = diff(OLD, new, *options)
        assert (result.exit_code, words in result.output) == (code, True), result.output


def test_a_difference_too_small_to_see_is_not_called_equal(diff):
    mixture = (
        "var X: real circuit c = 0.5 * Normal(X | mean=0, sd=1) + 0.5 * Normal(X | mean={}, sd=1)".format
    )
    result = diff(mixture(1e-13), mixture(2e-13))
    assert (result.exit_code, result.stdout.split(":")[0]) == (2, "Undecided")


def test_names_stay_text_in_markdown(diff):
    text = 'var `a|b\\n<i>`: {{"``x", "y"}} circuit c = Categorical(`a|b\\n<i>` | p=[{}, {}])'.format
    output = diff(text(0.5, 0.5), text(0.25, 0.75), "--output-format", "markdown").stdout
    assert '| `` P(`a\\|b\\n<i>` = "y") `` | 0.5 | 0.75 |' in output.splitlines()


def test_a_variable_that_leaves_a_multivariate_normal_is_summed_out():
    old = pclang.loads(
        "var X, Y: real circuit c = MultivariateNormal([X, Y] | mean=[1, 2], cov=[[4, 1], [1, 1]])"
    )
    for mean, kl in ((1, 0.0), (3, 0.5)):
        found = pclang.diff(old, pclang.loads(f"var X: real circuit c = Normal(X | mean={mean}, sd=2)"))
        assert (found.verdict, found.variables) == ("different", (("Y", "real", None),))
        assert found.kl == pytest.approx(kl)
