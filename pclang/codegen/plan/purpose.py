"""What the plan that is being made will run on. Passes at every depth ask, so it is not passed down."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Purpose = Literal["batches", "few rows", "gpu"]
"""The first two are for a CPU. For "few rows", the time of planning counts for more than the plan's speed."""

_PURPOSE = ContextVar[Purpose]("purpose", default="batches")


def purpose() -> Purpose:
    return _PURPOSE.get()


@contextmanager
def planning_for(chosen: Purpose) -> Iterator[None]:
    token = _PURPOSE.set(chosen)
    try:
        yield
    finally:
        _PURPOSE.reset(token)
