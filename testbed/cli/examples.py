"""`flowprophet examples`: the files that the docs use, for those who have no checkout."""

from pathlib import Path

import click

# In a checkout it is a link to the top folder, which is how a wheel comes to hold them.
_EXAMPLES = Path(__file__).parents[1] / "examples"


@click.command()
@click.option("--out", type=Path, metavar="DIR", default="examples", show_default=True)
def examples(out: Path) -> None:
    """Copy the example files into a new folder."""
    from controller.model.errors import RunError
    from testbed.results.output import OutputFolder, check_new

    if not _EXAMPLES.is_dir():
        raise RunError("this copy was built from a checkout without links, and has no examples")
    check_new(out)
    folder = OutputFolder(out)
    for path in sorted(_EXAMPLES.rglob("*")):
        name = path.relative_to(_EXAMPLES)
        if path.is_file() and "__pycache__" not in name.parts:
            folder.write(name.as_posix(), path.read_bytes())
            click.echo(out / name)
