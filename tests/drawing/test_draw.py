import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import pclang
from pclang import drawing
from pclang.circuit import REAL, Domain, Variable
from pclang.cli import main
from tests.analysis.graphs import Sketch

ROOT = Path(__file__).parents[2]
WEATHER = ROOT / "examples" / "weather.pc"
RED = "#cf222e"
CHAIN = """
var X[3000]: bool
let rest(t) = [X[t] = true] if t == 2999 else Bernoulli(X[{variable}] | p=0.5) * rest(t + 1)
circuit chain = rest(0)
"""

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def texts(svg):
    found = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return [text.text.replace("\xa0", " ").strip() for text in found]


def draw(*arguments):
    return CliRunner().invoke(main, ["draw", *map(str, arguments)], catch_exceptions=False)


def draw_text(tmp_path, text, *arguments):
    (tmp_path / "m.pc").write_text(text)
    return draw(tmp_path / "m.pc", "--format", "dot", *arguments)


def edges(dot):
    return re.findall(r"n(\d+) -> n(\d+)(.*);", dot)


@needs_graphviz
def test_a_small_circuit_is_drawn_whole(tmp_path):
    assert draw(WEATHER, "-o", tmp_path / "w.svg").exit_code == 0
    words = texts((tmp_path / "w.svg").read_text(encoding="utf-8"))
    assert (words.count("+"), words.count("×")) == (1, 2)
    assert {"weather", "wet", "0.3", "0.7", "[Rain = true]", "Normal(Temp)", "mean=12, sd=3"} <= set(words)
    assert texts(pclang.load(WEATHER)._repr_svg_()) == words
    assert sorted(texts((ROOT / "docs" / "weather.svg").read_text(encoding="utf-8"))) == sorted(words)


def test_dot_has_the_circuits_edges():
    circuit = pclang.load(WEATHER)
    expected = [(n, c) for n in range(circuit.num_nodes) for c in circuit.children[circuit.edges(n)]]
    assert sorted((int(a), int(b)) for a, b, _ in edges(drawing.to_dot(circuit))) == expected


@needs_graphviz
@pytest.mark.parametrize(
    "name",
    ['a"b', "<b>x</b>", "a>];b", "&amp; &#60; &", r"\N \G \n \\", "ends\\", "île 日本 🙂", "]]> -->", "]"],
)
def test_odd_names_stay_text(name):
    graph = Sketch([REAL])
    graph.uniform(0, 0, 1)
    leaf = graph.finish(0, name, [Variable(name, REAL)])
    assert texts(drawing.to_svg(leaf))[:2] == [name, f"Uniform({name})"]


@needs_graphviz
def test_invisible_characters_are_escaped_and_long_names_cut():
    graph = Sketch([Domain("labels", ("\0\n\ud800", "x" * 50_000))])
    graph.mix(*(graph.indicator(0, state) for state in graph.variables[0].domain.states))
    words = texts(drawing.to_svg(graph.circuit()))
    assert r'[X0 = "\u0000\n\ud800"]' in words
    assert max(map(len, words)) < 60


def test_a_deep_circuit_is_summarised_unless_a_depth_is_given(tmp_path):
    text = CHAIN.format(variable="t")
    summary = draw_text(tmp_path, text).stdout
    assert 10 <= len(edges(summary)) <= 30
    assert "of 5,999 nodes shown" in summary
    assert len(edges(draw_text(tmp_path, text, "--depth", 40).stdout)) == 80
    assert len(edges(draw_text(tmp_path, text, "--depth", 0).stdout)) == 0
    assert len(edges(draw_text(tmp_path, text, "--node", "rest(2996)").stdout)) == 6
    refused = draw_text(tmp_path, text, "--depth", 2000)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "smaller depth" in refused.stderr


def test_a_wide_sum_shows_its_heaviest_terms_and_the_weight_of_the_rest():
    graph = Sketch([REAL])
    graph.sum([graph.uniform(0, n, n + 1) for n in range(105)], [0.001] * 100 + [0.18] * 5)
    dot = drawing.to_dot(graph.circuit())
    assert [child for _, child, _ in edges(dot)] == ["100", "101", "102", "103", "104"]
    assert "100 more terms" in dot
    assert 'label=" 0.1 "' in dot


def test_a_multivariate_normal_is_one_box_with_its_strongest_correlation():
    leaf = "MultivariateNormal([A, B, C] | mean=[0, 1, 2], cov=[[4, 0.4, 0], [0.4, 1, -0.5], [0, -0.5, 1]])"
    dot = drawing.to_dot(pclang.loads(f"var A, B, C: real circuit c = {leaf}")).replace("&#93;", "]")
    assert not edges(dot)
    for words in ("MultivariateNormal(A, B, C)", "mean=[0, 1, 2]", "sd=[2, 1, 1]", "corr(B, C)=-0.50"):
        assert words in dot


def test_a_saved_circuits_factors_are_captioned_by_their_variables():
    circuit = pclang.loads(
        """var A, B, C: bool
        let sum1 = 0.5 * [A = true] * [B = true] + 0.5 * [A = false] * [B = false]
        let product2 = sum1 * [C = true]
        circuit c = 0.5 * product2 + 0.5 * sum1 * [C = false]"""
    )
    assert "+ A<br/>B<br/>" in drawing.to_dot(circuit, node="product2")


def test_nodes_are_found_by_name_or_number():
    circuit = pclang.load(WEATHER)
    (wet,) = (node for node, name in circuit.origin.names.items() if name == "wet")
    assert len({drawing.to_dot(circuit, node=node) for node in ("wet", wet, str(wet), f"#{wet}")}) == 1
    assert len(edges(drawing.to_dot(circuit, node="wet"))) == 3
    for wrong, hint in [("wett", "did you mean `wet`"), (9, "from 0 to 8"), (-1, "from 0 to 8")]:
        with pytest.raises(pclang.PclangError, match=hint):
            drawing.to_dot(circuit, node=wrong)


@pytest.mark.parametrize(
    ("root", "rule", "red_edges"),
    [
        ("circuit c = 0.5 * a * b + 0.5 * a", "not-smooth", 1),
        ("circuit c = a * b * a", "not-decomposable", 2),
        ("deterministic circuit c = 0.5 * a * b + 0.5 * b * a", "not-deterministic", 2),
        ("circuit c = 0.5 * a + 0.5 * a", "incomplete-scope", 0),
        ("circuit c = 0.5 * a * b + 0.6 * b * a", "weights-not-normalized", 0),
    ],
)
def test_a_fault_is_marked(tmp_path, root, rule, red_edges):
    result = draw_text(tmp_path, f"var A, B: bool let a = [A = true] let b = [B = true] {root}")
    assert result.exit_code == 1
    assert rule in result.stdout
    assert rule in result.stderr
    assert len(re.findall(rf"^  n\d+ \[.*{RED}", result.stdout, re.MULTILINE)) == 1
    assert sum(RED in looks for _, _, looks in edges(result.stdout)) == red_edges


def test_a_deep_fault_is_brought_into_sight(tmp_path):
    result = draw_text(tmp_path, CHAIN.format(variable="t if t != 2000 else 2001"))
    assert "from rest(2000) down" in result.stdout
    assert sum(RED in looks for _, _, looks in edges(result.stdout)) == 2


def test_a_file_that_cannot_be_built_leaves_no_picture(tmp_path):
    result = draw_text(tmp_path, "circuit c = ", "-o", tmp_path / "c.dot")
    assert result.exit_code == 1
    assert "syntax-error" in result.stderr
    assert not (tmp_path / "c.dot").exists()


def test_outputs_that_are_refused(tmp_path):
    assert draw(WEATHER, "-o", tmp_path / "w.png").exit_code == 2
    assert draw_text(tmp_path, WEATHER.read_text(), "-o", tmp_path / "m.pc").exit_code == 2
    assert (tmp_path / "m.pc").read_text() == WEATHER.read_text()


def test_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = draw(WEATHER, "-o", tmp_path / "w.svg")
    assert result.exit_code == 2
    assert "needs Graphviz" in result.stderr
    assert not (tmp_path / "w.svg").exists()
    assert draw(WEATHER, "-o", tmp_path / "w.dot").exit_code == 0
    assert (tmp_path / "w.dot").read_text(encoding="utf-8").startswith("digraph")
    assert pclang.load(WEATHER)._repr_svg_() is None
