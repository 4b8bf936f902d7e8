"""Which of a text file's records are rows. Every command asks here, so that they all agree."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pclang.circuit.arrays import Bools
from pclang.errors import DataError
from pclang.tables.options import ReadOptions
from pclang.tables.text_blocks import TextBlock, TextForm
from pclang.tables.totals import TotalsFinder

_MOST_NOTES = 20
_IF_IT_IS_A_ROW = "If it is a row like any other, pass --totals data."


class RowRules:
    """Takes one file's batches in order, and leaves out or refuses empty lines, totals and notes."""

    def __init__(self, header: Sequence[str], form: TextForm, options: ReadOptions, source: str) -> None:
        self._header, self._form, self._options, self._source = header, form, options, source
        # In a file of one column, "" is how pandas writes a row with a missing cell.
        self._blank = form.separator + " \t\r\n" + '"' * (form.quotes and len(header) > 1)
        self._empty_lines_are_rows = options.empty_lines == "rows" if options.empty_lines else None
        self._empty_end_is_rows = options.empty_lines == "rows"
        self._totals: TotalsFinder | None = None

    def may_end_in_a_row(self, line: str) -> bool:
        """Whether `line` could be a row if it were the file's last."""
        return self._empty_end_is_rows or bool(line.strip(self._blank))

    def rows(
        self, frame: pl.DataFrame, block: TextBlock, text: str, first_line: int, is_last: bool
    ) -> tuple[pl.DataFrame, TextBlock]:
        """`frame` has the records of `text`, and `block` says where each starts."""
        frame, block = _only(self._are_not_layout(frame, block, is_last), frame, block)
        if self._options.totals == "data":
            return frame, block
        end = _start_of_notes(frame, block) if is_last else frame.height
        self._totals = self._totals or TotalsFinder(frame.head(end), self._options.decimal)
        totals = self._totals.find(frame.head(end), text, is_last)
        others = np.concatenate([totals, np.arange(end, frame.height)])
        if len(others) and self._options.totals == "error":
            what = "holds the totals of those above it" if len(totals) else "is a note below the table"
            raise DataError(
                f"{self._source}, line {first_line + block.lines[others[0]]}: this row {what}. Remove it, "
                f"or pass --totals skip. {_IF_IT_IS_A_ROW}"
            )
        # Only a batch of text can hold a header, and one column shows it sooner than a search of the text.
        if set(frame.dtypes) == {pl.String} and _has_a_name(frame, self._header):
            self._refuse_second_header(text, first_line)
        is_data = np.ones(frame.height, bool)
        is_data[others] = False
        return _only(is_data, frame, block)

    def _are_not_layout(self, frame: pl.DataFrame, block: TextBlock, is_last: bool) -> Bools:
        """A line of only separators is layout, unless it stands inside a table with gaps in every column."""
        if self._empty_lines_are_rows and self._empty_end_is_rows:
            return np.ones(frame.height, bool)
        is_row = self._have_a_cell(frame, block)
        if self._empty_lines_are_rows is None:
            named = (column for column, name in zip(frame.iter_columns(), self._header, strict=True) if name)
            is_data = is_row.copy()  # The empty cells of a note are no gaps.
            if is_last:
                is_data[np.flatnonzero(is_row)[_start_of_notes(*_only(is_row, frame, block)) :]] = False
            have_gaps = all((_is_blank(column) & is_data).any() for column in named)
            self._empty_lines_are_rows = frame.width == 1 or have_gaps or not is_row.any()
        if self._empty_lines_are_rows:
            end = np.flatnonzero(is_row)[-1] if is_row.any() and is_last else None
            # Where such rows stand inside the table, those at its end are rows too.
            self._empty_end_is_rows |= frame.width > 1 and not is_row[:end].all()
            is_row[: None if self._empty_end_is_rows else end] = True
        return is_row

    def _have_a_cell(self, frame: pl.DataFrame, block: TextBlock) -> Bools:
        has_cell, suspects = np.ones(frame.height, bool), np.arange(frame.height)
        for column in sorted(
            frame.iter_columns(), key=lambda column: column.dtype == pl.String
        ):  # Slow last.
            if column.dtype != pl.String and not column.has_nulls():
                return has_cell
            suspects = suspects[_is_blank(column.gather(suspects) if len(suspects) < len(column) else column)]
            if not len(suspects):
                return has_cell
        # Polars may have made `NA` null too, so only the line itself can tell.
        blank = self._blank.encode()
        has_cell[suspects] = [bool(block.line(row).strip(blank)) for row in suspects.tolist()]
        return has_cell

    def _refuse_second_header(self, text: str, first_line: int) -> None:
        """Files that were joined repeat their header."""
        header = self._form.header
        if header and len(self._header) > 1 and (at := f"\n{text}".find(f"\n{header}")) >= 0:
            line = first_line + text.count("\n", 0, at)
            raise DataError(
                f"{self._source}, line {line}: this repeats the header. Remove it. {_IF_IT_IS_A_ROW}"
            )


def _has_a_name(frame: pl.DataFrame, header: Sequence[str]) -> bool:
    """Whether a cell ends in its column's name, in the column whose name is the longest."""
    name = max(header, key=len)
    return bool(frame.to_series(header.index(name)).str.ends_with(name).any())


def _start_of_notes(frame: pl.DataFrame, block: TextBlock) -> int:
    """Where the last rows begin that an empty line sets off, if each has only words in its first cell."""
    start = frame.height
    while start > 2 and frame.width > 1 and frame.height - start < _MOST_NOTES:
        words, *others = frame.row(start - 1)
        is_note = isinstance(words, str) and (" " in words.strip() or words.endswith(":"))
        if not is_note or any(cell is not None for cell in others):
            break
        start -= 1
        steps = np.diff(block.lines[start - 2 : start + 1])
        if steps[1] > steps[0]:
            return start
    return frame.height


def _only(is_kept: Bools, frame: pl.DataFrame, block: TextBlock) -> tuple[pl.DataFrame, TextBlock]:
    return (frame, block) if is_kept.all() else (frame.filter(is_kept), block.take(is_kept))


def _is_blank(column: pl.Series) -> Bools:
    if column.dtype != pl.String:
        return column.is_null().to_numpy()
    is_blank = column.is_null().to_numpy(writable=True)
    padded = np.flatnonzero((column < "!").fill_null(False).to_numpy())  # They start with a space or a tab.
    if len(padded):
        is_blank[padded] = (column.gather(padded).str.strip_chars() == "").to_numpy()
    return is_blank
