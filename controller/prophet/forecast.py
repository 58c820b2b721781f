"""How many bytes a stage's shuffles will carry, said while its parents still run.

Finished tasks are taken as a sample of the rest. Before any has finished, the last iteration
speaks: the same edge of the same application, with the digits in its stages' names left out.
"""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from controller.model.ids import StageKey
from controller.prophet.dag_builder import JobDag, StageNode
from controller.prophet.data_aggregator import TOTAL, DataAggregator

# A forecast is put on record each time a further one of so many parts of the tasks has finished.
PARTS = 4
# Until an iteration has shown better: tasks' spread over their mean, and that of log(total).
FIRST_SPREAD = 0.5
FIRST_DRIFT = 0.5
MAX_REMEMBERED = 500

_Edge = tuple[str | None, ...]


class Forecast(NamedTuple):
    """Bytes that will stay on their host are included, since no task is placed yet."""

    stage: StageKey
    finished_share: float
    size_bytes: float
    low_bytes: float
    """With `high_bytes`, a band that should hold the truth 19 times in 20."""
    high_bytes: float


@dataclass(frozen=True)
class _Iteration:
    total_bytes: float
    spread: float
    drift: float


class Forecaster:
    def __init__(self, aggregator: DataAggregator) -> None:
        self._aggregator = aggregator
        self._parts_done: dict[StageKey, int] = {}
        self._last: dict[_Edge, _Iteration] = {}

    def review(self, job: JobDag, stage: StageNode) -> Forecast | None:
        """For when a parent has news. Returns a forecast if one is due."""
        part = int(self._finished_share(job, stage) * PARTS)
        if part <= self._parts_done.get(stage.key, -1):
            return None
        self._parts_done[stage.key] = part
        if part == PARTS:
            for parent in _shuffled(job, stage):
                self._remember(_edge(job, parent, stage), self._sizes(parent, stage))
        return self.forecast(job, stage)

    def forecast(self, job: JobDag, stage: StageNode) -> Forecast | None:
        """None if there is nothing to go by, or nothing left to forecast."""
        share = self._finished_share(job, stage)
        if share == 1:
            return None
        total = np.zeros(3)
        for parent in _shuffled(job, stage):
            sizes, last = self._sizes(parent, stage), self._last.get(_edge(job, parent, stage))
            if sizes:
                spread = last.spread if last else FIRST_SPREAD
                total += _from_sample(sizes, self._tasks(parent), spread)
            elif last:
                total += last.total_bytes * np.exp(np.array([0, -2, 2]) * last.drift)
            else:
                return None
        return Forecast(stage.key, share, *total.tolist())

    def forget(self, job: JobDag) -> None:
        """Only an application's iterations outlive their job."""
        for stage in job.stages.values():
            self._parts_done.pop(stage.key, None)
            for parent in [] if job.application else _shuffled(job, stage):
                self._last.pop(_edge(job, parent, stage), None)

    def _tasks(self, parent: StageNode) -> int:
        reported = len(self._aggregator.output(parent.key).standing)
        return max(parent.task_count or 0, len(parent.attempts), reported, 1)

    def _finished_share(self, job: JobDag, stage: StageNode) -> float:
        parents = _shuffled(job, stage)
        finished = sum(len(self._aggregator.output(parent.key).standing) for parent in parents)
        return finished / sum(map(self._tasks, parents)) if parents else 1.0

    def _sizes(self, parent: StageNode, stage: StageNode) -> list[float]:
        reports = self._aggregator.output(parent.key).standing
        tables = (report.table_for(stage.key.stage) for report in reports)
        return [0.0 if table is None else float(table[TOTAL]) for table in tables]

    def _remember(self, edge: _Edge, sizes: list[float]) -> None:
        total, last = sum(sizes), self._last.pop(edge, None)
        drift = FIRST_DRIFT
        if last:
            step = math.log((total + 1) / (last.total_bytes + 1))
            drift = math.sqrt((last.drift**2 + step**2) / 2)
        spread = math.sqrt(_variance(sizes)) * len(sizes) / total if total else FIRST_SPREAD
        self._last[edge] = _Iteration(total, spread, drift)
        if len(self._last) > MAX_REMEMBERED:
            del self._last[next(iter(self._last))]


def _from_sample(sizes: list[float], tasks: int, spread: float) -> tuple[float, float, float]:
    """Student's prediction interval for the unfinished tasks. `spread` counts as one more task."""
    count, known = len(sizes), sum(sizes)
    mean, left = known / count, tasks - count
    variance = _variance(sizes) + (spread * mean) ** 2 / count
    student = 1.96 + 2.4 / count + 3 / count**2
    reach = student * math.sqrt(variance * left * tasks / count)
    return mean * tasks, max(mean * tasks - reach, known), mean * tasks + reach


def _variance(sizes: list[float]) -> float:
    """For the few sizes of most stages, NumPy's takes twenty times as long."""
    mean = sum(sizes) / len(sizes)
    return math.dist(sizes, [mean] * len(sizes)) ** 2 / len(sizes)


def _shuffled(job: JobDag, stage: StageNode) -> list[StageNode]:
    return [job.stages[name] for name, kind in stage.parents.items() if kind in (None, "shuffle")]


def _edge(job: JobDag, parent: StageNode, stage: StageNode) -> _Edge:
    names = (re.sub(r"\d+", "", node.key.stage) for node in (parent, stage))
    return job.key.tenant, job.application or job.key.job, *names
