"""From the root's node, the drawn variables and the conditions to one node."""

from typing import Any

from pclang import knowledge
from pclang.diagnostics import Mistake
from pclang.frontend.semantics.values import FAULT, Var
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories import failures, logic
from pclang.frontend.stories.lowering import FactorLowering, ancestors
from pclang.frontend.stories.story import Risk, Story
from pclang.frontend.stories.values import CaseTable, Drawn, Failure, Label, Pieces
from pclang.knowledge import Impossible, Progress, TooWide
from pclang.knowledge.errors import CorrelatedRange
from pclang.syntax import tree
from pclang.syntax.tree import Syntax

_MOST_NOTES = 3


def set_conditions(work: Workspace, place: Syntax, events: list[Any]) -> Any:
    if FAULT in events:
        return FAULT
    story = work.story
    story.conditions = event = logic.all_hold(story, events, place)
    if type(event) is CaseTable and Failure in event.outcomes.kinds:
        story.risks.append(Risk(event, place))
    return events


def undrawn_but_read(story: Story) -> set[Var]:
    """The variables without a `~` that a declared variable or a condition depends on."""
    tables = [story.conditions] if type(story.conditions) is CaseTable else []
    atoms = ancestors(parent for each in (*story.drawn.values(), *tables) for parent in each.parents)
    return {atom.variable.var for atom in atoms if type(atom) is Pieces and atom.variable.nodes is None}


def report_failures(story: Story) -> None:
    """Those of any probability, and those at the points that the conditions fix."""
    lowering = FactorLowering(story)
    lowering.hold(story.conditions)
    for conditions in ([], lowering.fixed_points())[: 1 + bool(lowering.points)]:
        try:
            for mistake in failures.reached(story, story.risks, conditions):
                story.work.reporter.report(mistake)
        except TooWide as error:
            story.work.reporter.report(_too_wide(error, story.risks[0].place))
        except CorrelatedRange as error:
            story.work.reporter.report(Mistake("not-tractable", str(error), story.risks[0].place))


def compile_root(
    story: Story, root: tree.Root, events: list[Any], progress: Progress | None
) -> "knowledge.Compiled":
    """`events` has one for each of the root's conditions. Raises `Mistake`."""
    lowering = FactorLowering(story)
    lowering.attach_root_node()
    for each in story.drawn.values():
        lowering.show(each) if type(each) is Drawn else lowering.attach(each)  # type: ignore[arg-type]
    lowering.hold(story.conditions)
    try:
        given = lowering.given()
        hidden = [
            each for each in lowering.variables if each.nodes is not None and each.var not in story.drawn
        ]
        story.summed_out = [each.label for each in hidden]
        story.summed_out += [atom.label for atom in lowering.choices if type(atom) is Drawn and not atom.var]
        columns = [each.var.index for each in hidden]
        return knowledge.compile_circuit(lowering.graph, given, hidden=columns, progress=progress)
    except Impossible:
        raise impossible(story, root, events) from None
    except TooWide as error:
        raise _too_wide(error, root.name) from None
    except CorrelatedRange as error:
        help = f"test `{error.cut}` in a query instead, or learn the part with `--method learnspn`"
        raise Mistake("not-tractable", str(error), root.name, help=help) from None


def impossible(story: Story, root: tree.Root, events: list[Any]) -> Mistake:
    """At the first condition that cannot hold together with those before it."""
    count = failures.first_impossible(story, events)
    is_alone = count == 0 or not failures.is_possible(story, [events[count]])
    message = f"this condition has probability 0{'' if is_alone else ', given the ones before it'}"
    return Mistake("impossible-condition", message, root.conditions[count] if events else root.name)


def _too_wide(error: TooWide, place: Syntax) -> Mistake:
    labels = {
        id(each.place): each for each in reversed(error.labels) if isinstance(each, Label) and each.invocation
    }
    notes = [
        (f"`{label}` is one of them", label.place) for label in list(labels.values())[::-1][:_MOST_NOTES]
    ]
    help = "make fewer values depend on each other at once; `--max-edges` or `max_edges=` raises the limit"
    return Mistake("not-tractable", str(error), place, notes=notes, help=help)
