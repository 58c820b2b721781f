"""`flowprophet hadoop`."""

import os
from pathlib import Path

import click

from testbed.cli.options import TOKEN_VARIABLE


@click.group(short_help="Install Hadoop, or watch a node of your own cluster.")
def hadoop() -> None:
    """Install Hadoop for `run --engine hadoop`, or watch a node of your own cluster."""


@hadoop.command()
def install() -> None:
    """Fetch Hadoop's jars from Maven Central. Needs a JDK and Maven."""
    from workloads.adapters.hadoop.install import install

    click.echo(f"Hadoop is in {install().home}.")


@hadoop.command(short_help="Send this node's events to a controller.")
@click.argument("local_dirs", metavar="LOCAL_DIR...", nargs=-1, required=True)
@click.option(
    "--host",
    metavar="ADDRESS",
    required=True,
    help="This node's, as its shuffle's packets bear it.",
)
@click.option("--controller", metavar="URL", default="http://127.0.0.1:8080", show_default=True)
def watch(local_dirs: tuple[str, ...], host: str, controller: str) -> None:
    """Tell `flowprophet controller` of this node's tasks and map output, until Ctrl-C.

    Run it on every NodeManager, with that node's yarn.nodemanager.local-dirs. A controller's token
    is taken from FLOWPROPHET_TOKEN.
    """
    from workloads.adapters.hadoop.watcher import watch

    folders = [Path(name.strip()) for listed in local_dirs for name in listed.split(",")]
    watch(folders, host, controller, os.environ.get(TOKEN_VARIABLE))
