"""Carrying a file's `assert`s over to the text that replaces it."""

import re

from pclang.errors import PclangError
from pclang.syntax import parse, tree


def with_asserts_of(old_text: str, new_text: str, path: str) -> str:
    """`new_text`, followed by the `assert`s that it lacks and the definitions that they need."""
    old = parse(old_text, path)
    if not any(isinstance(statement, tree.Assert) for statement in old.statements):
        return new_text
    new = parse(new_text, path)
    kept = {
        new.source.spelling(statement) for statement in new.statements if isinstance(statement, tree.Assert)
    }
    carried: list[tree.Statement] = [
        each
        for each in old.statements
        if isinstance(each, tree.Assert) and old.source.spelling(each) not in kept
    ]
    defined, needed = _definitions(new), _definitions(old)
    for statement in carried:
        for node in tree.walk(statement):
            if not isinstance(node, tree.Name):
                continue
            name = node.path[0].name if isinstance(node, tree.Member) else node.name
            if name in defined or (definition := needed.pop(name, None)) is None:
                continue
            if isinstance(definition, tree.VarStatement) or getattr(definition, "is_draw", False):
                raise PclangError(
                    f"{path}:{old.source.span(node).line}: an `assert` needs `{name}`, which the new "
                    "circuit lacks. Remove that `assert`, or write to another file"
                )
            carried.append(definition)
    texts = [
        _with_comments(old_text, statement) for statement in sorted(carried, key=lambda each: each.start)
    ]
    return "\n".join([new_text.rstrip() + "\n", *texts, ""]) if texts else new_text


def _definitions(module: tree.Module) -> dict[str, tree.Statement]:
    found: dict[str, tree.Statement] = {}
    for statement in module.statements:
        if isinstance(statement, tree.VarStatement):
            found |= {declared.name.name: statement for declared in statement.declared}
        elif not isinstance(statement, tree.Root) and hasattr(statement, "name"):
            found[statement.name.name] = statement
    return found


def _with_comments(text: str, statement: tree.Statement) -> str:
    """The statement with the comments just above it and at its end. A `param` becomes a `let`."""
    lines = text[: statement.start].split("\n")
    above: list[str] = []
    while (
        not lines[-1].strip()
        and len(lines) > len(above) + 1
        and lines[-2 - len(above)].lstrip().startswith("#")
    ):
        above.insert(0, lines[-2 - len(above)])
    after = re.match(r"[ \t]*#.*", text[statement.end :])
    written = re.sub(r"^param\b", "let", text[statement.start : statement.end])
    return "\n".join([*above, written + (after[0] if after else "")])
