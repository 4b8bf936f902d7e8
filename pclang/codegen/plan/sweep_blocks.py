"""Finding the dense tables in a sweep: sums over the same operands become *blocks*, which run together.

An elimination multiplies a table by a matrix, or by another table. Either way several sums read one list of
operands, so a block loads each operand once for all its sums, and updates its derivative once.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints, items, select_segments
from pclang.codegen.plan.steps import ONES, Places, SweepRun

WIDEST_BLOCK = 4
LEAST_BLOCKED_TERMS = 4096  # In a layer. Looking for blocks among fewer takes longer than they save.


class BinarySums(NamedTuple):
    """Sums of weight × left × right. Sum i has the terms `starts[i]:starts[i + 1]`. The place 0 holds 1."""

    starts: Ints
    lefts: Places
    rights: Places
    weights: Floats


def in_blocks(terms: BinarySums, first_place: int) -> tuple[list[SweepRun], Places]:
    """The same sums, whose places start at `first_place`, and where each place has moved. The last stays."""
    moved = np.arange(first_place + len(terms.starts) - 1, dtype=np.int32)
    runs: list[SweepRun] = []
    for first, stop, is_layer in _parts(terms, first_place):
        own = slice(terms.starts[first], terms.starts[stop])
        starts = terms.starts[first : stop + 1] - own.start
        part = BinarySums(starts, moved[terms.lefts[own]], moved[terms.rights[own]], terms.weights[own])
        place = first_place + first
        if not is_layer:
            runs.append(_run(place, starts, [part.rights, part.lefts], [part.weights]))
            continue
        for sums, block_starts, operands, weights in _blocks(part):
            runs.append(_run(place, block_starts, operands, weights))
            moved[first_place + first + sums] = np.arange(place, place := place + len(sums))
    return runs, moved


def _run(place: int, starts: Ints, operands: list[Places], weights: list[Floats]) -> SweepRun:
    for column, places in enumerate(operands):
        if len(ones := np.flatnonzero(places == 0)):
            places[ones] = (ones * len(operands) + column) % ONES
    return SweepRun(place, starts.astype(np.int32), np.column_stack(operands), np.column_stack(weights))


def _parts(terms: BinarySums, first_place: int) -> Iterator[tuple[int, int, bool]]:
    """Ranges of sums, and whether each is a large *layer*: one in which no sum reads another."""
    count, starts = len(terms.starts) - 1, items(terms.starts)
    latest = np.maximum.reduceat(np.maximum(terms.lefts, terms.rights), terms.starts[:-1])
    np.maximum.accumulate(latest, out=latest)
    first = done = 0
    while first < count:
        stop = int(latest.searchsorted(np.int32(first_place + first)))
        if starts[stop] - starts[first] >= LEAST_BLOCKED_TERMS:
            if done < first:
                yield done, first, False
            yield first, stop, True
            done = stop
        first = stop
    if done < count:
        yield done, count, False


def _blocks(layer: BinarySums) -> Iterator[tuple[Ints, Ints, list[Places], list[Floats]]]:
    """For each shape of block: its sums in their new order, and the contents of their `SweepRun`."""
    layer, order = _with_equal_lists_adjacent(layer)
    starts, old_terms = select_segments(layer.starts, order)
    sizes, lefts, rights = np.diff(starts), layer.lefts[old_terms], layer.rights[old_terms]
    before = np.arange(len(old_terms)) - sizes.repeat(sizes)

    def is_as_before(places: Places) -> Bools:
        is_equal: Bools = np.logical_and.reduceat(places == places[before], starts[:-1])
        is_equal[0] = False
        is_equal[1:] &= sizes[1:] == sizes[:-1]
        return is_equal

    ranks = np.arange(len(sizes))
    ranks -= np.maximum.accumulate(np.where(is_as_before(rights), 0, ranks))
    opens_block = ranks % WIDEST_BLOCK == 0
    firsts = np.flatnonzero(opens_block)
    shares_lefts = np.logical_and.reduceat(is_as_before(lefts) | opens_block, firsts)
    shapes = 2 * np.diff(firsts, append=len(sizes)) + shares_lefts
    for shape in np.flatnonzero(np.bincount(shapes)).tolist():
        (width, has_one_left), chosen = divmod(shape, 2), firsts[shapes == shape]
        block_starts, first_terms = select_segments(starts, chosen)
        steps = sizes[chosen].repeat(sizes[chosen]) if width > 1 else 0
        members = [first_terms + member * steps for member in range(width)]
        operands = [rights[first_terms], *(lefts[each] for each in members[: 1 if has_one_left else width])]
        weights = [layer.weights[old_terms[each]] for each in members]
        yield order[chosen[:, None] + np.arange(width)].ravel(), block_starts, operands, weights


def _with_equal_lists_adjacent(layer: BinarySums) -> tuple[BinarySums, Ints]:
    """The layer with the larger table on the right, and an order of its sums that passes over that once."""
    firsts = layer.starts[:-1]
    hashes = []
    for places in (layer.lefts, layer.rights):
        mixed = places.view(np.uint32) * np.uint32(0x9E3779B1)
        mixed ^= mixed >> 15
        hashes.append(np.add.reduceat(mixed, firsts, dtype=np.uint32))
    left_lists, right_lists = (np.count_nonzero(np.diff(np.sort(each))) for each in hashes)
    if left_lists > right_lists:
        layer, hashes = layer._replace(lefts=layer.rights, rights=layer.lefts), hashes[::-1]
    keys = np.minimum(np.diff(layer.starts), 255) << 31 | layer.rights[firsts]
    keys = (keys << 14 | hashes[1] >> 18) << 10 | hashes[0] >> 22
    return layer, keys.argsort()
