"""Turning the existing circuits of a model into tables.

Nodes with no cut column under them are used as they are. Each other node becomes a table over the pieces
of its columns, bottom up. Nodes of one height that have the same shape are done together, as one table with
the extra choice NODE.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pclang.circuit import PRODUCT, Builder, Graph
from pclang.circuit.arrays import Ints, owners, reachable, select_segments
from pclang.circuit.expressions import NO_EXPRESSION
from pclang.knowledge.batches import NodeBatches, NodeRegion
from pclang.knowledge.elimination import Elimination
from pclang.knowledge.factors import Attachment, FactorGraph, columns_of
from pclang.knowledge.nodes import UNIT
from pclang.knowledge.pieces import NODE, PIECE, LeafCutter, Partition
from pclang.knowledge.potentials import Potential, TableAlgebra, scalar, stacked
from pclang.knowledge.regions import RegionPlan
from pclang.knowledge.rows import narrowed

_FEW_CASES = 32
"""Columns with no more joint pieces than this are carried whole to the root."""


def as_table(attachment: Attachment, algebra: TableAlgebra) -> Potential:
    """For an attachment that has no cut column."""
    nodes = algebra.nodes.existing(attachment.nodes)
    logs = np.zeros(len(attachment.nodes))
    return Potential(
        attachment.parents, narrowed(attachment.rows.T), logs, None if nodes is None else nodes[None]
    )


class AttachmentOpener:
    """Turns the attachments whose columns are cut into tables over those columns' pieces.

    A column whose partition has the choice PIECE is left with one piece, and is in no region.
    """

    def __init__(
        self,
        graph: FactorGraph,
        attachments: Sequence[Attachment],
        partitions: Mapping[int, Partition],
        algebra: TableAlgebra,
        sizes: Mapping[int, int],
    ) -> None:
        self._partitions, self._algebra, self._sizes = partitions, algebra, sizes
        builder, roots = graph.builder, [node for each in attachments for node in each.nodes.tolist()]
        self._originals = (
            builder.reachable(roots[0])
            if len(roots) == 1
            else reachable(builder.child_starts, builder.children, roots)
        )
        self.circuit: Graph = builder.graph_of(self._originals, "", graph.variables)
        self._bound = self.circuit.bindings if algebra.nodes.keeps_params else None

        self._leaf_logs = np.zeros(len(builder.kinds) if graph.leaf_logs else 0)
        self._leaf_logs[list(graph.leaf_logs)] = list(graph.leaf_logs.values())

        self._parts: list[tuple[Attachment, dict[int, int]]] = []
        """The attachments' independent parts, each with a bit for the choice of each column's piece."""
        self._regions: dict[int, NodeRegion] = {}
        self._above: list[int] = []
        self._uncut: list[int] = []
        for attachment in attachments:
            self._split(builder, attachment)
        # Each finished node's rows are a stretch of one of the tables.
        self._tables: list[Potential] = []
        self._table_of, self._firsts, self._counts = np.zeros((3, self.circuit.num_nodes), dtype=np.int32)

    def _split(self, builder: Builder, attachment: Attachment) -> None:
        """The factors of a lone product are independent, and so each is a part."""
        found, parents = [attachment.nodes], [-1]
        for at, nodes in enumerate(found):
            if len(nodes) == 1 and builder.kinds[nodes[0]] == PRODUCT:
                factors = builder.children[
                    builder.child_starts[nodes[0]] : builder.child_starts[nodes[0] + 1]
                ]
                found += np.array(factors)[:, None].tolist()
                parents += [at] * len(factors)
        is_split, is_cut = set(parents), [False] * (len(found) + 1)
        for at in reversed(range(len(found))):
            columns = [] if at in is_split else columns_of(builder, int(found[at][0]))
            if cut := sorted(column for column in columns if column in self._partitions):
                self._add_part(attachment._replace(nodes=self._originals.searchsorted(found[at])), cut)
            is_cut[at] |= bool(cut)
            is_cut[parents[at]] |= is_cut[at]
        self._above += [found[at][0] for at in is_split if at >= 0]
        self._uncut += [found[at][0] for at in range(len(found)) if is_cut[parents[at]] and not is_cut[at]]

    def _add_part(self, part: Attachment, columns: list[int]) -> None:
        bits: dict[int, int] = {}
        for column in columns:
            choice = self._partitions[column].choice
            bit = 0 if choice == PIECE else bits.setdefault(choice, 1 << len(bits))
            self._regions[column] = NodeRegion(len(self._parts), bit)
        self._parts.append((part, bits))

    def open(
        self, points: Mapping[int, float], tables: list[Potential], asked: Collection[int], is_exact: bool
    ) -> list[float]:
        """Add the attachments to `tables`, in place of those they take in. Returns logarithms left out."""
        nodes = self._algebra.nodes
        cutter = LeafCutter(self.circuit, self._originals, self._partitions, points, nodes)
        leaves, shifts = cutter.table(is_exact, self._leaf_logs)
        self._store(self._algebra.sum_out(leaves, leaves.scope), np.arange(self.circuit.num_nodes))
        uncut = nodes.existing(np.array(self._uncut, dtype=np.int64))
        if self._uncut:
            tables.append(scalar(0.0, uncut))
        above = self._originals.searchsorted(self._above).tolist()
        batches = NodeBatches(self.circuit, self._regions, above, keeps_uncut=uncut is not None)
        self._is_cut, keys = batches.is_cut, batches.by_part()
        held = {*asked, *(choice for part, _ in self._parts for choice in part.parents)}
        unopened = {partition.choice for partition in self._partitions.values()}
        for number, (part, bits) in enumerate(self._parts):
            unopened.difference_update(bits)
            plan = None
            if len(bits) > 2 and math.prod(map(self._sizes.__getitem__, bits)) > _FEW_CASES:
                plan = RegionPlan(tables, bits, held | unopened)
                tables[:] = [table for table in tables if table not in plan.needs]
            for members, factors, masks in map(batches.take, keys[number]):
                table = self._sums(members) if factors is None else self._products(factors, masks, plan)
                if table and table.size:
                    scope = (NODE, *sorted(choice for choice in table.scope if choice != NODE))
                    self._store(self._algebra.sum_out(table, scope), members)
            tables.append(self._at_roots(part))
        return shifts

    def _sums(self, nodes: Ints) -> Potential | None:
        starts, edges = select_segments(self.circuit.child_starts, nodes)
        parents, weights = owners(starts), self.circuit.convex_weights[edges]
        expressions = self._bound.weights[edges] if self._bound else None
        if expressions is not None:
            weights = np.where(expressions == NO_EXPRESSION, weights, 1.0)
        kept = np.flatnonzero(weights)
        if table := self._gather(self.circuit.children[edges[kept]]):
            terms = kept[table.states[0]]
            table.states[0], table.logs = parents[terms], table.logs + np.log(weights[terms])
            if expressions is not None and (expressions != NO_EXPRESSION).any():
                table.expressions = expressions[terms]
        return table

    def _products(
        self, children: Ints, regions: tuple[int, ...], plan: RegionPlan | None
    ) -> Potential | None:
        """`children` has a line for each region, and those of no column come first."""
        plain = regions.count(0)
        table = self._plain_products(children[:plain]) if plain else None
        covered = 0
        for line, region in zip(children[plain:], regions[plain:], strict=True):
            if not (factor := self._gather(line)):
                return None
            table = self._algebra.join(table, factor) if table else factor
            if covered and plan:
                tables = [table, *plan.arrivals(covered, region)]
                choices = {choice for each in tables for choice in each.choices}
                done = [choice for choice in choices if plan.is_done_with(choice, covered | region)]
                table = Elimination(self._algebra, tables, self._sizes, done).run()
                if table.partials and not done:
                    table = self._algebra.sum_out(table, table.scope)
            if not table.size:
                return None
            covered |= region
        return table

    def _plain_products(self, children: Ints) -> Potential:
        """Of nodes that have one row at most."""
        flat = children.ravel()
        is_cut = self._is_cut[flat]
        existing = self._algebra.nodes.existing(self._originals[flat])
        factors = np.full(len(flat), UNIT) if existing is None else existing
        logs = np.zeros(len(flat), dtype=self._tables[0].logs.dtype)
        if found := self._gather(flat[is_cut]):
            places = np.flatnonzero(is_cut)[found.states[0]]
            logs[places], is_cut[places] = found.logs, False
            factors[places] = UNIT if found.factors is None else found.factors[0]
        # A cut factor that has no row is impossible.
        kept = np.flatnonzero(~is_cut.reshape(children.shape).any(axis=0))
        table = Potential((NODE,), kept[None], logs.reshape(children.shape).sum(axis=0)[kept])
        if factors.max() != UNIT:
            table.factors = factors.reshape(children.shape)[:, kept]
        return table

    def _at_roots(self, part: Attachment) -> Potential:
        table = self._gather(part.nodes)
        if table is None:
            return scalar().select(np.arange(0))
        rows = np.concatenate([np.arange(len(part.nodes))[None], part.rows.T])
        if part.parents:
            table = self._algebra.join(
                Potential((NODE, *part.parents), rows, np.zeros(len(part.nodes))), table
            )
        table.scope, table.states = table.scope[1:], narrowed(table.states[1:])
        return table

    def _store(self, table: Potential, nodes: Ints) -> None:
        """The table's rows are sorted by NODE, which is a position in `nodes`."""
        counts = np.bincount(table.states[0], minlength=len(nodes))
        self._table_of[nodes], self._firsts[nodes] = len(self._tables), counts.cumsum() - counts
        self._counts[nodes] = counts
        table.states = narrowed(table.states)
        self._tables.append(table)

    def _gather(self, nodes: Ints) -> Potential | None:
        """The rows, if any, of finished nodes of one region, with NODE as a position in `nodes`."""
        counts = self._counts[nodes]
        positions = np.arange(len(nodes)).repeat(counts)
        if not len(positions):
            return None
        rows = np.arange(len(positions)) + (self._firsts[nodes] + counts - counts.cumsum()).repeat(counts)
        sources = self._table_of[nodes][positions]
        parts: list[Potential] = []
        distinct = np.unique(sources).tolist() if np.ptp(sources) else [int(sources[0])]
        for source in distinct:
            own = sources == source if len(distinct) > 1 else slice(None)
            part = self._tables[source].select(rows[own])
            part.states = part.states.astype(np.promote_types(part.states.dtype, np.int32), copy=False)
            part.states[0] = positions[own]
            if not source:  # The leaves' table.
                choice = self._partitions[int(self.circuit.leaf_variables[nodes[positions[own][0]]])].choice
                part.scope = (NODE,) if choice == PIECE else (NODE, choice)
                part.states = part.states[: len(part.scope)]
            parts.append(part)
        return parts[0] if len(parts) == 1 else stacked(parts)
