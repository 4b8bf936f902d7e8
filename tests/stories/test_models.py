"""The conformance programs for draws, events and imports."""

import re
from pathlib import Path

import pytest

from pclang import formats, frontend
from pclang.analysis import verify
from pclang.frontend.printing.printer import dumps
from pclang.frontend.queries.answering import Queries
from pclang.lint import check_text
from pclang.syntax.formatter import format_text

MODELS = Path(__file__).parent / "models"


def programs(folder):
    paths = sorted((MODELS / folder).glob("*.pc"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@programs("valid")
def test_valid_models_check_and_their_asserts_hold(path):
    program = formats.analyze(text := path.read_text(encoding="utf-8"), path)
    assert program.diagnostics == []
    verify(program.circuit)
    queries = Queries(program.evaluator)
    assert program.asserts
    assert [fault for statement in program.asserts for fault in queries.run(statement)] == []
    assert format_text(text) == text


@pytest.mark.parametrize(
    ("name", "query", "answer"),
    [
        ("monty", "P(Car != Pick | Pick = 1, Opened = 3)", 2 / 3),
        ("gpa", 'P(Country = "USA" | GPA = 3.9)', 5 / 7),
        ("gpa", 'P(Country = "USA" | GPA = 4)', 1),
        ("lawn", "P(Rain | Wet)", 509 / 719),
        ("match", "P(Home = 85 | not Won)", 0.0694111100414654),
        ("picnic", "P(Picnic)", 0.295),
        ("threshold", "P(Alarm)", 0.22692420314516565),
        ("towns", "P(Wet[0], Wet[1])", 0.09),
    ],
)
def test_the_compiled_circuit_gives_the_storys_answers(name, query, answer):
    path = MODELS / "valid" / f"{name}.pc"
    nodes = frontend.loads(dumps(formats.load(path)))
    assert Queries.over(nodes).ask(query) == pytest.approx(answer, rel=1e-9)
    assert check_text(path.read_text(encoding="utf-8"), path) == []


@programs("../literature")
def test_models_from_the_literature_give_their_published_answers(path):
    program = formats.analyze(path.read_text(encoding="utf-8"), path)
    assert program.circuit
    assert program.asserts
    assert [
        fault for statement in program.asserts for fault in Queries(program.evaluator).run(statement)
    ] == []


@programs("invalid")
def test_invalid_models_give_exactly_their_marked_error(path):
    text = path.read_text(encoding="utf-8")
    marked = [
        (number, rule)
        for number, line in enumerate(text.splitlines(), 1)
        for rule in re.findall(r"# error: ([a-z-]+)", line)
    ]
    assert [(each.span.line, each.rule) for each in check_text(text, path)] == marked


@pytest.mark.parametrize(("name", "witness"), [("overflow", {"A": 6, "B": 6}), ("parameter", {"Level": 3})])
def test_an_error_shows_the_values_that_lead_to_it(name, witness):
    (error,) = check_text((MODELS / "invalid" / f"{name}.pc").read_text(encoding="utf-8"))
    assert error.witness == witness
    assert error.message.endswith(f"(when {', '.join(f'{k} = {v}' for k, v in witness.items())})")
