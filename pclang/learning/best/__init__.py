"""Spending a time budget on all the other methods, and mixing their circuits by held-out likelihood.

`members` learns one circuit. `search` chooses which to learn next, and which to keep with what weight.
"""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pclang.errors import PclangError
from pclang.learning.best.search import EnsembleSearch
from pclang.learning.learnspn import tuning as learnspn
from pclang.learning.task import Learned, Stopped, Task

LEAST_TO_MIX = 200
"""A fifth of fewer rows could not tell the members apart."""


class BestSettings(NamedTuple):
    time_budget: float = 600.0


def learn(task: Task, fixed: dict[str, Any], tune: bool) -> Learned:
    if not tune:
        raise PclangError("the method 'best' always tunes. For a quick result, give it a small time budget.")
    settings = BestSettings(**fixed)
    if len(task.training) < LEAST_TO_MIX and not task.validation.size:
        learned = learnspn.learn(replace(task, progress=None), {}, tune=False)
        # The last step of tuning cannot be stopped, and takes about as long as that whole quick run.
        deadline = task.started + 0.9 * settings.time_budget - (time.monotonic() - task.started)
        with suppress(Stopped):
            learned = learnspn.learn(replace(task, deadline=deadline), {}, tune)
        return learned._replace(settings=settings, shares={"learnspn": 1.0})
    rows, held_out = task.split()
    search = EnsembleSearch(replace(task, training=rows, validation=held_out), settings.time_budget)
    return search.run(None if task.validation.size else task.training)._replace(settings=settings)
