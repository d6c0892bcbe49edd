"""Between what callers hold and what a graph takes. A torch tensor is handled without importing torch."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from blockwave.errors import InputError, summarize
from blockwave.signature import TensorSpec
from blockwave.torch_calls import to_tensor

_KINDS = ("bool", "int", "float", "complex")


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def dtype_name(value: Any) -> str:
    return str(value.dtype).removeprefix("torch.") if is_torch(value) else str(value.dtype.name)


def kind_of(dtype: str) -> str:
    return next((kind for kind in _KINDS if kind in dtype), dtype)


def to_numpy(value: Any) -> np.ndarray:
    if not is_torch(value):
        return np.asarray(value)
    tensor = value.detach().cpu().resolve_conj().resolve_neg()
    if dtype_name(tensor) == "bfloat16":
        return np.asarray(tensor.float().numpy().astype(ml_dtypes.bfloat16))
    return np.asarray(tensor.numpy())


def as_input(value: Any, spec: TensorSpec) -> np.ndarray:
    """`value` in the dtype of `spec`. Rounding is allowed; any other change of a value is not."""
    try:
        array = to_numpy(value)
    except (ValueError, TypeError, RuntimeError) as error:  # a ragged list, or a sparse or meta tensor
        raise InputError(f"input '{spec.name}' is not an array: {summarize(error)}") from error
    if array.dtype != spec.dtype:
        # Python's numbers have no dtype of their own, but 8-bit pixels in place of floats are a mistake.
        _check_kind(array.dtype.name, spec, integers_are_floats=not hasattr(value, "dtype"))
        with np.errstate(over="ignore"):
            cast = array.astype(spec.dtype)
        intact = cast == array if kind_of(spec.dtype) == "int" else np.isfinite(cast) == np.isfinite(array)
        if not intact.all():
            raise InputError(f"input '{spec.name}' holds values too large for the model's {spec.dtype}")
        array = cast
    return np.require(array, requirements=["C", "A"])


def as_device_input(value: Any, spec: TensorSpec, device: Any) -> Any:
    """Like `as_input`, with no copy to the host and no wait for the device unless the dtype differs."""
    import torch

    if not is_torch(value) or value.device != device:
        return to_tensor(as_input(value, spec)).to(device)
    tensor = value.detach().resolve_conj().resolve_neg()
    if dtype_name(tensor) != spec.dtype:
        _check_kind(dtype_name(tensor), spec, integers_are_floats=False)
        cast = tensor.to(getattr(torch, spec.dtype))
        if not (cast == tensor if kind_of(spec.dtype) == "int" else cast.isfinite() == tensor.isfinite()).all():
            raise InputError(f"input '{spec.name}' holds values too large for the model's {spec.dtype}")
        tensor = cast
    return tensor.contiguous()


def _check_kind(found: str, spec: TensorSpec, integers_are_floats: bool) -> None:
    kind, wanted = kind_of(found), kind_of(spec.dtype)
    if integers_are_floats and kind == "int" and wanted != "int":
        kind = "float"
    if kind != wanted and (kind, wanted) != ("float", "complex"):
        raise InputError(f"input '{spec.name}' is {found}, but the model takes {spec.dtype}")


def to_pairs(value: Any) -> Any:
    """A contiguous complex tensor as the graph takes it, with a last axis of 2."""
    if is_torch(value):
        return sys.modules["torch"].view_as_real(value)
    return value[..., None].view(np.float32)


def from_pairs(value: Any) -> Any:
    return sys.modules["torch"].view_as_complex(value) if is_torch(value) else value.view(np.complex64)[..., 0]


def is_inexact(array: np.ndarray) -> bool:
    return kind_of(array.dtype.name) in ("float", "complex")
