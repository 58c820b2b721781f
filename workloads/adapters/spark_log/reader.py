"""Follows one application's events, and keeps its history."""

import re
from collections import defaultdict
from typing import Any

from pydantic import BaseModel

from controller.model.errors import InputError
from workloads.adapters.spark_log import events
from workloads.adapters.spark_log.files import Log
from workloads.adapters.spark_log.history import (
    Application,
    Executor,
    Source,
    SparkJob,
    StageRun,
    Work,
)
from workloads.adapters.spark_log.lines import BrokenLogError

MAX_RECORDS = 2_000_000
"""Jobs, stages, and pairs of a stage and an executor, in one application."""


def read_application(log: Log, *, partial: bool) -> Application:
    """With `partial`, a broken log gives the jobs that ended before the break."""
    reader = _Reader(Application(str(log.path)))
    application, place = reader.application, str(log.path)
    try:
        for line in log.lines():
            if event := events.parse_event(line):
                reader.take(event, line.place)
            place = line.place
        if not application.id:
            raise BrokenLogError(f"{log.path}: no application starts in it")
        if not reader.has_ended:
            raise BrokenLogError(f"{place}: truncated here, or the application still runs")
    except BrokenLogError as error:
        if partial:
            application.notes.append(f"{error}. Only what came before was read.")
        elif application.id:
            raise InputError(f"{error}; --partial takes the jobs that ended before") from None
        else:
            raise InputError(f"{error}; is it a whole Spark event log?") from None
    if log.is_compacted:
        application.notes.append(f"{log.path} was compacted, which drops jobs that had ended.")
    return reader.close()


class _Reader:
    def __init__(self, application: Application) -> None:
        self.application = application
        self.has_ended = False
        self._version: tuple[int, ...] = (3, 1)
        self._settings: dict[str, Any] = {}
        self._jobs: dict[str, SparkJob] = {}
        self._active: dict[int, tuple[SparkJob, dict[int, events.StageInfo]]] = {}
        self._runs: dict[tuple[int, int], StageRun] = {}
        self._succeeded: dict[StageRun, set[int]] = {}
        self._writers: dict[int | None, list[tuple[int, StageRun]]] = defaultdict(list)
        self._lost: list[str] = []
        self._records = 0
        self._orphans = 0

    def take(self, event: BaseModel, place: str) -> None:
        match event:
            case events.TaskEnd():
                self._end_task(event)
            case events.StageSubmitted():
                self._start_stage(event.stage)
            case events.StageCompleted():
                self._end_stage(event.stage)
            case events.JobStart():
                query = event.query if event.root_query is None else event.root_query
                name = f"job-{event.id}" if query is None else f"query-{query}"
                stages = {stage.id: stage for stage in event.stages}
                self._active[event.id] = self._open(name, event.time_ms), stages
            case events.JobEnd() if event.id in self._active:
                job, _ = self._active.pop(event.id)
                job.counts["failed_jobs"] += event.result != "JobSucceeded"
                _close(job, event.time_ms)
            case events.QueryStart():
                self._open(f"query-{event.id}", event.time_ms)
            case events.QueryEnd() if f"query-{event.id}" in self._jobs:
                _close(self._jobs[f"query-{event.id}"], event.time_ms)
            case events.ExecutorRemoved():
                self._lost.append(event.executor)
            case events.LogStart():
                self._version = tuple(map(int, re.findall(r"\d{1,4}", event.version)[:2]))
            case events.EnvironmentUpdate():
                self._settings = event.settings
            case events.ApplicationStart():
                if self.application.id:
                    raise InputError(f"{place}: a second application starts; give each its file")
                self.application.name = event.name
                self.application.id = "_".join(filter(None, [event.id or "app", event.attempt]))
            case events.ApplicationEnd():
                self.has_ended = True
        if self._records > MAX_RECORDS:
            cause = f"over the limit of {MAX_RECORDS:,} jobs, stages and executors' parts of stages"
            raise InputError(f"{place}: {cause}")

    def close(self) -> Application:
        application = self.application
        begun = [job for job in self._jobs.values() if job.runs]
        application.jobs = [job for job in begun if job.open_parts <= 0]
        if unended := [job.name for job in begun if job.open_parts > 0]:
            application.notes.append(
                f"{application.path}: left out for want of an end: {', '.join(unended[:5])}"
                + (f" and {len(unended) - 5} more." if unended[5:] else ".")
            )
        if self._orphans:
            application.notes.append(
                f"{application.path}: tasks left out, since their job or stage is not in the log: "
                f"{self._orphans:,}."
            )
        can_read_locally = self._version >= (3, 1) or (
            self._version >= (3, 0) and self._is_on("spark.shuffle.service.enabled", default=False)
        )
        application.reads_host_locally = (
            can_read_locally
            and self._is_on("spark.shuffle.readHostLocalDisk", default=True)
            and not self._is_on("spark.shuffle.useOldFetchProtocol", default=False)
        )
        return application

    def _is_on(self, setting: str, *, default: bool) -> bool:
        return str(self._settings.get(setting, default)).strip().lower() == "true"

    def _open(self, name: str, time_ms: int) -> SparkJob:
        self._records += 1
        job = self._jobs.setdefault(name, SparkJob(name, time_ms))
        job.open_parts += 1
        return job

    def _start_stage(self, stage: events.StageInfo) -> None:
        # Jobs may share a stage, which Spark runs for the oldest.
        owner = next((pair for pair in self._active.values() if stage.id in pair[1]), None)
        if not owner or stage.start_ms is None or (stage.id, stage.attempt) in self._runs:
            return
        job, known = owner
        shuffles = [self._sources(known[parent]) for parent in stage.parents if parent in known]
        run = StageRun(
            f"stage-{stage.id}" + (f"-retry-{stage.attempt}" if stage.attempt else ""),
            job,
            stage.start_ms,
            job.last_ended,
            [source for sources in shuffles for source in sources],
            lacks_source=len(shuffles) < len(stage.parents) or not all(shuffles),
            losses_before=len(self._lost),
        )
        job.runs.append(run)
        self._runs[stage.id, stage.attempt] = run
        self._succeeded[run] = set()
        self._records += 1 + len(run.sources)

    def _sources(self, parent: events.StageInfo) -> list[Source]:
        """The runs whose output makes up a shuffle: after a loss, the latest redid only a part."""
        writers = self._writers[parent.output_rdd]
        # One RDD may feed two shuffles, and then the stage's id tells them apart.
        own = [run for stage, run in writers if stage == parent.id]
        is_whole = sum(run.succeeded for run in own) >= parent.tasks
        runs = own if own and is_whole else [run for _, run in writers]
        sources, found = [], 0
        for run in reversed(runs):
            lost = self._lost[run.losses_before : runs[-1].losses_before]
            sources.append(Source(run, frozenset(lost)))
            found += run.succeeded
            if found >= parent.tasks:
                break
        return sources

    def _end_stage(self, stage: events.StageInfo) -> None:
        run = self._runs.get((stage.id, stage.attempt))
        if not run or run.end_ms is not None:
            return
        run.end_ms = max(stage.end_ms or 0, run.start_ms)
        run.job.last_ended = run
        del self._succeeded[run]
        if not stage.failure:
            run.job.counts["unlogged_tasks"] += max(0, stage.tasks - run.succeeded)
        if run.writes_shuffle:
            self._writers[stage.output_rdd].append((stage.id, run))

    def _end_task(self, task: events.TaskEnd) -> None:
        # Spark tells of a finished task again when its executor is lost.
        if task.reason == "Resubmitted":
            return
        # A failed fetch makes Spark give up that executor's output, removed or not.
        if task.unreachable:
            self._lost.append(task.unreachable)
        run = self._runs.get((task.stage, task.stage_attempt))
        if not run:
            self._orphans += 1
            return
        executor = Executor(task.executor, task.host)
        if executor not in run.work:
            run.work[executor] = Work()
            self._records += 1
        work, counts, succeeded = run.work[executor], run.job.counts, self._succeeded.get(run)
        work.remote_bytes += task.remote_bytes or 0
        counts["storage_bytes"] += task.input_bytes + task.output_bytes
        if task.reason == "Success" and succeeded is not None and task.index not in succeeded:
            succeeded.add(task.index)
            run.succeeded += 1
            run.writes_shuffle = task.kind == "ShuffleMapTask"
            work.written_bytes += task.written_bytes
        else:
            counts["wasted_bytes"] += task.remote_bytes or 0
            counts["unmeasured_attempts"] += task.remote_bytes is None and bool(run.sources)
        # An attempt that outlasts its stage delays nothing.
        if run.end_ms is None and task.end_ms >= task.start_ms:
            work.start_ms = min(work.start_ms, task.start_ms)
            work.end_ms = max(work.end_ms, task.end_ms)
            work.busy_ms += task.end_ms - task.start_ms
            work.waited_ms += min(task.waited_ms, task.end_ms - task.start_ms)


def _close(job: SparkJob, time_ms: int) -> None:
    job.open_parts -= 1
    job.end_ms = max(job.end_ms, job.start_ms, time_ms)
