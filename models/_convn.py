"""True convolution of two tensors of any rank."""

from collections.abc import Sequence
from typing import Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from blockwave.errors import InputError
from blockwave.models.functional import AxisRoles, from_parts, is_one, parts_fft_conv, require, to_parts
from blockwave.ops import conv_output_sizes

Mode = Literal["full", "same", "valid"]


def convn(
    input: Tensor | ArrayLike, kernel: Tensor | ArrayLike, mode: Mode = "full", axes: int | Sequence[int] | None = None
) -> Tensor:
    """Convolve by FFT, flipping the kernel. Either operand may be real or complex.

    Args:
        input: The signal. The operand of lower rank gains leading axes of size 1.
        kernel: The filter.
        mode: "full" keeps the whole result. "same" keeps its centre, at the input's size. "valid" keeps what needs
            no padding, and requires one operand to be the larger on every convolved axis.
        axes: The axes to convolve, by default all. The others broadcast.

    Returns:
        The convolution, in the operands' common dtype. Integers give PyTorch's default floating-point dtype.

    Raises:
        InputError: If `mode` or `axes` is not valid, a convolved axis is empty, or the shapes do not fit.
    """
    if mode not in ("full", "same", "valid"):
        raise InputError(f"mode is {mode!r}, but must be 'full', 'same' or 'valid'")
    x, w = _as_parts(input, kernel)
    shapes = x.shape[:-1], w.shape[:-1]
    convolved = _normalize_axes(axes, x.ndim - 1)

    def problem(rule: str) -> str:
        return f"cannot convolve shapes {tuple(shapes[0])} and {tuple(shapes[1])} over axes {convolved}: {rule}"

    if any(size == 0 for axis in convolved for size in (x.shape[axis], w.shape[axis])):
        raise InputError(problem("a convolved axis is empty"))
    if mode == "valid" and not _covers(x, w, convolved):
        require(_covers(w, x, convolved), lambda: problem("'valid' needs one to be the larger on all of them"))
        x, w = w, x

    # Convolving with one sample is a product, so such axes broadcast and cost no transform.
    spatial = [a for a in convolved if not (is_one(w.shape[a]) or (mode == "full" and is_one(x.shape[a])))]
    roles = AxisRoles.of(x.shape[:-1], w.shape[:-1], spatial)
    for axis in roles.shared:
        require(x.shape[axis] == w.shape[axis], lambda: problem("the other axes do not broadcast"))
    taps = [w.shape[axis] for axis in spatial] or [1]
    starts = [{"full": k - 1, "same": k // 2, "valid": 0}[mode] for k in taps]
    ends = [{"full": k - 1, "same": (k - 1) // 2, "valid": 0}[mode] for k in taps]
    weight = roles.as_weight(w).flip(list(range(2, 2 + len(taps))))
    return from_parts(roles.convolve(_conv_of_parts, x, weight, w.shape, starts + ends))


def _conv_of_parts(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    if weight.shape[0] != 0:
        return parts_fft_conv(x, weight, pads, group)
    # With no filters the result is empty, but must still depend on both operands, for autograd.
    sizes = conv_output_sizes(x.shape[2:-1], weight.shape[2:-1], pads)
    return (x.sum() + weight.sum()).expand(x.shape[0], 0, *sizes, max(x.shape[-1], weight.shape[-1]))


def _as_parts(input: Tensor | ArrayLike, kernel: Tensor | ArrayLike) -> tuple[Tensor, Tensor]:
    """Both operands at one rank and one real dtype, each with a last axis for its parts."""
    like = input if isinstance(input, Tensor) else kernel if isinstance(kernel, Tensor) else None
    operands = [to_parts(_as_tensor(operand, like)) for operand in (input, kernel)]
    dtype = torch.promote_types(operands[0].dtype, operands[1].dtype)
    if not dtype.is_floating_point:
        dtype = torch.get_default_dtype()
    rank = max(operands[0].ndim, operands[1].ndim)
    x, w = (operand.to(dtype)[(None,) * (rank - operand.ndim)] for operand in operands)
    return x, w


def _as_tensor(operand: Tensor | ArrayLike, like: Tensor | None) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    if like is None:
        return torch.as_tensor(operand)
    tensor = torch.as_tensor(operand, device=like.device)
    # Python's numbers are doubles, which the default dtype would round.
    if like.dtype in (torch.float64, torch.complex128):
        exact = torch.complex128 if tensor.is_complex() else torch.float64
        return torch.as_tensor(operand, dtype=exact, device=like.device)
    return tensor.to(like.dtype) if like.is_floating_point() and not tensor.is_complex() else tensor


def _normalize_axes(axes: int | Sequence[int] | None, rank: int) -> list[int]:
    given = list(range(rank)) if axes is None else [axes] if isinstance(axes, int) else list(axes)
    if not all(-rank <= axis < rank for axis in given) or len({axis % rank for axis in given}) < len(given):
        raise InputError(f"axes is {axes}, but must name distinct axes of a rank-{rank} tensor")
    return sorted(axis % rank for axis in given)


def _covers(larger: Tensor, smaller: Tensor, axes: list[int]) -> bool:
    return all(is_one(smaller.shape[axis]) or larger.shape[axis] >= smaller.shape[axis] for axis in axes)
