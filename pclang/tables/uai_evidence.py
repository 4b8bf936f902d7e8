"""The evidence files of the UAI inference competitions, which hold positions of variables and of states."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pclang import limits
from pclang.circuit import Variable
from pclang.errors import DataError
from pclang.tables.table import Table
from pclang.tables.values import table_of

EVIDENCE_NAME = re.compile(r"\.evid(ence)?(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)

_Line = tuple[int, list[int]]
"""A line's number, and the numbers on it."""


def read_evidence(text: str, source: str, variables: Sequence[Variable]) -> Table:
    """A row for each sample, with the variables that it does not observe missing."""
    if not variables:
        raise DataError(
            f"{source} is UAI evidence, which has no names and needs the model that it belongs to"
        )
    samples = _samples(_lines(text, source), source)
    if len(samples) * len(variables) > limits.TABLE_ENTRIES:
        raise DataError(f"{source} makes a table of more than {limits.TABLE_ENTRIES:,} cells")
    cells = np.full((len(samples), len(variables)), np.nan, order="F")
    for row, (line, numbers) in enumerate(samples):
        place = f"{source}, line {line}"
        for column, state in zip(numbers[1::2], numbers[2::2], strict=True):
            if column >= len(variables):
                raise DataError(
                    f"{place}: there is no variable {column}. They count from 0 to {len(variables) - 1}."
                )
            name, domain = variables[column].name, variables[column].domain
            if state >= len(domain.states):
                raise DataError(
                    f"{place}: variable {column}, {name!r}, is `{domain}` and has no state {state}"
                )
            if not np.isnan(cells[row, column]) and cells[row, column] != domain.cells[state]:
                raise DataError(f"{place}: variable {column}, {name!r}, is given two different states")
            cells[row, column] = domain.cells[state]
    return replace(
        table_of(cells, variables), place=lambda row: f"{source}, line {samples[row][0]}", source=source
    )


def _lines(text: str, source: str) -> list[_Line]:
    lines = []
    for line, content in enumerate(text.splitlines(), 1):
        words = content.partition("#")[0].split()
        if words and words[0] != "c":
            if odd := [word for word in words if not (word.isdecimal() and len(word) < 16)]:
                raise DataError(
                    f"{source}, line {line}: expected a position, from 0, but found {odd[0][:40]!r}"
                )
            lines.append((line, list(map(int, words))))
    if not lines:
        raise DataError(f"{source} is empty. Evidence that observes nothing is written `0`.")
    return lines


def _is_sample(numbers: Sequence[int]) -> bool:
    """Whether they are a count, and then so many pairs of a variable and its state."""
    return bool(numbers) and len(numbers) == 1 + 2 * numbers[0]


def _samples(lines: list[_Line], source: str) -> list[_Line]:
    """A file is one sample, on any number of lines, or has a sample on each line, often after a count."""
    (first, opening), *rest = lines
    if rest and opening == [len(rest)] and all(_is_sample(numbers) for _, numbers in rest):
        return rest
    everything = [number for _, numbers in lines for number in numbers]
    if _is_sample(everything) and not (len(opening) == 1 and any(len(n) % 2 for _, n in rest if len(n) > 1)):
        return [(first, everything)]
    if everything[0] == 1 and _is_sample(everything[1:]):
        return [(first, everything[1:])]
    has_count = len(opening) == 1 and opening[0] > 0
    for line, numbers in rest if has_count else lines:
        if not _is_sample(numbers):
            raise DataError(
                f"{source}, line {line}: expected a count, and then so many pairs of a variable and a state"
            )
    if has_count:
        raise DataError(
            f"{source}, line {first}: this promises {opening[0]:,} samples, but {len(rest):,} follow"
        )
    return lines
