"""Loads a checkpoint, as people save them, without running any code in it."""

import argparse
import logging
import pickle
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from warnings import catch_warnings, filterwarnings

import safetensors.torch
import torch
from torch import Tensor, nn

from blockwave.archives import check_archive
from blockwave.errors import InputError, explained
from blockwave.export.loading._pickles import Unread, load_tensors
from blockwave.export.loading._prefixes import likely_prefixes, plain, prefixes_of
from blockwave.trees import children

_LOG = logging.getLogger("blockwave.export")
_CONTAINERS = ("state_dict", "model_state_dict", "model", "params", "params_ema")
_LISTED = 10
_PARTS_OF_OTHER_OBJECTS = {"__builtin__", "_codecs", "builtins", "collections", "copy_reg", "copyreg", "typing"}


def load_weights(model: nn.Module, path: Path, key: str | None = None) -> None:
    """Every weight of the model must be in the file, and every tensor of the file, or of one prefix, in the model."""
    wanted = _weights_in(model.state_dict(keep_vars=True))
    entries = dict(_entries(_read(path)))
    chosen, prefix = _choose_with_prefix(entries, path, key)
    stored = _weights_in(entries[chosen])
    if len(set(map(plain, stored))) < len(stored) and not stored.keys() <= wanted.keys():
        raise InputError(f"{path} holds some weights twice, with and without a prefix such as 'module.'")
    match = _best_match(model, stored, wanted, prefix, path)

    within = [name for name in entries if name not in (chosen, "") and (key is None or name.startswith(f"{key}."))]
    rivals = [f"'{name}'" for name in within if _holds_parameters_of(model, entries[name])]
    others = f"{_listing(rivals)} also {'holds' if len(rivals) == 1 else 'hold'} weights of this model"
    if match.problems:
        place = f" under '{match.prefix}'" if match.prefix else ""
        hint = f"; {others}, and --weights-key chooses" if rivals else ""
        raise InputError(f"{path}{place} does not fit the model: {'; '.join(match.problems)}{hint}")
    if rivals:
        _LOG.warning("took the weights in '%s' of %s; %s, and --weights-key chooses", chosen, path, others)
    if match.prefix or match.own_prefix:
        left_out = f", and left out {_listing(match.left_out)}" if match.left_out else ""
        _LOG.warning("took '%s*' of %s as the model's '%s*'%s", match.prefix, path, match.own_prefix, left_out)
    with explained(f"cannot load {path} into the model"):
        model.load_state_dict(match.weights, strict=False)


def _weights_in(state: Mapping[Any, Any]) -> dict[str, Any]:
    """Some libraries add the model's version and arguments to a state_dict."""
    return {str(name): value for name, value in state.items() if str(name).rpartition(".")[2] != "_metadata"}


@dataclass(frozen=True)
class _Match:
    """The file's weights under `prefix`, by the names that the model has under `own_prefix`."""

    prefix: str
    own_prefix: str
    weights: dict[str, Any]
    left_out: list[str]
    problems: list[str]


def _match(stored: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str, own_prefix: str) -> _Match:
    by_plain_name = {plain(name): name for name in wanted}
    found, left_out = {}, []
    for name, value in stored.items():
        if not plain(name).startswith(prefix):
            left_out.append(name)
        elif name in wanted and prefix == own_prefix:
            found[name] = value
        else:
            renamed = own_prefix + plain(name).removeprefix(prefix)
            found[by_plain_name.get(renamed, renamed if prefix else name)] = value
    # safetensors stores tied weights once, and old checkpoints lack a counter that inference never reads.
    loaded = {id(wanted[name]) for name in found if name in wanted}
    problems = {
        "missing": [n for n, v in wanted.items() if id(v) not in loaded and not n.endswith("num_batches_tracked")],
        "extra": [name for name in found if name not in wanted],
        "unsuitable": [f"{n} ({p})" for n, v in found.items() if n in wanted and (p := _mismatch(v, wanted[n]))],
    }
    listed = [f"{kind} {_listing(names)}" for kind, names in problems.items() if names]
    return _Match(prefix, own_prefix, found, left_out, listed)


def _best_match(
    model: nn.Module, stored: Mapping[str, Any], wanted: Mapping[str, Any], chosen_prefix: str, path: Path
) -> _Match:
    """The names as they are if they fit, or else the only prefix that holds the model, or else the nearest miss."""
    as_named = _match(stored, wanted, chosen_prefix, "")
    if not as_named.problems:
        return as_named
    names = [name for name in map(plain, stored) if name.startswith(chosen_prefix)]
    pairs = [pair for pair in likely_prefixes(names, list(map(plain, wanted))) if pair[0].startswith(chosen_prefix)]
    matches = [_match(stored, wanted, *pair) for pair in pairs]
    whole = [match for match in matches if _holds_parameters_of(model, match.weights, exact_names=True)]
    if len(whole) > 1 and all(match.prefix for match in whole):
        choices = _listing(match.prefix.removesuffix(".") for match in whole)
        raise InputError(f"{path} holds weights of this model under {choices}; choose with --weights-key")
    return as_named if len(whole) > 1 else [*whole, *matches, as_named][0]


def _read(path: Path) -> Any:
    with explained(f"cannot read {path} as a checkpoint"):
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        check_archive(path)
        try:
            with path.open("rb") as file:
                return _unpickle(file, path)
        except (EOFError, IndexError, struct.error) as error:  # from the format before PyTorch 1.6, which is no archive
            raise ValueError("it is empty or cut short") from error
        except pickle.UnpicklingError as error:
            raise ValueError("it is damaged, or was not written by torch.save") from error
        except RuntimeError as error:
            if "TorchScript" not in str(error):
                raise
            raise ValueError(
                "it is TorchScript, which holds code. If you trust it, give it as the model, "
                "or save torch.jit.load(...).state_dict()"
            ) from error


def _unpickle(file: IO[bytes], path: Path) -> Any:
    # Training scripts often save their arguments, and a Namespace is only data.
    with suppress(pickle.UnpicklingError), torch.serialization.safe_globals([argparse.Namespace]), catch_warnings():
        filterwarnings("ignore", "Detected pickle protocol|.* TorchScript archive")
        return torch.load(file, map_location="cpu", weights_only=True)
    file.seek(0)
    unread: set[str] = set()
    content = load_tensors(file, unread)
    if packages := sorted({name.partition(".")[0] for name in unread} - _PARTS_OF_OTHER_OBJECTS):
        _LOG.info("skipped the objects from %s in %s, and ran none of them", _listing(packages), path)
    return content


def _entries(content: Any, place: tuple[str, ...] = (), outer: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The content itself, named "", and each container in it by its dotted path, such as `ema.module`."""
    yield ".".join(place), content
    for key, part in (children(content) or {}).items():
        # Settings may refer to their parent.
        if children(part) is not None and not any(part is container for container in (*outer, content)):
            yield from _entries(part, (*place, str(key)), (*outer, content))


def _choose_with_prefix(entries: Mapping[str, Any], path: Path, key: str | None) -> tuple[str, str]:
    """`key` may go on into the names of the weights, as `state_dict.ema` does, and may leave out the usual entry."""
    if key is not None:
        for start in reversed(list(prefixes_of(key))):
            with suppress(InputError):
                name, prefix = _choose(entries, path, start[:-1] or None), f"{plain(key.removeprefix(start))}."
                is_entry = _holds_tensors(entries.get(key))
                if not is_entry and any(plain(str(inner)).startswith(prefix) for inner in entries[name]):
                    return name, prefix
    return _choose(entries, path, key), ""


def _holds_tensors(entry: Any) -> bool:
    parts = (part for _, container in _entries(entry) for part in (children(container) or {}).values())
    return isinstance(entry, Mapping) and any(isinstance(part, Tensor) for part in parts)


def _choose(entries: Mapping[str, Any], path: Path, key: str | None) -> str:
    """The name of the entry that `key` gives, or of the state_dict that it wraps."""
    name = key or ""
    if key is not None and not isinstance(entries.get(key), Mapping):
        top = children(entries[""]) or {}
        containers = [inner for inner in top if str(inner) in entries]
        raise InputError(f"{path} has no entry '{key}'; it has {_listing(containers or top)}")
    content, prefix = entries[name], f"{name}." if name else ""
    if isinstance(content, Unread) and not content:
        raise InputError(
            f"{path} holds a pickled {type(content).__name__}, and loading that could run any code. If you trust the "
            "file, load it with torch.load(..., weights_only=False), and save only the model's state_dict()"
        )
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}, not a state_dict")
    nested = [f"{prefix}{inner}" for inner, value in content.items() if isinstance(value, Mapping)]
    choices = [inner for inner in nested if inner.removeprefix(prefix) in _CONTAINERS]
    # `model` may be the model's settings, beside its `state_dict`.
    choices = [inner for inner in choices if _holds_tensors(entries[inner])] or choices
    if len(choices) == 1:
        return _choose(entries, path, choices[0])
    nested = [inner for inner in nested if _holds_tensors(entries[inner])] or nested
    if choices or (nested and not any(isinstance(value, Tensor) for value in content.values())):
        raise InputError(f"{path} holds {_listing(choices or nested)}; choose the weights with --weights-key")
    return name


def _holds_parameters_of(model: nn.Module, entry: Any, exact_names: bool = False) -> bool:
    """Under any prefix, and whatever else it holds: an average of weights often has a counter and no buffers."""
    if not isinstance(entry, Mapping):
        return False
    by_ending: dict[str, Any] = {}
    for name, value in () if exact_names else entry.items():
        parts = plain(str(name)).split(".")
        by_ending |= {".".join(parts[start:]): value for start in range(len(parts))}
    by_ending |= {plain(str(name)): value for name, value in entry.items()}
    wanted = dict(model.named_parameters()) or model.state_dict()
    return bool(wanted) and all(_mismatch(by_ending.get(plain(name)), value) is None for name, value in wanted.items())


def _mismatch(found: Any, wanted: Any) -> str | None:
    if unread := _unread_in(found):
        return f"a pickled {type(unread[0]).__name__}"
    if not isinstance(wanted, Tensor) or nn.parameter.is_lazy(wanted):
        return None
    if not isinstance(found, Tensor) or found.shape != wanted.shape:
        return f"{tuple(found.shape) if isinstance(found, Tensor) else type(found).__name__}, not {tuple(wanted.shape)}"
    same_kind = (found.is_complex(), found.is_floating_point()) == (wanted.is_complex(), wanted.is_floating_point())
    return None if same_kind else f"{found.dtype}, not {wanted.dtype}"


def _unread_in(value: Any) -> list[Unread]:
    if isinstance(value, Unread) or (isinstance(value, type) and issubclass(value, Unread)):
        return [value() if isinstance(value, type) else value]
    return [unread for part in (children(value) or {}).values() for unread in _unread_in(part)]


def _listing(names: Iterable[Any]) -> str:
    listed = list(map(str, names))
    return ", ".join(listed[:_LISTED]) + (f" and {len(listed) - _LISTED} more" if len(listed) > _LISTED else "")
