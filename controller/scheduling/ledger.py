"""Which coflows run, which have ended, and when a job is forgotten."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from controller.model.arrays import Floats
from controller.model.events import Event
from controller.model.fabric import Fabric
from controller.model.ids import JobKey, StageKey
from controller.prophet.dag_builder import JobDag, StageNode
from controller.prophet.predictor import PROPHET, Predictor
from controller.prophet.prophet import Changes, Prophet
from controller.prophet.reactive import Sighting
from controller.scheduling.account import Account
from controller.scheduling.routing import choose_detours

IDLE_S = 600.0
# Where jobs come fast, time alone would let abandoned ones pile up by the thousand.
IDLE_JOBS = 1000
# Finished jobs stay a while: for REST, for late events, and for jobs that read their output.
KEPT_JOBS = 500
KEPT_SIZES = 500_000
# Output that nothing has read is likely the next job's input, so this many count as one size.
UNREAD_PER_SIZE = 20


class _Moment(NamedTuple):
    at_s: float
    jobs_begun: int


class Ledger:
    def __init__(
        self, fabric: Fabric, idle_s: float = IDLE_S, predictor: Predictor = PROPHET
    ) -> None:
        self.fabric = fabric
        self.prophet = Prophet(fabric, predictor)
        self.accounts: dict[str, Account] = {}
        self.running: dict[str, Account] = {}
        self.upcoming: dict[JobKey, list[StageNode]] = {}
        self.abandoned_jobs = 0
        """Those that fell silent and were forgotten."""
        self._idle_s = idle_s
        self._by_stage: dict[StageKey, Account] = {}
        self._ended: list[Account] = []
        self._last_heard: OrderedDict[JobKey, _Moment] = OrderedDict()
        self._finished_sizes: OrderedDict[JobKey, int] = OrderedDict()

    def take(self, events: Iterable[Event], now_s: float) -> Changes:
        changes = self.prophet.take(events, now_s)
        touched: dict[StageKey, Account] = {}
        for prediction in changes.predictions:
            key = prediction.stage
            stage = self.prophet.dags.jobs[key.job_key].stages[key.stage]
            account = Account(prediction, stage, self.fabric, now_s, self._by_stage.get(key))
            if self.fabric.routing == "predicted" and self.fabric.multipath.has_choices:
                rivals = self.running | {other.id: other for other in touched.values()}
                earlier = self._by_stage.get(key)
                account.detours = choose_detours(account, earlier, rivals.values(), self.fabric)
            touched[key] = self._by_stage[key] = self.accounts[account.id] = account
        for key, attempts in changes.advanced.items():
            if attempts and key in self._by_stage and key not in touched:
                touched[key] = self._by_stage[key]
                for attempt in attempts:
                    touched[key].advance(attempt)
        for account in touched.values():
            if self._file(account, now_s):
                changes.reshaped[account.job_key].add(account.stage)
        for job_key in changes.heard_from:
            self._heard(job_key, now_s)
        for job_key, stages in changes.reshaped.items():
            self._review(self.prophet.dags.jobs[job_key], stages)
        self._trim_finished()
        return changes

    def observe(self, coflow_id: str, sent_bytes: Floats, now_s: float) -> None:
        """Progress in bulk, one value for each flow of the coflow's prediction."""
        if account := self.running.get(coflow_id):
            account.observe(sent_bytes)
            self._file(account, now_s)
            self._heard(account.job_key, now_s)

    def estimate(
        self, coflow_id: str, counted_bytes: float, now_s: float, flow_bytes: Floats | float = 0.0
    ) -> None:
        """Progress from a switch's counters, for an engine that reports none."""
        if account := self.running.get(coflow_id):
            before = account.sent_bytes.sum()
            account.estimate(counted_bytes, flow_bytes)
            if account.sent_bytes.sum() > before:
                self._heard(account.job_key, now_s)

    def adopt(self, sighting: Sighting, now_s: float) -> StageNode:
        """A coflow that counters have shown, and no event."""
        key = sighting.prediction.stage
        stage = self.prophet.dags.job(key.job_key, now_s).stage(key.stage)
        stage.source_port, stage.started_s = sighting.port, stage.started_s or now_s
        account = Account(sighting.prediction, stage, self.fabric, now_s, self._by_stage.get(key))
        self._by_stage[key] = self.accounts[account.id] = account
        account.observe(sighting.sent_bytes)
        self._file(account, now_s)
        self._heard(key.job_key, now_s)
        return stage

    def account_of(self, stage: StageKey) -> Account | None:
        return self._by_stage.get(stage)

    def take_ended(self) -> list[Account]:
        # Under slow start a coflow can end, and open again, between two snapshots.
        ended = {a.id: a for a in self._ended if a.id not in self.running}
        self._ended = []
        return list(ended.values())

    def expire(self, now_s: float) -> None:
        self._forget_silent(lambda heard: now_s - heard.at_s >= self._idle_s)

    def expire_overtaken(self) -> None:
        """For a shell whose engines may leave jobs unfinished."""
        begun = self.prophet.dags.jobs_begun
        self._forget_silent(lambda heard: begun - heard.jobs_begun > IDLE_JOBS)

    def _forget_silent(self, is_long_ago: Callable[[_Moment], bool]) -> None:
        while self._last_heard:
            key, heard = next(iter(self._last_heard.items()))
            if not is_long_ago(heard):
                return
            self.forget(key)
            self.abandoned_jobs += 1

    def _file(self, account: Account, now_s: float) -> bool:
        """Returns whether the coflow has just ended."""
        if account.is_open:
            account.ended_s = None
            self.running[account.id] = account
            return False
        if account.ended_s is None:
            account.ended_s = now_s
        if self.running.pop(account.id, None) is None:
            return False
        self._ended.append(account)
        return True

    def _heard(self, key: JobKey, now_s: float) -> None:
        if key not in self._finished_sizes:
            self._last_heard[key] = _Moment(now_s, self.prophet.dags.jobs_begun)
            self._last_heard.move_to_end(key)

    def _review(self, job: JobDag, changed: set[StageNode]) -> None:
        earlier = self.upcoming.pop(job.key, ())
        if job.finished_s is not None:
            self._last_heard.pop(job.key, None)
            self._finished_sizes[job.key] = sum(map(self._sizes_held, job.stages.values()))
            return
        children = (job.stages[name] for stage in changed for name in stage.children)
        waiting = (
            s for s in changed.union(earlier, children) if s.parents and s.state == "waiting"
        )
        soon = [s for s in waiting if all(job.stages[p].state != "waiting" for p in s.parents)]
        if soon:
            self.upcoming[job.key] = sorted(soon, key=lambda stage: stage.number)

    def _sizes_held(self, stage: StageNode) -> int:
        served, unread = self.prophet.sizes_held(stage.key)
        return served + unread // UNREAD_PER_SIZE

    def _trim_finished(self) -> None:
        kept = self._finished_sizes
        while sum(kept.values()) > KEPT_SIZES:
            # One job too large to keep must not push out all the others first.
            too_large = (key for key, sizes in kept.items() if sizes > KEPT_SIZES)
            self.forget(next(too_large, next(iter(kept))))
        while len(kept) > KEPT_JOBS:
            self.forget(next(iter(kept)))

    def forget(self, key: JobKey) -> None:
        for stage in self.prophet.dags.jobs[key].stages.values():
            if account := self._by_stage.pop(stage.key, None):
                del self.accounts[account.id]
                self.running.pop(account.id, None)
        self.prophet.forget(key)
        for books in self.upcoming, self._last_heard, self._finished_sizes:
            books.pop(key, None)
