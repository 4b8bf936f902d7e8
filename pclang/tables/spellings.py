"""How people write missing cells, truth values and labels."""

import math
import re
from collections.abc import Collection
from numbers import Real

import numpy as np

from pclang.circuit import Domain
from pclang.tables.names import tidy

# Case counts, since "none" and "Na" are words.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None", "\\N"}
)
TRUTH_WORDS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
_CODE = r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf)"
EXACT_INTEGERS = 2**53
"""Up to here float64 holds every integer."""
FORMULA = r"^'*[=+\-@\t\r]"
"""What a spreadsheet would run. Written to CSV it gets a `'` in front, and reading takes that off again."""
HARMLESS = r"^([+-]?[$£€¥]?[0-9.,:]*([eE][+-]?[0-9]+)?( ?[%$£€¥])?|[=@]|-+|-inf)$"
"""What starts like a formula, but is a number or a bare sign."""


def escape_formula(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) and not re.fullmatch(HARMLESS, text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and escape_formula(text[1:]) == text else text


def missing_codes(na: Collection[str]) -> list[float]:
    """The spellings of a missing cell that are numbers, such as -999."""
    return [float(code.replace(",", ".")) for code in na if re.fullmatch(_CODE, code.strip())]


def is_null(value: object) -> bool:
    """Whether `value` is one of the objects that stand for no value: None, NaN, pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")


class Labels:
    """Matches values to a domain's labels: by their text, never by position."""

    def __init__(self, domain: Domain, na: Collection[str] = ()) -> None:
        self._domain = domain
        self._na = na
        self._loose: dict[str, float] | None = None

    def cell(self, value: object) -> float:
        """The position of `value`; NaN if it is missing, and infinity if it is no label."""
        if is_null(value):
            return math.nan
        text = str(value)
        for spelling in (text, text.strip(), unescape_formula(text.strip())):
            if (position := self._domain.position(spelling)) is not None:
                return position
        if self._loose is None:
            self._loose = {}
            for position, label in enumerate(self._domain.states):
                key = _loosely(str(label))
                self._loose[key] = math.inf if key in self._loose else position
        if text.strip() in MISSING or text.strip() in self._na or self._is_code(text):
            return math.nan
        if isinstance(value, Real) and not isinstance(value, bool) and _loosely(text) not in self._loose:
            return self._by_number(value)
        return self._loose.get(_loosely(text), math.inf)

    def _is_code(self, text: str) -> bool:
        return bool(self._na and set(missing_codes([text])) & set(missing_codes(self._na)))

    def _by_number(self, value: object) -> float:
        """A table library has read labels such as "01" or "2.50" as numbers."""
        matches = [
            position
            for position, label in enumerate(map(str, self._domain.states))
            if re.fullmatch(r"[+-]?\d{1,15}(\.\d+)?", label) and float(label) == value
        ]
        return matches[0] if len(matches) == 1 else math.inf


def _loosely(label: str) -> str:
    """Undo what spreadsheets and table libraries do to a label: `TRUE` for `True`, `3.0` for `3`."""
    label = tidy(label)
    if label.lower() in TRUTH_WORDS[0]:
        return label.lower()
    return label[:-2] if re.fullmatch(r"-?\d+\.0", label) else label
