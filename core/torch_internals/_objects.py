"""The private state of tensors, modules and streams."""

from collections.abc import Callable
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

# What a checkpoint's pickle calls to make a tensor, by name. A parameter or a subclass comes out as a plain tensor.
TENSOR_BUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": torch._utils._rebuild_tensor_v3,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda build, _, arguments, state: build(*arguments),
}


def has_forward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def storage_of(tensor: torch.Tensor) -> Any:
    """A key that a tensor shares with its views."""
    with torch._C.DisableTorchFunction():
        return StorageWeakRef(tensor.untyped_storage())


def strides_and_sizes(tensor: torch.Tensor) -> list[tuple[Any, Any]]:
    """Of each axis, read so that no mode takes it for a use of the tensor."""
    with torch._C.DisableTorchFunction():
        return list(zip(tensor.stride(), tensor.shape, strict=True)) if tensor.layout == torch.strided else []


def times_changed(tensor: torch.Tensor) -> int:
    """Counts the writes to it, and to its views."""
    with torch._C.DisableTorchFunction():
        return tensor._version


def stall_cuda_stream(cycles: int) -> None:
    torch.cuda._sleep(cycles)
