"""Running the static passes, and pointing each of their witnesses at the text."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from pclang.analysis import (
    Scopes,
    decomposability,
    list_names,
    name_variables,
    scope,
    smoothness,
    structure,
)
from pclang.analysis.overlaps import Overlap, Unproved
from pclang.circuit import Graph
from pclang.circuit.arrays import Ints
from pclang.diagnostics import Mistake
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_NOTED_TERMS = 4


def report_absent(work: Workspace, variables: Sequence[tuple[str, Syntax]], root: tree.Root) -> None:
    """One report for each declaration that the circuit leaves out, in whole or in part."""
    absent: dict[int, list[tuple[str, Syntax]]] = {}
    for name, place in variables:
        absent.setdefault(place.start, []).append((name, place))
    for (first, place), *others in absent.values():
        names = list_names([first, *[name for name, _ in others]], 1 + len(others))
        mistake = Mistake("incomplete-scope", f"the circuit says nothing about {names}", place)
        mistake.notes = [("the circuit is here", root.name)]
        mistake.help = (
            f"give it a {'leaf' if root.value else 'draw with `~`'}, or remove it from the declaration"
        )
        if first in work.imported and isinstance(place, tree.Name) and place is work.imported[first][1].name:
            mistake.help = (
                f"a draw reads it, so the circuit needs its part: `circuit {root.name.name} = {place.name}`"
            )
        work.report(mistake)


class Checker:
    """Checks `graph`, whose nodes have the numbers `built` in the workspace."""

    def __init__(self, work: Workspace, graph: Graph, built: Ints) -> None:
        self.work = work
        self.graph = graph
        self.built = built

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.graph)

    def sums_and_products(self) -> None:
        for uneven in smoothness.check(self.graph, self.scopes).faults:
            self._not_smooth(uneven)
        for clash in decomposability.check(self.graph, self.scopes).faults:
            self._not_decomposable(clash)

    def scope(self, declarations: Sequence[Syntax], root: tree.Root) -> None:
        absent = [
            variable for fault in scope.check(self.graph, self.scopes).faults for variable in fault.variables
        ]
        report_absent(
            self.work, [(self.graph.variables[each].name, declarations[each]) for each in absent], root
        )

    def claims(self, claims: Mapping[str, tuple[str, Syntax]]) -> None:
        """`claims` has, for each property, a note on who asks for it and where."""
        if "structured" in claims:
            for crossing in structure.check(self.graph, self.scopes).faults:
                self._not_structured(crossing, claims["structured"][1])
        if "deterministic" in claims:
            from pclang.analysis import determinism

            faulty = list(self.work.stand_ins)
            stand_ins = np.flatnonzero(np.isin(self.built, faulty)).tolist() if faulty else []
            scopes = Scopes(self.graph, stand_ins) if stand_ins else self.scopes
            for fault in determinism.check(self.graph, scopes).faults:
                if self.work.reporter.is_new(fault.rule, self._place(fault.node)):
                    self._not_deterministic(fault, claims["deterministic"])

    def _place(self, node: int) -> Syntax:
        return self.work.places[int(self.built[node])]

    def _child_place(self, node: int, position: int) -> Syntax:
        return self.work.child_place(int(self.built[node]), position)

    def _report(self, node: int, mistake: Mistake) -> None:
        mistake.place = self._place(node)
        self.work.report(mistake, self.work.invocations[int(self.built[node])])

    def _not_smooth(self, fault: smoothness.NotSmooth) -> None:
        gaps = [
            (gap.term, name_variables(self.graph, gap.variables, gap.total))
            for gap in fault.gaps[:_NOTED_TERMS]
        ]
        notes = [
            (f"term {term + 1} lacks {names}", self._child_place(fault.node, term)) for term, names in gaps
        ]
        held = name_variables(self.graph, fault.gaps[0].variables[:1], 1)
        mistake = Mistake("not-smooth", f"the terms of this sum are over different variables: {notes[0][0]}")
        mistake.notes = [
            *notes,
            (f"term {fault.holder + 1} has {held}", self._child_place(fault.node, fault.holder)),
        ]
        mistake.help = "multiply each term by a leaf for every variable that it lacks"
        self._report(fault.node, mistake)

    def _not_decomposable(self, fault: decomposability.NotDecomposable) -> None:
        names = name_variables(self.graph, fault.variables, fault.total)
        mistake = Mistake("not-decomposable", f"two factors of this product are both over {names}")
        mistake.notes = [
            (f"factor {factor + 1} has {names}", self._child_place(fault.node, factor))
            for factor in fault.factors
        ]
        mistake.help = "the factors of a product are independent, so each variable may be in only one"
        self._report(fault.node, mistake)

    def _not_structured(self, fault: structure.NotStructured, claim: Syntax) -> None:
        shared, mine, theirs = (
            name_variables(self.graph, [variable], 1)
            for variable in (fault.shared, fault.only_node, fault.only_other)
        )
        message = (
            f"the circuit is not structured: one product groups {shared} with {mine}, another with {theirs}"
        )
        mistake = Mistake("not-structured", message, claim)
        mistake.notes = [
            (f"this has {shared} and {mine}, but not {theirs}", self._place(fault.node)),
            (f"this has {shared} and {theirs}, but not {mine}", self._place(fault.other)),
        ]
        mistake.help = "split the variables the same way in both, or drop the claim"
        self.work.report(mistake)

    def _not_deterministic(self, fault: Overlap | Unproved, claim: tuple[str, Syntax]) -> None:
        if isinstance(fault, Unproved):
            message = f"this sum was neither proved deterministic nor refuted in {fault.budget:,} steps"
            help = "give its terms indicators that tell them apart, or drop the claim"
            self._report(fault.node, Mistake(fault.rule, message, notes=[claim], help=help))
            return
        first, second = fault.terms
        message = (
            f"terms {first + 1} and {second + 1} of this sum are both positive at {fault.spell_witness()}"
        )
        mistake = Mistake(fault.rule, message, witness=fault.witness)
        terms = [
            (f"term {term + 1} is positive", self._child_place(fault.node, term)) for term in fault.terms
        ]
        mistake.notes = [*terms, claim]
        mistake.help = "make the terms exclude each other, as indicators do, or drop the claim"
        self._report(fault.node, mistake)


class StoryChecker(Checker):
    """For a compiled circuit, whose nodes are written nowhere. Their faults are shown at its name."""

    def __init__(self, work: Workspace, circuit: Graph, name: Syntax) -> None:
        self.work, self.graph, self._name = work, circuit, name
        self.built = np.full(circuit.num_nodes, -1)

    def _place(self, node: int) -> Syntax:
        return self._name

    def _not_structured(self, fault: structure.NotStructured, claim: Syntax) -> None:
        message = "the circuit that this compiles to is not structured"
        self.work.report(
            Mistake("not-structured", message, claim, help="drop the claim, or write its nodes out")
        )

    def _not_deterministic(self, fault: Overlap | Unproved, claim: tuple[str, Syntax]) -> None:
        mistake = Mistake(fault.rule, "", self._name, notes=[claim])
        if isinstance(fault, Unproved):
            mistake.message = (
                f"this circuit was neither proved deterministic nor refuted in {fault.budget:,} steps"
            )
        else:
            mistake.message = f"this circuit can reach {fault.spell_witness()} in more than one way"
            mistake.witness = fault.witness
        mistake.notes += [(f"`{each}` is hidden", each.place) for each in self.work.story.summed_out[:1]]  # type: ignore[operator]
        mistake.help = (
            "a hidden draw or a mixture can do that: declare what it picks with `var`, or drop the claim"
        )
        self.work.report(mistake)
