"""Where a benchmark's job runs."""

from dataclasses import dataclass

from workloads.engine.job import Stage
from workloads.setting import Setting


@dataclass(frozen=True)
class Layout:
    input_hosts: tuple[int, ...]
    """Where each piece of the input lives."""
    reducers: int
    workers: tuple[int, ...] | None = None
    """Where the engine may place the reducers."""
    compute_s: float = 0.0
    """Declared by each task."""

    @classmethod
    def spread(
        cls, setting: Setting, mappers: int | None, reducers: int | None, compute_s: float
    ) -> "Layout":
        hosts = tuple(task % setting.workers for task in range(mappers or setting.workers))
        return cls(hosts, reducers or setting.workers, compute_s=compute_s * setting.scale)

    def map_reduce(self) -> tuple[Stage, Stage]:
        return (
            Stage("map", len(self.input_hosts), hosts=self.input_hosts, compute_s=self.compute_s),
            Stage("reduce", self.reducers, {"map": "shuffle"}, compute_s=self.compute_s),
        )
