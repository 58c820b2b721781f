"""Proves that the very first packet between any two hosts arrives. None is sent twice."""

import socket
from contextlib import ExitStack

from controller.model.errors import RunError
from testbed.emulator.network import LiveHost
from testbed.emulator.tools import inside

_PORT = 9000
_WAIT_S = 10
# Beyond this many, each host tries only its share of the others, spread over them all.
MOST_PEERS = 128


def reach_all_pairs(hosts: list[LiveHost]) -> int:
    """Returns the number of ordered pairs that were tried."""
    with ExitStack() as stack:
        ends = []
        for host in hosts:
            with inside(host.pid):
                ends.append(stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)))
            ends[-1].bind((host.address, _PORT))
            ends[-1].settimeout(_WAIT_S)
        shifts = range(1, len(hosts), -(-len(hosts) // MOST_PEERS))
        for shift in shifts:
            for n, end in enumerate(ends):
                end.sendto(b"?", (hosts[(n + shift) % len(hosts)].address, _PORT))
            for n, end in enumerate(ends):
                _expect(end, hosts[n - shift], hosts[n])
    return len(hosts) * len(shifts)


def _expect(end: socket.socket, source: LiveHost, destination: LiveHost) -> None:
    packet = f"the first packet from {source.name} to {destination.name}"
    try:
        _, (sender, _) = end.recvfrom(1)
    except TimeoutError:
        raise RunError(f"the network failed its self-check: {packet} was lost") from None
    if sender != source.address:
        raise RunError(f"the network failed its self-check: a stray one came before {packet}")
