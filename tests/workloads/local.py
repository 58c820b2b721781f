"""Runs a job in this process with no network, to try out a program."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workloads.engine.job import Block, Job, Output, Stage


@dataclass(frozen=True)
class Fetch:
    parent: str
    producer: int
    stage: str
    task: int
    block: Block


def run_locally(
    job: Job, carry: Callable[[Fetch], Block] = lambda fetch: fetch.block
) -> dict[str, list[object]]:
    """Return the results for `Program.check`. `carry` stands for the network."""
    outputs: dict[str, list[Output]] = {}
    for stage in job.stages:
        so_far = (output for tasks in outputs.values() for output in tasks)
        if stage.spawned and not any(stage.name in output.spawns for output in so_far):
            continue
        outputs[stage.name] = []
        for task in range(stage.tasks):
            inputs: dict[str, list[bytes]] = {parent: [] for parent in stage.parents}
            for fetch in _fetches(stage, task, outputs):
                block = carry(fetch)
                if job.program.reads_records:
                    inputs[fetch.parent].append(bytes(block))
            outputs[stage.name].append(job.program.run(stage.name, task, inputs))
    return {name: [output.result for output in tasks] for name, tasks in outputs.items()}


def _fetches(stage: Stage, task: int, outputs: dict[str, list[Output]]) -> Iterator[Fetch]:
    for parent, kind in stage.parents.items():
        for producer in [task] if kind == "channel" else range(len(outputs[parent])):
            block = outputs[parent][producer].blocks[stage.name][task if kind == "shuffle" else 0]
            yield Fetch(parent, producer, stage.name, task, block)
