"""From a factor graph and a question to the sparse tables that the answer depends on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pclang.circuit import LEAF, Domain
from pclang.circuit.arrays import Floats, Ints, distinct_rows
from pclang.circuit.expressions import NO_EXPRESSION
from pclang.circuit.families import BY_NAME, Family
from pclang.knowledge import rows
from pclang.knowledge.emission import CircuitNodes, tidied
from pclang.knowledge.factors import Attachment, Entries, Factor, FactorGraph, Fold, Given, Reading
from pclang.knowledge.folds import FORBIDDEN
from pclang.knowledge.nodes import Nodes
from pclang.knowledge.pieces import Partition, common_partition
from pclang.knowledge.potentials import Potential
from pclang.knowledge.propagation import OpenFold, Possibilities


class _LeafTable(NamedTuple):
    """A conditional table, as one leaf for each assignment of the parents."""

    family: Family
    parameters: Floats
    sizes: Ints
    expressions: Ints | None
    parent_states: rows.States
    which: Ints
    """The leaf of each of those assignments."""


class Selection:
    """The `tables` that one question depends on, without the states that are plainly impossible.

    `asked` are the choices that stay in the result, and `columns` those that get leaves.
    """

    def __init__(
        self, graph: FactorGraph, given: Given, asked: Sequence[int], columns: Iterable[int], nodes: Nodes
    ) -> None:
        self._graph, self._nodes = graph, nodes
        self._sizes, self.labels = list(graph.sizes), list(graph.labels)
        self._numbers: dict[int, Potential] = {}
        self._leaf_tables: dict[tuple[int, ...], _LeafTable | None] = {}
        self.possible = Possibilities(self._sizes)
        self.attachments: dict[int, Attachment] = {}
        """By position in the graph's."""
        self.partitions: dict[int, Partition] = {}
        """For each column that is read."""

        columns = list(columns)
        self._shown = {column: graph.shown[column] for column in columns if column in graph.shown}
        self._uses: Counter[int] = Counter()
        self._find_uses([*asked, *given.states], [*columns, *given.points])
        parts = self._parts(given)
        for choice, states in given.states.items():
            self.possible.hold_to(choice, states)
        for column, cell in given.points.items():
            if column in graph.shown:
                choice, cells = graph.shown[column]
                self.possible.hold_to(choice, np.flatnonzero(cells == cell))
            elif partition := self.partitions.get(column):
                self.possible.hold_to(partition.choice, partition.pieces_at(cell))
        self.possible.propagate(parts)
        self.folds, terms = self.possible.closed(part for part in parts if isinstance(part, OpenFold))
        tables = [part for part in parts if isinstance(part, Potential)] + terms + self._indicators()
        self.tables = [self.possible.simplified(table) for table in tables]

    def is_determined_by(self, columns: Iterable[int]) -> bool:
        """Whether these columns' cells settle every choice and pick one leaf for each column.

        Then the terms of each sum stand for different cells, and so the circuit is deterministic.
        """
        graph, columns = self._graph, set(columns)
        shown = {graph.shown[column][0] for column in columns.intersection(graph.shown)}
        for choice in self._uses.keys() - shown:
            match graph.makers.get(choice):
                case Factor(entries=entries) if entries.is_function:
                    pass
                case Reading(column=column) if column in columns:
                    pass
                case maker if not isinstance(maker, Fold) and self.possible.count(choice) > 1:
                    return False
        kinds = graph.builder.kinds
        return all(kinds[node] == LEAF for each in self.attachments.values() for node in each.nodes.tolist())

    def _find_uses(self, choices: list[int], columns: list[int]) -> None:
        """Count how often each choice is needed, by these or by anything that they depend on."""
        graph, uses = self._graph, self._uses
        attached = graph.attached()
        choices += [choice for factor in graph.potentials for choice in factor.scope]
        while choices or columns:
            if not choices:
                if (column := columns.pop()) in graph.shown:
                    choices.append(graph.shown[column][0])
                elif (position := attached.get(column)) is not None and position not in self.attachments:
                    self.attachments[position] = graph.attachments[position]
                    choices += graph.attachments[position].parents
                continue
            choice = choices.pop()
            uses[choice] += 1
            if uses[choice] == 1:
                match graph.makers.get(choice):
                    case Factor(scope=scope):
                        choices += scope[:-1]
                    case Fold(terms=terms):
                        choices += terms
                    case Reading(column=column):
                        columns.append(column)

    def _parts(self, given: Given) -> list[Potential | OpenFold]:
        graph = self._graph
        parts: list[Potential | OpenFold] = []
        folds: dict[int, OpenFold] = {}
        readings: dict[int, list[Reading]] = {}
        columns = {choice: column for column, (choice, _) in self._shown.items()}
        for choice in sorted(self._uses):
            maker, is_lone = graph.makers.get(choice), self._uses[choice] == 1
            if maker is None:  # Its states count even if no table holds it.
                every = rows.narrowed(np.arange(self._sizes[choice])[None])
                parts.append(Potential((choice,), every, np.zeros(self._sizes[choice])))
            elif isinstance(maker, Reading):
                readings.setdefault(maker.column, []).append(maker)
            elif isinstance(maker, Fold):
                folds[choice] = _opened(maker)
                parts.append(folds[choice])
            elif maker.scope[0] in folds and self._is_only_reader(maker):
                # The fold gives this choice directly, and so knows which of its totals are alike.
                folds[choice] = fold = folds.pop(maker.scope[0])
                results = np.full(self._sizes[fold.result] + 1, FORBIDDEN)
                results[maker.entries.rows[:, 0]] = maker.entries.rows[:, 1]
                fold.result, fold.outcomes = choice, results[fold.outcomes]
            elif is_lone and choice in columns and (leaves := self._as_leaves(maker, columns[choice])):
                del self._shown[columns[choice]]
                parts.append(leaves)
            else:
                parts.append(self._table(maker))
        for result, states in given.states.items():
            if result in folds and self._uses[result] == 1 and len(states):
                fold = folds[result]  # Nothing else reads it, so its allowed states can be one.
                fold.outcomes = np.where(np.isin(fold.outcomes, states), states[0], FORBIDDEN)
        return [*self._reading_tables(readings), *parts, *map(self._table, graph.potentials)]

    def _is_only_reader(self, factor: Factor) -> bool:
        """Whether this is a function of one choice that nothing else uses."""
        entries = factor.entries
        if len(factor.scope) != 2 or self._uses[factor.scope[0]] > 1 or entries.expressions is not None:
            return False
        return entries.is_function and (entries.logs is None or not entries.logs.any())

    def _table(self, factor: Factor) -> Potential:
        entries = factor.entries
        if (table := self._numbers.get(id(entries))) is None:
            logs = np.zeros(len(entries.rows)) if entries.logs is None else entries.logs
            table = Potential((), entries.states, logs)
            if self._nodes.keeps_params and entries.expressions is not None:
                table.logs = np.where(entries.expressions == NO_EXPRESSION, logs, 0.0)
                table.expressions = (
                    entries.expressions if (entries.expressions != NO_EXPRESSION).any() else None
                )
            if table.logs.min(initial=0.0) == -np.inf:
                table = table.select(np.flatnonzero(table.logs > -np.inf))
            self._numbers[id(entries)] = table
        return Potential(factor.scope, table.states, table.logs, None, table.expressions)

    def _reading_tables(self, readings: dict[int, list[Reading]]) -> list[Potential]:
        """Each column is cut once, finely enough for all its readings, and these follow from the piece."""
        tables = []
        for column, own in readings.items():
            choice = own[0].choice if len(own) == 1 else len(self._sizes)
            self.partitions[column], results = common_partition(choice, [each.pieces for each in own])
            if len(own) > 1:
                count = results.shape[1]
                self._sizes.append(count)
                self.labels.append(self._graph.variables[column].name)
                for reading, line in zip(own, results, strict=True):
                    states = rows.narrowed(np.array([np.arange(count), line]))
                    tables.append(Potential((choice, reading.choice), states, np.zeros(count)))
        return tables

    def _indicators(self) -> list[Potential]:
        if not self._shown:
            return []
        states = [self.possible.states(choice) for choice, _ in self._shown.values()]
        cells = [cells[own] for (_, cells), own in zip(self._shown.values(), states, strict=True)]
        columns = np.repeat(list(self._shown), [len(own) for own in states])
        leaves, tables, stop = self._nodes.indicators(columns, np.concatenate(cells))[None], [], 0
        for (choice, _), own in zip(self._shown.values(), states, strict=True):
            start, stop = stop, stop + len(own)
            tables.append(
                Potential((choice,), rows.narrowed(own[None]), np.zeros(len(own)), leaves[:, start:stop])
            )
        return tables

    def _as_leaves(self, factor: Factor, column: int) -> Potential | None:
        """A draw that only its own column uses is a `Bernoulli` or a `Categorical` leaf."""
        domain, cells = self._graph.variables[column].domain, self._shown[column][1]
        if not isinstance(self._nodes, CircuitNodes) or not domain.is_finite:
            return None
        if (key := (id(factor.entries), id(domain), id(cells))) not in self._leaf_tables:
            self._leaf_tables[key] = _leaf_table(factor.entries, domain, cells)
        if (table := self._leaf_tables[key]) is None:
            return None
        columns = np.full(len(table.sizes), column)
        leaves = self._nodes.leaves(table.family, columns, table.parameters, table.sizes, table.expressions)
        return Potential(
            factor.scope[:-1], table.parent_states, np.zeros(len(table.which)), leaves[table.which][None]
        )


def _opened(fold: Fold) -> OpenFold:
    """The fold as a sum or a greatest value of amounts from 0 up."""
    sign = -1 if fold.operation == "min" else 1
    amounts = [sign * each for each in fold.amounts]
    lows = [min(each.tolist()) for each in amounts]
    if is_sum := fold.operation == "sum":
        base, amounts = sum(lows), [each - low for each, low in zip(amounts, lows, strict=True)]
    else:
        base = max(lows)
        amounts = [np.maximum(each - base, 0) for each in amounts]
    outcomes = np.arange(len(fold.values))[::sign]
    return OpenFold(is_sum, fold.terms, amounts, fold.result, sign * fold.values[outcomes] - base, outcomes)


def _leaf_table(entries: Entries, domain: Domain, cells: Floats) -> _LeafTable | None:
    """None where sums of indicators are better: for a definition, or a table that is mostly zeros."""
    groups, _, parent_states = rows.group(entries.states, tuple(range(len(entries.states) - 1)))
    shape = parent_states.shape[1], len(domain.cells)
    if entries.logs is None or entries.is_function or shape[0] * shape[1] > 8 * len(groups) + 64:
        return None
    order = np.argsort(domain.cells)
    places = groups, order[domain.cells.searchsorted(cells[entries.rows[:, -1]], sorter=order)]
    p, which = np.zeros(shape), np.arange(shape[0])
    p[places] = tidied(np.exp(entries.logs))
    if entries.expressions is not None and (entries.expressions != NO_EXPRESSION).any():
        expressions = np.full(shape, NO_EXPRESSION)
        expressions[places] = entries.expressions
        sizes = np.full(shape[0], shape[1])
        return _LeafTable(BY_NAME["Categorical"], p.ravel(), sizes, expressions.ravel(), parent_states, which)
    firsts, which = distinct_rows(p)
    p, family = p[firsts], BY_NAME["Categorical"]
    if domain.kind == "bool" and (np.abs(1 - p[:, 1] - p[:, 0]) <= 1e-13 * p[:, 0]).all():
        p, family = p[:, 1:], BY_NAME["Bernoulli"]
    return _LeafTable(family, p.ravel(), np.full(len(p), p.shape[1]), None, parent_states, which)
