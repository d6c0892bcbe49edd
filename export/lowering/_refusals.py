"""Calls that PyTorch's exporter translates, without a word, into something else."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.errors import InputError
from blockwave.export.capture import has_dense_strides, operation_of
from blockwave.torch_internals import named_arguments, statically_known_true

aten = torch.ops.aten
# Each tensor is a stand-in that has the dtype, shape and strides.
_Arguments = dict[str, Any]


def refuse_mistranslated(node: fx.Node) -> None:
    check = REFUSALS.get(operation_of(node))
    if check is None:
        return
    arguments: Any = fx.node.map_arg(named_arguments(node), lambda source: source.meta["val"])
    if reason := check(arguments):
        raise InputError(f"it does not export {reason}")


def _strided_view(arguments: _Arguments) -> str | None:
    """Its strides count places in PyTorch's memory, and ONNX has only the elements, in order."""
    x: Tensor = arguments["self"]
    in_order = has_dense_strides(x)
    if in_order and (arguments["storage_offset"] is None or statically_known_true(x.storage_offset() == 0)):
        return None
    return "on a transposed, sliced or expanded tensor; clone that in contiguous format first"


def _mask_among_indices(arguments: _Arguments) -> str | None:
    """The exporter drops what follows a mask of several axes, and takes integers beside a mask for masks."""
    indices = [index for index in arguments["indices"] if index is not None]
    is_mask = [index.dtype in (torch.bool, torch.uint8) for index in indices]
    if any(index.dtype == torch.uint8 for index in indices):
        return "with a mask of uint8; cast the mask to bool"
    if len(indices) > 1 and any(is_mask) and not (all(is_mask) and all(index.ndim == 1 for index in indices)):
        return "with a mask beside other index tensors; index in two steps"
    return None


def _interpolation(*whole_factors: int) -> Callable[[_Arguments], str | None]:
    """Where an axis comes out at one of these multiples, some of PyTorch's kernels ignore the factor given."""

    def check(arguments: _Arguments) -> str | None:
        if arguments.get("align_corners"):
            return None
        if "scale_factors" not in arguments:
            return _ignored_scales(arguments) if "align_corners" in arguments else None
        if arguments["scale_factors"] is None:
            return None
        for size, factor in zip(arguments["input"].shape[2:], arguments["scale_factors"], strict=True):
            is_fixed = isinstance(size, int) and isinstance(factor, float)
            if is_fixed and size > 1 and factor not in whole_factors and int(size * factor) / size in whole_factors:
                return (
                    f"with scale_factor={factor} on a size of {size}, where PyTorch's own kernels disagree; give size="
                )
        return None

    return check


def _ignored_scales(arguments: _Arguments) -> str | None:
    """The overloads behind `interpolate` take both a size and factors, and the exporter reads only the size."""
    names = [name for name in ("scales", "scales_d", "scales_h", "scales_w") if name in arguments]
    for name, before, after in zip(names, arguments["self"].shape[2:], arguments["output_size"], strict=True):
        if arguments[name] is not None and not statically_known_true(before * arguments[name] == after):
            return f"with {name}={arguments[name]}; call torch.nn.functional.interpolate"
    return None


# By overload packet. Each gives the end of the sentence "it does not export ...", or None.
REFUSALS: dict[Any, Callable[[_Arguments], str | None]] = {
    aten.as_strided: _strided_view,
    aten.as_strided_scatter: _strided_view,
    aten.index: _mask_among_indices,
    **dict.fromkeys([aten.upsample_nearest1d, aten.upsample_nearest2d, aten.upsample_nearest3d], _interpolation(1, 2)),
    **dict.fromkeys([aten.upsample_linear1d, aten.upsample_bilinear2d, aten.upsample_trilinear3d], _interpolation(1)),
    aten.upsample_bicubic2d: _interpolation(1),
}
