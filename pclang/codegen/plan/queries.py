"""The plan for each query."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np

from pclang import limits
from pclang.circuit import SUM, Graph
from pclang.circuit.arrays import Floats, Ints, items, owners
from pclang.circuit.families import Family, Leaves
from pclang.codegen.plan import steps
from pclang.codegen.plan.counts import bound_counts
from pclang.codegen.plan.cuts import rescale_at_cuts
from pclang.codegen.plan.leaves import LeafPlan, LeafReading, SparseProbabilities
from pclang.codegen.plan.lowering import Lowering, Sharing
from pclang.codegen.plan.maxima import find_maxima
from pclang.codegen.plan.mixing import MOST_CARRIED, ShareSums, divisible_columns, look_up_again, place_early
from pclang.codegen.plan.modes import candidate_modes
from pclang.codegen.plan.passes import optimize, order_depth_first
from pclang.codegen.plan.purpose import purpose
from pclang.codegen.plan.steps import ONE, Step, Term
from pclang.codegen.plan.sweeps import suits_sweep
from pclang.codegen.plan.trees import plan_tree, suits_tree

_LEAST_REMAINDER = 1e-4

Effort = Literal["fast", "safe", "extended", "maximum"]
"""Which arithmetic a plan runs in.

- "fast": plain doubles first, and the arithmetic that cannot underflow for the rows that need it.
- "safe": only the arithmetic that cannot underflow.
- "extended": only the arithmetic whose exponents are exact, however far out a cell is.
- "maximum": max-product.
"""


@dataclass(frozen=True, eq=False)
class Plan:
    """A query on one circuit, ready to be assembled for any CPU or GPU."""

    leaves: LeafPlan
    weights: Floats
    """The weights of the circuit's edges, then any other numbers that the steps multiply by, then 1."""
    steps: list[Step]
    effort: Effort
    outputs: int
    """Numbers written for each row."""
    cells: frozenset[int] = frozenset()
    """The columns whose cells the final steps read."""
    divides: bool = False
    """Whether its answers are shares of the root, or of other sums."""
    has_input: bool = True
    unbounded: Callable[[], "Plan"] | None = None
    """If this plan gives up rows with large counts, the one that takes all rows."""


def forward(
    leaves: LeafPlan, sharing: Sharing = "merged", wanted: Sequence[int] = (), may_rescale: bool = True
) -> Lowering:
    """Steps for the root and the `wanted` nodes of the circuit."""
    if sharing != "grouped" and not wanted and suits_sweep(leaves):
        return Lowering(leaves, sharing, as_sweep=True)
    lowering = Lowering(leaves, sharing)
    nodes = [lowering.root, *map(lowering.value, wanted)]
    lowering.steps = order_depth_first(lowering.steps, nodes)
    if leaves.reading == "summed" and len(nodes) == 1 and may_rescale:
        lowering.steps, lowering.unscaled = rescale_at_cuts(
            lowering.steps, lowering.root, leaves.circuit.weights, lowering.fresh
        )
    return lowering


def finish(
    leaves: LeafPlan, lowering: Lowering, effort: Effort, outputs: int, cells: Iterable[int] = ()
) -> Plan:
    return Plan(
        leaves,
        lowering.all_weights(),
        optimize(lowering.steps, lowering.fresh),
        effort,
        outputs,
        frozenset(cells),
        any(isinstance(step, steps.Require) for step in lowering.steps),
    )


def _with_bounded_counts(planner: Callable[[Graph], Plan], circuit: Graph) -> Plan:
    if bounded := bound_counts(circuit):
        return replace(planner(bounded), unbounded=cache(lambda: planner(circuit)))
    return planner(circuit)


def log_root(circuit: Graph, reading: LeafReading = "summed") -> Plan:
    return _with_bounded_counts(_log_root, circuit) if reading == "summed" else _log_root(circuit, reading)


def _log_root(circuit: Graph, reading: LeafReading = "summed") -> Plan:
    leaves = LeafPlan(circuit, reading, collapse=reading == "summed")
    if reading == "summed" and suits_tree(leaves):
        tree, weights = plan_tree(leaves)
        return Plan(leaves, np.append(weights, 1.0), [tree, steps.WriteLog([0])], "fast", 1)
    return _root_plan(leaves, steps.WriteLog, "fast" if reading == "summed" else "safe")


def _root_plan(
    leaves: LeafPlan, write: Callable[[list[int]], Step], effort: Effort, outputs: int = 1
) -> Plan:
    lowering = forward(leaves)
    lowering.steps.append(write([lowering.root]))
    return finish(leaves, lowering, effort, outputs)


def root_parts(circuit: Graph) -> Plan:
    """The root as a fraction, three parts of a binary exponent, and a natural logarithm to add to its own."""
    return _root_plan(LeafPlan(circuit, "summed", collapse=True), steps.WriteParts, "extended", outputs=5)


def explanations(circuit: Graph) -> Plan:
    return _with_bounded_counts(_explanations, circuit)


def _explanations(circuit: Graph) -> Plan:
    columns = range(len(circuit.variables))
    summed_out = SummedOut(circuit, columns, collapse=True, may_divide=purpose() != "gpu")
    lowering, made = summed_out.lowering, len(summed_out.lowering.steps)
    for column in columns:
        totals = summed_out.quotients.get(column) or [summed_out.root_without(column)]
        cells = circuit.variables[column].domain.cells if column in summed_out.quotients else [math.nan]
        lowering.steps.append(steps.WriteSurprise([lowering.root, *totals], column, list(cells[1:])))
    lowering.steps = look_up_again(
        place_early(lowering.steps[:made], lowering.steps[made:]), summed_out.leaves
    )
    return finish(summed_out.leaves, lowering, "fast", len(columns), columns)


class SummedOut:
    """Plans the root with one of these columns summed out, whether or not the row has a cell there.

    That sets the column's leaves to 1, which leaves the sum of the root's derivatives by them. Each such leaf
    then needs a node of its own, unless the plan `may_divide` its share by its value.
    """

    def __init__(
        self, circuit: Graph, columns: Sequence[int], collapse: bool = False, may_divide: bool = False
    ) -> None:
        self.leaves = leaves = LeafPlan(circuit, "summed", collapse)
        is_divisible = divisible_columns(leaves) & may_divide
        domains = [variable.domain for variable in circuit.variables]
        divided = {c for c in columns if is_divisible[c] and len(domains[c].states) <= MOST_CARRIED}
        leaves.apart = [column for column in columns if column not in divided]
        self.lowering = lowering = forward(leaves, may_rescale=bool(is_divisible.all()))
        share_sums = ShareSums(leaves, lowering)
        self.quotients: dict[int, list[int]] = {}
        """For a column whose shares are divided: the node for the rows that have each of its cells."""
        for column in sorted(divided):
            (own, ranks), cells = share_sums.mixture(column), domains[column].cells
            chances = leaves.probabilities(own, cells)
            self.quotients[column] = share_sums.mix(
                ranks, chances._replace(numbers=1 / chances.numbers), len(cells)
            )
        if divided:
            lowering.steps.append(steps.Require([lowering.root]))
        self._slopes: dict[int, dict[int, int]] = {column: {} for column in leaves.apart}
        column_of = items(leaves.columns)
        members = {atom: own for own, atom in lowering.atoms.items()} if leaves.apart else {}
        for node, slope in share_sums.backward(lowering.sum([Term(ONE, ())])):
            for leaf in members.get(node, ()):
                if (column := column_of[leaf]) in self._slopes:
                    self._slopes[column][leaf] = slope
                    if leaf in leaves.joint_of:  # Its other variables stay.
                        others = lowering.marginal(members[node], column)
                        self._slopes[column][leaf] = lowering.sum([Term(ONE, (slope, others))])

    def root_without(self, column: int) -> int:
        """The node of the root with this column summed out. Rows where that is too small are given up."""
        total = self.lowering.sum([Term(ONE, (slope,)) for slope in self._slopes[column].values()])
        self.lowering.steps.append(steps.Require([total]))
        return total

    def mixture(self, column: int) -> tuple[list[int], Ints]:
        """The sources and leaves of a `WriteCdf`."""
        inverse, slopes = next(self.lowering.fresh), self._slopes[column]
        self.lowering.steps.append(steps.Reciprocal(inverse, self.root_without(column)))
        joint_of = self.leaves.joint_of
        leaves = sorted(slopes, key=joint_of.__contains__)
        sources = [inverse, *map(slopes.__getitem__, leaves)]
        for leaf in filter(joint_of.__contains__, leaves):
            sources += self.lowering.moments(joint_of[leaf], [leaf], True, column).writes()
        return sources, np.array(leaves)


class _PosteriorPlanner:
    """Given a row, a missing variable is a mixture of its leaves. This plans each leaf's share in it."""

    def __init__(self, circuit: Graph, collapse: bool) -> None:
        self.leaves = LeafPlan(circuit, "summed", collapse)
        self.lowering = lowering = forward(self.leaves)
        self._share_sums, self._inverse = ShareSums(self.leaves, lowering), next(lowering.fresh)
        lowering.steps += [steps.Require([lowering.root]), steps.Reciprocal(self._inverse, lowering.root)]
        self._joint_moments: dict[tuple[int, ...], steps.ConditionalMoments] = {}
        self.results: list[Step] = []
        self.effort: Effort = "fast"

    def write_posterior(self, column: int, first_output: int) -> None:
        leaves, ranks = self._share_sums.mixture(column)
        cells = self.leaves.circuit.variables[column].domain.cells
        chances, rest = self.leaves.probabilities(leaves, cells), None
        if len(cells) == 2 and (least := chances.dense(2, len(leaves)).min(axis=1)).max() >= _LEAST_REMAINDER:
            # A posterior is at least its least weight, so subtracting the other from 1 keeps its digits.
            rest = int(least.argmax())
            _, of, numbers = (field[chances.cells != rest] for field in chances)
            nodes = self._share_sums.mix(ranks, SparseProbabilities(np.zeros_like(of), of, numbers), 1) * 2
        else:
            nodes = self._share_sums.mix(ranks, chances, len(cells))
        self.results.append(
            steps.WritePosterior([self._inverse, *nodes], column, cells, first_output, *self._underflow, rest)
        )

    @cached_property
    def _underflow(self) -> tuple[tuple[float, float], bool]:
        """See `WritePosterior`. Each underflow moves a share by under 2**-1021 times a derivative.

        That is at most 1 / root or, where a chain is rescaled, 2**900. The CPU does not see an underflow in
        a table or an input.
        """
        sees_all = self.leaves.tables_fit_doubles and not self.lowering.inputs
        return (0.0, 2.0**-70) if self.lowering.unscaled else (2.0**-960, 0.0), sees_all

    def write_mode(self, column: int) -> None:
        leaves, ranks = self._share_sums.mixture(column)
        domain = self.leaves.circuit.variables[column].domain
        cells = domain.cells if domain.is_finite else candidate_modes(self.leaves, leaves)
        nodes = self._share_sums.mix(ranks, self.leaves.probabilities(leaves, cells), len(cells))
        self.results.append(steps.WriteMode(nodes, column, cells))

    def finish(self, outputs: int, cells: Iterable[int]) -> Plan:
        deque(self._share_sums.backward(self._inverse), maxlen=0)
        self.lowering.steps = look_up_again(place_early(self.lowering.steps, self.results), self.leaves)
        return finish(self.leaves, self.lowering, self.effort, outputs, cells)

    def write_moment(
        self, column: int, moment: Literal["mean", "variance"], is_recorded: bool = False
    ) -> None:
        def moments(family: Family, leaves: Leaves) -> Floats:
            everywhere = np.full(leaves.size, np.inf)
            return np.array(family.moments(leaves, -everywhere, everywhere))

        leaves, ranks = self._share_sums.mixture(column)
        shares, is_joint = self._share_sums.shares[ranks], np.isin(leaves, list(self.leaves.joint_of))
        means, variances = self.leaves.apply(leaves[~is_joint], 2, moments)
        sources = shares[~is_joint].tolist()
        for leaf, share in zip(leaves[is_joint].tolist(), shares[is_joint].tolist(), strict=True):
            joint = self.leaves.joint_of[leaf]
            if joint not in self._joint_moments:
                self._joint_moments[joint] = self.lowering.moments(joint, joint, moment == "variance")
            step = self._joint_moments[joint]
            sources += [share, step.means[leaf], step.variances.get(leaf, share)]
        # A share that underflows is under 2**-121, and so can move the moment by that part of this.
        with np.errstate(over="ignore", invalid="ignore"):
            reach = np.abs(means) if moment == "mean" else np.square(2 * means) + variances
        if is_joint.any() or not np.isfinite(reach).all() or purpose() == "gpu":
            self.effort = "safe"
        least_sure = 2.0**-60 * reach.max(initial=0)
        self.results.append(
            steps.WriteMoment(sources, column, moment, means, variances, least_sure, is_recorded)
        )


def posteriors(circuit: Graph, columns: Sequence[int]) -> Plan:
    """The outputs are the states of each of these finite variables in turn."""
    return _with_bounded_counts(lambda circuit: _posteriors(circuit, columns), circuit)


def _posteriors(circuit: Graph, columns: Sequence[int]) -> Plan:
    shares, outputs = _PosteriorPlanner(circuit, collapse=True), 0
    for column in columns:
        shares.write_posterior(column, outputs)
        outputs += len(circuit.variables[column].domain.states)
    return shares.finish(outputs, columns)


def moments(circuit: Graph, moment: Literal["mean", "variance"]) -> Plan:
    shares = _PosteriorPlanner(circuit, collapse=False)
    columns = [
        column for column, variable in enumerate(circuit.variables) if variable.domain.kind != "labels"
    ]
    for column in columns:
        shares.write_moment(column, moment)
    shares.results.append(steps.WriteNans(sorted(set(range(len(circuit.variables))) - set(columns))))
    return shares.finish(len(circuit.variables), columns)


def imputations(circuit: Graph) -> Plan:
    shares = _PosteriorPlanner(circuit, collapse=True)
    takes_mean = [variable.domain.is_quantity for variable in circuit.variables]
    for column in range(len(takes_mean)):
        if takes_mean[column]:
            shares.write_moment(column, "mean", is_recorded=True)
        else:
            shares.write_mode(column)
    return shares.finish(len(takes_mean), range(len(takes_mean)))


def _descent(leaves: LeafPlan, choice: Literal["best", "posterior"], effort: Effort) -> Plan:
    width = len(leaves.circuit.variables)
    if suits_sweep(leaves):
        lowering = Lowering(leaves, "merged", as_sweep=True)
        descend = steps.Descend([lowering.root], choice, np.empty(0, dtype=np.int64), is_swept=True)
    else:
        lowering, descend = _descent_by_nodes(leaves, choice)
    lowering.steps += [steps.Require([lowering.root]), descend]
    return finish(leaves, lowering, effort, width, range(width))


def _descent_by_nodes(
    leaves: LeafPlan, choice: Literal["best", "posterior"]
) -> tuple[Lowering, steps.Descend]:
    circuit = leaves.circuit
    parents = owners(circuit.child_starts)
    is_option = ((circuit.kinds == SUM) & ~leaves.is_leaf)[parents] & (circuit.weights > 0)
    is_choice = np.bincount(parents[is_option], minlength=circuit.num_nodes) > 1
    options = np.unique(circuit.children[is_option & is_choice[parents]])
    lowering = forward(leaves, wanted=options.tolist())
    values = np.full(circuit.num_nodes, -1)
    values[options] = sources = [lowering.value(node) for node in options.tolist()]
    return lowering, steps.Descend(sources, choice, values)


def max_product(circuit: Graph, collapse: bool) -> Plan:
    return _descent(LeafPlan(circuit, "maximized", collapse), "best", "maximum")


def _maximized_over(circuit: Graph, over: Sequence[int], is_deterministic: bool) -> LeafPlan:
    return LeafPlan(
        circuit, "maximized", True, maxima=find_maxima(circuit, over, is_deterministic, limits.STATES)
    )


def marginal_max_product(circuit: Graph, over: Sequence[int], is_deterministic: bool) -> Plan:
    """A completion of the columns `over`, the best if no sum is loose. Its other cells mean nothing."""
    return _descent(_maximized_over(circuit, over, is_deterministic), "best", "maximum")


def max_bound(circuit: Graph, over: Sequence[int], is_deterministic: bool) -> Plan:
    """The log of a bound on every completion of the columns `over`. It is exact if the row has them all."""
    return _root_plan(_maximized_over(circuit, over, is_deterministic), steps.WriteLog, "maximum")


def conditional_samples(circuit: Graph) -> Plan:
    """All rows take the "safe" arithmetic, so that a seed's draws do not depend on the batch."""
    return _descent(LeafPlan(circuit, "summed"), "posterior", "safe")


def samples(circuit: Graph) -> Plan:
    descend = steps.Descend((), "prior", np.broadcast_to(-1, circuit.num_nodes))
    return Plan(
        LeafPlan(circuit, "summed"), np.ones(1), [descend], "fast", len(circuit.variables), has_input=False
    )
