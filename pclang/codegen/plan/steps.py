"""The steps of a plan. They compute *nodes*: numbered values of a semiring, each assigned once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.records import Record, record


class Step(Record):
    __slots__ = ()

    def reads(self) -> Sequence[int]:
        return ()

    def writes(self) -> Sequence[int]:
        """A step that writes no node is there for its effect, and is never dropped."""
        return ()


ONE = -1
"""The position of the weight 1, which is the last of `Plan.weights`.

Steps hold positions rather than weights, so that the numbers can change without planning again.
"""


class Term(NamedTuple):
    """A weight times some nodes times some leaves."""

    weight: int
    nodes: tuple[int, ...]
    tables: tuple[int, ...] = ()
    """Leaves whose values are looked up."""


@record
class _OneResult(Step):
    target: int

    def writes(self) -> Sequence[int]:
        return (self.target,)


@record
class Sum(_OneResult):
    """A sum of weighted products."""

    terms: list[Term]

    def reads(self) -> Sequence[int]:
        return [node for term in self.terms for node in term.nodes]


@record
class Densities(_OneResult):
    """A product of leaves that need a formula. Their logarithms are added, so it costs one `exp`."""

    leaves: tuple[int, ...]
    """They may instead be all the coordinates of one `MultivariateNormal`."""
    hidden: int | None = None
    """One of that leaf's columns, to sum out even where it is observed."""


@record
class ConditionalMoments(Step):
    """The moments of some coordinates of a `MultivariateNormal`, given the row's cells.

    Their nodes hold plain numbers, whatever the semiring.
    """

    coordinates: tuple[int, ...]
    hidden: int | None
    """A column that counts as missing."""
    means: dict[int, int]
    """The node for each coordinate that is wanted."""
    variances: dict[int, int]
    """For the same coordinates, or for none."""

    def writes(self) -> Sequence[int]:
        return [*self.means.values(), *self.variances.values()]


@record
class ReadInput(_OneResult):
    """A weight, or a leaf's value, that the caller gives with the rows."""

    position: int


@record
class Reciprocal(_OneResult):
    source: int

    def reads(self) -> Sequence[int]:
        return (self.source,)


@record
class WeightedReciprocal(Reciprocal):
    """The reciprocal times the row's weight; 0 for a row that was given up, or that only fills the tile."""


@record
class _ManySources(Step):
    sources: Sequence[int]

    def reads(self) -> Sequence[int]:
        return self.sources


@record
class _ManyToOne(_ManySources):
    target: int

    def writes(self) -> Sequence[int]:
        return (self.target,)


@record
class _ManyToMany(_ManySources):
    targets: Sequence[int]

    def writes(self) -> Sequence[int]:
        return self.targets


@record
class Total(_ManyToOne):
    """A weighted sum that adds its terms even in a semiring that maximises."""

    weights: Sequence[int]


@record
class Matrix(_ManyToMany):
    """Weighted sums of the same sources, with a row of `weights` for each target."""

    weights: Ints


ONES = 8  # With only one place that holds 1, each update of its derivative would wait for the last.


Places = NDArray[np.int32]
"""Positions in a sweep's own memory: `ONES` that hold 1, the sweep's sources, and its sums."""


class SweepRun(NamedTuple):
    """Blocks of one shape. A *block* is a few sums of weight × left × right that share their rights."""

    first_place: int
    """The place of the first block's first sum. The other sums follow."""
    starts: NDArray[np.int32]
    """Block b has the rows `starts[b]:starts[b + 1]` of `operands` and `weights`."""
    operands: Places
    """In each row the right, and then one left for the whole block, or one for each sum."""
    weights: Floats
    """A column for each sum of a block."""


@dataclass(frozen=True, eq=False)
class SweepTerms:
    leaves: Ints
    """The circuit's nodes that are the sweep's sources."""
    runs: Sequence[SweepRun]
    nodes: NDArray[np.int32]
    """For each place, the sum of the circuit that it holds, or else 0. The last is the result."""

    @property
    def size(self) -> int:
        return len(self.nodes)

    def __str__(self) -> str:
        return f"{sum(run.weights.size for run in self.runs):,} in {len(self.runs):,} runs"


@record
class Sweep(_ManyToOne):
    """All the sums and products of a huge circuit, from its leaves to its root. A plan has one at most."""

    terms: SweepTerms


@record
class SweepBack(_ManyToMany):
    """The sweep's backward pass. Its sources are the derivative by the sweep's target, and that target."""

    terms: SweepTerms


@record
class Rescale(_ManyToOne):
    """The `target` is a factor that lifts the greatest source to about 1.

    The factor's logarithm is taken off the row's result at the end.
    """


@record
class Require(_ManySources):
    """Give up the rows where the one source is too small to divide by."""


@record
class WriteLog(_ManySources):
    """Write each source's logarithm to an output of its own."""


@record
class WriteParts(_ManySources):
    """Write each component of the one source, and then the log of what the row's cells have divided it by."""


@record
class WriteNans(Step):
    """For outputs that mean nothing, such as the mean of labels."""

    outputs: Sequence[int]


@record
class WriteShare(_ManySources):
    """Write the one source as a plain number."""

    output: int


@record
class Tally(Step):
    """Add each left × right, summed over the rows, to the totals from `first_total` on, block by block."""

    lefts: Sequence[int]
    rights: Sequence[int]
    block: tuple[int, int]
    first_total: int

    def reads(self) -> Sequence[int]:
        return [*self.lefts, *self.rights]


@record
class WriteSurprise(_ManySources):
    """Write log p(cell | others), from the root and the root with this column summed out."""

    column: int
    cells: Sequence[float] = ()
    """Each of these cells has a further source, which the rows with that cell use in place of the second."""


@record
class WritePosterior(_ManySources):
    """Write the probabilities of a column's `cells`.

    The first source is 1 / root. The others hold the probabilities, for a row in which the column is missing.
    """

    column: int
    cells: Floats
    first_output: int
    least_sure: tuple[float, float]
    """(a, b), where no underflow in plain doubles can matter to a probability above a / root + b."""
    sees_underflow: bool
    """Whether the CPU records every underflow, so that smaller ones can be trusted where it has none."""
    complemented: int | None = None
    """The position of a cell whose source holds one minus its probability."""


@record
class WriteMode(_ManySources):
    """Write a column's cell or, if it is missing, the one of `cells` whose source is greatest."""

    column: int
    cells: Floats


@record
class WriteMoment(_ManySources):
    """Write a moment of a column, which if missing is a mixture of leaves with the sources as shares.

    After those come three sources for each `MultivariateNormal`: its share, mean and variance.
    """

    column: int
    moment: Literal["mean", "variance"]
    means: Floats
    variances: Floats
    least_sure: float
    """In plain doubles, a moment nearer to 0 than this may lack a leaf whose share has underflowed."""
    is_recorded: bool = False
    """Whether a mean is rounded to one of the column's values."""


@record
class WriteCdf(_ManySources):
    """Write the probability of a column's cell or less, given the row's other cells.

    That column is a mixture of `leaves`. Each one's weight is the first source times one of the next.
    The coordinates of `MultivariateNormal`s come last, and each has two more sources: its mean and variance.
    """

    leaves: Ints
    column: int
    output: int


@record
class WriteQuantiles(WriteCdf):
    """Write the quantiles of that mixture, to the outputs from `output` on."""

    levels: Sequence[float]
    brackets: Floats
    """Levels × leaves × 2: bounds on each leaf's own quantile."""
    point_masses: Floats


@record
class Descend(_ManySources):
    """Walk down from the root, taking one term of each sum, and write the rows that the leaves complete.

    It takes the "best" term, or a random one by its share of the sum ("posterior") or its weight ("prior").
    """

    choice: Literal["best", "posterior", "prior"]
    values: Ints
    """The node that holds each circuit node's value, where a choice needs it; otherwise -1."""
    is_swept: bool = False
    """Whether the walk is over the terms of the plan's sweep. Then `values` is empty."""
