"""The one style: where a statement's tokens are spaced, and where its lines may break.

Line breaks mean nothing in the language, so the style needs only brackets and precedence. A comment
belongs to the gap between two tokens, and breaks the groups around that gap.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pclang.syntax.formatter.layout import BreakGroup, Gap, Part
from pclang.syntax.formatter.words import Comments, Word
from pclang.syntax.literals import STATEMENT_KEYWORDS
from pclang.syntax.tree import QUERIES

INDENT = 4

# From the operator at which a line breaks first to the one at which it breaks last.
_COMMA, _FOR, _KEY, _ELSE, _IF, _OR, _AND, _COMPARE, _ADD, _MULTIPLY, _POWER, _OPERAND = range(12)
_LEVELS = {
    **dict.fromkeys((",", "|", "~"), _COMMA),
    **{"for": _FOR, ":": _KEY, "else": _ELSE, "if": _IF, "or": _OR, "and": _AND},
    **dict.fromkeys(("=", "==", "!=", "<", "<=", ">", ">=", "in", "not in"), _COMPARE),
    **dict.fromkeys(("+", "-"), _ADD),
    **dict.fromkeys(("*", "/", "//", "%"), _MULTIPLY),
    "**": _POWER,
}
_PREFIXES = ("-", "+", "not")


class _Item(NamedTuple):
    """An operator, or an operand with its signs, calls and indices. Plain text stays a `str`."""

    part: Part
    comments: Comments
    level: int = _OPERAND


def statement(words: Sequence[Word]) -> BreakGroup:
    """The layout of one statement that parses. Comments before its first word are left to the caller."""
    count = next(position for position, word in enumerate(words) if word.text not in STATEMENT_KEYWORDS)
    head: list[Part] = [words[0].text]
    for word in words[1:count]:
        head += [_glue(" ", word.comments), word.text]
    items = _bracketed(words[count:])
    head.append(_glue(" ", items[0].comments))
    if words[0].text == "assert":
        return BreakGroup([*head, _expression(items)])
    signs = [position for position, item in enumerate(items) if item.part in ("=", ":", "~", "|")]
    if not signs:
        return BreakGroup([*head, _expression(items)])
    # Any later `=` is a test inside an expression.
    signs[1:] = [position for position in signs[1:] if items[position].part != "="]
    left = items[: signs[0]]
    head.append(_sequence(left, INDENT) if words[0].text == "var" else _expression(left))
    for sign, end in pairwise([*signs, len(items)]):
        head += _clause(items[sign], items[sign + 1 : end])
    return BreakGroup(head)


def _clause(sign: _Item, items: list[_Item]) -> list[Part]:
    """One of a statement's `=`, `:`, `~` and `|`, with what follows it."""
    before = [_glue("" if sign.part == ":" else " ", sign.comments), sign.part]
    if len(items) == 1 and not items[0].comments:  # Its own brackets can hold the lines.
        return [*before, " ", items[0].part]
    has_commas = any(item.part == "," for item in items)
    after = _sequence(items, 0) if has_commas else _expression(items, 0)
    return [*before, BreakGroup([Gap(" ", INDENT, items[0].comments), after])]


def _bracketed(words: Sequence[Word]) -> list[_Item]:
    """The items outside all brackets. Each bracket is laid out as it closes, so nothing recurses on depth."""
    items: list[_Item] = []
    enclosing: list[tuple[Word, list[_Item]]] = []
    for previous, word in zip(["", *(word.text for word in words)], words, strict=False):
        if word.text in ("(", "[", "{"):
            enclosing.append((word, items))
            items = []
        elif word.text in (")", "]", "}"):
            inside = _signed(items)
            opener, items = enclosing.pop()
            owner = items.pop() if items and _is_operand(items[-1]) else None
            part = _brackets(opener.text, inside, word, owner.part if owner else None)
            if owner:
                items.append(owner._replace(part=_joined(owner.part, _glue("", opener.comments), part)))
            else:
                items.append(_Item(part, opener.comments))
        elif "." in (word.text, previous):
            items[-1] = items[-1]._replace(part=_joined(items[-1].part, _glue("", word.comments), word.text))
        elif word.is_numbers:
            items.append(_Item(_numbers(word.text), word.comments))
        elif word.text == "in" and items and items[-1].part == "not":
            items[-1] = _Item("not in", items[-1].comments + word.comments, _COMPARE)
        else:
            items.append(_Item(word.text, word.comments, _LEVELS.get(word.text, _OPERAND)))
    return _signed(items)


def _is_operand(item: _Item) -> bool:
    return item.level == _OPERAND and item.part != "not"


def _signed(items: list[_Item]) -> list[_Item]:
    """With each prefix operator, and each fraction such as `1/3`, made part of one operand."""
    merged: list[_Item] = []
    prefixes: list[_Item] = []
    for item in items:
        if item.part in _PREFIXES and not (merged and not prefixes and _is_operand(merged[-1])):
            prefixes.append(item)
        elif prefixes:
            parts: list[Part] = []
            for prefix, following in pairwise([*prefixes, item]):
                parts += [prefix.part, _glue(" " if prefix.part == "not" else "", following.comments)]
            merged.append(_Item(_joined(*parts, item.part), prefixes[0].comments))
            prefixes = []
        else:
            merged.append(item)
    return _fractions(merged)


def _fractions(items: list[_Item]) -> list[_Item]:
    merged: list[_Item] = []
    for position, item in enumerate(items):
        is_fraction = (
            len(merged) >= 2
            and merged[-1].part == "/"
            and _is_whole(merged[-2])
            and _is_whole(item)
            and not (merged[-1].comments or item.comments)
            # Tight spacing must not suggest a grouping that precedence does not give.
            and not (len(merged) > 2 and merged[-3].part in ("/", "//", "%", "**"))
            and not (position + 1 < len(items) and items[position + 1].part == "**")
        )
        if is_fraction:
            merged[-2:] = [merged[-2]._replace(part=f"{merged[-2].part}/{item.part}")]
        else:
            merged.append(item)
    return merged


def _is_whole(item: _Item) -> bool:
    return isinstance(item.part, str) and item.part.removeprefix("-").isdecimal()


def _glue(text: str, comments: Comments) -> Part:
    """A gap where only a comment ends the line."""
    return Gap(text, INDENT, comments) if comments else text


def _joined(*parts: Part) -> Part:
    texts = [part for part in parts if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(parts) else BreakGroup(parts)


def _brackets(opener: str, items: list[_Item], closer: Word, owner: Part | None) -> Part:
    """`owner` is what is called or indexed, if anything is."""
    if not items:
        gap = Gap("", 0, closer.comments, comment_indent=INDENT) if closer.comments else ""
        return _joined(opener, gap, closer.text)
    if len(items) == 1 and isinstance(items[0].part, str) and not (items[0].comments or closer.comments):
        return opener + items[0].part + closer.text
    head: list[Part] = [opener]
    is_call = opener == "(" and owner is not None and owner not in QUERIES
    takes_names = is_call and owner not in ("any", "all") and not any(item.level == _FOR for item in items)
    if takes_names and len(items) > 2 and items[1].part == "|" and not items[0].comments:
        head += [items[0].part, " |"]  # A leaf's variable stays on its first line.
        items = [items[2]._replace(comments=items[1].comments + items[2].comments), *items[3:]]
    first = Gap(" " if len(head) > 1 else "", INDENT, items[0].comments)
    bar = next((position for position, item in enumerate(items) if item.part == "|"), None)
    if bar is not None:
        gap = Gap(" ", 0, items[bar].comments + items[bar + 1].comments)
        inside: Part = BreakGroup(
            [_sequence(items[:bar], 0), gap, "| ", _sequence(items[bar + 1 :], 2, takes_names)]
        )
    else:
        inside = _sequence(items, 0, takes_names)
    is_list = any(item.part == "," for item in items) and not any(item.level == _FOR for item in items)
    comma = "," if is_list and (opener != "(" or is_call) else ""
    return BreakGroup([*head, first, inside, Gap("", 0, closer.comments, comma, INDENT), closer.text])


def _numbers(text: str) -> BreakGroup:
    """What `_brackets` makes of a list of numbers, without a look at each one."""
    numbers = text[1:-1].replace(",", " ").split()
    parts: list[Part] = [Gap()] * (2 * len(numbers) - 1)
    parts[::2] = [*(f"{number}," for number in numbers[:-1]), numbers[-1]]
    return BreakGroup(["[", Gap("", INDENT), BreakGroup(parts, fill=True), Gap("", before=","), "]"])


def _split(items: list[_Item], cuts: Sequence[int]) -> list[tuple[Part, Comments, list[_Item]]]:
    """After each cut: its operator, the comments on both sides of that, and the items up to the next."""
    return [
        (items[cut].part, items[cut].comments + items[cut + 1].comments, items[cut + 1 : end])
        for cut, end in pairwise([*cuts, len(items)])
    ]


def _sequence(items: list[_Item], indent: int, takes_names: bool = False) -> Part:
    """Items between commas: as many on a line as fit if all are plain, or else one on each."""
    cuts = [position for position, item in enumerate(items) if item.part == ","]
    if not cuts or any(item.level == _FOR for item in items):  # The commas of `for a, b in` part no items.
        return _argument(items, indent, takes_names)
    parts = [_argument(items[: cuts[0]], INDENT, takes_names)]
    for _, comments, element in _split(items, cuts):
        parts += [",", Gap(" ", indent, comments), _argument(element, INDENT, takes_names)]
    is_plain = len(items) == 2 * len(cuts) + 1 and all(isinstance(item.part, str) for item in items)
    return BreakGroup(parts, fill=is_plain)


def _argument(items: list[_Item], indent: int, takes_names: bool) -> Part:
    if takes_names and len(items) > 2 and items[1].part == "=":
        name, sign, *value = items
        return _joined(name.part, "=", _glue("", sign.comments + value[0].comments), _expression(value))
    return _expression(items, indent)


def _expression(items: list[_Item], indent: int = INDENT) -> Part:
    """`indent` is for continued lines: 0 where the expression has its lines to itself."""
    if len(items) == 1:
        return items[0].part
    level = min(item.level for item in items if item.part != ",")
    cuts = [position for position, item in enumerate(items) if item.level == level]
    if level == _FOR:
        return _comprehension(items, cuts[0], indent)
    first = items[: cuts[0]]
    pieces = _split(items, cuts)
    parts = [_expression(first)]
    for position, (operator, comments, operand) in enumerate(pieces):
        if level == _KEY:
            parts += [":", _glue(" ", comments), _expression(operand)]
        elif operator == "=" or (level == _MULTIPLY and position == 0 and _is_weight(first[0])):
            parts += [_glue(" ", comments), f"{operator} ", _expression(operand)]
        else:
            parts += [Gap(" ", indent, comments), f"{operator} ", _expression(operand)]
    is_plain = all(isinstance(item.part, str) for item in items)
    return BreakGroup(parts, fill=level == _COMPARE or (level == _MULTIPLY and is_plain))


def _is_weight(item: _Item) -> bool:
    return isinstance(item.part, str) and item.part[0] in "0123456789."


def _comprehension(items: list[_Item], start: int, indent: int) -> Part:
    cuts = [position for position in range(start, len(items)) if items[position].level in (_FOR, _IF)]
    parts = [_expression(items[:start], indent)]
    for keyword, comments, clause in _split(items, cuts):
        parts += [Gap(" ", indent, comments), f"{keyword} "]
        if keyword == "for":
            within = next(position for position, item in enumerate(clause) if item.part == "in")
            comments = clause[within].comments + clause[within + 1].comments
            parts += [_sequence(clause[:within], indent), " in", _glue(" ", comments)]
            clause = clause[within + 1 :]
        parts.append(_expression(clause))
    return BreakGroup(parts)
