"""Opens a file from `torch.jit.save` as a model."""

import zipfile
from pathlib import Path

import torch
from torch import nn

from blockwave.archives import check_archive
from blockwave.errors import explained
from blockwave.export.diagnosis import running_user_code


def is_script(path: Path) -> bool:
    """It is named as a checkpoint is, but its archive also holds code and constants."""
    if not zipfile.is_zipfile(path):
        return False
    with explained(f"cannot read {path}"), zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def open_script(path: Path) -> nn.Module:
    with explained(f"cannot read {path}"):
        check_archive(path)
    with running_user_code(f"cannot read {path} as TorchScript"):
        model: nn.Module = torch.jit.load(path, map_location="cpu")
    return model
