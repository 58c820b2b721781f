"""The tasks that a sweep still needs, in order, and about how long they will take."""

import itertools
import random
from collections.abc import Sequence
from operator import attrgetter
from statistics import fmean

from testbed.experiment.estimate import run_time_s
from testbed.experiment.trials import LiveTrials
from testbed.sweep.folder import SweepFolder
from testbed.sweep.work import Outcome, Point, Pool, Task

SAMPLE_TASKS = 12


class Schedule:
    """Simulated trials go first, so that none runs beside a live one.

    A sample of them, from all over the grid, leads the way and is timed for the estimate.
    """

    def __init__(self, folder: SweepFolder, pool: Pool) -> None:
        self._pool = pool
        self.simulated: list[Task] = []
        self.live: list[Task] = []
        for point in folder.points.values():
            (self.live if point.is_live else self.simulated).extend(self._tasks(folder, point))
        if not pool.keeps_pairs_together:
            self.live = _singly(self.live)
            # The trials of a repeat share the making of its workload, unless that idles cores.
            if len(self.simulated) < 2 * pool.width(live=False):
                self.simulated = _singly(self.simulated)
        count = len(self.simulated)
        chosen = set(random.Random(0).sample(range(count), min(SAMPLE_TASKS, count)))
        self.simulated = [
            self.simulated[n] for n in sorted(range(count), key=lambda n: n not in chosen)
        ]
        self.sample = self.simulated[: len(chosen)]
        self._untimed = {
            (task.point.name, task.point.labels[turn.policy], turn.repeat)
            for task in self.sample
            for turn in task.turns
        }
        self._times_s: list[float] = []

    def note(self, outcome: Outcome) -> None:
        key = outcome.point, outcome.trial.policy, outcome.trial.repeat
        if key in self._untimed:
            self._untimed.remove(key)
            self._times_s.append(outcome.work_s)

    @property
    def is_timed(self) -> bool:
        return not self._untimed

    def simulated_time_s(self, waited_s: float) -> float:
        """Until any of the sample has ended, each trial is taken to need as long as was waited."""
        if not self.simulated:
            return 0.0
        width = min(self._pool.width(live=False), len(self.simulated))
        return fmean(self._times_s or [waited_s]) * trials_in(self.simulated) / width

    def live_time_s(self) -> float:
        total_s = 0.0
        for _, group in itertools.groupby(self.live, lambda task: task.point.name):
            tasks = list(group)
            experiment = tasks[0].point.experiment()
            span_s = LiveTrials(experiment).span_s()
            # A machine that is shared starts a network for each task.
            networks = [[task] for task in tasks] if self._pool.keeps_pairs_together else [tasks]
            topology, engine = experiment.topology, experiment.settings.engine
            total_s += sum(run_time_s(span_s, trials_in(n), topology, engine) for n in networks)
        return total_s / min(self._pool.width(live=True), len(self.live)) if self.live else 0.0

    def _tasks(self, folder: SweepFolder, point: Point) -> list[Task]:
        turns = folder.lacking(point, on_any_machine=self._pool.keeps_pairs_together)
        return [Task(point, (*pair,)) for _, pair in itertools.groupby(turns, attrgetter("repeat"))]


def _singly(tasks: Sequence[Task]) -> list[Task]:
    return [Task(task.point, (turn,)) for task in tasks for turn in task.turns]


def trials_in(tasks: Sequence[Task]) -> int:
    return sum(len(task.turns) for task in tasks)
