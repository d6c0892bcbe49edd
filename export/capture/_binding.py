"""Hands the arguments of an intercepted call, however they are spelled, to the function that replaces it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from blockwave.models.functional import require

# PyTorch's parser takes NumPy's names too, and an ATen operator calls its input `self`.
_ALIASES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "self": "input"}
# These change no value, and an ONNX file has no place for them.
_WITHOUT_EFFECT = ("requires_grad", "pin_memory")


def call_replacement(
    name: str, replacement: Callable[..., Tensor], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Tensor:
    """The replacement has PyTorch's own parameters. An argument that it lacks is an `InputError`."""
    keywords = {_ALIASES.get(key, key): value for key, value in kwargs.items() if key not in _WITHOUT_EFFECT}
    out, layout = keywords.pop("out", None), keywords.pop("layout", None)
    require(layout in (None, torch.strided), lambda: f"{name} does not export with layout={layout}")

    signature = inspect.signature(replacement)
    unknown = [key for key in keywords if key not in signature.parameters]
    require(not unknown, lambda: f"{name} does not export with the argument {', '.join(unknown)}")
    bound = signature.bind(*args, **keywords)
    for key, value in bound.arguments.items():
        takes_tensor = "Tensor" in str(signature.parameters[key].annotation)
        bound.arguments[key] = value if takes_tensor and isinstance(value, Tensor) else _plain(value)

    result = replacement(*bound.args, **bound.kwargs)
    return result if out is None else _written_to(out, result, name)


def _plain(value: Any) -> Any:
    """Where PyTorch wants a number, it also takes a NumPy scalar or a tensor of one element."""
    if isinstance(value, tuple | list):
        return [_plain(part) for part in value]
    return value.item() if isinstance(value, np.generic | Tensor) else value


def _written_to(out: Tensor, result: Tensor, name: str) -> Tensor:
    require(out.dtype == result.dtype, lambda: f"{name} gives {result.dtype}, but its out= is {out.dtype}")
    if out.shape != result.shape:
        out.resize_(result.shape)
    return out.copy_(result)
