"""MAP and sampling, part one: each row walks down from the root, and so picks one leaf for each variable.

The rows of a tile go down together, by turns: all make their waiting *choices* at sums, then all open
their waiting *products*. So no row waits on its own last step, and they share the cache.
Where rows all go much the same way, `region_descent` takes over.

A choice's record is its count of options, the place of its first weight, and each option's reference
and value; for conditional samples, the sum's node follows. A product's is a count and references to visit,
then a count and leaves, each with where it is noted and its token. A *reference* is a record's offset plus
its kind.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import PRODUCT, SUM
from pclang.circuit.arrays import Floats, Ints, owners, starts_of
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext, Stream, Strip
from pclang.codegen.kernel.instructions.choices import RecordedChoice, draw_for
from pclang.codegen.kernel.instructions.region_descent import RegionDescent
from pclang.codegen.llvm.values import I32, I64, Value
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.steps import Descend

_IS_CHOICE, _IS_PRODUCT = 1, 2
# A product's lists come in blocks, since the end of a short loop is hard to predict. The zeros that fill
# a block are references to nothing, and notes of 0 in the line of zeros.
_VISITS_IN_BLOCK, _LEAVES_IN_BLOCK = 2, 4
_NODES_IN_CHUNK = 2**16  # Working arrays for all the edges of a huge circuit would take gigabytes.


def assemble_descent(assembler: Assembler, step: Descend, tokens: Ints, keys: int, picks: int) -> None:
    """In scratch memory, `keys` has the rows' random keys, and `picks` gets each picked leaf's token."""
    circuit, tile, is_leaf = assembler.leaves.circuit, assembler.tile, assembler.leaves.is_leaf
    layout, values = _RecordLayout(assembler, step.choice == "posterior"), _value_offsets(assembler, step)
    if (by_regions := RegionDescent(assembler, step.choice)).pays:
        names = 4 * layout.starts if step.choice == "prior" else np.arange(circuit.num_nodes)
        by_regions.assemble(keys, picks, values, names, tokens)
        return

    # A row's waiting nodes have disjoint scopes.
    waiting = [assembler.reserve(tile.line * (len(circuit.variables) + 1)) for _ in range(2)]
    records, weights = np.zeros(layout.starts[-1], dtype=np.uint32), []
    references = 4 * layout.starts[:-1] + np.where(
        layout.is_choice, np.uint8(_IS_CHOICE), np.uint8(_IS_PRODUCT)
    )
    weight_count = 0
    for nodes, parents, children, chunk_weights in _edges(assembler):
        at, is_choice, options = layout.starts[nodes], layout.is_choice[nodes], layout.options[nodes]
        visits, has_record = layout.visits[nodes], layout.has_record[nodes]
        is_option, is_product = is_choice[parents], has_record & ~is_choice
        is_visit = ~is_option & ~is_leaf[children]
        is_pick = ~is_option & ~is_visit & has_record[parents]
        records[at[is_choice]] = options[is_choice]
        records[at[is_choice] + 1] = weight_count + starts_of(options)[:-1][is_choice]
        if step.choice == "posterior":
            records[(at + 2 + 2 * options)[is_choice]] = nodes.start + np.flatnonzero(is_choice)
        records[at[is_product]] = visits[is_product]
        records[(at + 1 + visits)[is_product]] = layout.leaves[nodes][is_product]
        chosen, picked = children[is_option], children[is_pick]
        _fill(records, at + 2, parents[is_option], references[chosen], values[chosen])
        _fill(records, at + 1, parents[is_visit], references[children[is_visit]])
        notes = picks + 4 * tile.rows * assembler.leaves.columns[picked]
        _fill(records, at + 2 + visits, parents[is_pick], notes, tokens[picked])
        own = chunk_weights[is_option]
        weights.append(
            _running_totals(own, options) if step.choice == "prior" else assembler.semiring.encode(own)
        )
        weight_count += len(own)
    encoded = np.concatenate(weights)

    assembler.start(_emit_descent, step.choice)
    assembler.words(
        assembler.pool(records), assembler.pool(encoded), references[circuit.root], keys, *waiting
    )


def _value_offsets(assembler: Assembler, step: Descend) -> Ints:
    """For each node that is an option, where its value is in scratch memory."""
    offsets, options = np.zeros(len(step.values), dtype=np.int64), np.flatnonzero(step.values >= 0)
    offsets[options] = [assembler.slots[node] for node in step.values[options].tolist()]
    return offsets


class _RecordLayout:
    """For each node, what its record holds, and the word at which that starts."""

    def __init__(self, assembler: Assembler, names_nodes: bool) -> None:
        circuit, is_leaf = assembler.leaves.circuit, assembler.leaves.is_leaf
        self.options, self.visits, self.leaves = np.zeros((3, circuit.num_nodes), dtype=np.int32)
        self.has_record = ~is_leaf
        self.has_record[circuit.root] = True
        for nodes, parents, children, weights in _edges(assembler):
            count = partial(np.bincount, minlength=nodes.stop - nodes.start)
            is_option = ((circuit.kinds[nodes] != PRODUCT) & (count(parents[weights > 0]) > 1))[parents]
            self.has_record[children[is_option]] = True
            self.options[nodes] = count(parents[is_option])
            visits, leaves = (
                count(parents[~is_option & (is_leaf[children] == each)]) for each in (False, True)
            )
            self.visits[nodes] = np.maximum(-(-visits // _VISITS_IN_BLOCK), 1) * _VISITS_IN_BLOCK
            self.leaves[nodes] = -(-leaves // _LEAVES_IN_BLOCK) * _LEAVES_IN_BLOCK
        self.is_choice = self.options > 0
        sizes = 2 + np.where(self.is_choice, 2 * self.options + names_nodes, self.visits + 2 * self.leaves)
        self.starts = starts_of(sizes * self.has_record)


def _fill(records: NDArray[np.uint32], firsts: Ints, parents: Ints, *fields: Ints) -> None:
    """Write an item of these fields for each edge, from its parent's word in `firsts` on."""
    ranks = np.arange(len(parents)) - starts_of(np.bincount(parents, minlength=len(firsts)))[parents]
    places = firsts[parents] + ranks * len(fields)
    for number, field in enumerate(fields):
        records[places + number] = field


def _running_totals(weights: Floats, sizes: NDArray[np.int32]) -> Floats:
    """Within each sum."""
    totals, starts = np.empty_like(weights), starts_of(sizes)[:-1]
    for size in np.unique(sizes[sizes > 0]).tolist():
        places = starts[sizes == size, None] + np.arange(size)
        totals[places] = weights[places].cumsum(axis=1)
    return totals


def _edges(assembler: Assembler) -> Iterator[tuple[slice, Ints, Ints, Floats]]:
    """Some nodes at a time, and their edges' rising parents (among those nodes), children and weights.

    Edges of weight 0 are left out. A leaf is its own child.
    """
    circuit, all_leaves = assembler.leaves.circuit, assembler.leaves.is_leaf
    for first in range(0, circuit.num_nodes, _NODES_IN_CHUNK):
        nodes = slice(first, min(first + _NODES_IN_CHUNK, circuit.num_nodes))
        starts, is_leaf = circuit.child_starts[first : nodes.stop + 1], all_leaves[nodes]
        edges, parents, leaves = slice(starts[0], starts[-1]), owners(starts), np.flatnonzero(is_leaf)
        weights = circuit.weights[edges]
        if not isinstance(circuit, InputGraph):  # As `convex_weights`, with no copy of all a huge circuit's.
            is_term = circuit.kinds[nodes][parents] == SUM
            weights = weights / np.where(is_term, np.bincount(parents, weights)[parents], 1.0)
        kept = (weights > 0) & ~is_leaf[parents]
        places = (parents := parents[kept]).searchsorted(leaves)
        yield (
            nodes,
            np.insert(parents, places, leaves),
            np.insert(circuit.children[edges][kept], places, first + leaves),
            np.insert(weights[kept], places, 1.0),
        )


class _Waiting:
    """A list for each kind of record. An item is a reference, with its row in the high half."""

    def __init__(self, context: EmitContext) -> None:
        self.choices, self.products = context.place(), context.place()
        self.choice_bytes, self.product_bytes = context.f.variable(0), context.f.variable(0)

    def add(self, row: Value, reference: Value) -> None:
        """With no branch: the item goes on both lists, and only the right one grows."""
        item = (row << 32) | reference
        self.choices.plus(self.choice_bytes.value).store(item)
        self.products.plus(self.product_bytes.value).store(item)
        self.choice_bytes.value += (reference & _IS_CHOICE) * (8 // _IS_CHOICE)
        self.product_bytes.value += (reference & _IS_PRODUCT) * (8 // _IS_PRODUCT)


def _emit_descent(context: EmitContext, choice: str) -> None:
    f = context.f
    records, weights, root, keys = context.pooled(), context.pooled(), context.code.word(), context.place()
    waiting = _Waiting(context)
    with f.for_(context.tile.rows) as row:
        waiting.add(row, root)

    def unpack(address: Value) -> tuple[Value, Value]:
        item = address.load(I64)
        return item >> 32, item & (2**32 - 4)

    with f.while_(lambda: (waiting.choice_bytes.value | waiting.product_bytes.value) != 0):
        # Each choice adds at most one, and so overwrites only those that are made.
        size, waiting.choice_bytes.value = waiting.choice_bytes.value, f.constant(0)
        with f.for_(size, 8) as offset:
            row, record = unpack(waiting.choices.plus(offset))
            strip = Strip(context, row, 1)
            sum_ = RecordedChoice(strip, records.plus(record), weights)
            if choice == "best":
                option = sum_.best()
            else:
                # A sweep draws by the node too, so a seed's rows do not depend on the plan.
                draw = draw_for(strip, keys, record if choice == "prior" else sum_.node)
                option = sum_.by_weight(draw) if choice == "prior" else sum_.by_share(draw)
            waiting.add(row, sum_.reference(option))
        with f.while_(lambda: waiting.product_bytes.value != 0):
            waiting.product_bytes.value -= 8
            row, record = unpack(waiting.products.plus(waiting.product_bytes.value))
            _open_product(context, waiting, row, Stream(f.variable(records.plus(record))))


def _open_product(context: EmitContext, waiting: _Waiting, row: Value, record: Stream) -> None:
    with context.f.for_(record.word(), _VISITS_IN_BLOCK):
        for _ in range(_VISITS_IN_BLOCK):
            waiting.add(row, record.word())
    notes = context.scratch.plus(row * 4)
    with context.f.for_(record.word(), _LEAVES_IN_BLOCK):
        for _ in range(_LEAVES_IN_BLOCK):
            notes.plus(record.word()).store(record.word().to(I32))
