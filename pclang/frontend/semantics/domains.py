"""`real(step=…, min=…, max=…)`, and the same for dates, times and durations."""

from typing import Any

from pclang.circuit import clocks
from pclang.circuit.variables import RECORDING_ARGUMENTS, clock_domain, recorded_real
from pclang.diagnostics import Mistake
from pclang.frontend.semantics.values import FAULT, NUMBER, describe, show
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import tree


def naming_mistake(call: tree.Call) -> Mistake | None:
    """What is wrong with the names of the arguments, before any value is known."""
    seen = set()
    for item in call.arguments + call.after_bar:
        name = (
            item.left.name if isinstance(item, tree.Equation) and isinstance(item.left, tree.Name) else None
        )
        if name not in RECORDING_ARGUMENTS or name in seen or call.after_bar:
            message = f"`{call.function.name}` takes `step`, `min` and `max`, each by name and at most once"
            return Mistake("type-error", message, item, help="write `real(step=0.01, min=0)`")
        seen.add(name)
    return None


def make_domain(work: Workspace, call: Any, operands: list[Any]) -> Any:
    if FAULT in operands:
        return FAULT
    name, given = call.function.name, {}
    for item, value in zip(call.arguments, operands, strict=True):
        if name != "real" and item.left.name != "step" and isinstance(value, str):
            value = clock_number(name, value, item.right)
        given[item.left.name] = value
        if not isinstance(value, NUMBER):
            message = f"`{item.left.name}` must be a number, but it is {describe(value)}"
            raise Mistake("type-error", message, item.right)
    try:
        return recorded_real(**given) if name == "real" else clock_domain(name, **given)
    except (ValueError, OverflowError) as error:
        raise Mistake("invalid-value", str(error)) from None


def clock_number(clock: clocks.Clock, text: Any, place: tree.Syntax) -> float:
    """The days or seconds that `text` spells."""
    cell = clocks.cell_of(clock, text)
    if cell is None:
        help = f'write it as in "{clocks.EXAMPLES[clock]}"'
        raise Mistake("invalid-value", f"{show(text)} is not a {clock}", place, help=help)
    return cell


def names_a_domain(call: tree.Call) -> bool:
    """`date(min="2024-06-01")` is a domain, and `date("2024-06-01")` a number."""
    name = call.function.name
    return name == "real" or (name in clocks.CLOCKS and tree.Equation in map(type, call.arguments))
