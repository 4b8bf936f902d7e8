"""Text to tokens, by one regular expression made of the grammar's terminals."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pclang.syntax.literals import RESERVED, read_numbers
from pclang.syntax.table import END, ParseTable

Token = tuple[str, Any, int, int]
"""The terminal, the text (or the numbers or leaves in it), the start and the end."""
LeafReader = Callable[[str, int, int], object]
"""Gives the value of the LEAVES at `text[start:end]`."""

_NOT_WORDS = frozenset({"NUMBERS", "LEAVES", "END"})
_NAME = rf"(?!(?:{'|'.join(sorted(RESERVED))})\b)[A-Za-z_][A-Za-z0-9_]*+"
# Too short to overflow or underflow, and never `-0`, which as an integer has no sign.
_NUMBER = r"(?:-(?=0*+[.1-9]))?+[0-9]{1,30}+(?:\.[0-9]{0,40}+)?+(?:e[-+]?[0-9]{1,2}+)?+"
_LEAF = rf"[A-Z][A-Za-z]*+\({_NAME}(?:\[[0-9]{{1,9}}+\])?+ \| (?:{_NAME}={_NUMBER}(?:, (?!\))|(?=\))))++\)"
_ENDS_FACTOR = r"(?!\w|(?:\s++|#[^\r\n]*+)*+(?:[\[(.]|\*\*))"
"""No index, call, member or power follows, not even after a comment."""
_LEAVES = rf"{_LEAF}(?:\s*+\*\s*+{_LEAF})*{_ENDS_FACTOR}"
_WHOLE = r"[0-9]{1,9}+"
# It comes after `= `, `+ ` or an indent, where a product is likely to start.
_TERM = rf"(?<=[=+ ] )(?=[0-9]++\.){_NUMBER} \* {_NAME}(?:\({_WHOLE}(?:, {_WHOLE})*+\))?+{_ENDS_FACTOR}"


class Tokenizer:
    def __init__(self, table: ParseTable, read_leaves: LeafReader | None = None) -> None:
        """Only with `read_leaves` are there the terminals LEAVES and TERM."""
        self.words, self._read_leaves = table.words, read_leaves
        signs = [re.escape(word) for word in table.words if len(word) > 1 and not word.isalpha()]
        signs.append(f"[{re.escape(''.join(word for word in table.words if len(word) == 1))}]")
        patterns = {
            **({"LEAVES": _LEAVES, "TERM": _TERM} if read_leaves else {}),
            "NAME": table.patterns["NAME"],
            "NUMBERS": r"\[[-+.eE0-9\s]++,[-+.eE0-9\s,]++\]",
            "SIGN": rf"(?!\.[0-9])(?:{'|'.join(signs)})",  # `.5` is a number.
            **{name: table.patterns[name] for name in ("NUMBER", "COMMENT", "STRING", "QUOTED_NAME")},
            "UNCLOSED": r"[\"'`][^\r\n]*",
            "STRAY": r"\S",
            "END": r"\Z",
        }
        self._kinds = ["", *patterns]
        choices = "|".join(f"({pattern})" for pattern in patterns.values())
        self.pattern = re.compile(rf"\s*+(?:{choices})")

    def tokens(self, text: str, position: int) -> Iterator[Token]:
        """Comments included, and ending with an END."""
        kind_of, kinds = self.words.get, self._kinds
        while True:
            for found in self.pattern.finditer(text, position):
                group: Any = found.lastindex
                kind = kinds[group]
                start, end = found.span(group)
                if kind not in _NOT_WORDS:
                    word = text[start:end]
                    yield kind_of(word, kind), word, start, end
                elif kind == "NUMBERS":
                    numbers = read_numbers(text[start:end])
                    if numbers is None:
                        position = start + 1
                        yield self.words["["], "[", start, position
                        break
                    yield kind, numbers, start, end
                elif kind == "LEAVES" and self._read_leaves:
                    yield kind, self._read_leaves(text, start, end), start, end
                else:
                    yield END, "", start, end
                    return
