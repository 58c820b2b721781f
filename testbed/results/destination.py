"""What `--out` and `--resume` mean, alike for every command that saves trials."""

import secrets
import time
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from controller.model.errors import InputError
from testbed.results.saved import RESULTS_FILE, SWEEP_FILE, files_in

RUNS_FOLDER = "runs"


class Kind(Enum):
    """Of a folder, by the files that give it away."""

    RUN = RESULTS_FILE
    SWEEP = SWEEP_FILE
    REPRODUCTION = f"{RUNS_FOLDER}/*/{RESULTS_FILE}"


def chosen_folder(out: Path | None, *, resume: bool) -> Path:
    if out is None and resume:
        raise InputError("--resume needs --out, the folder of the run to take up")
    return out or Path("results", f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


def check_destination(path: Path, kind: Kind, *, resume: bool) -> bool:
    """Refuses results that may not be added to, and says whether there are any to take up."""
    held = next((each for each in (kind, *Kind) if files_in(path, each.value)), None)
    if held is None:
        return False
    if held is kind and resume:
        return True
    way_out = "add --resume to finish it, or choose" if held is kind else "choose"
    raise InputError(
        f"{path} already holds results, of a {held.name.lower()}; {way_out} another --out"
    )


def refuse_changes(path: Path, saved: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    pairs = {key: (saved.get(key, "unset"), asked.get(key, "unset")) for key in {**saved, **asked}}
    if changes := [
        f"{key} was {was}, not {now}" for key, (was, now) in pairs.items() if was != now
    ]:
        raise InputError(f"cannot resume {path} with other settings: {'; '.join(changes)}")
