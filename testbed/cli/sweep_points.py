"""From a sweep file to checked points, through the very flags that `run` and `simulate` have."""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from controller.model.errors import InputError
from controller.model.textfile import pinned
from testbed.cli.run import plan_run, run
from testbed.cli.simulate import plan_simulation, simulate
from testbed.emulator.requirements import check_settings
from testbed.experiment.plan import Experiment
from testbed.sweep.grid import CASES, Combination, Grid, Value
from testbed.sweep.work import Point

MAX_TRIALS = 1_000_000
MODE, DEFAULT_MODE = "mode", "simulated"
_COMMANDS: dict[str, tuple[click.Command, Callable[[dict[str, Any]], Experiment]]] = {
    "simulated": (simulate, plan_simulation),
    "live": (run, plan_run),
}
# These say where and how a command runs, and not what it measures.
_NOT_SETTINGS = {"out", "resume", "keep-up", "share-machine", "rest-port", "openflow-port"}


def plan_points(grid: Grid) -> list[Point]:
    combinations = _for_their_modes(grid)
    points: dict[str, Point] = {}
    trials = 0
    # Each file is read once, so that all points have the same.
    with _standing_in(grid.path.parent), pinned({}):
        for number, combination in enumerate(combinations, 1):
            title = ", ".join(value.title for value in combination.values() if value.title)
            name = _folder_name(number, len(combinations), title)
            point = Point.of(name, title or name, _plan(grid, combination, title))
            if (twin := points.setdefault(point.settings.model_dump_json(), point)) is not point:
                raise InputError(
                    f"{grid.path}: points {twin.name} and {point.name} have the same settings"
                )
            trials += point.settings.repeats * len(point.labels)
            if trials > MAX_TRIALS:
                raise InputError(f"{grid.path}: more than the limit of {MAX_TRIALS:,} trials")
    return list(points.values())


def _options(mode: str) -> dict[str, click.Option]:
    return {
        flag.removeprefix("--"): option
        for option in _COMMANDS[mode][0].params
        if isinstance(option, click.Option)
        for flag in option.opts
        if flag.removeprefix("--") not in _NOT_SETTINGS
    }


def _mode(grid: Grid, combination: Combination) -> str:
    if not (value := combination.get(MODE)) or value.text is None:
        return DEFAULT_MODE
    if value.text not in _COMMANDS:
        raise grid.document.fault(value.place, f"mode is simulated or live, not {value.text!r}")
    return value.text


def _for_their_modes(grid: Grid) -> list[Combination]:
    """In a grid of both modes, a flag that only one has leaves the other's points as they are."""
    keys = {mode: {MODE, *_options(mode)} for mode in _COMMANDS}
    combinations = list(grid.combinations())
    in_use = set().union(*(keys[_mode(grid, each)] for each in combinations))
    distinct: dict[tuple[Value, ...], Combination] = {}
    for combination in combinations:
        for key, value in combination.items():
            if key not in in_use:
                raise grid.document.fault(value.place, _why_unknown(key, in_use))
        own = {k: value for k, value in combination.items() if k in keys[_mode(grid, combination)]}
        distinct[tuple(own.values())] = own
    return list(distinct.values())


def _why_unknown(key: str, known: set[str]) -> str:
    if key in _NOT_SETTINGS:
        return f"{key} is no setting of an experiment, so it cannot be in a sweep file"
    if modes := [mode for mode in _COMMANDS if key in _options(mode)]:
        return f"{key} needs `mode: {modes[0]}`"
    if near := difflib.get_close_matches(key, [*known, CASES], n=1):
        return f"unknown key {key!r}; did you mean {near[0]}?"
    return f"unknown key {key!r}; the keys are {', '.join(sorted(known))}"


def _plan(grid: Grid, combination: Combination, title: str) -> Experiment:
    mode = _mode(grid, combination)
    (command, plan), options = _COMMANDS[mode], _options(mode)
    given = {
        key: value.text
        for key, value in combination.items()
        if key != MODE and value.text is not None
    }
    try:
        words = [word for key, text in given.items() for word in _words(key, options[key], text)]
        with command.make_context(command.name, words) as context:
            experiment = plan(context.params)
        if mode == "live":
            check_settings(experiment.settings, experiment.topology)
    except (click.ClickException, InputError) as error:
        cause = error.format_message() if isinstance(error, click.ClickException) else str(error)
        key = _key_in(cause, given)
        if key and re.match(r"[\w-]+=", given[key]):
            cause += "; in a [list], put quotes around a value that has commas"
        if "No such file" in cause:
            cause += "; paths count from the sweep file's folder"
        cause = f"at {title}: {cause}" if title else cause
        if key:
            raise grid.document.fault(combination[key].place, cause) from None
        raise InputError(f"{grid.path}: {cause}") from None
    return experiment


def _words(key: str, option: click.Option, text: str) -> list[str]:
    # A script may write 4 queues as 4.0.
    if isinstance(option.type, click.Choice):
        with suppress(ValueError):
            text = str(float(text)).removesuffix(".0")
    if not option.is_flag:
        return [f"--{key}={text}"]
    return [f"--{key}"] if click.BOOL.convert(text, option, None) else option.secondary_opts[:1]


def _key_in(cause: str, given: dict[str, str]) -> str | None:
    """The key that an error is about: the first whose flag it names, or else whose value."""
    for flag in re.findall(r"--([\w-]+)", cause):
        if flag in given:
            return str(flag)
    words = re.findall(r"[^\s'\":;,]+", cause)
    parts = {
        os.path.normpath(part.strip()): key
        for key, text in given.items()
        for part in re.split("[,:]", text)
        if re.search("[a-zA-Z]", part)
    }
    return next((parts[word] for word in words if word in parts), None)


def _folder_name(number: int, points: int, title: str) -> str:
    words = re.sub(r"[^a-z0-9.]+", "-", title.lower())[:60]
    return f"{number:0{len(str(points))}}-{words}".strip("-.")


@contextmanager
def _standing_in(folder: Path) -> Iterator[None]:
    here = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(here)
