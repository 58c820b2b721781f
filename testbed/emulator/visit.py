"""The way into a running lab, for the user's own commands."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from controller.model.errors import RunError
from testbed.emulator.floor_plan import FloorPlan
from testbed.emulator.names import host_number
from testbed.emulator.tools import OVS_ENVIRONMENT

_PROMPT = "from testbed.emulator.prompt import main; main()"


def visit(run_pid: int, host: str | None, command: Sequence[str]) -> NoReturn:
    """Become `command` on a host, or with no host, Mininet's prompt."""
    lab, plan = _lab_of(run_pid)
    network, environment = lab / "ns/net", os.environ | OVS_ENVIRONMENT
    if host is None:
        command = [sys.executable, "-I", "-c", _PROMPT]
    else:
        network = lab / f"root/proc/{plan.pids[host_number(host, plan.topology)]}/ns/net"
        environment["PS1"] = host.replace("$", "").replace("`", "").replace("\\", "") + ":\\w# "
    # In the lab's PID namespace, whatever the user leaves running ends with the cluster.
    enter = ["nsenter", f"--net={network}", f"--mount={lab}/ns/mnt"]
    enter += [f"--pid={lab}/ns/pid_for_children", "env", f"--chdir={Path.cwd()}", "--"]
    os.execvpe(enter[0], [*enter, *(command or ["bash", "--norc"])], environment)


def _lab_of(run_pid: int) -> tuple[Path, FloorPlan]:
    with suppress(psutil.Error):
        for child in psutil.Process(run_pid).children():
            process = Path(f"/proc/{child.pid}")
            with suppress(OSError):
                return process, FloorPlan.load(process / "root")
    raise RunError("the cluster's network is not up yet; try again in a moment")
