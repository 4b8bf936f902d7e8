"""Rows to fit to that stay on the workers. Only values go out, and only statistics come back."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np

from pclang.circuit import Variable
from pclang.circuit.arrays import Floats, Ints, starts_of
from pclang.distributed.partitions import ArrayPartition, block_ends, is_frame, naming, whole_rows
from pclang.distributed.shipping import Parcel, shipped
from pclang.errors import DataError
from pclang.files import StrPath
from pclang.fitting.rows import LocalRows, PartSummary, choose_weight_unit, read_part, width_floor
from pclang.fitting.statistics import Statistics
from pclang.fitting.steps import StepMaker
from pclang.tables import ReadOptions

_FAN_IN = 8
Part = tuple[LocalRows, int]
Reader = Callable[..., Part]


class SpreadRows:
    """Each of `parts` is a persisted task that gives `LocalRows`, which Dask rebuilds if it is lost."""

    def __init__(self, parts: Sequence[Any], starts: Ints, weight_unit: float = 1.0) -> None:
        self._parts, self._starts, self.weight_unit = parts, starts, weight_unit
        self._parcels: dict[StepMaker, Any] = {}

    @property
    def height(self) -> int:
        return int(self._starts[-1])

    def collapsed(self) -> "SpreadRows":
        """Equal rows are merged within each partition."""
        parts = dask.persist(*self._each(LocalRows.collapsed))
        return SpreadRows(parts, starts_of(dask.compute(*(part.height for part in parts))))

    def take(self, rows: Ints) -> LocalRows:
        order = np.argsort(rows)
        wanted = np.split(rows[order], np.searchsorted(rows[order], self._starts[1:-1]))
        pieces = dask.compute(
            *(
                dask.delayed(_take)(self._parts[number], own - self._starts[number])
                for number, own in enumerate(wanted)
                if len(own) or number == 0
            )
        )
        cells, weights = (np.concatenate(arrays)[np.argsort(order)] for arrays in zip(*pieces, strict=True))
        return LocalRows(cells, weights)

    def width_floors(self, columns: Sequence[int]) -> list[float]:
        """One column at a time, since a column's distinct values must meet on one worker."""
        merged = (_folded(np.union1d, self._each(LocalRows.distinct, column)) for column in columns)
        return [dask.delayed(width_floor)(distinct).compute() for distinct in merged]

    def statistics(self, steps: StepMaker, values: Floats, only_likelihood: bool = False) -> Statistics:
        tasks = self._each(_statistics, self._parcel(steps), dask.delayed(values), only_likelihood)
        statistics: Statistics = _folded(add, tasks).compute()
        return statistics

    def impossible_place(self, steps: StepMaker, values: Floats) -> str | None:
        places = dask.compute(*self._each(_impossible_place, self._parcel(steps), dask.delayed(values)))
        return next(filter(None, places), None)

    def _each(self, task: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [dask.delayed(task)(part, *arguments) for part in self._parts]

    def _parcel(self, steps: StepMaker) -> Any:
        if steps not in self._parcels:
            self._parcels[steps] = shipped(steps).persist()
        return self._parcels[steps]


def _folded(combine: Callable[[Any, Any], Any], tasks: list[Any]) -> Any:
    """In a fixed tree, so that no digit depends on which worker finishes first."""
    while len(tasks) > 1:
        groups = (tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN))
        tasks = [dask.delayed(reduce)(combine, group) for group in groups]
    return tasks[0]


def _take(part: LocalRows, rows: Ints) -> tuple[Floats, Floats]:
    return part.cells[rows], part.weights[rows]


def _statistics(part: LocalRows, parcel: Parcel, values: Floats, only_likelihood: bool) -> Statistics:
    return part.statistics(parcel.open(), values, only_likelihood)


def _impossible_place(part: LocalRows, parcel: Parcel, values: Floats) -> str | None:
    return part.impossible_place(parcel.open(), values)


def spread_collection(
    data: Any,
    variables: Sequence[Variable],
    weights: Any,
    missing: Iterable[str],
    unknown: Literal["error", "missing"],
) -> SpreadRows:
    read = partial(read_part, variables=variables, missing=missing, unknown=unknown)
    if is_frame(data):
        if not isinstance(weights, str | None):
            raise DataError("the weights of a Dask data frame must be one of its columns: pass its name")
        read = partial(read, weights=weights)
        read(data._meta)
        return _spread([dask.delayed(_read_frame)(read, *part) for part in enumerate(data.to_delayed())])

    array = whole_rows(data, len(variables))
    each_weights = [weights] * array.numblocks[0]
    if not isinstance(weights, str | None):
        weights = da.asarray(weights)
        if weights.shape != array.shape[:1]:
            raise DataError(
                f"an array of shape {array.shape} needs a weight for each row, and sizes that are known "
                f"(see `compute_chunk_sizes`), but `weights` has shape {weights.shape}"
            )
        each_weights = weights.rechunk(array.chunks[:1]).to_delayed()
    blocks = zip(
        array.to_delayed().ravel(), block_ends(array).to_delayed().ravel(), each_weights, strict=True
    )
    return _spread([dask.delayed(_read_block)(read, *block) for block in blocks])


def spread_files(
    paths: Sequence[StrPath],
    variables: Sequence[Variable],
    weights: Any,
    missing: Iterable[str],
    unknown: Literal["error", "missing"],
    options: ReadOptions,
) -> SpreadRows:
    """A partition for each file."""
    read = partial(
        read_part, variables=variables, weights=weights, missing=missing, unknown=unknown, options=options
    )
    return _spread([dask.delayed(read)(path) for path in paths])


def _read_frame(read: Reader, number: int, frame: Any) -> Part:
    with naming(f"partition {number}"):
        rows, total = read(frame)
    place = rows.place
    return rows._replace(place=lambda row: f"partition {number}, {place(row)}"), total


def _read_block(read: "partial[Part]", block: Any, end: Any, weights: Any) -> Part:
    return read(ArrayPartition(block, read.keywords["variables"], end.item() - len(block)), weights=weights)


def _spread(reads: Sequence[Any]) -> SpreadRows:
    persisted = dask.persist(*(read[0] for read in reads), *(dask.delayed(_summary)(read) for read in reads))
    summaries = dask.compute(*persisted[len(reads) :])
    heights, unit = [summary.kept_rows for summary in summaries], choose_weight_unit(summaries)
    parts = [persisted[number] for number in np.flatnonzero(heights)]
    if unit != 1:
        parts = dask.persist(*(dask.delayed(LocalRows.in_units_of)(part, unit) for part in parts))
    return SpreadRows(parts, starts_of([height for height in heights if height]), unit)


def _summary(part: Part) -> PartSummary:
    return PartSummary.of(*part)
