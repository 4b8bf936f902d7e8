"""Finding variables by name, and columns by variable."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from pclang.circuit import Variable
from pclang.errors import DataError

_LISTED = 8


def tidy(text: str) -> str:
    """Text without what nobody sees: padding, no-break spaces and how accents are composed."""
    return unicodedata.normalize("NFC", text.strip().replace("\u00a0", " "))


def unnamed(column: int) -> str:
    """What a column without a name is called."""
    return f"column_{column + 1}"


def state_text(state: object) -> str:
    """A state as part of the name of a result's column."""
    return str(state).lower() if isinstance(state, bool) else str(state)


def listing(items: Sequence[object]) -> str:
    shown = ", ".join(map(repr, items[:_LISTED]))
    return shown if len(items) <= _LISTED else f"{shown} and {len(items) - _LISTED:,} more"


def closest(text: str, choices: Iterable[str]) -> str | None:
    """The choice that `text` is probably a slip for."""
    from difflib import get_close_matches  # A clean table should not wait for it.

    folded = {tidy(choice).casefold()[:100]: choice for choice in islice(choices, 10_000)}
    matches = get_close_matches(tidy(text).casefold()[:100], folded, n=1, cutoff=0.7)
    return folded[matches[0]] if matches else None


def no_such_variable(name: object, variables: Sequence[Variable], where: str) -> DataError:
    names = [variable.name for variable in variables]
    near = closest(str(name), names)
    hint = f"Did you mean {near!r}?" if near is not None else f"Its variables are {listing(names)}."
    return DataError(f"{where}: the circuit has no variable {name!r}. {hint}")


def positions(names: Iterable[str], variables: Sequence[Variable], where: str) -> list[int]:
    """The positions of the named variables. An array's name stands for all its elements."""
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not names:
        return []
    known = {variable.name: position for position, variable in enumerate(variables)}
    found: list[int] = []
    for name in names:
        if not isinstance(name, str):
            raise no_such_variable(name, variables, where)
        if name in known:
            found.append(known[name])
        elif elements := [position for key, position in known.items() if key.startswith(f"{name}[")]:
            found += elements
        else:
            raise no_such_variable(name, variables, where)
    return list(dict.fromkeys(found))


def gap_flags(variables: Sequence[Variable]) -> list[tuple[int, int]]:
    """The position of each variable of the domain `missing(…)`, and of the variable whose gaps it marks."""
    flags = [(at, v.domain.gap_of) for at, v in enumerate(variables) if v.domain.gap_of is not None]
    places = {variable.name: at for at, variable in enumerate(variables)} if flags else {}
    return [(at, places[name]) for at, name in flags if name in places]


def derived_flags(variables: Sequence[Variable], columns: Sequence[int | None]) -> list[tuple[int, int]]:
    """The `gap_flags` that a table lacks, though it has the column that they follow."""
    pairs = gap_flags(variables) if None in columns else []
    return [(flag, source) for flag, source in pairs if columns[flag] is None and columns[source] is not None]


def match_columns(
    header: Sequence[str], variables: Sequence[Variable], absent: Collection[int], source: str | None
) -> list[int | None]:
    """The column of each variable. Only the variables at the positions `absent` may have none."""
    places = {name: column for column, name in enumerate(header)}
    columns = [places.get(variable.name) for variable in variables]
    if len(places) == len(header) and None not in columns:
        return columns

    declared = {variable.name for variable in variables}
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for column, name in enumerate(header):
        if name in declared:
            exact.setdefault(name, []).append(column)
        else:
            loose.setdefault(tidy(name) or unnamed(column), []).append(column)

    # Files come with their names in any case, which is harmless where it leaves no doubt.
    allowed = {*absent, *(flag for flag, _ in gap_flags(variables))}
    cases = Counter(tidy(name).casefold() for name in declared) if source else Counter()
    recased: dict[str, list[int]] = {}
    for name, group in loose.items():
        if cases[name.casefold()] == 1:
            recased.setdefault(name.casefold(), []).extend(group)

    columns = []
    for at, variable in enumerate(variables):
        found = exact.get(variable.name) or loose.get(tidy(variable.name))
        if not found and at not in allowed:
            found = recased.get(tidy(variable.name).casefold())
        if found and len(found) > 1:
            raise DataError(f"{source or 'the table'} has {len(found)} columns named {variable.name!r}")
        columns.append(found[0] if found else None)

    lacking = [v.name for at, v in enumerate(variables) if columns[at] is None and at not in allowed]
    if lacking:
        used = set(columns)
        spare = [name for column, name in enumerate(header) if column not in used]
        near = closest(lacking[0], spare)
        hint = f"Is {near!r} meant to be {lacking[0]!r}?" if near else f"It has {listing(header)}."
        if source and len(header) == 1 < len(variables):
            hint += " If that is several names, pass --separator."
        option = f"--missing {lacking[0]!r}" if source else f"missing=[{lacking[0]!r}]"
        raise DataError(
            f"{source or 'the table'} has no column {listing(lacking)}. {hint} "
            f"To leave a variable unobserved, name it: {option}."
        )
    return columns
