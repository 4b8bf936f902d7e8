"""Why the compiler gives no result, and the size at which it gives up."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from pclang import limits
from pclang.errors import DataError, NotTractable


class TooWide(NotTractable):
    """The model passes the limit on size."""

    def __init__(self, message: str, labels: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.labels = list(labels)
        """Of the definitions at fault, the most to blame first."""


class Impossible(DataError):
    def __init__(self, message: str = "the condition has probability zero") -> None:
        super().__init__(message)


class CorrelatedRange(NotTractable):
    """A range on a variable of a `MultivariateNormal` would cut another of its variables too."""

    def __init__(self, cut: str, other: str, third: str | None = None) -> None:
        """Without a `third`, it is a circuit that would have to keep `other`."""
        super().__init__(cut, other, third)
        self.cut, self.other, self.third = cut, other, third

    def __str__(self) -> str:
        cut, other = f"`{self.cut}`", f"`{self.other}`"
        where = "are correlated in a `MultivariateNormal` leaf"
        if self.third is None:
            return f"{cut} and {other} {where}, so no circuit has {other} together with a range on {cut}"
        advice = "fix one to a point, or learn with `--method learnspn`, which makes no such leaves"
        return f"{cut}, {other} and `{self.third}` {where}, so only two can be held to ranges: {advice}"


_MAX_EDGES = ContextVar[int | None]("max edges", default=None)


@contextmanager
def limited_to(max_edges: int | None) -> Iterator[None]:
    """Set the limit for all that is compiled meanwhile, queries included. None keeps the present one."""
    token = _MAX_EDGES.set(max_edges or _MAX_EDGES.get())
    try:
        yield
    finally:
        _MAX_EDGES.reset(token)


def edge_limit() -> int:
    return _MAX_EDGES.get() or limits.COMPILED_EDGES
