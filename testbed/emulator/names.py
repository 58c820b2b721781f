"""Finds the host that a user means, and lists the choices if there is none."""

from collections.abc import Sequence

from controller.model.errors import InputError
from controller.model.topology import Topology


def host_number(wanted: str, topology: Topology) -> int:
    """`wanted` is its name or its address."""
    for number, host in enumerate(topology.hosts):
        if wanted in (host.name, host.address):
            return number
    names = [host.name for host in topology.hosts]
    raise InputError(f"no host is called {wanted!r}; there are {abridged(names)}")


def abridged(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:3], "...", *names[-2:]])
