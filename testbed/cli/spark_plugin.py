"""`flowprophet spark-plugin`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click


@click.command("spark-plugin")
@click.option(
    "--out", "jar", type=Path, metavar="FILE", default="flowprophet.jar", show_default=True
)
@click.option(
    "--spark-home",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The Spark to build against.  [default: the installed pyspark]",
)
def spark_plugin(jar: Path, spark_home: Path | None) -> None:
    """Build the Spark plugin's jar, for your own cluster. Needs a JDK."""
    from controller.model.errors import InputError
    from testbed.results.output import check_new
    from workloads.adapters.spark import install

    if jar.suffix != ".jar":
        raise InputError(f"{jar}: Spark loads only a file whose name ends in .jar")
    folder, home = check_new(jar), spark_home or install.pyspark_home()
    install.check(home)
    with TemporaryDirectory() as scratch:
        install.build_plugin(home, built := Path(scratch, jar.name))
        folder.write(jar.name, built.read_bytes())
    click.echo(
        f"Wrote {jar}. Give spark-submit:\n"
        f"  --jars {jar} --conf spark.plugins={install.PLUGIN_CLASS} \\\n"
        "  --conf spark.flowprophet.url=http://CONTROLLER:8080"
    )
