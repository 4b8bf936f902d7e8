"""Finding a spreadsheet's rows of totals, which would otherwise be learned from, scored and filled in."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.tables.parsers import decimal_mark, parse_numbers

_WORDS = r"(?i-u)total|sum|average|avg|mean"
_LABEL = r"(?i)\b(sub)?totals?\b|^\s*(sum|average|avg|mean)\b"
_SUMMARY = re.compile(
    r"(?i)\s*((grand |sub-?)?totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|count|std?\.? ?(dev)?)"
    r"\s*(\(.*\))?[.:]?\s*"
)
_MOST_STRAYS = 3  # Of rows that only look labelled, as one for the shop "Total Wine" does.
_MOST_SUMMARIES = 10
_ROUNDING = 1e-3  # A spreadsheet adds up the numbers before it rounds them for display.
_HUGE = 2.1  # No ordinary value, nor one in a column that doubles, is so many times the largest other.
_SAMPLE_ROWS = 200
_PIECE = 1 << 19
_OVERLAP = 16  # Of pieces: more than the longest of the words.


class TotalsFinder:
    """Keeps the sum of each column of numbers as a text file's batches go by.

    A row holds totals if it is labelled as such and a column adds up to it. The first and the last row need
    only one of the two where the numbers leave no doubt. Last rows such as `Average` and `Max` count too.
    """

    def __init__(self, first: pl.DataFrame, decimal: str | None) -> None:
        """`first` is the first batch, all text."""
        sample = _stacked(first.head(_SAMPLE_ROWS))
        self._decimal = decimal or decimal_mark([sample.filter(~sample.str.contains(r"\pL"))])
        is_number = parse_numbers(sample, self._decimal).is_not_null().to_numpy().reshape(first.width, -1)
        self._columns: list[int] = np.flatnonzero(is_number.sum(axis=1) >= 2).tolist()
        self._sums, self._counts, self._subtotals = np.zeros((3, len(self._columns)))
        self._labels_are_values = False  # As "Average" is in a column of ratings.
        # Whether a match could be chance is judged by the numbers at the top.
        top = np.nan_to_num(abs(self._numbers(first.head(min(_SAMPLE_ROWS, max(first.height - 1, 0))))))
        self._largest, self._terms = top.max(axis=0, initial=0), np.count_nonzero(top, axis=0)
        is_huge = (self._terms > 10) & (top[:1] / _HUGE > top[1:].max(axis=0, initial=0))
        self._starts_with_totals = bool(is_huge.any()) and _is_summary(first, 0)

    def find(self, frame: pl.DataFrame, text: str, is_last: bool) -> Ints:
        """The rows of totals in the next batch, which was read from `text`."""
        if self._starts_with_totals:
            self._starts_with_totals = False
            return np.append(0, self.find(frame.slice(1), text, is_last) + 1)
        if not self._columns or not frame.height:
            return np.empty(0, np.int64)
        labelled = self._labelled(frame, text)
        totals = self._take_totals(self._numbers(frame), labelled, is_last) if len(labelled) else labelled
        if not len(totals):
            self._add(frame)
        end = _start_of_summaries(frame) if is_last else frame.height
        strays = {*labelled[labelled < end].tolist()} - {*totals.tolist()}
        self._labels_are_values |= len(strays) > _MOST_STRAYS or any(_is_summary(frame, at) for at in strays)
        are_labelled = (labelled >= end).any() and not self._labels_are_values
        if are_labelled and ((totals >= end).any() or self._look_like_summaries(frame.slice(end))):
            return np.append(totals[totals < end], np.arange(end, frame.height))
        if is_last and frame.height - 1 not in totals and self._is_last_row_totals(frame.tail(1)):
            return np.append(totals, frame.height - 1)
        return totals

    def _labelled(self, frame: pl.DataFrame, text: str) -> Ints:
        if self._labels_are_values or pl.String not in frame.dtypes or not _has_label_words(text):
            return np.empty(0, np.int64)
        words = frame.select(pl.col(pl.String))
        matches = _stacked(words).str.contains(_LABEL).fill_null(False).to_numpy()
        return np.flatnonzero(matches.reshape(words.width, -1).any(axis=0))

    def _take_totals(self, numbers: Floats, labelled: Ints, is_last: bool) -> Ints:
        """The labelled rows that have the sum of the rows above, or of those since the last such row.

        At the table's end it may be their mean. If any are found, the other rows are added to the sums.
        """
        rows = labelled
        while len(rows) and len(labelled) - len(rows) <= min(_MOST_STRAYS, len(rows)):
            stated, terms = numbers[rows], numbers.copy()
            terms[rows] = np.nan
            with np.errstate(all="ignore"):
                sums = self._sums + np.nancumsum(terms, axis=0)
                counts = self._counts + np.cumsum(~np.isnan(terms), axis=0)
                subtotals = np.diff(sums[rows], axis=0, prepend=[self._sums - self._subtotals])
                adds_up = _close(stated, sums[rows]) | _close(stated, subtotals)
                if is_last and rows[-1] == len(numbers) - 1:
                    adds_up[-1] |= _close(stated[-1], sums[-1] / counts[-1])
                repeats_one_row = (adds_up != np.isnan(stated)).all(axis=1) & (len(rows) > 1)
                is_total = (adds_up & ((counts[rows] >= 2) | repeats_one_row[:, None])).any(axis=1)
                if is_total.all():
                    self._sums, self._counts = sums[-1], counts[-1]
                    self._subtotals = sums[-1] - sums[rows[-1]]
                    return rows
            rows = np.delete(rows, is_total.argmin())  # It is data, so the totals below include it.
        return rows[:0]

    def _look_like_summaries(self, rows: pl.DataFrame) -> bool:
        """A lone row must hold a rounded mean, or a huge number, as a total with hidden rows in it does."""
        numbers = self._numbers(rows)
        with np.errstate(all="ignore"):
            is_huge, means = self._is_huge(numbers), self._sums / self._counts
            is_mean = abs(numbers - means) <= 0.5 * (numbers == numbers.round())
            is_mean |= np.isclose(numbers, means, rtol=10 * _ROUNDING, atol=0)
        return rows.height > 1 or bool((is_huge | is_mean).any())

    def _is_last_row_totals(self, row: pl.DataFrame) -> bool:
        """For a row with no label, which has been added to the sums."""
        (numbers,) = self._numbers(row)
        with np.errstate(all="ignore"):
            adds_up, is_filled = _close(numbers, self._sums - numbers), ~np.isnan(numbers)
        if (adds_up & self._is_huge(numbers)).any():
            return True
        looks_apart = adds_up.sum() > 1 or None in row.row(0)
        is_new = (self._terms >= 3) & (abs(numbers) > self._largest)
        return bool(looks_apart and (adds_up == is_filled).all() and (adds_up & is_new).any())

    def _is_huge(self, numbers: Floats) -> Bools:
        is_huge: Bools = (self._terms >= 10) & (abs(numbers) / _HUGE > self._largest)
        return is_huge

    def _add(self, frame: pl.DataFrame) -> None:
        numbers = self._parsed(frame)
        with np.errstate(all="ignore"):
            sums = np.array([column.sum() for column in numbers], dtype=np.float64)
            self._sums, self._subtotals = self._sums + sums, self._subtotals + sums
        self._counts += [frame.height - column.null_count() for column in numbers]

    def _numbers(self, frame: pl.DataFrame) -> Floats:
        columns = [column.cast(pl.Float64).to_numpy() for column in self._parsed(frame)]
        return np.array(columns).reshape(len(columns), frame.height).T

    def _parsed(self, frame: pl.DataFrame) -> Sequence[pl.Series]:
        """The columns of numbers. Those that are still text are parsed in one call."""
        every, height = frame.get_columns(), frame.height
        columns = [every[at] for at in self._columns]
        if texts := [at for at, column in enumerate(columns) if column.dtype == pl.String]:
            numbers = parse_numbers(pl.concat([columns[at] for at in texts]), self._decimal)
            for order, at in enumerate(texts):
                columns[at] = numbers.slice(order * height, height)
        return columns


def _is_summary(frame: pl.DataFrame, row: int) -> bool:
    """Whether a cell has nothing but a label such as `Total` or `Max`."""
    return any(isinstance(cell, str) and _SUMMARY.fullmatch(cell) for cell in frame.row(row))


def _start_of_summaries(frame: pl.DataFrame) -> int:
    """Where the last rows begin that each have such a label. Too many of them are data."""
    for start in range(frame.height, max(frame.height - _MOST_SUMMARIES, 0), -1):
        if not _is_summary(frame, start - 1):
            return start
    return 0 if frame.height < _MOST_SUMMARIES else frame.height


def _has_label_words(text: str) -> bool:
    """Polars copies what it searches. A piece stays in the cache, and its memory serves for the next."""
    pieces = (text[start : start + _PIECE + _OVERLAP] for start in range(0, len(text), _PIECE))
    return any(pl.Series([piece]).str.contains(_WORDS).item() for piece in pieces)


def _stacked(frame: pl.DataFrame) -> pl.Series:
    return pl.concat(frame.get_columns(), rechunk=True)


def _close(stated: Floats, computed: Floats) -> Bools:
    with np.errstate(all="ignore"):
        is_close: Bools = np.isclose(computed, stated, rtol=_ROUNDING, atol=0)
    is_close &= np.isfinite(stated) & (stated != 0)
    return is_close
