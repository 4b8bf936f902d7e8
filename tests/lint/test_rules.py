import re
from pathlib import Path

import pytest

from pclang import frontend, limits
from pclang.frontend.printing.printer import dumps
from pclang.lint import RULES, Config, check_text, fix_text
from pclang.lint.manual import reference
from pclang.lint.reports import Checked, full
from pclang.syntax.formatter import format_text

ROOT = Path(__file__).resolve().parents[2]
GOLDEN = sorted((Path(__file__).parent / "golden" / "rules").glob("*.pc"))
HEADINGS = ["What it does", "Why is this bad?", "Example", "Use instead"]


def with_rule(name):
    return Config().updated({"extend-select": [name]})


def rules_in(text, config=None):
    return [diagnostic.rule for diagnostic in check_text(text, config=config)]


def examples(name):
    return re.findall(r"```pc\n(.*?)```", RULES[name].doc, re.DOTALL)


@pytest.mark.parametrize("name", sorted(RULES))
def test_documentation_has_four_parts(name):
    assert re.findall(r"^## (.*)", RULES[name].doc, re.MULTILINE) == HEADINGS


def test_documented_assertion(project, run):
    project(dict(zip(["bad.pc", "good.pc"], examples("assertion-failed"), strict=True)))
    assert "error[assertion-failed]" in run("test", "bad.pc").output
    assert run("test", "good.pc").exit_code == 0


@pytest.mark.parametrize("name", sorted(set(RULES) - {"assertion-failed"}))
def test_documented_examples(name, tmp_path, monkeypatch):
    if name == "determinism-unproved":
        monkeypatch.setattr(limits, "DETERMINISM_STEPS", 10_000)  # The full budget takes seconds to spend.
    bad, good = examples(name)
    found = check_text(bad, tmp_path / "example.pc", with_rule(name))
    assert {(diagnostic.rule, diagnostic.severity) for diagnostic in found} == {(name, RULES[name].severity)}
    assert check_text(good, tmp_path / "example.pc", with_rule(name)) == []
    assert format_text(good) == good


def test_every_rule_that_the_front_end_names_is_registered():
    pattern = r'(?:Mistake|Exhausted|Diagnostic)\(\s*"([a-z-]+)"|rule: ClassVar\[str\] = "(.+)"'
    files = [
        path
        for part in ("syntax", "frontend", "analysis", "circuit")
        for path in (ROOT / "pclang" / part).rglob("*.py")
    ]
    texts = [path.read_text(encoding="utf-8") for path in files]
    named = {"".join(groups) for text in texts for groups in re.findall(pattern, text)}
    assert named == {name for name, rule in RULES.items() if rule.severity == "error"}


def test_the_manual_is_in_step():
    assert (ROOT / "docs" / "rules.md").read_text(encoding="utf-8") == reference()


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
def test_golden(path, golden):
    text = path.read_text(encoding="utf-8")
    rule = next(name for name in RULES if path.stem.startswith(name))
    config = with_rule(rule)
    found = check_text(text, path.name, config)
    assert rule in {diagnostic.rule for diagnostic in found}
    sections = [full([Checked(text, found)])]
    for option, unsafe in (("--fix", False), ("--unsafe-fixes", True)):
        fixed = fix_text(text, path.name, config, unsafe=unsafe)
        assert not any(left.fix and (left.fix.safe or unsafe) for left in fixed.diagnostics), "never settles"
        if fixed.applied and not sections[-1].endswith(fixed.text):
            sections.append(f"==== {option}\n{fixed.text}")
    golden(path.with_suffix(".expected"), "".join(sections))


def test_every_warning_has_a_golden_file():
    assert {name for name, rule in RULES.items() if rule.severity == "warning"} <= {
        path.stem for path in GOLDEN
    }


IDIOMS = {
    "a zero in a transition matrix": """
        var S[3]: range(2)
        param move = [[0.5, 0.5], [0, 1]]
        let rest(t, s) = [S[t] = s] * (sum(move[s][n] * rest(t + 1, n) for n in range(2)) if t < 2 else 1)
        circuit chain = rest(0, 0)""",
    "a zero looked up in a written sum": """
        var X: real
        param w = [0, 1]
        circuit c = w[0] * Normal(X | mean=0, sd=1) + w[1] * Normal(X | mean=1, sd=1)""",
    "terms that coincide at a boundary": """
        var X: real
        let at(i) = Normal(X | mean=i, sd=1)
        let near(i) = 0.5 * at(i) + 0.5 * at(max(i - 1, 0))
        circuit c = sum(1/3 * near(i) for i in range(3))""",
    "arithmetic": "var A: bool let p = 0 * 2 + 0.1 + 0.1 circuit c = Bernoulli(A | p=p)",
    "labels that differ by a space": 'var S: {"a b", "ab"} circuit c = 0.5 * [S = "a b"] + 0.5 * [S = "ab"]',
    "parameters that hide numbers": """
        var A, B: bool
        let x = 0.5 let y = 0.5
        let mix(x, y, z) = 0.5 * x * z + 0.5 * y * z
        circuit c = mix([A = true], [A = false], Bernoulli(B | p=x * y))""",
    "small units": "var Wave: real circuit c = Normal(Wave | mean=5.5e-7, sd=2e-9)",
    "a large offset": "var Time: real circuit c = Normal(Time | mean=1.7e9, sd=0.5)",
    "a name used only in a domain or a size": """
        let N = 1 let Die = range(2)
        var X[N]: Die
        circuit c = Categorical(X[0] | p=[0.5, 0.5])""",
}


@pytest.mark.parametrize("text", IDIOMS.values(), ids=IDIOMS)
def test_idiomatic_code_is_clean(text):
    assert rules_in(text) == []


def test_a_saved_circuit_with_a_zero_weight_is_clean_and_formatted():
    text = dumps(frontend.loads(IDIOMS["a zero in a transition matrix"]))
    assert rules_in(text) == []
    assert format_text(text) == text


def test_a_term_left_alone_must_weigh_exactly_one():
    text = "var A: bool circuit c = 0 * [A = true] + 0.9999999 * Bernoulli(A | p=0.5)"
    (found,) = check_text(text)
    assert (found.rule, found.fix.safe) == ("zero-weight", False)


@pytest.mark.parametrize("rest", ["circuit c = wte", "", "circuit c = 2 * wet", "circuit c = * wet"])
def test_definitions_survive_fixes_in_a_file_with_errors(rest):
    text = f"var A: bool\nlet wet = Bernoulli(A | p=0.5)\nlet spare = 1\n{rest}"
    assert fix_text(text).text == text


def test_a_suppression_covers_its_own_statement_only():
    text = """var A: bool
        let a = 1  # pclang: ignore[unused-definition]
        let b = 2
        # pclang: ignore[unused-definition]
        let c = 3
        let d = [1,  # pclang: ignore[unused-definition]
            2]
        let e = 4
        circuit root = Bernoulli(A | p=0.5)"""
    for layout in (text, format_text(text)):
        assert [found.message for found in check_text(layout)] == ["`b` is never used", "`e` is never used"]


def test_a_suppression_in_a_string_is_not_one():
    text = 'var A: bool let a = "# pclang: ignore[unused-definition]" circuit c = Bernoulli(A | p=0.5)'
    assert rules_in(text) == ["unused-definition"]


def test_a_suppression_of_a_rule_that_is_off_is_not_unused():
    text = "var A: bool circuit c = Bernoulli(A | p=0.5)  # pclang: ignore[zero-weight]"
    assert rules_in(text) == ["unused-suppression"]
    assert rules_in(text, Config().updated({"ignore": ["zero-weight"]})) == []


def test_a_misspelt_suppression_still_keeps_its_definition():
    text = "var A: bool circuit c = Bernoulli(A | p=0.5) let a = 1  # pclang: ignore[unused]"
    assert rules_in(text) == ["unused-definition", "invalid-suppression"]
    assert fix_text(text, unsafe=True).text == text


def test_fixes_reformat_only_what_was_formatted():
    rest = "circuit c = Bernoulli(A | p=0.5)\n"
    assert fix_text(f"var A: bool\n\nlet a = 1\n\n{rest}").text == f"var A: bool\n\n{rest}"
    assert fix_text(f"var A : bool\nlet a = 1\n{rest}").text == f"var A : bool\n{rest}"


@pytest.mark.parametrize(("high", "rules"), [(2.5, []), (4, ["bound-cuts-nothing"])])
def test_a_bound_on_a_histogram_with_an_empty_bin(high, rules):
    text = f"var X: real\ncircuit c = Histogram(X | edges=[0, 1, 2, 3], p=[0.5, 0, 0.5], high={high})\n"
    assert rules_in(text) == rules


def test_definitions_that_only_use_each_other_are_unused():
    text = """var A: bool let even(n) = n == 0 or odd(n - 1) let odd(n) = n != 0 and even(n - 1)
        let p = q let q = 0.5 circuit c = Bernoulli(A | p=p)"""
    assert [each.message.split()[:4] for each in check_text(text)] == [
        [name, "is", "used", "only"] for name in ("`even`", "`odd`")
    ]
