"""Keeping a large circuit's programs and kernels in the cache, so that a later process need not plan them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import Graph
from pclang.codegen.plan.queries import Plan
from pclang.runtime import jit
from pclang.runtime.cache import fetch, store
from pclang.runtime.engine import (
    BRIEF_ROWS,
    CompiledQuery,
    Engine,
    EngineOptions,
    Fact,
    LoadedTier,
    QueryShape,
)


class CachingEngine(Engine):
    """An engine for the CPU that keeps its work on disk, under the `identity` of a `CachedCircuit`."""

    def __init__(self, circuit: Graph, options: EngineOptions, identity: str) -> None:
        super().__init__(circuit, options)
        self._identity = identity

    def _find(self, find: Callable[[Engine], Fact]) -> Fact:
        key = repr([self._identity, find.__module__, find.__qualname__])
        if entry := fetch(key):
            return cast(Fact, entry[0])
        store(key, fact := find(self))
        return fact

    def _compile(self, planner: Callable[..., Plan], arguments: tuple[Hashable, ...]) -> CompiledQuery:
        name = f"{planner.__module__}.{getattr(planner, '__qualname__', '<unnamed>')}"
        if "<" in name or not _is_literal(arguments):  # Then no text says all that the plan depends on.
            return super()._compile(planner, arguments)
        key = repr([self._identity, name, arguments, self.options.target, self.options.allows_float32])
        return _CachedQuery(lambda: planner(self.circuit, *arguments), self.options, key)


def _is_literal(value: object) -> bool:
    return all(map(_is_literal, value)) if type(value) is tuple else type(value) in (bool, int, float, str)


class _CachedQuery(CompiledQuery):
    """It is planned only if the cache lacks a tier that some row needs, or if a caller reads its plan."""

    def __init__(self, planner: Callable[[], Plan], options: EngineOptions, key: str) -> None:
        self._planner, self._key = planner, key
        self._images: list[NDArray[Any]] = []  # An address does not keep its program alive.
        if entry := fetch(key):
            shape = QueryShape(*entry[0])
        else:
            store(key, shape := QueryShape.of(self.plan))
        self._prepare(shape, options)
        self._rows_so_far = BRIEF_ROWS  # Only the fastest code is worth keeping.

    @cached_property
    def plan(self) -> Plan:  # type: ignore[override]
        return self._planner()

    def _build(self, tier: int, one_row: bool, is_brief: bool, dtype: np.dtype[Any]) -> LoadedTier:
        key = repr([self._key, tier, one_row, dtype.str])
        if entry := fetch(key):
            scratch_size, (image, *objects) = entry
        else:
            program = self._program(tier, one_row)
            codes = jit.kernel_objects(program.signature, dtype, self._options.target)
            scratch_size, image = program.scratch_size, program.image
            objects = [np.frombuffer(code, np.uint8) for code in codes]
            store(key, scratch_size, [image, *objects])
        self._images.append(image)
        return jit.link_kernel([each.tobytes() for each in objects]), image.ctypes.data, scratch_size
