"""The little language that leaf formulas are written in.

A formula is a Python function of a `Math`. Given `NumpyMath` it computes arrays; given the back end's
it emits vector IR. So it may not branch in Python on a value, only with `where` and `loop`.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, Protocol

Lanes = Any
"""Many float64s, or a Python float. They have `+ - * /`, negation, and comparisons, with `& | ~`."""


class Constants(Protocol):
    """The numbers that a family's `prepare` worked out for a leaf."""

    def __getitem__(self, position: int | Lanes) -> Lanes:
        """A computed position is a whole number, and must be in range in every lane."""


def read_constants(c: Constants, *kinds: Any) -> Any:
    """A named tuple of each of these kinds, from a leaf's constants in their order."""
    positions = count()
    return [kind(*[c[next(positions)] for _ in kind._fields]) for kind in kinds]


class Math(Protocol):
    """IEEE arithmetic: NaN and infinities come out as in NumPy, with no warning."""

    def where(self, mask: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes: ...
    def minimum(self, a: Lanes, b: Lanes) -> Lanes:
        """`where(a < b, a, b)`."""

    def maximum(self, a: Lanes, b: Lanes) -> Lanes:
        """`where(a > b, a, b)`."""

    def multiply_add(self, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        """`a * b + c`, which may be rounded only once."""

    def abs(self, x: Lanes) -> Lanes: ...
    def floor(self, x: Lanes) -> Lanes: ...
    def sqrt(self, x: Lanes) -> Lanes: ...
    def exp(self, x: Lanes) -> Lanes: ...
    def expm1(self, x: Lanes) -> Lanes: ...
    def log(self, x: Lanes) -> Lanes: ...
    def log1p(self, x: Lanes) -> Lanes: ...
    def loop(
        self, going: Callable[..., Lanes], step: Callable[..., tuple[Lanes, ...]], *state: Lanes
    ) -> tuple[Lanes, ...]:
        """In each lane, `while going(*state): state = step(*state)`. The state holds numbers, not masks.

        `step` runs in finished lanes too, and its result there is dropped. Every loop must end on NaN.
        """

    def call(self, formula: Callable[..., Any], *arguments: Lanes) -> Any:
        """`formula(self, *arguments)`, emitted once however often it is called: for long formulas.

        `formula` is a module-level function from numbers to a number or a tuple of numbers.
        """
