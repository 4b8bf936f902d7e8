"""Learning a circuit from a table.

`data` reads, types and codes the table for every method. The methods are `mixtures`, `learnspn`, `cutset` (of
which a Chow-Liu tree is the smallest case), `hclt` and `best`. Each has a `learn` that takes a `Task`.
`chow_liu` finds the trees that `cutset` and `hclt` are made of, and `leaves`, `background` and `nodes` build
circuits.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pclang.analysis import verify
from pclang.errors import DataError, PclangError
from pclang.learning import best, cutset, hclt
from pclang.learning.background import wild_groups, with_wild_terms
from pclang.learning.data.coding import encode
from pclang.learning.data.domains import column_hint
from pclang.learning.data.reading import read_training
from pclang.learning.data.table import TrainingTable
from pclang.learning.learnspn import tuning as learnspn
from pclang.learning.mixtures import tuning as mixtures
from pclang.learning.mixtures.features import MOST_JOINT, joint_candidates, with_continuous_counts
from pclang.learning.mixtures.starts import normal_scores
from pclang.learning.task import LEAST_TO_TUNE, Learned, Progress, Task
from pclang.runtime.threads import available

__all__ = [
    "SETTINGS",
    "Learned",
    "LeftOutWarning",
    "TrainingTable",
    "learn_table",
    "method_for",
    "prepare",
    "read_training",
]

_METHODS: dict[str, tuple[Callable[[Task, dict[str, Any], bool], Learned], tuple[str, ...]]] = {
    "mixtures": (mixtures.learn, mixtures.MixtureSettings._fields),
    "learnspn": (learnspn.learn, learnspn.LearnSpnSettings._fields),
    "chow-liu": (cutset.learn_one_tree, cutset.TreeSettings._fields),
    "cutset": (cutset.learn, cutset.CutsetSettings._fields),
    "hclt": (hclt.learn, hclt.HcltSettings._fields),
    "best": (best.learn, best.BestSettings._fields),
}
_RANGES: dict[str, tuple[type, float, float]] = {
    "max_edges": (Integral, 1, math.inf),
    "seed": (Integral, 0, math.inf),
    "threads": (Integral, 1, math.inf),
    "significance": (Real, 1e-300, 1),
    "min_rows": (Integral, 1, math.inf),
    "smoothing": (Real, 1e-6, 1e6),
    "runs": (Integral, 1, 100),
    "clusters": (Integral, 1, 2_000),
    "blur": (Real, 0, 10),
    "hidden_states": (Integral, 2, 256),
    "time_budget": (Real, 1e-3, math.inf),
}
SETTINGS = tuple(dict.fromkeys(setting for _, settings in _METHODS.values() for setting in settings))
_TRIAL_ROWS = 3_000
_LEAST_GAIN = 0.05  # In nats for each row.


class LeftOutWarning(UserWarning):
    """A column of identifiers or free text is not in the circuit."""


def method_for(settings: Mapping[str, float | None], method: str) -> str:
    """The method that the given settings imply. It is "auto" if they imply none, and the table decides."""
    given = {setting for setting, value in settings.items() if value is not None} - {"blur"}
    if method != "auto" or not given:
        return method
    return "mixtures" if "clusters" in given or settings.get("blur") is not None else "learnspn"


def prepare(
    table: TrainingTable, settings: Mapping[str, float | None], method: str, target: str | None, tune: bool
) -> tuple[str, TrainingTable, Mapping[str, float | None]]:
    """The method that "auto" stands for, the table with the domains that it will write, and its settings."""
    if not isinstance(method, str) or method not in ("auto", *_METHODS):
        expected = " or ".join(map(repr, ("auto", *_METHODS)))
        raise PclangError(f"there is no method {method!r}. Expected {expected}.")
    names = [variable.name for variable in table.variables]
    if target is not None and target not in names:
        if target in table.left_out:
            raise DataError(f"the target {target!r} seems to hold {table.left_out[target]}. Give it a type.")
        raise DataError(f"the target {target!r} is not a column to learn from. {column_hint(target, names)}")
    if (method := method_for(settings, method)) == "auto":
        has_numbers = 2 <= len(joint_candidates(table)) <= MOST_JOINT
        is_better = has_numbers and (settings.get("blur") is not None or (tune and _are_correlated(table)))
        method = "mixtures" if target is not None or is_better else "learnspn"
        if method != "mixtures":  # Then there is no Normal to blur.
            settings = {**settings, "blur": None}
    if target is not None and method != "mixtures":
        raise PclangError(f"only the method 'mixtures' learns for a target, not {method!r}")
    return method, with_continuous_counts(table) if method == "mixtures" else table, settings


def _are_correlated(table: TrainingTable) -> bool:
    """Whether the ranks of the numeric columns depend on each other, by more than chance would have them."""
    rows = table.informative_rows()[0]
    rows = rows[:: len(rows) // _TRIAL_ROWS + 1]
    scores = np.array([normal_scores(table.cells[rows, column]) for column in joint_candidates(table)])
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-300
    squares = (scores @ scores.T)[np.triu_indices(len(scores), 1)] ** 2
    # For small correlations, half of each square is its gain in nats. By chance a square is about 1 / rows.
    by_chance = (len(squares) + 3 * math.sqrt(2 * len(squares))) / len(rows)
    return len(rows) >= LEAST_TO_TUNE and bool(squares.sum() - by_chance > 2 * _LEAST_GAIN)


def learn_table(
    table: TrainingTable,
    settings: Mapping[str, float | None],
    *,
    method: str = "auto",
    target: str | None = None,
    tune: bool = True,
    seed: int = 0,
    threads: int | None = None,
    name: str = "model",
    max_edges: int | None = None,
    progress: Progress | None = None,
) -> Learned:
    """The circuit, with the settings that were chosen and the held-out log-likelihood."""
    started = time.monotonic()
    method, table, settings = prepare(table, settings, method, target, tune)
    if not isinstance(name, str) or not name:
        raise PclangError(f"a circuit's name must be some text, not {name!r}")
    threads = available() if threads is None else threads
    fixed: dict[str, Any] = {setting: value for setting, value in settings.items() if value is not None}
    limit = {} if max_edges is None else {"max_edges": max_edges}
    for option, value in {"seed": seed, "threads": threads, **limit, **fixed}.items():
        kind, low, high = _RANGES[option]
        if not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
            bounds = f"{low} or more" if high == math.inf else f"from {low:g} to {high:g}"
            number = "a whole number" if kind is Integral else "a number"
            raise PclangError(f"{option} must be {number}, {bounds}, not {value!r}")
    learner, accepted = _METHODS[method]
    for setting in fixed:
        if setting not in accepted:
            owners = " or ".join(repr(other) for other, (_, theirs) in _METHODS.items() if setting in theirs)
            raise PclangError(f"{setting} is not a setting of the method {method!r}, but of {owners}")

    training, validation = table.informative_rows()
    coding = encode(table)
    # In a deterministic circuit a wild cell is a piece of its column, and needs no term of its own.
    wild = [] if method in ("chow-liu", "cutset") else wild_groups(coding, training)
    if wild:
        training = np.setdiff1d(training, np.concatenate(wild))
    task = Task(coding, training, validation, name, seed, threads, progress, started)
    if target is not None:
        task = replace(task, target=[variable.name for variable in table.variables].index(target))
    with _blas().limit(limits=1):  # Its own threads would ignore `threads`, and change the last digits.
        learned = learner(task, fixed, tune)
    if wild:
        learned = learned._replace(circuit=with_wild_terms(learned.circuit, coding, wild))
    verify(learned.circuit)
    if max_edges is not None and learned.circuit.num_edges > max_edges:
        return _pruned(task, learned, max_edges)
    return learned


def _pruned(task: Task, learned: Learned, edges: int) -> Learned:
    from pclang.fitting import LocalRows, pruning

    table = task.coding.table
    training, validation = (
        LocalRows(np.asfortranarray(table.cells[rows], dtype=np.float64), table.weights[rows])
        for rows in table.informative_rows()
    )
    held_out = validation if validation.height else None
    circuit = pruning.prune(learned.circuit, training, edges, validation=held_out, threads=task.threads)
    return task.learned(circuit, learned.settings)._replace(shares=learned.shares)


@cache
def _blas() -> ThreadpoolController:
    """NumPy's BLAS, and SciPy's, which Numba calls. Finding them takes as long as learning a small table."""
    import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")
