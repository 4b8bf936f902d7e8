"""The ways for rows to pick among a sum's options. None branches on the rows' numbers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pclang.codegen.kernel.context import Strip
from pclang.codegen.kernel.instructions.randomness import uniform
from pclang.codegen.kernel.semirings import Element
from pclang.codegen.llvm.function import IRVariable
from pclang.codegen.llvm.values import F64, I32, I64, Value


def draw_for(strip: Strip, keys: Value, name: Value) -> Value:
    """The rows' random numbers for the choice with this name. The offset parts them from cells' draws."""
    return uniform(strip.read(keys, I64), name + 2**32)


class SumOptions(ABC):
    """The terms of one sum for each row of a strip."""

    def __init__(self, strip: Strip, count: Value) -> None:
        self._strip, self._context, self._f, self._count = strip, strip.context, strip.context.f, count

    @abstractmethod
    def _terms(self) -> AbstractContextManager[tuple[Value, Element]]:
        """A loop over each option's position, and its weight times its value."""

    def _first_option(self) -> IRVariable:
        return self._f.variable(self._f.constant(0, I64, self._strip.lanes))

    def _move_if(self, condition: Value, chosen: IRVariable, option: Value) -> None:
        chosen.value = condition.select(option, chosen.value)

    def best(self) -> Value:
        """The position of the greatest term; the first one, if several tie."""
        context = self._context
        best, greatest = self._first_option(), context.accumulator(context.zero(self._strip.lanes))
        with self._terms() as (option, term):
            self._move_if(context.semiring.is_greater(term, greatest.value), best, option)
            greatest.value = context.semiring.add(term, greatest.value)
        return best.value

    def by_share(self, draw: Value) -> Value:
        """The last positive option whose share starts at or before the draw."""
        context, semiring = self._context, self._context.probabilities
        total = context.accumulator(context.zero(self._strip.lanes))
        with self._terms() as (_, term):
            total.value = semiring.add(total.value, term)
        scale = semiring.reciprocal(semiring.settle(total.value))
        chosen, left = self._first_option(), self._f.variable(draw)
        with self._terms() as (option, term):
            share = semiring.plain(semiring.multiply(term, scale))
            self._move_if((left.value >= 0.0) & (share > 0.0), chosen, option)
            left.value -= share
        return chosen.value


class RowOptions(SumOptions):
    """For a strip of one row. Positions are scalars."""

    @abstractmethod
    def _term(self, option: Value) -> Element: ...

    @contextmanager
    def _terms(self) -> Iterator[tuple[Value, Element]]:
        with self._f.for_(self._count) as option:
            yield option, self._term(option)

    def _first_option(self) -> IRVariable:
        return self._f.variable(0)

    def _move_if(self, condition: Value, chosen: IRVariable, option: Value) -> None:
        """Choose `option` if the condition holds. Options come in rising order, so a maximum can do that."""
        chosen.value = chosen.value.intrinsic("smax", option * condition[0].to(I64))


class RecordedChoice(RowOptions):
    """One sum, for one row. Its record is `[count, first weight, (reference, slot) for each option]`."""

    def __init__(self, row: Strip, record: Value, weights: Value) -> None:
        count, self._first_weight = (record.plus(offset).load(I32).to(I64) for offset in (0, 4))
        super().__init__(row, count)
        self._weights, self._options = weights, record.plus(8)

    @property
    def node(self) -> Value:
        """The word after the options."""
        return self.reference(self._count)

    def reference(self, option: Value) -> Value:
        return self._options.plus(option * 8).load(I32).to(I64)

    def _term(self, option: Value) -> Element:
        context = self._context
        weight = context.element_at(
            self._weights.plus((self._first_weight + option) * context.semiring.constant_size), 1
        )
        value = self._strip.load(context.scratch.plus(self._options.plus(option * 8 + 4).load(I32)))
        return context.semiring.multiply(weight, value)

    def by_weight(self, draw: Value) -> Value:
        """The option that a draw falls in, by binary search: for this, the weights are running totals."""
        first, count = self._f.variable(0), self._f.variable(self._count)
        with self._f.while_(lambda: count.value > 1):
            half = count.value >> 1
            is_past = (
                self._weights.plus((self._first_weight + first.value + half - 1) * 8).load(F64) <= draw[0]
            )
            first.value += half * is_past.to(I64)
            count.value -= half
        return first.value
