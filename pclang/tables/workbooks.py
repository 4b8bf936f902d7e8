"""A workbook's sheet as the CSV that it would be saved as."""

import csv
import io
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pclang.errors import DataError
from pclang.tables.names import listing


def sheet_as_csv(content: bytes, source: str, sheet: str | None) -> io.StringIO:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{source} has no sheet {sheet!r}. It has {listing(book.sheet_names)}.")
        sheets = {name: _open_sheet(book, name) for name in (shown if sheet is None else [sheet])}
        filled = [name for name, (cells, _) in sheets.items() if cells.height]
        filled = [name for name in filled if sheets[name][0].width > 1] or filled  # Notes are one column.
        if len(filled) > 1:
            raise DataError(f"{source} has the sheets {listing(filled)}. Choose one with --sheet.")
        rows = _sheet_rows(*sheets[filled[0]]) if filled else []
    except CalamineError as error:
        raise DataError(
            f"{source} cannot be read as a workbook ({error}). If it is a ZIP archive, unpack it first."
        ) from None
    text = io.StringIO(newline="")
    csv.writer(text).writerows(map(_sheet_cell, row) for row in rows)
    text.seek(0)
    return text


def _open_sheet(book: Any, name: str) -> tuple[Any, list[Any]]:
    """The sheet, and the corners of its merged cells, which calamine cannot tell in `.ods`."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _sheet_rows(sheet: Any, merged: list[Any]) -> list[list[Any]]:
    """A merged cell belongs to each row that it spans. Across columns it is a title, and stays one cell."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows


def _sheet_cell(value: object) -> object:
    """A sheet holds each number as a float, and shows 15 digits of it."""
    return f"{value:.15g}" if isinstance(value, float) else value
