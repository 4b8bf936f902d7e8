"""Making tables from tables: applying a function to their values, picking among them, and folding many."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pclang import limits
from pclang.circuit.arrays import Ints
from pclang.circuit.events import Cut
from pclang.diagnostics import Mistake
from pclang.errors import NotTractable
from pclang.frontend.mistakes import Exhausted
from pclang.frontend.semantics.values import NODE_HELP, SCALAR, Node, Terms
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories.values import (
    Atom,
    CaseTable,
    Defined,
    Failure,
    Folded,
    Label,
    LeafVariable,
    Outcomes,
    Pieces,
)
from pclang.knowledge import fold_values, rows
from pclang.knowledge.factors import FOLDS, FoldKind
from pclang.syntax.tree import Syntax

_WORTH_A_SEARCH = 256  # Cells, past which a table is tried over its parents' parents.
_SEARCH_DEPTH, _SEARCH_WIDTH = 4, 8
_STEPS_PER_TABLE = 16


class _OnAxes(NamedTuple):
    """Outcomes over those of a grid's axes that turned out to matter."""

    outcomes: Outcomes
    axes: tuple[int, ...]


class _Option(NamedTuple):
    """Stands for the value of one of the tables that `choose` picks among."""

    position: int


class Tables:
    """Holds every table and atom made so far, so that none is made twice."""

    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._outcomes: dict[Hashable, Outcomes] = {}
        self._results: dict[Hashable, _OnAxes] = {}
        self._atoms: dict[Hashable, Any] = {}
        self._merged_pieces: dict[tuple[Outcomes, int], tuple[Outcomes, list[int]]] = {}

    def key_of(self, value: Any) -> Hashable:
        """Equal for values that can stand for each other. `true` cannot stand for 1."""
        if isinstance(value, SCALAR):
            return value.__class__.__name__, value
        return self._work.argument_identities.key(value)

    def label(self, place: Syntax) -> Label:
        return Label(self._work.invocation, place)

    # From arrays.

    def make(self, parents: Sequence[Atom], index: Ints, values: Sequence[Any]) -> Any:
        """The table with `values[index[states]]`, or the constant that it comes to."""
        return self._table_over(parents, self._simplified(index, values))

    def of_states(self, atom: Atom, values: Sequence[Any], key: Hashable) -> Any:
        """The value for each state of one atom. `key` stands for `values`."""
        return self._table_over([atom], self._remembered(key, lambda: (np.arange(atom.size), values)))

    def pieces(self, variable: LeafVariable, cuts: tuple[Cut, ...]) -> Pieces:
        if (variable, cuts) not in self._atoms:
            self._atoms[variable, cuts] = Pieces(variable, cuts)
        return self._atoms[variable, cuts]  # type: ignore[no-any-return]

    def _simplified(self, index: Ints, values: Sequence[Any]) -> _OnAxes:
        """The outcomes without unused or repeated values, or the axes along which nothing changes."""
        positions: dict[Hashable, int] = {}
        kept: list[Any] = []
        renumbered = np.zeros(len(values), dtype=np.int64)
        for old in np.flatnonzero(np.bincount(index.ravel())).tolist():
            renumbered[old] = new = positions.setdefault(self.key_of(values[old]), len(kept))
            if new == len(kept):
                kept.append(values[old])
        index = np.asarray(renumbered[index])
        axes = tuple(axis for axis in range(index.ndim) if (index != index.take([0], axis)).any())
        index = np.array(index[tuple(slice(None) if axis in axes else 0 for axis in range(index.ndim))])
        key = index.shape, index.tobytes(), tuple(positions)
        if key not in self._outcomes:
            self._outcomes[key] = Outcomes(index, tuple(kept))
        return _OnAxes(self._outcomes[key], axes)

    def _remembered(self, key: Hashable, compute: Callable[[], tuple[Ints, Sequence[Any]]]) -> _OnAxes:
        if (result := self._results.get(key)) is None:
            result = self._simplified(*compute())
            if Failure not in result.outcomes.kinds:  # A failure names the arguments that it happened at.
                self._results[key] = result
        return result

    def _table_over(self, atoms: Sequence[Atom], result: _OnAxes) -> Any:
        """The table with these atoms for its axes, or the constant that it comes to."""
        outcomes, parents = result.outcomes, [atoms[axis] for axis in result.axes]
        self._work.steps += _STEPS_PER_TABLE
        if not parents:
            return outcomes.values[0]
        if Node in outcomes.kinds or Terms in outcomes.kinds:
            raise Mistake("type-error", "a node cannot depend on a variable's value", help=NODE_HELP)
        for axis, parent in enumerate(parents):
            if type(parent) is Pieces:
                outcomes, needed = self._needed_cuts(outcomes, axis)
                if len(needed) < len(parent.cuts):
                    parents[axis] = self.pieces(parent.variable, tuple([parent.cuts[cut] for cut in needed]))
        return CaseTable(tuple(parents), outcomes)

    def _needed_cuts(self, outcomes: Outcomes, axis: int) -> tuple[Outcomes, list[int]]:
        """The outcomes with equal neighbours along an axis joined, and the cuts that are left."""
        if (outcomes, axis) not in self._merged_pieces:
            lines = np.moveaxis(outcomes.index, axis, 0).reshape(outcomes.index.shape[axis], -1)
            needed = np.flatnonzero(np.diff(lines, axis=0).any(axis=1))
            joined = self._simplified(outcomes.index.take(np.append(0, needed + 1), axis), outcomes.values)
            self._merged_pieces[outcomes, axis] = joined.outcomes, needed.tolist()
        return self._merged_pieces[outcomes, axis]

    # From tables.

    def apply(
        self, function: Callable[..., Any], operands: Sequence[Any], key: Hashable, place: Syntax
    ) -> Any:
        """`function` of each combination of the operands' values. `key` stands for `function`.

        A mistake becomes a `Failure` in the table, and so does a failure among the operands.
        """
        positions = [position for position, operand in enumerate(operands) if type(operand) is CaseTable]
        constants = [None if type(operand) is CaseTable else self.key_of(operand) for operand in operands]

        def compute(tables: Sequence[CaseTable], grids: Sequence[Ints]) -> tuple[Ints, list[Any]]:
            cells = np.array(np.broadcast_arrays(*map(rows.narrowed, grids)))
            index, _, combinations = rows.group(cells.reshape(len(grids), -1), tuple(range(len(grids))))
            if (count := combinations.shape[1]) > limits.RANDOM_VALUES:
                raise _too_many(count, limits.RANDOM_VALUES)
            self._work.spend(count * len(tables))
            columns: list[Iterable[Any]] = [[operand] * count for operand in operands]
            for position, table, codes in zip(positions, tables, combinations.tolist(), strict=True):
                columns[position] = map(table.values.__getitem__, codes)
            results = [self.attempt(function, arguments, place) for arguments in zip(*columns, strict=True)]
            return index.reshape(cells.shape[1:]), results

        return self._combine(
            [operands[position] for position in positions], (key, *constants), compute, place
        )

    def attempt(self, function: Callable[..., Any], arguments: Sequence[Any], place: Syntax) -> Any:
        """The function's value, or the `Failure` that it or an argument is."""
        for argument in arguments:
            if type(argument) is Failure:
                return argument
        work = self._work
        was_strict, work.is_strict = work.is_strict, True
        try:
            return function(*arguments)
        except Exhausted:
            raise
        except (Mistake, OverflowError) as error:
            return Failure(work.placed(error, place), work.invocation)
        finally:
            work.is_strict = was_strict

    def choose(self, selector: CaseTable, options: Sequence[Any], place: Syntax) -> Any:
        """`options[k]`, a constant or a table, where the selector has its value number k."""
        tables = list(dict.fromkeys([option for option in options if type(option) is CaseTable]))
        if len(tables) > 2 and not _fit_together(selector, tables):
            result = self.choose(
                selector, [tables[0] if type(each) is CaseTable else each for each in options], place
            )
            for table in tables[1:]:
                result = self.choose(
                    selector, [table if each == table else result for each in options], place
                )
            return result
        marks = {table: _Option(position) for position, table in enumerate(tables)}
        marked = [marks[option] if type(option) is CaseTable else option for option in options]
        key = selector.outcomes, *[each if type(each) is _Option else (self.key_of(each),) for each in marked]
        picker = self._table_over(
            selector.parents, self._remembered(key, lambda: (selector.outcomes.index, marked))
        )
        if type(picker) is not CaseTable:
            return tables[picker.position] if type(picker) is _Option else picker
        return self._combine([picker, *tables], "choose", _pick, place) if tables else picker

    def select(self, event: Any, then: Any, otherwise: Any, place: Syntax) -> Any:
        """`then if event else otherwise`, for sides that are constants or tables."""
        if type(event) is not CaseTable:
            return event if type(event) is Failure else then if event else otherwise
        options = [each if type(each) is Failure else then if each else otherwise for each in event.values]
        return self.choose(event, options, place)

    def fold(self, operation: FoldKind, terms: Iterable[tuple[CaseTable, Ints]], place: Syntax) -> Folded:
        """Each term is a table, with the whole number that each of its values stands for."""
        by_atom: dict[Atom, Ints] = {}
        for table, numbers in terms:
            if len(table.parents) == 1:
                atom, amounts = table.parents[0], numbers[table.outcomes.index]
            else:
                atom, amounts = self.atom_of(table, place), numbers
            by_atom[atom] = FOLDS[operation](by_atom[atom], amounts) if atom in by_atom else amounts
        self._work.spend(_STEPS_PER_TABLE * len(by_atom))
        key = operation, *[(atom, amounts.tobytes()) for atom, amounts in by_atom.items()]
        if key not in self._atoms:
            try:
                results = fold_values(operation, list(by_atom.values()))
            except NotTractable:
                raise _too_many(None, limits.RANDOM_VALUES) from None
            self._atoms[key] = Folded(self.label(place), operation, by_atom, results)
        return self._atoms[key]  # type: ignore[no-any-return]

    def atom_of(self, table: CaseTable, place: Syntax) -> Defined:
        """The atom whose state is the position of the table's value."""
        if table not in self._atoms:
            self._atoms[table] = Defined(self.label(place), table.parents, table.outcomes)
        return self._atoms[table]  # type: ignore[no-any-return]

    def named(self, table: CaseTable, place: Syntax) -> CaseTable:
        """A definition's value or argument, over one atom that its readers share, if that is any smaller."""
        is_worthwhile = len(table.parents) > 1 and _compresses(table)
        return self._over_one_atom(table, place) if is_worthwhile else table

    def _over_one_atom(self, table: CaseTable, place: Syntax) -> CaseTable:
        if sum(type(value) is Failure for value in table.values) > 1:  # Or a chain would gather them all.
            any_failure = Failure(None, cause=table)
            values = [any_failure if type(value) is Failure else value for value in table.values]
            table = self.make(table.parents, table.outcomes.index, values)
            if type(table) is not CaseTable:
                return any_failure.cause  # type: ignore[return-value]
        result: CaseTable = self.of_states(self.atom_of(table, place), table.values, table.outcomes)
        return result

    def _combine(
        self,
        tables: list[CaseTable],
        key: Hashable,
        compute: Callable[[Sequence[CaseTable], Sequence[Ints]], tuple[Ints, Sequence[Any]]],
        place: Syntax,
    ) -> Any:
        """`compute` gets the tables, and for each the position of its value in each cell of their grid."""
        if len(tables) == 1:
            (table,) = tables
            result = self._remembered((key, table.outcomes), lambda: compute(tables, [table.outcomes.index]))
            return self._table_over(table.parents, result)
        tables, grid = self._smallest_grid(tables, place)
        if grid.size > limits.RANDOM_CASES:
            raise _too_many(grid.size, limits.RANDOM_CASES)

        def on_grid() -> tuple[Ints, Sequence[Any]]:
            self._work.spend(grid.size // 16)
            return compute(tables, [grid.positions(table) for table in tables])

        layout = [(table.outcomes, *map(grid.pattern, table.parents)) for table in tables]
        return self._table_over(grid.axes, self._remembered((key, *layout), on_grid))

    def _smallest_grid(self, tables: list[CaseTable], place: Syntax) -> tuple[list[CaseTable], "_Grid"]:
        """Over all the tables' parents; or over an atom for each table; or over the parents' own parents."""
        atoms = [parent for table in tables for parent in table.parents]
        whole = _Grid(self, atoms)
        if whole.size <= max(table.outcomes.index.size for table in tables):
            return tables, whole
        shrinking = dict.fromkeys(filter(_compresses, tables))
        others = {parent for table in tables if table not in shrinking for parent in table.parents}
        apart = prod([len(table.values) for table in shrinking]) * prod([atom.size for atom in others])
        apart += min(sum([table.outcomes.index.size for table in shrinking]), 3 * apart)
        best = deeper = whole
        for _ in range(_SEARCH_DEPTH if min(whole.size, apart) > _WORTH_A_SEARCH else 0):
            atoms += [parent for axis in deeper.axes if _can_expand(axis) for parent in axis.parents]
            deeper = _Grid(self, atoms)
            best = deeper if deeper.size < best.size else best
        if best.size <= apart:
            return tables, best
        tables = [self._over_one_atom(table, place) if table in shrinking else table for table in tables]
        return tables, _Grid(self, [parent for table in tables for parent in table.parents])


class _Grid:
    """All combinations of some atoms' states. An atom that follows from the others has no axis of its own."""

    def __init__(self, tables: Tables, atoms: Iterable[Atom]) -> None:
        present = dict.fromkeys(atoms)
        cut: dict[LeafVariable, list[Pieces]] = {}
        for atom in present:
            if type(atom) is Pieces:
                cut.setdefault(atom.variable, []).append(atom)
        self._finest = {
            variable: tables.pieces(variable, tuple(sorted({each for atom in alike for each in atom.cuts})))
            for variable, alike in cut.items()
            if len(alike) > 1
        }
        axes: dict[Atom, int] = {}
        for atom in present:
            if type(atom) is Pieces:
                axes.setdefault(self._finest.get(atom.variable, atom), len(axes))
            elif not (_can_expand(atom) and all(parent in present for parent in atom.parents)):
                axes[atom] = len(axes)
        self._axis_of = axes
        self.axes = list(axes)
        self.size = prod([atom.size for atom in axes])

    def pattern(self, atom: Atom) -> Hashable:
        """How the atom's state follows from a cell, in terms that hold for any grid of this form."""
        if atom in self._axis_of:
            return self._axis_of[atom]
        if type(atom) is Pieces:
            return self._axis_of[self._finest[atom.variable]], self._containing(atom).tobytes()
        return atom.outcomes if type(atom) is Defined else atom, *map(self.pattern, atom.parents)

    def positions(self, table: CaseTable) -> Ints:
        return np.asarray(table.outcomes.index[tuple(map(self._states, table.parents))])

    def _states(self, atom: Atom) -> Any:
        if atom in self._axis_of:
            shape = [-1 if axis is atom else 1 for axis in self.axes]
            return np.arange(atom.size).reshape(shape)
        if type(atom) is Pieces:
            return self._containing(atom)[self._states(self._finest[atom.variable])]
        assert isinstance(atom, Defined | Folded)
        return atom.states_from([self._states(parent) for parent in atom.parents])

    def _containing(self, coarse: Pieces) -> Ints:
        """For each of the finest pieces, the coarse one that holds it."""
        finest = self._finest[coarse.variable]
        return np.array([0, *[bisect_right(coarse.cuts, cut) for cut in finest.cuts]])


def _can_expand(atom: Atom) -> bool:
    return type(atom) in (Defined, Folded) and len(atom.parents) <= _SEARCH_WIDTH


def _compresses(table: CaseTable) -> bool:
    return len(table.values) < table.outcomes.index.size


def _fit_together(selector: CaseTable, options: Sequence[CaseTable]) -> bool:
    """Whether picking among all the options at once is no larger than taking them one at a time."""
    sizes: dict[object, int] = {}
    for atom in {parent for table in (selector, *options) for parent in table.parents}:
        sizes[atom.source] = sizes.get(atom.source, 0) + atom.size
    one_at_a_time = sum(selector.outcomes.index.size + 2 * len(table.values) ** 2 for table in options)
    return len(sizes) < 64 and prod(sizes.values()) <= 2 * one_at_a_time


def _pick(tables: Sequence[CaseTable], grids: Sequence[Ints]) -> tuple[Ints, list[Any]]:
    """The first table's values are constants, or `_Option`s that stand for the other tables."""
    picker, *options = tables
    index = np.array(np.broadcast_to(grids[0], np.broadcast_shapes(*[grid.shape for grid in grids])))
    values = list(picker.values)
    for code, mark in enumerate(picker.values):
        if type(mark) is _Option:
            np.copyto(index, len(values) + grids[1 + mark.position], where=grids[0] == code)
            values += options[mark.position].values
    return index, values


def _too_many(cases: int | None, limit: int) -> Mistake:
    count = f"{cases:,}" if cases and cases < 10**12 else "too many"
    message = f"this has {count} combinations of values to work through, and the limit is {limit:,}"
    help = "first reduce its parts to few values, with a test, `any`, `all`, `sum`, `min` or `max`"
    return Mistake("not-tractable", message, help=help)
