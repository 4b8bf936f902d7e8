"""Syntax errors in the user's words."""

import re

from pclang.diagnostics import Diagnostic, Note, Span, nearest, series
from pclang.syntax.lexer import Token
from pclang.syntax.literals import RESERVED, STATEMENT_KEYWORDS
from pclang.syntax.source import Source
from pclang.syntax.table import END
from pclang.syntax.tree import Syntax

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_VALUES = ("NAME", "QUOTED_NAME", "NUMBER", "STRING")
"""The terminals that are a whole operand."""
_DRAWN = "a variable is drawn where it is declared, as in `var X: real ~ Normal(mean=0, sd=1)`"
_IMPORT = 'write `import part = "file.pc"`, and then `part` for its circuit or `part.name` for a definition'
# For the signs and words that users bring from other languages.
_ADVICE_FOR = {
    "^": "a power is written `**`",
    "&": "write `and`",
    "||": "write `or`",
    "!": "write `not`",
    "~": _DRAWN,
    ";": "statements need no separator: remove the `;`",
    "\\": "line breaks are free, and need no `\\`",
    "?": "a choice is written `a if condition else b`",
    "//": "a comment starts with `#`",
    "/*": "a comment starts with `#`",
    ":=": "write `=`",
    "×": "write `*`",
    "·": "write `*`",
    "−": "write `-`",
    "≤": "write `<=`",
    "≥": "write `>=`",
    "“": 'strings take straight quotes: `"`',
    "def": "a function is written `let name(a, b) = …`",
    "smooth": "smoothness is always checked, and needs no claim",
    "decomposable": "decomposability is always checked, and needs no claim",
    "from": _IMPORT,
    **dict.fromkeys(["observe", "given"], "a condition follows the name, as in `circuit model | X = 1`"),
}


def unexpected(
    source: Source, before: list[Token], token: Token, accepted: set[str], *, cut_short: bool
) -> Diagnostic:
    """The error at `token`, which follows the statement's tokens `before`, where `accepted` could stand."""
    kind, word, _, _ = token
    if kind == "UNCLOSED":
        message = f"this {'name' if word[0] == '`' else 'string'} is not closed on its line"
        return Diagnostic("syntax-error", message, source.path, _span(source, token))
    if before and "let" in accepted:  # The parser may have closed the statement before it saw the fault.
        accepted = accepted | {"+"}
    opened = _open_brackets(before)
    notes = []
    if opened and (cut_short or word in _CLOSERS.values()) and "NAME" not in accepted:
        notes.append(Note(f"this `{opened[-1][1]}` is still open", _span(source, opened[-1])))
    message = f"expected {_expectation(accepted)}, found {_found(token)}"
    if word in _CLOSERS.values() and not opened:
        message = f"this `{word}` closes nothing"
    # What is missing at the end of a statement is missing there, however far away the next one is.
    span = _span(source, before[-1] if cut_short and before else token)
    if cut_short and before:
        message = f"expected {_expectation(accepted)} after this, found {_found(token)}"
    help = None if cut_short else _advice(source, before, token, accepted)
    if cut_short and before and before[0][1] == "import":
        help = _IMPORT
    return Diagnostic("syntax-error", message, source.path, span, notes=tuple(notes), help=help)


def _span(source: Source, token: Token) -> Span:
    return source.span(Syntax(token[2], token[3]))


def _open_brackets(tokens: list[Token]) -> list[Token]:
    opened = []
    for token in tokens:
        if token[0] != "NUMBERS" and token[1] in _CLOSERS:
            opened.append(token)
        elif token[1] in _CLOSERS.values():
            opened.pop()
    return opened


def _expectation(accepted: set[str]) -> str:
    if "NUMBER" in accepted:
        return "an expression"
    if "NAME" in accepted:
        return "a name"
    if "STRING" in accepted:
        return "a path in quotes"
    choices = ["an operator"] if accepted & {"*", "+", "<", "or"} else []
    signs = (*(() if choices else ("=", "~", "|", "in")), ",", ":", "else", ")", "]", "}")
    choices += [f"`{sign}`" for sign in signs if sign in accepted]
    if "let" in accepted:
        choices.append("the next statement" if choices else "a statement")
    elif "circuit" in accepted:
        choices.append("`circuit`")
    elif END in accepted:
        choices.append("nothing more")
    return series(choices, "or")


def _found(token: Token) -> str:
    kind, word, _, _ = token
    if kind == END:
        return "the end of the text"
    if kind in ("NUMBERS", "STRING"):
        return "a list" if kind == "NUMBERS" else "a string"
    if kind == "STRAY" and not word.isprintable():
        return f"the invisible character U+{ord(word):04X}"
    word = word.strip("`")
    return f"`{word if len(word) <= 40 else word[:40] + '…'}`"


def _mistaken_form(source: Source, before: list[Token], token: Token, accepted: set[str]) -> str | None:
    """For what other languages and everyday writing have, and this one does not."""
    kind, word, start, end = token
    words = [each[1] for each in before]
    if word == "if" and "NUMBER" in accepted:
        return _ADVICE_FOR["?"]
    if word == "for" and words[:1] == ["var"] and ":" not in words:
        return "an index is named as in `var X[i in range(3)]: bool ~ …`"
    if words[:1] == ["import"]:
        return _IMPORT
    if not words or word in RESERVED:
        return None
    around = source.text[start - 1 : start + 2]
    if re.fullmatch(r"\d,\d", around):
        return "a decimal number takes a point, as in `0.5`"
    if source.text.startswith("..", start - 1) or source.text.startswith("..", start):
        return "the integers from 1 to 6 are written `range(1, 7)`"
    if word == ".":
        return "only the name of an import takes a dot, as in `part.name`"
    if source.text.startswith("/*", start - 1):
        return _ADVICE_FOR["/*"]
    if words[0] == "assert" and word == "," and "let" in accepted:
        return "an `assert` takes no message: a comment above it can say why"
    if words[-1] == "%" and "NUMBER" in accepted:
        return "`%` is the remainder; a percentage is written as in `0.3`"
    if word == "~" and "NUMBER" in accepted:
        return _ADVICE_FOR["!"]
    if kind == "NAME" and source.text[end : end + 20].lstrip(" ").startswith("~"):
        return _ADVICE_FOR["~"]
    if words[-1] == "lambda":
        return _ADVICE_FOR["def"]
    if words[0] == "var" and ":" not in words and (kind == "NUMBERS" or (word == "," and "]" in accepted)):
        return "each index takes its own brackets, as in `var Pixel[8][8]: bool`"
    if words[0] == "var" and ":" not in words and word == "~":
        return "the domain comes before the draw, as in `var X: real ~ Normal(mean=0, sd=1)`"
    if words[0] == "param" and word == "~":
        return "a `param` has starting numbers, not a prior; a hidden draw is written `let name ~ …`"
    if kind == "NUMBER" and "NAME" in accepted:
        return "a name that starts with a digit goes in backticks"
    if words[0] in ("let", "param") and not {"=", "~"} & {*words} and kind != "STRAY" and word != ":=":
        functions = ", or `let name(a, b) = …` for a family of values" if words[0] == "let" else ""
        return f"write `{words[0]} name = …`{functions}"
    if word == ":" and "|" in words and ")" in accepted:
        return "a leaf's parameters are written `name=value`"
    if word == "|" and "let" in accepted and not source.text.startswith("||", start):
        if "circuit" in words:
            return "a circuit has one `|`, and commas between its conditions"
        if "~" in words:
            return "a draw depends on a variable by reading it, as in `Bernoulli(p=0.9 if Rain else 0.1)`"
        return (
            "`|` stands only in a leaf, a query or the `circuit`; nodes are mixed as in `0.3 * a + 0.7 * b`"
        )
    return None


def _advice(source: Source, before: list[Token], token: Token, accepted: set[str]) -> str | None:
    kind, word, start, end = token
    if advice := _mistaken_form(source, before, token, accepted):
        return advice
    if kind == "NUMBERS":
        return "each index takes its own brackets, as in `m[1][2]`" if "[" in accepted else None
    for habit, advice in _ADVICE_FOR.items():
        if word == habit or (not habit.isalpha() and source.text.startswith(habit, start)):
            return advice
    if before and before[-1][1] == word == "|":
        return _ADVICE_FOR["||"]
    if word in RESERVED and "NAME" in accepted and ("NUMBER" not in accepted or word in STATEMENT_KEYWORDS):
        return f"`{word}` is a keyword; to use it as a name, put it in backticks"
    starts_line = not before or source.position(before[-1][3])[0] < source.position(start)[0]
    if kind == "NAME" and "let" in accepted and starts_line:
        if close := nearest(word, STATEMENT_KEYWORDS):
            return f"did you mean `{close}`?"
        if before and not re.match(r" *[=:,]", source.text[end : end + 20]):
            return "is an operator such as `*`, or a keyword such as `let`, missing before this?"
        return "a statement starts with `var`, `let`, `param`, `circuit`, `import` or `assert`"
    if len(before) == 1 and before[0][1] == "circuit":
        return "the circuit needs a name, as in `circuit model = …`"
    if before and before[0][1] == "var" and ":" in accepted and "*" not in accepted:
        return "variables are declared as in `var X: real`; a name with spaces goes in backticks"
    if kind in _VALUES and "*" in accepted:
        return "is an operator such as `*`, or a comma, missing before this?"
    if word == ":" and "]" in accepted:
        return "there are no slices: write `[x[i] for i in range(a, b)]`"
    if word == "for" and before and before[0][1] == "assert" and "let" in accepted:
        return "to assert it for every item, write `assert all(condition for …)`"
    if word == "for" and ")" in accepted:
        return "put the comprehension in square brackets, or make it the only argument of a call"
    return None
