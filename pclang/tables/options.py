"""What users can say about a file that does not speak for itself."""

from dataclasses import dataclass
from typing import Literal

from pclang.errors import DataError

_CHOICES = {
    "decimal": (None, ".", ","),
    "totals": ("error", "skip", "data"),
    "empty_lines": (None, "skip", "rows"),
}


@dataclass(frozen=True)
class ReadOptions:
    separator: str | None = None
    decimal: str | None = None
    """The decimal mark, `.` or `,`."""
    encoding: str = "utf-8"
    header: bool = True
    """Without a header, the columns are the variables in declaration order."""
    header_line: int | None = None
    """The line that holds the column names, from 1. Without a header, the first line of data."""
    na: tuple[str, ...] = ()
    """More spellings of a missing cell. A number stands for its value, however a cell spells it."""
    quotes: bool | None = None
    """Whether `"` encloses a cell. By default it does, and a quote that swallows whole rows is an error."""
    totals: Literal["error", "skip", "data"] = "error"
    """What becomes of a row that holds the totals of those above it."""
    empty_lines: Literal["skip", "rows"] | None = None
    """Whether a line of only separators is a row with every cell missing. By default the table shows it."""
    day_first: bool | None = None
    """Whether `01/02/2024` is in February, where no other cell shows it."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""

    def __post_init__(self) -> None:
        spellings = [self.na] if isinstance(self.na, str | int | float) else self.na
        object.__setattr__(self, "na", tuple(map(str, spellings)))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise DataError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n'):
            raise DataError(f"a separator is one punctuation mark, a tab or a space, not {mark!r}")
