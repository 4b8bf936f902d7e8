"""Tokens as the formatter sees them: as spelt, without trailing commas, and with their comments."""

import re
from typing import NamedTuple

from pclang.diagnostics import LINE_END
from pclang.syntax.formatter.layout import Comment
from pclang.syntax.parser import tokens
from pclang.syntax.table import END

_AFTER_TRAILING_COMMA = (")", "]", "}", "|", ":")
_IN_NUMBERS = re.compile(r"[-+]|[0-9.]+(?:[eE][-+]?[0-9]+)?|,(?!\s*\])|[][]")

Comments = tuple[Comment, ...]


class Word(NamedTuple):
    text: str
    comments: Comments = ()
    """Those between the previous word and this one."""
    is_numbers: bool = False
    """Whether it is a whole list of plain numbers."""


def read_words(text: str) -> list[Word]:
    """The words of one statement."""
    words: list[Word] = []
    comments: list[Comment] = []
    previous_end = 0
    for kind, _, start, end in tokens(text):
        spelling = text[start:end]
        if kind == "COMMENT":
            comments.append(Comment(spelling.rstrip(), bool(LINE_END.search(text, previous_end, start))))
        elif kind != END:
            if spelling in _AFTER_TRAILING_COMMA and words[-1].text == ",":
                comments[:0] = words.pop().comments
            words.append(Word(spelling, tuple(comments), kind == "NUMBERS"))
            comments.clear()
        previous_end = end
    return words


def spellings(text: str) -> list[str]:
    """A statement's tokens, the same however its lists of numbers were read."""
    spelt: list[str] = []
    for word in read_words(text):
        spelt += _IN_NUMBERS.findall(word.text) if word.is_numbers else [word.text]
    return spelt
