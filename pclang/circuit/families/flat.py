"""Densities made of flat pieces: `Uniform` and `Histogram`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints, starts_of
from pclang.circuit.families.base import Arguments, Family, Leaves
from pclang.circuit.families.estimation import Bins
from pclang.circuit.families.formula import Constants, Lanes, Math
from pclang.circuit.families.host import quiet
from pclang.circuit.families.lookup import last_at_most, running_totals, sum_between
from pclang.circuit.families.parameters import (
    HIGH,
    LOCATION,
    LOW,
    Parameter,
    adds_up,
    invalid_parameter,
    order_problem,
    probability_problems,
    spell,
)
from pclang.circuit.families.special.elementary import clip, log_add
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake


class Uniform(Family):
    """Constants: low, high, the log density, the last cell."""

    name = "Uniform"
    is_cheap = True
    parameters = (Parameter("low", allowed=LOCATION), Parameter("high", allowed=LOCATION))
    domain_kinds = ("real", "integer", "count")
    domain_words = "a `real`, `integer` or `count` variable"

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        low, high = self.pack(arguments)
        if low < 0 and domain.kind == "count":
            return [invalid_parameter("low", f"a count starts at 0, but `low` is {spell(low)}")]
        return [] if low < high else [order_problem(low, high)]

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        return (columns[0] < columns[1]) & ((columns[0] >= 0) | (domain.kind != "count"))

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        return [(float(numbers[0]), math.nextafter(numbers[1], -math.inf))]

    @quiet
    def prepare(self, leaves: Leaves) -> Leaves:
        low, high = leaves.columns(2)
        return Leaves.of_columns(leaves.domain, low, high, 0.0 - np.log(high - low), np.nextafter(high, low))

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        return m.where((x >= c[0]) & (x < c[1]), c[2], -math.inf)

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        width = m.minimum(high, c[1]) - m.maximum(low, c[0])
        log_mass = m.where(width < c[1] - c[0], m.minimum(m.log(width) + c[2], 0.0), 0.0)
        return m.where(width > 0.0, log_mass, -math.inf)

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        return m.minimum(c[0] + uniform * (c[1] - c[0]), c[3])

    @quiet
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        own_low, own_high = leaves.columns(2)
        low, high = np.maximum(low, own_low), np.minimum(high, own_high)
        width = np.where(low < high, high - low, np.nan)
        return low + width / 2, width * (width / 12)

    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        return leaves.columns(2)[0].copy(), 0.0 - self.entropy(leaves)

    def entropy(self, leaves: Leaves) -> Floats:
        low, high = leaves.columns(2)
        return np.asarray(np.log(high - low))


class _HistogramBins(NamedTuple):
    """A row for each leaf, after truncation. A bin that is cut away has no width and no mass."""

    edges: Floats
    log_density: Floats
    p: Floats


def edges_and_p(numbers: Any) -> tuple[Any, Any]:
    """The two lists among a histogram's parameters, which end with `low` and `high`."""
    size = (len(numbers) - 3) // 2
    return numbers[: size + 1], numbers[size + 1 : -2]


def _cut_bins(table: Floats, low: Any, high: Any) -> _HistogramBins:
    edges, p = (part.T for part in edges_and_p(table.T))
    kept = np.clip(edges, np.maximum(table[:, -2], low)[:, None], np.minimum(table[:, -1], high)[:, None])
    widths = np.diff(kept)
    log_density = np.where(widths > 0, np.log(p) - np.log(np.diff(edges)), -np.inf)
    log_p = log_density + np.log(widths)
    log_total = np.logaddexp.reduce(log_p, axis=1, keepdims=True)
    return _HistogramBins(kept, log_density - log_total, np.exp(log_p - log_total))


class _HistogramLayout(NamedTuple):
    """Where a histogram's tables start among its constants, which begin with the number of bins."""

    edges: Lanes
    log_densities: Lanes
    last_cells: Lanes
    p: Lanes
    totals: Lanes

    @classmethod
    def of(cls, size: Lanes) -> "_HistogramLayout":
        return cls(1.0, 2.0 + size, 2.0 + 2.0 * size, 2.0 + 3.0 * size, 2.0 + 4.0 * size)


class Histogram(Family):
    name = "Histogram"
    parameters = (Parameter("edges", is_list=True), Parameter("p", is_list=True), LOW, HIGH)
    roles = (None, "shares")
    domain_kinds = ("real",)
    domain_words = "a `real` variable"

    def unpack(self, numbers: Sequence[float]) -> dict[str, float | list[float]]:
        edges, p = edges_and_p([float(number) for number in numbers])
        bounds = zip((LOW, HIGH), numbers[-2:], strict=True)
        return {"edges": edges, "p": p} | {end.name: float(at) for end, at in bounds if at != end.default}

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        edges: Any = arguments["edges"]
        p: Any = arguments["p"]
        if found := self._edge_problems(edges):
            return found
        if len(p) != len(edges) - 1:
            message = (
                f"`p` needs one item for each bin, which makes {len(edges) - 1:,}, but it has {len(p):,}"
            )
            return [invalid_parameter("p", message, "there is one bin fewer than there are edges")]
        if (found := probability_problems(p)) or ("low" not in arguments and "high" not in arguments):
            return found
        numbers = self.pack(arguments)
        low, high = numbers[-2:]
        if not low < high:
            return [order_problem(low, high)]
        if self.support(domain, numbers):
            return []
        message = f"no bin has any mass from {spell(low)} to {spell(high)}"
        return [invalid_parameter("low" if "low" in arguments else "high", message)]

    def _edge_problems(self, edges: Sequence[float]) -> list[Mistake]:
        if len(edges) < 2:
            return [invalid_parameter("edges", "`edges` needs two numbers or more")]
        for edge in (edges[0], edges[-1]):
            if not LOCATION.holds(edge):
                message = f"each of `edges` must be {LOCATION.requirement(edge)}, but one is {spell(edge)}"
                return [invalid_parameter("edges", message)]
        for left, right in itertools.pairwise(edges):
            if not left < right:
                message = f"`edges` must rise, but {spell(right)} follows {spell(left)}"
                return [invalid_parameter("edges", message)]
        return []

    def valid_rows(self, domain: Domain, table: Floats) -> Bools:
        if table.shape[1] < 5 or table.shape[1] % 2 == 0:
            return np.zeros(len(table), dtype=np.bool_)
        edges, p = edges_and_p(table.T)
        kept = np.maximum(edges[:-1], table[:, -2]) < np.minimum(edges[1:], table[:, -1])
        rising = LOCATION.holds(edges).all(axis=0) & (edges[:-1] < edges[1:]).all(axis=0)
        return np.asarray(
            rising & (p >= 0).all(axis=0) & adds_up(p.sum(axis=0)) & (kept & (p > 0)).any(axis=0)
        )

    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        edges, p = edges_and_p(numbers)
        runs: list[tuple[float, float]] = []
        for (left, right), mass in zip(itertools.pairwise(edges), p, strict=True):
            left, right = max(left, numbers[-2]), min(right, numbers[-1])
            if mass > 0 and left < right:
                first = runs.pop()[0] if runs and runs[-1][1] == left else left
                runs.append((first, right))
        return [(float(first), math.nextafter(stop, -math.inf)) for first, stop in runs]

    def _bins(self, leaves: Leaves) -> Iterator[tuple[Ints, _HistogramBins]]:
        return ((chosen, _cut_bins(table, -np.inf, np.inf)) for chosen, table in leaves.tables())

    @quiet
    def prepare(self, leaves: Leaves) -> Leaves:
        sizes = (np.diff(leaves.starts) - 3) // 2
        starts = starts_of(5 * sizes + 3)
        numbers = np.empty(starts[-1])
        for chosen, (edges, log_density, p) in self._bins(leaves):
            last_cells = np.nextafter(edges[:, 1:], -np.inf)
            table = np.hstack([sizes[chosen, None], edges, log_density, last_cells, p, running_totals(p)])
            numbers[starts[chosen, None] + np.arange(table.shape[1])] = table
        return Leaves(leaves.domain, starts, numbers)

    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        size, at = c[0], _HistogramLayout.of(c[0])
        log_density = c[at.log_densities + last_at_most(m, c, at.edges, size, x)]
        return m.where((x >= c[1]) & (x < c[at.edges + size]), log_density, -math.inf)

    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        size, at = c[0], _HistogramLayout.of(c[0])
        bottom, top = c[1], c[at.edges + size]
        low, high = clip(m, low, bottom, top), clip(m, high, bottom, top)
        first, last = last_at_most(m, c, at.edges, size, low), last_at_most(m, c, at.edges, size, high)
        front = c[at.log_densities + first] + m.log(m.minimum(c[at.edges + first + 1.0], high) - low)
        back = c[at.log_densities + last] + m.log(high - c[at.edges + last])
        middle = m.log(sum_between(m, c, at.p, at.totals, first + 1.0, last))
        log_mass = m.where(first < last, m.call(log_add, m.call(log_add, front, back), middle), front)
        log_mass = m.where((low > bottom) | (high < top), m.minimum(log_mass, 0.0), 0.0)
        return m.where(low < high, log_mass, -math.inf)

    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        size, at = c[0], _HistogramLayout.of(c[0])
        chosen = last_at_most(m, c, at.totals, size, uniform)
        left, right = c[at.edges + chosen], c[at.edges + chosen + 1.0]
        share = (uniform - c[at.totals + chosen]) / c[at.p + chosen]
        return m.minimum(left + share * (right - left), c[at.last_cells + chosen])

    @quiet
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        mean, variance = np.empty((2, leaves.size))
        low, high = np.broadcast_to(low, leaves.size), np.broadcast_to(high, leaves.size)
        for chosen, table in leaves.tables():
            edges, _, p = _cut_bins(table, low[chosen], high[chosen])
            anchor, widths = edges[np.arange(len(p)), p.argmax(axis=1)], np.diff(edges)
            middles = edges[:, :-1] - anchor[:, None] + widths / 2
            shift = (p * middles).sum(axis=1)
            middles -= shift[:, None]
            mean[chosen] = anchor + shift
            variance[chosen] = (p * middles * middles + p * widths * widths / 12).sum(axis=1)
        return mean, variance

    @quiet
    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        mode, height = np.empty((2, leaves.size))
        for chosen, (edges, log_density, _) in self._bins(leaves):
            # A tie must not be decided by rounding.
            highest = log_density >= log_density.max(axis=1, keepdims=True) - 1e-12
            best = np.arange(len(chosen)), highest.argmax(axis=1)
            mode[chosen], height[chosen] = edges[best], log_density[best]
        return mode, height

    @quiet
    def entropy(self, leaves: Leaves) -> Floats:
        entropy = np.empty(leaves.size)
        for chosen, (_, log_density, p) in self._bins(leaves):
            entropy[chosen] = 0.0 - np.where(p > 0, p * log_density, 0.0).sum(axis=1)
        return entropy

    def bins(self, leaves: Leaves) -> Iterator[Bins]:
        for chosen, table in leaves.tables():
            edges, positions = edges_and_p(np.arange(table.shape[1]))
            lefts, rows = np.unique(table[:, edges[:-1]], axis=0, return_inverse=True)
            yield Bins(chosen, lefts, rows.ravel(), positions)

    def with_unseen(self, leaves: Leaves, counts: Floats) -> Floats:
        counts = counts.copy()
        for chosen, table in leaves.tables():
            edges, p = edges_and_p(table.T)
            kept = p * np.diff(np.clip(edges, table[:, -2], table[:, -1]), axis=0) / np.diff(edges, axis=0)
            at = leaves.starts[chosen] + edges_and_p(np.arange(table.shape[1]))[1][:, None]
            counts[at] += counts[at].sum(axis=0) * np.maximum(p - kept, 0.0) / kept.sum(axis=0)
        return counts
