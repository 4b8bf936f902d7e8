"""A file's text, and the places in it."""

import re
from bisect import bisect_right
from functools import cached_property
from pathlib import Path

from pclang.diagnostics import Diagnostic, Place, Span
from pclang.errors import CircuitError

BYTE_ORDER_MARK = "\ufeff"
_BINARY_STARTS = {
    b"\x80": "pickles are never read",
    b"\x1f\x8b": "this is a gzip file: unpack it first",
    b"\xfd7zXZ": "this is an xz file: unpack it first",
    b"PK\x03\x04": "this is a zip file, such as an .npz, and not a model's text",
}


class Source:
    """Turns offsets into lines and columns. A byte-order mark stays in `text`, but takes no column.

    The places in an imported file or a query count from a `base` past all others, and so tell their text.
    """

    def __init__(self, text: str, path: str = "<string>", base: int = 0) -> None:
        self.text = text
        self.path = path
        self.base = base
        self.file: Path | None = None
        """Where `import` looks, if the text is from a file."""
        self.load_from: Path | None = None
        """The same for `load`."""
        self.first = int(text.startswith(BYTE_ORDER_MARK))

    @cached_property
    def line_starts(self) -> list[int]:
        line_end = r"\r\n?|\n" if "\r" in self.text else r"\n"  # One character is far quicker to find.
        return [self.first, *[found.end() for found in re.finditer(line_end, self.text)]]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self.line_starts, offset, lo=1)
        return line, offset - self.line_starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int:
        return self.line_starts[line - 1] + column - 1

    def span(self, place: Place) -> Span:
        return Span(*self.position(place.start - self.base), *self.position(place.end - self.base))

    def spelling(self, place: Place) -> str:
        """The text exactly as it was written."""
        return self.text[place.start - self.base : place.end - self.base]


def decode(content: bytes, path: str) -> str:
    """A file's text, with its byte-order mark and line ends. Raises `CircuitError`."""
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        before = content[: error.start].decode()
        line, column = Source(before).position(len(before))
        message = f"the byte 0x{content[error.start]:02x} is not UTF-8"
        causes = (cause for start, cause in _BINARY_STARTS.items() if content.startswith(start))
        help = next(causes, "save the file as UTF-8")
        fault = Diagnostic("syntax-error", message, path, Span(line, column, line, column + 1), help=help)
        raise CircuitError([fault], content.decode(errors="replace")) from None
