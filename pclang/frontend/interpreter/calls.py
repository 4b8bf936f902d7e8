"""Calling definitions and remembering their values.

A *task* makes the calls that an operator or a random argument turns out to need.
"""

from collections.abc import Generator, Hashable
from typing import Any

from pclang import limits
from pclang.diagnostics import Mistake
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter.definitions import Definition, Invocation
from pclang.frontend.interpreter.instructions import APPLY, CALL, Code
from pclang.frontend.interpreter.run_state import IN_PROGRESS, STEPS_PER_CALL, UNSET, RunState
from pclang.frontend.mistakes import Exhausted, Postponed
from pclang.frontend.semantics.values import FAULT, Node, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import failures, logic
from pclang.frontend.stories.values import CaseTable, Failure
from pclang.syntax.tree import Syntax

_RECENT_CALLS = 8
_PLAIN_ARGUMENTS = frozenset({int, str})
_ENDLESS = "does this recursion reach a case that ends it?"

_Task = Generator[tuple[Invocation, CaseTable | None], Any, Any]
"""Yields calls to make, each with the event under which it is reached, and gets their values."""


def key_of(run: RunState, count: int) -> Any:
    """What the top `count` values are remembered under in `Definition.results`. FAULT if one of them is."""
    arguments = tuple(run.stack[-count:])
    for argument in arguments:
        if not isinstance(argument, (int, str)):
            key = run.work.argument_identities.key
            return FAULT if FAULT in arguments else tuple(map(key, arguments))
    return arguments


def call(run: RunState, definition: Definition, count: int, place: Syntax) -> None:
    """Replace the top `count` values with the definition's value for them, or start to work that out."""
    work, stack = run.work, run.stack
    first = len(stack) - count
    is_plain = _PLAIN_ARGUMENTS.issuperset(map(type, stack[first:]))
    if not is_plain and CaseTable in map(type, stack[first:]):
        narrowed, named = _narrowed(run, definition, stack[first:], place), run.story.tables.named
        stack[first:] = [named(each, place) if type(each) is CaseTable else each for each in narrowed]
    arguments = tuple(stack[first:])
    key = arguments if is_plain else key_of(run, count)
    value = FAULT if key is FAULT else definition.results.get(key, UNSET)
    if value is UNSET and (work.compares_values, key) in definition.results_by_mode:
        value = definition.results_by_mode[work.compares_values, key]
        work.variable_tests += 1
    if value is IN_PROGRESS:
        raise _cycle(run, Invocation(definition, arguments, place), key)
    if value is not UNSET:
        stack[first:] = [value]
    elif not is_plain and (cases := _cases(run, definition, arguments, place)) is not None:
        del stack[first:]
        start_task(run, _each_case(run, definition, cases, place), place)
    elif not _gives_up_unreachable(run, place):
        if len(run.frames) >= limits.RECURSION:
            message = f"definitions call each other more than {limits.RECURSION:,} deep"
            raise Exhausted("limit-exceeded", message, help=_ENDLESS)
        del stack[first:]
        enter(run, Invocation(definition, arguments, place), key)


def enter(run: RunState, invocation: Invocation, key: Hashable) -> None:
    """Start on a definition's code, for arguments at which its value is not known yet."""
    work, definition = run.work, invocation.definition
    work.steps += STEPS_PER_CALL
    run.wait_for(definition, key)
    definition.results[key] = IN_PROGRESS
    work.invocation = invocation
    if (compares_values := definition.compares_values) is not None:
        work.compares_values = compares_values
    run.start(definition.code, invocation.arguments)


def _cases(run: RunState, definition: Definition, arguments: tuple[Any, ...], place: Syntax) -> Any:
    """The tuples of arguments to make the call for one by one, or None if it is made as it stands."""
    if definition.is_draw and CaseTable in run.story.random_kinds(arguments):
        return logic.without_tables(run.story, arguments, place)
    # A recursion that only counts a random value down is quicker on constants, endless or not.
    callers = [frame.invocation for frame in run.frames[-_RECENT_CALLS:]]
    if len(callers) < _RECENT_CALLS or any(not each or each.definition is not definition for each in callers):
        return None
    for position, value in enumerate(arguments):
        earlier = {
            each.arguments[position]
            for each in callers
            if each and type(each.arguments[position]) is CaseTable
        }
        if (
            type(value) is CaseTable
            and len(earlier) > 2
            and {each.parents for each in earlier} == {value.parents}
        ):
            before, after = arguments[:position], arguments[position + 1 :]
            options = [each if type(each) is Failure else (*before, each, *after) for each in value.values]
            return run.story.tables.choose(value, options, place)
    return None


def finish_call(run: RunState, _a: None, _b: None, place: Syntax) -> None:
    """Remember the value on top of the stack as the call's result, and go back to the caller."""
    if not run.frames:
        run.position = -1
        return
    work, value, frame = run.work, run.stack[-1], run.frames[-1]
    if type(value) is CaseTable:
        run.stack[-1] = value = run.story.tables.named(value, place)
    elif type(value) is Node and work.invocation:
        work.names.setdefault(value.number, work.invocation)
    if definition := frame.definition:
        if definition.compares_values is not None:
            work.variable_tests = frame.variable_tests
        if frame.is_provisional and definition.compares_values is None:
            del definition.results[frame.key]
        elif work.variable_tests == frame.variable_tests or _picks_variables(run, value):
            definition.results[frame.key] = value
        else:
            del definition.results[frame.key]
            definition.results_by_mode[work.compares_values, frame.key] = value
    run.resume_caller()


def _picks_variables(run: RunState, value: Any) -> bool:
    """In a file that draws nothing, `[x for x in X if x != X[0]]` is the same list inside a query."""
    is_picked = not (run.work.compares_values or run.work.has_draws)
    return is_picked and set(map(type, value if type(value) is tuple else [value])) == {Var}


def _cycle(run: RunState, again: Invocation, key: Hashable) -> Mistake:
    """The mistake of a call that is made again while it is still being worked out."""
    definition = again.definition
    if not any(frame.definition is definition and frame.key == key for frame in reversed(run.frames)):
        raise Postponed  # It is the run that started this one that is working it out.
    if not run.guards:
        definition.results[key] = FAULT  # Other ways into the same cycle say no more.
    callers = [frame.invocation for frame in run.frames[-12:] if frame.definition]
    recent = [*callers[-5:], run.work.invocation]
    path = [str(invocation) for invocation in recent if invocation]
    path = path[path.index(str(again)) :] if str(again) in path else [str(again), "…", *path[-2:]]
    notes = [(f"the cycle is {' → '.join([*path, str(again)])}", None)] if len(path) > 1 else []
    mistake = Mistake("cyclic-definition", f"`{again}` is defined in terms of itself", notes=notes)
    mistake.help = "a circuit has no loops; a recursive definition needs an argument that changes"
    if definition.kind == "draw":
        mistake.place = definition.name
        mistake.help = "a draw can read only variables that do not depend on it"
    return mistake


def start_task(run: RunState, task: _Task, place: Syntax) -> None:
    """Run the task as if it were a call. Its result, if it has one, goes through `_pick_case`."""
    run.wait_for(None, None)
    run.stack.append(None)
    run.start(
        Code(
            [(op.RESUME, None, None, place), (APPLY, _pick_case, 1, place), (op.RETURN, 0, 0, place)],
            [None],
        ),
        (task,),
    )


def resume(run: RunState, _a: None, _b: None, place: Syntax) -> None:
    run.close_guards(0)
    try:
        call, event = run.slots[0].send(run.stack.pop())
    except StopIteration as stop:
        if stop.value is None:
            run.resume_caller()
        else:
            run.stack.append(stop.value)
        return
    if event:
        run.open_guard(event, True, 0, 0)
    # As a call of its own, so that a mistake in it is dealt with like any other.
    run.wait_for(None, None)
    run.frames[-1].position = 0
    run.stack += call.arguments
    run.start(Code([(CALL, call.definition, len(call.arguments), place), (op.RETURN, 0, 0, place)], []), ())


def draws(variables: list[Var]) -> _Task:
    for var in variables:
        assert var.draw is not None
        yield var.draw, None


def _each_case(run: RunState, definition: Definition, cases: Any, place: Syntax) -> _Task:
    """The value for whichever tuple of arguments `cases` has."""
    if type(cases) is not CaseTable:
        return cases, [(yield Invocation(definition, cases), None)]
    options = []
    for case in cases.values:
        is_new = (
            type(case) is tuple
            and tuple(map(run.work.argument_identities.key, case)) not in definition.results
        )
        event = (
            run.story.tables.choose(cases, [each is case for each in cases.values], place) if is_new else None
        )
        options.append(case if type(case) is Failure else (yield Invocation(definition, case), event))
    return cases, options


def _narrowed(run: RunState, definition: Definition, arguments: list[Any], place: Syntax) -> list[Any]:
    """In `f(n - 1) if n > 0 else …`, the argument is never -1. That is what ends most recursions."""
    if definition.is_draw or any(frame.definition is definition for frame in run.frames[-_RECENT_CALLS:]):
        for guard in run.guards[-_RECENT_CALLS:]:
            if guard.depth == len(run.frames):
                arguments = [
                    logic.narrowed(run.story, each, guard.event, guard.outcome, place) for each in arguments
                ]
    return arguments


def _gives_up_unreachable(run: RunState, place: Syntax) -> bool:
    """Leave a side whose guards cannot all hold, since a recursion in it may have no other end."""
    if not run.guards or len(run.frames) - run.guards[0].depth < run.next_checked_depth:
        return False
    events = [guard.as_event(run.story, place) for guard in run.guards]
    if failures.is_possible(run.story, events):
        run.next_checked_depth *= 4
        return False
    last = failures.first_impossible(run.story, events)
    for frame in run.frames[run.guards[0].depth : run.guards[last].depth]:
        frame.is_provisional = True
    run.keep_guards(last + 1)
    run.recover(Mistake("limit-exceeded", "this recursion does not end", place, help=_ENDLESS))
    return True


def _pick_case(work: Workspace, place: Syntax, operands: list[Any]) -> Any:
    ((cases, options),) = operands
    if FAULT in options:
        return FAULT
    return (
        logic.unless_failed(logic.choose(work.story, cases, options, place))
        if type(cases) is CaseTable
        else options[0]
    )
