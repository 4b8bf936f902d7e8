"""Hidden Chow-Liu trees (Liu and Van den Broeck, 2021): a Chow-Liu tree's shape, with hidden variables.

`model` holds the numbers and makes the circuit, `kernels` does EM, and this module sets the schedule.
"""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pclang import limits
from pclang.circuit.arrays import Floats
from pclang.errors import PclangError
from pclang.learning.chow_liu import ChowLiuTree, find_tree
from pclang.learning.data.coding import WeightedRows, sample_of
from pclang.learning.data.pieces import ColumnPieces, cut_into_pieces
from pclang.learning.hclt.kernels import CHUNK
from pclang.learning.hclt.model import HiddenTree
from pclang.learning.task import LEAST_TO_TUNE, Learned, Task, first_near_best

PASSES = 30
FIRST_STEP = 0.9
STATES = (2, 4, 8, 16, 32, 64)
SMOOTHINGS = (10.0, 1.0, 0.1)
MOST_WEIGHTS = 1_000_000
"""Tuning tries no more states than give about this many."""


class HcltSettings(NamedTuple):
    hidden_states: int
    smoothing: float


DEFAULTS = HcltSettings(hidden_states=16, smoothing=1.0)


def most_states(tree: ChowLiuTree, weights: float = MOST_WEIGHTS) -> int:
    return max(math.isqrt(int(weights / len(np.unique(tree.parents)))), 2)


def structure(task: Task, sample: WeightedRows | None = None) -> tuple[ColumnPieces, ChowLiuTree]:
    pieces, columns = cut_into_pieces(task.coding, task.training), np.arange(len(task.coding.is_bool))
    return pieces, find_tree(task, pieces, sample or sample_of(task.coding, task.training), columns)


def train(
    task: Task,
    pieces: ColumnPieces,
    tree: ChowLiuTree,
    settings: HcltSettings,
    *,
    passes: int = PASSES,
    seconds: float = math.inf,
    share: float = 0.0,
) -> HiddenTree:
    """Steps shrink to about a whole pass's worth as either the passes or the seconds run out."""
    if settings.hidden_states > (most := most_states(tree, limits.EDGES / 2)):
        raise PclangError(f"for so many columns, hidden_states must be at most {most}")
    rows, started = task.coding.table.repeated_by_weight(task.training), time.monotonic()
    model = HiddenTree(pieces, tree, *settings, np.random.default_rng([task.seed, 1]))
    batch = CHUNK * int(np.clip(len(rows) // (24 * CHUNK), 1, 4 if len(rows) < 50_000 else 8))
    least = min(batch / len(rows) / 2, 0.5)
    for done in range(passes):
        spent = max(done / passes, (time.monotonic() - started) / seconds)
        if done and spent >= 1:
            break
        model.train(rows, batch, max(FIRST_STEP * max(1 - spent, 0) ** 2, least), task.advance)
        task.advance(share / passes, f"{settings.hidden_states} hidden states")
    return model


def learn(task: Task, fixed: dict[str, Any], tune: bool) -> Learned:
    if not tune or len(task.training) < LEAST_TO_TUNE:
        settings = DEFAULTS._replace(**fixed)
        return task.learned(train(task, *structure(task), settings, share=1.0).circuit(task.name), settings)
    rows, held_out = task.split()
    trial = replace(task, training=rows)
    pieces, tree = structure(trial)
    tried: dict[HcltSettings, tuple[HiddenTree, Floats]] = {}

    def best_of(candidates: list[HcltSettings]) -> HcltSettings:
        new = [candidate for candidate in candidates if candidate not in tried]

        def try_one(at: int) -> None:
            model = train(trial, pieces, tree, new[at], share=0.4 / len(new))
            tried[new[at]] = model, model.score(task, held_out)

        task.in_parallel(try_one, len(new))
        return candidates[first_near_best([tried[candidate][1] for candidate in candidates])]

    # Rows are too few for states that would get a handful each.
    most = min(most_states(tree), max(len(rows) // 20, 2))
    states = [fixed["hidden_states"]] if "hidden_states" in fixed else [n for n in STATES if n <= most]
    smoothings = [fixed["smoothing"]] if "smoothing" in fixed else SMOOTHINGS
    best = best_of([HcltSettings(states[len(states) // 2], smoothing) for smoothing in smoothings])
    best = best_of([best._replace(hidden_states=count) for count in states])
    model, scores = tried[best]
    if not task.validation.size:
        model = train(task, *structure(task), best, share=0.2)
    return task.learned(model.circuit(task.name), best, scores)
