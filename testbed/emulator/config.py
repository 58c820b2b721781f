"""What the lab is to build, and what passes between it and the command that started it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

import networkx as nx

from controller.control.record import Record
from controller.model.fabric import Fabric
from controller.model.ids import JobKey
from controller.model.textfile import Files
from controller.model.topology import Host, Link, Topology
from controller.prophet.predictor import PROPHET, Predictor
from testbed.results.settings import Settings
from workloads.engine.job import Workload

MASTER = Host("master", "10.255.255.254")
# For a real engine, on each host's own loopback.
REST_PORT = 15080
# One thread of the switch carries every packet, and at twice this it is at its limit.
PASSES_PER_S = 10000
# Every queue is owed a packet a second, which must be a small part of the link.
LEAST_PACKETS_PER_S = 20
LEAST_MTU, MOST_MTU = 1500, 60000
# Linux may take a second to report a change of link, at which the switch reconfigures itself.
RECONFIGURING_S = 1.5


def switched_bps(topology: Topology) -> float:
    """The most that the switch daemon can be asked to carry, counting a packet at every pass.

    It sees each packet twice at its first switch, for the hairpin, and again after each trunk.
    """
    hosts_bps = sum(link.rate_bps for link in topology.host_links)
    graph = nx.Graph([(link.a, link.b) for link in topology.trunks])
    graph.add_node(first := topology.host_links[0].b)
    hops = max(nx.single_source_shortest_path_length(graph, first).values())
    trunks_bps = sum(2 * link.rate_bps for link in topology.trunks)
    return 2 * hosts_bps + min(trunks_bps, hops * hosts_bps)


def choose_mtu(topology: Topology) -> int:
    """Large enough for the switch to keep up, and no larger: 18,000 for 36 links of 20 Mbit/s."""
    as_if_36_bps = 2 * 36 * median(link.rate_bps for link in topology.host_links)
    needed = max(switched_bps(topology), as_if_36_bps) / 8 / PASSES_PER_S
    slowest_allows = min(link.rate_bps for link in topology.links) // (8 * LEAST_PACKETS_PER_S)
    return round(max(min(needed, slowest_allows, MOST_MTU), LEAST_MTU))


@dataclass(frozen=True)
class LabConfig:
    settings: Settings
    topology: Topology
    openflow_port: int
    switch_core: int | None
    files: Files = field(default_factory=dict)
    """The run's copies of its input files, which stand in for the disk."""

    def fabric(self) -> Fabric:
        """The workers' network, with the master's host added last, and linked as worker 1 is."""
        hosts, switches = self.topology.hosts, self.topology.switches
        master = MASTER
        while master.name in {*switches, *(host.name for host in hosts)}:
            master = Host(f"{master.name}'", master.address)
        beside = self.topology.host_links[1]
        links = (*self.topology.links, Link(master.name, beside.b, beside.rate_bps))
        topology = Topology((*hosts, master), switches, links)
        return Fabric(
            topology, payload_share=self.settings.payload_share, routing=self.settings.routing
        )


@dataclass(frozen=True)
class TrialOrder:
    workload: Workload
    policy: int | None
    """Its place in the settings. With None, the controller goes on as it is."""
    settings: Settings
    """Of the trial's own run, which may be one of several on this cluster."""
    predictor: Predictor = PROPHET


@dataclass(frozen=True)
class Begin:
    """A trial, as the controller hears of it."""

    policy: int | str | None
    """Its place in the settings; or, for a cluster left up, a label or whichever is in force."""
    jobs: list[JobKey]
    predictor: Predictor

    @property
    def is_compared(self) -> bool:
        return isinstance(self.policy, int)


Request = Begin | Literal["await switches", "check", "rewrite classes", "give record", "end"]
"""What a controller that serves can be asked."""


@dataclass(frozen=True)
class Serve:
    """What a controller that has loaded waits for."""

    host_pids: Sequence[int]
    last_trial: Begin | None
    record: Record | None
    """Of that trial, if it is still running."""


@dataclass(frozen=True)
class Ready:
    facts: dict[str, object]


@dataclass(frozen=True)
class Started:
    policy: str


@dataclass(frozen=True)
class JobsDone:
    count: int


@dataclass(frozen=True)
class Failed:
    cause: str
