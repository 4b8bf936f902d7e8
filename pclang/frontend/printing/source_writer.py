"""The text being written: its names and its lines."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from pclang.frontend.printing.spelling import spell
from pclang.syntax.formatter import wrap


class SourceWriter:
    """Collects the lines of a `.pc` file, and hands out names that are not among the `taken` ones."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.lines: list[str] = []
        self._taken = set(taken)
        self._suffixes: dict[str, Iterator[int]] = {}
        self.i = self.fresh("i")
        """The variable of every comprehension."""

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}_{next(self._suffixes.setdefault(wanted, count(2)))}"
        self._taken.add(name)
        return name

    def write(self, statement: str) -> None:
        self.lines.append(wrap(statement))

    def let(self, wanted: str, value: str) -> str:
        name = self.fresh(wanted)
        self.write(f"let {name} = {value}")
        return name

    def blank_line(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append("")

    @contextmanager
    def paragraph(self) -> Iterator[None]:
        """Set what is written apart, unless it is one statement."""
        before, self.lines = self.lines, []
        yield
        written, self.lines = self.lines, before
        if len(written) > 1:
            self.blank_line()
            written.append("")
        self.lines += written

    def column(self, owner: str, label: str, values: list[Any]) -> str:
        """An expression for the item of `values` at the comprehension's index."""
        first = values[0]
        if not isinstance(first, list) and first and values.count(first) == len(values):  # 0 has two signs.
            return spell(first)
        return f"{self.let(f'{owner}_{label}', spell(values))}[{self.i}]"

    def offset(self, start: int) -> str:
        return f"{start} + {self.i}" if start else self.i
