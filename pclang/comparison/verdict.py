"""Whether two circuits differ, and by how much."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from pclang import formats
from pclang.circuit import Domain, Graph
from pclang.comparison import changes, overlap
from pclang.comparison.changes import DependenceChange, MarginalChange
from pclang.comparison.equality import are_proved_equal
from pclang.comparison.sampled import Compile, CompiledPair, Estimate, Witness
from pclang.errors import DataError, NotTractable
from pclang.frontend.printing.transcripts import transcript
from pclang.runtime.tractability import determinism_fault
from pclang.transforms.marginal import summed_out
from pclang.transforms.pairing import SideBySide, are_comparable

DiffVerdict = Literal["equal", "within threshold", "different", "undecided"]

_SAMPLES = 100_000
_SURVEYED_ROWS = 10_000
_STANDARD_ERRORS = 3
"""How far from the threshold an estimate must be to decide on which side the divergence lies."""


class VariableChange(NamedTuple):
    """A variable's domain before and after, or None where there is no such variable."""

    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class ModelDifference:
    """Where variables came or went, all but `verdict` and `variables` is about those that stayed."""

    verdict: DiffVerdict
    variables: tuple[VariableChange, ...] = ()
    is_reordered: bool = False
    """Whether the shared variables are declared in another order, which moves an array's columns."""
    witness: Witness | None = None
    kl: float | None = None
    """KL(old ‖ new), in nats."""
    standard_error: float | None = None
    """None if `kl` is exact."""
    marginals: tuple[MarginalChange, ...] = ()
    dependences: tuple[DependenceChange, ...] = ()
    threshold: float | None = None


def exact_kl(first: Graph, second: Graph) -> float:
    both = side_by_side(first, second)
    for which, circuit in (("first", first), ("second", second)):
        if fault := determinism_fault(circuit):
            raise NotTractable(f"`kl` is exact only for deterministic circuits, but in the {which}, {fault}")
    return overlap.kl(both)


def side_by_side(first: Graph, second: Graph) -> SideBySide:
    """For a divergence, which needs the same variables in both."""
    if lone := [change.name for change in _variable_changes(first, second) if None in change]:
        raise DataError(
            f"a divergence needs two circuits over the same variables, but only one has {lone[0]!r}. "
            "Take the `marginal` of the variables that they share."
        )
    return SideBySide(first, second)


def compare(old: Graph, new: Graph, compile: Compile, threshold: float | None, seed: int) -> ModelDifference:
    old_domains, new_domains = ({v.name: v.domain for v in circuit.variables} for circuit in (old, new))
    shared = [
        name
        for name in old_domains
        if name in new_domains and are_comparable(old_domains[name], new_domains[name])
    ]
    comparison = ModelDifference(
        "different",
        _variable_changes(old, new),
        shared != list(filter(set(shared).__contains__, new_domains)),
        threshold=threshold,
    )
    has_same_variables = len(shared) == len(old_domains) == len(new_domains)
    # Another step or bound changes what is compiled, although no density shows it.
    is_recorded_alike = all(
        old_domains[name].is_finite or old_domains[name] == new_domains[name] for name in shared
    )
    if not shared:
        return comparison
    old, new = _marginal(old, set(shared)), _marginal(new, set(shared))
    if _are_equal(old, new):
        if has_same_variables and (is_recorded_alike or threshold):
            comparison = replace(comparison, verdict="equal" if is_recorded_alike else "within threshold")
        return replace(comparison, kl=0.0)

    compiled = CompiledPair(SideBySide(old, new), compile, seed)
    rows = [compiled.rows(side, compiled.affordable(_SURVEYED_ROWS)) for side in (0, 1)]
    witness = compiled.witness(rows)
    kl, error = _divergence(old, new, compiled, witness)
    marginals = changes.marginal_changes(compiled, rows)
    dependences = changes.dependence_changes(compiled, rows, [change.variable for change in marginals])
    margin = _STANDARD_ERRORS * (error or 0.0)
    verdict: DiffVerdict
    if not has_same_variables:
        verdict = "different"
    elif threshold is not None and max(kl, 0.0) + margin <= threshold and threshold > 0:
        verdict = "within threshold"
    elif threshold:
        verdict = "different" if kl - margin > threshold else "undecided"
    else:
        verdict = (
            "different" if witness or kl == math.inf or marginals or not is_recorded_alike else "undecided"
        )
    return replace(
        comparison,
        verdict=verdict,
        witness=witness,
        kl=kl,
        standard_error=error,
        marginals=tuple(marginals[: changes.SHOWN]),
        dependences=tuple(dependences[: changes.SHOWN]),
    )


def _variable_changes(old: Graph, new: Graph) -> tuple[VariableChange, ...]:
    before, after = ({v.name: v.domain for v in circuit.variables} for circuit in (old, new))
    spelled = [
        VariableChange(name, *(str(side[name]) if name in side else None for side in (before, after)))
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    return tuple(change for change in spelled if not _list_the_same(before, after, change.name))


def _list_the_same(before: dict[str, Domain], after: dict[str, Domain], name: str) -> bool:
    """Whether two domains differ only as `range(2)` and `{0, 1}` do."""
    if name not in before or name not in after or not before[name].kind == after[name].kind == "integers":
        return False
    return tuple(before[name].states) == tuple(after[name].states)


def _marginal(circuit: Graph, names: set[str]) -> Graph:
    kept = np.array([variable.name in names for variable in circuit.variables])
    return circuit if kept.all() else summed_out(circuit, ~kept)


def _are_equal(old: Graph, new: Graph) -> bool:
    if are_proved_equal(old, new):
        return True
    # A converted file holds an imported network's text, which may compile to other nodes than the network's.
    for ours, theirs in ((old, new), (new, old)):
        if transcript(ours) and not transcript(theirs) and theirs.parametric:
            return are_proved_equal(formats.from_transcript(ours), theirs)
    return False


def _divergence(
    old: Graph, new: Graph, compiled: CompiledPair, witness: Witness | None
) -> tuple[float, float | None]:
    try:
        return exact_kl(old, new), None
    except NotTractable:
        if witness and witness.new == -math.inf:
            return math.inf, None
        estimate: Estimate = compiled.kl(compiled.affordable(_SAMPLES))
        return estimate.value, None if estimate.value == math.inf else estimate.standard_error
