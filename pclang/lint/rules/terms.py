"""Warnings about the terms of a sum that is written out with `+`.

They go by what is written. A zero or a repeat that a comprehension happens to produce is no mistake.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pclang.circuit import SUM, Graph, families
from pclang.diagnostics import Diagnostic, Edit, Fix, Note
from pclang.frontend import Program
from pclang.lint.fixes import deletion
from pclang.lint.registry import finding, warning
from pclang.syntax import tokens, tree

_QUOTE_OR_COMMENT = re.compile("[\"'`#]")


def _written_sums(
    program: Program, circuit: Graph, is_cleared: Callable[[tree.Addition], bool] = lambda _: False
) -> list[tuple[tree.Addition, list[int]]]:
    """Each `+` chain in this file that is not cleared, with the sums that it made."""
    found: dict[int, tuple[tree.Addition, list[int]]] = {}
    cleared: set[int] = set()
    sums, places = np.flatnonzero(circuit.kinds == SUM), program.written.work.places
    for node, number in zip(sums.tolist(), program.written.numbers[sums].tolist(), strict=True):
        if type(written := places[number]) is not tree.Addition or (key := id(written)) in cleared:
            continue
        if key not in found and is_cleared(written):
            cleared.add(key)
        elif program.written.syntax_of(node):
            found.setdefault(key, (written, []))[1].append(node)
    return list(found.values())


def _factors(term: tree.Expr) -> list[tree.Expr]:
    """Without divisors, which can only be numbers."""
    if not isinstance(term, tree.Multiplication):
        return [term]
    if term.operators == ["*"]:
        return term.operands
    return [factor for sign, factor in zip(["*", *term.operators], term.operands, strict=True) if sign == "*"]


@warning(
    "zero-weight",
    """
    ## What it does
    Finds a term of a sum whose weight is written as 0.

    A zero that comes from a list or a formula, as in a transition matrix, is left alone.

    ## Why is this bad?
    The term is built and evaluated, and adds nothing. The fix removes it. That is safe unless the
    circuit has a point mass, which shapes the densities around it even at weight 0.

    ## Example
    ```pc
    var Temp: real
    circuit weather = 1 * Normal(Temp | mean=12, sd=3) + 0 * Normal(Temp | mean=21, sd=4)
    ```

    ## Use instead
    ```pc
    var Temp: real
    circuit weather = Normal(Temp | mean=12, sd=3)
    ```
    """,
)
def zero_weight(program: Program) -> Iterator[Diagnostic]:
    if program.circuit is None or (circuit := program.written.graph).weights.all():
        return
    has_point_masses = bool(families.point_masses(program.circuit))
    for written, nodes in _written_sums(program, circuit):
        zeros = [
            position
            for position, term in enumerate(written.operands)
            if any(isinstance(factor, tree.Constant) and factor.value == 0 for factor in _factors(term))
        ]
        is_safe = bool(zeros) and not has_point_masses and all(_keeps_weight(circuit, node) for node in nodes)
        for position in zeros:
            fix = None
            if position or written.operators[0] == "+":  # Or else the next term would lose its sign.
                fix = Fix("remove the term", _without_term(program, written, position), safe=is_safe)
            yield finding(program.source.span(written.operands[position]), "this term has weight 0", fix=fix)


def _keeps_weight(circuit: Graph, node: int) -> bool:
    """A term that is left alone is no longer a sum, so its rounding would not be divided out."""
    weights = circuit.weights[circuit.edges(node)]
    return bool(np.count_nonzero(weights) > 1 or weights.max() == 1)


def _without_term(program: Program, written: tree.Addition, position: int) -> tuple[Edit, ...]:
    second = max(position, 1)
    left, right = written.operands[second - 1 : second + 1]
    between = tokens(program.source.text[left.end : right.start])
    sign = left.end + next(start for kind, _, start, _ in between if kind != "COMMENT")
    return deletion(program.module, *((sign, right.end) if position else (left.start, sign + 1)))


@warning(
    "repeated-term",
    """
    ## What it does
    Finds a sum in which two terms are written alike, apart from their weights.

    ## Why is this bad?
    One was probably copied and not changed. If both are meant, one term with the two weights added
    says the same. There is no fix, since only the author knows which it is.

    ## Example
    ```pc
    var Temp: real
    let day(mean) = Normal(Temp | mean=mean, sd=3)
    circuit weather = 0.3 * day(12) + 0.7 * day(12)
    ```

    ## Use instead
    ```pc
    var Temp: real
    let day(mean) = Normal(Temp | mean=mean, sd=3)
    circuit weather = 0.3 * day(12) + 0.7 * day(21)
    ```
    """,
)
def repeated_term(program: Program) -> Iterator[Diagnostic]:
    if program.circuit is None:
        return
    source, circuit = program.source, program.written.graph
    if not (sums := _written_sums(program, circuit, partial(_plainly_differ, source.text))):
        return
    number_uses = {
        id(use.name)
        for definition in program.definitions.values()
        if definition.kind == "param" or isinstance(definition.results.get(()), int | float)
        for use in definition.uses
    }
    for written, _ in sums:
        first: dict[tuple[str, ...], tree.Expr] = {}
        for term in written.operands:
            nodes = [factor for factor in _factors(term) if not _is_number(factor, number_uses)]
            key = tuple(sorted([_unspaced(source.spelling(node)) for node in nodes]))
            if key and (earlier := first.setdefault(key, term)) is not term:
                yield finding(
                    source.span(term),
                    "this term repeats an earlier one",
                    help="change one of them, or keep one and add up the weights",
                    notes=(Note("the earlier term", source.span(earlier)),),
                )


def _plainly_differ(text: str, written: tree.Addition) -> bool:
    """Whether each term is a number times one factor, as in a learned file, and no two factors are alike."""
    factors = set()
    for term in written.operands:
        if type(term) is not tree.Multiplication or len(term.operands) != 2:
            return False
        weight, factor = term.operands
        if type(weight) is not tree.Constant:
            return False
        factors.add(_unspaced(text[factor.start : factor.end]))
    return len(factors) == len(written.operands)


def _unspaced(text: str) -> str:
    """Spaces count only in strings and quoted names."""
    if text.isidentifier():
        return text
    if _QUOTE_OR_COMMENT.search(text):
        return " ".join(text[start:end] for kind, _, start, end in tokens(text) if kind != "COMMENT")
    return "".join(text.split())


def _is_number(factor: tree.Expr, number_uses: set[int]) -> bool:
    """Whether a factor is plainly a weight. Taking one for a node only makes two terms look different."""
    if type(factor) is tree.Name:
        return id(factor) in number_uses
    if type(factor) in (tree.Constant, tree.Call):
        return type(factor) is tree.Constant
    while isinstance(factor, tree.Group | tree.Index):
        factor = factor.items[0] if isinstance(factor, tree.Group) else factor.target
    if isinstance(factor, tree.Addition):
        return "-" in factor.operators
    if isinstance(factor, tree.Multiplication):
        return all(isinstance(operand, tree.Constant) for operand in factor.operands)
    return isinstance(factor, tree.Constant | tree.Power | tree.Numbers) or id(factor) in number_uses
