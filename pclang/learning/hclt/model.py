"""A hidden Chow-Liu tree's numbers, their training, and its circuit."""

from collections.abc import Callable

import numpy as np

from pclang.circuit import Builder, Graph
from pclang.circuit.arrays import Floats, Ints, starts_of
from pclang.learning.chow_liu import ChowLiuTree, add_tree
from pclang.learning.data.pieces import ColumnPieces
from pclang.learning.hclt import kernels
from pclang.learning.hclt.kernels import CHUNK, TreeNumbers, TreeShape
from pclang.learning.nodes import add_categoricals, add_layer, finish_rounded
from pclang.learning.task import Task

_LEAVING = 0.01
"""At first, the chance that a hidden variable differs from its parent."""
_BATCHES_IN_A_PASS = 4, 100
_WORK_IN_A_CALL = 1e9  # Multiplications between two chances to stop.


class HiddenTree:
    """Each inner column of the tree has a hidden variable. An outer one would gain nothing from its own, and
    depends on its parent's."""

    def __init__(
        self,
        pieces: ColumnPieces,
        tree: ChowLiuTree,
        states: int,
        smoothing: float,
        random: np.random.Generator,
    ) -> None:
        self._pieces, self._random = pieces, random
        inner = np.union1d([0], tree.parents[1:])
        hidden = np.full(len(tree.columns), -1)
        hidden[inner] = np.arange(len(inner))
        owners = np.where(hidden >= 0, hidden, hidden[tree.parents])
        self.shape = TreeShape(
            np.concatenate([[-1], hidden[tree.parents[inner[1:]]]]),
            tree.columns[np.argsort(owners, kind="stable")],
            starts_of(np.bincount(owners)),
            starts_of(pieces.sizes),
        )
        margins = [tree.margins[at] + 0.5 for at in np.argsort(tree.columns)]
        shares = np.concatenate([margin / margin.sum() for margin in margins])[:, None]
        rows = max(margin.sum() for margin in margins)
        limit = float(pieces.most_smoothing.min())
        least = float(np.clip(1e-3 * limit / rows, 1e-15, 1e-9))
        self._priors = _in_float32(
            np.full((1, states, states), min(smoothing**0.5, limit) / states / rows + least),
            min(smoothing, limit) * shares / rows + least,
        )
        # States that tend to persist carry news across the tree from the start, as a mixture's do.
        moves = random.exponential(size=(len(inner), states, states)) / states
        moves[1:] = _LEAVING * moves[1:] + np.eye(states)
        emissions = shares * random.lognormal(0, 1, (len(shares), states))
        self._running = _in_float32(moves / states, emissions / states)
        self.numbers = _in_float32(*self._running)
        kernels.maximize(self.shape, self._running, self._priors, self.numbers)
        self._scratch = kernels.scratch_for(self.numbers)

    @property
    def size(self) -> int:
        return self.numbers.transitions.size + self.numbers.emissions.size

    def train(self, rows: Ints, batch: int, step: float, advance: Callable[[], None]) -> None:
        """One pass over the rows in random order. Few rows are repeated, and very many are sampled."""
        batch = min(batch, len(rows))
        count = int(np.clip(-(-len(rows) // batch), *_BATCHES_IN_A_PASS))
        batches = np.resize(self._random.permutation(rows), (count, batch))
        stride = max(int(_WORK_IN_A_CALL / self.size / max(batch, CHUNK)), 1)
        for first in range(0, len(batches), stride):
            advance()
            kernels.train(
                self.shape, self.numbers, self._scratch, self._pieces.cells, batches[first : first + stride],
                self._running, self._priors, step,
            )  # fmt: skip

    def score(self, task: Task, rows: Ints) -> Floats:
        """Where each piece is a single value, no circuit need be compiled."""
        if task.coding.numerics:
            return task.score(self.circuit(task.name), rows)
        return kernels.log_likelihoods(self.shape, self.numbers, self._scratch, self._pieces.cells, rows)

    def circuit(self, name: str) -> Graph:
        builder, shape, coding = Builder(), self.shape, self._pieces.coding
        transitions, emissions = (each.astype(np.float64) for each in self.numbers)
        leaves = []
        for column, table in enumerate(np.split(emissions, shape.piece_starts[1:-1])):
            if column in coding.numerics:
                leaves.append(add_layer(builder, self._pieces.add(builder, column), table.T))
            else:
                leaves.append(add_categoricals(builder, coding, column, table.T))
        factors = [
            [leaves[c] for c in np.sort(own)] for own in np.split(shape.columns, shape.column_starts[1:-1])
        ]
        root = add_tree(builder, shape.parents, [transitions[0, :1], *transitions[1:]], factors)
        return finish_rounded(builder, root, name, coding.table.variables)


def _in_float32(*arrays: Floats | kernels.Float32s) -> TreeNumbers:
    return TreeNumbers(*(np.array(each, np.float32, order="C") for each in arrays))
