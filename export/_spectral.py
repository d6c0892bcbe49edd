"""While a model is captured, every call of torch.fft, stft and istft goes through one operation.

That operation puts no conditions on strides or sizes, as PyTorch's own would, and it spares the
later passes the many spellings of a transform.
"""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from blockwave.export import _short_time
from blockwave.models._checks import require

_NEEDS_ONE_DTYPE = re.compile(r"conv|linear|matmul|mm\b|einsum|_norm|prelu|attention|lstm|gru|rnn|grid_sample")
_WINDOWS = {
    torch.hann_window: (0.5, -0.5),
    torch.hamming_window: (0.54, -0.46),
    torch.blackman_window: (0.42, -0.5, 0.08),
}
_NORMS = {0.0: ("backward", "forward"), 0.5: ("ortho", "ortho"), 1.0: ("forward", "backward")}


@torch.library.custom_op("blockwave::transform", mutates_args=())
def transform_op(x: Tensor, axes: list[int], lengths: list[int], inverse: bool, half: str, power: float) -> Tensor:
    """`half` is "input" or "output" where that side is half of a real signal's spectrum, along the last of `axes`.

    The result is divided by the product of the lengths, to `power`.
    """
    names = {"": ("fftn", "ifftn"), "output": ("rfftn", "ihfftn"), "input": ("hfftn", "irfftn")}
    result: Tensor = getattr(torch.fft, names[half][inverse])(x, lengths, axes, _NORMS[power][inverse])
    return result.resolve_conj().clone(memory_format=torch.contiguous_format)


@transform_op.register_fake
def _(x: Tensor, axes: list[int], lengths: list[int], inverse: bool, half: str, power: float) -> Tensor:
    sizes = dict(zip(axes, lengths, strict=True)) | ({axes[-1]: lengths[-1] // 2 + 1} if half == "output" else {})
    dtype = x.dtype.to_real() if half == "input" else x.dtype.to_complex()
    return x.new_empty([sizes.get(axis, size) for axis, size in enumerate(x.shape)], dtype=dtype)


def _listed(value: Any) -> list[Any] | None:
    return None if value is None else list(value) if isinstance(value, Sequence) else [value]


def _transform(inverse: bool, half: str, default_axes: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    given = dict(zip(("input", "s", "dim", "norm"), args, strict=False)) | kwargs
    require(given.get("out") is None, lambda: "a transform with out= does not export; use its result")
    require(given.get("norm") in (None, "backward", "ortho", "forward"), lambda: f"norm is {given['norm']!r}")
    x, lengths = given["input"], _listed(given.get("s", given.get("n")))
    axes = _listed(given.get("dim", default_axes)) or list(range(x.ndim - len(lengths) if lengths else 0, x.ndim))
    require(all(-x.ndim <= axis < x.ndim for axis in axes), lambda: f"a transform names axes {axes} of {x.ndim}")
    axes = [axis % x.ndim for axis in axes]
    defaults = [2 * (x.shape[a] - 1) if half == "input" and a == axes[-1] else x.shape[a] for a in axes]
    lengths = [d if isinstance(n, int) and n == -1 else n for n, d in zip(lengths or defaults, defaults, strict=True)]
    for length in lengths:
        require(length >= 1, lambda: f"a transform has the lengths {lengths}")
    require(half != "output" or not x.is_complex(), lambda: "a transform of real input was given a complex tensor")
    power = next(power for power, norms in _NORMS.items() if norms[inverse] == (given.get("norm") or "backward"))
    result: Tensor = transform_op(
        _widen(x) if x.is_floating_point() or x.is_complex() else x.float(), axes, lengths, inverse, half, power
    )
    return result


def _shift(inverse: bool, input: Tensor, dim: Any = None) -> Tensor:
    for axis in range(input.ndim) if dim is None else _listed(dim) or ():
        size = input.shape[axis]
        cut = size // 2 if inverse else (size + 1) // 2
        input = torch.cat([input.narrow(axis, cut, size - cut), input.narrow(axis, 0, cut)], axis)
    return input


def _frequencies(
    half: bool, n: int, d: float = 1.0, *, dtype: torch.dtype | None = None, device: Any = None, **_: Any
) -> Tensor:
    indices = torch.arange(n // 2 + 1 if half else n, device=device)
    signed = indices if half else torch.where(indices < (n + 1) // 2, indices, indices - n)
    return signed.to(dtype or torch.get_default_dtype()) / n / d


def _window(coefficients: Sequence[float], window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """For a dynamic length, which PyTorch's own windows would fix."""
    positions = torch.arange(window_length, device=options.get("device")).to(options.get("dtype") or torch.float32)
    angles = positions * (2 * math.pi) / (window_length if periodic else window_length - 1)
    return sum((weight * torch.cos(order * angles) for order, weight in enumerate(coefficients)), angles * 0)


def _widen(value: Any) -> Any:
    is_half = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_half else value


@functools.cache
def _replacements() -> dict[Any, Callable[..., Any]]:
    kinds = {"fft": "", "rfft": "output", "hfft": "input", "ifft": "", "irfft": "input", "ihfft": "output"}
    by_name: dict[str, Callable[..., Any]] = {
        name + suffix: functools.partial(_transform, name.startswith("i"), half, default_axes)
        for name, half in kinds.items()
        for suffix, default_axes in (("", -1), ("2", (-2, -1)), ("n", None))
    }
    for variant in (False, True):
        by_name["ifftshift" if variant else "fftshift"] = functools.partial(_shift, variant)
        by_name["rfftfreq" if variant else "fftfreq"] = functools.partial(_frequencies, variant)
    aten = torch.ops.aten
    # A .pt2 file calls the ATen operators.
    table = {
        key: f
        for name, f in by_name.items()
        for key in (getattr(torch.fft, name), getattr(aten, f"fft_{name}").default)
    }
    table |= dict.fromkeys([torch.stft, Tensor.stft, aten.stft.center], _short_time.stft)
    table |= dict.fromkeys([torch.istft, Tensor.istft, aten.istft.default], _short_time.istft)
    return table | {aten.stft.default: _short_time.uncentred_stft}


class SpectralMode(TorchFunctionMode):
    """With a half `precision`, complex values and what comes of them stay in single, until they meet a layer."""

    def __init__(self, precision: torch.dtype | None) -> None:
        super().__init__()
        self._half = precision if precision in (torch.float16, torch.bfloat16) else None
        self._widened = False

    def narrowed(self, value: Any) -> Any:
        is_single = isinstance(value, Tensor) and value.dtype == torch.float32
        return value.to(self._half) if is_single and self._half and self._widened else value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        replacement, operands = _replacements().get(func), (args, kwargs or {})
        if func in _WINDOWS and 0 < len(args) <= 2 and isinstance(args[0], torch.SymInt) and args[0] > 1:
            return _window(_WINDOWS[func], *args, **operands[1])
        meets_number = self._half and any(isinstance(operand, complex) for operand in args)
        if replacement or meets_number or func in (torch.complex, torch.polar, torch.view_as_complex):
            self._widened = True
            args, kwargs = tree_map(_widen, operands)
            with SpectralMode(None) if replacement else contextlib.nullcontext():
                return (replacement or func)(*args, **kwargs)
        if func in (torch.mean, Tensor.mean) and args and args[0].is_complex():
            # PyTorch's own fixes the sizes that it divides by.
            return torch.complex(*(func(part, *args[1:], **operands[1]) for part in (args[0].real, args[0].imag)))
        dtypes = {leaf.dtype for leaf in tree_leaves(operands) if isinstance(leaf, Tensor)} if self._half else set()
        if torch.complex64 in dtypes:
            self._widened = True
        elif self._half in dtypes and _NEEDS_ONE_DTYPE.search(getattr(func, "__name__", "")):
            operands = tree_map(self.narrowed, operands)
        return func(*operands[0], **operands[1])
