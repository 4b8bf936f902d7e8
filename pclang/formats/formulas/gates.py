"""A formula that a knowledge compiler has made decomposable and deterministic, and its circuit.

Such a formula is a circuit already: `and` is a product, `or` is a sum, and a literal is an indicator with the
weight `p[i]` or `1 - p[i]`. The circuit's mass is then the weighted model count.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pclang import limits
from pclang.circuit import BOOL, LEAF, NO_EXPRESSION, Expressions, Graph, normalized, operations
from pclang.circuit.expressions import Bindings
from pclang.circuit.families import BY_NAME, FAMILIES
from pclang.circuit.normalization import Normalization
from pclang.errors import CircuitError
from pclang.files import note_read
from pclang.formats.imported import Imported
from pclang.formats.raw_graph import RawGraph
from pclang.formats.source import COMPRESSORS, ModelSource, quoted, unpacked_name

TRUE, FALSE = -1, -2
"""The gates of the constants. They are folded away, and have no node."""

_INDICATOR = FAMILIES.index(BY_NAME["Indicator"])


class Gates:
    """Each method returns a gate: a node's number, `TRUE` or `FALSE`."""

    def __init__(self, source: ModelSource, variable_count: int | None = None) -> None:
        self.source = source
        self.graph = RawGraph(source, normalize=True)
        self._count = _variables_in_vtree(source) if variable_count is None else variable_count
        """None if the formula has as many variables as its literals mention."""
        self._literals: dict[int, int] = {}

    def literal(self, word: str) -> int:
        literal = self.source.literal(word, limits.VARIABLES if self._count is None else self._count)
        if literal not in self._literals:
            indicator = self.graph.indicator(abs(literal) - 1, int(literal > 0))
            self._literals[literal] = self.graph.sum([indicator], [0.5])
        return self._literals[literal]

    def conjunction(self, gates: Sequence[int]) -> int:
        kept = [gate for gate in gates if gate != TRUE]
        if FALSE in kept or len(kept) < 2:
            return FALSE if FALSE in kept else min(kept, default=TRUE)
        return self.graph.product(kept)

    def disjunction(self, gates: Sequence[int]) -> int:
        kept = [gate for gate in gates if gate != FALSE]
        if len(kept) < 2:
            return min(kept, default=FALSE)
        if TRUE in kept:
            message = "this `or` is not deterministic: one of its parts is always true"
            raise self.source.error(message, "not-deterministic")
        return self.graph.sum(kept, [1.0] * len(kept))

    def finish(self, root: int) -> Imported:
        source, raw = self.source, self.graph
        if root == FALSE:
            raise no_models(source)
        count = self._count or max(map(abs, self._literals), default=0)
        if not count:
            raise source.error("the formula has no variables")
        raw.declared, raw.claims = dict.fromkeys(range(count), BOOL), ("deterministic",)
        raw.root = self.disjunction([self.literal("1"), self.literal("-1")]) if root == TRUE else root
        smooth = raw.smoothed(
            raw.as_written(source.name),
            lambda builder, variable: builder.leaf(BY_NAME["Bernoulli"], variable, [0.5]),
        )
        graph = _with_param_p(smooth)
        try:
            source.verify(Normalization(graph).circuit)
        except CircuitError as error:
            if [diagnostic.rule for diagnostic in error.diagnostics] != ["determinism-unproved"]:
                raise
            graph = replace(graph, claims=frozenset())
        circuit = normalized(graph, is_checked=True)
        return Imported(circuit, circuit.log_mass + count * math.log(2), True)


def no_models(source: ModelSource) -> CircuitError:
    return source.error("the formula has no models, so it gives no distribution", "impossible-condition")


def _with_param_p(graph: Graph) -> Graph:
    """The graph with `param p` in the place of each literal's weight, and of each free variable's chance."""
    table = Expressions()
    chances = table.declare("p", np.full(len(graph.variables), 0.5))
    complements = table.apply_all(operations.SUBTRACT, table.constants_all([1.0]), chances)
    leaves = np.flatnonzero(graph.kinds == LEAF)  # Each has one parameter: a cell, or a chance.
    variables, is_indicator = graph.leaf_variables[leaves], graph.leaf_families[leaves] == _INDICATOR
    weight_above = np.full(graph.num_nodes, NO_EXPRESSION)
    of_literal = np.where(graph.parameters == 1, chances[variables], complements[variables])
    weight_above[leaves[is_indicator]] = of_literal[is_indicator]
    parameters = np.where(is_indicator, NO_EXPRESSION, chances[variables])
    return replace(graph, bindings=Bindings(table, weight_above[graph.children], parameters))


def _variables_in_vtree(formula: ModelSource) -> int | None:
    """How many variables the `.vtree` file beside the formula has, if there is one."""
    plain = unpacked_name(formula.path).with_suffix(".vtree")
    for path in [plain, *(Path(f"{plain}{suffix}") for suffix in COMPRESSORS)]:
        note_read(path)
        if path.is_file():
            break
    else:
        return None
    source = ModelSource.read(path)
    rows = source.rows()
    header = next(rows, [""])
    if header[0] != "vtree" or len(header) != 2:
        raise source.error("expected `vtree` and the number of its nodes")
    promised, variables = source.integer(header[1], "the number of nodes", 1), []
    for words in rows:
        if words[0] == "L":
            source.expect_length(words, 3, "L id variable")
            variables.append(source.integer(words[2], "a variable", 1, limits.VARIABLES))
        elif words[0] != "I":
            raise source.error(f"expected `L` or `I`, found {quoted(words[0])}")
    if 2 * len(variables) - 1 < promised:
        raise source.cut_short(f"the last of its {promised:,} nodes")
    return max(variables)
