"""Which method gets the next turn, which circuits stay in the mixture, and when to stop."""

import time
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from pclang import limits
from pclang.analysis import verify
from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.errors import DataError
from pclang.learning.best.members import METHODS, REFINED, EnsembleMember, MemberBudget
from pclang.learning.learnspn import tuning as learnspn
from pclang.learning.nodes import rounded_shares
from pclang.learning.task import Learned, Stopped, Task
from pclang.transforms.mixing import mix

MOST_EDGES = 3_000_000
LEAST_WEIGHT = 0.004
PATIENCE = 20
LEAST_GAIN = 3e-4
"""What PATIENCE members must add, as a share of the standard deviation of a row's log-likelihood."""
RESERVED_SHARE = 0.04
"""The share of the budget that is kept for work which cannot stop at once."""
EDGES_FOR_A_NODE = 12
"""Checking a node takes as long as checking about this many edges."""


WEIGHT_STEPS = 40
"""Stopping EM early keeps the weights more even than the held-out rows alone would make them."""


class EnsembleSearch:
    def __init__(self, task: Task, budget: float) -> None:
        self._task, self._budget = task, budget
        self._lock, self._random = Lock(), np.random.default_rng([task.seed, 3])
        self._members: list[EnsembleMember] = []
        self._history: list[float] = []
        self._best_of_method: dict[str, EnsembleMember] = {}
        """Each method's best circuit, even if it has left the mixture. New settings may start from its."""
        self._refined: set[int] = set()
        self._spent = dict.fromkeys(METHODS, 0.0)
        if task.coding.codes.sizes.sum() > limits.TREE_PIECES:
            del self._spent["hclt"], self._spent["cutset"]
        if not task.coding.numerics:
            del self._spent["mixtures"]
        self._running: dict[int, tuple[str, float]] = {}
        self._reported, self._refits = task.started, False

    def run(self, all_rows: Ints | None) -> Learned:
        """With `all_rows`, the members are at last learned again from those, as far as time allows."""
        task, self._refits = self._task, all_rows is not None
        # Whatever the budget, there is a result.
        quick = learnspn.learn(replace(task, progress=None), {}, tune=False)
        assert quick.held_out is not None
        started = time.monotonic()
        verify(quick.circuit)
        self._check_rate = (time.monotonic() - started) / (_size_to_check(quick.circuit) + 2_000)
        self._admit(EnsembleMember("learnspn", quick.settings, quick.circuit, quick.held_out))
        self._best_of_method.clear()

        task.in_parallel(self._work, task.threads)
        circuits = [m.circuit for m in self._members] if all_rows is None else self._refit(all_rows)
        ranked = sorted(self._shares().items(), key=lambda item: -item[1])
        shares = {method: share for method, share in ranked if share}
        weights = rounded_shares(self._weights, np.array([0, len(circuits)]))
        return Learned(mix(circuits, weights.tolist()), None, self._scores, shares)

    def _work(self, worker: int) -> None:
        while True:
            with self._lock:
                if time.monotonic() >= self._deadline() or self._has_settled():
                    return
                method, settings = self._next()
                started, seed = time.monotonic(), int(self._random.integers(2**32))
                self._running[worker] = method, started
                task = replace(self._task, seed=seed, threads=1, progress=None, deadline=self._deadline())
            member = None
            try:
                settings, circuit, scores = METHODS[method].fit(task, settings, self._member_budget(task))
                if scores is None:
                    task.advance()
                    scores = task.score(circuit, task.validation)
                member = EnsembleMember(method, settings, circuit, scores, seed, time.monotonic() - started)
            except Stopped:
                return
            except DataError:
                if method != REFINED:  # EM may take a leaf out of its range. The unrefined circuit remains.
                    raise
            with self._lock:
                del self._running[worker]
                self._spent[method] += time.monotonic() - started
                if member:
                    self._admit(member)

    def _next(self) -> tuple[str, Any]:
        """The method that has had the least time for its weight in the mixture, and settings for it."""
        now, shares, spent = time.monotonic(), self._shares(), dict(self._spent)
        for method, started in self._running.values():
            spent[method] += now - started + 0.01
        unrefined = [m for m in self._members if m.method == "learnspn" and m.seed not in self._refined]
        if not unrefined:
            del spent[REFINED]
        # The head start makes the minor methods wait until the others have had a few turns.
        start = self._budget / 200
        method = min(spent, key=lambda m: (spent[m] + start) / (shares[m] + METHODS[m].least_share))
        candidates = unrefined if method == REFINED else [m for m in self._members if m.method == method]
        parent = self._best_of_method.get(method)
        if candidates and (method == REFINED or (parent and self._random.random() < 0.6)):
            chances = self._weights[[self._members.index(member) for member in candidates]] ** 2
            parent = candidates[self._random.choice(len(candidates), p=chances / chances.sum())]
            if method == REFINED:
                self._refined.add(parent.seed)
        return method, METHODS[method].vary(self._task, parent, self._random)

    def _admit(self, member: EnsembleMember) -> None:
        """Weigh the members afresh. Those that hardly count go, and more if they would be too large."""
        rival = self._best_of_method.get(member.method)
        if rival is None or member.scores.mean() > rival.scores.mean():
            self._best_of_method[member.method] = member
        members = [*self._members, member]
        while True:
            weights, scores = fit_weights(np.array([each.scores for each in members]))
            edges = np.array([each.circuit.num_edges + 1 for each in members])
            if weights.min() < LEAST_WEIGHT:
                del members[weights.argmin()]
            elif len(members) > 1 and (
                edges.sum() > MOST_EDGES or self._check_time(members) > self._budget / 8
            ):
                del members[(weights / np.sqrt(edges)).argmin()]
            else:
                break
        if not self._members or scores.mean() >= self._history[-1]:
            self._members, self._weights, self._scores = members, weights, scores
        self._history.append(float(self._scores.mean()))
        now = time.monotonic()
        self._task.advance((now - self._reported) / self._budget, f"held out {self._history[-1]:.4f}")
        self._reported = now

    def _refit(self, rows: Ints) -> list[Graph]:
        circuits, order = [member.circuit for member in self._members], np.argsort(-self._weights)
        self._refits = False
        whole = replace(
            self._task, training=rows, validation=rows[:0], progress=None, deadline=self._deadline()
        )

        def refit(turn: int) -> None:
            member = self._members[order[turn]]
            if member.method != REFINED:
                task = replace(whole, seed=member.seed, threads=1)
                task.advance()
                circuits[order[turn]] = METHODS[member.method].fit(
                    task, member.settings, self._member_budget(task)
                )[1]

        with suppress(Stopped):
            whole.in_parallel(refit, len(order))
        return circuits

    def _shares(self) -> dict[str, float]:
        shares = dict.fromkeys(METHODS, 0.0)
        for member, weight in zip(self._members, self._weights.tolist(), strict=True):
            shares[member.method] += weight
        return shares

    def _has_settled(self) -> bool:
        history = self._history
        return len(history) > PATIENCE and (
            history[-1] - history[-1 - PATIENCE] <= LEAST_GAIN * self._scores.std() + 1e-9
        )

    def _member_budget(self, task: Task) -> MemberBudget:
        seconds = min(self._budget / 4, 0.7 * (task.deadline - time.monotonic()))
        return MemberBudget(max(seconds, 1e-3), MOST_EDGES / 4)

    def _check_time(self, members: list[EnsembleMember]) -> float:
        return self._check_rate * sum(_size_to_check(member.circuit) for member in members)

    def _deadline(self) -> float:
        """When to stop searching, so that there is time to refit the members and to check the mixture."""
        seconds = [member.seconds for member in self._members]
        again = 1.3 * max(sum(seconds) / self._task.threads, *seconds) if self._refits else 0.0
        reserved = RESERVED_SHARE * self._budget + 1.5 * self._check_time(self._members) + again
        return self._task.started + self._budget - reserved


def _size_to_check(circuit: Graph) -> float:
    return circuit.num_nodes + circuit.num_edges / EDGES_FOR_A_NODE


def fit_weights(scores: Floats) -> tuple[Floats, Floats]:
    """For members × rows of log-likelihoods: weights by EM, and the mixture's log-likelihood of each row."""
    peaks = scores.max(axis=0)
    likelihoods = np.exp(scores - peaks)
    weights = np.full(len(scores), 1 / len(scores))
    for _ in range(WEIGHT_STEPS):
        weights = weights * (likelihoods @ (1 / (weights @ likelihoods))) / len(peaks)
    return weights, peaks + np.log(weights @ likelihoods)
