"""The stack, the waiting calls and the open guards of one run of the machine."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from pclang.diagnostics import Mistake
from pclang.frontend.interpreter.definitions import Definition, Invocation
from pclang.frontend.interpreter.instructions import Code
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories.story import Story
from pclang.frontend.stories.values import CaseTable, Failure, Maybe
from pclang.syntax.tree import Syntax

STEPS_PER_CALL = 16  # Its value is kept, and steps stand for memory too.
_FIRST_CHECKED_DEPTH = 32  # Of calls under a guard, at which it is first asked whether they can be reached.
UNSET: Any = object()
IN_PROGRESS: Any = object()


@dataclass(slots=True)
class Guard:
    """The code that is running is reached only where `event` has this `outcome`."""

    event: CaseTable
    outcome: Any
    depth: int
    """How many calls were waiting."""
    height: int
    """Of the stack."""
    owner: int
    """The end of its choice or, for a filter, `~slot` of the comprehension's results."""
    recovery: int
    """Where to go on after a mistake, which is then only a `Failure` of this side."""
    held: Any = None
    """The first side of an `if`, or the operand of an `and` or `or`."""

    def as_event(self, story: Story, place: Syntax) -> Any:
        return story.tables.choose(self.event, [value is self.outcome for value in self.event.values], place)


@dataclass(slots=True)
class Frame:
    """A caller, waiting for `definition`'s value at `key`, or for a task."""

    code: Code
    position: int
    slots: list[Any]
    invocation: Invocation | None
    compares_values: bool
    variable_tests: int
    definition: Definition | None = None
    key: Hashable = None
    is_provisional: bool = False
    """Whether its value is right only under the guards of its callers."""


class RunState:
    """Calls live in a list, so they can be any depth. A `position` of -1 ends the run."""

    def __init__(self, work: Workspace) -> None:
        self.work, self.story = work, work.story
        self.frames: list[Frame] = []
        self.guards: list[Guard] = []
        self.stack: list[Any] = []
        self.is_strict = work.is_strict
        self.next_checked_depth = _FIRST_CHECKED_DEPTH

    def start(self, code: Code, arguments: tuple[Any, ...]) -> None:
        self.code, self.position = code, 0
        self.slots = [*arguments, *[UNSET] * (len(code.slots) - len(arguments))]

    def wait_for(self, definition: Definition | None, key: Hashable) -> None:
        work = self.work
        caller = Frame(
            self.code,
            self.position,
            self.slots,
            work.invocation,
            work.compares_values,
            work.variable_tests,
            definition,
            key,
        )
        self.frames.append(caller)

    def resume_caller(self) -> None:
        frame = self.frames.pop()
        self.code, self.position, self.slots = frame.code, frame.position, frame.slots
        self.work.invocation, self.work.compares_values = frame.invocation, frame.compares_values

    def unwind(self, depth: int, value: Any = UNSET) -> None:
        """End the calls past `depth`, with this value or with none."""
        while len(self.frames) > depth:
            if (frame := self.frames[-1]).definition and value is UNSET:
                del frame.definition.results[frame.key]
            elif frame.definition:
                frame.definition.results[frame.key] = value
            self.resume_caller()

    def open_guard(
        self, event: CaseTable, outcome: bool, owner: int, recovery: int, held: Any = None
    ) -> None:
        self.guards.append(Guard(event, outcome, len(self.frames), len(self.stack), owner, recovery, held))
        self.work.is_strict = True

    def own_guards(self, owner: int) -> list[Guard]:
        """The open guards of one choice or comprehension in this call."""
        first, depth = len(self.guards), len(self.frames)
        while first and self.guards[first - 1].owner == owner and self.guards[first - 1].depth == depth:
            first -= 1
        return self.guards[first:]

    def close_guards(self, owner: int) -> list[Guard]:
        own = self.own_guards(owner)
        self.keep_guards(len(self.guards) - len(own))
        return own

    def keep_guards(self, count: int) -> None:
        del self.guards[count:]
        self.work.is_strict = self.is_strict or count > 0

    def keep(self, results: int, loop: int, value: Any) -> None:
        events = tuple([guard.event for guard in self.own_guards(~results)])
        self.slots[results].append(Maybe(events, value) if events else value)
        self.position = loop

    def recover(self, mistake: Mistake) -> None:
        """Leave the side of the innermost guard, with the mistake as its value."""
        guard, failure = self.guards[-1], Failure(mistake, self.work.invocation, list(self.loop_variables()))
        self.work.steps += 10 * STEPS_PER_CALL
        self.unwind(guard.depth)
        del self.stack[guard.height :]
        if guard.owner < 0:
            self.keep(~guard.owner, guard.recovery, failure)
        else:
            self.stack.append(failure)
            self.position = guard.recovery

    def loop_variables(self) -> Iterator[tuple[str, Any]]:
        first = len(self.work.invocation.arguments) if self.work.invocation else 0
        for name, value in zip(self.code.slots[first:], self.slots[first:], strict=True):
            if name is not None and value is not UNSET:
                yield name, value
