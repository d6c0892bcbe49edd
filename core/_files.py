"""Writes that either finish or leave the earlier files as they were, and versioned JSON."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from blockwave._errors import BlockwaveError, InputError, explained

StrPath = str | os.PathLike[str]


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` if the block succeeds."""
    with explained(f"cannot write to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".blockwave-", dir=folder)
    with scratch as name:
        yield Path(name)
        files = sorted(Path(name).iterdir())
        with explained(f"cannot write to {folder}", BlockwaveError):
            for file in files:
                if (folder / file.name).is_dir():
                    raise InputError(f"cannot write {folder / file.name}: it is a folder")
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
            for file in files:
                file.replace(folder / file.name)


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write in place of `path`. Files written beside it move with it."""
    path = Path(path)
    with staging(path.parent) as folder, explained(f"cannot write {path}", BlockwaveError):
        yield folder / path.name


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
