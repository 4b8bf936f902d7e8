"""What a family's parameters may be, and how to say that one is wrong."""

import math
from typing import Any, NamedTuple

from pclang.diagnostics import Mistake


def invalid_parameter(name: str, message: str, help: str | None = None) -> Mistake:
    return Mistake("invalid-parameter", message, parameter=name, help=help)


def spell(number: float) -> str:
    """A number as users write it: `3`, `0.25`, `1e+12`."""
    brief = f"{number:g}"
    return brief if float(brief) == number else repr(float(number)).removesuffix(".0")


class Range(NamedTuple):
    """Both ends are included."""

    least: float = -math.inf
    most: float = math.inf
    whole: bool = False

    def holds(self, number: Any) -> Any:
        """For one number or an array."""
        inside = (number >= self.least) & (number <= self.most)
        return inside & (number % 1 == 0) if self.whole else inside

    def requirement(self, number: float) -> str:
        """The plainest thing that `number` fails to be."""
        if math.isnan(number):
            return "a number"
        if number <= 0 < self.least:
            return "positive"
        return f"{'a whole number ' if self.whole else ''}from {spell(self.least)} to {spell(self.most)}"


class Parameter(NamedTuple):
    name: str
    default: float | None = None
    is_list: bool = False
    allowed: Range = Range()

    def problem(self, number: float) -> Mistake:
        """What is wrong with a number that is not allowed."""
        message = f"`{self.name}` must be {self.allowed.requirement(number)}, but it is {spell(number)}"
        return invalid_parameter(self.name, message)


# Past these bounds, double precision cannot give a log density to ten digits.
PROBABILITY = Range(0, 1)
LOCATION = Range(-1e300, 1e300)
SCALE = Range(1e-300, 1e300)
SHAPE = Range(1e-3, 1e8)

LOW = Parameter("low", -math.inf)
HIGH = Parameter("high", math.inf)
START = Parameter("start", 0.0, allowed=Range(0, 1e15, whole=True))

TOTAL_TOLERANCE = 1e-6


def adds_up(total: Any) -> Any:
    """Whether a total of probabilities is 1 but for rounding. Exactly 0.999999 is."""
    return abs(total - 1) <= TOTAL_TOLERANCE * (1 + 1e-9)


def probability_problems(p: Any) -> list[Mistake]:
    """Why the list `p` is no distribution."""
    total = sum(p)
    if adds_up(total) and min(p) >= 0:
        return []
    for position, number in enumerate(p):
        if not 0 <= number < math.inf:
            rule, demand = ("negative-weight", "0 or more") if number < 0 else ("invalid-parameter", "finite")
            return [
                Mistake(rule, f"`p[{position}]` must be {demand}, but it is {spell(number)}", parameter="p")
            ]
    hint = "write `p=normalize([…])` to scale them" if total > 0 else None
    return [
        Mistake(
            "weights-not-normalized",
            f"the items of `p` add up to {total:.9g}, not 1",
            parameter="p",
            help=hint,
        )
    ]


def order_problem(low: float, high: float) -> Mistake:
    message = f"`low` must be less than `high`, but they are {spell(low)} and {spell(high)}"
    return invalid_parameter("high", message)
