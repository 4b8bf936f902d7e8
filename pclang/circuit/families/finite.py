"""Families that list their probabilities: `Indicator`, `Bernoulli` and `Categorical`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pclang.circuit.arrays import Bools, Floats
from pclang.circuit.families.base import Arguments, Family, Leaves
from pclang.circuit.families.estimation import Bins, Moments
from pclang.circuit.families.formula import Constants, Lanes, Math
from pclang.circuit.families.host import quiet
from pclang.circuit.families.lookup import last_at_most, running_totals, sum_between
from pclang.circuit.families.parameters import (
    PROBABILITY,
    Parameter,
    adds_up,
    invalid_parameter,
    probability_problems,
    spell,
)
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake


class Indicator(Family):
    name = "Indicator"
    is_cheap = True
    parameters = (Parameter("value"),)
    domain_kinds = ("bool", "labels", "integers", "count", "integer", "real")
    domain_words = "a variable"

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        cell: Any = arguments["value"]
        if domain.kind in ("bool", "labels"):
            fits = 0 <= cell < len(domain.states) and cell % 1 == 0
        else:
            fits = domain.cell(cell) is not None
        if fits:
            return []
        return [
            Mistake("domain-mismatch", f"{spell(cell)} is not a value of this variable", parameter="value")
        ]

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        (cell,) = columns
        if domain.is_finite:
            return np.isin(cell, domain.cells)
        if domain.kind == "real":
            return np.isfinite(cell)
        return (cell % 1 == 0) & ((cell >= 0) | (domain.kind == "integer"))

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        return [(float(numbers[0]), float(numbers[0]))]

    def prepare(self, leaves: Leaves) -> Leaves:
        return leaves

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        return m.where(x == c[0], 0.0, -math.inf)

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        return m.where((low <= c[0]) & (c[0] < high), 0.0, -math.inf)

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        return c[0]

    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        inside = (low <= leaves.numbers) & (leaves.numbers < high)
        return np.where(inside, leaves.numbers, np.nan), np.where(inside, 0.0, np.nan)

    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        return leaves.numbers.copy(), np.zeros(leaves.size)

    def entropy(self, leaves: Leaves) -> Floats:
        return np.zeros(leaves.size)


class Listed(Family):
    """A family over a finite domain, known by its table of probabilities."""

    def table(self, leaves: Leaves) -> tuple[Floats, Floats]:
        """The domain's cells in rising order, and each leaf's row of probabilities for them."""
        cells = leaves.domain.cells
        order = np.argsort(cells)
        p = leaves.columns(len(cells)).T[:, order]
        return cells[order], p / p.sum(axis=1, keepdims=True)

    @quiet
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        cells, p = self.table(leaves)
        p = p * ((np.reshape(low, (-1, 1)) <= cells) & (cells < np.reshape(high, (-1, 1))))
        p /= p.sum(axis=1, keepdims=True)
        mode = cells[p.argmax(axis=1)]
        offsets = cells - mode[:, None]
        shift = (p * offsets).sum(axis=1)
        return mode + shift, (p * (offsets - shift[:, None]) ** 2).sum(axis=1)

    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        cells, p = self.table(leaves)
        return cells[p.argmax(axis=1)], np.log(p.max(axis=1))

    def entropy(self, leaves: Leaves) -> Floats:
        _, p = self.table(leaves)
        return np.asarray(0.0 - (p * np.log(np.where(p > 0, p, 1.0))).sum(axis=1))


class Bernoulli(Listed):
    """Constants: p, log P(false), log P(true)."""

    name = "Bernoulli"
    parameters = (Parameter("p", allowed=PROBABILITY),)
    roles = ("chance",)
    domain_kinds = ("bool",)
    domain_words = "a `bool` variable"

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        return [(float(numbers[0] == 1), float(numbers[0] > 0))]

    def table(self, leaves: Leaves) -> tuple[Floats, Floats]:
        return leaves.domain.cells, np.column_stack([1 - leaves.numbers, leaves.numbers])

    @quiet
    def prepare(self, leaves: Leaves) -> Leaves:
        p = leaves.numbers
        return Leaves.of_columns(leaves.domain, p, np.log1p(-p), np.log(p))

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        return m.where(x > 0.5, c[2], c[1])

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        has_false, has_true = (low <= 0.0) & (high > 0.0), (low <= 1.0) & (high > 1.0)
        return m.where(has_false, m.where(has_true, 0.0, c[1]), m.where(has_true, c[2], -math.inf))

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        return m.where(uniform < c[0], 1.0, 0.0)

    def trials(self, columns: Floats, moments: Moments) -> tuple[Floats, Floats]:
        return moments.first, moments.weight - moments.first


class Categorical(Listed):
    """Constants: the number of states; then tables of the sorted cells, log p, p and its running totals."""

    name = "Categorical"
    parameters = (Parameter("p", is_list=True),)
    roles = ("shares",)
    domain_kinds = ("bool", "labels", "integers")
    domain_words = "a variable with a finite domain"

    def unpack(self, numbers: Sequence[float]) -> dict[str, float | list[float]]:
        return {"p": [float(number) for number in numbers]}

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        p: Any = arguments["p"]
        if len(p) == len(domain.states):
            return probability_problems(p)
        message = (
            f"`p` needs one item for each state, which makes {len(domain.states):,}, but it has {len(p):,}"
        )
        hint = "list them in the domain's order, or write a map from state to probability"
        return [invalid_parameter("p", message, hint)]

    def valid_rows(self, domain: Domain, table: Floats) -> Bools:
        fits = table.shape[1] == len(domain.states)
        return np.asarray(fits & (table >= 0).all(axis=1) & adds_up(table.sum(axis=1)))

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        runs: list[tuple[float, float]] = []
        for cell in sorted(cell for cell, p in zip(domain.cells.tolist(), numbers, strict=True) if p > 0):
            first = runs.pop()[0] if runs and runs[-1][1] == cell - 1 else cell
            runs.append((first, cell))
        return runs

    @quiet
    def prepare(self, leaves: Leaves) -> Leaves:
        cells, p = self.table(leaves)
        size = np.full((leaves.size, 1), float(len(cells)))
        table = np.hstack([size, np.broadcast_to(cells, p.shape), np.log(p), p, running_totals(p)])
        return Leaves(leaves.domain, np.arange(leaves.size + 1) * table.shape[1], table.ravel())

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        size = c[0]
        # Consecutive cells, the usual case, need no search.
        consecutive = c[size] - c[1] < size
        searched = last_at_most(m, c, 1.0, m.where(consecutive, 1.0, size), x)
        offset = m.floor(m.minimum(m.maximum(x - c[1], 0.0), size - 1.0))
        return c[1.0 + size + m.where(consecutive, offset, searched)]

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        size = c[0]

        def cells_below(bound: Lanes) -> Lanes:
            position = last_at_most(m, c, 1.0, size, bound)
            return m.where(c[1.0 + position] < bound, position + 1.0, position)

        items = 1.0 + 2.0 * size
        return m.log(sum_between(m, c, items, items + size, cells_below(low), cells_below(high)))

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        return c[1.0 + last_at_most(m, c, 1.0 + 3.0 * c[0], c[0], uniform)]

    def bins(self, leaves: Leaves) -> Iterator[Bins]:
        cells, chosen = leaves.domain.cells, np.arange(leaves.size)
        yield Bins(chosen, np.sort(cells)[None], np.zeros_like(chosen), np.argsort(cells))
