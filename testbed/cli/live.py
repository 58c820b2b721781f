"""A live run from start to end, as the user sees it."""

import os
import shlex
import sys
from contextlib import ExitStack
from functools import partial

from controller.listener import LOOPBACK, listen
from controller.model.errors import InputError
from controller.model.units import format_rate
from testbed.cli import console
from testbed.cli.console import say
from testbed.emulator.claim import claim_machine
from testbed.emulator.cluster import start_cluster
from testbed.emulator.requirements import check_machine, check_settings
from testbed.experiment import estimate
from testbed.experiment.keep_up import serve_submissions
from testbed.experiment.plan import Experiment
from testbed.experiment.submissions import open_desk
from testbed.experiment.trials import LiveTrials
from testbed.ports import REST_PORT
from testbed.report.formats import plural
from testbed.results.store import ResultFolder

LONG_RUN_S = 600
SHORT_RUN_S = 240


def run_live(
    experiment: Experiment,
    folder: ResultFolder,
    rest_port: int,
    openflow_port: int,
    *,
    keep_up: bool,
    shared: bool,
) -> None:
    settings, turns = experiment.settings, list(experiment.turns(folder))
    check_settings(settings, experiment.topology)
    if keep_up and experiment.predictor.name == "oracle":
        raise InputError("--predictor oracle cannot foresee what is submitted under --keep-up")
    if not (turns or keep_up):
        console.conclude(folder)
        console.require_valid_trials(folder.results)
        return
    check_machine()
    api = f"http://{LOOPBACK}:{rest_port}/api/v1"
    live = LiveTrials(experiment)
    with ExitStack() as stack:
        stack.enter_context(claim_machine(shared=shared))
        rest = stack.enter_context(listen(rest_port, "--rest-port"))
        desk = stack.enter_context(open_desk(rest_port)) if keep_up else None
        _announce(experiment, live, len(turns))
        with console.telling_how_to_resume(folder.path, folder.has_trials):
            cluster = stack.enter_context(
                start_cluster(settings, experiment.topology, rest, openflow_port, experiment.files)
            )
            folder.describe_machine(cluster.facts)
            say(f"The network passed its self-check. REST: {api}/status")
            console.run_trials(experiment, turns, folder, partial(live.run, cluster))
        if desk:
            console.conclude(folder)
            say(_things_to_try(api, rest_port, experiment.topology.hosts[0].name))
            serve_submissions(desk, cluster, experiment, folder.output)
    console.conclude(folder)
    console.require_valid_trials(folder.results)


def _announce(experiment: Experiment, live: LiveTrials, trials: int) -> None:
    settings, workload = experiment.settings, experiment.workload(0)
    total_s = estimate.run_time_s(live.span_s(), trials, experiment.topology, settings.engine)
    say(
        f"{plural(trials, 'trial')} of {plural(len(workload.jobs), 'job')} on "
        f"{settings.workers} workers with {format_rate(settings.link_rate_bps)} links: "
        f"about {estimate.in_words(total_s)}."
    )
    if total_s > LONG_RUN_S:
        scale = settings.source.scale * SHORT_RUN_S / total_s
        ways = f"--scale {scale:.1g} to shrink its sizes and times, or fewer --repeats"
        if workload.is_trace:
            ways += "; --first N, --load 0.5 and --fold also cut a trace down"
        say(f"That is long. Try {ways}. `flowprophet simulate` needs none of them.")
    and_engine = "" if settings.engine == "toy" else f" and {settings.engine.title()}"
    say(f"Starting the network{and_engine} ...")


def _things_to_try(api: str, rest_port: int, host: str) -> str:
    port = "" if rest_port == REST_PORT else f" --rest-port {rest_port}"
    program = shlex.quote(os.path.normpath(sys.argv[0]))
    return "\n".join(
        [
            "\nThe cluster is still up, until Ctrl-C. In another shell, try:",
            f"  curl {api}/status",
            f"""  curl -X PUT {api}/policy -d '{{"name": "fifo"}}'""",
            f"  {program} submit --workload terasort{port}",
            f"  curl {api}/coflows",
            f"  curl {api}/rules",
            f"  sudo {program} shell {shlex.quote(host)}{port}",
            f"  sudo {program} shell{port}    # Mininet's own prompt",
        ]
    )
