"""A comparison as plain text, Markdown or JSON."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pclang.comparison.verdict import ModelDifference
from pclang.diagnostics import printable
from pclang.syntax.literals import spell_value

_SHOWN_CELLS = 24
_SHOWN_VARIABLES = 20
_WIDEST = 100

_Quoter = Callable[[str], str]
"""Sets off the user's own words, so that they stay text."""
_Paragraph = tuple[str, Sequence[str], list[Sequence[str]]]
"""A sentence, and the header and rows of a table under it."""


def as_text(comparison: ModelDifference, old: str, new: str) -> str:
    blocks = []
    for sentence, header, rows in _sections(comparison, old, new, printable):
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows] if rows]
        blocks.append("\n".join([sentence, *lines]))
    return "\n\n".join(blocks) + "\n"


def as_markdown(comparison: ModelDifference, old: str, new: str) -> str:
    blocks = []
    for sentence, header, rows in _sections(comparison, old, new, _code_span):
        blocks.append(sentence)
        if rows:
            table = [header, ["---"] * len(header), *rows]
            blocks.append(
                "\n".join(
                    f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in row)} |" for row in table
                )
            )
    return "\n\n".join(blocks) + "\n"


def _code_span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if len(fence) > 1 else f"`{printable(text)}`"


def as_json(comparison: ModelDifference, old: str, new: str) -> str:
    """JSON has no infinity, so that is the string "inf" or "-inf"."""

    def plain(value: Any) -> Any:
        if hasattr(value, "_asdict") or isinstance(value, dict):
            return {
                key: plain(item)
                for key, item in (value if isinstance(value, dict) else value._asdict()).items()
            }
        if isinstance(value, tuple):
            return list(map(plain, value))
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain({"old": old, "new": new} | vars(comparison)), indent=2) + "\n"


def _sections(comparison: ModelDifference, old: str, new: str, code: _Quoter) -> Iterator[_Paragraph]:
    yield _headline(comparison, f"{code(old)} and {code(new)}"), (), []
    if changed := comparison.variables:
        rows: list[Sequence[str]] = [
            [code(name), *("absent" if domain is None else code(_short(domain)) for domain in domains)]
            for name, *domains in changed[:_SHOWN_VARIABLES]
        ]
        more = f" ({_SHOWN_VARIABLES} of {len(changed):,})" if len(changed) > _SHOWN_VARIABLES else ""
        yield f"Changed variables{more}:", ("variable", "old", "new"), rows
    if comparison.is_reordered:
        yield "The variables are declared in another order, so the columns of an array have moved.", (), []
    if comparison.kl is not None and comparison.verdict != "equal":
        yield _divergence(comparison), (), []
    if witness := comparison.witness:
        cells = [f"{name} = {spell_value(value)}" for name, value in witness.row.items()]
        more = f" and {len(cells) - _SHOWN_CELLS:,} more cells, which the JSON has" * (
            len(cells) > _SHOWN_CELLS
        )
        sentence = f"They differ at {code(', '.join(cells[:_SHOWN_CELLS]))}{more}:"
        yield sentence, ("", "old", "new"), [["log probability", *_apart(witness.old, witness.new)]]
    if comparison.marginals:
        rows = [[code(f"P({event})"), *_apart(*numbers)] for _, event, *numbers in comparison.marginals]
        yield "The marginals that moved most:", ("event", "old", "new"), rows
    if comparison.dependences:
        rows = [
            [" and ".join(map(code, names)) + " (estimated)" * (not is_exact), *_apart(before, after)]
            for names, before, after, is_exact in comparison.dependences
        ]
        yield (
            "The dependences that moved most, as mutual information in nats:",
            ("variables", "old", "new"),
            rows,
        )


def _headline(comparison: ModelDifference, files: str) -> str:
    threshold = comparison.threshold
    if comparison.verdict == "equal":
        return f"Equal: {files} are proved to be the same distribution."
    if comparison.verdict == "within threshold":
        return f"Within the threshold: {files} are at most {threshold:g} nats apart."
    if comparison.verdict == "different":
        return f"Different: {files} are not the same distribution."
    if threshold:
        return f"Undecided: the estimate for {files} is too near the threshold of {threshold:g} nats."
    return f"Undecided: no row was found on which {files} differ, and no proof that they are equal."


def _divergence(comparison: ModelDifference) -> str:
    kl, error = comparison.kl, comparison.standard_error
    shared = " over the shared variables" * any(None in change for change in comparison.variables)
    if kl == math.inf:
        return f"KL(old ‖ new){shared} is infinite: the new model rules out rows that the old one allows."
    how = "exact" if error is None else f"an estimate, with a standard error of {error:.2g}"
    limit = f" The threshold is {comparison.threshold:g}." if comparison.threshold else ""
    return f"KL(old ‖ new){shared} = {kl:.4g} nats ({how}).{limit}"


def _apart(old: float, new: float) -> tuple[str, str]:
    """With enough digits to show the difference."""
    digits = next((n for n in range(3, 16) if f"{old:.{n}g}" != f"{new:.{n}g}"), 16) + 1
    return f"{old:.{digits}g}", f"{new:.{digits}g}"


def _short(text: str) -> str:
    return text if len(text) <= _WIDEST else f"{text[:_WIDEST]}…"
