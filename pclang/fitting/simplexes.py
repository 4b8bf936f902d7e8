"""Recognising a list of probabilities that is made of `param` entries, such as `[p, q, 1 - p - q]`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pclang.circuit import Expressions, operations

LinearTerms = tuple[tuple[int, float], ...]
"""Entries of `param`s, in rising order, each with its factor."""


class LinearForm(NamedTuple):
    constant: float
    terms: LinearTerms = ()

    def plus(self, other: "LinearForm", factor: float = 1.0) -> "LinearForm":
        terms = dict(self.terms)
        for entry, times in other.terms:
            terms[entry] = terms.get(entry, 0.0) + factor * times
        kept = sorted(term for term in terms.items() if term[1])
        return LinearForm(self.constant + factor * other.constant, tuple(kept))


class LinearForms(dict[int, LinearForm | None]):
    """Each expression as a linear function of entries, or None if it is not one."""

    def __init__(self, table: Expressions) -> None:
        self._table = table

    def __missing__(self, wanted: int) -> LinearForm | None:
        table, constant, terms, waiting = self._table, 0.0, dict[int, float](), {wanted: 1.0}
        while waiting:  # The latest first, so that each is met once.
            factor = waiting.pop(number := max(waiting))
            operation, operands = table.operation_of(number), table.operands_of(number)
            known = [
                table.values[each] if table.operation_of(each) is operations.CONSTANT else None
                for each in operands
            ]
            factors: Sequence[float] = ()
            if operation is operations.CONSTANT:
                constant += factor * table.values[number]
            elif operation is operations.ENTRY:
                terms[number] = factor
            elif operation in (operations.ADD, operations.SUBTRACT):
                factors = 1.0, 1.0 if operation is operations.ADD else -1.0
            elif operation is operations.MULTIPLY and known != [None, None]:
                factors = known[1] or 0.0, known[0] or 0.0
            elif operation is operations.DIVIDE and known[1]:
                factors = 1 / known[1], 0.0
            else:
                return self.setdefault(wanted, None)
            for operand, times in zip(operands, factors, strict=True):
                waiting[operand] = waiting.get(operand, 0.0) + factor * times
        return self.setdefault(
            wanted, LinearForm(constant, tuple(sorted(term for term in terms.items() if term[1])))
        )


class Simplex(NamedTuple):
    """Entries that share a fixed mass. Two lists of probabilities that have equal ones are tied."""

    terms: LinearTerms
    mass: float
    has_rest: bool
    """Whether what the entries leave of the mass is a probability too."""
    literals: float | None = None
    """For a list that `normalize` scales, the total of its fixed weights, which then are the rest."""


Item = tuple[int | None, float]
"""A probability as a multiple of one entry, or of the rest (None). The multiple of a fixed one is 0."""


def simplex_of(forms: Sequence[LinearForm | None], *, is_scaled: bool) -> tuple[Simplex, list[Item]] | None:
    """For weights that add up to 1 or, if `is_scaled`, that are divided by their total."""
    linear = [form for form in forms if form is not None]
    repeats: dict[int, float] = {}
    for form in filter(_is_multiple, linear):
        repeats[form.terms[0][0]] = repeats.get(form.terms[0][0], 0.0) + form.terms[0][1]
    if len(linear) < len(forms) or not repeats:
        return None
    fixed = math.fsum(form.constant for form in linear if not form.terms)
    items: list[Item] = []
    mass, rest = max(1 - fixed, 0.0), 0.0
    for form in linear:
        if _is_multiple(form):
            items.append(form.terms[0])
        elif not form.terms:
            items.append((None, form.constant / fixed if is_scaled and fixed else 0.0))
        else:
            part = -form.terms[0][1] / repeats.get(form.terms[0][0], math.inf)
            is_rest = len(form.terms) == len(repeats) and all(
                math.isclose(-times, part * repeats.get(entry, 0.0)) for entry, times in form.terms
            )
            if is_scaled or part <= 0 or not is_rest:
                return None
            items.append((None, part))
            mass, rest = form.constant / part, rest + part
    if rest and not math.isclose(rest, 1):
        return None
    terms = tuple(sorted((entry, _tidy(times)) for entry, times in repeats.items()))
    if is_scaled:
        return Simplex(terms, 1.0, fixed > 0, fixed), items
    return Simplex(terms, _tidy(mass), rest > 0), items


def _is_multiple(form: LinearForm) -> bool:
    return not form.constant and len(form.terms) == 1 and form.terms[0][1] > 0


def _tidy(number: float) -> float:
    """Without the rounding that would make equal simplexes differ."""
    return float(f"{number:.15g}")
