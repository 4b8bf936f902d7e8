"""Every rule, with the text that `pclang rule` and docs/rules.md show for it."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pclang.diagnostics import Diagnostic, Fix, Note, Span, nearest

if TYPE_CHECKING:
    from pclang.frontend import Program


def finding(
    span: Span, message: str, help: str | None = None, notes: tuple[Note, ...] = (), fix: Fix | None = None
) -> Diagnostic:
    """A warning. The linter fills in its rule and its path."""
    return Diagnostic("", message, span=span, severity="warning", notes=notes, help=help, fix=fix)


Check = Callable[["Program"], Iterator[Diagnostic]]


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Literal["error", "warning"]
    doc: str
    """Markdown under four headings: What it does, Why is this bad?, Example, Use instead."""
    check: Check | None = None
    """None where the front end or the suppression pass reports the rule."""
    default: bool = True

    @property
    def summary(self) -> str:
        """The first paragraph of "What it does"."""
        return " ".join(self.doc.split("\n\n")[0].splitlines()[1:])

    @property
    def status(self) -> str:
        return self.severity if self.default else f"{self.severity}, off by default"

    def explain(self) -> str:
        return f"# {self.name}\nSeverity: {self.status}.\n\n{self.doc}"


RULES: dict[str, Rule] = {}


def document(name: str, severity: Literal["error", "warning"], doc: str) -> None:
    """Register a rule that has no check of its own."""
    RULES[name] = Rule(name, severity, inspect.cleandoc(doc))


def warning(name: str, doc: str, *, default: bool = True) -> Callable[[Check], Check]:
    """Register a warning. Its text is not a docstring, because `python -OO` drops those."""

    def register(check: Check) -> Check:
        RULES[name] = Rule(name, "warning", inspect.cleandoc(doc), check, default)
        return check

    return register


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a misspelt name."""
    names = sorted(known)
    close = nearest(name, names)
    hint = f"did you mean `{close}`?" if close else "expected one of " + ", ".join(names)
    return f"unknown {what} `{name}`; {hint}"
