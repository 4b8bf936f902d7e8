"""The text of a file in another tool's format, and errors that point into it."""

import gzip
import lzma
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pclang import analysis, limits
from pclang.circuit import Graph
from pclang.diagnostics import Diagnostic, Span
from pclang.errors import CircuitError
from pclang.files import StrPath, note_read
from pclang.syntax import source as syntax

COMPRESSORS = {".gz": gzip, ".xz": lzma}
TABLE_ORDERS = ("standard", "pyagrum", "pgmpy")
_XML_ENCODING = re.compile(rb"""<\?xml[^>]*\sencoding=["']([-\w]+)["']""")


class ModelOptions(NamedTuple):
    normalize: bool = False
    table_order: str | None = None
    """One of `TABLE_ORDERS`: whose order the tables of a UAI or XDSL file are listed in."""
    progress: Callable[[int, int], None] | None = None
    """Is told how much of compiling a network or a formula is done, and how much there is."""


def unpacked_name(path: StrPath) -> Path:
    """The path without its `.gz` or `.xz`."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in COMPRESSORS else path


def is_pc_name(path: StrPath) -> bool:
    return unpacked_name(path).suffix.lower() == ".pc"


def quoted(word: object) -> str:
    """A piece of the file, short and on one line, for a message."""
    text = repr(str(word))[1:-1]
    return f"`{text}`" if len(text) <= 40 else f"`{text[:40]}…`"


class ModelSource(syntax.Source):
    """A *place* is an offset into `text`. A model that comes from no file has no text."""

    def __init__(self, path: str, text: str = "", place: int = 0) -> None:
        super().__init__(text, path)
        self.place = place
        """Where the reader stands. Errors and new nodes belong here."""

    @classmethod
    def read(cls, path: StrPath) -> "ModelSource":
        source = cls(str(path))
        compressor = COMPRESSORS.get(Path(path).suffix.lower())
        note_read(path)
        with Path(path).open("rb") as file:
            try:
                content = (compressor.open(file) if compressor else file).read(limits.FILE_SIZE + 1)
            except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
                raise source.error(f"the file cannot be unpacked: {error}") from None
        if len(content) > limits.FILE_SIZE:
            raise source.error(f"the file holds more than {limits.FILE_SIZE:,} bytes", "limit-exceeded")
        if declared := _XML_ENCODING.match(content):  # An XML file states its own encoding.
            with suppress(LookupError, UnicodeError):
                content = content.decode(declared[1].decode()).encode()
        text = syntax.decode(content, str(path)).removeprefix(syntax.BYTE_ORDER_MARK)
        return cls(str(path), text.replace("\r\n", "\n").replace("\r", "\n"))

    @property
    def name(self) -> str:
        """The name of the model in this file."""
        return unpacked_name(self.path).stem

    def rows(self) -> Iterator[list[str]]:
        """Step through the lines, giving the words of each that is neither blank nor a `c` comment."""
        place = 0
        for line in self.text.split("\n"):
            words = line.split()
            if words and words[0] != "c":
                self.place = place
                yield words
            place += len(line) + 1

    def error(self, message: str, rule: str = "syntax-error", help: str | None = None) -> CircuitError:
        """An error at the current place."""
        if not self.text:
            return CircuitError([Diagnostic(rule, message, self.path, help=help)])
        line, column = self.position(self.place)
        diagnostic = Diagnostic(rule, message, self.path, Span(line, column, line, column + 1), help=help)
        return CircuitError([diagnostic], self.text)

    def cut_short(self, expected: str) -> CircuitError:
        self.place = max(len(self.text.rstrip()) - 1, 0)
        return self.error(f"the file ends before {expected}", help="it may have been cut short")

    def not_normalized(self, what: str, total: float) -> CircuitError:
        help = "`--normalize` (`normalize=True` in Python) divides the model by its total mass"
        return self.error(
            f"{what} add up to {total:.8g}, not 1", "weights-not-normalized", help if self.text else None
        )

    def unknown_order(self, writer: str, evidence: str) -> CircuitError:
        """For a file that may list its tables in the order of a tool that departs from the format."""
        order = writer.lower()
        return self.error(
            f"this table may be listed in {writer}'s own order, and not the format's: {evidence}",
            help=f'if {writer} wrote it, convert it with `--table-order {order}` (`table_order="{order}"` in '
            "`pclang.load`); if not, with `--table-order standard`",
        )

    def go_to_node(self, graph: Graph, node: int) -> None:
        """Move to the line that a node of a graph from this file was written on."""
        if graph.origin:
            self.place = self.line_starts[graph.origin.lines[node] - 1]

    def verify(self, circuit: Graph) -> Graph:
        """`analysis.verify`, with errors that show this file's lines."""
        try:
            return analysis.verify(circuit)
        except CircuitError as error:
            raise CircuitError(error.diagnostics, self.text or None) from None

    def check_weights(self, weights: Iterable[float]) -> None:
        for weight in weights:
            if not 0 <= weight < math.inf:
                rule = "negative-weight" if weight < 0 else "invalid-parameter"
                raise self.error(f"a weight must be finite and not negative, but one is {weight}", rule)

    def expect_count(self, promised: int, found: int, what: str, *, has_unused: bool = False) -> None:
        """At the end of a file whose header counts its items. `has_unused`: some node is nobody's child."""
        if found < promised:
            raise self.cut_short(f"the last of its {promised:,} {what}")
        if found > promised:
            raise self.error(f"the header promises {promised:,} {what}, but there are {found:,}")
        # Cut inside its last number, the root would name another child, and leave its own unused.
        if has_unused and not self.text[-1].isspace():
            raise self.cut_short("the end of its last line")

    def children_first(self, children: Mapping[int, Sequence[int]], places: Mapping[int, int]) -> list[int]:
        """An order for nodes that a file may list in any order."""
        from graphlib import CycleError, TopologicalSorter

        try:
            return list(TopologicalSorter(children).static_order())
        except CycleError as error:
            self.place = places[error.args[1][0]]
            raise self.error("this node is its own descendant", "cyclic-definition") from None

    def expect_length(self, words: Sequence[str], length: int, layout: str) -> None:
        if len(words) != length:
            raise self.error(
                f"expected {length} items on this line, found {len(words)}", help=f"write `{layout}`"
            )

    def integer(self, word: str, what: str, low: int = 0, high: int = 2**53) -> int:
        """`word` as an integer from `low` to `high`."""
        try:
            number = int(word)
        except ValueError:
            raise self.error(f"expected {what}, found {quoted(word)}") from None
        if not low <= number <= high:
            bound = f"at least {low:,}" if number < low else f"at most {high:,}"
            raise self.error(f"expected {what} ({bound}), found {quoted(word)}")
        return number

    def literal(self, word: str, variable_count: int) -> int:
        """`word` as the number of a variable, from 1, which is negative for "false"."""
        if not (literal := self.integer(word, "a literal", -variable_count, variable_count)):
            raise self.error("expected a literal, found `0`: variables count from 1")
        return literal

    def number(self, word: str) -> float:
        """`word` as a number. `-inf` counts, since it is the logarithm of 0."""
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if not number < math.inf:
            raise self.error(f"expected a number, found {quoted(word)}")
        return number

    def numbers(self, text: str) -> list[float]:
        """Each word of `text` as a number."""
        words = text.split()
        try:
            if sum(numbers := list(map(float, words))) < math.inf:
                return numbers
        except ValueError:
            pass
        return list(map(self.number, words))  # Finds the word at fault.
