"""What sets one part of a circuit apart, in its columns' own words. It is read off a seeded sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pclang.circuit import Domain, Graph, Variable, clocks
from pclang.circuit.arrays import Floats
from pclang.codegen.plan import queries
from pclang.drawing.labels import shorten
from pclang.runtime.engine import Engine

SAMPLE_ROWS = 1000
_LEAST_STRENGTH = 0.2  # Far above what two such samples differ by through chance.


class Contrast(NamedTuple):
    strength: float
    """From 0 to 1: the largest difference in the share of a state, or of the values below some value."""
    words: str


def rows_through(circuit: Graph, choices: Mapping[int, int]) -> Floats:
    """Rows drawn with each of these sums held to one of its edges."""
    weights = circuit.weights.copy()
    for node, edge in choices.items():
        weights[circuit.edges(node)] = 0
        weights[edge] = 1
    held = replace(circuit, weights=weights, bindings=None, unnormalized=None)
    return Engine(held).query(queries.samples).run(np.empty((SAMPLE_ROWS, 0)))[0]


def contrasts(
    rows: Floats, others: Floats, variables: Sequence[Variable], columns: Iterable[int], most: int
) -> list[Contrast]:
    """The `most` columns in which `rows` differ plainly from `others`, the plainest first."""
    found = [_contrast(rows[:, column], others[:, column], variables[column]) for column in columns]
    return sorted(
        (each for each in found if each.strength >= _LEAST_STRENGTH), key=lambda each: -each.strength
    )[:most]


def is_ordered(domain: Domain) -> bool:
    return domain.kind not in ("bool", "labels") and not domain.is_code


def spell_cell(cell: float, domain: Domain, digits: int = 3) -> str:
    """The cell's value, short enough for a caption."""
    if domain.clock and domain.min <= cell <= domain.max:
        return clocks.spell(domain.clock, round(cell))
    if domain.kind in ("bool", "labels"):
        return str(domain.value(cell)).lower() if domain.kind == "bool" else str(domain.value(cell))
    return f"{cell:.0f}" if 10 ** (digits - 1) <= abs(cell) < 1e15 else f"{cell:.{digits}g}"


def _contrast(own: Floats, others: Floats, variable: Variable) -> Contrast:
    name, domain = shorten(variable.name), variable.domain
    values = np.union1d(own, others)
    shares, usual = (
        np.bincount(np.searchsorted(values, cells), minlength=len(values)) / len(cells)
        for cells in (own, others)
    )
    gains, commonest = shares - usual, int(shares.argmax())
    if is_ordered(domain):
        low, high = (spell_cell(cell, domain) for cell in np.quantile(own, [0.1, 0.9], method="nearest"))
        words = f"{name} = {low}" if low == high else f"{name} {low} to {high}"
        return Contrast(float(abs(np.cumsum(gains)).max()), words)
    gained, lost = int(gains.argmax()), int(gains.argmin())
    if shares[lost] < 0.02 and shares[commonest] < 0.9 and -gains[lost] > gains[gained]:
        return Contrast(float(-gains[lost]), f"{name} ≠ {shorten(spell_cell(values[lost], domain))}")
    share = f" ({shares[gained]:.0%})" if shares[gained] < 0.95 else ""
    return Contrast(float(gains[gained]), f"{name} = {shorten(spell_cell(values[gained], domain))}{share}")
