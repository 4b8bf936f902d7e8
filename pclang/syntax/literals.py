"""How names, strings and numbers are spelled, in both directions."""

import json
import math
import re
from contextlib import suppress

from pclang import limits
from pclang.diagnostics import Mistake

STATEMENT_KEYWORDS = ("var", "let", "param", "circuit", "deterministic", "structured", "import", "assert")
RESERVED = frozenset((*STATEMENT_KEYWORDS, "if", "else", "for", "in", "and", "or", "not", "true", "false"))

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"} | {sign: sign for sign in "\\/\"'`"}
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\"}


def read_number(text: str) -> int | float:
    if "." in text or "e" in text or "E" in text:
        number = float(text)
        if number < math.inf:
            return number
    elif len(text) <= limits.DIGITS:
        return int(text)
    raise Mistake("limit-exceeded", "this number is too large", help="infinity is written `inf`")


def read_numbers(text: str) -> tuple[int | float, ...] | None:
    """The items of `[1, 2.5, …]`, or None if it must be read token by token."""
    with suppress(ValueError, OverflowError):
        numbers = json.loads(text[:-1].rstrip().removesuffix(",") + "]")
        if len(numbers) > 1 and math.isfinite(max(numbers)) and math.isfinite(min(numbers)):
            return tuple(numbers)
    return None


def unquote(text: str) -> str:
    if "\\" not in text:
        return text[1:-1]
    # JSON spells a character past U+FFFF as two escapes, which this joins.
    units = _ESCAPE.sub(_unescape, text[1:-1]).encode("utf-16", "surrogatepass")
    try:
        return units.decode("utf-16")
    except UnicodeDecodeError:
        raise Mistake("syntax-error", "an escape here is half of a surrogate pair") from None


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) > 1:
        return chr(int(code[1:], 16))
    if code not in _ESCAPED:
        raise Mistake("syntax-error", f"`\\{code}` is not an escape", help="a backslash is written `\\\\`")
    return _ESCAPED[code]


def quote(text: str, mark: str = '"') -> str:
    """`text` as a string, on one line and with nothing invisible in it."""
    return mark + "".join("\\" + mark if char == mark else _escape(char) for char in text) + mark


def _escape(char: str) -> str:
    if char in _ESCAPES:
        return _ESCAPES[char]
    if char.isprintable():
        return char
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def spell_name(name: str) -> str:
    """A name as a file must write it: in backticks, unless it is a plain word."""
    return name if _PLAIN_NAME.fullmatch(name) and name not in RESERVED else quote(name, "`")


def spell_value(value: bool | int | float | str) -> str:
    """The shortest literal that reads back as the same bits."""
    if isinstance(value, str):
        return quote(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
