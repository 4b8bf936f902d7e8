"""Determinism: no assignment makes two positively weighted terms of one sum positive.

It is coNP-hard, so stages take it in turn: `decisions`, `supports`, `pairs` and `solver`, with `matrices`
and `partitions` where pairs turn out to be many. Each is exact in what it says, and passes on what it cannot
settle.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import combinations, islice

from pclang import limits
from pclang.analysis.determinism.decisions import decided_sums
from pclang.analysis.determinism.matrices import proved_sums
from pclang.analysis.determinism.pairs import PairWalk
from pclang.analysis.determinism.partitions import Partitions
from pclang.analysis.determinism.supports import Supports
from pclang.analysis.overlaps import Overlap, Unproved
from pclang.analysis.scope import Scopes
from pclang.analysis.verdict import Verdict
from pclang.circuit import Graph

_STEPS_BEFORE_SETS = 20_000
"""After so many steps of the walk over pairs, whole sets of nodes are tried first."""


def check(
    circuit: Graph,
    scopes: Scopes | None = None,
    *,
    first_only: bool = False,
    exempt_categoricals: bool = False,
    budget: int | None = None,
) -> Verdict[Overlap | Unproved]:
    """An `Overlap` for each sum that is refuted; failing that, one `Unproved` if the budget ran out.

    `exempt_categoricals` passes over sums whose scope is one finite variable. `budget` is the number of
    steps for each of the searching stages. Sums at or above another pass's fault, and sums that only
    terms of weight 0 reach, are not looked at.
    """
    if circuit.proved_children is circuit.children:
        return Verdict(())
    if budget is None:
        budget = limits.DETERMINISM_STEPS + limits.DETERMINISM_STEPS_PER_EDGE * circuit.num_edges
    scopes = scopes or Scopes(circuit)
    decided = decided_sums(circuit, scopes)
    if decided.all():
        return Verdict(())
    faults = _search(Supports(circuit, scopes), decided.tolist(), budget, exempt_categoricals)
    found = list(islice(faults, 1 if first_only else None))
    overlaps = sorted((fault for fault in found if isinstance(fault, Overlap)), key=lambda fault: fault.node)
    return Verdict(tuple(overlaps or found))


def _doubtful_sums(
    supports: Supports, decided: list[bool], walk: PairWalk, exempt_categoricals: bool
) -> Iterator[tuple[int, list[list[int]]]]:
    """Each sum that is left for the walk, with its groups of terms that may overlap."""
    budget, waiting = walk.steps, {}
    for node in supports.counted():
        supports.add(node)
        if decided[node] or (exempt_categoricals and _is_categorical(supports, node)):
            continue
        if groups := supports.clusters(supports.children(node)):
            if budget - walk.steps < _STEPS_BEFORE_SETS:
                yield node, groups
            else:
                waiting[node] = groups
    if waiting:
        proved, partitions = (
            proved_sums(supports.circuit, supports.scopes, budget),
            Partitions(supports, budget),
        )
        left = [node for node in reversed(waiting) if not proved[node] and not partitions.proves(node)]
        yield from [(node, waiting[node]) for node in reversed(left)]


def _search(
    supports: Supports, decided: list[bool], budget: int, exempt_categoricals: bool
) -> Iterator[Overlap | Unproved]:
    walk = PairWalk(supports, budget)
    hard: dict[int, list[list[int]]] = {}
    for node, groups in _doubtful_sums(supports, decided, walk, exempt_categoricals):
        terms = supports.children(node)
        for group in groups:
            for first, second in combinations(group, 2):
                met = walk.meet(terms[first], terms[second])
                if met is not False:
                    break
            if met:
                yield _overlap(supports, node, first, second, walk.leaves(terms[first], terms[second]))
                hard.pop(node, None)
                break
            if met is None:
                hard.setdefault(node, []).append(group)
    if hard:
        yield from _solve(supports, hard, budget)


def _solve(supports: Supports, hard: dict[int, list[list[int]]], budget: int) -> Iterator[Overlap | Unproved]:
    from pclang.analysis.determinism.solver import OutOfSteps, Solver  # Few circuits get this far.

    solver = Solver(supports, budget)
    for node, groups in hard.items():
        terms = supports.children(node)
        for group in groups:
            try:
                found = solver.find_overlap([terms[at] for at in group])
            except OutOfSteps:
                yield Unproved(node, budget)
                return
            if found:
                first, second, leaves = found
                yield _overlap(supports, node, group[first], group[second], leaves)
                break


def _overlap(supports: Supports, node: int, first: int, second: int, leaves: Iterable[int]) -> Overlap:
    positions = supports.positions(node)
    return Overlap(node, (positions[first], positions[second]), partial(supports.assignment, node, leaves))


def _is_categorical(supports: Supports, node: int) -> bool:
    scopes = supports.scopes
    return (
        scopes.size(node) == 1 and supports.circuit.variables[next(scopes.variables(node))].domain.is_finite
    )
