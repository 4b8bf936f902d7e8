"""What every pass returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from pclang.circuit import Graph
from pclang.diagnostics import first_of, series

NAMED = 8
"""A fault lists at most this many variables, and counts the rest."""


class Fault(Protocol):
    """The witness that a pass gives when a property fails. It knows nodes, and nothing of any text."""

    @property
    def rule(self) -> str: ...

    @property
    def node(self) -> int:
        """Where the fault arises."""

    def explain(self, circuit: Graph) -> str:
        """The fault in one sentence, for callers with no source text to point at."""


FaultT = TypeVar("FaultT", bound=Fault, covariant=True)


@dataclass(frozen=True)
class Verdict(Generic[FaultT]):
    """Each independent fault once, in node order. What may only follow from another fault is left out."""

    faults: tuple[FaultT, ...]

    @property
    def holds(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.holds


def name_variables(circuit: Graph, variables: Sequence[int], count: int) -> str:
    """Such as "`A`, `B` and 3 more", where `variables` are the first of `count`."""
    return list_names([circuit.variables[variable].name for variable in variables[:NAMED]], count)


def list_names(first: Sequence[str], count: int) -> str:
    names = [f"`{name}`" for name in first[:NAMED]]
    return first_of(names, count) if count > len(names) else series(names, "and")
