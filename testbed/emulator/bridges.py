"""Puts the shared queues on a user's own Open vSwitch ports, and takes them off again."""

import json
import os
import socket
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from controller.model.decision import MAX_SHARED_QUEUES, TOP_QUEUE
from controller.model.errors import InputError, RunError
from testbed.emulator.packet_sockets import open_send_socket, size_buffers
from testbed.emulator.queues import QUEUE_PACKETS, create_queues
from testbed.emulator.tools import run

# In the external_ids of what we made. On a port, its value is the earlier length of its queue.
OURS = "flowprophet"
_BUFFERS = socket.SO_SNDBUF, socket.SO_RCVBUF


def add_queues(names: Sequence[str], rate_bps: float) -> list[str]:
    """Every port is checked before any is changed. Returns the ports."""
    devices = _devices()
    ports = [port for port in _ports_of(names) if port in devices]
    if not ports:
        raise InputError(f"no port of {' or '.join(names)} is a network device")
    _check_unshaped(ports)
    _release(ports)
    devices = _devices()
    _vsctl(["set", "port", p, f"external_ids:{OURS}={devices[p].get('txqlen', 0)}"] for p in ports)
    try:
        _shape(ports, rate_bps, max(devices[port]["mtu"] for port in ports))
    except BaseException:
        remove_queues(ports)
        raise
    return ports


def remove_queues(names: Sequence[str]) -> list[str]:
    """With no names, from every port that has them. Returns the ports."""
    released = _release(_ports_of(names) if names else [row["name"] for row in _rows("port")])
    if released and _userspace_bridges() and not any(map(_is_ours, _rows("port"))):
        with socket.socket(type=socket.SOCK_DGRAM) as fresh:
            usual = (fresh.getsockopt(socket.SOL_SOCKET, o) for o in _BUFFERS)
            # The kernel doubles what it is given.
            size_buffers(_daemon_pid(), *(size // 2 for size in usual))
    return released


def _shape(ports: list[str], rate_bps: float, mtu: int) -> None:
    run("ip", "-batch", "-", lines=(f"link set {p} txqueuelen {QUEUE_PACKETS}" for p in ports))
    create_queues(dict.fromkeys(ports, rate_bps), MAX_SHARED_QUEUES, mtu)
    _vsctl([["set", "qos", ports[0], f"external_ids:{OURS}=yes"]])
    # Traffic that we leave unmarked joins the first coflows, and does not pass them with the ACKs.
    rest = f"parent 1: protocol ip prio 9 u32 match u32 0 0 flowid 1:{TOP_QUEUE + 1}"
    run("tc", "-batch", "-", lines=(f"filter add dev {port} {rest}" for port in ports))
    for bridge in _userspace_bridges():
        if port := next((port for port in _listed(bridge) if port in ports), None):
            open_send_socket(bridge, int(run("ovs-vsctl", "get", "interface", port, "ofport")))
            size_buffers(_daemon_pid())
            return


def _check_unshaped(ports: list[str]) -> None:
    rows = {row["name"]: row for row in _rows("port")}
    qdiscs = json.loads(run("tc", "-j", "qdisc", "show"))
    made = {q["dev"]: q["kind"] for q in qdiscs if q.get("root") and q["handle"] != "0:"}
    for port in ports:
        if not _is_ours(rows[port]) and (_ids(rows[port]["qos"]) or port in made):
            raise InputError(
                f"{port} is shaped already, and the queues would replace that. In Mininet, use "
                "plain links in place of TCLink: --link-rate sets their rate"
            )


def _release(ports: list[str]) -> list[str]:
    rows, devices = [r for r in _rows("port") if r["name"] in ports and _is_ours(r)], _devices()
    lengths = {row["name"]: int(dict(row["external_ids"][1])[OURS]) for row in rows}
    _vsctl(["clear", "port", port, "qos"] for port in lengths)
    restored = (f"link set {p} txqueuelen {n}" for p, n in lengths.items() if p in devices)
    run("ip", "-batch", "-", lines=restored)
    _vsctl(["remove", "port", port, "external_ids", OURS] for port in lengths)
    # These outlive their ports, so those of a network that was stopped go too.
    used = {id_ for row in _rows("port") for id_ in _ids(row["qos"])}
    for row in _rows("qos"):
        if _is_ours(row) and row["_uuid"][1] not in used:
            queues = [queue[1] for _, queue in row["queues"][1]]
            _vsctl([["destroy", "qos", row["_uuid"][1]], ["destroy", "queue", *queues]])
    return list(lengths)


def _ports_of(names: Sequence[str]) -> list[str]:
    bridges, known = ({row["name"] for row in _rows(table)} for table in ("bridge", "port"))
    if stranger := next((name for name in names if name not in known), None):
        listed = ", ".join(sorted(bridges)) or "none"
        raise InputError(f"no bridge or port is called {stranger!r}; the bridges are: {listed}")
    ports = (port for name in names for port in (_listed(name) if name in bridges else [name]))
    return list(dict.fromkeys(ports))


def _listed(bridge: str) -> list[str]:
    return run("ovs-vsctl", "list-ports", bridge).split()


def _userspace_bridges() -> list[str]:
    return [row["name"] for row in _rows("bridge") if row["datapath_type"] == "netdev"]


def _daemon_pid() -> int:
    path = Path(os.environ.get("OVS_RUNDIR", "/run/openvswitch"), "ovs-vswitchd.pid")
    try:
        return int(path.read_text())
    except OSError as error:
        raise RunError(f"{path}: {error.strerror}; start ovs-vswitchd with --pidfile") from None


def _devices() -> dict[str, dict[str, Any]]:
    return {device["ifname"]: device for device in json.loads(run("ip", "-j", "link"))}


def _rows(table: str) -> list[dict[str, Any]]:
    listed = json.loads(run("ovs-vsctl", "--format=json", "list", table))
    return [dict(zip(listed["headings"], row, strict=True)) for row in listed["data"]]


def _is_ours(row: dict[str, Any]) -> bool:
    return OURS in dict(row["external_ids"][1])


def _ids(column: list[Any]) -> list[str]:
    """OVSDB writes an optional reference as a uuid, or as an empty set."""
    return [column[1]] if column[0] == "uuid" else []


def _vsctl(commands: Iterable[list[str]]) -> None:
    if words := [word for command in commands for word in ("--", *command)]:
        run("ovs-vsctl", *words)
