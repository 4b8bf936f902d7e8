"""The one gate that every circuit passes, whoever made it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pclang import limits
from pclang.analysis import decomposability, scope, smoothness, structure
from pclang.analysis.overlaps import Overlap
from pclang.analysis.scope import Scopes
from pclang.analysis.verdict import Fault
from pclang.circuit import LEAF, PRODUCT, SUM, Graph
from pclang.circuit.arrays import owners
from pclang.circuit.families import groups
from pclang.circuit.families.multivariate import joint_problems_of
from pclang.circuit.families.parameters import adds_up
from pclang.circuit.joint_leaves import is_coordinate, joint_leaves, parameter_places
from pclang.diagnostics import Diagnostic, Span
from pclang.errors import CircuitError

_REPORTED = 20


@dataclass(frozen=True)
class BadNumbers:
    """A leaf's parameters, or a sum's weights, make no distribution."""

    rule: str
    node: int
    cause: str

    def explain(self, circuit: Graph) -> str:
        return f"in {circuit.describe(self.node)}, {self.cause}"


def verify(circuit: Graph) -> Graph:
    """The circuit, if it is a distribution over its variables with the properties that it claims."""
    path = circuit.origin.path if circuit.origin else "<circuit>"
    diagnostics = [Diagnostic(rule, message, path) for rule, message in _malformations(circuit)]
    if not diagnostics:
        diagnostics = [_diagnostic(circuit, fault, path) for fault in find_faults(circuit)[:_REPORTED]]
    if diagnostics:
        raise CircuitError(diagnostics)
    return circuit


def find_faults(circuit: Graph) -> list[Fault]:
    """What every pass finds, with the first fault for each claim that fails."""
    leaves = [*_bad_leaves(circuit), *_bad_joint_leaves(circuit)]
    scopes = Scopes(circuit, [fault.node for fault in leaves])
    faults: list[Fault] = [*leaves, *_bad_sums(circuit)]
    faults += smoothness.check(circuit, scopes).faults
    faults += decomposability.check(circuit, scopes).faults
    faults += scope.check(circuit, scopes).faults
    if "structured" in circuit.claims:
        faults += structure.check(circuit, scopes).faults
    if "deterministic" in circuit.claims:
        from pclang.analysis import determinism

        faults += determinism.check(circuit, scopes, first_only=True).faults
    return faults


def bad_numbers(circuit: Graph) -> Iterator[BadNumbers]:
    """The leaves and sums whose own numbers make no distribution."""
    return chain(_bad_leaves(circuit), _bad_joint_leaves(circuit), _bad_sums(circuit))


def _diagnostic(circuit: Graph, fault: Fault, path: str) -> Diagnostic:
    line = int(circuit.origin.lines[fault.node]) if circuit.origin else 0
    span = Span(line, 1, line, 1) if line > 0 else None
    witness = fault.witness if isinstance(fault, Overlap) else None
    return Diagnostic(fault.rule, fault.explain(circuit), path, span, witness=witness)


def _malformations(circuit: Graph) -> Iterator[tuple[str, str]]:
    """What would stop the passes themselves."""
    states = max((len(variable.domain.states) for variable in circuit.variables), default=0)
    sizes = [
        ("variables", len(circuit.variables), limits.VARIABLES),
        ("states in one variable", states, limits.STATES),
    ]
    if circuit.proved_children is None:  # The knowledge compiler has its own limit, which users may raise.
        sizes += ("nodes", circuit.num_nodes, limits.NODES), ("edges", circuit.num_edges, limits.EDGES)
    for what, size, limit in sizes:
        if size > limit:
            yield "limit-exceeded", f"the circuit has {size:,} {what}, and the limit is {limit:,}"
    for name, uses in Counter(variable.name for variable in circuit.variables).most_common(_REPORTED):
        if uses > 1:
            yield "duplicate-name", f"{uses} variables are called `{name}`"
    is_leaf = circuit.kinds == LEAF
    undeclared = (circuit.leaf_variables < 0) | (circuit.leaf_variables >= len(circuit.variables))
    for node in np.flatnonzero(is_leaf & undeclared)[:_REPORTED]:
        yield "undefined-name", f"{circuit.describe(node)} is over a variable that is not declared"
    for node in np.flatnonzero(~is_leaf & (np.diff(circuit.child_starts) == 0))[:_REPORTED]:
        yield "type-error", f"{circuit.describe(node)} has no children"
    parents = owners(circuit.child_starts)
    for node in np.unique(parents[circuit.children >= parents])[:_REPORTED]:
        yield "cyclic-definition", f"{circuit.describe(node)} comes before one of its children"


def _bad_leaves(circuit: Graph) -> Iterator[BadNumbers]:
    for family, nodes, leaves in groups(circuit):
        for leaf in nodes[family.invalid(leaves)].tolist():
            name = circuit.variables[circuit.leaf_variables[leaf]].name
            problems = []
            with suppress(ValueError, IndexError):  # Numbers from a damaged file may not even unpack.
                problems = family.problems(leaves.domain, family.unpack(circuit.parameters_of(leaf).tolist()))
            for problem in problems:
                yield BadNumbers(problem.rule, leaf, f"over `{name}`: {problem.message}")
            if not problems:
                yield BadNumbers(
                    "invalid-parameter", leaf, f"over `{name}`: these are no `{family.name}`'s numbers"
                )


def _bad_joint_leaves(circuit: Graph) -> Iterator[BadNumbers]:
    if not (coordinates := is_coordinate(circuit)).any():
        return
    uses = np.bincount(circuit.children, minlength=circuit.num_nodes)
    if coordinates[circuit.root]:
        yield BadNumbers(
            "type-error", circuit.root, "the variables of a `MultivariateNormal` have come apart"
        )
    for node, children in joint_leaves(circuit).items():
        is_whole = circuit.kinds[node] == PRODUCT and (coordinates[children] & (uses[children] == 1)).all()
        if not is_whole:
            yield BadNumbers("type-error", node, "the variables of a `MultivariateNormal` have come apart")
            continue
        mean, cov = (circuit.parameters[places] for places in parameter_places(circuit, children))
        for problem in joint_problems_of(len(children), mean, cov):
            yield BadNumbers(problem.rule, node, problem.message)


def _bad_sums(circuit: Graph) -> Iterator[BadNumbers]:
    inner = np.flatnonzero(circuit.child_starts[1:] > circuit.child_starts[:-1])
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.add.reduceat(circuit.weights, circuit.child_starts[inner])
    least = np.fmin.reduceat(circuit.weights, circuit.child_starts[inner])
    for at in np.flatnonzero((circuit.kinds[inner] == SUM) & ((least < 0) | ~adds_up(totals))).tolist():
        node = int(inner[at])
        if least[at] < 0:
            yield BadNumbers("negative-weight", node, f"the weight {least[at]:g} is negative")
        else:
            yield BadNumbers("weights-not-normalized", node, f"the weights add up to {totals[at]:.9g}, not 1")
