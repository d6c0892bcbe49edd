"""Makes the trace record what `squeeze` depends on."""

from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from blockwave.torch_internals import has_free_unbacked_symbols, tree_leaves

_SQUEEZES = ("squeeze", "squeeze_", "squeeze_copy")


class SqueezeMode(TorchFunctionMode):
    """PyTorch assumes that a dynamic axis is not squeezed away, and records no guard. This asks, as a model would."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # An ATen overload's name is like "squeeze.dim".
        if getattr(func, "__name__", "").partition(".")[0] in _SQUEEZES:
            operands = tree_leaves((args, kwargs))
            tensor = next(operand for operand in operands if isinstance(operand, Tensor))
            axes = [operand for operand in operands if isinstance(operand, int)] or range(tensor.ndim)
            for axis in axes:
                if -tensor.ndim <= axis < tensor.ndim and not has_free_unbacked_symbols(tensor.shape[axis]):
                    bool(tensor.shape[axis] == 1)
        return func(*args, **kwargs)
