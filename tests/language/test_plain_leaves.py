"""The terminals LEAVES and TERM are only shortcuts: they change neither a text's meaning nor its reports."""

import random

import numpy as np
import pytest

from pclang.frontend import analyze
from pclang.lint import check_text
from pclang.lsp.names import reference_at
from pclang.syntax import parse, parser, tree
from tests.support import fuzz

HEAD = "var X[4]: bool\nvar Y, Z: real\nlet half = Bernoulli(X[3] | p=0.5)\n"
A, B, C = (f"Bernoulli(X[{index}] | p=0.{index + 1})" for index in range(3))
NORMALS = "Normal(Y | mean=-1.5, sd=2) * Normal(Z | mean=1e-03, sd=3.)"
ROOTS = [
    f"{A} * {B} * {C} * half * {NORMALS}",
    f"0.5 * {A} * {B}\n * {C} * half * {NORMALS} + {NORMALS} * half * {C} * {B} * {A} / 2",
    f"{A} * {B} # why\n * {C} * half * Normal(Y | sd=2, mean=-0) * Normal(Z | mean=-0.0, sd=2, low=0)",
    f"{A} * {B} ** 2",
    f"{A} * {B} # a comment\n [0]",
    f"2 / {A} * {B}",
    f"-{A} * {B}",
    f"half.{A}",
    f"{A} {B}",
    f"{A} * {B} * {A} * half * {NORMALS}",
    f"{A} * Bernoulli(X[4] | p=0.5) * Bernoulli(X | p=0.5) * Bernoulli(Y[0] | p=0.5)",
    f"{A} * Bernoulli(X[1] | p=2) * Bernoulli(Y | p=0.5) * Bernoulli(W | p=0.5)",
    f"{A} * Bernoulli(X[1] | q=0.5) * Bernoulli(X[2] | p=0.5, p=0.5) * Bernoulli(half | p=1)",
    "Normal(Y | mean=1, sd=2) * Normal(Z | mean=1, sd=2, mean=3) * Normal(Z | sd=2)",
    "Categorical(X[0] | p=1) * Unknown(Y | p=1) * P(Y | Z=1) * MultivariateNormal(Y | mean=0, cov=1)",
    "Normal(if | mean=0, sd=1) * Normal(Y | in=0, sd=1) * Normal(Y | mean=0, sd=1, )",
    f"Normal(Y | mean=1e999, sd=1) * Normal(Z | mean=0, sd=0.{'0' * 400}1)",
    "prod(Bernoulli(X[1] | p=0.5) * Bernoulli(X[2] | p=0.5) for X in [[1, 2, 3]])",
]


def outcome(text):
    module, circuit = parse(text), analyze(text).circuit
    places = [(node.start, node.end) for statement in module.statements for node in tree.walk(statement)]
    arrays = circuit and [each.tobytes() for each in vars(circuit).values() if isinstance(each, np.ndarray)]
    comments = [(each.start, each.end) for each in module.comments]
    return module, places, comments, arrays, check_text(text)


def assert_same_with_shortcut(text, monkeypatch):
    monkeypatch.setattr(parser, "SHORTCUTS_FROM", np.inf)
    expected = outcome(text)
    monkeypatch.setattr(parser, "SHORTCUTS_FROM", 0)
    assert outcome(text) == expected, text


@pytest.mark.parametrize("root", ROOTS)
def test_the_shortcut_changes_nothing(root, monkeypatch):
    assert_same_with_shortcut(f"{HEAD}# The root.\ncircuit c = {root}\nlet _after = {A} * {B}", monkeypatch)


TERMS = [
    "0.25 * half + 0.75 * f(1, 20) # A share.\n",
    "0.5 * f(007)\n    + 5.e-1 * half * half",
    "0.5 * half # a comment\n [0] + 0.5 * f(1)(2) + 0.5 * half.x + 0.5 * half ** 2",
    "0.5 * halfé + 0.5 * f(1.5) + 0.5 * f(1,2) + 0.5 * f() + 0.5 * P(1) + 0.5 * true",
    "2 /\n  0.5 * half",
    "+ 0.5 * half",
    "half  0.5 * half",
    "0.5 * half if 0.5 * f(1) else 1. * half / 2",
    f"0.5 * half * {A} + 0.{'0' * 400}1 * half",
]


@pytest.mark.parametrize("root", TERMS)
def test_a_term_in_one_token_changes_nothing(root, monkeypatch):
    text = f"{HEAD}let f(a, b) = half\ncircuit c = {root}\nlet _after = 1.0 * half"
    assert_same_with_shortcut(text, monkeypatch)
    rng = random.Random(0)
    for _ in range(15):
        assert_same_with_shortcut(fuzz.mutate_program(text, rng), monkeypatch)


def test_plain_terms_are_single_tokens():
    tokens = parser._grammar().shortcut_tokenizer.tokens(f"let a = {TERMS[0]}", 0)
    assert [word for kind, word, *_ in tokens if kind == "TERM"] == ["0.25 * half", "0.75 * f(1, 20)"]


def test_nor_does_it_in_damaged_text(monkeypatch):
    rng = random.Random(0)
    for _ in range(150):
        assert_same_with_shortcut(fuzz.mutate_program(f"{HEAD}circuit c = {ROOTS[1]}", rng), monkeypatch)


def test_a_long_text_is_loaded_without_the_subtrees_of_its_leaves(monkeypatch):
    leaves = " * ".join(f"Normal(X[{index}] | mean={index}, sd=2)" for index in range(400))
    monkeypatch.setattr(parser, "_parse_leaf", lambda *_: pytest.fail("a leaf was parsed"))
    program = analyze(f"var X[400]: real\ncircuit c = {leaves}")
    assert program.circuit.parameters[::4].tolist() == list(range(400))
    assert {type(each) for each in program.module.statements[1].value.operands} == {tree.PlainLeaf}


def test_the_editor_finds_the_variable_of_any_leaf_in_a_run(monkeypatch):
    monkeypatch.setattr(parser, "SHORTCUTS_FROM", 0)
    text = f"{HEAD}circuit c = {ROOTS[0]}"
    program = analyze(text)
    assert reference_at(program, text.index("X[2]")).target is program.definitions["X"]
    assert reference_at(program, text.index(C)).target is None
