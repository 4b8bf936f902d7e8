"""The jumps and loops that conditions and comprehensions compile to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pclang.frontend.interpreter import columns, jumps
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter.instructions import Code, Instruction, Loop
from pclang.frontend.semantics import operators
from pclang.syntax import tree
from pclang.syntax.tree import Expr, Syntax

COLLECTORS = {"set": operators.make_set, "map": operators.make_map}


class _OpenLoop(NamedTuple):
    position: int
    """Of its NEXT."""
    variable: int
    reads: set[int]
    """The slots that its items depend on."""


class FlowCompiler(ABC):
    """Emits into `code`. `scope` has the slot of each parameter and loop variable that is in sight."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.scope = {name: slot for slot, name in enumerate(self.code.slots) if name}
        self.emit = self.code.instructions.append
        self._loops: list[_OpenLoop] = []
        self._last_choice = -1  # The position of the latest jump that depends on a value.

    def finish(self, place: Syntax) -> Code:
        self.emit((op.RETURN, None, None, place))
        return self.code

    @abstractmethod
    def value(self, node: Expr) -> None:
        """Emit what leaves the expression's value on the stack."""

    @abstractmethod
    def _term(self, node: Expr) -> None:
        """A value whose terms, if it is a sum, may yet be added to or normalized."""

    def _here(self) -> int:
        return len(self.code.instructions)

    def _hole(self, place: Syntax) -> int:
        """Room for a jump whose target is not yet known."""
        self._last_choice = self._here()
        self.emit((op.JOIN, None, None, place))
        return self._last_choice

    def _fill(self, hole: int, operation: int, a: Any, b: Any) -> None:
        instruction: Instruction = (operation, a, b, self.code.instructions[hole][3])
        self.code.instructions[hole] = instruction

    def _end_choice(self, join: Callable[..., Any], place: Syntax) -> int:
        self.emit((op.JOIN, None, self._here() + 2, place))
        self.emit((op.APPLY, join, 1, place))
        return self._here()

    def _conditional(self, node: tree.Conditional, branch: Callable[[Expr], None] | None = None) -> None:
        branch = branch or self.value
        self.value(node.condition)
        choice = self._hole(node.condition)
        branch(node.then)
        skip = self._hole(node)
        branch(node.otherwise)
        end = self._end_choice(jumps.join_sides, node)
        self._fill(choice, op.BRANCH, skip + 1, end)
        self._fill(skip, op.ELSE, None, end)

    def _logic(self, node: tree.Logic) -> None:
        exits = []
        for operand in node.operands[:-1]:
            self.value(operand)
            exits.append(self._hole(operand))
        self.value(node.operands[-1])
        end = self._end_choice(jumps.join_operands, node)
        for hole in exits:
            self._fill(hole, op.SHORT, node.operators[0] == "or", end)

    def _comparison(self, node: Expr, operands: Sequence[Expr], signs: Sequence[str]) -> None:
        self.value(operands[0])
        holes = []
        for operand in operands[1:]:
            self.value(operand)
            holes.append(self._hole(node))
        end = self._end_choice(jumps.join_operands, node) if len(holes) > 1 else None
        for hole, sign, sides in zip(holes, signs, pairwise(operands), strict=True):
            self._fill(hole, op.COMPARE, (sign, sides), None if hole == holes[-1] else end)

    def _comprehension(self, node: tree.Comprehension, consumer: str | None = None) -> None:
        """`consumer` is "sum" or "prod" if the comprehension is that function's argument."""
        outer, depth, slots = self.scope, len(self._loops), self.code.slots
        results = len(slots)
        slots.append(None)
        self.emit((op.BEGIN, results, None, node))
        for clause in node.clauses:
            if isinstance(clause, tree.For):
                loop = self._open_loop(clause, results, node)
            else:
                self.value(clause.condition)
                self._last_choice = self._here()
                self.emit((op.FILTER, results, self._loops[-1].position, clause.condition))
        (self._term if consumer == "sum" else self.value)(node.item)
        innermost = self._loops[-1].position
        at_once = columns.broadcast(
            self.code.instructions[innermost + 1 :], node.item if consumer == "sum" else None
        )
        self.emit((op.KEEP, results, innermost, node))
        if at_once:
            loop.at_once = self._here()
            self.code.instructions += [*at_once, (op.KEEP_ALL, results, innermost, node)]
        after = self._here()
        for position, variable, _ in self._loops[depth:]:  # When a loop ends, the one around it goes on.
            self._fill(position, op.NEXT, variable, after)
            after = position
        collect = operators.make_operands if consumer else COLLECTORS.get(node.kind, operators.make_list)
        self.emit((op.FINISH, results, collect, node))
        self.scope = outer
        del self._loops[depth:]

    def _open_loop(self, clause: tree.For, results: int, place: Syntax) -> Loop:
        start, slots, target = self._here(), self.code.slots, clause.target
        self.value(clause.values)
        reads = {a for operation, a, _, _ in self.code.instructions[start:] if operation == op.LOCAL}
        loop, needed = Loop(len(slots), []), set(reads)
        for around in reversed(self._loops):
            if around.position < self._last_choice or around.variable in needed:
                break
            loop.around.append(around.variable)
            needed |= around.reads
        self.emit((op.LOOP, results, loop, clause.values))
        self._loops.append(_OpenLoop(self._here(), loop.variable, reads))
        self.emit((op.NEXT, None, None, place))
        slots += [None, None]
        self._bind(target, loop.variable)
        return loop

    def _bind(self, target: Expr, slot: int) -> None:
        """Give the value in a slot its name, or unpack it among the targets of `for a, b in …`."""
        if isinstance(target, tree.Name):
            self.code.slots[slot] = target.name
            self.scope = self.scope | {target.name: slot}
            return
        assert isinstance(target, tree.Group)
        self._last_choice = self._here()  # The loops inside may depend on the parts.
        for position, part in enumerate(target.items):
            self.emit((op.LOCAL, slot, None, target))
            self.emit((op.CONSTANT, (position, len(target.items)), None, target))
            self.emit((op.APPLY, operators.unpack, 2, target))
            self.emit((op.STORE, len(self.code.slots), None, part))
            self.code.slots.append(None)
            self._bind(part, len(self.code.slots) - 1)
