"""Loads a checkpoint, as people save them, without running any code in it."""

import argparse
import logging
import pickle
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from blockwave.archives import check_archive
from blockwave.errors import InputError, explained
from blockwave.trees import children

_LOG = logging.getLogger("blockwave.export")
_CONTAINERS = ("state_dict", "model_state_dict", "model", "params", "params_ema")
# What DataParallel and torch.compile put into the names of the weights.
_WRAPPERS = ("module", "_orig_mod")
_LISTED = 10


def load_weights(model: nn.Module, path: Path, key: str | None = None) -> None:
    """Every weight of the model must be in the file, and every tensor of the file in the model."""
    wanted = model.state_dict(keep_vars=True)
    by_plain_name = {_plain(name): name for name in wanted}
    entries = dict(_entries(_read(path)))
    chosen = _choose(entries, path, key)
    stored = {str(name): value for name, value in entries[chosen].items()}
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
    within = [name for name in entries if name not in (chosen, "") and (key is None or name.startswith(f"{key}."))]
    rivals = [f"'{name}'" for name in within if _holds_parameters_of(model, entries[name])]
    others = f"{_listing(rivals)} also {'holds' if len(rivals) == 1 else 'hold'} weights of this model"
    if listed := [f"{kind} {_listing(names)}" for kind, names in problems.items() if names]:
        hint = f"; {others}, and --weights-key chooses" if rivals else ""
        raise InputError(f"{path} does not fit the model: {'; '.join(listed)}{hint}")
    if rivals:
        _LOG.warning("took the weights in '%s' of %s; %s, and --weights-key chooses", chosen, path, others)
    with explained(f"cannot load {path} into the model"):
        model.load_state_dict(found, strict=False)


def _read(path: Path) -> Any:
    with explained(f"cannot read {path} as a checkpoint"):
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        check_archive(path)
        try:
            # Training scripts often save their arguments, and a Namespace is only data.
            with torch.serialization.safe_globals([argparse.Namespace]):
                return torch.load(path, map_location="cpu", weights_only=True)
        except (EOFError, IndexError, struct.error) as error:  # from the format before PyTorch 1.6, which is no archive
            raise ValueError("it is empty or cut short") from error
        except pickle.UnpicklingError as error:
            culprit = re.search(r"GLOBAL (\w\S*\.\w+)", str(error))
            if not culprit:
                raise ValueError("it is damaged, or was not written by torch.save") from error
            raise InputError(
                f"{path} holds a pickled {culprit[1]}, and loading that could run any code. If you trust the file, "
                "load it with torch.load(..., weights_only=False), and save only the model's state_dict()"
            ) from error


def _entries(content: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The content itself, named "", and each container in it by its dotted path, such as `ema.module`."""
    yield ".".join(place), content
    for key, part in (children(content) or {}).items():
        if children(part) is not None:
            yield from _entries(part, (*place, str(key)))


def _choose(entries: Mapping[str, Any], path: Path, key: str | None) -> str:
    """The name of the entry that `key` gives, or of the state_dict that it wraps."""
    name = key or ""
    if key is not None and not isinstance(entries.get(key), Mapping):
        top = children(entries[""]) or {}
        containers = [inner for inner in top if str(inner) in entries]
        raise InputError(f"{path} has no entry '{key}'; it has {_listing(containers or top)}")
    content, prefix = entries[name], f"{name}." if name else ""
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}, not a state_dict")
    nested = [f"{prefix}{inner}" for inner, value in content.items() if isinstance(value, Mapping)]
    choices = [inner for inner in nested if inner.removeprefix(prefix) in _CONTAINERS]
    if len(choices) == 1:
        return _choose(entries, path, choices[0])
    if choices or (nested and not any(isinstance(value, Tensor) for value in content.values())):
        raise InputError(f"{path} holds {_listing(choices or nested)}; choose the weights with --weights-key")
    return name


def _holds_parameters_of(model: nn.Module, entry: Any) -> bool:
    """Under any prefix, and whatever else it holds: an average of weights often has a counter and no buffers."""
    if not isinstance(entry, Mapping):
        return False
    by_ending: dict[str, Any] = {}
    for name, value in entry.items():
        parts = _plain(str(name)).split(".")
        by_ending |= {".".join(parts[start:]): value for start in range(len(parts))}
    by_ending |= {_plain(str(name)): value for name, value in entry.items()}
    wanted = dict(model.named_parameters()) or model.state_dict()
    return bool(wanted) and all(_mismatch(by_ending.get(_plain(name)), value) is None for name, value in wanted.items())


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
