"""Operations whose own trace fixes a dynamic size, or limits it for no reason."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.export.capture._adaptive_pools import ADAPTIVE_POOLS
from blockwave.export.capture._dynamic_convolutions import CONVOLUTIONS
from blockwave.export.capture._size_factories import as_tensor
from blockwave.export.capture.size_code import SYMBOLIC
from blockwave.torch_internals import size_formula, size_in_example


def _repeat_interleave(input: Tensor, repeats: Any = None, dim: int | None = None, **_: Any) -> Any:
    """The exporter's translation needs a fixed count."""
    if not isinstance(repeats, torch.SymInt):
        return NotImplemented
    x, axis = (input.flatten(), 0) if dim is None else (input, dim % input.ndim)
    return x.unsqueeze(axis + 1).expand(*x.shape[: axis + 1], repeats, *x.shape[axis + 1 :]).flatten(axis, axis + 1)


def _power(power: Callable[..., Tensor], input: Any, exponent: Any, **options: Any) -> Any:
    """The exporter's translation needs a fixed exponent, or a tensor."""
    if not (isinstance(input, Tensor) and isinstance(exponent, SYMBOLIC)):
        return NotImplemented
    return power(input, as_tensor(exponent, device=input.device), **options)


def _stride(input: Tensor, dim: int | None = None) -> Any:
    """ONNX has no strides, so those of a contiguous tensor are worked out from its sizes."""
    is_dynamic = any(isinstance(size, torch.SymInt) for size in input.shape)
    if not (is_dynamic and has_dense_strides(input)):
        return NotImplemented
    strides = tuple(math.prod(input.shape[axis + 1 :]) for axis in range(input.ndim))
    return strides if dim is None else strides[dim]


def has_dense_strides(x: Tensor) -> bool:
    return all(_has_dense_stride(x, axis) for axis in range(x.ndim))


def _has_dense_stride(x: Tensor, axis: int) -> bool:
    """PyTorch writes a dynamic stride in either of two ways, which differ only for an empty tensor."""
    size, stride, *later = map(size_formula, (x.shape[axis], x.stride(axis), *x.shape[axis + 1 :]))
    return bool(size == 1 or _if_never_empty(stride - math.prod(later)).expand() == 0)


def _if_never_empty(formula: Any) -> Any:
    def is_at_least_one(part: Any) -> bool:
        return type(part).__name__ == "Max" and 1 in part.args

    return formula.replace(is_at_least_one, lambda part: part.func(*(size for size in part.args if size != 1)))


def _tensor_split(input: Tensor, *args: Any, **options: Any) -> Any:
    """The first pieces are longer by one, as many as the remainder says."""
    count = args[0] if args else options.get("sections")
    dim = args[1] if len(args) > 1 else options.get("dim", options.get("axis", 0))
    if not (isinstance(count, int) and count > 0 and isinstance(size := input.size(dim), torch.SymInt)):
        return NotImplemented
    return input.split_with_sizes([(size + count - 1 - index) // count for index in range(count)], dim)


def _whole_pool(reduce: Callable[..., Tensor], rank: int, input: Tensor, *args: Any, **options: Any) -> Any:
    """A pool's window must be fixed, but one that is given as the input's own size is a reduction."""
    given = dict(zip(("kernel_size", "stride", "padding", "other"), args, strict=False)) | options
    window = given.pop("kernel_size", None)
    window = list(window) if isinstance(window, tuple | list) else [window] * rank
    is_plain = all(given[name] == _POOL_DEFAULTS.get(name) for name in given.keys() - _NO_EFFECT_ON_ONE_WINDOW)
    if not (is_plain and len(window) == rank and any(isinstance(size, torch.SymInt) for size in window)):
        return NotImplemented
    is_whole = all(size == whole for size, whole in zip(window, input.shape[-rank:], strict=True))
    return reduce(input, list(range(-rank, 0)), keepdim=True) if is_whole else NotImplemented


def _max_pool1d(input: Tensor, *args: Any, **options: Any) -> Any:
    """PyTorch's own fixes every size, where the one of two axes does not."""
    given = dict(zip(("kernel_size", "stride", "padding", "dilation", "ceil_mode"), args, strict=False)) | options
    if (whole := _whole_pool(torch.amax, 1, input, **given)) is not NotImplemented:
        return whole
    if given.get("return_indices") or not any(isinstance(size, torch.SymInt) for size in input.shape):
        return NotImplemented
    for name, across in (("kernel_size", 1), ("stride", 1), ("padding", 0), ("dilation", 1)):
        if along := given.get(name):
            given[name] = [across, *(along if isinstance(along, tuple | list) else [along])]
    return functional.max_pool2d(input.unsqueeze(-2), **given).squeeze(-2)


def _cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Any:
    """PyTorch takes a matrix product above 25 rows. Both ways are right at any size, so the example chooses."""
    rows = [x.shape[-2] for x in (x1, x2)]
    if not compute_mode.endswith("if_necessary") or not any(isinstance(count, torch.SymInt) for count in rows):
        return NotImplemented
    are_many = any((size_in_example(count) or 0) > 25 for count in rows)
    return torch.cdist(x1, x2, p, "use_mm_for_euclid_dist" if are_many else "donot_use_mm_for_euclid_dist")


_NO_EFFECT_ON_ONE_WINDOW = {"stride", "count_include_pad"}
_POOL_DEFAULTS = {"padding": 0, "dilation": 1, "ceil_mode": False, "return_indices": False}

# Each of these gives `NotImplemented` where PyTorch's own will do.
OPERATIONS: dict[Any, Callable[..., Any]] = {
    **ADAPTIVE_POOLS,
    **CONVOLUTIONS,
    Tensor.stride: _stride,
    torch.cdist: _cdist,
    **dict.fromkeys([torch.repeat_interleave, Tensor.repeat_interleave], _repeat_interleave),
    **{power: functools.partial(_power, power) for power in (torch.pow, Tensor.pow, Tensor.pow_, Tensor.__pow__)},
    **dict.fromkeys([torch.tensor_split, Tensor.tensor_split], _tensor_split),
    **{
        getattr(functional, f"{kind}_pool{rank}d"): functools.partial(_whole_pool, reduce, rank)
        for kind, reduce in (("avg", torch.mean), ("max", torch.amax))
        for rank in (1, 2, 3)
    },
    **dict.fromkeys([functional.max_pool1d, torch.max_pool1d], _max_pool1d),
}
