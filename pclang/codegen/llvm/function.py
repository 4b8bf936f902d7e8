"""An IR function with variables and structured control flow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from pclang.codegen.llvm.values import I64, Operand, Type, Value, coerce, vector


class IRVariable:
    """A stack slot, which LLVM promotes to registers."""

    def __init__(self, function: "IRFunction", initial: Value) -> None:
        self._builder, self._type = function.builder, initial.type
        self._slot = function.allocate(initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot.ir, typ=self._type))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.ir, self._slot.ir)


class _Attributes(ir.FunctionAttributes):  # type: ignore[misc]
    def add(self, name: str) -> None:
        set.add(self, name)  # llvmlite's list lacks the string attributes that choose a function's CPU.


class IRFunction:
    def __init__(
        self, module: Any, name: str, result: Type, parameters: Sequence[Type], attributes: Sequence[str] = ()
    ) -> None:
        self.ir = ir.Function(module, ir.FunctionType(result, parameters), name)
        self.attributes = attributes
        self.ir.attributes = _Attributes()
        for attribute in ("nounwind", *attributes):
            self.ir.attributes.add(attribute)
        self._entry = ir.IRBuilder(self.ir.append_basic_block("entry"))
        self.builder = ir.IRBuilder(self.ir.append_basic_block("start"))
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.arguments = [Value(self.builder, argument) for argument in self.ir.args]

    def skip_optimizing(self) -> None:
        """Have LLVM spend as little time on this function as it can."""
        for attribute in ("noinline", "optnone"):
            self.ir.attributes.add(attribute)

    def constant(self, number: Operand, element: Type = I64, lanes: int | None = None) -> Value:
        return coerce(self.builder, number, element if lanes is None else vector(element, lanes))

    def allocate(self, type_: Type) -> Value:
        slot = self._entry.alloca(type_)
        slot.type = ir.PointerType()
        return Value(self.builder, slot)

    def load_on_entry(self, argument: Value, offset: int, type_: Type) -> Value:
        """What an argument points to when the function starts, for use anywhere in it."""
        return argument.wrap(Value(self._entry, argument.ir).plus(offset).load(type_, align=8).ir)

    def variable(self, initial: Value | int) -> IRVariable:
        return IRVariable(self, self.constant(initial) if isinstance(initial, int) else initial)

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.ir, likely=likely):
            yield

    @contextmanager
    def while_(self, condition: Callable[[], Value]) -> Iterator[None]:
        body, after = (self.ir.append_basic_block(name) for name in ("loop", "after"))
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(after)

    @contextmanager
    def repeat(self, count: Value) -> Iterator[None]:
        left = self.variable(count)
        with self.while_(lambda: left.value != 0):
            yield
            left.value -= 1

    @contextmanager
    def for_(self, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Count from 0. A loop that is known to run once is no loop."""
        if isinstance(stop, int) and 0 < stop <= step:
            yield self.constant(0)
            return
        counter = self.variable(0)
        with self.while_(lambda: counter.value < stop):
            yield counter.value
            counter.value += step

    def switch(self, selector: Value, cases: Sequence[Callable[[], object]]) -> None:
        """Run the case at position `selector`, which must exist."""
        after, never = (self.ir.append_basic_block(name) for name in ("after", "never"))
        ir.IRBuilder(never).unreachable()
        jump = self.builder.switch(selector.ir, never)
        for position, emit_case in enumerate(cases):
            block = self.ir.append_basic_block("case")
            jump.add_case(position, block)
            self.builder.position_at_end(block)
            emit_case()
            self.builder.branch(after)
        self.builder.position_at_end(after)
