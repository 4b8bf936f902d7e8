"""From each `Mistake` to a `Diagnostic`, once for each place."""

from collections.abc import Iterable
from itertools import islice

from pclang import limits
from pclang.diagnostics import Diagnostic, Edit, Fix, Mistake, Note, Place, Repair, nearest
from pclang.syntax import Source, tree
from pclang.syntax.literals import quote, spell_name
from pclang.syntax.tree import Syntax

_GUESSED_REPORTS = 50
_GUESSED_AMONG = 2_000


class Exhausted(Mistake):
    """A limit was reached, so the evaluation in progress cannot go on."""


class Postponed(Exception):
    """A definition cannot be judged yet, or on its own. Whatever uses it will evaluate it again."""


def wrap_in_normalize(place: Place) -> Repair:
    before, after = Syntax(place.start, place.start), Syntax(place.end, place.end)
    return Repair("wrap in `normalize`", [(before, "normalize("), (after, ")")])


def suggest(mistake: Mistake, meant: str) -> Mistake:
    """Add to the mistake that `meant` should stand in its place, as advice and as a repair."""
    assert mistake.place is not None
    mistake.help = f"did you mean `{meant.strip('`')}`?"
    mistake.repair = Repair(f"write `{meant.strip('`')}`", [(mistake.place, meant)])
    return mistake


def closest(word: str, choices: Iterable[str]) -> str | None:
    """As `nearest`, but regardless of letter case, and quick however many choices there are."""
    folded = {choice.casefold(): choice for choice in islice(choices, _GUESSED_AMONG) if len(choice) < 100}
    found = nearest(word[:100].casefold(), folded)
    return None if found is None else folded[found]


class Reporter:
    """Collects the diagnostics of one file, and knows its text and that of the files that it imports."""

    def __init__(self, source: Source, reported: int = 0) -> None:
        self._room = limits.DIAGNOSTICS - reported
        self.source = source
        self.diagnostics: list[Diagnostic] = []
        self._seen: set[tuple[str, int, int]] = set()
        self._sources = {source.base: source}

    def fresh(self) -> "Reporter":
        """A reporter for the same texts, which has reported nothing yet."""
        reporter = Reporter(self.source)
        reporter._sources = self._sources
        return reporter

    def add_source(self, source: Source) -> None:
        self._sources[source.base] = source

    def free_offset(self) -> int:
        """A `base` for the text of one more file."""
        return len(self._sources) * 2 * limits.FILE_SIZE

    def source_of(self, place: Place) -> Source:
        if len(self._sources) == 1:
            return self.source
        return self._sources[max(base for base in self._sources if base <= place.start)]

    def is_new(self, rule: str, place: Place) -> bool:
        return (rule, place.start, place.end) not in self._seen and len(self._seen) < self._room

    def report(self, mistake: Mistake) -> None:
        place = mistake.place
        assert place is not None
        if not self.is_new(mistake.rule, place):
            return
        self._seen.add((mistake.rule, place.start, place.end))
        if mistake.misspelt and len(self._seen) <= _GUESSED_REPORTS:
            self._guess_spelling(mistake, place, *mistake.misspelt)
        source = self.source_of(place)
        span, fix = source.span, None
        if mistake.repair and source is self.source:
            edits = tuple(Edit(span(old), text) for old, text in mistake.repair.replacements)
            fix = Fix(mistake.repair.title, edits, safe=False)
        notes = tuple(self._note(source, message, at) for message, at in mistake.notes)
        self.diagnostics.append(
            Diagnostic(
                mistake.rule,
                mistake.message,
                source.path,
                span(place),
                notes=notes,
                help=mistake.help,
                fix=fix,
                witness=mistake.witness,
                source=None if source is self.source else source.text,
            )
        )

    def _note(self, source: Source, message: str, place: Place | None) -> Note:
        if place is None or (other := self.source_of(place)) is source:
            return Note(message, source.span(place) if place else None)
        return Note(f"{message} ({other.path}:{other.span(place).line})")

    def _guess_spelling(self, mistake: Mistake, place: Place, word: str, choices: Iterable[str]) -> None:
        is_name = mistake.rule == "undefined-name"
        if is_name and quote(word) in self.source_of(place).text:  # A state, without its quotes.
            meant = quote(word)
        elif (guess := closest(word, choices)) is not None:
            meant = spell_name(guess) if is_name else quote(guess)
        else:
            return
        suggest(mistake, meant)
        if not isinstance(place, tree.Name if is_name else tree.Constant):
            mistake.repair = None  # The word is not what is written there.
