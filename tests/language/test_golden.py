"""Whole programs. Set PCLANG_UPDATE_GOLDEN=1 to rewrite the `.expected` files, then review the change."""

import os
import re
from pathlib import Path

import pytest

from pclang import limits
from pclang.diagnostics import render
from pclang.frontend import analyze, loads
from pclang.frontend.printing.printer import dumps

GOLDEN = Path(__file__).parent / "golden"


def programs(folder):
    return pytest.mark.parametrize("path", sorted((GOLDEN / folder).glob("*.pc")), ids=lambda path: path.stem)


@programs("valid")
def test_valid_programs_check_and_print_back(path):
    circuit = loads(path.read_text(encoding="utf-8"))
    again = loads(text := dumps(circuit))
    assert (again.num_edges, again.variables, again.claims) == (
        circuit.num_edges,
        circuit.variables,
        circuit.claims,
    )
    assert dumps(again) == text


@programs("invalid")
def test_invalid_programs_give_exactly_their_marked_errors(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    text = path.read_text(encoding="utf-8")
    marked = [
        (number, rule)
        for number, line in enumerate(text.splitlines(), 1)
        for rule in re.findall(r"# error: ([a-z-]+)", line)
    ]
    program = analyze(text, path.name)
    assert program.circuit is None
    assert [(each.span.line, each.rule) for each in program.diagnostics] == marked

    rendered = "\n\n".join(render(each, text) for each in program.diagnostics) + "\n"
    expected = path.with_suffix(".expected")
    if os.environ.get("PCLANG_UPDATE_GOLDEN"):
        expected.write_text(rendered, encoding="utf-8")
    assert rendered == expected.read_text(encoding="utf-8")


def test_determinism_past_the_budget_is_unproved(monkeypatch):
    monkeypatch.setattr(limits, "DETERMINISM_STEPS", 5)
    monkeypatch.setattr(limits, "DETERMINISM_STEPS_PER_EDGE", 0)
    program = analyze((GOLDEN / "valid" / "parity.pc").read_text(encoding="utf-8"))
    assert [each.rule for each in program.diagnostics] == ["determinism-unproved"]


def test_an_overlap_has_a_witness():
    (overlap,) = analyze((GOLDEN / "invalid" / "overlap.pc").read_text(encoding="utf-8")).diagnostics
    assert (overlap.witness["A"], overlap.witness["B"]) == (True, 2)
    assert 1 <= overlap.witness["X"] < 2
