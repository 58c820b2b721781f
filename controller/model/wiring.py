"""How a topology is plugged into switch ports, for the emulator and the controller to agree on."""

from collections.abc import Container, Iterator
from itertools import count
from typing import NamedTuple

from controller.model.errors import InputError
from controller.model.topology import Topology

# A host's traffic leaves its switch and comes back through a hairpin, which is its shaped uplink.
# A queue in the host itself would come before the rule that marks the packet.
HAIRPIN_OUT = 10000
HAIRPIN_IN = 20000


class Port(NamedTuple):
    datapath_id: int
    number: int

    @property
    def device(self) -> str:
        return f"{bridge_name(self.datapath_id)}-eth{self.number}"

    @property
    def hairpin_out(self) -> "Port":
        return Port(self.datapath_id, HAIRPIN_OUT + self.number)

    @property
    def hairpin_in(self) -> "Port":
        return Port(self.datapath_id, HAIRPIN_IN + self.number)


def bridge_name(datapath_id: int) -> str:
    return f"s{datapath_id}"


def parse_datapath_id(text: str) -> int:
    # Sixteen digits are hexadecimal, as Open vSwitch and Ryu print them.
    is_hex = len(text) == 16 or text[:2].lower() == "0x"
    try:
        return int(text, 16 if is_hex else 10)
    except ValueError:
        ways = "in decimal, with 0x, or as 16 hex digits"
        raise InputError(f"write the datapath id {text!r} {ways}") from None


class Wiring:
    """Where the topology gives no numbers, switches and ports take the lowest free, in order."""

    def __init__(self, topology: Topology) -> None:
        given_ids = dict(topology.datapath_ids)
        free_ids = _numbers_but(set(given_ids.values()))
        self.datapath_ids = {s: given_ids.get(s) or next(free_ids) for s in topology.switches}
        self.ports: dict[tuple[str, str], Port] = {}
        """By a switch and its neighbour."""
        given: dict[str, dict[str, int | None]] = {switch: {} for switch in topology.switches}
        for link in topology.links:
            given.get(link.a, {})[link.b] = link.port_a
            given.get(link.b, {})[link.a] = link.port_b
        for switch, numbers in given.items():
            free = _numbers_but({number for number in numbers.values() if number})
            for neighbour, number in numbers.items():
                self.ports[switch, neighbour] = Port(
                    self.datapath_ids[switch], number or next(free)
                )

    def shaped_port(self, start: str, end: str) -> Port:
        """The port whose queues stand for the one-way link from `start` to `end`."""
        return self.ports.get((start, end)) or self.ports[end, start].hairpin_out


def _numbers_but(taken: Container[int]) -> Iterator[int]:
    return (number for number in count(1) if number not in taken)
