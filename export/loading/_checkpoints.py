"""Loads a checkpoint, as people save them, without running any code in it."""

import argparse
import pickle
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from blockwave.errors import InputError, explained

_CONTAINERS = ("state_dict", "model_state_dict", "model", "params", "params_ema")
# What DataParallel and torch.compile put into the names of the weights.
_WRAPPERS = ("module", "_orig_mod")
_LISTED = 10


def load_weights(model: nn.Module, path: Path, key: str | None = None) -> None:
    """Every weight of the model must be in the file, and every tensor of the file in the model."""
    wanted = model.state_dict(keep_vars=True)
    by_plain_name = {_plain(name): name for name in wanted}
    stored = _unwrap(_read(path), path, key)
    found = {name if name in wanted else by_plain_name.get(_plain(name), name): v for name, v in stored.items()}
    if len(found) < len(stored):
        raise InputError(f"{path} holds some weights twice, with and without a prefix such as 'module.'")

    # safetensors stores tied weights once, and old checkpoints lack a counter that inference never reads.
    loaded = {id(wanted[name]) for name in found if name in wanted}
    problems = {
        "missing": [n for n, v in wanted.items() if id(v) not in loaded and not n.endswith("num_batches_tracked")],
        "extra": [name for name in found if name not in wanted],
        "unsuitable": [f"{n} ({p})" for n, v in found.items() if n in wanted and (p := _mismatch(v, wanted[n]))],
    }
    if listed := [f"{kind} {_listing(names)}" for kind, names in problems.items() if names]:
        raise InputError(f"{path} does not fit the model: {'; '.join(listed)}")
    with explained(f"cannot load {path} into the model"):
        model.load_state_dict(found, strict=False)


def _read(path: Path) -> Any:
    with explained(f"cannot read {path} as a checkpoint"):
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        try:
            # Training scripts often save their arguments, and a Namespace is only data.
            with torch.serialization.safe_globals([argparse.Namespace]):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if not (culprit := re.search(r"GLOBAL (\S+)", str(error))):
                raise ValueError("it is damaged, or was not written by torch.save") from error
            raise InputError(
                f"{path} holds a pickled {culprit[1]}, and loading that could run any code. If you trust the file, "
                "load it with torch.load(..., weights_only=False), and save only the model's state_dict()"
            ) from error


def _unwrap(content: Any, path: Path, key: str | None) -> Mapping[str, Any]:
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}, not a state_dict")
    nested = [name for name, value in content.items() if isinstance(value, Mapping)]
    if key is not None and key not in nested:
        raise InputError(f"{path} has no entry '{key}'; it has {_listing(nested or content)}")
    choices = [key] if key is not None else [name for name in nested if name in _CONTAINERS]
    if len(choices) == 1:
        return _unwrap(content[choices[0]], path, None)
    if choices or (nested and not any(isinstance(value, Tensor) for value in content.values())):
        raise InputError(f"{path} holds {_listing(choices or nested)}; choose the weights with --weights-key")
    return {str(name): value for name, value in content.items()}


def _plain(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def _mismatch(found: Any, wanted: Any) -> str | None:
    if not isinstance(wanted, Tensor) or nn.parameter.is_lazy(wanted):
        return None
    if not isinstance(found, Tensor) or found.shape != wanted.shape:
        return f"{tuple(found.shape) if isinstance(found, Tensor) else type(found).__name__}, not {tuple(wanted.shape)}"
    same_kind = (found.is_complex(), found.is_floating_point()) == (wanted.is_complex(), wanted.is_floating_point())
    return None if same_kind else f"{found.dtype}, not {wanted.dtype}"


def _listing(names: Iterable[Any]) -> str:
    listed = list(map(str, names))
    return ", ".join(listed[:_LISTED]) + (f" and {len(listed) - _LISTED} more" if len(listed) > _LISTED else "")
