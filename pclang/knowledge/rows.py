"""Matching and grouping the rows of sparse tables.

`States` has a line for each choice, and in it a whole number from 0 up for each row of the table. The steps
of a chain have equal states, so the results for small tables are remembered. Never write to a result.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from pclang.circuit.arrays import Bools, Ints

States = NDArray[np.signedinteger[Any]]

_REMEMBERED_NUMBERS, _REMEMBERED_CALLS = 4096, 512
_LARGEST_KEY = 2**62

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class TooManyRows(Exception):
    """The argument is how many there would be."""


def _remembered(work: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Caches the results for small arrays, by their contents."""
    results: dict[tuple[Any, ...], _Result] = {}

    @wraps(work)
    def recall(*arguments: _Parameters.args, **named: _Parameters.kwargs) -> _Result:
        key: list[Any] = []
        numbers = 1
        for argument in arguments:
            if type(argument) is not np.ndarray:
                key.append(argument)
            elif argument.size > _REMEMBERED_NUMBERS or (numbers := numbers * argument.shape[1]) > 2**16:
                return work(*arguments, **named)
            else:
                key += argument.shape, argument.tobytes()
        if (result := results.get(whole := tuple(key))) is None:
            if len(results) >= _REMEMBERED_CALLS:
                results.clear()
            results[whole] = result = work(*arguments, **named)
        return result

    return recall


def narrowed(states: NDArray[Any]) -> States:
    """The same numbers, in the smallest type that holds them."""
    return states.astype(np.min_scalar_type(-1 - int(states.max(initial=0))), order="C", copy=False)


def _keys(states: States) -> tuple[Ints, int]:
    """Numbers that order the rows as their states do, and a bound on them that is near the number of rows."""
    keys, bound = np.zeros(states.shape[1], dtype=np.int64), 1
    for line, largest in zip(states, states.max(axis=1, initial=0).tolist(), strict=True):
        if bound * (largest + 1) > _LARGEST_KEY:
            (keys, bound), (ranks, size) = _ranks(keys), _ranks(line)
            keys, bound = keys * size + ranks, bound * size
        elif largest:
            keys *= largest + 1
            keys += line
            bound *= largest + 1
    return _ranks(keys) if bound > 4 * len(keys) + 1024 else (keys, bound)


def _ranks(numbers: NDArray[Any]) -> tuple[Ints, int]:
    distinct, ranks = np.unique(numbers, return_inverse=True)
    return ranks, len(distinct)


@_remembered
def group(states: States, lines: tuple[int, ...]) -> tuple[Ints, Ints, States]:
    """Groups of rows that agree on these lines: each row's group, and each group's member and states.

    The groups are in the order of their states.
    """
    states = states.take(lines, axis=0)
    keys, bound = _keys(states)
    members = np.full(bound, -1)
    members[keys] = np.arange(len(keys))
    used = members >= 0
    members = members[used]
    return keys if len(members) == bound else (used.cumsum() - 1)[keys], members, states.take(members, axis=1)


def are_among(states: States, others: States) -> Bools:
    """Which rows are also rows of `others`."""
    keys, bound = _keys(np.concatenate([states, others], axis=1))
    is_other = np.zeros(bound, dtype=np.bool_)
    is_other[keys[states.shape[1] :]] = True
    return is_other[keys[: states.shape[1]]]


@_remembered
def match(
    left: States, right: States, left_lines: tuple[int, ...], right_lines: tuple[int, ...], most: int
) -> tuple[Ints, Ints, States]:
    """The pairs of rows that agree on these lines: the left rows, the right rows, and their joint states.

    Those are all the lines of `left`, and then the other lines of `right`.
    """
    keys, bound = _keys(np.concatenate([left.take(left_lines, 0), right.take(right_lines, 0)], axis=1))
    left_keys, right_keys = keys[: left.shape[1]], keys[left.shape[1] :]
    sizes = np.bincount(right_keys, minlength=bound)
    partners = sizes[left_keys]
    if (total := int(partners.sum())) > most:
        raise TooManyRows(total)
    lefts = np.arange(len(partners)).repeat(partners)
    ramp = (sizes.cumsum()[left_keys] - partners.cumsum()).repeat(partners)
    ramp += np.arange(total)
    rights = right_keys.argsort(kind="stable")[ramp]
    others = right.take([line for line in range(len(right)) if line not in right_lines], axis=0)
    return lefts, rights, np.concatenate([left.take(lefts, axis=1), others.take(rights, axis=1)])
