"""Dense layers that stay in single precision from one to the next, as the steps of an HMM can.

Between two layers, each result is multiplied by one leaf of the same column. The floats are ratios to a
*scale*, which is a double for each row. The scale takes over the first result's exponent, and the greatest
of the leaves' values. With every weight in [w, 1], the greatest source of the next layer is then at least w,
and its results are between w² and 2 / w. So a float that underflows is negligible in every sum.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext
from pclang.codegen.kernel.folding import Folding
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.matrices import MatrixAssembler, can_rescale
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.llvm.values import F32, F64, I32, I64, Value, concatenate, vector
from pclang.codegen.plan.passes import count_reads
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.steps import ONE, Matrix, Step, Sum
from pclang.records import record

_SMALLEST_WEIGHT = 2.0**-36
_EXPONENT_BITS = 0xFF << 23
_PERMUTES = {"avx512": "llvm.x86.avx512.permvar.sf.512", "avx2": "llvm.x86.avx2.permps"}


class _ChainLayer(NamedTuple):
    """Its sources are the results of the layer before, in their order, each times one of `leaves`."""

    leaves: Ints
    weights: Ints


@record
class Float32Chain(Step):
    first: Matrix
    later: list[_ChainLayer]
    targets: Sequence[int]

    def reads(self) -> Sequence[int]:
        return self.first.sources

    def writes(self) -> Sequence[int]:
        return self.targets


def link_layers(plan: Plan, tile: Tile, folding: Folding) -> list[Step]:
    """The plan's steps, with each run of such layers as one. This is only for plain doubles."""
    if tile.unit not in _PERMUTES or Matrix not in map(type, plan.steps):
        return plan.steps
    uses = count_reads(plan.steps)
    is_small, columns = folding.fields > 0, folding.columns
    is_small[len(plan.leaves.columns) :] = False
    products: dict[int, tuple[int, int, int]] = {}
    """For each node that is a layer's result times a leaf: that result, the leaf, and the step's position."""
    layers: dict[int, int] = {}
    """For each result, the position of its layer."""
    steps: dict[int, Any] = dict(enumerate(plan.steps))
    for position, step in enumerate(plan.steps):
        if isinstance(step, Sum) and len(step.terms) == 1 and uses[step.target] == 1:
            weight, nodes, tables = step.terms[0]
            if (
                weight == ONE
                and len(nodes) == len(tables) == 1
                and nodes[0] in layers
                and uses[nodes[0]] == 1
            ):
                products[step.target] = nodes[0], tables[0], position
        elif isinstance(step, Matrix) and can_rescale(plan, step.weights, 4, _SMALLEST_WEIGHT):
            layers.update(dict.fromkeys(step.targets, position))
            if not all(node in products for node in step.sources):
                continue
            results, leaves, sums = np.array([products[node] for node in step.sources]).T
            before, order = steps[layers[results[0]]], np.argsort(results)
            is_whole = results[order].tolist() == list(before.targets)
            if is_whole and is_small[leaves].all() and len(set(columns[leaves].tolist())) == 1:
                for replaced in (layers[results[0]], *sums):
                    del steps[replaced]
                linked = before if isinstance(before, Float32Chain) else Float32Chain(before, [], ())
                linked.later.append(_ChainLayer(leaves[order], step.weights[:, order]))
                steps[position], linked.targets = linked, step.targets
    return list(steps.values())


def assemble_chain(
    assembler: Assembler, columns: ColumnLayout, matrices: MatrixAssembler, step: Float32Chain
) -> None:
    tile, weights = assembler.tile, step.first.weights
    widest, line = max(len(layer.leaves) for layer in step.later), 4 * tile.rows
    first_sources = [assembler.slots[node] for node in step.first.sources]
    scale, sources = matrices.rescale(first_sources, 4, room=max(widest, len(first_sources)) + widest)
    first_source, first_result = sources[0], sources[0] + line * max(widest, len(sources))
    positions = assembler.pool(tile.arrange(np.arange(2**tile.index_bits).view(np.float64)))
    for leaves, next_weights in step.later:
        results = range(first_result, first_result + line * len(leaves), line)
        matrices.multiply(sources, weights, results, 4, scale, _SMALLEST_WEIGHT, stays_rescaled=True)
        column = assembler.leaves.columns[leaves[0]]
        tables = assembler.section(partial(_tables, tile, leaves, columns.states[column]))
        assembler.start(_emit_leaves)
        assembler.words(
            columns.codes[column], positions, tables, scale, first_result, first_source, len(leaves)
        )
        sources, weights = range(first_source, first_source + line * len(leaves), line), next_weights
    matrices.multiply(
        sources, weights, [assembler.slots[node] for node in step.targets], 4, scale, _SMALLEST_WEIGHT
    )


def _tables(tile: Tile, leaves: Ints, states: int, plan: Plan) -> NDArray[np.float32]:
    """A table of the leaves' greatest value in doubles, and then one of each leaf's ratio to it in floats."""
    logs: Floats = plan.leaves.tables[
        plan.leaves.starts[leaves, None] + np.arange(2**tile.index_bits).clip(0, states)
    ]
    greatest = logs.max(axis=0)
    ratios = np.exp(logs - np.nan_to_num(greatest, neginf=0)).astype(np.float32)
    return np.concatenate([tile.arrange(np.exp(greatest)).view(np.float32), ratios.ravel()])


def _emit_leaves(context: EmitContext) -> None:
    """From a layer's results to the next one's sources."""
    tile, entries = context.tile, 2**context.tile.index_bits
    with context.strips(tile.rows) as strip:
        codes = context.place().load(tile.word)
        indexes = tile.look_up(context.pooled(), codes).bits_as(I64).to(I32)
        tables, scale, results, sources = context.pooled(), context.place(), context.place(), context.place()
        # Only a row whose results are all 0 needs the lower bound.
        power = (strip.read(results, F32).maximum(2.0**-100).bits_as(I32) & _EXPONENT_BITS).bits_as(F32)
        strip.write(scale, strip.read(scale) * power.to(F64) * tile.look_up(tables, codes))
        inverse = 1.0 / power
        with context.f.for_(context.code.word()) as leaf:
            table = tables.plus(8 * entries).plus(leaf * (4 * entries)).load(vector(F32, entries))
            offset = leaf * (4 * tile.rows)
            result = strip.read(results.plus(offset), F32) * inverse
            strip.write(sources.plus(offset), result * _look_up(tile, table, indexes))


def _look_up(tile: Tile, table: Value, indexes: Value) -> Value:
    """A table of floats fills one register. A tile with fewer rows than that repeats them."""
    parts = [
        indexes.shuffled([(first + lane) % tile.rows for lane in range(table.lanes)])
        for first in range(0, tile.rows, table.lanes)
    ]
    found = concatenate([table.call(_PERMUTES[tile.unit], table.type, [table, part]) for part in parts])
    return found.shuffled(range(tile.rows))
