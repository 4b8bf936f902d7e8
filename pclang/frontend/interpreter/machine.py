"""A stack machine for compile-time evaluation: its main loop, and what it does after a mistake."""

from collections.abc import Callable
from typing import Any

from pclang.diagnostics import Mistake
from pclang.frontend.interpreter import calls, jumps
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter.definitions import Definition, Invocation
from pclang.frontend.interpreter.instructions import APPLY, CALL, CONSTANT, KEEP, LOCAL, NEXT, Code
from pclang.frontend.interpreter.run_state import IN_PROGRESS, UNSET, RunState
from pclang.frontend.mistakes import Exhausted
from pclang.frontend.semantics.values import FAULT
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import lifting
from pclang.frontend.stories.values import AlreadyReported, Maybe, Undrawn
from pclang.syntax.tree import Syntax

_BATCH = 4096
_STEPS_PER_CONTROL = 3


class Unanswerable(Exception):
    """A query was met while there was no circuit to ask."""

    def __init__(self, place: Syntax) -> None:
        self.place = place


Asker = Callable[[Any, dict[str, Any]], float]
"""Answers a query, given the local values where it stands."""


class Machine(RunState):
    """Runs code. A strict run raises its first mistake. Any other reports each, and goes on with FAULT."""

    def __init__(self, work: Workspace, ask: Asker | None = None) -> None:
        super().__init__(work)
        self.ask = ask

    def run(self, code: Code, arguments: tuple[Any, ...] = ()) -> Any:
        self.start(code, arguments)
        return self._run_to_end()

    def define(self, definition: Definition, arguments: tuple[Any, ...] = ()) -> Any:
        name = definition.name
        if arguments or definition.results or definition.results_by_mode:
            pushes = [(CONSTANT, argument, None, name) for argument in arguments]
            call = (CALL, definition, len(arguments), name)
            return self.run(Code([*pushes, call, (op.RETURN, 0, 0, name)], []))
        self.code, self.position, self.slots = definition.code, -1, []  # So its return ends the run.
        return self._run_to_end(Invocation(definition, (), name))

    def _run_to_end(self, first_call: Invocation | None = None) -> Any:
        work = self.work
        outer = work.invocation, work.compares_values, work.is_strict
        try:
            if first_call:
                calls.enter(self, first_call, ())
            while self.position >= 0:
                try:
                    self._run_batch()
                except Undrawn as undrawn:
                    self.position -= 1
                    calls.start_task(
                        self, calls.draws(undrawn.variables), self.code.instructions[self.position][3]
                    )
                except AlreadyReported:
                    self._go_on_faulty()
                except (Mistake, OverflowError) as error:
                    self._fail(error)
            return self.stack.pop()
        finally:
            self.unwind(0)  # These calls were cut off, and may be tried again.
            work.invocation, work.compares_values, work.is_strict = outer

    def _run_batch(self) -> None:
        """An instruction that raises leaves its operands on the stack, so that it can be run again."""
        work, stack, guards = self.work, self.stack, self.guards
        instructions, position, slots = self.code.instructions, self.position, self.slots
        push, pop = stack.append, stack.pop
        step = 0
        try:
            for step in range(_BATCH):  # noqa: B007
                operation, a, b, place = instructions[position]
                position += 1
                if operation == APPLY:
                    first = len(stack) - b
                    try:
                        stack[first:] = [a(work, place, stack[first:])]
                    except Mistake as refusal:
                        stack[first:] = [lifting.retry(a, work, place, stack[first:], refusal)]
                elif operation == CONSTANT:
                    push(a)
                elif operation == LOCAL:
                    push(slots[a])
                elif (
                    operation == CALL
                    and (value := a.results.get(calls.key_of(self, b) if b else (), IN_PROGRESS))
                    is not IN_PROGRESS
                ):
                    stack[len(stack) - b :] = (value,)
                elif operation == NEXT and not guards and type(item := next(stack[-1], UNSET)) is not Maybe:
                    slots[a] = item
                    if item is UNSET:
                        pop()
                        position = b
                elif operation == KEEP and not guards:
                    slots[a].append(pop())
                    position = b
                else:
                    self.position = position
                    work.steps += _STEPS_PER_CONTROL
                    if operation == NEXT:
                        jumps.next_item(self, a, b, next(stack[-1], UNSET) if guards else item)
                    else:
                        _CONTROLS[operation](self, a, b, place)
                    instructions, position, slots = self.code.instructions, self.position, self.slots
                    if position < 0:
                        return
        finally:
            self.position = position
            work.steps += step
        if work.steps > work.budget:
            exhausted = work.exhausted()
            exhausted.place = place
            raise exhausted

    def _query(self, local: dict[str, int], _b: None, place: Syntax) -> None:
        if self.ask is None:
            raise Unanswerable(place)
        self.stack.append(self.ask(place, {name: self.slots[slot] for name, slot in local.items()}))

    def _fail(self, error: Mistake | OverflowError) -> None:
        work = self.work
        mistake = work.placed(error, self.code.instructions[self.position - 1][3])
        if self.guards and not isinstance(mistake, Exhausted):
            self.recover(mistake)
            return
        if self.is_strict:
            raise mistake
        work.is_strict = False
        work.report(mistake, loops=self.loop_variables())
        if isinstance(mistake, Exhausted):
            self.unwind(0, FAULT)
            self.stack.append(FAULT)
            self.position = -1
        elif work.steps > work.budget:
            self._fail(work.exhausted())
        else:
            self._go_on_faulty()

    def _go_on_faulty(self) -> None:
        """FAULT becomes the failed instruction's value or, if that steers the run, its operand."""
        operation, _, b, _ = self.code.instructions[self.position - 1]
        if operation in (APPLY, CALL, op.FINISH, op.QUERY):
            self.stack[len(self.stack) - (b if operation in (APPLY, CALL) else 0) :] = [FAULT]
        else:
            self.stack[-1] = FAULT
            self.position -= 1


_CONTROLS: dict[int, Callable[[Machine, Any, Any, Syntax], None]] = {
    CALL: calls.call,
    KEEP: lambda machine, results, loop, _: machine.keep(results, loop, machine.stack.pop()),
    op.RETURN: calls.finish_call,
    op.BRANCH: jumps.branch,
    op.ELSE: jumps.end_first_side,
    op.SHORT: jumps.short_circuit,
    op.COMPARE: jumps.compare,
    op.JOIN: jumps.join,
    op.FILTER: jumps.filter_item,
    op.BEGIN: jumps.begin,
    op.LOOP: jumps.start_loop,
    op.KEEP_ALL: jumps.keep_all,
    op.STORE: jumps.store,
    op.SPREAD: jumps.spread,
    op.FINISH: jumps.finish,
    op.QUERY: Machine._query,
    op.RESUME: calls.resume,
}
