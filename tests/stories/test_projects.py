"""Imports, constants from outside, and the `param`s of a story."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pclang
from pclang.cli import main
from pclang.frontend.queries.answering import Queries
from pclang.lint import check_text

WEATHER = """var Rain: bool
var Temp: real
let chance = 0.3
let hot(limit) = Temp > limit
let share(n) = 1 / n
let noise(k) ~ Bernoulli(p=0.1)
let wet = [Rain = true] * Normal(Temp | mean=12, sd=3)
circuit weather = chance * wet + 0.7 * [Rain = false] * Normal(Temp | mean=21, sd=4)
assert P(Rain) > 0.99
"""
NETWORK = """network n {} variable Smoke { type discrete [2] { no, yes }; }
probability (Smoke) { table 0.75, 0.25; }"""
CHAIN = """let T = 3
param stay = 0.6
var X[t in range(T)]: bool ~ Bernoulli(p=0.5 if t == 0 else stay if X[t - 1] else 1 - stay)
circuit chain
assert len(X) == 3
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into a project that has parts/weather.pc, and gives the last one's path."""
    (tmp_path / "project" / "parts").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")

    def write(**files):
        for name, text in files.items():
            (path := tmp_path / "project" / f"{name.replace('__', '/')}.pc").write_text(text)
        return path

    (tmp_path / "project" / "pyproject.toml").touch()
    write(parts__weather=WEATHER)
    return write


def ask(path, query):
    return Queries.over(pclang.load(path)).ask(query)


def faults(path):
    return [each for each in check_text(path.read_text(), path) if each.severity == "error"]


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_a_parts_definitions_are_evaluated_over_the_importers_variables(project):
    path = project(
        main="""import w = "parts/weather.pc"
        var Fan: bool ~ w.hot(21) or w.noise(0) var Odds: real ~ w.chance circuit c = w"""
    )
    assert ask(path, "P(Fan | not Rain)") == pytest.approx(0.55)
    assert ask(path, "E(Odds)") == 0.3
    assert ask(project(main='import w = "parts/weather.pc" circuit c = w.wet'), "E(Temp)") == 12


def test_columns_stand_where_they_are_imported_and_unreached_ones_are_left_out(project):
    path = project(
        main="""var A: bool ~ Rain import w = "parts/weather.pc" var Heat: real circuit c = w(Temp=Heat)"""
    )
    assert [each.name for each in pclang.load(path).variables] == ["A", "Rain", "Heat"]


def test_two_parts_share_a_variable_and_arrays_can_be_renamed(project):
    path = project(
        a="var X[2]: bool ~ Bernoulli(p=0.2) circuit a",
        b="var X[2]: bool ~ Bernoulli(p=0.6) circuit b",
        main="""import a = "a.pc" import b = "b.pc" var Y[2]: bool
            circuit c = (0.5 * a + 0.5 * b) * b(X=Y)""",
    )
    assert [ask(path, query) for query in ("P(X[0], X[1])", "P(Y[1])")] == pytest.approx([0.2, 0.6])


def test_a_story_on_top_of_another_format(project):
    path = project(
        main='import n = "n.bif.gz" var Cough: bool ~ Bernoulli(p=0.8 * (Smoke = "yes")) circuit c = n'
    )
    path.with_name("n.bif.gz").write_bytes(gzip.compress(NETWORK.encode()))
    assert ask(path, "P(Cough)") == pytest.approx(0.2)


def test_a_parts_asserts_are_its_own(project):
    path = project(main='import w = "parts/weather.pc" circuit c = w assert P(Rain) < 0.5')
    assert run("test", path).exit_code == 0
    assert run("test", "parts").exit_code == 1


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        ('import w = "nowhere.pc" circuit c = w * Bernoulli(Lost | p=w.p)', "import-error", "no file"),
        ('import w = "../outside.pc" circuit c = w', "import-error", "outside this file's project"),
        ('import w = "main.pc" circuit c = w', "import-error", "main.pc → main.pc"),
        (
            'import w = "parts/weather.pc" var Rain: range(3) circuit c = w',
            "domain-mismatch",
            "`bool` in `w`",
        ),
        ('import w = "parts/weather.pc" circuit c = w(Rian=Rain)', "undefined-name", "no variable `Rian`"),
        ('import w = "parts/weather.pc" circuit c = w(Rain=Temp)', "domain-mismatch", "`Temp` is `real`"),
        ('import w = "parts/weather.pc" circuit c = w.wett', "undefined-name", "no definition `wett`"),
        ('import w = "parts/weather.pc" circuit c = w * w', "not-decomposable", "`Rain`"),
        ('import w = "parts/weather.pc" var A: bool ~ Rain circuit c', "incomplete-scope", "`Rain`"),
        ('import s = "secret.pc" var B: bool ~ s.h circuit c = s', "not-tractable", "summed out"),
    ],
)
def test_a_wrong_import_gets_one_error(project, text, rule, words):
    path = project(secret="let h ~ Bernoulli(p=0.5) var A: bool ~ h circuit s", main=text)
    (path.parents[1] / "outside.pc").write_text(WEATHER)
    (fault,) = faults(path)
    assert fault.rule == rule
    assert words in fault.message


def test_errors_point_into_the_file_that_has_them(project):
    path = project(
        broken="var A: bool\ncircuit b = Bernoulli(A | p=2)", main='import b = "broken.pc" circuit c = b'
    )
    with pytest.raises(
        pclang.CircuitError, match=r"(?s)broken\.pc:2:29.*2 \| circuit b.*imported at .*main\.pc:1"
    ):
        pclang.load(path)
    path = project(main='import w = "parts/weather.pc" var A: real ~ w.share(0) circuit c')
    (fault,) = faults(path)
    assert (fault.path.endswith("weather.pc"), fault.span.line) == (True, 5)
    assert "let share(n)" in run("check", path).output


def test_a_mistake_in_a_part_is_reported_once(project):
    importer = 'import b = "broken.pc" circuit c = b'
    project(broken="var A: bool = Bernoulli(p=0.5) circuit b", first=importer, second=importer)
    for paths in (["broken.pc", "first.pc"], ["first.pc", "second.pc"]):
        assert run("check", *paths).output.count("a variable is drawn with `~`") == 1


def test_constants_replace_lets(project):
    path = project(chain=CHAIN)
    assert len(pclang.load(path, constants={"T": np.int64(5)}).variables) == 5
    assert run("query", path, "-len(X)", "--set", "T=2 * 4").output == "-8\n"
    run("sample", path, "--set", "T=2", "-n", "1", "-o", "rows.csv")
    assert path.with_name("rows.csv").read_text().startswith("X[0],X[1]\n")
    assert (run("test", path).exit_code, run("test", path, "--set", "T=4").exit_code) == (0, 1)
    assert len(pclang.load(path).variables) == 3


@pytest.mark.parametrize(
    ("constants", "words"),
    [
        ({"chanse": 1}, "did you mean `chance`"),
        ({"Rain": True}, "is a `var`"),
        ({"hot": 1}, "is a function"),
        ({"wet": 1}, "holds a node"),
        ({"chance": None}, "not of a NoneType"),
    ],
)
def test_only_a_constant_can_be_set(constants, words):
    with pytest.raises(pclang.PclangError, match=words):
        pclang.loads(WEATHER, constants=constants)


def test_a_storys_params_can_be_given_and_fitted(project):
    circuit = pclang.load(project(chain=CHAIN), constants={"T": 4})
    rows = np.array([[1, 1, 1, 1], [0, 0, 0, 1]])
    scores = pclang.compile(circuit).log_prob(rows, params={"stay": 0.9})
    assert np.exp(scores) == pytest.approx([0.5 * 0.9**3, 0.5 * 0.9**2 * 0.1])
    pclang.fit(circuit, rows, smoothing=0).save("fitted.pc")
    assert ask("fitted.pc", "P(X[3] | X[2])") == pytest.approx(5 / 6, rel=1e-4)


def test_a_fitted_story_still_finds_its_part(project):
    path = project(
        main="""import w = "parts/weather.pc" param p = [0.5] * 2
        var Walk: bool ~ Bernoulli(p=p[Rain]) circuit c = w"""
    )
    rows = [[0, 20, 1], [0, 20, 1], [0, 20, 0], [1, 9, 0], [1, 9, 1]]
    pclang.fit(path, rows, smoothing=0).save("parts/fitted.pc")
    assert ask("parts/fitted.pc", "P(Walk | not Rain)") == pytest.approx(2 / 3, rel=1e-4)
    assert ask("parts/fitted.pc", "P(Rain)") == pytest.approx(0.3)


def arrows(path):
    picture = run("draw", path, "--variables", "--format", "dot").output
    names = dict(re.findall(r"(\w+) \[.*label=<(?:<i>)?([^<>]*)", picture))
    return {(names[a], names[b].replace("&#93;", "]")) for a, b in re.findall(r"(\w+) -> (\w+)", picture)}


def test_a_story_is_drawn_as_a_graph_of_its_variables(project):
    path = project(
        main="""import w = "parts/weather.pc" let mood ~ Bernoulli(p=0.2 if Rain else 0.7)
        let keen = mood and Temp > 15 var Walk: bool ~ keen var Idle: bool ~ true circuit c = w | Walk"""
    )
    assert arrows(path) == {("Rain", "mood"), ("mood", "Walk"), ("Temp", "Walk"), ("Walk", "given")}
    casino = Path(__file__).parent / "models" / "valid" / "casino.pc"
    assert arrows(casino) == {("die(…)", "die(…)"), ("die(…)", "Roll[…]")}
    assert {("place(0)", "place(1)"), ("place(0)", "Seen[0]")} <= arrows(casino.with_name("tracker.pc"))
    assert "node by node" in run("draw", "parts/weather.pc", "--variables").output


def test_a_constant_may_be_a_collection():
    text = """let states = {0} let p = {0: 1} let shifts = [0] let sizes = range(1)
        var A: states ~ Categorical(p=p) var B: range(9) ~ sum(shifts) + len(sizes) circuit c"""
    constants = {"states": {"b", "a"}, "p": {"a": 0.25, "b": 0.75}, "shifts": np.arange(3), "sizes": range(2)}
    circuit = pclang.loads(text, constants=constants)
    assert circuit.variables[0].domain.states == ("a", "b")
    assert [Queries.over(circuit).ask(query) for query in ("P(A = 'b')", "E(B)")] == pytest.approx([0.75, 5])


def test_one_element_of_a_parts_array_can_be_renamed(project):
    path = project(
        a="var X[i in range(2)]: bool ~ Bernoulli(p=0.2 + 0.5 * i) circuit a",
        main='import a = "a.pc" var Y: bool circuit c = a(X[1]=Y)',
    )
    assert [each.name for each in pclang.load(path).variables] == ["X[0]", "Y"]
    assert ask(path, "P(Y)") == pytest.approx(0.7)
