"""The statistics of leaves that EM has no formula for. Cells and weights are rows × leaves."""

from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Floats
from pclang.circuit.families import Leaves
from pclang.circuit.families.host import draw, quiet
from pclang.circuit.families.slopes import log_density_slopes
from pclang.fitting.layout import LeafBatch

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(48)
_NEGLIGIBLE = 1e-14  # Of a leaf's weight.


class LeafScores(NamedTuple):
    """Totals over rows, for each leaf, weighted by its share. g is the gradient of its log density."""

    weight: Floats
    log_density: Floats
    first: Floats
    """Parameters × leaves, of g."""
    second: Floats
    """Parameters × parameters × leaves, of g's outer product."""

    def plus(self, other: "LeafScores") -> "LeafScores":
        return LeafScores(*map(np.add, self, other))


@quiet
def scores_of(batch: LeafBatch, leaves: Leaves, cells: Floats, weights: Floats) -> LeafScores:
    """A missing cell must have the weight 0."""
    totals = weights.sum(axis=0)
    owners, rows = np.nonzero(_NEGLIGIBLE * totals[:, None] < weights.T)  # In a mixture, most are not.
    x, shares = cells[rows, owners], weights[rows, owners]
    # A copy of the leaves for each parameter makes one call of the formulas, which have many small steps.
    count = len(batch.fitted)
    copies = leaves.select(np.tile(np.arange(leaves.size), count))
    copied_owners = (owners + leaves.size * np.arange(count)[:, None]).ravel()
    found = log_density_slopes(
        batch.family, copies, np.repeat(batch.fitted, leaves.size), np.tile(x, count), copied_owners
    )
    logs, slopes = np.reshape(found, (2, count, len(x)))

    def total(numbers: Floats) -> Floats:
        return np.bincount(owners, shares * numbers, leaves.size).astype(np.float64)

    first = np.zeros(batch.table.shape)
    second = np.zeros((len(first), *first.shape))
    for at, own in zip(batch.fitted, slopes, strict=True):
        first[at], second[at, list(batch.fitted)] = total(own), [total(own * others) for others in slopes]
    return LeafScores(totals, total(logs[0]), first, second)


def own_information(batch: LeafBatch, leaves: Leaves) -> Floats:
    """Each leaf's Fisher information, roughly: the expected `LeafScores.second` of one of its own draws."""
    cells = draw(batch.family, leaves, (1 + _NODES) / 2)
    return scores_of(batch, leaves, cells, np.broadcast_to(_NODE_WEIGHTS[:, None] / 2, cells.shape)).second


def bin_edges(batch: LeafBatch, leaves: Leaves) -> Floats:
    """Edges × leaves for a `Sketch`: each leaf's own quantiles, which all parts of the rows agree on."""
    edges = draw(batch.family, leaves, (1 + _NODES[::2]) / 2)
    return edges if batch.domain.kind == "real" else np.vstack([edges - 0.5, edges[-1] + 0.5])


class Sketch(NamedTuple):
    """The moments of the cells that each leaf has a share in, bin by bin. It adds up exactly over rows."""

    origins: Floats
    """Bins × leaves: an edge of each bin."""
    sums: Floats
    """3 × bins × leaves, of the weight times 1, the cell's offset from the origin, and its square."""
    least: Floats
    most: Floats
    """Bins × leaves: the extremes of the cells."""

    @classmethod
    @quiet
    def of(cls, edges: Floats, cells: Floats, weights: Floats) -> "Sketch":
        origins, is_used = np.vstack([edges[:1], edges]), weights > 0
        bins = np.zeros(cells.shape, dtype=np.uint8)
        for edge in edges:
            bins += cells >= edge
        places = (bins.astype(np.int64) * cells.shape[1] + np.arange(cells.shape[1]))[is_used]
        x, shares = cells[is_used], weights[is_used]
        offsets = x - origins.ravel()[places]
        sums = [
            np.bincount(places, part, origins.size)
            for part in (shares, shares * offsets, shares * offsets**2)
        ]
        least, most = np.full(origins.size, np.inf), np.full(origins.size, -np.inf)
        np.minimum.at(least, places, x)
        np.maximum.at(most, places, x)
        shape = origins.shape
        return cls(
            origins,
            np.array(sums, dtype=np.float64).reshape(3, *shape),
            least.reshape(shape),
            most.reshape(shape),
        )

    def plus(self, other: "Sketch") -> "Sketch":
        extremes = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        return Sketch(self.origins, self.sums + other.sums, *extremes)

    @quiet
    def points(self) -> tuple[Floats, Floats]:
        """Two weighted cells for each bin, which have its mean and variance and lie among its own cells."""
        weight, first, second = self.sums
        mean = np.clip(self.origins + first / weight, self.least, self.most)
        variance = np.maximum(second / weight - (first / weight) ** 2, 0.0)
        below = np.minimum(np.fmax(np.sqrt(variance), variance / (self.most - mean)), mean - self.least)
        above = np.fmin(variance / below, self.most - mean)
        upper_share = np.nan_to_num(below / (below + above))
        cells = np.clip([mean - below, mean + above], self.least, self.most)
        weights = weight * np.array([1 - upper_share, upper_share])
        return np.concatenate(np.where(weights > 0, cells, np.nan)), np.concatenate(weights)
