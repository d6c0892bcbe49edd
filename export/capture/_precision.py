"""The floating-point type of an export."""

import copy

import torch
from torch import Tensor, nn

from blockwave.errors import InputError
from blockwave.torch_calls import weights_of
from blockwave.trees import leaves

_DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}


def parse_dtype(dtype: torch.dtype | str | None) -> torch.dtype | None:
    if dtype is None:
        return None
    if (name := str(dtype).removeprefix("torch.")) not in _DTYPES:
        raise InputError(f"dtype is {dtype}, but must be float32, float16 or bfloat16")
    return _DTYPES[name]


def cast_tensor(tensor: Tensor, dtype: torch.dtype | None) -> Tensor:
    """Complex values keep at least single precision, the least that PyTorch computes them in."""
    if dtype is None or not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    return tensor.to(torch.promote_types(dtype, torch.float32).to_complex() if tensor.is_complex() else dtype)


def cast_model(model: nn.Module, dtype: torch.dtype | None) -> nn.Module:
    """A copy with its tensors cast, plain attributes included."""
    if dtype is None:
        return model
    attributes = [leaf for module in model.modules() for _, leaf in leaves(vars(module))]
    replacements = {}
    for tensor in (leaf for leaf in [*weights_of(model), *attributes] if isinstance(leaf, Tensor)):
        cast = cast_tensor(tensor.detach(), dtype)
        replacements[id(tensor)] = nn.Parameter(cast, False) if isinstance(tensor, nn.Parameter) else cast
    for name, weight in model.named_parameters():
        if replacements[id(weight)].isinf().sum() > weight.isinf().sum():
            raise InputError(f"'{name}' holds values too large for {str(dtype).removeprefix('torch.')}")
    return copy.deepcopy(model, replacements)
