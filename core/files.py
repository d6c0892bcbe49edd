"""Writes that either finish or leave the earlier files as they were, and versioned JSON."""

import fcntl
import glob
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from blockwave.errors import BlockwaveError, InputError, explained

StrPath = str | os.PathLike[str]


_STAGING_PREFIX = ".blockwave-"


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold a folder's lock, which the system frees when its holder dies. Without `wait`, a taken lock raises."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if wait:
            # Some network file systems have no locks, which must not stop a write.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """An empty folder, from which a rename can reach `folder`."""
    with ExitStack() as stack:
        with explained(f"cannot write to {folder}", BlockwaveError):
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=folder)))
            stack.enter_context(locked(scratch))
            # A subfolder, because only its owner may read a temporary folder. `remove_abandoned` looks for
            # this name, so it is made only once the lock is held.
            (scratch / "files").mkdir()
        yield scratch / "files"


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` if the block succeeds.

    Writers into one folder take turns to move their files, so each one's files stay together.
    """
    with explained(f"cannot write to {folder}", BlockwaveError):
        folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned(folder)
    with scratch_in(folder) as scratch:
        yield scratch
        with explained(f"cannot write to {folder}", BlockwaveError):
            _move_in(sorted(scratch.iterdir()), folder)


def remove_abandoned(folder: Path) -> None:
    """A writer that was killed leaves its staging folder behind, unlocked."""
    for scratch in folder.glob(f"{_STAGING_PREFIX}*/files"):
        with suppress(OSError), locked(scratch.parent, wait=False):
            shutil.rmtree(scratch.parent)


def flush_to_disk(file: Path) -> None:
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


def _move_in(files: list[Path], folder: Path) -> None:
    for file in files:
        if (folder / file.name).exists() and not (folder / file.name).is_file():
            raise InputError(f"cannot write {folder / file.name}: it is not a regular file")
        flush_to_disk(file)
    # Weights go in before the model that names them.
    waiting = sorted(files, key=lambda file: file.suffix != ".data")
    with locked(folder):
        try:
            for file in waiting:
                file.replace(folder / file.name)
        except KeyboardInterrupt:
            for file in filter(Path.exists, waiting):  # half a set would be worse than either whole one
                file.replace(folder / file.name)
            raise
        # The weights of a large ONNX file have a new name each time, and nothing needs the last ones now.
        for file in files:
            for stale in folder.glob(f"{glob.escape(file.name)}.blockwave-*.data"):
                if stale.name not in (other.name for other in files):
                    stale.unlink()


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write in place of `path`. Files written beside it move with it."""
    path = Path(path)
    with staging(path.parent) as folder, explained(f"cannot write {path}", BlockwaveError):
        yield folder / path.name


def file_digest(path: Path) -> str:
    with explained(f"cannot read {path}"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def dump_versioned(kind: str, version: int, content: Mapping[str, Any], indent: int | None = 2) -> str:
    return json.dumps({"format": kind, "version": version, **content}, indent=indent, allow_nan=False)


def parse_versioned(kind: str, newest: int, text: str | bytes) -> dict[str, Any]:
    content = json.loads(text)
    if not isinstance(content, dict) or content.get("format") != kind:
        raise ValueError(f"it is not a {kind}")
    if content["version"] > newest:
        raise ValueError(
            f"it is a {kind} of version {content['version']}, "
            f"and this blockwave reads up to version {newest}; upgrade blockwave"
        )
    return content
