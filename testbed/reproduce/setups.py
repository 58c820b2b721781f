"""Settings for a paper's runs, with the defaults of `run` and `simulate`."""

from typing import Any

from testbed.emulator.mtu import choose_mtu
from testbed.experiment.topologies import build_topology
from testbed.results.settings import Settings
from workloads.source import WorkloadSource


def simulated(policies: str, source: WorkloadSource, **more: Any) -> Settings:
    return Settings(mode="simulated", policies=tuple(policies.split(",")), source=source, **more)


def live(policies: str, source: WorkloadSource, **more: Any) -> Settings:
    plain = simulated(policies, source, **more)
    mtu = choose_mtu(build_topology(plain.topology, plain.workers, plain.link_rate_bps))
    return plain.model_copy(
        update={"mode": "live", "mtu": mtu, "tcp": "cubic", "datapath": "userspace", "gate": True}
        | more
    )
