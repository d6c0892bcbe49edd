"""Casts a model and its inputs to the precision of an export."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True)
class CastModel:
    """A copy of a model with its tensors cast, and the way back from each of those to the tensor that it came from."""

    model: nn.Module
    _sources: Mapping[int, Tensor]

    @classmethod
    def of(cls, model: nn.Module, dtype: torch.dtype | None) -> Self:
        """Plain attributes are cast too. With no `dtype`, this is the model itself."""
        if dtype is None:
            return cls(model, {})
        attributes = [leaf for module in model.modules() for _, leaf in leaves(vars(module))]
        copies, sources = {}, {}
        for tensor in (leaf for leaf in [*weights_of(model), *attributes] if isinstance(leaf, Tensor)):
            if id(tensor) not in copies:
                cast = cast_tensor(tensor.detach(), dtype)
                copies[id(tensor)] = nn.Parameter(cast, False) if isinstance(tensor, nn.Parameter) else cast
                sources[cast.data_ptr()] = tensor.detach()
        return cls(copy.deepcopy(model, copies), sources)

    def before_cast(self, tensor: Tensor) -> Tensor:
        """The same values in single precision, without the rounding of the cast."""
        source = self._sources.get(tensor.data_ptr(), tensor)
        return cast_tensor(source if source.shape == tensor.shape else tensor, torch.float32)
