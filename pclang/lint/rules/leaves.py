"""Warnings about what the leaves allow."""

import json
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pclang.analysis.scope import live_nodes
from pclang.circuit import LEAF, Graph, Value
from pclang.circuit.families import FAMILIES, Family
from pclang.circuit.families.parameters import HIGH, START, spell
from pclang.circuit.families.truncated import Truncatable
from pclang.diagnostics import Diagnostic, Span, series
from pclang.frontend import Program
from pclang.frontend.semantics.declarations import flattened
from pclang.lint.registry import finding, warning
from pclang.syntax import tree

_NAMED_STATES = 5
_NARROW = 1e-6
# For the families that can be narrow anywhere on the line: what sets the width, the centre, the width.
_SHAPES: dict[str, tuple[str, Callable[[dict[str, Any]], tuple[float, float]]]] = {
    "Normal": ("sd", lambda given: (given["mean"], given["sd"])),
    "StudentT": ("scale", lambda given: (given["loc"], given["scale"])),
    "Laplace": ("scale", lambda given: (given["loc"], given["scale"])),
    "LogNormal": ("sigma", lambda given: (0.0, given["sigma"])),
    "Uniform": ("high - low", lambda given: (given["low"], given["high"] - given["low"])),
}


@warning(
    "impossible-state",
    """
    ## What it does
    Finds a state of a finite variable to which the circuit gives probability 0.

    For an array, the state must be impossible in every element, so a chain may start in a fixed state.

    ## Why is this bad?
    Any row that holds the state scores `-inf`, and conditioning on it is an error. Usually a term is
    missing, or a map of probabilities lacks a key.

    ## Example
    ```pc
    var Sky: {"clear", "cloudy", "stormy"}
    circuit weather = Categorical(Sky | p={"clear": 0.7, "cloudy": 0.3})
    ```

    ## Use instead
    ```pc
    var Sky: {"clear", "cloudy", "stormy"}
    circuit weather = Categorical(Sky | p={"clear": 0.7, "cloudy": 0.29, "stormy": 0.01})
    ```
    """,
)
def impossible_state(program: Program) -> Iterator[Diagnostic]:
    if (circuit := program.circuit) is None:
        return
    # A condition is there to rule states out, and an imported file answers for its own variables.
    if any(isinstance(each, tree.Root) and each.conditions for each in program.module.statements):
        return
    declared = {
        var.variable.name: name
        for name, definition in program.definitions.items()
        if isinstance(definition.statement, tree.VarStatement)
        for var in flattened(definition.results[()])
    }
    for name, states in _never_allowed(circuit, [declared.get(each.name, "") for each in circuit.variables]):
        spelt = [json.dumps(state, ensure_ascii=False) for state in states[:_NAMED_STATES]]
        if len(states) > len(spelt):
            spelt.append(f"{len(states) - len(spelt):,} more states")
        yield finding(
            program.source.span(program.definitions[name].name),
            f"`{name}` can never be {series(spelt, 'or')}",
            help="give each state some probability, or narrow the domain",
        )


def _never_allowed(circuit: Graph, declarations: list[str]) -> Iterator[tuple[str, list[Value]]]:
    """Every node is a distribution, so a state is possible as soon as one live leaf allows it."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(declarations))}
    leaves = np.flatnonzero((circuit.kinds == LEAF) & live_nodes(circuit))
    owners = np.array([numbers[name] for name in declarations])[circuit.leaf_variables[leaves]]
    order = np.argsort(owners, kind="stable")
    leaves, ends = leaves[order], np.bincount(owners).cumsum().tolist()
    for name, start, end in zip(numbers, [0, *ends], ends, strict=False):
        own = leaves[start:end]
        domain = circuit.variables[circuit.leaf_variables[own[0]]].domain
        if not (name and domain.is_finite):
            continue
        cells = sorted(domain.cells.tolist())
        unseen = set(cells)
        for leaf in own:
            family = FAMILIES[circuit.leaf_families[leaf]]
            for low, high in family.support(domain, circuit.parameters_of(leaf).tolist()):
                unseen.difference_update(cells[bisect_left(cells, low) : bisect_right(cells, high)])
            if not unseen:
                break
        else:
            yield name, [domain.value(cell) for cell in sorted(unseen)]


def _families_in(circuit: Graph) -> list[tuple[int, Family]]:
    uses = np.bincount(circuit.leaf_families + 1).tolist()[1:]
    return [(number, FAMILIES[number]) for number, count in enumerate(uses) if count]


@warning(
    "spike-leaf",
    """
    ## What it does
    Finds a `Normal`, `StudentT`, `Laplace`, `LogNormal` or `Uniform` leaf that is nearly a point.

    Its width must be at most 1e-6, and also at most a millionth of its centre (of 1, if that is 0) or
    of the widest such leaf on its variable. Data in small units does not count.

    ## Why is this bad?
    Its density is huge and arbitrary, so it swamps every comparison of likelihoods. A value that
    really repeats is a point mass, which an indicator states exactly.

    ## Example
    ```pc
    var Rain: real
    circuit day = 0.8 * Normal(Rain | mean=0, sd=1e-9) + 0.2 * Exponential(Rain | rate=0.2)
    ```

    ## Use instead
    ```pc
    var Rain: real
    circuit day = 0.8 * [Rain = 0] + 0.2 * Exponential(Rain | rate=0.2)
    ```
    """,
)
def spike_leaf(program: Program) -> Iterator[Diagnostic]:
    if program.circuit is None:
        return
    circuit = program.written.graph
    widest: dict[int, float] = defaultdict(float)
    narrow = []
    for number, family in _families_in(circuit):
        if family.name not in _SHAPES:
            continue
        parameter, shape = _SHAPES[family.name]
        for leaf in np.flatnonzero(circuit.leaf_families == number).tolist():
            centre, width = shape(family.unpack(circuit.parameters_of(leaf).tolist()))
            variable = int(circuit.leaf_variables[leaf])
            widest[variable] = max(widest[variable], width)
            if width <= _NARROW:
                narrow.append((leaf, variable, parameter, centre, width))
    reported = set()
    for leaf, variable, parameter, centre, width in narrow:
        span = program.written.span_of(leaf)
        if span and width <= _NARROW * max(abs(centre) or 1.0, widest[variable]) and span not in reported:
            reported.add(span)
            name = circuit.variables[variable].name
            yield finding(
                span,
                f"this leaf on `{name}` is nearly a spike: `{parameter}` is {width:.3g}",
                help="for a value that repeats exactly, write a point mass such as `[X = 0]`",
            )


@warning(
    "bound-cuts-nothing",
    """
    ## What it does
    Finds a `low` or `high` that lies beyond all of its leaf's values.

    A leaf that is written once for many numbers counts only if its bound cuts nothing for any of them.

    ## Why is this bad?
    A bound only truncates, so this one changes nothing. It was probably meant to stretch or move the leaf.

    ## Example
    ```pc
    var Grade: real
    circuit grade = Beta(Grade | a=7, b=3, low=0, high=4)
    ```

    ## Use instead
    ```pc
    var Grade: real
    circuit grade = Beta(Grade | a=7, b=3, scale=4)
    ```
    """,
)
def bound_cuts_nothing(program: Program) -> Iterator[Diagnostic]:
    if program.circuit is None:
        return
    circuit = program.written.graph
    findings: dict[Span, Diagnostic | None] = {}
    for number, family in _families_in(circuit):
        if family.parameters[-1:] != (HIGH,) or getattr(family, "bottom", 0) == -math.inf:
            continue
        leaves = np.flatnonzero(circuit.leaf_families == number)
        bounds = circuit.parameters[circuit.parameter_starts[leaves + 1] - np.array([[2], [1]])]
        for leaf in leaves[np.isfinite(bounds).any(axis=0)].tolist():
            span = program.written.span_of(leaf)
            if span and (span not in findings or findings[span]):
                findings[span] = _idle_bound(circuit, leaf, family, span)
    yield from filter(None, findings.values())


def _idle_bound(circuit: Graph, leaf: int, family: Family, span: Span) -> Diagnostic | None:
    *parameters, low, high = circuit.parameters_of(leaf).tolist()
    if isinstance(family, Truncatable):
        bottom, _, top = family.ends(*parameters)
        advice, last = family.how_to_move, top
    else:
        domain = circuit.variables[circuit.leaf_variables[leaf]].domain
        pieces = family.support(domain, [*parameters, -math.inf, math.inf])  # Empty bins split a `Histogram`.
        bottom, last = pieces[0][0], pieces[-1][1]
        advice, top = "to move the counts up, use `start=`" * (START in family.parameters), last + 1
    if -math.inf < low < bottom:
        name, bound, reach = "low", low, f"starts at {spell(bottom)}"
    elif top < high < math.inf:
        name, bound, reach = "high", high, f"ends at {spell(last)}"
    else:
        return None
    message = f"`{name}={spell(bound)}` cuts nothing: it only truncates, and this `{family.name}` {reach}"
    return finding(span, message, help=advice or f"leave `{name}` out")
