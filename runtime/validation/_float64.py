"""Running a PyTorch model in float64. This imports torch."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_CONVOLUTIONS = (torch.conv1d, torch.conv2d, torch.conv3d)
_MOST_UNFOLDED_ELEMENTS = 1 << 27


def in_float64(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor


class BoundedConvolutions(TorchFunctionMode):
    """In float64, PyTorch copies the input once for each tap. Where that would take gigabytes, this uses float32."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _CONVOLUTIONS and len(args) > 3 and args[0].dtype == torch.float64:
            x, weight, bias, stride = args[:4]
            strides = math.prod(stride) if isinstance(stride, tuple | list) else stride
            if x.numel() * math.prod(weight.shape[2:]) // strides > _MOST_UNFOLDED_ELEMENTS:
                narrow = x.float(), weight.float(), None if bias is None else bias.float()
                return func(*narrow, *args[3:], **(kwargs or {})).double()
        return func(*args, **(kwargs or {}))
