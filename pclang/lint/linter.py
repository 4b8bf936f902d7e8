"""Text in, diagnostics or repaired text out."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pclang.diagnostics import Diagnostic
from pclang.errors import PclangError
from pclang.files import StrPath
from pclang.formats import analyze
from pclang.frontend import Program
from pclang.garbage import without_collection
from pclang.lint import fixes
from pclang.lint.config import Config
from pclang.lint.registry import RULES
from pclang.lint.suppressions import INVALID, UNUSED, Suppressions
from pclang.syntax import Source
from pclang.syntax.formatter import format_text

_FIX_ROUNDS = 100


class Fixed(NamedTuple):
    text: str
    diagnostics: list[Diagnostic]
    """What is still wrong with `text`."""
    applied: int


def check_text(text: str, path: StrPath | None = None, config: Config | None = None) -> list[Diagnostic]:
    """Every error and warning, in the order of the text. `path` is where `load` looks."""
    config = config or Config()
    with without_collection():
        program = analyze(text, path, require=config.require)
        diagnostics = check_program(program, config)
        program.discard()
        del program  # Before the collector is back, which would search its tree for cycles.
    return diagnostics


def check_program(program: Program, config: Config) -> list[Diagnostic]:
    """As `check_text`, for a caller that has analysed the text itself, with `config.require`."""
    suppressions = Suppressions(program.module)
    checks = {
        name: check for name, rule in RULES.items() if (check := rule.check) and name in config.warnings
    }
    diagnostics = list(program.diagnostics)
    invalid = list(suppressions.invalid())

    def report(rule: str, findings: Iterable[Diagnostic]) -> None:
        for found in findings if rule in config.warnings else ():
            # A fix could remove the very thing that a misspelt suppression is there to keep.
            fix = None if invalid else found.fix
            diagnostics.append(replace(found, rule=rule, path=program.source.path, fix=fix))

    for rule, check in checks.items():
        report(rule, (found for found in check(program) if not suppressions.silence(rule, found)))
    report(INVALID, invalid)
    if program.circuit is not None:  # Errors keep the rules from running.
        report(UNUSED, suppressions.unused(checks))
    return sorted(diagnostics, key=lambda diagnostic: diagnostic.span[:2] if diagnostic.span else ())


def fix_text(
    text: str, path: StrPath | None = None, config: Config | None = None, *, unsafe: bool = False
) -> Fixed:
    """Apply fixes until none is left. Text that was formatted stays formatted."""
    fixed = _fix_rounds(text, path, config, unsafe=unsafe)
    if fixed.applied and _is_formatted(text) and (tidy := format_text(fixed.text)) != fixed.text:
        return Fixed(tidy, check_text(tidy, path, config), fixed.applied)
    return fixed


def _is_formatted(text: str) -> bool:
    try:
        return format_text(text) == text
    except PclangError:
        return False


def _fix_rounds(text: str, path: StrPath | None, config: Config | None, *, unsafe: bool) -> Fixed:
    result = Fixed(text, check_text(text, path, config), 0)
    seen = {hash(text)}
    for _ in range(_FIX_ROUNDS):
        offered = [found.fix for found in result.diagnostics if found.fix and (found.fix.safe or unsafe)]
        text, count = fixes.apply(Source(result.text), offered)
        if hash(text) in seen:
            break
        seen.add(hash(text))
        diagnostics = check_text(text, path, config)
        if _damage(diagnostics) > _damage(result.diagnostics):
            break
        result = Fixed(text, diagnostics, result.applied + count)
    return result


def _damage(diagnostics: list[Diagnostic]) -> tuple[int, bool]:
    """Mending one error may uncover others, but no fix should add a syntax error or the first error."""
    rules = [diagnostic.rule for diagnostic in diagnostics if diagnostic.severity == "error"]
    return rules.count("syntax-error"), bool(rules)
