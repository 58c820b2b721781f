"""Finds the logs under a path, and the files of each."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from controller.model.errors import InputError
from workloads.adapters.spark_log.lines import BrokenLogError, Entry, Line, LineReader

_ROLLED = re.compile(r"events_(\d{1,9})_.+")
_COMPACTED = ".compact"


@dataclass(frozen=True)
class Log:
    """One application's events."""

    path: Entry
    parts: dict[int, Entry]
    """By their number in a rolling log, in order."""

    @property
    def is_compacted(self) -> bool:
        return any(part.name.endswith(_COMPACTED) for part in self.parts.values())

    def lines(self) -> Iterator[Line]:
        reader = LineReader(self.path, self.parts.values())
        for expected, number in enumerate(self.parts, min(self.parts) if self.is_compacted else 1):
            if number != expected:
                raise BrokenLogError(f"{self.path}: the file events_{expected}_* is missing")
            yield from reader.lines(self.parts[number])


def find_logs(path: Path) -> list[Log]:
    """`path` is a log, a rolling log's folder, or a folder or ZIP archive of either."""
    try:
        logs = list(_logs_under(path, levels=2))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    if not logs:
        raise InputError(f"{path}: holds no Spark event log")
    return logs


def _logs_under(path: Entry, levels: int) -> Iterator[Log]:
    if isinstance(path, Path) and _is_archive(path):
        try:
            path, levels = zipfile.Path(path), 2
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
            raise InputError(f"{path}: a truncated or damaged ZIP archive") from None
    if not path.is_dir():
        yield Log(path, {1: path})
        return
    # Hadoop's checksums and a Mac's leavings.
    entries = [entry for entry in path.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    entries.sort(key=str)
    if rolled := [(int(match[1]), e) for e in entries if (match := _ROLLED.fullmatch(e.name))]:
        yield Log(path, _in_order(rolled))
    elif levels:
        for entry in entries:
            yield from _logs_under(entry, levels - 1)


def _is_archive(path: Path) -> bool:
    """By its start, since a download that was cut short lacks the index at its end."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _in_order(rolled: list[tuple[int, Entry]]) -> dict[int, Entry]:
    """A compacted file stands for all those up to its own number."""
    compacted = [(number, part) for number, part in rolled if part.name.endswith(_COMPACTED)]
    parts = dict(sorted(compacted, key=lambda pair: pair[0])[-1:])
    covered = max(parts, default=0)
    for number, part in sorted(rolled, key=lambda pair: pair[0]):
        if number > covered and parts.setdefault(number, part) is not part:
            raise InputError(f"{part}: has the same number as {parts[number].name}; keep one")
    return parts
