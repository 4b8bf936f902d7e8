"""Normal draws whose means are linear in other Normal draws.

Together such variables are one `MultivariateNormal` leaf for each case of the finite values that they read.
Only the variables that a question or the root needs are in that leaf. The others are summed out on the way.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from pclang import limits
from pclang.circuit import Expression
from pclang.circuit.arrays import Ints, reachable_objects
from pclang.circuit.families.multivariate import joint_problems_of
from pclang.diagnostics import Mistake
from pclang.frontend.semantics.workspace import Workspace
from pclang.frontend.stories.values import Atom, LeafVariable, LinearNormal

_MOST_NUMBERS = 20_000_000  # In the covariances of all the cases.


def linked_groups(variables: Collection[LeafVariable]) -> Iterator[list[LeafVariable]]:
    """The sets of draws that are tied together by the means of these ones, each with its sources first."""
    neighbours: dict[LeafVariable, list[LeafVariable]] = {}
    for variable in reachable_objects(
        [each for each in variables if each.sources][::-1], attrgetter("sources")
    ):
        neighbours.setdefault(variable, []).extend(variable.sources)
        for source in variable.sources:
            neighbours.setdefault(source, []).append(variable)
    while neighbours:
        yield sorted(reachable_objects([next(iter(neighbours))], neighbours.pop), key=attrgetter("serial"))


def joint_leaves(
    work: Workspace, group: Sequence[LeafVariable], kept: Sequence[LeafVariable], parents: Sequence[Atom]
) -> tuple[Ints, list[int]]:
    """Each joint state of the `parents`, and for each one a leaf over the `kept` variables of the group."""
    label, sizes = kept[-1].label, [atom.size for atom in parents]
    if len(kept) > limits.JOINT_VARIABLES:
        message = (
            f"{len(kept):,} Normal draws depend on each other, and the limit is {limits.JOINT_VARIABLES:,}"
        )
        raise Mistake("limit-exceeded", message, label.place)
    if math.prod(sizes) * (len(kept) ** 2 + 20 * len(group)) > _MOST_NUMBERS:
        names = ", ".join(dict.fromkeys(f"`{atom.label}`" for atom in parents[:4]))
        message = f"`{label}` and the draws that it is linear in have too many cases, picked by {names}"
        help = "each case needs its own covariance, so let fewer finite values pick the coefficients"
        raise Mistake("not-tractable", message, label.place, help=help)
    rows, axis = np.argwhere(np.ones(sizes)), {atom: at for at, atom in enumerate(parents)}
    made: dict[tuple[int, ...], int] = {}
    nodes = []
    for row in rows.tolist():
        picks = {each: each.node_at([row[axis[atom]] for atom in each.parents]) for each in group}
        if (key := tuple(picks.values())) not in made:
            work.spend(len(group))
            made[key] = _leaf(work, {each: each.normals[node] for each, node in picks.items()}, kept)
        nodes.append(made[key])
    work.record_unwritten(label.place)
    return rows, nodes


def _leaf(work: Workspace, normals: Mapping[LeafVariable, LinearNormal], kept: Sequence[LeafVariable]) -> int:
    mean, cov = _moments(normals, kept)
    for problem in joint_problems_of(len(kept), mean.astype(np.float64), cov.astype(np.float64)):
        message = (
            f"`{kept[-1].label}` and the draws that it is linear in have no joint density: {problem.message}"
        )
        help = "each of them needs an `sd` that is not tiny beside the spread of its mean"
        raise Mistake(problem.rule, message, kept[-1].label.place, help=help)
    return work.builder.multivariate_normal([each.var.index for each in kept], mean, cov)


def _moments(normals: Mapping[LeafVariable, LinearNormal], kept: Sequence[LeafVariable]) -> tuple[Any, Any]:
    """As in a Kalman filter, a variable has a row only while it is needed, so a long chain stays small."""
    readers = Counter([source for normal in normals.values() for source in normal.slopes])
    readers.update(kept)
    numbers = (
        each for normal in normals.values() for each in (normal.offset, normal.sd, *normal.slopes.values())
    )
    dtype = object if Expression in map(type, numbers) else np.float64
    mean, cov = np.zeros(0, dtype), np.zeros((0, 0), dtype)
    rows: dict[LeafVariable, int] = {}
    free: list[int] = []
    for variable, (offset, slopes, sd) in normals.items():
        if not free:
            size = len(mean)
            free += range(2 * size, size - 1, -1)
            mean, cov = np.pad(mean, (0, size + 1)), np.pad(cov, (0, size + 1))
        rows[variable] = row = free.pop()
        sources, weights = [rows[source] for source in slopes], np.array(list(slopes.values()), dtype)
        with np.errstate(all="ignore"):
            cov[row] = cov[:, row] = weights @ cov[sources]
            mean[row], cov[row, row] = offset + weights @ mean[sources], sd * sd + weights @ cov[row, sources]
        readers.subtract(slopes.keys())
        for done in (each for each in (*slopes, variable) if not readers[each]):
            free.append(rows[done])
            cov[rows[done]] = cov[:, rows[done]] = 0.0
    places = [rows[variable] for variable in kept]
    return mean[places], cov[np.ix_(places, places)]
