"""Warnings about `let` and `param` statements."""

from collections import defaultdict
from collections.abc import Iterator

from pclang.circuit.arrays import reachable_objects
from pclang.diagnostics import Diagnostic, Fix
from pclang.frontend import Program
from pclang.frontend.interpreter.definitions import Definition
from pclang.lint.fixes import deletion
from pclang.lint.registry import finding, warning

# With one of these, the use that is missing may be the very text at fault.
_HIDE_USES = {
    "syntax-error",
    "undefined-name",
    "duplicate-name",
    "missing-circuit",
    "duplicate-circuit",
    "limit-exceeded",
}


@warning(
    "unused-definition",
    """
    ## What it does
    Finds a `let`, `param` or `import` that no other statement mentions.

    Definitions that only mention each other count too. A name that starts with `_` is left alone.

    ## Why is this bad?
    It is either left over, or another name was written where it belongs. The fix removes the
    statement and keeps its comments. It is offered only in a file that has no errors.

    ## Example
    ```pc
    var Rain: bool
    let chance = 0.3
    circuit weather = Bernoulli(Rain | p=0.5)
    ```

    ## Use instead
    ```pc
    var Rain: bool
    let chance = 0.3
    circuit weather = Bernoulli(Rain | p=chance)
    ```
    """,
)
def unused_definition(program: Program) -> Iterator[Diagnostic]:
    if any(diagnostic.rule in _HIDE_USES for diagnostic in program.diagnostics):
        return
    used: list[Definition] = []
    unused: list[Definition] = []
    for name, definition in program.definitions.items():
        if definition.kind != "var" and not name.startswith("_"):
            is_used = any(use.statement is not definition.statement for use in definition.uses)
            if definition.part and any(
                each.uses for each in map(program.definitions.get, definition.part.named) if each
            ):
                continue  # It brings variables that the file names.
            (used if is_used else unused).append(definition)
    for definition in unused:
        name, fix = definition.name.name, None
        if program.circuit is not None:
            edits = deletion(program.module, definition.statement.start, definition.statement.end)
            fix = Fix(f"remove `{name}`", edits, safe=True)
        yield finding(program.source.span(definition.name), f"`{name}` is never used", fix=fix)
    if not any(diagnostic.rule == "cyclic-definition" for diagnostic in program.diagnostics):
        for definition in _used_only_by_each_other(used):
            message = f"`{definition.name.name}` is used only by definitions that nothing else uses"
            yield finding(program.source.span(definition.name), message, help="use them, or remove them all")


def _used_only_by_each_other(used: list[Definition]) -> list[Definition]:
    """Those that no statement outside `used` leads to. Statements are known by where they start."""
    if all(use.statement.start >= each.statement.start for each in used for use in each.uses):
        return []  # Nothing is used before it is defined, so there is no cycle.
    by_start = {each.statement.start: each for each in used}
    mentions: dict[int, list[int]] = defaultdict(list)
    for start, definition in by_start.items():
        for use in definition.uses:
            mentions[use.statement.start].append(start)
    reached = set(reachable_objects(mentions.keys() - by_start.keys(), mentions.__getitem__))
    return [definition for start, definition in by_start.items() if start not in reached]
