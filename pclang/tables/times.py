"""Columns of dates, times and durations: from text and from table libraries' types to cells, and back."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from pclang.circuit import Domain, clocks
from pclang.circuit.arrays import Floats
from pclang.circuit.clocks import DAY, DURATION_FORMS, SECONDS_IN, Clock
from pclang.circuit.variables import clock_domain
from pclang.errors import DataError
from pclang.tables.table import Table

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = [
    r"(?P<Y>\d{4})(?P<mark>[-/.])(?P<m>\d\d?)(?P=mark)(?P<d>\d\d?)",
    r"(?P<first>\d\d?)(?P<mark>[-/])(?P<second>\d\d?)(?P=mark)(?P<Y>\d{4})",
    r"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<y>\d\d)",
    r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<Y>\d{4})",  # Nobody puts the month first between points.
    r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
    rf"(?P<d>\d\d?)[-/ ]?(?P<B>{_MONTH})[.,]?[-/ ]?(?:(?P<Y>\d{{4}})|(?P<y>\d\d))",
    rf"(?P<B>{_MONTH})\.? (?P<d>\d\d?),? (?P<Y>\d{{4}})",
]
_TIME = r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?P<f>\.\d+)?)?(?: ?(?P<p>[AaPp][Mm]))?"
_ZONE = r"(?: ?(?:Z|UTC|GMT|(?P<z>[+-]\d\d(?::?\d\d)?)))?"
_WEEKDAY = r"(?:(?P<A>(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*),? )?"
_MOMENTS = [re.compile(rf"{_WEEKDAY}{date}(?:(?:T|,? ){_TIME}{_ZONE})?", re.ASCII) for date in _DATES]
_SHAPES = {
    "Y": r"\d{4}",
    "B": "[A-Za-z]+",
    "A": "[A-Za-z]+",
    "p": "[AaPp][Mm]",
    "f": r"\.\d+",
    "z": r"[+-][\d:]+",
}
_MOST_SPELLINGS = 12
_STEPS = (3600, 1800, 900, 300, 60, 1)


@dataclass(frozen=True)
class _Spelling:
    """The way that one cell writes a date, a time or both."""

    match: re.Match[str]

    @classmethod
    def of(cls, cell: str, clock: Clock) -> "_Spelling | None":
        forms = [re.compile(_TIME, re.ASCII)] if clock == "time" else _MOMENTS
        return next((cls(match) for form in forms if (match := form.fullmatch(cell))), None)

    @property
    def fields(self) -> dict[str, str]:
        found = {name: text for name, text in self.match.groupdict().items() if text and name != "mark"}
        return dict(sorted(found.items(), key=lambda field: self.match.start(field[0])))

    @property
    def offset(self) -> int:
        """From UTC, in seconds."""
        zone = self.fields.get("z", "+00").replace(":", "")
        return int(zone[0] + "1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:] or 0))

    def shape(self) -> str:
        """A regular expression for the cells that are written in this way."""
        return "^" + self._joined({name: _SHAPES.get(name, r"\d\d?") for name in self.fields}, True) + "$"

    def format(self, day_first: bool, **codes: str) -> str:
        """For `strptime`, or with other `codes` for `strftime`."""
        first, second = "dm" if day_first else "md"
        usual = {"first": f"%{first}", "second": f"%{second}", "f": "%.f", "z": "%#z"}
        if "p" in self.fields:
            usual["H"] = "%I"
        return self._joined({name: codes.get(name, usual.get(name, f"%{name}")) for name in self.fields})

    def _joined(self, parts: dict[str, str], is_pattern: bool = False) -> str:
        text, end, cell = "", 0, self.match[0]
        literal = (lambda between: between.replace(".", r"\.")) if is_pattern else str
        for name, part in parts.items():
            text, end = text + literal(cell[end : self.match.start(name)]) + part, self.match.end(name)
        return text + literal(cell[end:])


@dataclass
class _ColumnStyle:
    """What a column's cells have shown so far."""

    day_first: bool | None = None
    example: str | None = None
    is_padded: bool = True


def clock_of(column: pl.Series) -> Clock | None:
    """What a typed column holds. pandas has no type for dates, so midnights alone are taken for them."""
    if isinstance(column.dtype, pl.Datetime):
        local = column.dt.replace_time_zone(None)
        return "date" if (local.dt.truncate("1d") == local).all() else "datetime"
    kinds: dict[Any, Clock] = {pl.Date: "date", pl.Time: "time", pl.Duration: "duration"}
    return kinds.get(column.dtype.base_type())


def domain_of(column: pl.Series, clock: Clock) -> Domain:
    """With the coarsest usual step that all the cells keep to."""
    cells = typed_cells(column.drop_nulls(), clock)
    steps = (1,) if clock == "date" else (DAY, *_STEPS) if clock == "duration" else _STEPS
    step = next((step for step in steps if not (cells % step).any()), 0.001)
    return clock_domain(clock, step, min=0 if clock == "duration" and cells.min() >= 0 else None)


def typed_cells(column: pl.Series, clock: Clock) -> Floats:
    """NaN for a missing cell, and infinity for all others if the column's type does not suit `clock`."""
    dtype = column.dtype
    if clock == "date" and dtype in (pl.Date, pl.Datetime):
        cells = column.dt.date().to_physical().cast(pl.Float64)
    elif clock == "datetime" and dtype in (pl.Date, pl.Datetime):
        cells = column.dt.epoch("us")
    elif clock == "time" and dtype == pl.Time:
        cells = column.to_physical() // 1000
    elif clock == "duration" and dtype == pl.Duration:
        cells = column.dt.total_microseconds()
    else:
        is_missing = (column.fill_nan(None) if dtype.is_float() else column).is_null()
        return np.where(is_missing.to_numpy(), np.nan, np.inf)
    return np.asarray(cells.cast(pl.Float64).to_numpy() / (1 if clock == "date" else 1e6))


def typed_values(cells: Floats, clock: Clock) -> pl.Series:
    """The inverse of `typed_cells`."""
    start, end = clocks.RANGES[clock]
    if (is_far := (cells < start) | (cells >= end)).any():
        raise DataError(f"a {clock} of {cells[is_far][0]:g} {clocks.MEANINGS[clock]} is too far off to write")
    whole = pl.Series("cells", np.round(cells * (1 if clock == "date" else 1e6)), nan_to_null=True)
    whole = whole.cast(pl.Int64)
    if clock == "time":
        return (whole * 1000).cast(pl.Time)
    return whole.cast(
        {"date": pl.Date(), "datetime": pl.Datetime("us"), "duration": pl.Duration("us")}[clock]
    )


def typed_like(column: pl.Series, values: pl.Series) -> pl.Series:
    """`values` in the type of `column`, with its unit and time zone, if that type can hold them."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and values.dtype in (pl.Date, pl.Datetime):
        fits = values.dt.year().is_between(1678, 2261).all()  # Nanoseconds reach no further.
        moments = values.cast(pl.Datetime(dtype.time_unit if fits else "us"))
        if dtype.time_zone is None:
            return moments
        if values.dtype == pl.Date:
            midnight, one = (
                (moments + timedelta(hours=hours))
                .cast(moments.dtype)
                .dt.replace_time_zone(dtype.time_zone, ambiguous="earliest", non_existent="null")
                for hours in (0, 1)
            )
            return midnight.fill_null(one)  # Some zones skip midnight when summer time starts.
        return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone)
    return values.cast(dtype) if dtype == pl.Duration and values.dtype == pl.Duration else values


def with_zone(values: pl.Series, style: _ColumnStyle | None) -> pl.Series:
    """Datetimes marked as UTC, if the text that they were read from has a zone or an offset."""
    example = (style.example if style else None) or ""
    has_zone = values.dtype == pl.Datetime and re.search(r"(Z|UTC|GMT|:\d\d(\.\d+)? ?[+-][\d:]+)$", example)
    return values.dt.replace_time_zone("UTC") if has_zone else values


def guess_clock(text: pl.Series) -> Clock | None:
    """What most of these observed cells spell, if it is one of the clocks."""
    sample = text.gather_every(max(1, len(text) // 200)).to_list()
    if not any(re.search(r"[0-9].*[^0-9.,]|[0-9]\..*\.|^-?P", cell) for cell in sample[:20]):
        return None  # Most columns hold plain numbers or words.

    def are_most(found: list[Any]) -> bool:
        return 0 < len(sample) * 0.8 <= sum(map(bool, found))

    if are_most([_Spelling.of(cell, "datetime") for cell in sample]):
        return "datetime"
    is_elapsed = text.str.contains(r"^(-|2[4-9]:|[3-9]\d:|\d{3,}:)|day").any()
    if not is_elapsed and are_most([_Spelling.of(cell, "time") for cell in sample]):
        return "time"
    # A lone `5m` may be metres, and `P1D` a code.
    is_plain = text.str.contains(r":|days?|^-?P.*T|\d ?[dhm](in)? ?\d").any()
    return (
        "duration"
        if is_plain and are_most([clocks.cell_of("duration", c) is not None for c in sample])
        else None
    )


def text_cells(text: pl.Series, clock: Clock, name: str, table: Table) -> Floats:
    """NaN for a missing cell, and infinity for one that is in no known spelling."""
    text = text.set(table.is_missing(text), None).str.strip_chars()
    cells = np.where(text.is_null().to_numpy(), np.nan, np.inf)
    style = table.styles.setdefault(name, _ColumnStyle(table.day_first))
    if clock == "duration":
        _read_durations(text, cells)
    else:
        _read_moments(text, cells, clock, name, table, style)
    if style.example is None and len(read := np.flatnonzero(np.isfinite(cells))):
        sample = text.gather(read[:1000])
        style.example = sample[sample.str.len_bytes().arg_max() or 0]  # The one that leaves out the least.
        style.is_padded = not sample.str.contains(r"(^|[-/ .])\d[-/ .,:]").any()
    return cells


def _read_durations(text: pl.Series, cells: Floats) -> None:
    for form in DURATION_FORMS.values():
        rows = np.flatnonzero(np.isinf(cells))
        parts = text.gather(rows).str.extract_groups(f"^{form}$").struct.unnest()
        amounts = [pl.col(unit).cast(pl.Float64) * size for unit, size in SECONDS_IN.items() if unit in parts]
        sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1) if "minus" in parts else 1
        is_read = pl.any_horizontal(amount.is_not_null() for amount in amounts)
        seconds = pl.when(is_read).then(pl.sum_horizontal(amounts) * sign).otherwise(np.inf)
        cells[rows] = parts.select(seconds).to_series().to_numpy()


def _read_moments(
    text: pl.Series, cells: Floats, clock: Clock, name: str, table: Table, style: _ColumnStyle
) -> None:
    """The first unread cell shows a spelling, and all the cells that share it are read in one call."""
    rows = np.flatnonzero(np.isinf(cells))
    for _ in range(_MOST_SPELLINGS):
        rest = text.gather(rows)
        spellings = (_Spelling.of(cell, clock) for cell in rest.head(10_000))
        if (spelling := next(filter(None, spellings), None)) is None:
            return
        is_alike = rest.str.contains(spelling.shape()).to_numpy()
        alike, own, rows = rest.filter(is_alike), rows[is_alike], rows[~is_alike]
        if "first" in spelling.fields and style.day_first is None:
            by_day, by_month = (_parsed(alike, spelling, clock, day_first) for day_first in (True, False))
            if np.isinf(by_day).sum() != np.isinf(by_month).sum():
                style.day_first = bool(np.isinf(by_day).sum() < np.isinf(by_month).sum())
            elif (by_day != by_month).any():
                row = int(own[(by_day != by_month).argmax()])
                way = (
                    "Pass --day-first or --month-first."
                    if table.source
                    else "Make it a column of dates first."
                )
                raise DataError(
                    f"{table.place(row)}, column {name!r}: {text[row]!r} may have the day or the month "
                    f"first, and the other cells do not show which. {way}"
                )
        cells[own] = _parsed(alike, spelling, clock, bool(style.day_first))


def _parsed(text: pl.Series, spelling: _Spelling, clock: Clock, day_first: bool) -> Floats:
    codes = {}
    if "z" in spelling.fields and clock == "date":  # The day on the cell's own calendar.
        text, codes = text.str.replace(r"[+-][\d:]+$", ""), {"z": ""}
    if "B" in spelling.fields:
        text = text.str.replace(r"\bSept\b", "Sep")
    form = spelling.format(day_first, **codes).rstrip()
    text = text.str.strip_chars_end()
    kind: Any = pl.Time if clock == "time" else pl.Datetime("us") if "H" in spelling.fields else pl.Date
    cells = typed_cells(text.str.strptime(kind, form, strict=False), clock)
    return np.where(np.isnan(cells), np.inf, cells)


def spelled(values: pl.Series, style: _ColumnStyle | None = None, step: float | None = None) -> pl.Series:
    """Typed values as text: in the way that a column's own cells are written, or else in ISO 8601."""
    example = style.example if style else None
    if values.dtype == pl.Duration:
        return _spelled_durations(values, example or "0:00:00")
    spelling = _Spelling.of(example or "", "time" if values.dtype == pl.Time else "datetime")
    fields = spelling.fields if spelling else {}
    needed = (
        ""
        if values.dtype == pl.Date
        else "M"
        if step and step % 60 == 0
        else "S"
        if step and step >= 1
        else "f"
    )
    is_lossy = bool(needed) and needed not in fields and not (needed == "f" and "S" in fields)
    if style is None or spelling is None or (is_lossy and "H" not in fields):
        iso: dict[Any, str] = {pl.Date: "%Y-%m-%d", pl.Time: "%H:%M:%S%.f"}
        zone = "%:z" if getattr(values.dtype, "time_zone", None) else ""
        return values.dt.to_string(iso.get(values.dtype, f"%Y-%m-%d %H:%M:%S%.f{zone}"))

    codes = {"z": fields.get("z", ""), "p": "%P" if fields.get("p", "").islower() else "%p"}
    codes |= {name: f"%{name.lower()}" for name in "AB" if len(fields.get(name, "")) < 5}
    if "f" in fields:
        codes["f"] = f"%.{min(9, -(-(len(fields['f']) - 1) // 3) * 3)}f"
    elif needed == "f":
        codes["S"] = "%S%.f"
    if is_lossy:
        codes["M"] = "%M:%S%.f"
    if "y" in fields and not values.dt.year().is_between(1970, 2068).all():
        codes["y"] = "%Y"
    if values.dtype != pl.Time:
        shift = spelling.offset * 10**6 * (values.dtype != pl.Date)
        values = (values.cast(pl.Datetime("us")).to_physical() + shift).cast(pl.Datetime("us"))
    if "first" in fields and style.day_first is None:  # No cell has shown the order, so none can follow it.
        return spelled(values)
    form = spelling.format(bool(style.day_first), **codes)
    if not style.is_padded:
        form = re.sub("%([dmI])" if "p" in fields or "B" in fields else "%([dmH])", r"%-\1", form)
    return values.dt.to_string(form)


def _spelled_durations(values: pl.Series, example: str) -> pl.Series:
    form = next(name for name, pattern in DURATION_FORMS.items() if re.fullmatch(pattern, example))
    form = "pandas" if form == "colons" and "day" in example else form
    seconds = typed_cells(values, "duration").tolist()
    texts = [None if np.isnan(cell) else clocks.spell_duration(cell, form) for cell in seconds]
    text = pl.Series("cells", texts, dtype=pl.String)
    return text.str.replace(r":00$", "") if example.count(":") == 1 else text
