"""Comments that silence warnings.

One covers a whole statement and never a line, so that it means the same however `fmt` breaks the lines.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from pclang.diagnostics import Diagnostic, Fix, Span
from pclang.lint.fixes import replacement, tidy_deletion
from pclang.lint.registry import RULES, document, finding, unknown
from pclang.syntax import tree

UNUSED = "unused-suppression"
INVALID = "invalid-suppression"

_ATTEMPT = re.compile(r"#[ \t]*pclang[ \t]*:[ \t]*(?=ignore|disable|allow|noqa)")
_DIRECTIVE = re.compile(r"ignore(?P<file>-file)?\[(?P<rules>[^][]*)\][ \t]*")

document(
    UNUSED,
    "warning",
    """
    ## What it does
    Finds a `# pclang: ignore[…]` comment that silences nothing.

    ## Why is this bad?
    It would hide the next real mistake in its statement. The fix removes it, and keeps any text
    after it. A rule that is switched off, or a file with errors, is given the benefit of the doubt.

    ## Example
    ```pc
    var Rain: bool
    let chance = 0.3  # pclang: ignore[unused-definition]
    circuit weather = Bernoulli(Rain | p=chance)
    ```

    ## Use instead
    ```pc
    var Rain: bool
    let chance = 0.3
    circuit weather = Bernoulli(Rain | p=chance)
    ```
    """,
)

document(
    INVALID,
    "warning",
    """
    ## What it does
    Finds a `# pclang: ignore[…]` comment that is malformed, or names an error or an unknown rule.

    ## Why is this bad?
    It does not do what its author expects. Errors make answers wrong, and cannot be suppressed.
    Until it is corrected, no warning in the file is fixed.

    ## Example
    ```pc
    var Rain: bool
    circuit weather = Bernoulli(Rain | p=0.3)  # pclang: ignore[not-smooth]
    ```

    ## Use instead
    ```pc
    var Rain: bool
    circuit weather = Bernoulli(Rain | p=0.3)
    ```
    """,
)


@dataclass
class _Directive:
    comment: tree.Syntax
    start: int
    match: re.Match[str]
    rules: list[str]
    used: set[str] = field(default_factory=set)


class Suppressions:
    """The `# pclang: ignore` comments of one file, and which of them have silenced something."""

    def __init__(self, module: tree.Module) -> None:
        self._source = module.source
        self._statements = module.statements
        self._directives: list[_Directive] = []
        self._malformed: list[tree.Syntax] = []
        # By the position of a statement, or None for the whole file, and a rule.
        self._covering: dict[tuple[int | None, str], _Directive] = {}
        for comment in module.comments:
            if attempt := _ATTEMPT.search(self._source.text, comment.start, comment.end):
                self._read(comment, attempt)

    def _read(self, comment: tree.Syntax, attempt: re.Match[str]) -> None:
        match = _DIRECTIVE.match(self._source.text, attempt.end(), comment.end)
        rules = match["rules"].replace(",", " ").split() if match else []
        if not match or not rules:
            self._malformed.append(tree.Syntax(attempt.start(), comment.end))
            return
        directive = _Directive(comment, attempt.start(), match, rules)
        self._directives.append(directive)
        scope = None if match["file"] else self._statement_of(comment)
        for rule in rules:
            self._covering.setdefault((scope, rule), directive)

    def _statement_at(self, offset: int) -> int:
        return bisect_right(self._statements, offset, key=lambda statement: statement.start) - 1

    def _statement_of(self, comment: tree.Syntax) -> int:
        """The one that the comment is in or ends the last line of, or else the next."""
        previous = self._statement_at(comment.start)
        if previous < 0:
            return 0
        last_line, _ = self._source.position(self._statements[previous].end)
        return previous + (self._source.position(comment.start)[0] > last_line)

    def silence(self, rule: str, found: Diagnostic) -> bool:
        """Whether a comment silences this warning. If so, that comment has now been used."""
        assert found.span is not None
        statement = self._statement_at(self._source.offset(*found.span[:2]))
        directive = self._covering.get((None, rule)) or self._covering.get((statement, rule))
        if directive:
            directive.used.add(rule)
        return directive is not None

    def invalid(self) -> Iterator[Diagnostic]:
        for place in self._malformed:
            advice = "write `# pclang: ignore[RULE]`, or `# pclang: ignore-file[RULE]`"
            yield finding(self._source.span(place), "this suppression is not understood", advice)
        for directive in self._directives:
            for rule in directive.rules:
                if rule not in RULES:
                    yield finding(self._span(directive), unknown("rule", rule, RULES))
                elif RULES[rule].severity == "error":
                    yield finding(self._span(directive), f"`{rule}` is an error, and cannot be suppressed")
                elif rule in (UNUSED, INVALID):
                    yield finding(self._span(directive), f"`{rule}` can be switched off only in the settings")

    def unused(self, ran: Collection[str]) -> Iterator[Diagnostic]:
        """Call this last. `ran` holds the rules that have had their chance."""
        for directive in self._directives:
            if idle := [rule for rule in directive.rules if rule in ran and rule not in directive.used]:
                names = " or ".join(f"`{rule}`" for rule in idle)
                kept = [rule for rule in directive.rules if rule not in idle]
                fix = self._narrowed(directive, kept)
                yield finding(self._span(directive), f"there is no {names} here to suppress", fix=fix)

    def _span(self, directive: _Directive) -> Span:
        return self._source.span(tree.Syntax(directive.start, directive.match.end("rules") + 1))

    def _narrowed(self, directive: _Directive, kept: list[str]) -> Fix:
        match = directive.match
        if kept:
            edit = replacement(self._source, *match.span("rules"), ", ".join(kept))
        elif match.end() < directive.comment.end:
            sign = "" if self._source.text[match.end()] == "#" else "# "
            edit = replacement(self._source, directive.start, match.end(), sign)
        else:
            edit = tidy_deletion(self._source, directive.start, match.end())
        return Fix("remove the suppression", (edit,), safe=True)
