"""The predictor on a shuffle far larger than the paper's."""

from statistics import median

from controller.model.units import MIB
from testbed.report import formats
from testbed.reproduce.paper import Claim, Figure, Finding
from testbed.simulator.predictor_cost import predictor_memory_bytes, time_predictor

TASKS = 1000
TIMINGS = 5
TARGET_S = 0.05
TARGET_KEPT_SHARE = 0.05


def figure() -> Figure:
    method = (
        f"{TASKS:,} mappers report to the predictor, with no network, and as many reducers start. "
        f"The time is the median CPU time of {TIMINGS} tries, from stage_start to the prediction. "
        "The memory is what Python and NumPy hold for the job. Both are in the first table."
    )
    return Figure(["speed"], "The predictor's speed", {}, lambda _: Finding([method]), _measure)


def _measure() -> list[Claim]:
    took_s = median(time_predictor(TASKS).prediction_cpu_s for _ in range(TIMINGS))
    held_mb, kept_mb = (size / MIB for size in predictor_memory_bytes(TASKS))
    return [
        Claim(
            f"Predicting {TASKS:,} by {TASKS:,} flows",
            "",
            formats.seconds(took_s),
            f"at most {TARGET_S * 1000:g} ms",
            took_s <= TARGET_S,
        ),
        Claim(
            "Memory once that job has ended",
            "",
            f"{formats.number(kept_mb)} MB of {formats.number(held_mb)} MB",
            f"given back, to within {TARGET_KEPT_SHARE:.0%}",
            kept_mb <= TARGET_KEPT_SHARE * held_mb,
        ),
    ]
