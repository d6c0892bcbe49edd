"""Reads `dynamic_shapes` into one request for each axis that is to be dynamic."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, nn
from torch.export import Dim

from blockwave.errors import InputError
from blockwave.export.naming import parameter_keys
from blockwave.torch_calls import ModelCall, forward_signature
from blockwave.trees import children


class Derivation(NamedTuple):
    """An axis such as 2 * n + 1, whose root is n."""

    root: str
    factor: int
    offset: int


@dataclass(frozen=True)
class AxisRequest:
    """One axis of one input. Bounds are None unless the caller gave them.

    `label` is for messages. `named` is whether the caller chose `name`, and `optional` whether it may turn out fixed.
    """

    input: int
    axis: int
    size: int
    label: str
    name: str
    named: bool = False
    optional: bool = False
    minimum: int | None = None
    maximum: int | None = None
    derived: Derivation | None = None


def requested_axes(dynamic_shapes: Any, model: nn.Module, call: ModelCall, names: Sequence[str]) -> list[AxisRequest]:
    if hasattr(dynamic_shapes, "dynamic_shapes"):  # a ShapesCollection, or AdditionalInputs
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, call.arguments, call.keywords)
    if dynamic_shapes is None:
        return []
    per_argument = _per_argument(dynamic_shapes, model, call)
    requests = []
    for index, (path, tensor) in enumerate(zip(call.paths, call.tensors, strict=True)):
        spec = _follow(per_argument, call.by_key, path, names[index])
        for axis, dim in _per_axis(spec, tensor.ndim, names[index]).items():
            if request := _request(dim, index, names[index], axis, tensor.shape[axis]):
                requests.append(request)
    return requests


def _per_argument(spec: Any, model: nn.Module, call: ModelCall) -> dict[Any, Any]:
    """By position or keyword. Those that a starred parameter takes may have an entry each, or one for them all."""
    parameters, taken = forward_signature(model).parameters, parameter_keys(model, call)
    if isinstance(spec, tuple | list):
        is_flat = len(spec) == len(call.by_key) != len(taken)
        if not is_flat and len(spec) != len(taken):
            raise InputError(f"dynamic_shapes has {len(spec)} entries, but there are {len(taken)} arguments")
        if is_flat:
            return dict(zip(call.by_key, spec, strict=True))
        spec = dict(zip(taken, spec, strict=True))
    if not isinstance(spec, Mapping) or not set(spec) <= {*taken, *call.keywords}:
        raise InputError(f"dynamic_shapes must be a tuple, or a dict with keys among {[*{**taken, **call.keywords}]}")
    entries: dict[Any, Any] = {}
    for name, keys in taken.items():
        entry, kind = spec.get(name), parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL and isinstance(entry, tuple | list) and len(entry) == len(keys):
            entries |= dict(zip(keys, entry, strict=True))
        elif kind is inspect.Parameter.VAR_KEYWORD and isinstance(entry, Mapping) and set(entry) <= set(keys):
            entries |= entry
        else:
            entries |= dict.fromkeys(keys, entry)
    return entries | {name: spec[name] for name in call.keywords if name in spec}


def _follow(spec: Any, value: Any, path: Sequence[Any], name: str) -> Any:
    """The part of `spec` at a tensor's place. As in torch.export, a list can stand for a dataclass."""
    for key in path:
        if spec is None:
            return None
        parts = children(value) or {}
        if isinstance(spec, Mapping) and set(spec) <= set(parts):
            spec = spec.get(key)
        elif isinstance(spec, tuple | list) and len(spec) == len(parts):
            spec = spec[list(parts).index(key)]
        else:
            raise InputError(f"dynamic_shapes is not nested as the arguments are, at '{name}'")
        value = parts[key]
    return spec


def _per_axis(spec: Any, rank: int, name: str) -> dict[int, Any]:
    if spec is None:
        return {}
    if isinstance(spec, tuple | list) and len(spec) == rank:
        return dict(enumerate(spec))
    if isinstance(spec, Mapping) and all(isinstance(axis, int) and -rank <= axis < rank for axis in spec):
        return dict(sorted(((axis % rank, dim) for axis, dim in spec.items()), key=lambda pair: pair[0]))
    raise InputError(f"dynamic_shapes gives {spec!r} for '{name}', which has {rank} axes")


def _request(dim: Any, index: int, input_name: str, axis: int, size: int) -> AxisRequest | None:
    label = f"axis {axis} of '{input_name}'"
    if dim is None or dim == size or getattr(dim, "type", None) is Dim.STATIC.type:
        return None
    request = AxisRequest(index, axis, size, label, name=f"{input_name}_{axis}")
    if isinstance(dim, str):
        return replace(request, name=dim, named=True)
    if not isinstance(dim, Dim | type(Dim.AUTO)):
        raise InputError(f"dynamic_shapes gives {dim!r} for {label}, which has size {size}")
    minimum = int(dim.min) if dim.min is not None and dim.min > 1 else None
    maximum = int(dim.max) if dim.max is not None and dim.max < 2**62 else None
    if not (minimum or 1) <= size <= (maximum or size):
        raise InputError(f"{label} has size {size} in the example, which is outside its dynamic range")
    request = replace(request, minimum=minimum, maximum=maximum)
    if not isinstance(dim, Dim):
        return replace(request, optional=dim.type is Dim.AUTO.type)
    if hasattr(dim, "root"):
        return replace(request, derived=_derivation_of(dim))
    return replace(request, name=dim.__name__, named=True)


def _derivation_of(dim: Any) -> Derivation:
    at_zero, at_one = (int(dim.fn(sympy.Integer(root))) for root in (0, 1))
    return Derivation(dim.root.__name__, factor=at_one - at_zero, offset=at_zero)


def resized(examples: Sequence[Tensor], sizes: Mapping[AxisRequest, int]) -> list[Tensor]:
    """The examples, cut short or repeated."""
    tensors = list(examples)
    for request, size in sizes.items():
        tensor = tensors[request.input]
        indices = torch.arange(size, device=tensor.device) % tensor.shape[request.axis]
        tensors[request.input] = tensor.index_select(request.axis, indices)
    return tensors
