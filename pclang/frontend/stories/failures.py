"""Finding out whether a failure has any probability, and which values lead to it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from pclang.circuit import Value
from pclang.circuit.events import BOTTOM, TOP
from pclang.diagnostics import Mistake
from pclang.errors import NotTractable
from pclang.frontend.semantics.values import show
from pclang.frontend.stories.logic import join, select
from pclang.frontend.stories.lowering import FactorLowering, ancestors, bounds_of
from pclang.frontend.stories.story import Risk, Story
from pclang.frontend.stories.values import Atom, CaseTable, Drawn, Failure, LeafVariable, Pieces

_MOST_SHOWN = 8

World = dict[Atom, int]


def is_possible(story: Story, events: Sequence[Any]) -> bool:
    """Whether the events can all be true. It says so too if that is out of reach, or not known yet."""
    lowering = FactorLowering(story)
    try:
        for event in events:
            lowering.hold(event)
        return lowering.example([]) is not None
    except (NotTractable, Mistake):
        return True


def first_impossible(story: Story, events: Sequence[Any]) -> int:
    """Of events that cannot all be true, the position of the first that rules that out."""
    return bisect_left(range(len(events) - 1), True, key=lambda at: not is_possible(story, events[: at + 1]))


def reached(story: Story, risks: Sequence[Risk], conditions: Sequence[Any] = ()) -> Iterator[Mistake]:
    """One mistake for each place at which a failure has any probability, given the conditions."""
    flags = {
        risk: story.tables.choose(
            risk.table, [type(each) is Failure for each in risk.table.values], risk.place
        )
        for risk in risks
    }

    def example(fails: Any, sound: Sequence[Risk], atoms: Sequence[Atom]) -> World | None:
        lowering = FactorLowering(story)
        for condition in conditions:
            lowering.hold(condition)
        lowering.hold(fails, by_density=False)
        for risk in sound:
            lowering.hold(select(story, flags[risk], False, True, risk.place), by_density=False)
        return lowering.example(atoms)

    # After a failure a variable has a made-up value, so a later failure counts only without the earlier ones.
    reported: list[Risk] = []
    while risks:
        parents = list(dict.fromkeys(parent for risk in risks for parent in risk.table.parents))
        world = example(join(story, [flags[risk] for risk in risks], True, risks[0].place), reported, parents)
        if world is None:
            return
        position = next(at for at, risk in enumerate(risks) if type(_value_in(risk.table, world)) is Failure)
        first = risks[position]
        atoms = ancestors(first.table.parents)
        readings = [
            story.value_of(each) for each in {atom.variable for atom in atoms if type(atom) is Pieces}
        ]
        atoms += {each.parents[0] for each in readings if type(each) is CaseTable}.difference(atoms)
        world = example(flags[first], [*reported, *risks[:position]], atoms)
        assert world is not None
        yield _explained(story, first, world)
        reported += [risk for risk in risks if risk.place is first.place]
        risks = [risk for risk in risks if risk.place is not first.place]


def _value_in(table: CaseTable, world: World) -> Any:
    return table.values[table.outcomes.index[tuple([world[parent] for parent in table.parents])]]


def _explained(story: Story, risk: Risk, world: World) -> Mistake:
    tables = [risk.table]
    while (failure := _value_in(tables[0], world)).cause:
        tables.insert(0, failure.cause)
    words, witness = [], dict[str, Value]()
    sources = list(islice(_sources([*tables[0].parents, *tables[-1].parents]), _MOST_SHOWN + 1))
    for atom in sources[:_MOST_SHOWN]:
        name = str(atom.label)
        value = story.value_of(atom.source)  # type: ignore[arg-type]
        if type(atom) is Pieces and type(value) is not CaseTable:
            words.append(_spell_piece(name, atom.variable, world))
        else:
            value = _value_in(value, world) if type(value) is CaseTable else value
            words.append(f"{name} = {show(value)}")
            witness |= {name: value} if isinstance(value, int | float | str) else {}
    mistake = replace(failure.mistake, witness=witness or None)
    return story.work.with_bindings(
        mistake, failure.invocation, failure.loops, words + ["…"] * (len(sources) > _MOST_SHOWN)
    )


def _sources(atoms: list[Atom]) -> Iterator[Atom]:
    """The nearest variables and draws that these atoms follow from, each once."""
    seen: set[object] = set()
    for atom in atoms:
        if atom.source not in seen:
            seen.add(atom.source)
            if isinstance(atom, Drawn | Pieces):
                yield atom
            else:
                atoms += atom.parents


def _spell_piece(name: str, variable: LeafVariable, world: World) -> str:
    own = [
        (atom, state) for atom, state in world.items() if type(atom) is Pieces and atom.variable is variable
    ]
    lows, highs = zip(*[bounds_of(atom, state) for atom, state in own], strict=True)
    low, high = max(lows), min(highs)
    least, most = (
        show(int(cut.cell) if abs(cut.cell) < 1e15 and cut.cell % 1 == 0 else cut.cell) for cut in (low, high)
    )
    if low.cell == high.cell:
        return f"{name} = {least}"
    if high == TOP:
        return f"{name} {'>' if low.after else '>='} {least}"
    below = f"{name} {'<=' if high.after else '<'} {most}"
    return below if low == BOTTOM else f"{least} {'<' if low.after else '<='} {below}"
