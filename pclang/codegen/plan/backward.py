"""The backward pass, as more steps of the same kinds. It never divides, so zeros are no special case."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from pclang import limits
from pclang.codegen.plan.lowering import Lowering
from pclang.codegen.plan.passes import split_products
from pclang.codegen.plan.steps import ONE, Matrix, Sum, Sweep, SweepBack, Term

_MOST_NODES = 3  # Each factor's derivative multiplies all the others.
_MOST_WAITING = 8  # Parts of a derivative are added up early, so that what they read can be freed.


def differentiate(lowering: Lowering, seed: int) -> Iterator[tuple[int, int]]:
    """Append steps for `seed` × d root / d node, from the root down, and yield each node and its derivative.

    Steps that the caller appends meanwhile come right after the derivative that they use.
    """
    lowering.steps = split_products(lowering.steps, lowering.fresh, _MOST_NODES, limits.VARIABLES)
    parts: defaultdict[int, list[Term]] = defaultdict(list)
    parts[lowering.root].append(Term(ONE, (seed,)))

    def add(node: int, term: Term) -> None:
        parts[node].append(term)
        if len(parts[node]) == _MOST_WAITING:
            parts[node] = [Term(ONE, (lowering.sum(parts[node]),))]

    for step in lowering.steps[::-1]:
        if seed in step.writes():
            continue
        terms = [parts.pop(node, []) for node in step.writes()]
        slopes = [lowering.sum(some) for some in terms]
        yield from zip(step.writes(), slopes, strict=True)
        if isinstance(step, Sum):
            scale, slope = ONE, slopes[0]
            if (
                len(step.terms) == len(terms[0]) == len(terms[0][0].nodes) == 1
                and step.terms[0].weight == ONE
            ):
                scale, (slope,), _ = terms[0][0]  # Saves storing a weight times a derivative.
            for weight, nodes, _ in step.terms:
                for position, node in enumerate(nodes):
                    others = (*nodes[:position], *nodes[position + 1 :])
                    add(node, Term(scale if weight == ONE else weight, (slope, *others)))
        elif isinstance(step, Sweep):
            targets = list(islice(lowering.fresh, len(step.sources)))
            lowering.steps.append(SweepBack([slopes[0], step.target], targets, step.terms))
            for node, part in zip(step.sources, targets, strict=True):
                add(node, Term(ONE, (part,)))
        elif isinstance(step, Matrix):
            for node, part in zip(step.sources, lowering.matrix(slopes, step.weights.T), strict=True):
                add(node, Term(ONE, (part,)))
