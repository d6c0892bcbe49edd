"""Checks the zip archives that checkpoints, .pt2 files and .npz files are."""

import zipfile
import zlib
from pathlib import Path

_CHUNK_BYTES = 1 << 20


def check_archive(path: Path) -> None:
    """Raises `ValueError` if it is damaged. PyTorch reads no checksum. A file that is no archive passes."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise ValueError("it is cut short or damaged; copy or download it again") from error
    with archive:
        # torch.save can be told to leave the checksums at 0.
        for member in (member for member in archive.infolist() if member.CRC):
            try:
                with archive.open(member) as content:
                    while content.read(_CHUNK_BYTES):
                        pass
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise ValueError(f"it is damaged: '{member.filename}' in it fails its checksum") from error
