"""Sharing chunks of a batch among threads. Kernels release the GIL, so plain threads suffice."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


def available() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """One for each process, since a forked child has none of its parent's threads. They start on demand."""
    from concurrent.futures import ThreadPoolExecutor  # It is slow to import, and a small batch needs none.

    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="pclang")


def for_each(job: Callable[[int], None], chunks: Sequence[int], threads: int) -> None:
    """The caller works too, and so sees Ctrl-C between two chunks."""
    left = deque(chunks)

    def work() -> None:
        while left:
            try:
                chunk = left.popleft()
            except IndexError:
                return
            job(chunk)

    helpers = []
    try:
        with suppress(RuntimeError):  # No thread can start once the interpreter is shutting down.
            for _ in range(min(threads, len(chunks)) - 1):
                helpers.append(_pool(os.getpid()).submit(work))
        work()
    finally:
        left.clear()
        for helper in helpers:
            helper.exception()  # This waits, as it must: they write to the caller's arrays.
    for helper in helpers:
        helper.result()
