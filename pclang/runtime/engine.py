"""Running a circuit's plans on arrays of cells."""

import ctypes
import gc
import operator
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import count
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.driver import FEW_ROWS
from pclang.codegen.kernel.assembler import KernelProgram, aligned_bytes
from pclang.codegen.kernel.layout import PARAMETERS
from pclang.codegen.kernel.programs import assemble, in_brief, tiers
from pclang.codegen.kernel.tiles import ONE_ROW, Tile, widest_for
from pclang.codegen.llvm.target import Target, host
from pclang.codegen.plan.purpose import Purpose, planning_for
from pclang.codegen.plan.queries import Plan
from pclang.garbage import without_collection
from pclang.runtime import jit, threads

_BLOCK = struct.Struct(f"{len(PARAMETERS)}q")
_FLOAT64 = np.dtype(np.float64)
NO_ROWS = np.empty(0, dtype=np.int64)
_KEPT_EDGES = 2**19  # In the plans for choices of columns. They take about 100 bytes each.
_HUGE_EDGES = 2**25  # Past this, each kind of query holds most of a gigabyte.
_SCRATCH_IN_ALL = 2**31  # A huge circuit runs on fewer threads than would need more bytes than this.
BRIEF_ROWS = 2048  # A query's first rows would wait longer for its fastest code than that saves them.
_BRIEF_WIDTH = 64  # A row counts once more for so many cells and outputs.
_LARGE_EDGES = 250_000
_CHUNK_WORK = 2**24  # Edges × rows in one call: about a millisecond.

Fact = TypeVar("Fact", bound=bool | str | None)
LoadedTier = tuple[jit.Kernel, int, int]
"""The kernel, the address of its program, and the size of its scratch memory."""


class EngineOptions(NamedTuple):
    target: Target
    threads: int = 1
    allows_float32: bool = False
    backend: Callable[[Plan, "EngineOptions"], "CompiledQuery"] | None = None
    """Compiles plans for a GPU in place of this CPU."""

    def compile(self, plan: Plan) -> "CompiledQuery":
        return (self.backend or CompiledQuery)(plan, self)


class Extras(NamedTuple):
    """The last of a kernel's `PARAMETERS`: for random draws, for EM's totals, and for `params=`."""

    seed: int = 0
    stream_row: int = 0
    row_weights: int = 0
    totals: int = 0
    inputs: int = 0
    input_stride: int = 0
    input_row_step: int = 0

    @classmethod
    def for_draws(cls, seed: int, first_row: int = 0) -> "Extras":
        """For the stream of random rows that a user's seed fixes."""
        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"a seed is a whole number from 0 to 2**64 - 1, not {seed}")
        if not 0 <= operator.index(first_row) < 2**63:
            raise ValueError(f"first_row is a whole number from 0 to 2**63 - 1, not {first_row}")
        return cls(int(np.uint64(seed).view(np.int64)), first_row)

    def from_row(self, row: int) -> "Extras":
        """For the part of a batch that starts at this row."""
        return self._replace(stream_row=self.stream_row + row)


NO_EXTRAS = Extras()


class _Workspace(threading.local):
    """Each thread's scratch memory, kept from call to call."""

    def __init__(self) -> None:
        self._memory, self._address = aligned_bytes(0), 0

    def at_least(self, size: int) -> int:
        if len(self._memory) < size:
            self._memory = aligned_bytes(size)
            self._address = self._memory.ctypes.data
        return self._address


_WORKSPACE = _Workspace()


class QueryShape(NamedTuple):
    """All that running a plan's programs needs to know of the plan."""

    outputs: int
    order: Literal["C", "F"]
    """Columns are quicker to write, but rows that may be passed on to C code should be laid out as rows."""
    chunk: int
    """The rows in one call of a kernel."""
    tier_count: int
    tiers_for_gaps: list[int]
    """Those that take rows with missing cells. A call with one row uses only these."""
    is_large: bool
    """Whether a look at the rows is cheap beside building a tier that none of them needs."""

    @classmethod
    def of(cls, plan: Plan) -> "QueryShape":
        circuit, own = plan.leaves.circuit, tiers(plan)
        return cls(
            plan.outputs,
            "C" if plan.outputs == len(circuit.variables) else "F",
            64 * max(1, _CHUNK_WORK // (circuit.num_edges + 16 * len(circuit.variables)) // 64),
            len(own),
            [number for number, tier in enumerate(own) if not tier.complete],
            circuit.num_edges >= _LARGE_EDGES,
        )


class CompiledQuery:
    """One plan. Each tier's program and kernel are built when a row first needs them."""

    def __init__(self, plan: Plan, options: EngineOptions) -> None:
        self.plan = plan
        self._prepare(QueryShape.of(plan), options)

    def _prepare(self, shape: QueryShape, options: EngineOptions) -> None:
        self._shape, self._options = shape, options
        self._programs: dict[tuple[int, Tile], KernelProgram] = {}
        self._outdated: dict[tuple[int, Tile], KernelProgram] = {}
        self._loaded: dict[tuple[int, bool, bool, np.dtype[Any]], LoadedTier] = {}
        self._rows_so_far = 0
        self._idle_calls: list[OneRowCall] = []

    def with_numbers(self, plan: Plan) -> "CompiledQuery":
        """For a plan that has this one's steps. Only the numbers in the programs are worked out again."""
        query = CompiledQuery(plan, self._options)
        query._outdated, query._rows_so_far = self._outdated | self._programs, self._rows_so_far
        return query

    def _program(self, tier: int, one_row: bool) -> KernelProgram:
        tile = ONE_ROW if one_row else widest_for(self._options.target)
        if (tier, tile) not in self._programs:
            outdated = self._outdated.pop((tier, tile), None)
            self._programs[tier, tile] = (outdated and outdated.with_numbers(self.plan)) or assemble(
                self.plan, tiers(self.plan)[tier], tile, self._options.allows_float32
            )
        return self._programs[tier, tile]

    def load(self, tier: int, one_row: bool, dtype: np.dtype[Any]) -> LoadedTier:
        is_brief = not one_row and self._rows_so_far < BRIEF_ROWS
        key = tier, one_row, is_brief, dtype
        if key not in self._loaded:
            with jit.BUILDING, without_collection():
                self._loaded[key] = self._build(*key)
        return self._loaded[key]

    def _build(self, tier: int, one_row: bool, is_brief: bool, dtype: np.dtype[Any]) -> LoadedTier:
        program = self._program(tier, one_row)
        signature = in_brief(program.signature) if is_brief else program.signature
        return (
            jit.kernel(signature, dtype, self._options.target),
            program.image.ctypes.data,
            program.scratch_size,
        )

    def run(
        self, cells: NDArray[Any], extras: Extras = NO_EXTRAS, inputs: Floats | None = None
    ) -> tuple[Floats, Ints]:
        """Rows × outputs, and the rows that have no answer: with impossible evidence, or a bad cell.

        `inputs` is C-contiguous, with each input's logarithm for each row, or in one column for all rows.
        """
        if inputs is not None:
            width = inputs.shape[1]
            extras = Extras(*extras[:-3], inputs.ctypes.data, 8 * width, width > 1)
        one_row, shape = len(cells) <= FEW_ROWS, self._shape
        self._rows_so_far += len(cells) * (1 + (cells.shape[1] + shape.outputs) // _BRIEF_WIDTH)
        if one_row:
            cells = cells.astype(np.float64, copy=False)
        out = np.empty((len(cells), shape.outputs), order=shape.order)
        pending = np.empty(len(cells), dtype=np.int64)
        arrays = (cells.ctypes.data, *cells.strides, out.ctypes.data, *out.strides)
        has_gaps = one_row or (shape.is_large and _all_have_gaps(cells))
        # This loop stays beside the driver's, which would take each chunk through the tiers alone. A large
        # circuit's chunk is one tile, so a few stray rows would cost a whole tile in the next tier: 1.6 times
        # the time on the plants PSDD, with a gap in a tenth of the rows. Here they are gathered first.
        # One row uses the driver's loop, since this one would take 8 times as long on a small circuit.
        for place, tier in enumerate(shape.tiers_for_gaps if has_gaps else range(shape.tier_count)):
            if len(pending):
                loaded = self.load(tier, one_row, cells.dtype)
                pending = self._run_tier(loaded, arrays, pending, place > 0, extras)
        return out, pending

    def _run_tier(
        self,
        loaded: LoadedTier,
        arrays: tuple[int, ...],
        pending: Ints,
        is_listed: bool,
        extras: Extras,
    ) -> Ints:
        """Chunks are cut the same for any number of threads, so that no digit depends on it."""
        kernel, program, scratch_size = loaded
        address, given_up, chunk = pending.ctypes.data, {}, self._shape.chunk

        def run_chunk(start: int) -> None:
            rows = address + 8 * start, -1 if is_listed else start, min(chunk, len(pending) - start)
            if failures := kernel(
                _BLOCK.pack(program, 0, 0, 0, _WORKSPACE.at_least(scratch_size), *arrays, *rows, *extras)
            ):
                given_up[start] = pending[start : start + failures]

        if len(pending) <= chunk:
            run_chunk(0)
        else:
            most_threads = min(self._options.threads, max(1, _SCRATCH_IN_ALL // scratch_size))
            threads.for_each(run_chunk, range(0, len(pending), chunk), most_threads)
        return np.concatenate([given_up[start] for start in sorted(given_up)]) if given_up else NO_ROWS

    def run_one(self, cells: NDArray[Any]) -> Floats | None:
        """The outputs for an array of one row, with almost no overhead; None if it has no answer."""
        try:
            call = self._idle_calls.pop()
        except IndexError:
            call = OneRowCall(self, cells.shape[1])
        call.cells[...] = cells
        out = call.out.copy() if call.run() else None
        self._idle_calls.append(call)
        return out


def _all_have_gaps(cells: NDArray[Any]) -> bool:
    return cells.dtype.kind == "f" and bool(np.isnan(cells).any(axis=1).all())


class BatchOnly(ABC):
    """For a query that has no quicker way with one row than with a batch."""

    @abstractmethod
    def run(self, cells: NDArray[Any]) -> tuple[Floats, Ints]: ...

    def run_one(self, cells: NDArray[Any]) -> Floats | None:
        out, failed = self.run(cells)
        return None if len(failed) else out[0]


class OneRowCall:
    """Buffers whose addresses are bound once, since asking an array for its own takes a microsecond.

    Fill in `cells` and the logarithms in `inputs`, call `run`, and read `out`.
    """

    def __init__(self, query: CompiledQuery, columns: int, inputs: int = 0) -> None:
        self.cells, self.out = np.zeros((1, columns)), np.empty(query._shape.outputs)
        self.inputs = np.empty(inputs)
        self._load, self._tiers, self._target = query.load, query._shape.tiers_for_gaps, query._options.target
        self._stages: list[tuple[int, ...]] = []
        """For the tiers that some row has needed."""
        self._run_tiers: jit.Kernel = lambda block: 1
        self._block, self._pending, self._scratch = b"", ctypes.c_int64(), aligned_bytes(0)

    def run(self) -> bool:
        """Whether the row has an answer."""
        while (failed := self._run_tiers(self._block)) and len(self._stages) < len(self._tiers):
            self._add_stage(*self._load(self._tiers[len(self._stages)], True, _FLOAT64))
        return not failed

    def _add_stage(self, kernel: jit.Kernel, program: int, scratch_size: int) -> None:
        with jit.BUILDING:
            self._run_tiers = jit.tier_loop(self._target)
        self._stages.append((jit.address_of(kernel), program, 0) * 2)
        self._table = np.array(self._stages, dtype=np.uint64)
        self._scratch = aligned_bytes(max(scratch_size, len(self._scratch)))
        stages = 0, 0, self._table.ctypes.data, len(self._stages), self._scratch.ctypes.data
        arrays = self.cells.ctypes.data, 0, 8, self.out.ctypes.data, 0, 8
        extras = Extras(inputs=self.inputs.ctypes.data, input_stride=8)
        self._block = _BLOCK.pack(*stages, *arrays, ctypes.addressof(self._pending), 0, 1, *extras)


class Engine:
    """A circuit's compiled queries, each made when it is first asked for."""

    def __init__(self, circuit: Graph, options: EngineOptions | None = None) -> None:
        self.circuit, self.options = circuit, options or EngineOptions(host(), threads.available())
        self._queries: dict[Hashable, CompiledQuery] = {}
        self._last_uses: dict[Hashable, int] = {}
        """For the plans that may be dropped."""
        self._clock = count()
        self._most_kept = min(max(_KEPT_EDGES // max(circuit.num_edges, 1), 3), 256)

    def for_circuit(self, circuit: Graph) -> "Engine":
        """An engine with the same options."""
        return Engine(circuit, self.options)

    def query(self, planner: Callable[..., Plan], *arguments: Hashable) -> CompiledQuery:
        """`planner(circuit, *arguments)`, planned once.

        There is no end to the plans whose arguments list columns, so only the latest of those are kept.
        A huge circuit keeps only its latest plans of any kind.
        """
        key = planner, arguments
        if (query := self._queries.get(key)) is None:
            purpose: Purpose = "gpu" if self.options.backend else "batches"
            with jit.BUILDING, without_collection(), planning_for(purpose):
                if (query := self._queries.get(key)) is None:
                    is_huge = self.circuit.num_edges > _HUGE_EDGES
                    may_be_dropped = is_huge or any(isinstance(argument, tuple) for argument in arguments)
                    if may_be_dropped and len(self._last_uses) >= self._most_kept:
                        oldest = min(self._last_uses.copy().items(), key=operator.itemgetter(1))[0]
                        del self._last_uses[oldest]
                        self._queries.pop(oldest, None)
                        if is_huge:
                            gc.collect()  # A query and its one-row calls refer to each other.
                    query = self._queries[key] = self._compile(planner, arguments)
                    if may_be_dropped:
                        self._last_uses[key] = next(self._clock)
        elif key in self._last_uses:
            self._last_uses[key] = next(self._clock)
        return query

    def _compile(self, planner: Callable[..., Plan], arguments: tuple[Hashable, ...]) -> CompiledQuery:
        return self.options.compile(planner(self.circuit, *arguments))

    def fact(self, find: Callable[["Engine"], Fact]) -> Fact:
        """`find(self)`, worked out once. It must depend only on the circuit, since a command may cache it."""
        if find not in self._facts:
            self._facts[find] = self._find(find)
        return cast(Fact, self._facts[find])

    @cached_property
    def _facts(self) -> dict[object, object]:
        return {}

    def _find(self, find: Callable[["Engine"], Fact]) -> Fact:
        return find(self)

    def has_room_for(self, planner: Callable[..., Plan], *arguments: Hashable) -> bool:
        """Whether this plan is kept, or could be with room for one more."""
        return (planner, arguments) in self._queries or len(self._last_uses) + 1 < self._most_kept

    def by_numbers(self, rows: int) -> Iterator[tuple[slice, "Engine"]]:
        """Runs of a batch's rows that share the circuit's numbers, each with an engine for any rows."""
        yield slice(0, rows), self
