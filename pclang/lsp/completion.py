"""What may be typed at the cursor. It works on tokens, since a statement being typed rarely parses."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Kind

from pclang.circuit import Domain
from pclang.circuit.families import Family
from pclang.diagnostics import Mistake
from pclang.frontend import Program
from pclang.frontend.interpreter.definitions import Definition
from pclang.frontend.semantics import builtins, leaves
from pclang.frontend.semantics.values import Var
from pclang.lsp.hover import USAGES, family_usage, signature
from pclang.syntax import literals, tokens

_MOST_STATES = 200
_CLOSING = {")": "(", "]": "[", "}": "{"}


class Suggestion(NamedTuple):
    text: str
    kind: Kind
    detail: str | None = None


def complete(program: Program, offset: int) -> tuple[list[Suggestion], int, int]:
    """The suggestions, and the start and end of the text that one would replace."""
    text = program.source.text
    statement = [each.start for each in program.module.statements if each.start <= offset]
    first = statement[-1] if statement else 0
    words: list[str] = []
    start = end = offset
    for kind, _, left, right in takewhile(lambda token: token[2] < offset - first, tokens(text[first:])):
        left, right = first + left, first + right
        if kind in ("COMMENT", "NUMBER", "NUMBERS") and right >= offset + (kind == "NUMBERS"):
            return [], offset, offset
        if right >= offset and (text[left:right].isidentifier() or text[left] in "\"'`"):
            # A quote that the editor has closed is replaced with the rest; other text after the cursor stays.
            start, end = left, right if kind in ("STRING", "QUOTED_NAME") else offset
        elif kind != "COMMENT":
            words.append(text[left:right])

    if words[-1:] == ["."]:
        return list(_members(program, words)), start, end
    if family := _family_awaiting_a_parameter(words):
        names = (parameter.name for parameter in family.parameters)
        given = {name for name, sign in pairwise(words[_opening(words) :]) if sign == "="}
        return [Suggestion(f"{name}=", Kind.Property) for name in names if name not in given], start, end
    domain = _domain_awaiting_a_value(program, words)
    states = domain.states[:_MOST_STATES] if domain else ()
    found = [Suggestion(literals.spell_value(state), Kind.EnumMember) for state in states]
    if text[start:end].startswith(("'", '"')):
        return found, start, end
    distinct: dict[str, Suggestion] = {}
    for suggestion in [*found, *_names(program, words, text[offset:])]:
        distinct.setdefault(suggestion.text, suggestion)
    return list(distinct.values()), start, end


def _opening(words: list[str]) -> int:
    """The position of the innermost bracket that is still open, or 0."""
    stack = [0]
    for position, word in enumerate(words):
        if word in _CLOSING.values():
            stack.append(position)
        elif word in _CLOSING and len(stack) > 1:
            stack.pop()
    return stack[-1]


def _family_awaiting_a_parameter(words: list[str]) -> Family | None:
    opening = _opening(words)
    is_named = "~" in words[:opening] or "|" in words[opening:]
    if opening and words[opening] == "(" and is_named and words[-1] in ("(", "|", ","):
        return leaves.FAMILIES.get(words[opening - 1])
    return None


def _members(program: Program, words: list[str]) -> Iterator[Suggestion]:
    """The definitions of the imported file before the dot."""
    path: list[str] = []
    while words[-1:] == ["."] and len(words) > 1:
        *words, name, _ = words
        path.insert(0, name.strip("`"))
    definitions = program.definitions
    for name in path:
        part = definitions[name].part if name in definitions else None
        definitions = names.definitions if part and (names := part.outline()) else {}
    yield from _suggested(definitions)


def _suggested(definitions: Mapping[str, Definition]) -> Iterator[Suggestion]:
    for name, definition in definitions.items():
        kind = Kind.Function if definition.parameters else Kind.Module if definition.part else Kind.Variable
        yield Suggestion(literals.spell_name(name), kind, signature(definition))


def _domain_awaiting_a_value(program: Program, words: list[str]) -> Domain | None:
    """X's domain after `X =`, `X[i] !=` or `X in {`."""
    opening = _opening(words)
    if opening and words[opening - 1 : opening + 1] == ["in", "{"] and words[-1] in ("{", ","):
        variable = words[: opening - 2 if words[opening - 2] == "not" else opening - 1]
    elif words and words[-1] in ("=", "==", "!="):
        variable = words[:-1]
    else:
        return None
    while variable[-1:] == ["]"]:
        variable = variable[: _opening(variable[:-1])]
    name = variable[-1] if variable else ""
    with suppress(Mistake):
        name = literals.unquote(name) if name.startswith("`") else name
    definition = program.definitions.get(name)
    value = definition.results.get(()) if definition else None
    while isinstance(value, tuple) and value:
        value = value[0]
    return value.variable.domain if isinstance(value, Var) else None


def _names(program: Program, words: list[str], rest: str) -> Iterator[Suggestion]:
    """The nearest first: local names, the file's, then the language's."""
    if words[:1] == ["let"] and words[2:3] == ["("]:
        parameters = takewhile(lambda word: word != ")", words[3:])
        yield from (Suggestion(word, Kind.Variable, "parameter") for word in parameters if word != ",")
    # A comprehension binds its names after the item that uses them.
    spellings = (rest[left:right] for _, _, left, right in tokens(rest))
    ahead = takewhile(lambda word: word not in literals.STATEMENT_KEYWORDS, spellings)
    for word, name in pairwise([*words, *ahead]):
        if word == "for" and name:
            yield Suggestion(name, Kind.Variable, "loop variable")
    yield from _suggested(program.definitions)
    yield from (Suggestion(name, Kind.Class, family_usage(each)) for name, each in leaves.FAMILIES.items())
    yield from (Suggestion(name, Kind.Function, each.usage) for name, each in builtins.FUNCTIONS.items())
    yield from (Suggestion(name, Kind.Function, usage) for name, usage in USAGES.items())
    yield from (Suggestion(name, Kind.Constant) for name in builtins.CONSTANTS)
    yield from (Suggestion(word, Kind.Keyword) for word in sorted(literals.RESERVED))
