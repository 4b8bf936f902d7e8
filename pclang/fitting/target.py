"""What is being fitted: a circuit's `param`s, or else all of its numbers."""

from dataclasses import replace

import numpy as np

from pclang import analysis, formats
from pclang.circuit import NO_EXPRESSION, Graph, operations
from pclang.circuit.evaluation import sources_of
from pclang.circuit.expressions import Decision
from pclang.circuit.families.parameters import adds_up
from pclang.diagnostics import Diagnostic, Span
from pclang.errors import CircuitError, PclangError
from pclang.files import StrPath
from pclang.fitting.document import FittedFile, WrittenParams, document_of, with_params, written_afresh
from pclang.fitting.layout import FitLayout
from pclang.fitting.literals import NAME, WrittenNumbers
from pclang.fitting.loop import Iterate
from pclang.fitting.objective import Coordinates
from pclang.fitting.param_ties import Unknowns, param_layout
from pclang.fitting.ties import roles_of
from pclang.frontend.assembly import HANDWRITTEN
from pclang.frontend.printing.param_text import as_written
from pclang.frontend.printing.printer import dumps
from pclang.frontend.stories.draws import FIXED_ZERO

_HELP = "to keep a number as it is, define it with `let`"


class FitTarget:
    def __init__(self, given: Graph | StrPath, document: FittedFile | None = None) -> None:
        self.circuit = circuit = formats.from_transcript(
            given if isinstance(given, Graph) else formats.load(given)
        )
        self._document: FittedFile | None
        self._written: WrittenParams | None
        self._document, self._written = (document, None) if document else document_of(circuit)
        graph = circuit.parametric
        self._literals: WrittenNumbers | None = None
        self._unknowns: Unknowns | None = None
        if graph is None:
            self.layout = FitLayout.untied(circuit)
            self._try_literals()
            return
        self._refuse_structure(graph)
        self.layout, self._unknowns = param_layout(circuit)
        if not len(self.layout.ties.start):
            raise PclangError(
                f"{self._path}: the circuit uses no `param` of this file, so there is nothing to fit. "
                "In a file with no `param`, every weight and leaf is fitted"
            )
        if (name := _loose_total(self.layout)) is not None:
            message = (
                f"`{name}` cannot be fitted, because probabilities that are worked out from it "
                "add up to 1 only at its present numbers"
            )
            help = "wrap them in `normalize(…)`, or write the last as 1 minus the others"
            raise CircuitError([Diagnostic("cannot-fit", message, self._path, help=help)])

    def _try_literals(self) -> None:
        """Fit the file's own numbers, if it is a story or if each weight and leaf has its own."""
        document = self._document
        if document is None or len(document.text) > HANDWRITTEN or dumps(self.circuit) in document.text:
            return
        literals = WrittenNumbers(document)
        if literals.circuit is None:
            return
        layout, unknowns = param_layout(literals.circuit)
        is_own_model = literals.is_story or layout.ties.freedom == self.layout.ties.freedom
        if is_own_model and _loose_total(layout) is None:
            self.layout, self._unknowns, self._literals = layout, unknowns, literals

    @property
    def _path(self) -> str:
        return self.circuit.origin.path if self.circuit.origin else "<circuit>"

    def _refuse_structure(self, graph: Graph) -> None:
        """No gradient says how to change a number that decides what is built, or a leaf's support."""
        assert graph.bindings
        table = graph.bindings.expressions
        # A fit keeps zeros as they are in any case.
        decisions = {number: each for number, each in table.decisions.items() if each.cause != FIXED_ZERO}
        is_bound = (graph.bindings.parameters != NO_EXPRESSION) & (roles_of(graph)[graph.num_edges :] == "")
        for position in np.flatnonzero(is_bound).tolist():
            leaf = int(np.searchsorted(graph.parameter_starts, position, side="right")) - 1
            line = int(graph.origin.lines[leaf]) if graph.origin else 0
            decision = Decision(
                "it is a bound of a leaf, which is structure", Span(line, 1, line, 1) if line else None
            )
            decisions.setdefault(int(graph.bindings.parameters[position]), decision)
        first_at = {decision: number for number, decision in reversed(decisions.items())}
        diagnostics = [
            Diagnostic(
                "cannot-fit",
                f"`{sources_of(table, number)[0]}` cannot be fitted, because {cause}",
                self._path,
                span,
                help=_HELP,
            )
            for (cause, span), number in first_at.items()
        ]
        if diagnostics:
            text = self._document.text if self._document else None
            raise CircuitError(sorted(diagnostics, key=lambda each: each.span or ()), text)

    def result(self, fitted: Iterate) -> Graph:
        document = self._document
        if self._unknowns is None:
            circuit = replace(analysis.verify(fitted.circuit), log_mass=0.0)
            if document is None or ("assert" not in document.text and dumps(self.circuit) in document.text):
                return circuit
            return written_afresh(document, self.circuit, circuit).load()
        params = self._unknowns.params(fitted.values)
        if self._literals:
            return self._literals.with_numbers(params[NAME]).load()
        if document is None and as_written(self.circuit).graph.bindings is None:
            return analysis.verify(fitted.circuit)  # No text can say what depends on its `param`s.
        document = document or FittedFile(dumps(self.circuit), self._path, {})
        return with_params(document, params, self._written).load()


def _loose_total(layout: FitLayout) -> str | None:
    """A `param` whose probabilities add up to 1 at its starting numbers, but not near them."""
    ties = layout.ties
    if layout.space is None or ties.derived is None:
        return None
    offsets = np.random.default_rng(0).uniform(0.01, 0.02, len(ties.start))
    found = np.nan_to_num(ties.derived.evaluate(Coordinates(layout, ties.start).values(offsets))[:, 0], nan=1)
    for operation, results, _ in ties.derived.evaluation.stages:
        if operation is operations.UNIT_TOTAL and not (is_kept := adds_up(found[results])).all():
            number = int(ties.derived.evaluation.expressions[results][is_kept.argmin()])
            return sources_of(layout.space.table, number)[0]
    return None
