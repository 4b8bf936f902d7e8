"""The types that users give."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pclang.circuit import NAMED_DOMAINS, Domain
from pclang.circuit.variables import RECORDING_ARGUMENTS, recorded_real
from pclang.errors import DataError
from pclang.learning.data.resolution import recorded_domain
from pclang.tables.names import closest, listing

Type = str | Domain | Sequence[str] | Sequence[int]
"""One of TYPES, a `real` with a step or bounds, or all of a category's states."""

TYPES = (*NAMED_DOMAINS, "category", "ignore")
MOST_LABELS = 1_000

_RECORDED = re.compile(r"real\((.*)\)")


def column_hint(unknown: object, names: Sequence[str]) -> str:
    near = closest(str(unknown), names)
    return f"Did you mean {near!r}?" if near is not None else f"The columns are {listing(names)}."


def check_types(types: Mapping[str, Type], names: Sequence[str]) -> None:
    known = set(names)
    for name, given in types.items():
        if name not in known:
            hint = column_hint(name, names)
            raise DataError(f"a type is given for {name!r}, but there is no such column. {hint}")
        try:
            is_recorded = isinstance(given, Domain) or bool(stated_recording(given))
        except ValueError as error:
            raise DataError(f"column {name!r}: {given!r} is not a type: {error}") from None
        if not is_recorded and not (given in TYPES if isinstance(given, str) else _are_states(given)):
            raise DataError(
                f"column {name!r}: {given!r} is not a type. Expected one of {listing(TYPES)}, "
                "a form such as 'real(step=0.01, min=0)', "
                "or a list of distinct labels or of distinct integers."
            )


def stated_recording(given: Type | None) -> dict[str, float]:
    """The arguments of a type such as `real(step=0.01, min=0)`."""
    found = _RECORDED.fullmatch(given.strip()) if isinstance(given, str) else None
    pairs = [item.partition("=") for item in found[1].split(",")] if found else []
    if any(name.strip() not in RECORDING_ARGUMENTS for name, _, _ in pairs):
        raise ValueError("`real` takes `step`, `min` and `max`, each by name")
    arguments = {name.strip(): float(number) for name, _, number in pairs}
    recorded_real(**arguments)
    return arguments


def completed_recording(stated: dict[str, float], numbers: NDArray[Any]) -> Domain:
    """A `real` with what the user stated, and with as much of what its numbers show as agrees with that."""
    found = recorded_domain(numbers, stated.get("step"))
    inferred = {"step": found.step, "min": found.min, "max": found.max}
    finer = [found.step / 10**digits for digits in range(1, 4)] if found.step else []
    for guesses in (inferred, *({**inferred, "step": step} for step in finer)):
        with suppress(ValueError):
            return recorded_real(**{**guesses, **stated})
    return recorded_real(**stated)


def _are_states(given: Any) -> bool:
    return (
        isinstance(given, list | tuple | range)
        and any(all(isinstance(state, kind) for state in given) for kind in (str, Integral))
        and len(set(given)) == len(given) > 0
    )


def declared_states(*frames: Any) -> dict[str, Type]:
    """The categories of pandas' categorical columns, which a split of the rows may not all show."""
    found: dict[str, list[Any]] = {}
    for frame in frames:
        dtypes: Any = getattr(frame, "dtypes", None)
        for name, dtype in dtypes.items() if hasattr(dtypes, "items") else ():
            if dtype == "category":
                found.setdefault(str(name), []).extend(dtype.categories.tolist())
    distinct = {name: list(dict.fromkeys(states)) for name, states in found.items()}
    return {
        name: states
        for name, states in distinct.items()
        if name and len(states) <= MOST_LABELS and _are_states(states) and not isinstance(states[0], bool)
    }


def given_domain(given: Type | None) -> Domain | None:
    """The domain, if the type settles it without a look at the column."""
    if isinstance(given, Domain):
        return given
    if given is None or isinstance(given, str):
        return NAMED_DOMAINS.get("real" if stated_recording(given) else given or "")
    if isinstance(given[0], str):
        return Domain("labels", tuple(map(str, given)))
    return Domain("integers", tuple(map(int, given)))


def integer_states(numbers: NDArray[Any]) -> Domain:
    states = tuple(map(int, np.unique(numbers)))
    is_run = states[-1] - states[0] + 1 == len(states)
    return Domain("integers", range(states[0], states[-1] + 1) if is_run else states)


def empty_column(name: str) -> DataError:
    return DataError(
        f"column {name!r} has no value in any row, so nothing can be learned about it. "
        'Remove it, or give it the type "ignore".'
    )
