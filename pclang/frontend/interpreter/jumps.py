"""Running the jumps and loops that `flow` compiles conditions and comprehensions to."""

from math import prod
from typing import Any

from pclang.frontend.interpreter import columns
from pclang.frontend.interpreter.instructions import Loop
from pclang.frontend.interpreter.run_state import UNSET, RunState
from pclang.frontend.semantics.values import FAULT
from pclang.frontend.semantics.workspace import Operator, Workspace
from pclang.frontend.stories import comparisons, lifting, logic
from pclang.frontend.stories.values import CaseTable, Failure, Maybe
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_STEPS_PER_ROUND = 2  # Of a loop, at the least.


class _FaultyResults(list[Any]):
    """The results of a comprehension that could not be run in full."""


def _truth(run: RunState, place: Syntax) -> Any:
    """Of the top value: True, False, an event or FAULT."""
    value = run.stack[-1]
    return value if type(value) is bool or value is FAULT else logic.truth(run.story, value, place)


def branch(run: RunState, otherwise: int, end: int, place: Syntax) -> None:
    if (truth := _truth(run, place)) is FAULT:
        run.position = end
        return
    run.stack.pop()
    if type(truth) is CaseTable:
        is_true = logic.may_be(truth, True)
        run.open_guard(truth, is_true, end, otherwise - 1 if is_true else end - 2)
        truth = is_true
    if not truth:
        run.position = otherwise


def end_first_side(run: RunState, _a: None, end: int, place: Syntax) -> None:
    if not (run.guards and (own := run.own_guards(end))):
        run.position = end
    elif logic.may_be(own[0].event, False):
        own[0].held, own[0].outcome, own[0].recovery = run.stack.pop(), False, end - 2
    else:
        run.position = end - 2


def short_circuit(run: RunState, is_or: bool, end: int, place: Syntax) -> None:
    truth = _truth(run, place)
    if truth is (not is_or):
        run.stack.pop()
    elif type(truth) is CaseTable and logic.may_be(truth, not is_or):
        run.open_guard(truth, not is_or, end, end - 2, run.stack.pop())
    else:
        run.position = end - 2


def compare(run: RunState, test: tuple[str, tuple[Syntax, Syntax]], end: int | None, place: Syntax) -> None:
    left, right = run.stack[-2:]
    outcome = FAULT
    if left is not FAULT and right is not FAULT:
        outcome = comparisons.compare_written(run.story, place, *test, left, right)
    run.stack[-2:] = [outcome]
    if end is not None:
        short_circuit(run, False, end, place)
        run.stack += [right] * (run.position != end - 2)


def join(run: RunState, _a: None, end: int, place: Syntax) -> None:
    if run.guards and (own := run.close_guards(end)):
        run.stack[-1] = own, run.stack[-1]
    else:
        run.position = end


def join_sides(work: Workspace, place: tree.Conditional, operands: list[Any]) -> Any:
    """The value of an `if` on an event. Its operand is what `join` left: the guards, and the last value."""
    (((guard,), last),) = operands
    then, otherwise = (last, last) if guard.outcome else (guard.held, last)
    if then is FAULT or otherwise is FAULT:
        return FAULT
    return logic.select(work.story, guard.event, then, otherwise, place)


def join_operands(work: Workspace, place: tree.Chain, operands: list[Any]) -> Any:
    """As `join_sides`, for `and`, `or` and a chain of comparisons."""
    ((guards, last),) = operands
    if last is FAULT:
        return FAULT
    return logic.join(
        work.story, [*[guard.held for guard in guards], last], place.operators[0] == "or", place
    )


def begin(run: RunState, results: int, _b: None, place: Syntax) -> None:
    run.slots[results] = []


def start_loop(run: RunState, results: int, loop: Loop, place: Syntax) -> None:
    work, slots, values = run.work, run.slots, run.stack[-1]
    items = () if values is FAULT else logic.loop_items(run.story, values, place)
    if values is FAULT:
        slots[results] = _FaultyResults()
    work.spend(len(items))
    slots[loop.variable + 1] = len(items)
    if loop.around:
        work.foresee(_STEPS_PER_ROUND * len(items) * prod([slots[each + 1] for each in loop.around]))
    run.stack[-1] = iter(items)
    if loop.at_once and len(items) >= columns.FEWEST_ITEMS and not run.guards and type(items) is not list:
        slots[loop.variable], run.position = columns.Column(items), loop.at_once


def keep_all(run: RunState, results: int, loop: int, place: Syntax) -> None:
    variable = run.code.instructions[loop][1]
    if (made := run.stack.pop()) is not columns.UNUSUAL:
        run.slots[results] += made.items if type(made) is columns.Column else [made] * run.slots[variable + 1]
        run.work.spend(run.slots[variable + 1])
        run.stack[-1] = iter(())
    run.position = loop


def next_item(run: RunState, slot: int, end: int, item: Any) -> None:
    here, guards = run.position - 1, run.guards
    count = len(guards)
    while count and guards[count - 1].depth == len(run.frames) and guards[count - 1].recovery == here:
        count -= 1
    run.keep_guards(count)
    if type(item) is Maybe:
        for event in item.events:
            run.open_guard(event, True, ~run.code.instructions[here - 1][1], here)
        item = item.value
    run.slots[slot] = item
    if item is UNSET:
        run.stack.pop()
        run.position = end
    elif type(item) is Failure:
        run.keep(run.code.instructions[here - 1][1], here, item)


def filter_item(run: RunState, results: int, loop: int, place: Syntax) -> None:
    truth = _truth(run, place)
    run.stack.pop()
    if type(truth) is CaseTable:
        run.open_guard(truth, True, ~results, loop)
    elif truth is not True:
        run.slots[results] = _FaultyResults() if truth is FAULT else run.slots[results]
        run.position = loop


def store(run: RunState, slot: int, _b: None, place: Syntax) -> None:
    run.slots[slot] = run.stack.pop()


def spread(run: RunState, count: int, _b: None, place: Syntax) -> None:
    items = run.stack.pop()
    run.stack += [FAULT] * count if items is FAULT else items


def finish(run: RunState, results: int, collector: Operator, place: Syntax) -> None:
    kept = run.slots[results]
    run.stack.append(
        FAULT if type(kept) is _FaultyResults else lifting.collect(run.story, place, collector, kept)
    )
    run.slots[results] = UNSET
