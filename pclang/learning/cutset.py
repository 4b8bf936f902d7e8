"""Cutset networks (Rahman, Kothalkar and Gogate, 2014): a decision tree with a Chow-Liu tree at each leaf.

Every sum is over the disjoint pieces of one column, so the circuit is deterministic.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import Builder, Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.learning.chow_liu import ChowLiuTree, add_tree, conditionals, find_tree
from pclang.learning.data.coding import WeightedRows, sample_of
from pclang.learning.data.pieces import cut_into_pieces
from pclang.learning.nodes import add_layer, add_products, finish_rounded
from pclang.learning.task import LEAST_TO_TUNE, Learned, Task, first_near_best

SMOOTHINGS = (64.0, 16.0, 4.0, 1.0, 0.25, 0.05)
MOST_EDGES = 300_000
"""No split is made that would take the trees past about this size."""
LEAST_ROWS = 50
MOST_BRANCHES = 64
"""A column with more pieces than this stays inside the trees, since each branch would get few rows."""


class TreeSettings(NamedTuple):
    smoothing: float


class CutsetSettings(NamedTuple):
    min_rows: int
    """Fewer rows are not split."""
    smoothing: float


@dataclass
class _Branch:
    sample: WeightedRows
    tree: ChowLiuTree
    split: int = -1
    """The position in the tree of the column that was split on, once there are `branches`."""
    branches: "list[_Branch] | None" = None


class CutsetNetwork:
    """It is grown only as far as has been asked for. With `random`, each split is one of the better ones."""

    def __init__(self, task: Task, sample: WeightedRows, random: np.random.Generator | None = None) -> None:
        self._task, self._random, self._pieces = task, random, cut_into_pieces(task.coding, task.training)
        self._root = self._branch(sample, np.arange(len(self._pieces.sizes)))

    def circuit(self, settings: CutsetSettings) -> Graph:
        builder, pieces = Builder(), self._pieces
        nodes = [pieces.add(builder, column) for column in range(len(pieces.sizes))]
        built: dict[int, int] = {}
        for branch, is_split in reversed(self._grow(settings.min_rows)):
            self._task.advance()
            tree = branch.tree
            if is_split:
                below = [built[id(each)] for each in branch.branches or ()]
                terms = add_products(builder, np.column_stack([nodes[tree.columns[branch.split]], below]))
                weights = tree.margins[branch.split] + min(0.5, pieces.most_smoothing.min())
                built[id(branch)] = int(add_layer(builder, terms, weights[None])[0])
            else:
                tables = conditionals(tree, pieces, settings.smoothing)
                built[id(branch)] = add_tree(
                    builder, tree.parents, tables, [[nodes[c]] for c in tree.columns]
                )
        variables = self._task.coding.table.variables
        return finish_rounded(builder, built[id(self._root)], self._task.name, variables, ["deterministic"])

    def _grow(self, min_rows: float) -> list[tuple[_Branch, bool]]:
        """Each branch, breadth first, and whether it is split."""
        queue = [self._root]
        grown: list[tuple[_Branch, bool]] = []
        tree_edges = sum(counts.size + 2 * counts.shape[1] for counts in self._root.tree.counts)
        for branch in queue:
            is_split = bool(
                branch.sample.weights.sum() >= min_rows
                and branch.tree.information.max() > 0
                and (len(queue) - sum(split for _, split in grown) + 1) * tree_edges <= MOST_EDGES
            )
            if is_split:
                branch.branches = branch.branches or self._split(branch)
                queue += branch.branches
            grown.append((branch, is_split))
        return grown

    def _split(self, branch: _Branch) -> list[_Branch]:
        """A row that lacks the column is shared among the branches."""
        tree, (rows, weights) = branch.tree, branch.sample
        sizes = self._pieces.sizes[tree.columns]
        merits = tree.information / np.log2(np.maximum(sizes, 2)) * (sizes <= max(MOST_BRANCHES, sizes.min()))
        if self._random is not None:
            merits = merits * self._random.random(len(merits))
        branch.split = int(merits.argmax())
        margin, others = tree.margins[branch.split], np.sort(np.delete(tree.columns, branch.split))
        cells = self._pieces.cells[rows, tree.columns[branch.split]]
        branches = []
        for piece, share in enumerate(margin / margin.sum()):
            shares = (cells == piece) + share * (cells == len(margin))
            own = WeightedRows(rows[shares > 0], (weights * shares)[shares > 0])
            branches.append(self._branch(own, others))
        return branches

    def _branch(self, sample: WeightedRows, columns: Ints) -> _Branch:
        return _Branch(sample, find_tree(self._task, self._pieces, sample, columns))


def learn_one_tree(task: Task, fixed: dict[str, Any], tune: bool) -> Learned:
    learned = learn(task, {**fixed, "min_rows": math.inf}, tune)
    return learned._replace(settings=TreeSettings(learned.settings.smoothing))


def learn(task: Task, fixed: dict[str, Any], tune: bool) -> Learned:
    best = CutsetSettings(max(len(task.training) // 4, 1000), smoothing=1.0)._replace(**fixed)
    held_out = None
    if tune and len(task.training) >= LEAST_TO_TUNE:
        rows, others = task.split()
        network = CutsetNetwork(replace(task, training=rows), sample_of(task.coding, rows))
        best, held_out = _choose(task, network, others, fixed)
    if held_out is None or not task.validation.size:
        network = CutsetNetwork(task, sample_of(task.coding, task.training))
    return task.learned(network.circuit(best), best, held_out)


def _choose(
    task: Task, network: CutsetNetwork, held_out: Ints, fixed: dict[str, Any]
) -> tuple[CutsetSettings, Floats]:
    """Deeper and deeper networks until two in a row are no better, and then the smoothing."""
    scores: dict[CutsetSettings, Floats] = {}

    def best_of(candidates: list[CutsetSettings], stage: str) -> CutsetSettings:
        tried: list[Floats] = []
        for candidate in candidates:
            task.advance(0.5 / len(candidates), stage)
            if candidate not in scores:
                scores[candidate] = task.score(network.circuit(candidate), held_out)
            tried.append(scores[candidate])
            if len(tried) - np.argmax(np.mean(tried, axis=1)) > 2:
                break
        return candidates[first_near_best(tried)]

    rows = len(task.training)
    depths = [rows + 1, *(rows // 2 // 3**k for k in range(20) if rows // 2 // 3**k >= LEAST_ROWS)]
    smoothing = fixed.get("smoothing", 1.0)
    depths = [fixed["min_rows"]] if "min_rows" in fixed else depths
    best = best_of([CutsetSettings(depth, smoothing) for depth in depths], "choosing min_rows")
    if "smoothing" not in fixed:
        best = best_of([best._replace(smoothing=each) for each in SMOOTHINGS], "choosing smoothing")
    return best, scores[best]
