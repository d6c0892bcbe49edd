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
from blockwave.export.capture._fft_functions import cosine_window, fourier_transform, frequencies, half_to_single, shift
from blockwave.torch_internals import GuardOnDataDependentSymNode, tree_leaves, tree_map

_NEEDS_ONE_DTYPE = re.compile(r"conv|linear|matmul|mm\b|einsum|_norm|prelu|attention|lstm|gru|rnn|grid_sample")
_WINDOWS = {
    torch.hann_window: (0.5, -0.5),
    torch.hamming_window: (0.54, -0.46),
    torch.blackman_window: (0.42, -0.5, 0.08),
}


@functools.cache
def _replacements() -> dict[Any, Callable[..., Any]]:
    kinds = {"fft": "", "rfft": "output", "hfft": "input", "ifft": "", "irfft": "input", "ihfft": "output"}
    by_name: dict[str, Callable[..., Any]] = {
        name + suffix: functools.partial(fourier_transform, name.startswith("i"), half, default_axes)
        for name, half in kinds.items()
        for suffix, default_axes in (("", -1), ("2", (-2, -1)), ("n", None))
    }
    for variant in (False, True):
        by_name["ifftshift" if variant else "fftshift"] = functools.partial(shift, variant)
        by_name["rfftfreq" if variant else "fftfreq"] = functools.partial(frequencies, variant)
    aten = torch.ops.aten
    # A .pt2 file calls the ATen operators.
    table = {
        key: f
        for name, f in by_name.items()
        for key in (getattr(torch.fft, name), getattr(aten, f"fft_{name}").default)
    }
    table |= dict.fromkeys([torch.stft, Tensor.stft, aten.stft.center], _stft.stft)
    table |= dict.fromkeys([torch.istft, Tensor.istft, aten.istft.default], _stft.istft)
    return table | {aten.stft.default: _stft.uncentred_stft}


def _call_instead(original: Any, replacement: Any, args: Any, kwargs: Any) -> Any:
    try:
        with SpectralMode(None):  # a replacement may itself call torch.fft
            return replacement(*args, **kwargs)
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
        replacement, operands = _replacements().get(func), (args, kwargs or {})
        if func in _WINDOWS and 0 < len(args) <= 2 and isinstance(args[0], torch.SymInt) and args[0] > 1:
            return cosine_window(_WINDOWS[func], *args, **operands[1])
        meets_number = self._half and any(isinstance(operand, complex) for operand in args)
        if replacement or meets_number or func in (torch.complex, torch.polar, torch.view_as_complex):
            self._widened = True
            args, kwargs = tree_map(half_to_single, operands)
            return _call_instead(func, replacement, args, kwargs) if replacement else func(*args, **kwargs)
        if func in (torch.mean, Tensor.mean) and args and args[0].is_complex():
            # PyTorch's own fixes the sizes that it divides by.
            return torch.complex(*(func(part, *args[1:], **operands[1]) for part in (args[0].real, args[0].imag)))
        dtypes = {leaf.dtype for leaf in tree_leaves(operands) if isinstance(leaf, Tensor)} if self._half else set()
        if torch.complex64 in dtypes:
            self._widened = True
        elif self._half in dtypes and _NEEDS_ONE_DTYPE.search(getattr(func, "__name__", "")):
            operands = tree_map(self.narrowed, operands)
        return func(*operands[0], **operands[1])
