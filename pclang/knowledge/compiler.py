"""The questions that a factor graph answers. They raise `TooWide` and `Impossible`."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pclang.circuit import Builder, Graph, Variable
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.normalization import normalized
from pclang.diagnostics import first_of
from pclang.knowledge import joint_normals, pieces
from pclang.knowledge.attachments import AttachmentOpener, as_table
from pclang.knowledge.elimination import Elimination
from pclang.knowledge.emission import CircuitNodes
from pclang.knowledge.errors import Impossible, TooWide, edge_limit
from pclang.knowledge.factors import Attachment, FactorGraph, Given, Progress
from pclang.knowledge.nodes import UNIT, ExampleNodes, MomentNodes, Nodes
from pclang.knowledge.pieces import NO_PIECE, NODE, PIECE, UNCUT, Partition
from pclang.knowledge.potentials import OverLimit, Potential, TableAlgebra
from pclang.knowledge.rows import narrowed
from pclang.knowledge.selection import Selection

_NO_CONDITIONS = Given()
_MOST_NAMED = 8


class Compiled(NamedTuple):
    """The model is `exp(log_mass)` times the node `root`. With `param`s, that node is unnormalised."""

    root: int
    log_mass: float
    is_deterministic: bool
    """Whether it is so by construction. If not, it may still be."""
    repeats_terms: bool
    """Whether a term is repeated with a weight below 1e-200, to carry one that is too light for a double."""

    def finish(
        self, builder: Builder, name: str, variables: Iterable[Variable], claims: Iterable[str] = ()
    ) -> Graph:
        """The circuit, not yet verified."""
        return self.complete(builder.finish(self.root, name, variables, claims))

    def complete(self, graph: Graph) -> Graph:
        """The circuit, from the graph of the nodes that `root` reaches."""
        graph = replace(graph, log_mass=self.log_mass)
        graph = normalized(graph) if graph.bindings else graph
        if not self.is_deterministic:
            return graph
        claims = graph.claims - {"deterministic"} if self.repeats_terms else graph.claims  # For saved files.
        return replace(graph, proved_children=graph.children, claims=claims)


def compile_circuit(
    graph: FactorGraph,
    given: Given = _NO_CONDITIONS,
    *,
    hidden: Collection[int] = (),
    progress: Progress | None = None,
) -> Compiled:
    """Add the circuit of the shown and attached columns, but for `hidden` ones, to the graph's builder."""
    hidden = set(hidden)
    graph = joint_normals.for_circuit(graph, given, hidden)
    columns = [column for column in (*graph.shown, *graph.attached()) if column not in hidden]
    nodes = CircuitNodes(graph.builder, hidden)
    question = _Question(graph, given, (), nodes, progress)
    table, log_mass = question.answer(columns, hidden)
    root = nodes.finish(UNIT if table.factors is None else int(table.factors[0, 0]))
    return Compiled(
        root, log_mass, question.selection.is_determined_by(columns), question.algebra.repeats_terms
    )


def distribution(
    graph: FactorGraph, choices: Sequence[int], given: Given = _NO_CONDITIONS
) -> tuple[Ints, Floats]:
    """The joint states that `choices` can have, a row for each, and log P(row | given)."""
    graph, _ = joint_normals.for_question(graph, given, {})
    question = _Question(graph, given, choices, Nodes())
    table, _ = question.answer()
    return question.rows_of(table), table.logs


def moments(
    graph: FactorGraph,
    coefficients: Mapping[int, float],
    choices: Sequence[int] = (),
    given: Given = _NO_CONDITIONS,
) -> tuple[Ints, Floats, Floats, Floats]:
    """As `distribution`, and then the mean and variance, given each row, of a weighted sum of columns.

    A moment that does not exist is NaN, and one that overflows is infinite.
    """
    graph, terms = joint_normals.for_question(graph, given, coefficients)
    also_asked = {graph.builder.leaf_variables[leaf]: 0.0 for leaf in terms}
    nodes = MomentNodes({**also_asked, **coefficients}, terms)
    question = _Question(graph, given, choices, nodes)
    table, _ = question.answer(coefficients, coefficients)
    assert table.factors is not None
    return question.rows_of(table), table.logs, *nodes.moments_of(table.factors[0])


def example(graph: FactorGraph, choices: Sequence[int], given: Given = _NO_CONDITIONS) -> list[int] | None:
    """States that `choices` can have together with `given`. None if that is impossible."""
    graph, _ = joint_normals.for_question(graph, given, {})
    nodes = ExampleNodes()
    try:
        table, _ = _Question(graph, given, (), nodes).answer(recorded=choices)
    except Impossible:
        return None
    states = {} if table.factors is None else nodes.states_in(int(table.factors[0, 0]))
    return [states[choice] for choice in choices]


class _Question:
    """The joint distribution of the `asked` choices, given the conditions. `nodes` says what is computed."""

    def __init__(
        self,
        graph: FactorGraph,
        given: Given,
        asked: Sequence[int],
        nodes: Nodes,
        progress: Progress | None = None,
    ) -> None:
        self._graph, self._given, self._asked, self._nodes = graph, given, asked, nodes
        self._max_edges, self._progress = edge_limit(), progress
        self._shifts: list[float] = []
        """The logarithms that were taken out of tables."""

    def answer(
        self, columns: Iterable[int] = (), opened: Iterable[int] = (), recorded: Sequence[int] = ()
    ) -> tuple[Potential, float]:
        """The distribution of the asked choices, with nodes over `columns`, and the log of its mass.

        The leaves of the `opened` columns are visited even if nothing reads them.
        """
        self.selection = selection = Selection(
            self._graph, self._given, [*self._asked, *recorded], columns, self._nodes
        )
        if isinstance(self._nodes, ExampleNodes):
            for choice in set(recorded):
                states = selection.possible.states(choice)
                nodes = self._nodes.assignments(choice, states)[None]
                table = Potential((choice,), narrowed(states[None]), np.zeros(len(states)), nodes)
                selection.tables.append(selection.possible.simplified(table))
        partitions = self._partitions(opened)
        try:
            table, is_far = self._solve(partitions, is_exact=False)
            if is_far:
                table, _ = self._solve(partitions, is_exact=True)
        except OverLimit as error:
            raise self._too_wide(error) from None
        table.logs = np.asarray(table.logs, dtype=np.float64)
        total = float(np.log1p(np.exp(np.delete(table.logs, table.logs.argmax())).sum()))
        table.logs = table.logs - total
        return table, math.fsum([*self._shifts, total])

    def rows_of(self, table: Potential) -> Ints:
        rows = np.empty((table.size, len(self._asked)), dtype=np.int64)
        for at, choice in enumerate(self._asked):
            is_open = choice in table.scope
            rows[:, at] = (
                table.states[table.scope.index(choice)] if is_open else self.selection.possible.states(choice)
            )
        return rows

    def _partitions(self, opened: Iterable[int]) -> dict[int, Partition]:
        """For each column whose leaves are visited, with the pieces that are still possible."""
        selection, attached = self.selection, self._graph.attached()
        weighted = {self._graph.builder.leaf_variables[leaf] for leaf in self._graph.leaf_logs}
        partitions = {
            column: UNCUT
            for column in (*opened, *self._given.points, *weighted)
            if attached.get(column) in selection.attachments
        }
        for column, partition in selection.partitions.items():
            if column not in self._given.points:
                choice, states = partition.choice, partition.pieces
                kept = selection.possible.mask(choice)[states]
                if selection.possible.count(choice) == 1:
                    choice, states = PIECE, 0 * states
                partitions[column] = partition._replace(
                    choice=choice, pieces=np.where(kept, states, NO_PIECE)
                )
        return partitions

    def _solve(self, partitions: dict[int, Partition], is_exact: bool) -> tuple[Potential, bool]:
        """The asked choices' table, whose greatest logarithm is 0, and whether far tails cost it digits."""
        selection, attached = self.selection, self._graph.attached()
        self.algebra = algebra = TableAlgebra(self._nodes, selection.folds, self._max_edges)
        possible = selection.possible
        tables, cut = list(selection.tables), {attached[column] for column in partitions}
        to_open: list[Attachment] = []
        for position, attachment in selection.attachments.items():
            if position in cut:
                to_open.append(self._possible_part(attachment))
            else:
                tables.append(possible.simplified(as_table(attachment, algebra)))
        choices = {choice for table in tables for choice in table.choices}
        choices.update(choice for attachment in to_open for choice in attachment.parents)
        choices.update(each.choice for each in partitions.values() if each.choice != PIECE)
        sizes = {choice: possible.count(choice) for choice in choices} | {NODE: 2}
        sizes.update({result: max(sizes[result], fold.size) for result, fold in selection.folds.items()})

        self._shifts = []
        if to_open:
            opener = AttachmentOpener(self._graph, to_open, partitions, algebra, sizes)
            points = {column: cell for column, cell in self._given.points.items() if column in partitions}
            self._shifts = opener.open(points, tables, self._asked, is_exact)
            if not all(table.size for table in tables):
                raise Impossible
        taken_from_leaves = len(self._shifts)
        summed = {choice for table in tables for choice in table.choices}.difference(self._asked)
        table = Elimination(algebra, tables, sizes, summed).run(self._rescaled, self._progress)
        if not table.size:
            raise Impossible
        scope = tuple(choice for choice in dict.fromkeys(self._asked) if choice in table.scope)
        table = self._rescaled(algebra.sum_out(table, scope))
        return table, bool(to_open) and min(self._shifts[taken_from_leaves:]) < 10 * pieces.FAR

    def _possible_part(self, attachment: Attachment) -> Attachment:
        """Without the nodes that can never be picked, and the parents that are left with one state."""
        if not attachment.parents:
            return attachment
        table = Potential(
            attachment.parents, attachment.rows.T, np.zeros(len(attachment.nodes)), attachment.nodes[None]
        )
        table = self.selection.possible.simplified(table)
        assert table.factors is not None
        return Attachment(attachment.label, table.scope, table.states.T.astype(np.int64), table.factors[0])

    def _rescaled(self, table: Potential) -> Potential:
        """Logarithms stay near 0, where they have the most digits."""
        greatest = table.logs.max()
        self._shifts.append(float(greatest))
        table.logs = table.logs - greatest
        return table

    def _too_wide(self, error: OverLimit) -> TooWide:
        possible = self.selection.possible
        choices = {max(choice, ~choice) for choice in error.scope} - {NODE, PIECE}
        ranked = sorted(choices, key=lambda choice: (-possible.count(choice), choice))
        labels = list({id(label): label for label in map(self.selection.labels.__getitem__, ranked)}.values())
        names = list(dict.fromkeys(map(str, labels)))
        named = first_of(names[:_MOST_NAMED], len(names))
        limit = f"which is more than a third of the limit of {self._max_edges:,} edges"
        if error.entries is None:
            size = f"its circuit passes the limit of {self._max_edges:,} edges"
        elif error.is_estimate:
            about = float(f"{min(error.entries, 10**15):.1g}")
            size = (
                f"it needs tables of about {about:,.0f} entries, and the limit is {self._max_edges:,} edges"
            )
        else:
            size = f"it needs a table of at least {min(error.entries, 10**15):,} entries, {limit}"
        return TooWide(
            f"the model is too wide: {size}; these depend on each other all at once: {named}", labels
        )
