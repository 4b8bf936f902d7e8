"""The descent in vectors: all the rows of a tile make their choices in one region, and then in the next.

A row's *state* in a region is the position of the choice that it meets there. All that depends on the state
is looked up in small tables. Where some rows pass a region by, their state is 0, which leads nowhere.
The picks are those of the row-by-row descent.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Stream, Strip
from pclang.codegen.kernel.instructions.choices import SumOptions, draw_for
from pclang.codegen.kernel.layout import Line
from pclang.codegen.kernel.semirings import Element
from pclang.codegen.llvm.values import F64, I32, I64, Value, concatenate, vector
from pclang.codegen.plan.regions import Regions

_PERMUTED, _MOST_PERMUTED = 16, 128  # The entries that one permute reads, and that a few of them are worth.

# Rough costs, in cycles for each row, by which a circuit gets this descent or the one by rows.
_ROW_CHOICE, _ROW_OPTION, _ROW_LEAF = 28.0, 4.0, 1.0
_REGION, _GATHER, _OPERATION = 1.5, 2.0, 0.06


@dataclass
class _RegionLayout:
    choices: list[int]
    may_be_passed: bool = True
    blocks: list[tuple[int, tuple[int, ...]]] = field(default_factory=list)
    """For each run of choices with the same options: the first one's state, and those options."""
    stops: dict[int, dict[int, int]] = field(default_factory=dict)
    """For each later region, and for each column as `~column`: the node there that each *path* leads to.

    The paths are the options of all the blocks in turn, after one for the rows that pass by.
    """

    @property
    def states(self) -> int:
        return len(self.choices) + self.may_be_passed

    @property
    def paths(self) -> int:
        return sum(len(options) for _, options in self.blocks) + self.may_be_passed

    @property
    def width(self) -> int:
        return max(len(options) for _, options in self.blocks)


class RegionDescent:
    def __init__(self, assembler: Assembler, choice: str) -> None:
        self._assembler, self._choice = assembler, choice
        self._regions: list[_RegionLayout] = []
        self.pays = assembler.tile.rows > 1 and self._lay_out()
        """Whether it should be quicker than the descent by rows."""

    def _lay_out(self) -> bool:
        leaves, is_prior = self._assembler.leaves, self._choice == "prior"
        self._found = found = Regions(leaves)
        self._regions = regions = [_RegionLayout([], False), *map(_RegionLayout, found.choices)]
        places = {node: number for number, region in enumerate(regions) for node in region.choices}
        columns, (choices, options) = leaves.columns.tolist(), found.met
        budget = _ROW_CHOICE * choices + _ROW_OPTION * options * (not is_prior)
        budget += _ROW_LEAF * len(leaves.circuit.variables)
        regions[0].blocks = [(0, (leaves.circuit.root,))]
        for region in regions if found.choices else ():
            state, path = (int(region.may_be_passed),) * 2
            for children, alike in groupby(region.choices, found.children.__getitem__):
                region.blocks.append((state, children))
                state += len(list(alike))
            budget -= _REGION + region.width * (self._look_up_cost(region.states) + 4 * self._operation_cost)
            budget -= 2 * self._operation_cost * region.paths * (not is_prior)
            target_cost = self._look_up_cost(paths := region.paths) + 4 * self._operation_cost
            for option in (option for _, children in region.blocks for option in children):
                for node in found.next_stops(option):
                    region.stops.setdefault(places.get(node, ~columns[node]), {})[path] = node
                path += 1
                if len(region.stops) * target_cost > budget:
                    return False
            budget -= len(region.stops) * target_cost
            for target, nodes in region.stops.items():
                if target > 0 and len(nodes) == paths:
                    regions[target].may_be_passed = False
        return bool(found.choices)

    @property
    def _operation_cost(self) -> float:
        return _OPERATION * (1 if self._assembler.tile.unit == "avx512" else 2)

    def _look_up_cost(self, size: int) -> float:
        is_permuted = self._assembler.tile.unit == "avx512" and size <= _MOST_PERMUTED
        return 2 * _OPERATION * -(-size // _PERMUTED) if is_permuted else _GATHER

    def assemble(self, keys: int, picks: int, values: Ints, names: Ints, tokens: Ints) -> None:
        """For each node, `values` has its offset in scratch memory, and `names` the purpose of its draw."""
        assembler, size = self._assembler, 4 * self._assembler.tile.rows
        marks, slots = tokens.copy(), values.tolist()
        for region in self._regions:
            marks[region.choices] = np.arange(region.may_be_passed, region.states)
        tables = [self._tables(region, marks, names) for region in self._regions]
        at = assembler.pool(np.concatenate([*tables, np.zeros(_PERMUTED, dtype=np.int64)]))
        zeros = Line.ZEROS * assembler.tile.line
        lines: dict[int, int] = {}
        free: list[int] = []
        for number, (region, own_tables) in enumerate(zip(self._regions, tables, strict=True)):
            assembler.start(_emit_region, self._choice)
            assembler.words(lines.get(number, zeros), region.states, at, keys, region.width * (number > 0))
            at += own_tables.nbytes
            for option in range(region.width if number and self._choice != "prior" else 0):
                runs = [(first, slots[own[option]]) for first, own in region.blocks if option < len(own)]
                assembler.words(runs[0][1], len(runs) - 1, *(word for run in runs[1:] for word in run))
            assembler.words(region.paths, len(region.stops))
            for target in region.stops:
                so_far = lines.get(target, zeros)
                if target < 0:
                    lines[target] = picks + size * ~target
                elif target not in lines:
                    lines[target] = free.pop() if free else assembler.reserve(size)
                assembler.words(so_far, lines[target])
            free += [lines[number]] if number in lines else []

    def _tables(self, region: _RegionLayout, marks: Ints, names: Ints) -> Ints:
        """By state: draws' purposes, each option's weights, and first paths. By path: each stop's marks."""
        first = int(region.may_be_passed)
        purposes, first_paths = np.zeros((2, max(region.states, 1)), dtype=np.int64)
        weights = np.zeros((region.width * bool(region.choices), len(purposes)))
        purposes[first : region.states], path = names[region.choices], first
        for state, options in region.blocks:
            first_paths[state:], path = path, path + len(options)
        for state, node in enumerate(region.choices, first):
            own = self._found.weights(node)
            weights[: len(own), state] = own
        by_path = np.zeros((len(region.stops), path), dtype=np.int64)
        for row, nodes in zip(by_path, region.stops.values(), strict=True):
            row[list(nodes)] = marks[list(nodes.values())]
        parts = purposes, self._encoded(weights).view(np.int64), first_paths, by_path
        return np.concatenate([part.ravel() for part in parts])

    def _encoded(self, weights: Floats) -> Floats:
        """For a choice by weight alone, each option has the least draw that takes it."""
        if self._choice != "prior":
            return np.ascontiguousarray(self._assembler.semiring.encode(weights).swapaxes(1, 2))
        least = np.zeros_like(weights)
        least[1:] = weights.cumsum(axis=0)[:-1]
        return np.where(weights > 0, least, np.inf)


def _look_up(context: EmitContext, tables: Stream, size: Value, index: Value) -> Value:
    """The entries of the next table, as 64-bit integers."""
    f, table = context.f, tables.take(size * 8)
    if context.tile.unit != "avx512":
        return table.gather(I64, index)

    def permuted(start: Value | int) -> Value:
        low, high = (table.plus(start * 8 + offset).load(vector(I64, 8)) for offset in (0, 64))
        parts = [index.shuffled(range(row, row + 8)) for row in range(0, index.lanes, 8)]
        name = "llvm.x86.avx512.vpermi2var.q.512"
        return concatenate([low.call(name, low.type, [low, part, high]) for part in parts])

    entries = f.variable(permuted(0))
    with f.when(size > _PERMUTED), f.builder.if_else((size > _MOST_PERMUTED).ir) as (large, small):
        with large:
            entries.value = table.gather(I64, index)
        with small, f.for_(size - _PERMUTED, _PERMUTED) as start:
            entries.value = (index >= start + _PERMUTED).select(permuted(start + _PERMUTED), entries.value)
    return entries.value


class _RegionOptions(SumOptions):
    """Each row's choice in one region.

    An option's operands are its value in the first block, and a count of later blocks, each with its first
    state and the value there.
    """

    def __init__(self, strip: Strip, state: Value, states: Value, tables: Stream) -> None:
        super().__init__(strip, strip.context.code.word())
        self._state, self._states, self._tables = state, states, tables
        self._starts = strip.context.code.cursor.value, tables.cursor.value

    def _number(self) -> Value:
        return _look_up(self._context, self._tables, self._states, self._state).bits_as(F64)

    @contextmanager
    def _terms(self) -> Iterator[tuple[Value, Element]]:
        strip, context = self._strip, self._context
        context.code.cursor.value, self._tables.cursor.value = self._starts
        with context.f.for_(self._count) as option:
            value = context.accumulator(strip.load(context.place()))
            with context.repeat():
                value.replace(self._state >= context.code.word(), strip.load(context.place()))
            constant = tuple(self._number() for _ in range(context.semiring.constant_size // 8))
            yield option, context.semiring.multiply(context.semiring.decode(constant), value.value)

    def by_weight(self, draw: Value) -> Value:
        chosen = self._first_option()
        with self._f.for_(self._count) as option:
            self._move_if(self._number() <= draw, chosen, option)
        return chosen.value


def _emit_region(context: EmitContext, choice: str) -> None:
    """Make each row's choice, and record its state in each later region and its leaf in each column.

    Each of those *stops* has two operands: the line with what earlier regions recorded, and the new line.
    """
    tile = context.tile
    with context.strips(
        min(tile.rows, max(tile.lanes, tile.accumulators // (4 * context.components)))
    ) as strip:
        state, states = strip.read(context.place(), I32).to(I64), context.code.word().maximum(1)
        tables, keys = Stream(context.f.variable(context.pooled())), context.place()
        if choice == "best":
            tables.take(states * 8)
            option = _RegionOptions(strip, state, states, tables).best()
        else:
            draw = draw_for(strip, keys, _look_up(context, tables, states, state))
            options = _RegionOptions(strip, state, states, tables)
            option = options.by_weight(draw) if choice == "prior" else options.by_share(draw)
        path, paths = option + _look_up(context, tables, states, state), context.code.word()
        with context.repeat():
            notes = strip.read(context.place(), I32) | _look_up(context, tables, paths, path).to(I32)
            strip.write(context.place(), notes)
