"""The Data Aggregator: where every partition lies and how large it is."""

from dataclasses import dataclass

import numpy as np

from controller.model.arrays import Floats
from controller.model.events import TaskFinished
from controller.model.ids import StageKey

# A size table holds the total, each partition's size, and a 0 for partitions past its end.
TOTAL = 0
FIRST_PARTITION = 1


def _size_table(partition_bytes: list[int]) -> Floats:
    return np.array([sum(partition_bytes), *partition_bytes, 0], float)


@dataclass(frozen=True, eq=False)
class Report:
    task: str
    attempt: int | None
    host: int
    tables: dict[str | None, Floats]
    """By child stage; under None, what any other reader gets."""

    @property
    def total_bytes(self) -> int:
        return sum(int(table[TOTAL]) for table in self.tables.values())

    def table_for(self, child: str) -> Floats | None:
        return self.tables.get(child, self.tables.get(None))


class StageOutput:
    """One stage's partitions. Of several reports for a task, the first that stands counts."""

    def __init__(self) -> None:
        self.total_bytes = 0
        self.cells = 0
        self.standing: list[Report] = []
        """One a task. Only a withdrawal does anything but append."""
        self._reports: dict[str, list[Report]] = {}
        self._withdrawn: set[tuple[str, int]] = set()

    @property
    def bytes_per_task(self) -> float:
        return self.total_bytes / max(len(self.standing), 1)

    def has(self, task: str) -> bool:
        return bool(self._reports.get(task))

    def report_of(self, task: str) -> Report | None:
        return self._reports[task][0] if self.has(task) else None

    def add(self, event: TaskFinished, host: int) -> bool:
        """Returns whether the stage's output changed."""
        reports = self._reports.setdefault(event.task, [])
        repeated = any((r.attempt, r.host) == (event.attempt, host) for r in reports)
        if repeated or (event.task, event.attempt) in self._withdrawn:
            return False
        # Arrays are made now, task by task, so that a stage's start finds them ready.
        tables: dict[str | None, Floats] = {
            child: _size_table(sizes) for child, sizes in event.outputs.items()
        }
        if event.partition_bytes:
            tables[None] = _size_table(event.partition_bytes)
        reports.append(Report(event.task, event.attempt, host, tables))
        self.cells += sum(map(len, tables.values()))
        if len(reports) == 1:
            self._stand(reports[0])
        return len(reports) == 1

    def lost_with(self, task: str, attempt: int | None) -> Report | None:
        """The report that this attempt's failure takes back."""
        reports = self._reports.get(task, [])
        return next((r for r in reports if attempt is None or r.attempt in (attempt, None)), None)

    def withdraw(self, task: str, attempt: int | None) -> None:
        if attempt is not None:
            self._withdrawn.add((task, attempt))
        lost = self.lost_with(task, attempt)
        if lost is None:
            return
        stood = lost is self.report_of(task)
        self._reports[task].remove(lost)
        if stood:
            self.standing.remove(lost)
            self.total_bytes -= lost.total_bytes
            if spare := self.report_of(task):
                self._stand(spare)

    def _stand(self, report: Report) -> None:
        self.standing.append(report)
        self.total_bytes += report.total_bytes


class DataAggregator:
    def __init__(self) -> None:
        self._outputs: dict[StageKey, StageOutput] = {}

    def collect(self, stage: StageKey) -> StageOutput:
        """The stage's output, made ready to take reports."""
        if stage not in self._outputs:
            self._outputs[stage] = StageOutput()
        return self._outputs[stage]

    def output(self, stage: StageKey) -> StageOutput:
        """The stage's output so far, which may be empty."""
        return self._outputs.get(stage) or StageOutput()

    def forget(self, stage: StageKey) -> None:
        self._outputs.pop(stage, None)
