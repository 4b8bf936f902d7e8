"""A model's answers on each partition, as lazy arrays and data frames."""

import itertools
import math
import operator
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import dask.array as da
import numpy as np

from pclang import tables
from pclang.circuit import Variable
from pclang.circuit.arrays import Floats, starts_of
from pclang.distributed.partitions import ArrayPartition, block_ends, is_frame, naming, whole_rows
from pclang.distributed.shipping import Parcel, ShippedModel, shipped
from pclang.errors import DataError
from pclang.tables.names import state_text
from pclang.tables.rows import is_dask

_FILLING = ("impute", "map", "sample")
_PARTITION_CELLS = 4 << 20
_UNMATCHED = "`low` and `high` must be Dask collections with the same partitions, or one a single row"
_MATRIX = np.empty((0, 0))


@dataclass(frozen=True)
class _MethodCall:
    """A call of a model's method, less the arguments `spread`, which come a partition at a time."""

    method: str
    spread: tuple[str, ...]
    options: Mapping[str, Any]

    def run(self, model: ShippedModel, parts: Sequence[Any], first: int = 0) -> Any:
        if len(parts) > 1 and len(parts[0]) != len(parts[1]):
            raise DataError(_UNMATCHED)
        options = {**self.options, **dict(zip(self.spread, parts, strict=True))}
        if self.method == "sample":
            options["first_row"] = options.get("first_row", 0) + first
        return getattr(model, self.method)(**options)


def ask(model: ShippedModel, method: str, arguments: Mapping[str, Any]) -> Any:
    """`model.method(**arguments)`, lazily. What is wrong whatever the rows hold is raised at once."""
    spread = {name: value for name, value in arguments.items() if is_dask(value)}
    options: dict[str, Any] = {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in arguments.items()
        if name not in spread
    }
    if method == "sample":
        if options.get("n") is not None or options.get("output") is not None:
            raise TypeError(
                "Dask rows are each completed once, in their own form: leave out `n` and `output`"
            )
        options["seed"] = _seed(options.get("seed"))
    call, (data, *others) = _MethodCall(method, tuple(spread), options), spread.values()
    if any(is_frame(other) != is_frame(data) or _cuts(other) != _cuts(data) for other in others):
        raise DataError(_UNMATCHED)
    if method == "log_prob_between" and not others:
        bound = options["high" if "low" in spread else "low"]
        if not isinstance(bound, Mapping) and len(bound) != 1:
            raise DataError(_UNMATCHED)
    return (_on_frames if is_frame(data) else _on_arrays)(model, call, [data, *others])


def _cuts(data: Any) -> Any:
    return data.divisions if is_frame(data) else np.nan_to_num(data.chunks[0]).tolist()


def _seed(seed: int | None) -> int:
    """Chosen now, so that a partition which is computed twice has the same rows."""
    return secrets.randbits(64) if seed is None else seed


def _matrix(answer: Any, height: int) -> Floats:
    if isinstance(answer, dict):
        return np.hstack([np.empty((height, 0)), *answer.values()])
    return np.asarray(answer.reshape(height, math.prod(answer.shape[1:])))


def _spans(posteriors: Mapping[str, Floats]) -> dict[str, slice]:
    starts = starts_of([posterior.shape[1] for posterior in posteriors.values()]).tolist()
    return dict(zip(posteriors, map(slice, starts, starts[1:]), strict=True))


def _on_arrays(model: ShippedModel, call: _MethodCall, arrays: Sequence[Any]) -> Any:
    width = len(model.circuit.variables)
    arrays = [whole_rows(array, width) for array in arrays]
    example = call.run(model, [np.empty((0, width), array.dtype) for array in arrays])
    matrix = da.map_blocks(
        _answer_block,
        shipped(model),
        call,
        block_ends(arrays[0]),
        *arrays,
        chunks=(arrays[0].chunks[0], _matrix(example, 0).shape[1]),
        meta=_MATRIX,
    )
    if isinstance(example, dict):
        return {name: matrix[:, span] for name, span in _spans(example).items()}
    if example.ndim > 2:  # A joint table.
        shape = example.shape[1:]
        chunks, new_axes = (matrix.chunks[0], *shape), range(2, example.ndim)
        return matrix.map_blocks(np.reshape, (-1, *shape), chunks=chunks, new_axis=new_axes, meta=example)
    return matrix[:, 0] if example.ndim == 1 else matrix


def _answer_block(parcel: Parcel, call: _MethodCall, end: Any, *blocks: Any) -> Floats:
    model, height = parcel.open(), len(blocks[0])
    first = end.item() - height
    if call.method != "log_prob_between":  # Bounds need not be in the domains.
        blocks = (ArrayPartition(blocks[0], model.circuit.variables, first),)
    return _matrix(call.run(model, blocks, first), height)


def _on_frames(model: ShippedModel, call: _MethodCall, frames: Sequence[Any]) -> Any:
    import dask.dataframe as dd
    import pandas as pd

    frame, variables = frames[0], model.circuit.variables
    example = call.run(model, [each._meta for each in frames])
    if call.method in _FILLING:
        meta = _filled_meta(frame._meta, variables, call.options)
    else:
        meta = pd.DataFrame(_matrix(example, 0), index=frame._meta.index)
    # Only a draw depends on the rows before it, so only `sample` waits for them to be counted.
    ends = frame.map_partitions(_height, meta=(None, "i8")).cumsum() if call.method == "sample" else None
    result = dd.map_partitions(
        _answer_frame,
        *frames,
        ends,
        shipped(model),
        call,
        meta.dtypes.tolist(),
        meta=meta,
        enforce_metadata=False,
        align_dataframes=False,
    )
    if call.method in _FILLING:
        return result
    states = {variable.name: variable.domain.states for variable in variables}
    if isinstance(example, dict):
        return {name: _named(result, span.start, states[name]) for name, span in _spans(example).items()}
    if example.ndim == 1:
        return result[0].rename("log_prob" if call.method == "log_prob_between" else call.method)
    if call.method == "quantile":
        return _named(result, 0, np.asarray(call.options["levels"]).tolist())
    if call.method == "posterior":
        columns = tables.positions(call.options["name"], variables, "the posterior")
        joint_states = itertools.product(*(variables[column].domain.states for column in columns))
        return _named(result, 0, [", ".join(map(state_text, each)) for each in joint_states])
    return _named(result, 0, list(states))


def _named(frame: Any, first: int, names: Sequence[Any]) -> Any:
    """Names are text, as Parquet needs: Dask would take [False, True] for a mask."""
    texts = list(map(state_text, names))
    positions = list(range(first, first + len(names)))
    return frame[positions].rename(columns=dict(zip(positions, texts, strict=True)))


def _height(part: Any) -> Any:
    import pandas as pd

    return pd.Series([len(part)])


def _answer_frame(*arguments: Any, partition_info: Mapping[str, Any]) -> Any:
    import pandas as pd

    *parts, end, parcel, call, dtypes = arguments
    part = parts[0]
    with naming(f"partition {partition_info['number']}"):
        answer = call.run(parcel.open(), parts, 0 if end is None else end.item() - len(part))
    if call.method not in _FILLING:
        return pd.DataFrame(_matrix(answer, len(part)), index=part.index)
    # A column that filling may widen is widened in every partition, gaps or none.
    for position, (before, after, promised) in enumerate(
        zip(part.dtypes, answer.dtypes, dtypes, strict=False)
    ):
        if before == after != promised and after != "category":
            answer.isetitem(position, answer.iloc[:, position].astype(promised))
    return answer


def _filled_meta(meta: Any, variables: Sequence[Variable], options: Mapping[str, Any]) -> Any:
    """The columns that filling gives, found by filling a row that has every gap that its types allow."""
    from dask.dataframe.utils import clear_known_categories

    gaps = meta.reset_index(drop=True).reindex([0])
    for position, dtype in enumerate(meta.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "biu":
            gaps.isetitem(position, np.zeros(1, dtype))
    rows = tables.read_rows(gaps, variables, options.get("missing", ()))
    some_value = [variable.domain.cells[0] if variable.domain.is_finite else 0.0 for variable in variables]
    is_filled = np.isnan(rows.cells)
    if options.get("over") is not None:
        is_filled &= np.isin(range(len(variables)), tables.positions(options["over"], variables, "over"))
    filled = rows.restore(np.where(is_filled, some_value, rows.cells)).iloc[:0].set_axis(meta.index)
    names = {variable.name for variable in variables}
    growing = [name for name in meta.select_dtypes("category") if name in names]  # Labels may be added.
    return clear_known_categories(filled, cols=growing, index=False)


def sample(
    model: ShippedModel,
    n: int,
    *,
    given: Mapping[str, Any] | None = None,
    seed: int | None = None,
    output: Literal["pandas"] | None = None,
    partition_rows: int | None = None,
) -> Any:
    """The rows of `model.sample(n, given=given, seed=seed)` as a lazy array or data frame."""
    if output not in (None, "pandas"):
        raise ValueError(f'output must be None, for an array, or "pandas", not {output!r}')
    width = len(model.circuit.variables)
    size = max(1, _PARTITION_CELLS // width) if partition_rows is None else operator.index(partition_rows)
    if operator.index(n) < 0 or size < 1:
        raise ValueError(f"n must be at least 0 and partition_rows at least 1, not {n} and {size}")
    options = {"given": given, "seed": _seed(seed), "output": output}
    example = model.sample(0, **options)
    starts = np.arange(0, max(n, 1), size)
    spans = np.column_stack([starts, np.minimum(starts + size, n)])
    call, blocks = _MethodCall("sample", ("n",), options), da.from_array(spans, chunks=(1, 2))
    if output is None:
        chunks = tuple(np.diff(spans).ravel().tolist()), width
        return da.map_blocks(_draw, blocks, shipped(model), call, chunks=chunks, meta=_MATRIX)

    import dask
    import dask.dataframe as dd

    parts = [dask.delayed(_draw)(span[None], shipped(model), call) for span in spans]
    return dd.from_delayed(parts, meta=example, divisions=(*starts.tolist(), max(n - 1, 0)))


def _draw(span: Any, parcel: Parcel, call: _MethodCall) -> Any:
    ((start, stop),) = span.tolist()
    rows = call.run(parcel.open(), [stop - start], start)
    return rows if isinstance(rows, np.ndarray) else rows.set_axis(range(start, stop))
