"""The faults that `determinism` finds. They stand apart so that naming them does not import its provers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import ClassVar

from pclang.analysis.verdict import NAMED
from pclang.circuit import Graph, Value


@dataclass(frozen=True)
class Overlap:
    rule: ClassVar[str] = "not-deterministic"
    node: int
    terms: tuple[int, int]
    """The positions, among the sum's children, of two that are positive together."""
    _find_witness: Callable[[], dict[str, Value]] = field(repr=False, compare=False)

    @cached_property
    def witness(self) -> dict[str, Value]:
        """Where they are: a value for each of the sum's variables. It is worked out when first read."""
        return self._find_witness()

    def spell_witness(self) -> str:
        """Such as `A = true, X = 1.5`, cut short if it is long."""
        shown = islice(self.witness.items(), NAMED)
        text = ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in shown)
        return text if len(self.witness) <= NAMED else f"{text}, … ({len(self.witness):,} variables)"

    def explain(self, circuit: Graph) -> str:
        first, second = self.terms
        return (
            f"{circuit.describe(self.node)} is not deterministic: terms {first + 1} and {second + 1} "
            f"are both positive at {self.spell_witness()}"
        )


@dataclass(frozen=True)
class Unproved:
    rule: ClassVar[str] = "determinism-unproved"
    node: int
    """The sum at which the search stopped."""
    budget: int

    def explain(self, circuit: Graph) -> str:
        return (
            f"{circuit.describe(self.node)} was neither proved deterministic nor refuted "
            f"in {self.budget:,} steps"
        )
