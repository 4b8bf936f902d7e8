"""From an evaluated file to its checked circuit: its columns, its node, and the story on top of that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from pclang.analysis.soundness import is_plainly_sound
from pclang.circuit import LEAF, Graph, Origin, normalized
from pclang.circuit.arrays import Ints
from pclang.diagnostics import Mistake
from pclang.frontend.checks import Checker, StoryChecker, report_absent
from pclang.frontend.interpreter.statements import Outline
from pclang.frontend.semantics.declarations import flattened
from pclang.frontend.semantics.params import record_decisions
from pclang.frontend.semantics.values import FAULT, Node, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import root as story_root
from pclang.knowledge import Progress
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

HANDWRITTEN = 200_000
"""A longer text with no `param` is taken to be a program's output, which has no wording to keep."""


@dataclass(frozen=True, eq=False)
class TextOrigin(Origin):
    """Keeps the file's text, for `fit` to write its new numbers into."""

    text: str
    constants: Mapping[str, Any] | None = None
    """What the text was loaded with."""


class Assembly:
    """Checks an evaluated file, and makes its circuit.

    After `run`, `graph` is the root's node as it is written, and `circuit` is the whole model, with its draws
    and conditions. `built` has the builder's number for each node of `graph`.
    """

    def __init__(
        self,
        work: Workspace,
        outline: Outline,
        constants: Mapping[str, Any] | None,
        progress: Progress | None,
    ) -> None:
        self._work, self._outline, self._constants, self._progress = work, outline, constants, progress
        self.graph: Graph | None = None
        self.circuit: Graph | None = None
        self.built: Ints = np.zeros(0, dtype=np.int64)

    def run(self, require: Iterable[str], has_errors: bool) -> None:
        """The properties in `require` are checked as if the file claimed them."""
        work, outline, root = self._work, self._outline, self._outline.root
        node = outline.node.results.get(()) if outline.node else None
        if isinstance(node, Node):
            self.built = work.builder.reachable(node.number)
        self._check_unreached()
        columns = self._columns()
        if root is None or node is FAULT:
            return
        record_decisions(work, outline.definitions)
        claims: dict[str, tuple[str, Syntax]]
        claims = {name: (f"the configuration requires `{name}`", root.name) for name in require}
        claims |= {claim.name: (f"`{claim.name}` is claimed here", claim) for claim in root.claims}
        is_story = bool(root.conditions) or any(var.draw for var in columns)
        self._check_node(
            root, {var: place for var, place in columns.items() if not var.draw}, {} if is_story else claims
        )
        if not columns and not outline.node and not (has_errors or work.reporter.diagnostics):
            help = "declare one, as in `var Rain: bool ~ Bernoulli(p=0.2)`; a hidden draw has no column"
            work.report(Mistake("incomplete-scope", "this circuit has no variable", root.name, help=help))
        if not is_story:
            self.circuit = self._normalized(root) if self.graph and work.is_unnormalized else self.graph
            return
        is_sound = not (has_errors or work.reporter.diagnostics)
        try:
            if is_sound or not outline.node:
                story_root.report_failures(work.story)
            if is_sound and not work.reporter.diagnostics:
                self.circuit = self._compile(root, list(columns))
                StoryChecker(work, self.circuit, root.name).claims(claims)
        except Mistake as mistake:
            if is_sound:
                work.report(work.placed(mistake, root.name))

    def _columns(self) -> dict[Var, Syntax]:
        """The circuit's variables in their order, with where each is declared or imported."""
        work = self._work
        places: dict[Var, Syntax] = {}
        first: dict[str, Syntax] = {}
        for definition in self._outline.definitions:
            value = definition.results.get(()) if definition.kind == "var" else ()
            for var in flattened(value) if isinstance(value, tuple | Var) else []:
                places[var] = definition.name
                if (other := first.setdefault(var.variable.name, definition.name)) is not definition.name:
                    message = f"two variables would share the column `{var.variable.name}`"
                    notes = [("the other is declared here", other)]
                    work.report(Mistake("duplicate-name", message, definition.name, notes=notes))
        if not work.imported:
            return places
        used = {var.index for var in story_root.undrawn_but_read(work.story)}
        used.update(np.unique(np.asarray(work.builder.leaf_variables)[self.built]).tolist())
        for var, statement in work.imported.values():
            if var.index in used:
                places.setdefault(var, statement.name)
        return dict(sorted(places.items(), key=lambda item: item[1].start))

    def _graph(self, nodes: Ints, root: tree.Root, columns: Sequence[Var]) -> Graph:
        """A leaf over a variable that is not among the columns is over none, as a faulty one is."""
        work = self._work
        variables, claims = [var.variable for var in columns], [claim.name for claim in root.claims]
        graph = work.builder.graph_of(nodes, root.name.name, variables, claims)
        over = graph.leaf_variables
        if (indices := [var.index for var in columns]) != list(range(len(work.variables))):
            positions = np.full(len(work.variables) + 1, -1)
            positions[indices] = np.arange(len(columns))
            over = positions[over]
        return replace(graph, leaf_variables=over, origin=self._origin(nodes, root))

    def _origin(self, built: Ints, root: tree.Root) -> Origin:
        """The line and the name of each of these nodes, and the text too if `fit` will need it."""
        work, source = self._work, self._work.reporter.source
        places, counts = work.place_runs()
        starts = np.fromiter(map(attrgetter("start"), places), np.int64, len(places))
        starts[starts > len(source.text)] = root.start  # Those that are written in an imported file.
        lines = np.searchsorted(source.line_starts, starts, side="right")
        lines = np.broadcast_to(lines, counts[0]) if len(lines) == 1 else lines.repeat(counts)
        named = np.fromiter(work.names, np.int64, len(work.names))
        nodes = built.searchsorted(named)
        found = zip(nodes.tolist(), built.take(nodes, mode="clip") == named, work.names.values(), strict=True)
        names = {node: str(invocation) for node, is_built, invocation in found if is_built}
        parts = source.path, lines if len(lines) == len(built) else lines[built], names
        is_output = len(source.text) > HANDWRITTEN or (work.has_stored_nodes and not work.has_draws)
        is_kept = work.builder.expressions.params or not is_output or "assert" in source.text
        return TextOrigin(*parts, source.text, self._constants) if is_kept else Origin(*parts)

    def _check_node(
        self, root: tree.Root, columns: dict[Var, Syntax], claims: dict[str, tuple[str, Syntax]]
    ) -> None:
        work = self._work
        if not len(self.built):
            if not self._outline.node:
                report_absent(work, [(var.variable.name, place) for var, place in columns.items()], root)
            return
        self._check_undrawn()
        graph = self._graph(self.built, root, list(columns))
        checker = Checker(work, graph, self.built)
        if not is_plainly_sound(graph):
            checker.sums_and_products()
            checker.scope(list(columns.values()), root)
        checker.claims(claims)
        is_whole = not (work.stand_ins and np.isin(self.built, list(work.stand_ins)).any())
        self.graph = (
            graph if is_whole and not ((graph.leaf_variables < 0) & (graph.kinds == LEAF)).any() else None
        )

    def _check_undrawn(self) -> None:
        """A variable that is drawn with `~` cannot also have a leaf under the root's node."""
        work = self._work
        if not work.has_draws:
            return
        over = np.asarray(work.builder.leaf_variables)[self.built]
        drawn = np.flatnonzero(np.isin(over, [var.index for var in work.variables if var.draw]))
        for position in drawn[np.unique(over[drawn], return_index=True)[1]].tolist():
            var, leaf = work.variables[over[position]], int(self.built[position])
            assert var.draw is not None
            message = (
                f"`{var.variable.name}` is drawn with `~`, so the circuit cannot also have a leaf for it"
            )
            mistake = Mistake(
                "not-decomposable", message, work.places[leaf], help="remove the leaf, or the draw"
            )
            mistake.notes = [("it is drawn here", var.draw.definition.name)]
            work.report(mistake, work.invocations[leaf])

    def _check_unreached(self) -> None:
        """Every node is a distribution, also those that the root does not use."""
        work = self._work
        if len(self.built) == len(work.builder.kinds):
            return
        unreached = np.array(work.builder.kinds) != LEAF
        unreached[self.built] = False
        if unreached.any():
            everything = np.arange(len(unreached))
            graph = work.builder.graph_of(everything, "", [var.variable for var in work.variables])
            Checker(work, graph, everything).sums_and_products()

    def _normalized(self, root: tree.Root) -> Graph:
        assert self.graph is not None
        circuit = normalized(self.graph, is_checked=True)
        if circuit.log_mass == -np.inf:
            message = "the circuit has no mass to divide by: every one of its terms has a weight of 0"
            self._work.report(Mistake("weights-not-normalized", message, root.name))
        return circuit

    def _compile(self, root: tree.Root, columns: Sequence[Var]) -> Graph:
        work, conditions = self._work, self._outline.conditions
        if work.is_unnormalized and self._outline.node:
            message = "draws and conditions cannot be added to an `unnormalized` node"
            raise Mistake("not-tractable", message, help="put the node in a file of its own, and import that")
        events = conditions.results[()] if conditions else []
        compiled = story_root.compile_root(work.story, root, events, self._progress)
        work.record_unwritten(root.name)
        circuit = compiled.complete(self._graph(work.builder.reachable(compiled.root), root, columns))
        if circuit.log_mass == -np.inf:
            raise story_root.impossible(work.story, root, events)
        return circuit
