"""Every column as a few disjoint *pieces*, for the methods that need finite columns.

A finite column's pieces are its states. A numeric column's are its atoms, and ranges that hold about equally
many rows. A range has a fixed distribution, made of flat *bins* that keep the mean of their rows. Light bins
fill the gaps between them, and two tails lie beyond, so that every value is possible.

*Fine* pieces are for circuits that need not be deterministic. They have more ranges, and a range has *heaps*
on top of its bins: single values that are far more common than the rest of their bin, as round prices are.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Builder
from pclang.circuit.arrays import Bools, Floats, Ints
from pclang.circuit.recording import Recording
from pclang.learning.data.coding import Coding, code_type
from pclang.learning.data.numeric import NumericColumn, leak_limit
from pclang.learning.leaves import LEAST_SD, add_flat, add_values
from pclang.learning.nodes import add_layer, leaves_of, rounded, rounded_probabilities

MOST_RANGES, MOST_FINE_RANGES = 16, 40
MOST_EXTRA_RANGES = 12
MOST_BINS = 256
UNSEEN = 0.25
"""A gap or a tail weighs as much as so many rows, or less in a table of under a thousand rows."""
LEAST_HEAP = 4
"""A value that fewer rows have is never a heap, so the circuit does not record it."""
_HEAP_EVIDENCE = 4.0  # In nats.


class _Heaps(NamedTuple):
    values: Floats
    weights: Floats
    pieces: Ints


class _ColumnBins(NamedTuple):
    """Bin i is `edges[i]` to `edges[i + 1]`. The first and the last are the tails."""

    edges: Floats
    weights: Floats
    pieces: Ints
    points: Floats
    """The atoms of a column without a step, which are no bins. They have the last pieces."""
    tail_scale: float
    heaps: _Heaps
    means: Floats
    """The mean of each piece's rows."""


@dataclass(frozen=True)
class ColumnPieces:
    coding: Coding
    cells: NDArray[Any]
    """The piece of each cell in the table. A missing cell has its column's size."""
    sizes: Ints
    most_smoothing: Floats
    """For each column, the rows' worth of `NumericColumn.most_leak`, counting its wild cells too."""
    bins: dict[int, _ColumnBins]

    def add(self, builder: Builder, column: int) -> Ints:
        """A node for each of the column's pieces."""
        domain = self.coding.table.variables[column].domain
        if column not in self.bins:
            return add_values(builder, column, domain, domain.cells)
        edges, weights, pieces, points, scale, heaps, _ = self.bins[column]
        variable, ends = np.array([column]), np.ceil(edges[[1, -2]]) if domain.is_whole else edges[[1, -2]]
        if domain.kind == "count":  # Its lower tail is a bin from 0.
            p = rounded_probabilities(np.array([1 / (1 + max(scale, 1.0))]))
            first = add_flat(builder, column, domain, np.zeros(1), ends[:1]) if ends[0] else variable[:0]
            last = leaves_of(builder, "Geometric", variable, p=p, start=ends[1])
            weights, pieces = weights[1 - len(first) :], pieces[1 - len(first) :]
        else:
            first = leaves_of(builder, "StudentT", variable, df=3, loc=ends[0], scale=scale, high=ends[0])
            last = leaves_of(builder, "StudentT", variable, df=3, loc=ends[1], scale=scale, low=ends[1])
        low, high = edges[1:-2], edges[2:-1]
        is_single = (high - low == 1) & domain.is_whole
        inner = np.empty(len(low), dtype=np.int64)
        inner[is_single] = add_values(builder, column, domain, np.ceil(low[is_single]) + 0.0)
        inner[~is_single] = add_flat(builder, column, domain, low[~is_single], high[~is_single])
        nodes = np.concatenate([first, inner, last, add_values(builder, column, domain, heaps.values)])
        weights, pieces = np.append(weights, heaps.weights), np.append(pieces, heaps.pieces)
        members = [pieces == piece for piece in range(self.sizes[column] - len(points))]
        ranges = [add_layer(builder, nodes[each], weights[None, each]) for each in members]
        return np.concatenate([*ranges, add_values(builder, column, domain, points)])

    def log_densities(self, column: int, rows: Ints) -> Floats:
        """Each cell's log density within its piece, leaving its own row out of the bins. 0 for a gap."""
        edges, weights, pieces, points, scale, heaps, _ = self.bins[column]
        table, step = self.coding.table, self.coding.numerics[column].step
        cells, own = table.cells[rows, column].astype(np.float64), rows < table.training_rows
        found = np.searchsorted(edges[1:-1], cells, "right")
        widths = np.diff(edges)[found]
        is_tail = np.isinf(widths)
        with np.errstate(over="ignore"):
            distances = np.abs(cells[is_tail] - np.clip(cells[is_tail], edges[1], edges[-2])) / scale
        logs = np.log(np.maximum(weights[found] - own, weights[found] / 4) / np.where(is_tail, scale, widths))
        logs[is_tail] += np.log(4 / np.pi / np.sqrt(3)) - 2 * np.log1p(np.minimum(distances, 1e100) ** 2 / 3)
        if (is_heap := np.isin(cells, heaps.values)).any():
            heaped = heaps.weights[heaps.values.searchsorted(cells[is_heap])] / step
            logs[is_heap] = np.logaddexp(logs[is_heap], np.log(heaped))
        by_piece = np.bincount(np.append(pieces, heaps.pieces), np.append(weights, heaps.weights))
        totals = by_piece[pieces[found]]
        logs -= np.log(np.maximum(totals - own, totals / 4))
        return np.where(np.isnan(cells) | np.isin(cells, points), 0.0, logs)


def cut_into_pieces(coding: Coding, rows: Ints, is_fine: bool = False) -> ColumnPieces:
    """The pieces that suit these rows."""
    table, sizes = coding.table, coding.codes.sizes.copy()
    most_leaks, bins, found = np.full(len(sizes), np.inf), {}, {}
    for column, numeric in coding.numerics.items():
        values = table.cells[:, column].astype(np.float64)
        is_present = ~np.isnan(values)
        known = rows[is_present[rows]] if is_present[rows].any() else np.flatnonzero(is_present)
        bins[column] = each = _cut_numbers(numeric, values[known], table.weights[known], is_fine)
        most_leaks[column] = leak_limit(values[known]) if numeric.domain.is_quantity else np.inf
        sizes[column] = each.pieces.max() + 1 + len(each.points)
        found[column] = each.pieces[np.searchsorted(each.edges[1:-1], values, "right")]
        for piece, point in enumerate(each.points, sizes[column] - len(each.points)):
            found[column][values == point] = piece
        found[column][~is_present] = sizes[column]
    cells = coding.codes.cells.astype(code_type(sizes), copy=bool(found))
    for column, pieces in found.items():
        cells[:, column] = pieces
    return ColumnPieces(coding, cells, sizes, most_leaks * len(rows), bins)


def _cut_numbers(numeric: NumericColumn, cells: Floats, row_weights: Floats, is_fine: bool) -> _ColumnBins:
    points = numeric.atoms[:0] if numeric.step else numeric.atoms
    if not (is_point := np.isin(cells, points)).all():
        cells, row_weights = cells[~is_point], row_weights[~is_point]
    values, numbers = np.unique(cells, return_inverse=True)
    counts = np.bincount(numbers, row_weights).astype(np.float64)
    is_atom = np.isin(values, numeric.atoms) & bool(numeric.step)
    spread = max(numeric.scale * numeric.sd, LEAST_SD)

    pieces = np.zeros(len(values), dtype=np.int64)
    pieces[~is_atom] = _ranges(values[~is_atom], counts[~is_atom], is_fine)
    pieces[is_atom] = pieces[~is_atom].max(initial=-1) + 1 + np.arange(is_atom.sum())
    bins = np.clip(1.5 * np.sqrt(len(cells)), 1, MOST_BINS)
    levels = np.floor((np.cumsum(counts) - counts) * bins / counts.sum() + 1e-9)
    firsts = np.flatnonzero(np.append(True, (np.diff(pieces) != 0) | (np.diff(levels) != 0)))
    lows, highs = _ends(numeric, values, firsts, is_atom[firsts])
    piece_means = np.bincount(pieces, counts / np.bincount(pieces, counts)[pieces] * values)
    heaped = np.zeros(len(values))
    if is_fine and numeric.step:
        heaped = _heaped(counts, firsts, (highs - lows) / numeric.step)
    counts, is_heap = counts - heaped, heaped > 0
    weights = np.add.reduceat(counts, firsts)
    means = (
        lows
        + np.add.reduceat((values - np.repeat(lows, np.diff([*firsts, len(values)]))) * counts, firsts)
        / weights
    )

    # Each bin is two flat halves that meet near its mean, weighed so as to have that mean.
    middles = _snapped(numeric, means, highs - lows)
    is_skewed = (
        np.abs(means - (lows / 2 + highs / 2)) * weights > 2e-4 * np.abs(means - numeric.center) @ weights
    )
    is_skewed |= np.abs(means - (lows / 2 + highs / 2)) > 0.02 * np.abs(means)
    is_skewed &= (lows < middles) & (middles < highs)
    upper = np.where(is_skewed, np.clip((2 * means - lows - middles) / (highs - lows), 1e-9, 1 - 1e-9), 0.0)
    middles = np.where(is_skewed, middles, highs)

    # A gap takes the piece of a neighbour that is no atom, if it can. The wider it is, the less it weighs.
    unseen = UNSEEN * min(1.0, counts.sum() / 1000)
    gaps = np.append(lows[1:] - highs[:-1], 0.0)
    room = np.maximum(
        np.minimum(highs - lows, np.append((highs - lows)[1:], np.inf)), numeric.scale * numeric.least_sd
    )
    gap_weights = unseen / max(int(np.count_nonzero(gaps)), 1) / np.clip(gaps / (10 * room), 1, 1e50) ** 2
    own = pieces[firsts]
    gap_pieces = np.where(is_atom[firsts], np.append(own[1:], own[-1]), own)
    starts = np.column_stack([lows, middles, highs]).ravel()
    is_kept = np.append(np.diff(starts) > 0, False)
    all_weights = np.column_stack([weights * (1 - upper), weights * upper, gap_weights]).ravel()[is_kept]
    all_pieces = np.column_stack([own, own, gap_pieces]).ravel()[is_kept]
    scale = float(rounded(np.array([spread]))[0])
    tails = unseen * np.minimum(weights[[0, -1]] / 20, 1) * min(1.0, numeric.most_leak * counts.sum())
    return _ColumnBins(
        np.concatenate([[-np.inf], starts[is_kept], [highs[-1], np.inf]]),
        np.concatenate([tails[:1], all_weights, tails[1:]]),
        np.concatenate([own[:1], all_pieces, own[-1:]]),
        points,
        scale,
        _Heaps(values[is_heap] + 0.0, heaped[is_heap], pieces[is_heap]),
        np.append(piece_means, points),
    )


def _heaped(counts: Floats, firsts: Ints, steps: Floats) -> Floats:
    """For each value that is a heap, its rows beyond those of the other values in its bin of `steps`."""
    bins = np.repeat(np.arange(len(firsts)), np.diff([*firsts, len(counts)]))
    others = np.maximum(np.add.reduceat(counts, firsts)[bins] - counts, 0.5)
    usual = others / np.maximum(np.round(steps[bins] - 1, 3), 1e-9)
    evidence = np.round(counts * np.log(counts / usual) - (counts - usual), 6)  # Against a Poisson.
    evidence *= (counts >= LEAST_HEAP) & (counts > usual)
    least = max(np.sort(evidence)[-MOST_BINS - 1 :][0] * (len(counts) > MOST_BINS), _HEAP_EVIDENCE)
    return np.where(evidence > least, counts - usual, 0.0)


def _ranges(values: Floats, counts: Floats, is_fine: bool) -> Ints:
    """The range of each sorted value: by equal counts, and then cut again where one spans two groups."""
    if not len(values):
        return np.zeros(0, dtype=np.int64)
    total = counts.sum()
    wanted = min(0.7 * total**0.5, MOST_FINE_RANGES) if is_fine else min(total ** (1 / 3), MOST_RANGES)
    ranges = max(int(wanted + 1e-9), 2)
    labels = np.floor((np.cumsum(counts) - counts / 2) * ranges / total + 1e-9)
    is_first: Bools = np.append(True, np.diff(labels) > 0) | (len(values) <= ranges)
    # A gap is wide if it is many times the span of the values on one side of it.
    side = max(len(values) // 50, 5)
    padded = np.pad(values, side, constant_values=np.nan)
    spans = np.fmin(values[:-1] - padded[: len(values) - 1], padded[2 * side + 1 :] - values[1:])
    # Evenly recorded values often tie. Without the rounding, the column's unit would decide such a tie.
    widths = np.minimum(np.nan_to_num(np.diff(values) / np.maximum(spans, 1e-300)), 1e100).round(3)
    widest = np.argsort(-widths, kind="stable")[:MOST_EXTRA_RANGES]
    is_first[1 + widest[widths[widest] > 2]] = True
    return np.cumsum(is_first) - 1


def _ends(numeric: NumericColumn, values: Floats, firsts: Ints, is_atom: Bools) -> tuple[Floats, Floats]:
    """Neighbouring bins meet halfway, unless the gap between them is far wider than they are."""
    least, most = values[firsts], values[np.append(firsts[1:], len(values)) - 1]
    half = numeric.step / 2
    reach = np.maximum(most - least, np.minimum(2 * numeric.scale * numeric.least_sd, np.abs(least) / 2))
    reach = np.where(is_atom, 0.0, np.maximum(reach, np.maximum(1e-9 * np.abs(least), LEAST_SD)))
    gaps = least[1:] - most[:-1] - 2 * half
    meets = gaps <= reach[:-1] + reach[1:]
    meeting = most[:-1] + half + gaps * (reach[:-1] / np.maximum(reach[:-1] + reach[1:], LEAST_SD))
    margin = reach / np.diff([*firsts, len(values)])  # About the gap between the bin's own values.
    lows, highs = least - half - margin, most + half + margin
    lows[1:], highs[:-1] = np.where(meets, meeting, lows[1:]), np.where(meets, meeting, highs[:-1])
    bottom = 0.0 if numeric.domain.kind == "count" else numeric.domain.min
    lows, highs = np.maximum(lows, bottom - half), np.minimum(highs, numeric.domain.max + half)
    widths = np.minimum(highs - lows, np.abs(most) + (most == 0))
    digits = np.minimum(
        np.minimum(widths, np.append(widths[1:], np.inf)), np.append(np.abs(gaps), np.inf) + half
    )
    lows, highs = _snapped(numeric, lows, np.append(widths[0], digits[:-1])), _snapped(numeric, highs, digits)
    # Whatever the rounding did, a bin holds its own values and none of the next bin's.
    highs = np.minimum(np.maximum(highs, np.nextafter(most, np.inf)), np.append(least[1:], np.inf))
    return np.maximum(np.minimum(lows, least), np.append(-np.inf, highs[:-1])), highs


def _snapped(numeric: NumericColumn, edges: Floats, widths: Floats) -> Floats:
    """Edges that lie halfway between two recorded values, or else have few digits."""
    if numeric.step:
        return np.asarray(Recording.of(numeric.step).edge(edges))
    return rounded(edges, np.maximum(widths, 1e-11 * np.abs(edges)))
