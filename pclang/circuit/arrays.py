"""Array types, and ragged arrays: one flat array cut into segments at `starts`."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
_Item = TypeVar("_Item")


def starts_of(sizes: ArrayLike) -> Ints:
    """Where each segment starts, and then the total size."""
    starts = np.zeros(np.size(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, dtype=np.int64, out=starts[1:])
    return starts


def owners(starts: Ints) -> Ints:
    """The segment that each item belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def select_segments(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The starts of the chosen segments once they are packed together, and their items' old positions."""
    sizes = starts[chosen + 1] - (firsts := starts[chosen])
    return starts_of(sizes), ranges(firsts, sizes)


def ranges(firsts: Ints, sizes: Ints) -> Ints:
    """`range(first, first + size)` for each pair, one after the other."""
    numbers: Ints = (firsts - sizes.cumsum() + sizes).repeat(sizes)
    numbers += np.arange(len(numbers))
    return numbers


def interleaved(parts: Sequence[tuple[Ints, ArrayLike]]) -> Ints:
    """Merge ragged arrays: the first segment of each, then the second of each, and so on.

    Each part is one such array, as the sizes of its segments and its flat items.
    """
    starts = starts_of(sum(sizes for sizes, _ in parts))
    merged, firsts = np.empty(starts[-1], dtype=np.int64), starts[:-1]
    for sizes, numbers in parts:
        merged[ranges(firsts, sizes)] = numbers
        firsts = firsts + sizes
    return merged


def reachable(starts: Any, children: Any, roots: Iterable[int]) -> Ints:
    """The roots and all nodes below them, in rising order. Node n's children are segment n."""
    reached = bytearray(len(starts) - 1)
    waiting = list(roots)
    for root in waiting:
        reached[root] = True
    while waiting:
        node = waiting.pop()
        for child in children[starts[node] : starts[node + 1]]:
            if not reached[child]:
                reached[child] = True
                waiting.append(child)
    return np.flatnonzero(reached)


def reachable_along(tails: Ints, heads: Ints, sources: Iterable[int], count: int) -> Bools:
    """Which of `count` nodes are a source, or follow from one along the arrows from `tails` to `heads`."""
    starts = starts_of(np.bincount(tails, minlength=count))
    reached = np.zeros(count, dtype=np.bool_)
    reached[reachable(items(starts), items(heads[np.argsort(tails, kind="stable")]), sources)] = True
    return reached


def reachable_objects(roots: Iterable[_Item], successors: Callable[[_Item], Iterable[_Item]]) -> list[_Item]:
    """As `reachable`, for a graph whose nodes are Python objects. The nearest to the roots come first."""
    reached = list(seen := dict.fromkeys(roots))
    for node in reached:
        for successor in successors(node):
            if successor not in seen:
                seen[successor] = None
                reached.append(successor)
    return reached


def row_bytes(table: NDArray[Any]) -> NDArray[np.void]:
    """Each row as one value that sorts. Bytes are compared, so NaN equals NaN, and -0 is not 0."""
    rows = np.ascontiguousarray(table)
    return rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()


def distinct_rows(table: NDArray[Any]) -> tuple[Ints, Ints]:
    """The first row of each kind, and the kind of each row. `np.unique(axis=0)` is slower."""
    _, firsts, kinds = np.unique(row_bytes(table), return_index=True, return_inverse=True)
    return firsts, kinds


def gap_patterns(cells: Floats) -> tuple[Bools, list[Ints]]:
    """Patterns × columns, true for a missing cell, and the rows that have each pattern."""
    is_gap = np.isnan(cells)
    if len(cells) and not is_gap.any():
        return is_gap[:1], [np.arange(len(cells))]
    firsts, kinds = distinct_rows(np.packbits(is_gap, axis=1))
    return is_gap[firsts], np.split(np.argsort(kinds, kind="stable"), np.bincount(kinds).cumsum())[:-1]


def extend(target: "array[Any]", numbers: ArrayLike) -> None:
    """Append all of a NumPy array to a growing one."""
    target.frombytes(np.ascontiguousarray(numbers, dtype=target.typecode).reshape(-1).view(np.uint8).data)


def items(numbers: NDArray[Any]) -> Any:
    """For reading single items quickly: a list, or a view where a list would take too much memory."""
    return numbers.tolist() if len(numbers) < 2**20 else np.ascontiguousarray(numbers).data


def mixed(numbers: Ints) -> Ints:
    """A hash of each number, in which each of its bits has moved all the others."""
    bits = numbers.view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(bits ^ (bits >> np.uint64(29))).view(np.int64)
