"""What is wrong with a file, and where."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol
from unicodedata import combining, east_asian_width

LINE_END = re.compile(r"\r\n?|\n")


class Span(NamedTuple):
    """A stretch of text. Lines and columns count characters from 1, and the end is excluded."""

    line: int
    column: int
    end_line: int
    end_column: int


class Note(NamedTuple):
    message: str
    span: Span | None = None


class Edit(NamedTuple):
    span: Span
    text: str


@dataclass(frozen=True)
class Fix:
    """A repair. It is safe when it leaves the distribution unchanged."""

    title: str
    edits: tuple[Edit, ...]
    safe: bool


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning as users see it, with its file, lines and columns."""

    rule: str
    message: str
    path: str = "<circuit>"
    span: Span | None = None
    severity: Literal["error", "warning"] = "error"
    notes: tuple[Note, ...] = ()
    help: str | None = None
    fix: Fix | None = None
    witness: Mapping[str, bool | int | float | str] | None = None
    source: str | None = field(default=None, repr=False, compare=False)
    """The text of `path`, if that is not the file that was being read but, say, one that it imports."""


class Place(Protocol):
    """Anything that was written at `text[start:end]`."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class Repair(NamedTuple):
    """Becomes an unsafe `Fix`."""

    title: str
    replacements: Sequence[tuple[Place, str]]


@dataclass
class Mistake(Exception):
    """An error as the code that finds it knows it. Whoever has the text turns it into a `Diagnostic`.

    One that the evaluator raises with no `place` is at the expression that was being evaluated.
    """

    rule: str
    message: str
    place: Place | None = None
    _: KW_ONLY
    help: str | None = None
    notes: Sequence[tuple[str, Place | None]] = ()
    misspelt: tuple[str, Iterable[str]] | None = None
    """A word, and those that it may have been meant for."""
    repair: Repair | None = None
    parameter: str | None = None
    """For a leaf, the name of the parameter that is wrong."""
    witness: Mapping[str, bool | int | float | str] | None = None


_WIDTH = 100  # Of a source line as shown.
_TAB = "    "
_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;34", "help": "1;36", "bold": "1"}


class _Mark(NamedTuple):
    span: Span
    label: str
    is_primary: bool


def render(diagnostic: Diagnostic, source: str | None = None, *, color: bool = False) -> str:
    """The diagnostic as a person reads it, with its lines of `source` underlined."""

    def paint(style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if color and text else text

    source = source if diagnostic.source is None else diagnostic.source
    lines = _lines(source) if source is not None else []
    span, severity = diagnostic.span, diagnostic.severity
    marks = [_Mark(span, "", True)] if span and span.line <= len(lines) else []
    footer = []
    for message, place in diagnostic.notes:
        if place and place.line <= len(lines):
            marks.append(_Mark(place, printable(message), False))
        else:
            footer.append(("note", f"{message} (line {place.line})" if place else message))
    footer += [("help", diagnostic.help)] if diagnostic.help else []

    margin = " " * len(str(max((mark.span.line for mark in marks), default=0)))
    bar = paint("note", f"{margin} |")
    where = diagnostic.path + (f":{span.line}:{span.column}" if span else "")
    out = [
        paint(severity, f"{severity}[{diagnostic.rule}]")
        + paint("bold", f": {printable(diagnostic.message)}"),
        f"{paint('note', margin + '-->')} {printable(where)}",
    ]
    previous = None
    for number, shown, underlines in _excerpts(lines, marks):
        if previous is None or number > previous + 1:
            out.append(bar if previous is None else paint("note", "..."))
        out.append(f"{paint('note', f'{number:>{len(margin)}} |')} {shown}".rstrip())
        for mark, indent, width in underlines:
            underline = f"{('^' if mark.is_primary else '-') * width} {mark.label}".rstrip()
            out.append(f"{bar} {' ' * indent}{paint(severity if mark.is_primary else 'note', underline)}")
        previous = number
    out += [bar] if marks and footer else []
    out += [f"{margin} {paint('note', '=')} {paint(kind, kind)}: {printable(text)}" for kind, text in footer]
    return "\n".join(out)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a misspelt word was probably meant for."""
    from difflib import get_close_matches  # A clean file should not wait for it.

    return next(iter(get_close_matches(word, choices, n=1)), None)


def printable(text: str) -> str:
    """The text with escapes for whatever a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@lru_cache(maxsize=1)
def _lines(source: str) -> list[str]:
    return LINE_END.split(source.removeprefix("\ufeff"))


def _excerpts(
    lines: list[str], marks: list[_Mark]
) -> Iterator[tuple[int, str, list[tuple[_Mark, int, int]]]]:
    """Each marked line's number and text, with the indent and width of each underline.

    A long line is shown through a window, or through several if its marks are far apart.
    """
    waiting = sorted(marks, key=lambda mark: (mark.span.line, mark.span.column, not mark.is_primary))
    while waiting:
        number, column = waiting[0].span[:2]
        line = lines[number - 1]
        left = 0 if len(line) <= _WIDTH or column <= _WIDTH // 2 else column - 1 - _WIDTH // 4
        right = left + _WIDTH
        last = right + 1 if len(line) <= right else right - _WIDTH // 4
        here = [mark for mark in waiting if mark.span.line == number and mark.span.column <= last]
        here = here or waiting[:1]
        waiting = waiting[len(here) :]
        prefix = "…" * (left > 0)
        underlines = []
        for mark in sorted(here, key=lambda mark: not mark.is_primary):
            start = mark.span.column - 1
            end = mark.span.end_column - 1 if mark.span.end_line == number else _end_of_code(line, start)
            width = _columns(line[start : min(end, right)])
            underlines.append((mark, len(prefix) + _columns(line[left:start]), max(width, 1)))
        yield number, prefix + _shown(line[left:right]) + "…" * (len(line) > right), underlines


def _end_of_code(line: str, start: int) -> int:
    """Where an underline stops when its span goes on to later lines."""
    comment = line.find(" #", start)
    return len((line if comment < 0 else line[:comment]).rstrip())


def _shown(text: str) -> str:
    return printable(text.replace("\t", _TAB))


def _columns(text: str) -> int:
    return sum(0 if combining(char) else 1 + (east_asian_width(char) in "WF") for char in _shown(text))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(words: Sequence[str], conjunction: str) -> str:
    """Such as "a, b or c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_of(shown: Sequence[str], total: int) -> str:
    """Such as "a, b, c", or "a, b, c and 4 more" if those are only the first of the `total`."""
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")
