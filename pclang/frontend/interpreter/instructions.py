"""The operations of the machine. Each instruction has the operands `a` and `b`.

A choice ends in JOIN and an APPLY, and `b` is the position after those. On a constant condition only one side
runs, and the APPLY is skipped. On an event each side runs under a *guard*, and the APPLY combines them.
"""

from dataclasses import dataclass
from typing import Any

from pclang.syntax.tree import Syntax

APPLY = 0  # Replace the top b values with a(workspace, place, those).
CONSTANT = 1  # Push a.
CALL = 2  # Replace the top b values with definition a's value for them.
LOCAL = 3  # Push slot a.
NEXT = 4  # Put the loop's next item in slot a; at its end, go to b.
KEEP = 5  # Move the top value to the results in slot a, and go to b.
RETURN = 6
BRANCH = 7  # Take the condition of an `if`. If it is false, go to a.
ELSE = 8  # End the first side of an `if`.
SHORT = 9  # For `and` and `or`: end the choice if the top's truth is a, or else drop the top.
COMPARE = 10  # Compare the top two by the sign and the places a. With b, a chain goes on while true.
JOIN = 11  # If the choice has guards, replace the top value with them and it. If not, go to b.
FILTER = 12  # Take a condition, and unless it is true go to b. A faulty one spoils the results in slot a.
BEGIN = 13  # Start a comprehension's results in slot a.
LOOP = 14  # Replace the top value with an iterator for loop b. A faulty one spoils the results in slot a.
STORE = 15  # Move the top value to slot a.
FINISH = 16  # Push b(workspace, place, the results in slot a).
QUERY = 17  # Push the answer to this `P`, `E` or `Var`, where a gives the slots of the local names.
KEEP_ALL = 18  # Take the values for all the items of the loop at b. If they are UNUSUAL, run that loop.
RESUME = 19  # Send the top value to the task in slot 0, and make the call that it asks for next.
SPREAD = 20  # Replace the top value with its a items.


Instruction = tuple[int, Any, Any, Syntax]
"""An operation of the machine, its two operands, and the expression that it belongs to."""


@dataclass(slots=True)
class Code:
    instructions: list[Instruction]
    slots: list[str | None]
    """The names of the parameters, then of the loop variables. None is for a loop's results or size."""


@dataclass(slots=True)
class Loop:
    """One `for` of a comprehension."""

    variable: int
    """The slot of its variable. The next slot holds how many items it has."""
    around: list[int]
    """The variables of the loops around it, in each round of which it is certain to run just as long."""
    at_once: int | None = None
    """Where the code starts that runs it for all items at once, if there is any: see `columns`."""
