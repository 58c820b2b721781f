"""Writes files as root may: whole or not at all, never through a link, owned by the sudo user."""

import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from controller.model.errors import InputError, RunError
from testbed.sudo_user import sudo_user

# Windows has no descriptors for folders, and no root to protect either.
_HAS_FOLDER_DESCRIPTORS = os.open in os.supports_dir_fd
_DRAFT = re.compile(r"\.[0-9a-f]{12}\.part")


def file_name(label: str) -> str:
    """A name that any file system takes, and that differs whenever the label does."""
    name = re.sub(r"[^a-z0-9_-]+", "_", label)[:40]
    return name if name == label else f"{name}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"


class OutputFolder:
    """It comes into being with its first file.

    Links on the way to it are the user's choice, and are followed once, now. For a folder that
    lies `within` another, that goes only as far as the other.
    """

    def __init__(self, path: Path, within: "OutputFolder | None" = None) -> None:
        self.path = path
        self._real_path: Path = (
            within._real_path / path.relative_to(within.path)
            if within
            else Path(os.path.realpath(path))
        )

    def check_writable(self) -> None:
        try:
            if link := next((path for path in self._way() if path.is_symlink()), None):
                raise InputError(f"{link} is a link, and results are never written through one")
            with tempfile.TemporaryFile(dir=self._nearest_existing()):
                pass
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there: {error.strerror}") from None

    def write(self, name: str, content: bytes) -> None:
        with self.open(name) as file:
            file.write(content)

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """`name` may have folders in it. The file replaces its namesake when the block ends."""
        target = self._real_path / PurePosixPath(name)
        try:
            with ExitStack() as stack:
                folder = None
                if _HAS_FOLDER_DESCRIPTORS:
                    folder = self._descend(target.parent, stack)
                    target = Path(target.name)
                else:
                    target.parent.mkdir(parents=True, exist_ok=True)
                yield stack.enter_context(_replacing(target, folder))
        except OSError as error:
            raise RunError(f"cannot write {self.path / name}: {error.strerror or error}") from None

    def discard_drafts(self) -> None:
        """Remove the half-written files that a kill left."""
        if _HAS_FOLDER_DESCRIPTORS:
            for _, _, names, folder in os.fwalk(self._real_path):
                for name in filter(_DRAFT.fullmatch, names):
                    with suppress(OSError):
                        os.unlink(name, dir_fd=folder)

    def _nearest_existing(self) -> Path:
        return next(path for path in self._way() if path.exists())

    def _way(self) -> list[Path]:
        return [self._real_path, *self._real_path.parents]

    def _descend(self, path: Path, stack: ExitStack) -> int:
        """Open a folder one step at a time, making what is missing and refusing links."""
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        # A folder on the way may be one that we can enter and not list.
        passing = flags | getattr(os, "O_PATH", 0)
        folder = os.open(path.anchor, passing)
        stack.callback(os.close, folder)
        for step in path.parts[1:]:
            try:
                folder = os.open(step, passing, dir_fd=folder)
                stack.callback(os.close, folder)
            except FileNotFoundError:
                # Another run may be making it too.
                with suppress(FileExistsError):
                    os.mkdir(step, dir_fd=folder)
                folder = os.open(step, flags, dir_fd=folder)
                stack.callback(os.close, folder)
                _hand_back(folder)
        return folder


def check_new(out: Path) -> OutputFolder:
    """For an `--out` that must not exist yet. Gives the folder that it is to be in."""
    folder = OutputFolder(out.parent)
    folder.check_writable()
    if os.path.lexists(out):
        raise InputError(f"{out} exists already; choose another --out")
    return folder


@contextmanager
def _replacing(target: Path, folder: int | None) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with os.fdopen(os.open(draft, flags, 0o666, dir_fd=folder), "wb") as file:
            _hand_back(file.fileno())
            yield file
        os.replace(draft, target, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _hand_back(descriptor: int) -> None:
    if owner := sudo_user():
        # Only root may give files away, and some shared folders of virtual machines have no owners.
        with suppress(PermissionError):
            os.fchown(descriptor, *owner)
