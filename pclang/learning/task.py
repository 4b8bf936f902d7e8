"""What every method is given, and what it gives back."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.codegen.llvm.target import host
from pclang.codegen.plan.queries import log_root
from pclang.learning.data.coding import Coding
from pclang.runtime.engine import Engine, EngineOptions
from pclang.runtime.threads import for_each

LEAST_TO_TUNE = 30
MOST_HELD_OUT = 10_000
WORTH_MIXING = 0.02
"""The nats for each row that justify a circuit several times the size."""

Progress = Callable[[float, str], None]
"""Is told of each share of the whole work as it is done, and of the stage. Any thread may call it."""


class Learned(NamedTuple):
    circuit: Graph
    settings: Any
    """The method's own named tuple."""
    held_out: Floats | None
    """The log-likelihood of each held-out row under these settings, if any were held out."""
    shares: dict[str, float] | None = None
    """In a mixture of methods, the weight of each."""


class Stopped(Exception):
    """The time is up, or another thread has failed or been interrupted."""


@dataclass(frozen=True)
class Task:
    """The rows to learn from, with the seed, the threads and the deadline."""

    coding: Coding
    training: Ints
    validation: Ints
    """Rows of the table, by number. There may be none."""
    name: str
    seed: int
    threads: int
    progress: Progress | None = None
    started: float = field(default_factory=time.monotonic)
    deadline: float = math.inf
    """By `time.monotonic`."""
    abandoned: Event = field(default_factory=Event)
    target: int | None = None
    """The column that the circuit is to predict from the others."""

    def advance(self, share: float = 0.0, stage: str = "") -> None:
        """Report progress. Long work calls this often, since this is where it is stopped."""
        if self.abandoned.is_set() or time.monotonic() > self.deadline:
            raise Stopped
        if self.progress and share:
            self.progress(share, stage)

    def in_parallel(self, job: Callable[[int], None], count: int) -> None:
        """A failure or Ctrl-C in one job stops the others at their next `advance`."""
        failures: list[BaseException] = []

        def guarded(number: int) -> None:
            try:
                job(number)
            except Stopped as stop:
                failures.append(stop)
            except BaseException:
                self.abandoned.set()
                raise

        try:
            for_each(guarded, range(count), self.threads)
        except BaseException:
            self.abandoned.set()
            raise
        if failures:
            raise failures[0]

    def split(self, parts: int = 5) -> tuple[Ints, Ints]:
        """Rows to learn from, and rows to score: the validation rows, or else one part in `parts`."""
        random = np.random.default_rng([self.seed])
        if self.validation.size:
            return self.training, np.sort(random.permutation(self.validation)[:MOST_HELD_OUT])
        held_out = np.sort(np.array_split(random.permutation(self.training), parts)[0][:MOST_HELD_OUT])
        return np.setdiff1d(self.training, held_out), self.coding.table.repeated_by_weight(held_out)

    def folds(self, wanted_rows: float, parts: int = 5) -> list[tuple[Ints, Ints]]:
        """As `split`, for one part after another until so many rows are held out. Few are mostly noise."""
        count = min(math.ceil(wanted_rows * parts / len(self.training)), parts)
        if self.validation.size or count == 1:
            return [self.split(parts)]
        shuffled = np.random.default_rng([self.seed]).permutation(self.training)
        held_out = np.array_split(shuffled, parts)[:count]
        return [
            (np.setdiff1d(self.training, part), self.coding.table.repeated_by_weight(np.sort(part)))
            for part in held_out
        ]

    def score(self, circuit: Graph, rows: Ints) -> Floats:
        likelihood = Engine(circuit, EngineOptions(host(), self.threads)).query(log_root)
        logs, impossible = likelihood.run(self.coding.table.cells[rows])
        logs[impossible] = -np.inf
        return logs[:, 0]

    def learned(self, circuit: Graph, settings: Any, held_out: Floats | None = None) -> Learned:
        """With the scores of all validation rows, if there are any."""
        if self.validation.size and (held_out is None or len(held_out) < len(self.validation)):
            held_out = self.score(circuit, self.validation)
        return Learned(circuit, settings, held_out)


def first_near_best(scores: Sequence[Floats], margin: float = 0.0) -> int:
    """The first candidate that the best does not beat by both `margin` and half a standard error."""
    best = max(scores, key=np.mean)
    gaps = [best - score for score in scores]
    # The last term keeps rounding error from choosing between equal circuits.
    return next(
        at
        for at, gap in enumerate(gaps)
        if gap.mean() <= max(margin, gap.std() / math.sqrt(4 * len(gap)), 1e-9)
    )
