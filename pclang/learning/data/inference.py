"""The domain of a named table's column, or why the column is best left out."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import polars as pl

from pclang import tables
from pclang.circuit import BOOL, Domain
from pclang.circuit.arrays import Floats
from pclang.errors import DataError
from pclang.learning.data.domains import MOST_LABELS, empty_column, integer_states
from pclang.learning.data.resolution import are_whole, number_domain
from pclang.tables.table import is_text
from pclang.tables.times import clock_of, domain_of

LEAST_IDENTIFIERS = 20
"""Fewer distinct values than this are never taken for identifiers."""

_ID_NAME = re.compile(r"(^|[\W_])(id|ID|Id)$|[a-z](Id|ID)$")


def infer_domain(
    column: pl.Series, name: str, table: tables.Table, place: Callable[[int], str], as_category: bool
) -> Domain | str:
    """The domain, or what the column seems to hold if that makes no sense as a variable."""
    column = tables.typed_column(column, name, table, place, as_category)
    dtype = column.dtype
    if column.null_count() == len(column):
        raise empty_column(name)
    if dtype == pl.Boolean:
        return BOOL
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        if as_category:
            raise DataError(f"column {name!r} holds {dtype}, which cannot be a category. Make it text first.")
        return "lists or objects"
    if dtype.is_numeric():
        numbers = column.cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
        return _from_numbers(numbers, name, as_category) or _labels(column.filter(column == column))
    if not is_text(column):
        clock = None if as_category else clock_of(column)
        return domain_of(column, clock) if clock else _labels(column)
    if isinstance(dtype, pl.Enum):
        return Domain("labels", tuple(dtype.categories))
    return _from_text(column.cast(pl.String), as_category)


def _from_numbers(numbers: Floats, name: str, as_category: bool) -> Domain | str | None:
    """None for a category of numbers that are not integers."""
    if not len(numbers):
        raise empty_column(name)
    is_whole = are_whole(numbers)
    if as_category:
        return integer_states(numbers) if is_whole else None
    if is_whole and len(numbers) >= LEAST_IDENTIFIERS:
        span = np.ptp(numbers) + 1
        is_suspect = len(numbers) <= span and (span < 2 * len(numbers) or _ID_NAME.search(name))
        if is_suspect and len(np.unique(numbers)) == len(numbers):
            return "identifiers"
    return number_domain(numbers)


def _from_text(text: pl.Series, as_category: bool) -> Domain | str:
    text = text.drop_nulls()
    if not as_category:
        distinct = text.unique()
        # The share of cells that occur once is the chance that the next row brings a new label.
        unseen = int(text.is_unique().sum()) / len(text) if len(distinct) >= 5 else 0.0
        is_prose = len(distinct) >= 5 and distinct.str.count_matches(r"\s+").to_numpy().mean() >= 4
        if is_prose and unseen > 0.05:
            return "free text"
        if len(distinct) > MOST_LABELS or (
            len(distinct) >= LEAST_IDENTIFIERS and (unseen > 0.2 or len(distinct) > len(text) / 3)
        ):
            return "identifiers or free text"
    return _labels(text)


def _labels(column: pl.Series) -> Domain:
    """Spelled as the table reader spells a value when it looks for its label."""
    distinct = column.drop_nulls().unique()
    values = distinct.to_numpy() if distinct.dtype.is_float() else distinct.to_list()
    return Domain("labels", tuple(sorted(map(str, values))))


def lookalikes(domain: Domain) -> tuple[str, str] | None:
    """Two labels that differ only in letter case, width, padding or a full stop."""
    seen: dict[str, str] = {}
    for label in map(str, domain.states if domain.kind == "labels" else ()):
        first = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().strip().rstrip("."), label)
        if first != label:
            return first, label
    return None
