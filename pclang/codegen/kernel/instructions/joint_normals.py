"""`MultivariateNormal` leaves: their density, their variables' conditional moments, and draws from them.

All three work on *scores*, the cells measured in standard deviations from the mean. Rows with every cell
observed need only one triangular matrix product. Otherwise each row gets its own copy of the correlation
matrix, with its scores as a last row, and Gaussian elimination takes out the variables that it has observed.
What is left in the other variables' places is their conditional covariance, and minus their conditional mean.
A density with few gaps takes the shortcut in `few_gaps`.

An instruction's operands are the size d, its work space, the leaf's constants, and the line of each cell:

    constants   [log of 1/sqrt(det), (mean / 2, 2 / sd, sd, log height) × d, whitening, correlations]
    work space  [a line for each entry of the (d + 1)-row matrix, a line for each entry of one column]

Every matrix is stored as its lower triangle, row by row.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Literal

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families.multivariate import LEAST_EIGENVALUE
from pclang.circuit.families.special.elementary import LOG_SQRT_2PI
from pclang.circuit.families.special.normal import normal_quantile
from pclang.circuit.joint_leaves import joint_normal
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Strip
from pclang.codegen.kernel.instructions import few_gaps
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.few_gaps import triangle
from pclang.codegen.kernel.instructions.randomness import uniform
from pclang.codegen.kernel.layout import Line
from pclang.codegen.llvm.values import F64, I32, I64, Value
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.steps import ConditionalMoments, Densities

_HALF_MEAN, _STEEPNESS, _SD, _LOG_HEIGHT = range(4)
_LARGEST_SCORE = 1e200  # Its square is already infinite, and sums of such scores are not.


def _constants(coordinates: Sequence[int], plan: Plan) -> Floats:
    joint = joint_normal(plan.leaves.circuit, coordinates)
    sds, correlations, lower = joint.sds, joint.correlations, np.tril_indices(len(coordinates))
    factor = np.linalg.cholesky(correlations)
    heights = -np.log(sds) - LOG_SQRT_2PI - plan.leaves.scales[joint.variables]
    return np.concatenate([
        [-np.log(np.diag(factor)).sum()],
        np.column_stack([joint.mean / 2, 2 / sds, sds, heights]).ravel(),
        np.linalg.inv(factor)[lower] / math.sqrt(2),
        correlations[lower],
    ])  # fmt: skip


class JointNormalAssembler:
    """Assembles the three instructions. They share one work space, and each leaf's constants."""

    def __init__(self, assembler: Assembler, columns: ColumnLayout) -> None:
        self._assembler, self._columns = assembler, columns
        self._pooled: dict[tuple[int, ...], int] = {}
        self._precisions: dict[tuple[int, ...], int] = {}
        self._largest = max(map(len, assembler.leaves.joints), default=0)
        self._buffer: int | None = None

    def forget_buffer(self) -> None:
        """Later steps get a work space of their own."""
        self._buffer = None

    @property
    def _gaps(self) -> int:
        """A line of missing cells, which stands in for a hidden column's. The work space follows it."""
        if self._buffer is None:
            lines = 1 + (self._largest + 1) * (self._largest + 4) // 2
            self._buffer = self._assembler.reserve(lines * self._assembler.tile.line)
        return self._buffer

    def _cells(self, coordinates: Sequence[int], hidden: int | None) -> Ints:
        columns = self._assembler.leaves.columns[list(coordinates)]
        if hidden is not None:
            self._copy(None, self._gaps)
        return np.where(columns == hidden, self._gaps, self._columns.cells[columns])

    def _copy(self, source: int | None, target: int) -> None:
        self._assembler.start(_emit_copy, source is not None)
        self._assembler.words(source or 0, target)

    def _operands(self, coordinates: Sequence[int], cells: Iterable[int]) -> None:
        assembler, key = self._assembler, tuple(coordinates)
        if key not in self._pooled:
            self._pooled[key] = assembler.section(partial(_constants, key))
        assembler.words(len(key), self._gaps + assembler.tile.line, self._pooled[key], *cells)

    def add_log_density(self, step: Densities) -> None:
        """Add the leaf's log density to the LOGS line."""
        leaves, cells = self._assembler.leaves, self._cells(step.leaves, step.hidden)
        gap_value = "peak" if leaves.is_maximized[leaves.columns[step.leaves[0]]] else "one"
        complete = self._columns.complete and step.hidden is None
        precisions = 0 if complete else self._pooled_precisions(step.leaves)
        self._assembler.start(_emit_density, gap_value, complete, bool(precisions))
        self._operands(step.leaves, cells)
        if precisions:
            self._assembler.words(precisions, self._few_gaps_work)

    def _pooled_precisions(self, coordinates: tuple[int, ...]) -> int:
        """The offset of the leaf's precisions, or 0 where `few_gaps` would not pay or would lose digits."""
        assembler, section = self._assembler, partial(few_gaps.precisions, coordinates)
        if coordinates not in self._precisions:
            is_large = assembler.tile.lanes >= 4 and len(coordinates) >= few_gaps.LEAST_SIZE
            is_used = is_large and section(assembler.plan) is not None
            self._precisions[coordinates] = assembler.section(section) if is_used else 0
        return self._precisions[coordinates]

    @cached_property
    def _few_gaps_work(self) -> int:
        return self._assembler.reserve(few_gaps.work_size(self._assembler.tile, self._largest))

    def assemble_moments(self, step: ConditionalMoments) -> None:
        assembler, cells = self._assembler, self._cells(step.coordinates, step.hidden)
        assembler.start(_emit_moments, bool(step.variances))
        self._operands(step.coordinates, cells)
        assembler.words(len(step.means))
        for leaf, mean in step.means.items():
            assembler.words(step.coordinates.index(leaf), assembler.slots[mean])
            if step.variances:
                assembler.words(assembler.slots[step.variances[leaf]])

    def assemble_completions(self, is_drawn: bool, tokens: Ints, keys: int, picks: int) -> dict[int, int]:
        """For each column of these leaves, a line of its cells, filled in where a row picked such a leaf."""
        assembler, columns = self._assembler, self._assembler.leaves.columns
        filled = {}
        for column in sorted({int(columns[leaf]) for joint in assembler.leaves.joints for leaf in joint}):
            filled[column] = assembler.reserve(assembler.tile.line)
            self._copy(self._columns.cells[column] if assembler.plan.has_input else None, filled[column])
        for coordinates in assembler.leaves.joints:
            own = columns[list(coordinates)].tolist()
            assembler.start(_emit_completion, is_drawn)
            self._operands(coordinates, [filled[column] for column in own])
            assembler.words(keys, picks + 4 * assembler.tile.rows * own[0], tokens[coordinates[0]], *own)
        return filled


class _JointLeafCode:
    """The operands that every instruction starts with, and the arithmetic on them for one strip of rows."""

    def __init__(self, strip: Strip) -> None:
        self.strip, self._context, self._f = strip, strip.context, strip.context.f
        context = strip.context
        self.math = context.math.with_lanes(strip.lanes)
        self.size, self._work, self._constants = context.code.word(), context.place(), context.pooled()
        self._cells = context.code.take(4 * self.size)
        self._whitening = self._constants.plus(8 + 32 * self.size)
        self._column = triangle(self.size + 1)

    def cell_line(self, i: Value) -> Value:
        return self._context.scratch.plus(self._cells.plus(i * 4).load(I32))

    def is_missing(self, i: Value) -> Value:
        return self.strip.read(self.cell_line(i)).is_nan()

    def constant(self, i: Value, which: int) -> Value:
        return self._constants.plus(i * 32 + 8 * (1 + which)).load(F64)

    def _line(self, position: Value) -> Value:
        return self._work.plus(position * self._context.tile.line)

    def entry_line(self, i: Value, j: Value) -> Value:
        return self._line(triangle(i.maximum(j)) + i.minimum(j))

    def entry(self, i: Value, j: Value) -> Value:
        return self.strip.read(self.entry_line(i, j))

    def variance(self, i: Value) -> Value:
        """The variance of a score, given the variables that have been eliminated."""
        return self.entry(i, i).maximum(LEAST_EIGENVALUE / 2)

    def cell_at(self, i: Value, score: Value) -> Value:
        return score.times_plus(self.constant(i, _SD), self.constant(i, _HALF_MEAN) * 2.0)

    def load_scores(self) -> Value:
        """Store the scores as the matrix's last row, with 0 for a gap. Returns whether any row has a gap."""
        gaps = self._f.variable(self.math.lanes(0.0))
        with self._f.for_(self.size) as i:
            cell = self.strip.read(self.cell_line(i))
            score = cell.times_plus(0.5, -self.constant(i, _HALF_MEAN)) * self.constant(i, _STEEPNESS)
            score = score.maximum(-_LARGEST_SCORE).minimum(_LARGEST_SCORE)
            self.strip.write(self._line(triangle(self.size) + i), cell.is_nan().select(0.0, score))
            gaps.value = cell.is_nan().select(1.0, gaps.value)
        return (gaps.value > 0.0).any()

    def log_peak(self) -> Value:
        peak = self._f.variable(self._constants.load(F64))
        with self._f.for_(self.size) as i:
            peak.value += self.constant(i, _LOG_HEIGHT)
        return peak.value.spread(self.strip.lanes)

    def gap_heights(self) -> Value:
        heights = self._f.variable(self.math.lanes(0.0))
        with self._f.for_(self.size) as i:
            heights.value += self.is_missing(i).select(self.constant(i, _LOG_HEIGHT), 0.0)
        return heights.value

    def half_distance(self) -> Value:
        """Half the squared Mahalanobis distance of rows that have every cell."""
        f, scores = self._f, triangle(self.size)
        total, weight = f.variable(self.math.lanes(0.0)), f.variable(self._whitening)
        with f.for_(self.size) as i:
            whitened = f.variable(self.math.lanes(0.0))
            with f.for_(i + 1) as j:
                score = self.strip.read(self._line(scores + j))
                whitened.value = score.times_plus(weight.value.load(F64), whitened.value)
                weight.value = weight.value.plus(8)
            total.value = whitened.value.times_plus(whitened.value, total.value)
        return total.value

    def eliminate_observed(self, whole: bool, before: Callable[[Value, Value], None] | None = None) -> None:
        """Leaves minus the squared Mahalanobis distance in the last corner.

        Unless the `whole` matrix is wanted, only the entries after each variable are kept up to date.
        `before` gets each variable that any row has observed, and the mask of those rows.
        """
        correlations = self._whitening.plus(triangle(self.size) * 8)
        with self._f.for_(triangle(self.size)) as at:
            self.strip.write(self._line(at), correlations.plus(at * 8).load(F64).spread(self.strip.lanes))
        self.strip.write(self.entry_line(self.size, self.size), self.math.lanes(0.0))
        with self._f.for_(self.size) as k:
            is_observed = ~self.is_missing(k)
            with self._f.when(is_observed.any()):
                if before:
                    before(k, is_observed)
                self.eliminate(k, is_observed, self._f.constant(0) if whole else k + 1)

    def eliminate(self, k: Value, mask: Value, first: Value) -> None:
        """In the rows of the mask, condition the variables from `first` on upon variable k."""
        f, strip, count = self._f, self.strip, self.size + 1 - first
        inverse, column = mask.select(1.0 / self.variance(k), 0.0), self._column + first
        with f.for_(count) as i:
            strip.write(self._line(column + i), self.entry(first + i, k))
        with f.for_(count) as i:
            slope, row = -strip.read(self._line(column + i)) * inverse, triangle(first + i) + first
            with f.for_(i + 1) as j:
                entry = self._line(row + j)
                strip.write(entry, slope.times_plus(strip.read(self._line(column + j)), strip.read(entry)))


@contextmanager
def _leaf(context: EmitContext, lanes: int) -> Iterator[_JointLeafCode]:
    with context.strips(lanes) as strip:
        yield _JointLeafCode(strip)


def _widest(context: EmitContext) -> int:
    """Rows whose two running totals fit in the registers."""
    return min(context.tile.rows, context.tile.accumulators // 2)


def _emit_density(
    context: EmitContext, gap_value: Literal["one", "peak"], complete: bool, has_precisions: bool
) -> None:
    f, logs = context.f, context.line(Line.LOGS)
    with _leaf(context, _widest(context)) as leaf:
        has_gaps, log = leaf.load_scores(), f.variable(leaf.strip.read(logs))

        def add_height(k: Value, is_observed: Value) -> None:
            height = leaf.constant(k, _LOG_HEIGHT) - 0.5 * leaf.math.log(leaf.variance(k))
            log.value += is_observed.select(height, 0.0)

        if complete:
            log.value += leaf.log_peak() - leaf.half_distance()
        else:
            with f.when(~has_gaps):
                log.value += leaf.log_peak() - leaf.half_distance()
            is_left = f.variable(has_gaps)
            if has_precisions:
                scores = leaf.entry_line(leaf.size, f.constant(0))
                matrix, work = context.pooled(), context.place()
                shortcut = few_gaps.FewGaps(leaf.strip, leaf.size, leaf.is_missing, scores, matrix, work)
                with f.when(has_gaps), f.when(shortcut.pays()):
                    peak = leaf.log_peak() - leaf.gap_heights() if gap_value == "one" else leaf.log_peak()
                    leaf.strip.write(logs, log.value + peak)
                    shortcut.subtract(logs, with_determinant=gap_value == "one")
                    log.value, is_left.value = leaf.strip.read(logs), ~has_gaps
            with f.when(is_left.value):
                leaf.eliminate_observed(False, add_height if gap_value == "one" else None)
                log.value += 0.5 * leaf.entry(leaf.size, leaf.size)
                if gap_value == "peak":
                    log.value += leaf.log_peak()
        leaf.strip.write(logs, log.value)


def _emit_moments(context: EmitContext, with_variances: bool) -> None:
    """Nothing reads the moments of an observed cell, so rows without a gap skip the work."""
    with _leaf(context, _widest(context)) as leaf:
        with context.f.when(leaf.load_scores()):
            leaf.eliminate_observed(whole=True)
        with context.repeat():
            i = context.code.word()
            leaf.strip.write(context.place(), leaf.cell_at(i, -leaf.entry(leaf.size, i)))
            if with_variances:
                sd = leaf.constant(i, _SD)
                leaf.strip.write(context.place(), leaf.variance(i) * sd * sd)


def _emit_copy(context: EmitContext, has_source: bool) -> None:
    """Copy a line of cells. Without a source, fill it with missing ones."""
    with context.strips(context.tile.rows) as strip:
        source, missing = context.place(), context.f.constant(math.nan, F64, strip.lanes)
        strip.write(context.place(), strip.read(source) if has_source else missing)


def _emit_completion(context: EmitContext, is_drawn: bool) -> None:
    """Each missing cell is drawn given the observed ones and those drawn before it, or gets its mean."""
    f = context.f
    with _leaf(context, context.tile.lanes) as leaf:
        strip, keys = leaf.strip, context.place()
        is_picked = strip.read(context.place(), I32).to(I64) == context.code.word()
        columns = context.code.take(4 * leaf.size)
        with f.when(is_picked.any()), f.when(leaf.load_scores()):
            leaf.eliminate_observed(whole=True)
            with f.for_(leaf.size) as k:
                is_wanted, score = is_picked & leaf.is_missing(k), -leaf.entry(leaf.size, k)
                if is_drawn:
                    draw = uniform(strip.read(keys, I64), columns.plus(k * 4).load(I32).to(I64))
                    surprise = leaf.math.call(normal_quantile, draw) * leaf.math.sqrt(leaf.variance(k))
                    strip.write(leaf.entry_line(leaf.size, k), surprise)
                    leaf.eliminate(k, is_wanted, k + 1)
                    score += surprise
                cell = leaf.cell_line(k)
                strip.write(cell, is_wanted.select(leaf.cell_at(k, score), strip.read(cell)))
