"""Passes from steps to steps. None changes an answer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count

from pclang.codegen.plan.steps import ONE, Matrix, Step, Sum, Term

# A product this long cannot overflow a double if its factors are in [1, 2).
MOST_FACTORS = 400
_MOST_TERMS = 12  # In each sum of a balanced tree.
_INLINED_NODES, _INLINED_TABLES = 8, 128  # Keeps a chain of products from being copied again at each link.


def order_depth_first(steps: list[Step], wanted: Iterable[int]) -> list[Step]:
    """The steps behind the wanted nodes, each as close as it can be to its first use."""
    makers = {node: step for step in steps for node in step.writes()}
    ordered = []
    stack: list[tuple[Step | None, Iterator[int]]] = [(None, iter(wanted))]
    while stack:
        step, needs = stack[-1]
        for node in needs:
            if maker := makers.get(node):
                for made in maker.writes():
                    del makers[made]
                stack.append((maker, iter(maker.reads())))
                break
        else:
            stack.pop()
            if step:
                ordered.append(step)
    return ordered


def count_reads(steps: list[Step]) -> Counter[int]:
    return Counter(chain.from_iterable(step.reads() for step in steps))


def stored_nodes(steps: list[Step]) -> set[int]:
    """The nodes that must be in memory, because a step other than a sum reads them."""
    return set(chain.from_iterable(step.reads() for step in steps if not isinstance(step, Sum)))


def looked_up(term: Term, tables_of: Mapping[int, Iterable[int]]) -> Term:
    """The term with these tables in place of the nodes that they stand for."""
    weight, nodes, tables = term
    if tables_of.keys().isdisjoint(nodes):
        return term
    kept = tuple([node for node in nodes if node not in tables_of])
    return Term(weight, kept, (*tables, *[table for node in nodes for table in tables_of.get(node, ())]))


def as_sums(step: Sum | Matrix) -> list[Sum]:
    if isinstance(step, Sum):
        return [step]
    return [
        Sum(target, [Term(weight, (node,)) for weight, node in zip(weights, step.sources, strict=True)])
        for target, weights in zip(step.targets, step.weights.tolist(), strict=True)
    ]


def drop_unused(steps: list[Step]) -> list[Step]:
    used: set[int] = set()
    kept = []
    for step in reversed(steps):
        if not step.writes() or not used.isdisjoint(step.writes()):
            used.update(step.reads())
            kept.append(step)
    return kept[::-1]


def fuse_products(steps: list[Step]) -> list[Step]:
    """Move each product that one sum alone reads into that sum, so that it stays in registers."""
    uses = count_reads(steps)
    stored = stored_nodes(steps)
    products: dict[int, Term] = {}
    fused: list[Step] = []
    for step in steps:
        if isinstance(step, Sum):
            step = Sum(step.target, [_absorb(term, products, fused) for term in step.terms])
            if uses[step.target] == 1 and step.target not in stored and _is_small_product(step):
                products[step.target] = step.terms[0]
                continue
        fused.append(step)
    return fused


def _is_small_product(step: Sum) -> bool:
    if len(step.terms) != 1:
        return False
    _, nodes, tables = step.terms[0]
    return len(nodes) <= _INLINED_NODES and len(tables) <= _INLINED_TABLES


def _absorb(term: Term, products: dict[int, Term], steps: list[Step]) -> Term:
    """A term has one weight, so a product that would bring a second is added to the steps after all."""
    weight, nodes, tables = term.weight, list[int](), list(term.tables)
    for node in term.nodes:
        product = products.pop(node, None)
        if product and ONE in (weight, product.weight):
            weight = product.weight if weight == ONE else weight
            nodes += product.nodes
            tables += product.tables
        else:
            steps += [Sum(node, [product])] if product else ()
            nodes.append(node)
    return Term(weight, tuple(nodes), tuple(tables))


def split_products(steps: list[Step], fresh: Iterator[int], most_nodes: int, most_tables: int) -> list[Step]:
    """Make products with too many factors into balanced trees."""
    split: list[Step] = []

    def add(nodes: tuple[int, ...], tables: tuple[int, ...]) -> int:
        split.append(Sum(target := next(fresh), [Term(ONE, nodes, tables)]))
        return target

    def narrow(term: Term) -> Term:
        weight, nodes, tables = term
        if len(tables) > most_tables:
            nodes += tuple(
                add((), tables[at : at + most_tables]) for at in range(0, len(tables), most_tables)
            )
            tables = ()
        while len(nodes) > most_nodes:
            parts = [nodes[at : at + most_nodes] for at in range(0, len(nodes), most_nodes)]
            nodes = tuple(add(part, ()) if len(part) > 1 else part[0] for part in parts)
        return Term(weight, nodes, tables)

    for step in steps:
        if isinstance(step, Sum) and any(
            len(nodes) > most_nodes or len(tables) > most_tables for _, nodes, tables in step.terms
        ):
            step = Sum(step.target, [narrow(term) for term in step.terms])
        split.append(step)
    return split


def optimize(steps: list[Step], fresh: Iterator[int]) -> list[Step]:
    steps = fuse_products(drop_unused(steps))
    return split_products(steps, fresh, MOST_FACTORS // 2, MOST_FACTORS // 2)


def assign_slots(steps: list[Step]) -> tuple[dict[int, int], int]:
    """Each node's place in scratch memory, and the number of places. The one freed last is reused first."""
    slots: dict[int, int] = {}
    free: list[int] = []
    size = 0
    # Backwards, so that a node's life starts at the first read that is met.
    for step in reversed(steps):
        for node in (*step.writes(), *step.reads()):
            if node not in slots:
                if not free:
                    free.append(size)
                    size += 1
                slots[node] = free.pop()
        free += [slots[node] for node in step.writes()]
    return slots, size


def balance_sums(plan_steps: list[Step]) -> Iterator[Step]:
    """Long sums as balanced trees, for the bundles and GPU layers that run all steps of one depth together.

    The backward pass adds up a derivative piece by piece, to free memory early. Each piece would add a depth.
    """
    uses = count_reads(plan_steps)
    sums = [step for step in plan_steps if isinstance(step, Sum)]
    firsts = (step.terms[0] for step in sums if len(step.terms) > 1)
    continued = {nodes[0] for weight, nodes, tables in firsts if (weight, len(nodes), tables) == (ONE, 1, ())}
    fresh = count(1 + max((node for step in plan_steps for node in step.writes()), default=0))
    pieces: dict[tuple[int, ...], list[Term]] = {}
    for step in plan_steps:
        if not isinstance(step, Sum) or not step.terms:
            yield step
            continue
        terms = pieces.pop(step.terms[0].nodes, None) or step.terms[:1]
        terms += step.terms[1:]
        if step.target in continued and uses[step.target] == 1:
            pieces[(step.target,)] = terms
            continue
        while len(terms) > _MOST_TERMS:
            parts = [
                Sum(next(fresh), terms[at : at + _MOST_TERMS]) for at in range(0, len(terms), _MOST_TERMS)
            ]
            yield from parts
            terms = [Term(ONE, (part.target,)) for part in parts]
        yield Sum(step.target, terms)
