"""Small sums of products of one or two nodes, as one run of equal records with no branch between them."""

from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.context import EmitContext
from pclang.codegen.kernel.instructions.small_steps import assemble_fill
from pclang.codegen.plan.passes import as_sums
from pclang.codegen.plan.steps import Matrix, Step, Sum

# A CPU learns where each loop of a shorter plan ends, and then the other instructions store less.
LEAST_STEPS = 4096
_MOST_TERMS = 8


class PairAssembler:
    def __init__(self, assembler: Assembler) -> None:
        self._assembler, self._is_used = assembler, len(assembler.plan.steps) >= LEAST_STEPS
        self._count_at = self._end = -1
        if self._is_used:
            self._one = assembler.reserve(assembler.slot_size)
            assemble_fill(assembler, self._one, assembler.slot_size, with_ones=True)

    def takes(self, step: Step) -> bool:
        if isinstance(step, Matrix):
            return self._is_used and 0 < step.weights.size <= _MOST_TERMS
        return (
            self._is_used
            and isinstance(step, Sum)
            and 0 < len(step.terms) <= _MOST_TERMS
            and all(0 < len(nodes) <= 2 and not tables for _, nodes, tables in step.terms)
        )

    def assemble(self, step: Sum | Matrix) -> None:
        assembler = self._assembler
        code, slots = assembler.code, assembler.slots
        if len(code) != self._end:
            assembler.start(_emit_pairs)
            self._count_at = len(code)
            code.append(0)
        for each in as_sums(step):
            code[self._count_at] += len(each.terms)
            for place, (weight, nodes, _) in enumerate(each.terms):
                assembler.weights.append(weight)
                second = slots[nodes[1]] if len(nodes) == 2 else self._one
                code.extend((slots[nodes[0]], second, slots[each.target], place))
        self._end = len(code)


def _emit_pairs(context: EmitContext) -> None:
    """A record has two factors, a target, and the term's place in its sum. Each partial sum is stored."""
    semiring, rows = context.semiring, context.tile.rows
    with context.strips(rows) as strip:
        zero = context.zero(rows)
        total = context.accumulator(zero)
        with context.repeat():
            product = semiring.multiply(strip.load(context.place()), strip.load(context.place()))
            target, continues = context.place(), context.code.word().spread(rows) > 0
            so_far = tuple(continues.select(*parts) for parts in zip(total.value, zero, strict=True))
            total.value = semiring.multiply_add(context.weight(rows), product, so_far)
            strip.store(target, total.value)
