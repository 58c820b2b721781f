"""Whether the emulation itself held up during a trial."""

import os
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from controller.model.errors import RunError
from testbed.emulator.network import LiveHost
from testbed.emulator.queues import dropped_packets
from testbed.emulator.vswitch import VSwitch

# Waiting a sixth of the time was seen to raise mean CCT by 15%; a thirtieth, not at all.
MOST_SWITCH_WAIT_SHARE = 0.10
MOST_BARRIER_S = 0.06
# The workers run at the lowest priority, so what other programs take, they lose.
MOST_OTHERS_SHARE = 0.25
_TCP_COUNTERS = {"TCPTimeouts": "tcp_timeouts", "RetransSegs": "tcp_retransmissions"}
_ADVICE = "stop other work, or lower --link-rate or --workers"


class HealthWatch:
    """Made as a trial starts. `cores` are those that the workers run on."""

    def __init__(self, vswitch: VSwitch, hosts: list[LiveHost], cores: set[int]) -> None:
        self._vswitch = vswitch
        self._hosts = hosts
        self._cores = cores
        self._before = self._counters()

    def readings(self, barrier_round_trips_s: list[float]) -> dict[str, float]:
        readings = {name: value - self._before[name] for name, value in self._counters().items()}
        readings["median_barrier_s"] = statistics.median(barrier_round_trips_s or [0.0])
        return readings

    def _counters(self) -> dict[str, float]:
        tcp = sum((_tcp_counters(host) for host in self._hosts), Counter())
        rows = _rows_of(self._cores)
        ours_s = _family_cpu_s() - self._vswitch.ran_outside_s(self._cores)
        # User, nice, system, and what the hypervisor stole.
        busy = sum(int(row[column]) for row in rows for column in (1, 2, 3, 8))
        ticks_per_s = os.sysconf("SC_CLK_TCK") * len(rows)
        return {
            "duration_s": time.monotonic(),
            "drops": dropped_packets() + self._vswitch.drops(),
            "other_programs_s": busy / ticks_per_s - ours_s / len(rows),
            "workers_idle_s": sum(int(row[4]) + int(row[5]) for row in rows) / ticks_per_s,
            "switch_wait_s": self._vswitch.waited_s(),
            **{ours: tcp[theirs] for theirs, ours in _TCP_COUNTERS.items()},
        }


def problems_in(readings: dict[str, float]) -> list[str]:
    """An overloaded machine causes them all, so the advice is given once, with the last."""
    causes = list(_causes_in(readings))
    return [*causes[:-1], f"{causes[-1]}; {_ADVICE}"] if causes else []


def _causes_in(readings: dict[str, float]) -> Iterator[str]:
    if readings["drops"]:
        yield f"the network dropped {readings['drops']:.0f} packets"
    if readings["tcp_timeouts"]:
        yield f"flows stalled: TCP timed out {readings['tcp_timeouts']:.0f} times"
    # A moment's wait is no share of a trial that lasts a moment.
    duration_s = max(readings["duration_s"], 2.0)
    wait_share = readings["switch_wait_s"] / duration_s
    others_share = readings["other_programs_s"] / duration_s
    if wait_share > MOST_SWITCH_WAIT_SHARE:
        yield f"the switch was short of CPU: it waited {wait_share:.0%} of the time"
    elif readings["median_barrier_s"] > MOST_BARRIER_S:
        took_ms = readings["median_barrier_s"] * 1000
        yield f"the switch was short of CPU: it took {took_ms:.0f} ms to answer"
    if others_share > MOST_OTHERS_SHARE:
        takers = "the hypervisor or other programs"
        yield f"the workers were short of CPU: {takers} took {others_share:.0%}"


def _rows_of(cores: set[int]) -> list[list[str]]:
    names = {f"cpu{core}" for core in cores}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return [row for row in rows if row[0] in names]


def _family_cpu_s() -> float:
    """Of this process and its descendants, living or ended.

    The lab is PID 1, so a daemon or an orphan stays among them. A visitor's shell is not one.
    """
    lab, spent_s = psutil.Process(), 0.0
    for process in lab, *lab.children(recursive=True):
        with suppress(psutil.Error):
            times = process.cpu_times()
            spent_s += times.user + times.system + times.children_user + times.children_system
    return spent_s


def _tcp_counters(host: LiveHost) -> Counter[str]:
    counters: Counter[str] = Counter()
    for name in "snmp", "netstat":
        try:
            text = Path(f"/proc/{host.pid}/net/{name}").read_text()
        except OSError:
            raise RunError(f"the shell that Mininet runs as host {host.name} has died") from None
        # Each line of names is followed by a line of values.
        lines = [line.split() for line in text.splitlines()]
        for names, values in zip(lines[::2], lines[1::2], strict=True):
            if names[0].startswith("Tcp"):
                counters.update(dict(zip(names[1:], map(int, values[1:]), strict=True)))
    return counters
