"""A table as the sums that a cluster's parameters are made from.

Each row becomes a vector of *features*. A cluster's statistics are a weighted sum of those vectors, and a
row's log-likelihood is linear in them. So both steps of EM are matrix products.

    dense    1 | z for each joint column | z z' for each pair | log f for each numeric column
    sparse   an indicator for each *state*: a label, or a piece of a numeric column (see `data.pieces`)

Here z is a cell in standard deviations from its column's centre, and f is the density of z within its piece.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from pclang.circuit.arrays import Bools, Floats, Ints, starts_of
from pclang.learning.data.coding import Coding
from pclang.learning.data.pieces import cut_into_pieces
from pclang.learning.data.resolution import recorded_domain
from pclang.learning.data.table import TrainingTable

MOST_JOINT = 100
"""The most columns under one multivariate leaf. Time grows with its square."""
LEAST_JOINT_VALUES = 9


def joint_candidates(table: TrainingTable) -> list[int]:
    """The columns of quantities that have enough cells, and enough different ones, to be part of a Normal."""
    found = []
    for column, variable in enumerate(table.variables):
        domain = variable.domain
        if domain.kind == "real" or (domain.is_quantity and variable.name not in table.typed):
            cells = table.cells[:: len(table.cells) // 20_000 + 1, column].astype(np.float64)
            seen = cells[~np.isnan(cells)]
            is_varied = len(np.unique(seen)) >= LEAST_JOINT_VALUES
            if is_varied and 4 * len(seen) >= len(cells) and not (domain.is_whole and abs(seen).max() > 1e15):
                found.append(column)
    return found


def with_continuous_counts(table: TrainingTable) -> TrainingTable:
    """A multivariate Normal is a density, so whole numbers under one are a `real` with the step 1."""
    variables, columns = list(table.variables), joint_candidates(table)
    for column in columns if len(columns) > 1 else ():
        if variables[column].domain.is_whole:
            cells = table.cells[:, column].astype(np.float64)
            variables[column] = replace(
                variables[column], domain=recorded_domain(cells[~np.isnan(cells)], 1.0)
            )
    return replace(table, variables=tuple(variables))


class FeatureLayout:
    """Where each column's features are."""

    def __init__(self, coding: Coding, rows: Ints) -> None:
        """Numeric columns are cut into the pieces that suit these rows."""
        self.coding, numerics = coding, list(coding.numerics.values())
        self.pieces = pieces = cut_into_pieces(coding, rows, is_fine=True)
        self.numeric = np.array(list(coding.numerics), dtype=np.int64)
        self.centers = np.array([n.center for n in numerics])
        self.units = np.array([n.scale * n.sd for n in numerics])
        self.steps = np.array([n.step for n in numerics]) / self.units
        self.limits = (np.array([n.limits for n in numerics]).reshape(-1, 2).T - self.centers) / self.units
        candidates = set(joint_candidates(coding.table))
        fit = [
            at
            for at, (column, n) in enumerate(coding.numerics.items())
            if n.domain.kind == "real" and (n.step or not len(n.atoms))
            and n.most_leak > 1e-6 and 1e-100 < n.scale * n.sd < 1e100  # Squares must keep their digits.
            and column in candidates
        ]  # fmt: skip
        self.joint = np.array(fit[:MOST_JOINT] if len(fit) > 1 else [], dtype=np.int64)
        """Positions in `numeric`."""
        self.joint_columns = self.numeric[self.joint]
        cells = coding.table.cells[np.ix_(rows[:: len(rows) // 20_000 + 1], self.joint_columns)]
        z = (cells - self.centers[self.joint]) / self.units[self.joint]
        self.spreads = np.maximum(np.ma.masked_invalid(z).std(axis=0).filled(1.0), 1e-3)
        """The sd of each joint column's z. It is not 1 where the column has atoms."""
        self.pairs = np.triu_indices(len(self.joint))
        self.first_pair = 1 + len(self.joint)
        self.first_alone = self.first_pair + len(self.pairs[0])
        self.width = self.first_alone + len(numerics)
        self.state_starts = starts_of(pieces.sizes)
        self.owners = np.repeat(np.arange(len(pieces.sizes)), pieces.sizes)
        self.is_piece = np.isin(self.owners, self.numeric)
        self.shares, self.scores, self.values = np.zeros((3, len(self.owners)))
        """Each state's share of its column. For a piece, also its Normal score and its mean z."""
        for column, size in enumerate(pieces.sizes.tolist()):
            own = self.states_of(column)
            counts = np.bincount(pieces.cells[rows, column], coding.table.weights[rows], size + 1)[:size]
            # Every piece was seen, but a label need not be.
            smoothed = counts + (1e-3 if column in coding.numerics else 0.5)
            self.shares[own] = shares = smoothed / smoothed.sum()
            if column in coding.numerics:
                at, means = coding.codes.axes[column], pieces.bins[column].means
                order = np.argsort(means, kind="stable")
                self.scores[own.start + order] = ndtri(np.cumsum(shares[order]) - shares[order] / 2)
                self.values[own] = (means - self.centers[at]) / self.units[at]

    def states_of(self, column: int) -> slice:
        return slice(*self.state_starts[column : column + 2].tolist())

    def by_column(self, numbers: Floats) -> Floats:
        """The totals of each column's states, which are the last axis."""
        return np.add.reduceat(numbers, self.state_starts[:-1], axis=-1)


@dataclass(frozen=True)
class Features:
    layout: FeatureLayout
    rows: Ints
    weights: Floats
    joint: Floats
    """z for each joint column; NaN where it is missing, and 0 where it is hidden."""
    dense: Floats
    sparse: csr_array

    @classmethod
    def of(cls, layout: FeatureLayout, rows: Ints, hidden: int | None = None) -> "Features":
        """The column `hidden` has no features, so no Normal may have it as a member."""
        coding, pieces, numeric = layout.coding, layout.pieces, layout.numeric
        codes = pieces.cells[rows].astype(np.int64)
        is_seen = (codes < pieces.sizes) & (np.arange(len(pieces.sizes)) != hidden)
        places = (codes + layout.state_starts[:-1])[is_seen]
        sparse = csr_array(
            (np.ones(len(places)), places, starts_of(is_seen.sum(axis=1))), (len(rows), len(layout.owners))
        )
        cells = coding.table.cells[np.ix_(rows, numeric)].astype(np.float64)
        with np.errstate(all="ignore"):
            z = np.where(numeric == hidden, 0.0, np.clip((cells - layout.centers) / layout.units, -1e4, 1e4))
        dense = np.ones((len(rows), layout.width))
        dense[:, 1 : layout.first_pair] = joint = np.nan_to_num(z[:, layout.joint])
        for at, start in enumerate(layout.first_pair + np.flatnonzero(layout.pairs[0] == layout.pairs[1])):
            dense[:, start : start + joint.shape[1] - at] = joint[:, at, None] * joint[:, at:]
        for at, column in enumerate(numeric.tolist()):
            logs = pieces.log_densities(column, rows) + np.log(layout.units[at])
            dense[:, layout.first_alone + at] = logs * is_seen[:, column]
        return cls(layout, rows, coding.table.weights[rows], z[:, layout.joint], dense, sparse)

    @cached_property
    def incomplete(self) -> Ints:
        """The rows that lack a joint column."""
        return np.flatnonzero(np.isnan(self.joint).any(axis=1))

    @property
    def is_observed(self) -> Bools:
        """Rows × columns."""
        codes = self.layout.coding.codes
        return np.asarray(codes.cells[self.rows] < codes.sizes)

    def log_jacobians(self) -> Floats:
        """For each row, what turns a log density of z into one in the columns' own units."""
        return np.asarray(self.is_observed[:, self.layout.numeric] @ -np.log(self.layout.units))
