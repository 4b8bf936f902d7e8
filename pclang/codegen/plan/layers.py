"""Scheduling a plan's steps for a GPU, which needs thousands of things to do at once.

The steps are dealt out to *tasks*, and the tasks to *layers*. A task runs its steps in order. It reads only
nodes of its own and of earlier layers, so all the tasks of a layer can run at the same time.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pclang.codegen.plan import steps
from pclang.codegen.plan.passes import balance_sums
from pclang.codegen.plan.steps import Densities, Matrix, Step, Sum, Tally

_FORMULA_COST = 4
# These read what steps that they do not name have left: whether a row was given up, and its scale.
_WAIT_FOR_ALL = (steps.WeightedReciprocal, steps.WriteLog, steps.WriteParts)


class Layer(NamedTuple):
    tasks: list[list[Step]]
    matrices: list[Matrix]
    """The matrix steps that are large enough for a kernel of their own."""


class Schedule(NamedTuple):
    layers: list[Layer]
    tallies: list[Tally]
    """They add up over rows, and run after the last layer."""
    slots: dict[int, int]
    """Each node's place in scratch memory."""
    slot_count: int


def schedule(plan_steps: list[Step], task_cost: int, is_large: Callable[[Matrix], bool]) -> Schedule:
    """A task takes no more steps once they cost `task_cost`, counted in about one for each edge."""
    scheduler, tallies = _Scheduler(task_cost), []
    for step in balance_sums(plan_steps):
        if isinstance(step, Tally):
            tallies.append(step)
        elif isinstance(step, Matrix) and is_large(step):
            scheduler.add_large(step)
        else:
            scheduler.add(step)
    layers = [
        Layer(
            [task.steps for task in tasks if not task.is_large],
            [step for task in tasks if task.is_large for step in task.steps if isinstance(step, Matrix)],
        )
        for tasks in scheduler.layers
    ]
    return Schedule(layers, tallies, *_assign_slots(scheduler.layers, tallies))


@dataclass(eq=False, slots=True)
class _LayerTask:
    layer: int
    is_large: bool = False
    steps: list[Step] = field(default_factory=list)
    cost: int = 0


class _Scheduler:
    """Puts each step in the earliest layer that it can be in, and beside the steps that it reads."""

    def __init__(self, task_cost: int) -> None:
        self.layers: list[list[_LayerTask]] = []
        self._task_cost = task_cost
        self._makers: dict[int, _LayerTask] = {}
        self._filling: dict[int, _LayerTask] = {}
        self._rescaling: dict[int, _LayerTask] = {}
        """For each layer, the one task that may change the rows' scale."""

    def add(self, step: Step) -> None:
        last, awaited = self._awaited(step)
        rescales = isinstance(step, steps.Rescale)
        task = awaited[0] if len(awaited) == 1 else None
        if task and rescales and self._rescaling.get(last, task) is not task:
            task = None
        if task is None or task.is_large or task.cost >= self._task_cost:
            task = self._rescaling.get(last + 1) if rescales else None
            task = task or self._task_with_room(last + 1)
        if rescales:
            self._rescaling[task.layer] = task
        self._append(task, step)

    def add_large(self, step: Matrix) -> None:
        self._append(self._new_task(self._awaited(step)[0] + 1, is_large=True), step)

    def _awaited(self, step: Step) -> tuple[int, list[_LayerTask]]:
        """The last layer that the step needs something of, or -1, and the tasks there that it needs."""
        if isinstance(step, _WAIT_FOR_ALL) and self.layers:
            return len(self.layers) - 1, self.layers[-1]
        makers = set(map(self._makers.__getitem__, step.reads()))
        last = max((task.layer for task in makers), default=-1)
        return last, [task for task in makers if task.layer == last]

    def _task_with_room(self, layer: int) -> _LayerTask:
        if layer not in self._filling or self._filling[layer].cost >= self._task_cost:
            self._filling[layer] = self._new_task(layer)
        return self._filling[layer]

    def _new_task(self, layer: int, is_large: bool = False) -> _LayerTask:
        if layer == len(self.layers):
            self.layers.append([])
        self.layers[layer].append(task := _LayerTask(layer, is_large))
        return task

    def _append(self, task: _LayerTask, step: Step) -> None:
        task.steps.append(step)
        task.cost += _cost(step)
        self._makers.update(dict.fromkeys(step.writes(), task))


def _cost(step: Step) -> int:
    if isinstance(step, Sum):
        return 1 + sum(len(nodes) + len(tables) for _, nodes, tables in step.terms)
    if isinstance(step, steps.ConditionalMoments):
        return 1 + _FORMULA_COST * len(step.coordinates)
    if isinstance(step, Densities):
        return 1 + _FORMULA_COST * len(step.leaves)
    return 1 + (step.weights.size if isinstance(step, Matrix) else len(step.reads()))


def _assign_slots(layers: list[list[_LayerTask]], tallies: list[Tally]) -> tuple[dict[int, int], int]:
    """A task reuses at once the slot of a node that no other task reads. Other slots wait for a new layer."""
    last_reads: dict[int, Step] = {}
    last_layers: dict[int, int] = {}
    """For the nodes that leave their task."""
    for task in (task for tasks in layers for task in tasks):
        own: set[int] = set()
        for step in task.steps:
            last_reads.update(dict.fromkeys((*step.reads(), *step.writes()), step))
            last_layers.update((node, task.layer) for node in step.reads() if node not in own)
            own.update(step.writes())
    last_layers.update((node, len(layers)) for step in tallies for node in step.reads())

    slots: dict[int, int] = {}
    slot_count = 0
    free: list[int] = []
    freed_after: defaultdict[int, list[int]] = defaultdict(list)
    for layer, tasks in enumerate(layers):
        for task in tasks:
            reusable: list[int] = []
            for step in task.steps:
                for node in step.writes():
                    if not reusable and not free:
                        free.append(slot_count)
                        slot_count += 1
                    slots[node] = (reusable or free).pop()
                    if node in last_layers:
                        freed_after[last_layers[node]].append(slots[node])
                nodes = dict.fromkeys((*step.reads(), *step.writes()))
                reusable += [slots[n] for n in nodes if n not in last_layers and last_reads[n] is step]
            freed_after[layer] += reusable
        free += reversed(freed_after.pop(layer, []))
    return slots, slot_count
