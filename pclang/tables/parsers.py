"""Columns of text as numbers and truth values. A cell that does not parse becomes null."""

from collections.abc import Collection, Iterable

import polars as pl

from pclang.tables.spellings import FORMULA, HARMLESS, MISSING, TRUTH_WORDS

# Digits in groups of three, or as in India of two and then three, for each decimal mark.
_GROUP_MARKS = {".": r"[, '’\u00a0\u2009\u202f]", ",": r"[. '’\u00a0\u2009\u202f]"}
_GROUPED = {
    mark: rf"^[+-]?[1-9]([0-9]{{0,2}}({group}[0-9]{{3}})+|[0-9]?(,[0-9]{{2}})+,[0-9]{{3}})([{mark}][0-9]*)?$"
    for mark, group in _GROUP_MARKS.items()
}
_EITHER_WAY = r"^[+-]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$"
_CURRENCY = r"(?:[A-Z]{1,2}\$|\p{Sc})"
UNIT = rf"(%|{_CURRENCY})"
"""The signs that a spreadsheet shows beside a number."""


def is_missing(text: pl.Series, na: Collection[str] = ()) -> pl.Series:
    """Which cells are null or spell a missing value, as the usual words and those in `na` do."""
    return text.str.strip_chars().is_in([*MISSING, *na]).fill_null(True)


def parse_booleans(text: pl.Series, *, any_word: bool = False) -> pl.Series:
    """`true` and `false` in any case; with `any_word`, also `yes`, `no` and the initials of all four."""
    pairs = TRUTH_WORDS if any_word else TRUTH_WORDS[:1]
    truth = {word: bool(value) for pair in pairs for value, word in enumerate(pair)}
    words = text.str.strip_chars().str.to_lowercase()
    return words.replace_strict(truth, default=None, return_dtype=pl.Boolean)


def parse_numbers(text: pl.Series, decimal: str | None = ".") -> pl.Series:
    """Float64 numbers, written with the mark `decimal` and perhaps with their thousands set apart."""
    # Most cells are plain, and only the others are worth the regular expressions.
    simple = text.str.replace_many([".", ","], [",", "."]) if decimal == "," else text
    numbers = simple.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        rest = (numbers.is_null() & text.is_not_null()).arg_true()
        rest = rest.filter(text.gather(rest).str.contains("[0-9]|(?i)inf"))
        if len(rest):
            numbers.scatter(rest, plain_numbers(text.gather(rest), decimal).cast(pl.Float64, strict=False))
    return numbers.fill_nan(None)


def plain_numbers(text: pl.Series, decimal: str | None) -> pl.Series:
    """The cells respelled as a program writes numbers."""
    mark = decimal or "."
    cell = _without_unit(text)
    plain = pl.when(cell.str.contains(_GROUPED[mark])).then(cell.str.replace_all(_GROUP_MARKS[mark], ""))
    if mark == ".":
        number = plain.otherwise(cell)
    else:
        number = plain.when(~cell.str.contains(".", literal=True)).then(cell).str.replace(",", ".")
    is_percent = pl.first().str.contains("%", literal=True)
    return text.to_frame().select(pl.when(is_percent).then(number + "e-2").otherwise(number)).to_series()


def _without_unit(text: pl.Series) -> pl.Expr:
    """Also with a plain minus sign, for which accountants write brackets."""
    cell = pl.first().str.strip_chars().str.replace("[−–]", "-")
    if not text.str.contains(r"[(%\p{Sc}]").any():
        return cell
    cell = cell.str.replace(rf"^({_CURRENCY}\s*)?\((.*{UNIT}.*|.*[0-9][.,][0-9]{{2,3}})\)$", "-${2}")
    return cell.str.replace(rf"^([+-]?){_CURRENCY}\s*|\s*{UNIT}$", "${1}")


def reads_either_way(text: pl.Series, marks: str) -> pl.Series:
    """Which cells look like `1,234`, where one of `marks` may be a decimal mark or set off thousands."""
    either_way = _without_unit(text).str.contains(_EITHER_WAY.format(marks=marks))
    return text.to_frame().select(either_way.fill_null(False)).to_series()


def decimal_mark(columns: Iterable[pl.Series]) -> str | None:
    """The mark shown by the cells that only one mark makes a number of, if there are any."""
    points = commas = 0
    for text in columns:
        marked = text.filter(text.str.contains("[.,]")).head(1000)
        if marked.is_empty():
            continue
        if marked.cast(pl.Float64, strict=False).count() == len(marked):  # The usual case, and a quick one.
            points += len(marked) - int(marked.str.contains(_EITHER_WAY.format(marks=".")).sum())
            continue
        with_point, with_comma = (parse_numbers(marked, mark).is_not_null() for mark in ".,")
        if (with_point | with_comma).sum() * 2 > len(marked):  # Not words with a stray number among them.
            is_english = marked.str.contains(r"^\s*-?[$£]")  # Nobody means a fraction by $1,234.
            points += int((with_point & (is_english | ~with_comma)).sum())
            commas += int((with_comma & ~with_point).sum())
    if not points and not commas:
        return None
    return "," if commas > points else "."


def escape_formulas(text: pl.Series) -> pl.Series:
    """`spellings.escape_formula` of each cell."""
    is_formula = text.str.contains(FORMULA)
    if not is_formula.any():
        return text
    return ("'" + text).zip_with((is_formula & ~text.str.contains(HARMLESS)).fill_null(False), text)
