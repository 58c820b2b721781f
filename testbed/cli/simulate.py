"""`flowprophet simulate`."""

from typing import TYPE_CHECKING, Any

import click

from testbed.cli.numbers import ZERO_OR_MORE, whole
from testbed.cli.options import experiment_options

if TYPE_CHECKING:
    from testbed.experiment.plan import Experiment

REPEATS = 1


@click.command()
@experiment_options(repeats=REPEATS)
@click.option(
    "--mtu",
    metavar="BYTES",
    type=whole(576, 65000),
    help="Count the headers of packets this large.  [default: the rate is all payload]",
)
@click.option(
    "--step",
    type=ZERO_OR_MORE,
    metavar="SECONDS",
    help="The longest that rates are held; 0 is exact.  [default: by the workload's time scale]",
)
def simulate(**flags: Any) -> None:
    """Compare policies in a fluid model. Needs no root."""
    from testbed.cli.console import run_simulated

    experiment = plan_simulation(flags)
    run_simulated(experiment, experiment.open_folder(flags["out"], resume=flags["resume"]))


def plan_simulation(flags: dict[str, Any]) -> "Experiment":
    """A sweep plans its points with this too."""
    from testbed.cli.planning import plan_experiment

    return plan_experiment("simulated", flags, REPEATS, step_s=flags["step"])
