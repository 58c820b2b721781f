"""Saves a sweep's outcomes as they come, shows how far it is, and sums it up."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from controller.model.errors import RunError
from testbed.cli.console import say
from testbed.report.answer import answer
from testbed.sweep.folder import SweepFolder
from testbed.sweep.schedule import Schedule
from testbed.sweep.work import TICK_S, Outcome

LOG_EVERY_S = 10.0


class Tally:
    def __init__(self, folder: SweepFolder, schedule: Schedule) -> None:
        self._folder = folder
        self._lacking: Counter[str] = Counter()
        for task in *schedule.simulated, *schedule.live:
            self._lacking[task.point.name] += len(task.turns)
        self._total, self._done, self._invalid, self._work_s = self._lacking.total(), 0, 0, 0.0
        self._answers: dict[str, str] = {}
        self._without_result: list[str] = []
        self._started_s = self._shown_s = time.monotonic()
        console = Console(stderr=True)
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.completed}/{task.total} trials"),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            auto_refresh=False,
            disable=not console.is_terminal,
        )
        self._row = self._bar.add_task("", total=self._total)

    def __enter__(self) -> "Tally":
        # A kill may have come between a point's last trial and its tables.
        for name in self._folder.points.keys() - self._lacking.keys():
            self._finish(name)
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
        # After an interruption. On a full disk, the error that ended the sweep is told.
        with suppress(RunError):
            self._folder.save()

    def follow(self, batches: Iterator[list[Outcome]]) -> None:
        for outcomes in batches:
            self._folder.add(outcomes)
            for outcome in outcomes:
                self._count(outcome)
            self._show()

    def conclude(self) -> None:
        if self._total:
            summary = f"{self._counts()} in {time.monotonic() - self._started_s:,.1f} s."
            work = f" The simulations' own work was {self._work_s:,.1f} s of CPU."
            say(summary + (work if self._work_s else ""))
        for name, point in self._folder.points.items():
            click.echo(f"{point.title}: {self._answers[name]}")
        path = self._folder.path
        click.echo(f"\nResults: {path}\nFor charts: flowprophet report {shlex.quote(str(path))}")
        if lacking := self._without_result:
            more = f", and {len(lacking) - 1} more" if lacking[1:] else ""
            raise RunError(f"no trial was valid of {lacking[0]}{more}; --resume tries them again")

    def _count(self, outcome: Outcome) -> None:
        point, trial = self._folder.points[outcome.point], outcome.trial
        self._done += 1
        self._work_s += 0 if point.is_live else outcome.work_s
        if not trial.valid:
            self._invalid += 1
            problems = "; ".join(trial.problems)
            say(f"{point.title}: {trial.policy}, repeat {trial.repeat}, INVALID: {problems}")
        self._lacking[point.name] -= 1
        if not self._lacking[point.name]:
            self._finish(point.name)

    def _finish(self, name: str) -> None:
        point, results = self._folder.points[name], self._folder.finish(name).results
        self._answers[name] = answer(results)[0]
        self._without_result += [f"{p} at {point.title}" for p in results.policies_without_result]

    def _show(self) -> None:
        now_s = time.monotonic()
        if now_s - self._shown_s >= (LOG_EVERY_S if self._bar.disable else TICK_S / 4):
            self._shown_s = now_s
            has_moved = self._bar.tasks[0].completed < self._done
            self._bar.update(self._row, completed=self._done, refresh=True)
            if self._bar.disable and has_moved:
                say(f"{self._counts()} ...")

    def _counts(self) -> str:
        invalid = f" ({self._invalid:,} invalid)" if self._invalid else ""
        return f"{self._done:,} of {self._total:,} trials{invalid}"
