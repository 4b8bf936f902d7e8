"""Writing a kernel's program and reserving its scratch memory, as `layout` describes them."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Floats
from pclang.codegen.kernel.layout import (
    ALIGNMENT,
    CHECKPOINT,
    FIRST_INSTRUCTION,
    STOP,
    STREAMS,
    Instruction,
    Line,
    Signature,
)
from pclang.codegen.kernel.outputs import MOST_WAITING, emit_outputs
from pclang.codegen.kernel.semirings import Semiring
from pclang.codegen.kernel.tiles import SMALL_CHIP, Tile
from pclang.codegen.plan.queries import Plan
from pclang.errors import NotTractable

_LARGEST_OFFSET = 2**32 - 1

Section = Callable[[Plan], NDArray[Any] | None]
"""Computes a part of a program from a plan's numbers, or None if they need other instructions."""


@dataclass(frozen=True)
class SmallTables:
    """The `Section` for the stream of small tables. It can also write them straight into the image."""

    shape: tuple[int, ...]
    write: Callable[[Plan, Floats], None]
    """Fills an array of that shape."""

    def __call__(self, plan: Plan) -> Floats:
        self.write(plan, tables := np.empty(self.shape))
        return tables


@dataclass(frozen=True, eq=False)
class KernelProgram:
    signature: Signature
    image: NDArray[np.uint8]
    """The program's bytes."""
    scratch_size: int
    sections: Sequence[tuple[int, Section]]
    """The parts of the image that hold the circuit's numbers, and their offsets."""
    header: int = 0
    """The header's offset. A program in a `SharedImage` has no image of its own."""

    def with_numbers(self, plan: Plan) -> "KernelProgram | None":
        """For a plan with the same steps and layout of leaves. None if its numbers need other code."""
        image = aligned_bytes(len(self.image))
        image[:] = self.image
        for offset, section in self.sections:
            if (numbers := section(plan)) is None:
                return None
            _place(image, offset, numbers)
        return replace(self, image=image)


def _place(image: NDArray[np.uint8], offset: int, data: NDArray[Any]) -> None:
    image[offset : offset + data.nbytes] = np.ascontiguousarray(data).reshape(-1).view(np.uint8)


def encode_weights(semiring: Semiring, positions: NDArray[Any], plan: Plan) -> Floats:
    return semiring.encode(plan.weights[positions])


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    memory = np.zeros(size + ALIGNMENT, dtype=np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def _grown(size: int, more: int) -> int:
    grown = size + more + -more % ALIGNMENT
    if grown > _LARGEST_OFFSET:
        raise NotTractable("this query needs more than 4 GiB of tables or working memory on this circuit")
    return grown


class SharedImage:
    """The bytes of all the programs of a built model. Equal data is stored once."""

    def __init__(self) -> None:
        self.bytes = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, data: NDArray[Any], alignment: int = ALIGNMENT) -> int:
        """The data's offset."""
        content = data.tobytes()
        if content not in self._offsets or self._offsets[content] % alignment:
            _grown(len(self.bytes), len(content))
            self.bytes += bytes(-len(self.bytes) % alignment)
            self._offsets[content] = len(self.bytes)
            self.bytes += content
        return self._offsets[content]

    def find(self, data: NDArray[Any]) -> int:
        """The offset of equal data that was added before, or -1."""
        return self._offsets.get(data.tobytes(), -1)


class Assembler:
    """Builds one program. Each instruction appends its operands to `code`, and its weights to `weights`."""

    def __init__(
        self,
        plan: Plan,
        semiring: Semiring,
        tile: Tile,
        slots: dict[int, int],
        slot_count: int,
        shared: SharedImage | None = None,
    ) -> None:
        self.plan, self.leaves, self.semiring, self.tile = plan, plan.leaves, semiring, tile
        self.shared = shared
        self.code = array("I")
        self.weights = array("q")
        self._sections: list[tuple[int, Section]] = []
        self._opcodes: dict[Instruction, int] = {}
        self._waiting_outputs = range(0)
        self._pool: list[NDArray[Any]] = []
        self._pool_size, self._scratch_size = ALIGNMENT, 0
        self.reserve(len(Line) * tile.line)
        # On a small chip, plain doubles leave room for an exponent, so that two tiers have the same code.
        self.slot_size = slot_size = max(len(semiring.zero), 2 * (tile == SMALL_CHIP)) * tile.line
        self.first_slot = first_slot = self.reserve(slot_count * slot_size)
        self.slots = {node: first_slot + slot * slot_size for node, slot in slots.items()}
        """Each node's offset in scratch memory."""
        self.sweep_offset = 0
        """The offset of the first place of the plan's sweep, if it has one."""
        self.sweep_runs: list[tuple[int, ...]] = []
        """A `PooledRun` for each run of that sweep."""

    def reserve(self, size: int) -> int:
        """Reserve `size` bytes of scratch memory, and return their offset."""
        offset, self._scratch_size = self._scratch_size, _grown(self._scratch_size, size)
        return offset

    def pool(self, data: NDArray[Any], alignment: int = ALIGNMENT) -> int:
        """Add `data` to the program's pool, and return its offset. Only a shared image packs it closely."""
        if self.shared is not None:
            return self.shared.add(data, min(alignment, 8) if self.tile == SMALL_CHIP else alignment)
        offset, self._pool_size = self._pool_size, _grown(self._pool_size, data.nbytes)
        self._pool.append(data)
        return offset

    def section(self, section: Section) -> int:
        """As `pool`, for data that must be computed again when the circuit's numbers change."""
        data = section(self.plan)
        assert data is not None
        self._sections.append((self.pool(data), section))
        return self._sections[-1][0]

    def start(self, emit: Callable[..., None], *arguments: Any) -> None:
        """Begin an instruction, whose operands follow in `code`."""
        self.code.append(self._opcodes.setdefault((emit, arguments), FIRST_INSTRUCTION + len(self._opcodes)))

    def start_output(self, output: int, emit: Callable[..., None], *arguments: Any) -> None:
        """Begin an instruction that is `writing` this output. The next may write the same one again."""
        if self.tile.gathers_outputs:
            first, stop = self._waiting_outputs.start, self._waiting_outputs.stop
            if not stop - 1 <= output <= min(stop, first + MOST_WAITING - 1):
                self._send_outputs()
                first = output
            self._waiting_outputs = range(first, output + 1)
            output = self._output_lines + (output - first) * self.tile.line
        self.start(emit, *arguments)
        self.code.append(output)

    @cached_property
    def _output_lines(self) -> int:
        return self.reserve(min(self.plan.outputs, MOST_WAITING) * self.tile.line)

    def _send_outputs(self) -> None:
        if self._waiting_outputs:
            self.start(emit_outputs, self.plan.outputs == 1)
            self.words(
                self._waiting_outputs.start, len(self._waiting_outputs), self._output_lines, self.plan.outputs
            )

    def checkpoint(self) -> None:
        self.code.append(CHECKPOINT)

    def words(self, *words: int) -> None:
        self.code.extend(words)

    def numbers(self, *numbers: float) -> None:
        self.code.frombytes(array("d", numbers).tobytes())

    def finish(self, tables: SmallTables) -> KernelProgram:
        self._send_outputs()
        self.code.append(STOP)
        weights = partial(encode_weights, self.semiring, np.asarray(self.weights))
        if self.shared is None:  # They are most of a huge program, so they are worked out in their place.
            offsets = {"tables": self.pool(room := np.broadcast_to(0.0, tables.shape))}
            self._sections.append((offsets["tables"], tables))
        else:
            offsets = {"tables": self.section(tables)}
        offsets["weights"] = self.section(weights)
        offsets["code"] = self.pool(np.asarray(self.code))
        header = np.array([offsets[name] for name in STREAMS])
        signature = Signature(self.tile, self.semiring, tuple(self._opcodes))
        if self.shared is not None:
            return KernelProgram(signature, aligned_bytes(0), self._scratch_size, (), self.pool(header))
        image, offset = aligned_bytes(self._pool_size), 0
        for data in [header, *self._pool]:
            if data is room:
                tables.write(
                    self.plan, image[offset : offset + data.nbytes].view(np.float64).reshape(data.shape)
                )
            else:
                _place(image, offset, data)
            offset = _grown(offset, data.nbytes)
        return KernelProgram(signature, image, self._scratch_size, self._sections)
