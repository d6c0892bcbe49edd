"""While a model is captured, its calls of torch.fft, stft and istft go to blockwave's own versions.

That spares the later passes the many spellings of a transform.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from blockwave.errors import BlockwaveError, internal_error
from blockwave.export.capture import _stft
from blockwave.export.capture._binding import call_replacement
from blockwave.export.capture._fft_functions import (
    frequencies,
    half_to_single,
    shift,
    transform_1d,
    transform_2d,
    transform_nd,
)
from blockwave.export.capture._windows import WINDOWS
from blockwave.torch_internals import GuardOnDataDependentSymNode, tree_leaves, tree_map

_NEEDS_ONE_DTYPE = re.compile(r"conv|linear|matmul|mm\b|einsum|_norm|prelu|attention|lstm|gru|rnn|grid_sample")


def _spellings(name: str, *functions: Any) -> list[Any]:
    """The Python functions, then the ATen operator of that name with its overloads, which a .pt2 file calls."""
    operator = getattr(torch.ops.aten, name)
    return [*functions, operator, *(getattr(operator, overload) for overload in operator.overloads())]


def _replacements() -> dict[Any, Callable[..., Any]]:
    kinds = {"fft": "", "rfft": "output", "hfft": "input", "ifft": "", "irfft": "input", "ihfft": "output"}
    by_name: dict[str, Callable[..., Any]] = {
        name + suffix: functools.partial(transform, name.startswith("i"), half)
        for name, half in kinds.items()
        for suffix, transform in (("", transform_1d), ("2", transform_2d), ("n", transform_nd))
    }
    for variant in (False, True):
        by_name["ifftshift" if variant else "fftshift"] = functools.partial(shift, variant)
        by_name["rfftfreq" if variant else "fftfreq"] = functools.partial(frequencies, variant)
    table = {key: f for name, f in by_name.items() for key in _spellings(f"fft_{name}", getattr(torch.fft, name))}
    table |= dict.fromkeys(_spellings("stft", torch.stft, Tensor.stft), _stft.stft)
    table |= dict.fromkeys(_spellings("istft", torch.istft, Tensor.istft), _stft.istft)
    return table | {torch.ops.aten.stft.default: _stft.uncentred_stft}


# Made once, here, because PyTorch also traces through the mode below, in the branches of a torch.cond.
_REPLACEMENTS = _replacements()
_WINDOWS = {key: window for window in WINDOWS for key in _spellings(window.__name__, getattr(torch, window.__name__))}
_NEED_SINGLE = {torch.complex, torch.polar, torch.view_as_complex, torch.cholesky_solve, torch.cholesky_inverse}
_NEED_SINGLE |= {getattr(home, name) for home in (torch, Tensor) for name in ("det", "inverse", "logdet", "slogdet")}
_NEED_SINGLE |= {
    getattr(torch.linalg, name)
    for name in ("cholesky", "cholesky_ex", "det", "inv", "inv_ex", "slogdet", "solve", "solve_ex", "solve_triangular")
}
_SPREADS: dict[Any, Callable[..., Tensor]] = {torch.var_mean: torch.var, torch.std_mean: torch.std}
_MEANS = set(_spellings("mean", torch.mean, Tensor.mean))


def _complex_mean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    """PyTorch's own fixes the sizes that it divides by."""
    x = input if dtype is None else input.to(dtype)
    dim = list(range(x.ndim)) if dim in (None, []) else dim
    if not x.is_complex():
        return x.mean(dim, keepdim)
    return torch.complex(x.real.mean(dim, keepdim), x.imag.mean(dim, keepdim))


def _complex_spread_and_mean(spread: Callable[..., Tensor], input: Tensor, *args: Any, **options: Any) -> Any:
    """The argument after `input` is `dim`, or else `unbiased`."""
    dim = args[0] if args and not isinstance(args[0], bool) else options.get("dim", options.get("axis"))
    result = spread(input, *args, **options)
    return result, _complex_mean(input, dim, result.ndim == input.ndim)


def _overload(func: Any, args: Any, kwargs: Any) -> Any:
    """Only stft has overloads with different meanings. The one that can centre has a string, `pad_mode`."""
    if func is not torch.ops.aten.stft:
        return func
    can_centre = kwargs.keys() & {"center", "pad_mode"} or any(isinstance(value, str) for value in args)
    return func.center if can_centre else func.default


def _call_instead(original: Any, replacement: Any, args: Any, kwargs: Any) -> Any:
    try:
        with SpectralMode(None):  # a replacement may itself call torch.fft
            return call_replacement(original.__name__, replacement, args, kwargs)
    except (BlockwaveError, GuardOnDataDependentSymNode):
        raise
    except Exception as error:
        original(*args, **kwargs)  # if PyTorch refuses these arguments too, its message is the one to show
        raise internal_error(f"{original.__name__} failed", error) from error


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
        operands = (args, kwargs or {})
        replacement = _REPLACEMENTS.get(_overload(func, *operands))
        if func in _WINDOWS and any(isinstance(leaf, torch.SymInt) for leaf in tree_leaves(operands)):
            return _call_instead(func, _WINDOWS[func], *operands)
        meets_number = self._half and any(isinstance(operand, complex) for operand in args)
        if replacement or meets_number or func in _NEED_SINGLE:
            self._widened = True
            args, kwargs = tree_map(half_to_single, operands)
            return _call_instead(func, replacement, args, kwargs) if replacement else func(*args, **kwargs)
        if func in _MEANS and any(isinstance(leaf, Tensor) and leaf.is_complex() for leaf in tree_leaves(operands)):
            return _call_instead(func, _complex_mean, *operands)
        if func in _SPREADS and args and args[0].is_complex():
            return _complex_spread_and_mean(_SPREADS[func], *args, **operands[1])
        dtypes = {leaf.dtype for leaf in tree_leaves(operands) if isinstance(leaf, Tensor)} if self._half else set()
        if torch.complex64 in dtypes:
            self._widened = True
        elif self._half in dtypes and _NEEDS_ONE_DTYPE.search(getattr(func, "__name__", "")):
            operands = tree_map(self.narrowed, operands)
        return func(*operands[0], **operands[1])
