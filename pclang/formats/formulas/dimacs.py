"""Formulas in DIMACS CNF, with the literal weights of the model counting competitions and of Cachet."""

import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from pclang import knowledge, limits
from pclang.circuit import BOOL, Builder, Variable, operations
from pclang.circuit.arrays import Floats
from pclang.formats.formulas.gates import no_models
from pclang.formats.imported import Imported, compile_factors
from pclang.formats.source import ModelOptions, ModelSource
from pclang.frontend.printing.spelling import spell
from pclang.frontend.printing.transcripts import with_transcript
from pclang.syntax.formatter import wrap
from pclang.syntax.literals import spell_name

_WEIGHT = re.compile(r"^[ \t]*(?P<kind>c[ \t]+p[ \t]+weight|w)[ \t]+(?P<items>.*)", re.MULTILINE)
_PROJECTION = re.compile(r"^[ \t]*c[ \t]+(?:p[ \t]+show|ind)((?:[ \t]+\d{1,9})+)[ \t]*$", re.MULTILINE)


def read(source: ModelSource, options: ModelOptions) -> Imported:
    start = source.place
    count, clauses = _clauses(source)
    _refuse_projection(source, count)
    weights = _weights(source, count)
    source.place = start
    totals = weights.sum(axis=1)
    if not totals.all() or not all(clauses):
        raise no_models(source)

    builder, chances = Builder(), weights[:, 1] / totals
    factors = knowledge.FactorGraph(builder, [Variable(f"X[{i}]", BOOL) for i in range(count)])
    table = builder.expressions
    true = table.declare("p", chances)
    expressions = np.column_stack(
        [table.apply_all(operations.SUBTRACT, table.constants_all([1.0]), true), true]
    )
    for column, (variable, own) in enumerate(zip(factors.variables, expressions, strict=True)):
        factors.show(factors.draw(variable.name, [], knowledge.dense(table.values_of(own), own), 2), column)
    for clause in clauses:
        literals = set(clause)
        if not any(-literal in literals for literal in literals):
            literals_in_order = sorted(literals, key=abs)
            choices = [abs(literal) - 1 for literal in literals_in_order]
            factors.clause("a clause", choices, [int(literal > 0) for literal in literals_in_order])
    circuit = compile_factors(factors, source, source.name, options, no_models(source))
    circuit = with_transcript(circuit, source.path, partial(_transcript, chances.tolist(), clauses))
    return Imported(circuit, circuit.log_mass + float(np.log(totals).sum()), True)


def _clauses(source: ModelSource) -> tuple[int, list[list[int]]]:
    """The number of variables, and the clauses. Each ends at a 0, wherever the lines break."""
    rows = (words for words in source.rows() if words[0][0] not in "cw")
    header = next(rows, [])
    source.expect_length(header, 4, "p cnf variables clauses")
    count = source.integer(header[2], "the number of variables", 1, limits.VARIABLES)
    promised = source.integer(header[3], "the number of clauses")
    clauses: list[list[int]] = []
    clause: list[int] = []
    for words in rows:
        if words[0] == "%":  # SATLIB's files end like this.
            break
        if words[0][0] == "x":
            raise source.error(
                "this is an XOR clause, which is not part of CNF", help="write it as plain clauses"
            )
        for word in words:
            if literal := source.integer(word, "a literal", -count, count):
                clause.append(literal)
            else:
                clauses.append(clause)
                clause = []
    if clause:
        raise source.cut_short("the `0` of its last clause")
    source.expect_count(promised, len(clauses), "clauses")
    return count, clauses


def _refuse_projection(source: ModelSource, count: int) -> None:
    """Models that differ only in the other variables would count once, and here each counts."""
    lines = list(_PROJECTION.finditer(source.text))
    shown = {int(word) for line in lines for word in line[1].split()}.intersection(range(1, count + 1))
    if lines and len(shown) < count:
        source.place = lines[0].start()
        raise source.error(
            f"a count projected on {len(shown):,} of the {count:,} variables cannot be made",
            help="delete the `c p show` and `c ind` lines to count the models over all the variables",
        )


def _weights(source: ModelSource, count: int) -> Floats:
    """For each variable, the weights of false and of true. Both are 1 unless the file gives either."""
    weights = np.full((count, 2), np.nan)
    for line in _WEIGHT.finditer(source.text):
        source.place, words = line.start(), line["items"].split()
        words = words[:2] if words[2:] == ["0"] else words
        source.expect_length(words, 2, f"{line['kind']} literal weight")
        literal = source.literal(words[0], count)
        above, _, below = words[1].partition("/")
        divisor = source.number(below or "1")
        weight = source.number(above) / divisor if divisor else math.inf
        if line["kind"] == "w" and weight == -1:  # Cachet's mark for a variable with no weights.
            continue
        source.check_weights([weight, 2 * weight])
        weights[abs(literal) - 1, int(literal > 0)] = weight
    # A weight that is given for one literal alone is a probability.
    complements = 1 - weights[:, ::-1]
    if len(wrong := np.flatnonzero((np.isnan(weights) & (complements < 0)).any(axis=1))):
        message = f"variable {wrong[0] + 1} has a weight above 1 for one literal, and none for the other"
        raise source.error(message, "invalid-parameter")
    return np.nan_to_num(np.where(np.isnan(weights), complements, weights), nan=1.0)


def _transcript(chances: list[float], clauses: Sequence[Sequence[int]], name: str) -> str:
    def spell_clause(clause: Sequence[int]) -> str:
        return " or ".join(f"{'not ' * (literal < 0)}X[{abs(literal) - 1}]" for literal in clause)

    given = f" | {', '.join(map(spell_clause, clauses))}" if clauses else ""
    return (
        wrap(f"param p = {spell(chances)}")
        + f"\nvar X[i in range({len(chances)})]: bool ~ Bernoulli(p=p[i])\n\n"
        + wrap(f"deterministic circuit {spell_name(name)}{given}")
        + "\n"
    )
