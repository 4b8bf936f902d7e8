"""Which marginals and dependences moved most. Samples choose where to look."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pclang.circuit.arrays import Floats, Ints, starts_of
from pclang.comparison.sampled import CompiledPair
from pclang.errors import NotTractable
from pclang.syntax.literals import spell_name, spell_value

SHOWN = 5
_NOISE = 1e-11
_BINS = 8
"""For a dependence, a variable with more values is cut into so many ranges."""
_THRESHOLDS = 15
_EXACT_VARIABLES = 40
_SCREENED_VARIABLES = 150
_EXACT_PAIRS = 30


class MarginalChange(NamedTuple):
    """The event on one variable whose probability moved most."""

    variable: str
    event: str
    old: float
    new: float


class DependenceChange(NamedTuple):
    """Two variables' mutual information, in nats."""

    variables: tuple[str, str]
    old: float
    new: float
    is_exact: bool


def marginal_changes(compiled: CompiledPair, rows: list[Floats]) -> list[MarginalChange]:
    """For every finite variable and the others that seem to have moved most, the largest change first."""
    variables, changes = compiled.both.variables, []
    if any(variable.domain.is_finite for variable in variables):
        old, new = (model.posteriors(np.full((1, len(variables)), np.nan)) for model in compiled.models)
        for variable in (each for each in variables if each.domain.is_finite):
            before, after = old[variable.name][0], new[variable.name][0]
            # The two states of a binary variable move alike, and the one that is true reads better.
            at = 1 if len(before) == 2 else int(np.abs(before - after).argmax())
            event = f"{_spell(variable.name)} = {spell_value(variable.domain.states[at])}"
            changes.append(MarginalChange(variable.name, event, float(before[at]), float(after[at])))

    thresholds, seeming = {}, {}
    for column in (at for at, variable in enumerate(variables) if not variable.domain.is_finite):
        thresholds[column] = cuts = _cuts(rows, column, _THRESHOLDS + 1)
        old_shares, new_shares = ((side[:, column, None] < cuts).mean(axis=0) for side in rows)
        seeming[column] = np.abs(old_shares - new_shares).max()
    for column in sorted(seeming, key=lambda at: -seeming[at])[:_EXACT_VARIABLES]:
        low, high = np.full((2, len(thresholds[column]), len(variables)), np.nan)
        high[:, column] = thresholds[column]
        before, after = (np.exp(model.log_prob_between(low, high)) for model in compiled.models)
        at, name = int(np.abs(before - after).argmax()), variables[column].name
        event = f"{_spell(name)} < {repr(float(thresholds[column][at])).removesuffix('.0')}"
        changes.append(MarginalChange(name, event, float(before[at]), float(after[at])))
    moved = [change for change in changes if abs(change.new - change.old) > _NOISE]
    return sorted(moved, key=lambda change: -abs(change.new - change.old))


def dependence_changes(
    compiled: CompiledPair, rows: list[Floats], moved: list[str]
) -> list[DependenceChange]:
    """In a wide circuit, only pairs among the `moved` variables and the first of the others are looked at."""
    variables = compiled.both.variables
    columns = {variable.name: at for at, variable in enumerate(variables)}
    screened = sorted([columns[name] for name in dict.fromkeys([*moved, *columns])][:_SCREENED_VARIABLES])
    cuts = [
        np.sort(domain.cells)[1:]
        if 0 < len((domain := variables[at].domain).states) <= _BINS
        else _cuts(rows, at, _BINS)
        for at in screened
    ]
    old, new = (_sample_information(side[:, screened], cuts) for side in rows)
    firsts, seconds = np.triu_indices(len(screened), 1)
    changes = []
    for pair in np.argsort(-np.abs(old - new)[firsts, seconds], kind="stable")[:_EXACT_PAIRS].tolist():
        a, b = int(firsts[pair]), int(seconds[pair])
        names = variables[screened[a]].name, variables[screened[b]].name
        try:
            before, after = _information(compiled, {screened[a]: cuts[a], screened[b]: cuts[b]})
            change, noise = DependenceChange(names, before, after, True), _NOISE
        except NotTractable:  # Ranges on two variables of a `MultivariateNormal` have no exact mass.
            change = DependenceChange(names, float(old[a, b]), float(new[a, b]), False)
            # About three standard errors of the difference, and the bias of each estimate.
            noise = 6 * math.sqrt(max(change.old, change.new, 0.0) / len(rows[0])) + _BINS**2 / len(rows[0])
        if abs(change.new - change.old) > noise:
            changes.append(change)
    return sorted(changes, key=lambda change: -abs(change.new - change.old))


def _information(compiled: CompiledPair, cuts: dict[int, Floats]) -> list[float]:
    """Under each circuit, the mutual information between the ranges that two columns are cut into."""
    shape = [len(each) + 1 for each in cuts.values()]
    low, high = np.full((2, math.prod(shape), len(compiled.both.variables)), np.nan)
    for (column, inner), bins in zip(cuts.items(), np.indices(shape).reshape(2, -1), strict=True):
        edges = np.array([np.nan, *inner, np.nan])
        low[:, column], high[:, column] = edges[bins], edges[bins + 1]
    joints = (np.exp(model.log_prob_between(low, high)).reshape(shape) for model in compiled.models)
    found = (
        float(entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()) for joint in joints
    )
    return [each if each > _NOISE else 0.0 for each in found]


def _spell(name: str) -> str:
    array, bracket, index = name.partition("[")
    return (
        spell_name(array) + bracket + index
        if index[:-1].isdecimal() and index[-1] == "]"
        else spell_name(name)
    )


def _cuts(rows: list[Floats], column: int, parts: int) -> Floats:
    """Round numbers that cut both samples of a column into about equal parts."""
    cells = np.concatenate([side[:, column] for side in rows])
    quantiles = np.quantile(cells, np.arange(1, parts) / parts, method="inverted_cdf")
    if (cells == np.floor(cells)).all():
        return np.unique([*quantiles[1:], quantiles[0] + 1])
    spread = quantiles[-1] - quantiles[0] or np.ptp(cells) or 1.0
    return np.unique([round(cell, 2 - int(np.floor(np.log10(spread)))) for cell in quantiles.tolist()])


def _sample_information(rows: Floats, cuts: list[Floats]) -> Floats:
    """Columns × columns of mutual information between the ranges that the rows fall in."""
    starts: Ints = starts_of([len(each) + 1 for each in cuts])
    is_in = np.zeros((len(rows), starts[-1]), dtype=np.float32)
    for column, each in enumerate(cuts):
        is_in[np.arange(len(rows)), starts[column] + np.searchsorted(each, rows[:, column], side="right")] = 1
    spread = entr((is_in.T @ is_in).astype(np.float64) / len(rows))
    entropies = np.add.reduceat(np.add.reduceat(spread, starts[:-1]), starts[:-1], axis=1)
    return np.asarray(np.diag(entropies)[:, None] + np.diag(entropies) - entropies)
