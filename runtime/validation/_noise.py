"""Runs a PyTorch model with random noise wherever a correct export may round differently. This imports torch.

How far the result then moves is how far rounding can move it: element by element, through any cancellation,
logarithm or threshold in the model. The method is known as Monte Carlo arithmetic.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.runtime.validation import _operator_kinds as kinds
from blockwave.runtime.validation._precision import Probe
from blockwave.runtime.validation._rounding import Rounding, is_inexact, is_whole, spread_size
from blockwave.runtime.validation._ties import Ties
from blockwave.torch_internals import TorchDispatchMode, tree_leaves, tree_map

# The size of an operator's error, in roundings of float32.
_ARITHMETIC, _FUNCTION, _TRANSFORM = 2, 4, 8
_MOST_FOR_A_SUM, _MOST_FOR_A_RUNNING_SUM = 32, 2048


class NoisyArithmetic(TorchDispatchMode):
    """While this is active, every operator that rounds gets noise. `overflowed` says if the type's range was left."""

    supports_higher_order_operators = True

    def __init__(self, probe: Probe, inputs: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.overflowed = False
        self._other_algorithms, self._tf32 = probe.other_algorithms, probe.precision.tf32
        self._only_approximations = probe.approximations
        self._rounding, self._ties = Rounding(probe), Ties(probe.seed)
        # Export computes constants in float32 and rounds them once, so they get less noise than what the inputs affect.
        self._from_inputs = set(map(_storage, inputs))
        # Of a kernel that is transformed, it stores the taps. Rounding its spectrum would leak sound into silence.
        self._spectra: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "is_view", False):
            return func(*args, **kwargs)
        full_name = func.__name__.partition(".")[0]
        name, in_place = full_name.strip("_"), full_name.endswith("_")
        if self._only_approximations:
            return self._with_approximation(func, name, args, kwargs)
        varies = any(map(self._varies, tree_leaves((args, kwargs))))
        # What is written to must stay the same tensor.
        written, read = (args[:1], args[1:]) if in_place else ((), args)
        is_spectrum = name in kinds.TRANSFORMS or any(map(self._is_spectrum, tree_leaves(args)))
        if varies or name in kinds.TRANSFORMS:
            read = self._with_rounded_constants(func, name, read)

        adds_up = "reduce" in kwargs or (name == "index_put" and args[3:4] == (True,))
        if name in ("sort", "topk") and "values" not in kwargs:  # `values` is their `out`
            result = (self._ties.sort if name == "sort" else self._ties.topk)(*read, **kwargs)
        elif name in kinds.EXACT or name in kinds.DECISIONS or (name in kinds.SCATTERS and not adds_up):
            result = func(*written, *read, **kwargs)
        elif in_place or "out" in kwargs:
            result = func(*written, *read, **kwargs)
            roundings = _ARITHMETIC if name in kinds.ARITHMETIC else _FUNCTION
            result.copy_(self._noisy(name, result, args, roundings, varies))
        else:
            result = self._compute(func, name, read, kwargs, varies)

        for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
            # Its memory may have held another tensor, so marks are also taken away.
            for marks, applies in ((self._from_inputs, varies), (self._spectra, is_spectrum and tensor.is_complex())):
                (marks.add if applies else marks.discard)(_storage(tensor))
            self.overflowed = self.overflowed or (varies and self._rounding.overflows(tensor))
        return result

    def _with_approximation(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name not in kinds.APPROXIMATED:
            return func(*args, **kwargs)
        size = _size_in_approximation(name, args)  # before the operand is written to
        results = func(*args, **kwargs)
        for result in filter(is_inexact, tree_leaves(results)):
            result.copy_(self._approximated(name, result, size, varies=True))
        return results

    def _approximated(self, name: str, result: Tensor, size: Tensor | float, varies: bool) -> Tensor:
        if name == "sigmoid":  # ONNX Runtime's is always in float32
            return self._rounding.approximated(result, size, _FUNCTION, coarse=False).abs()
        return self._rounding.approximated(result, size, _FUNCTION, varies)

    def _varies(self, value: Any) -> bool:
        return isinstance(value, Tensor) and _storage(value) in self._from_inputs

    def _is_spectrum(self, value: Any) -> bool:
        return isinstance(value, Tensor) and _storage(value) in self._spectra

    def _with_rounded_constants(self, func: Any, name: str, args: Any) -> Any:
        takes_numbers = _is_pointwise(func) or name in kinds.FILLS

        def rounded(value: Any) -> Any:
            if isinstance(value, float) and takes_numbers:
                return self._rounding.of_number(value)
            is_stored = is_inexact(value) and not self._varies(value) and not self._is_spectrum(value)
            return self._rounding.of_constant(value) if is_stored else value

        return tree_map(rounded, args)

    def _compute(self, func: Any, name: str, args: Any, kwargs: Any, varies: bool) -> Any:
        if name in kinds.ARITHMETIC:
            return self._noisy(name, func(*args, **kwargs), args, _ARITHMETIC, varies)
        # A bias is added once, so a large one does not share the error of the long sum.
        if name == "convolution" and args[2] is not None:
            result = self._compute(func, name, (*args[:2], None, *args[3:]), kwargs, varies)
            return self._noisy("add", result + args[2].reshape(-1, *[1] * (result.ndim - 2)), args, _ARITHMETIC, varies)
        if name == "addmm" and not kwargs:
            result = self._compute(torch.mm, "mm", args[1:], kwargs, varies)
            return self._noisy("add", result + args[0], args, _ARITHMETIC, varies)

        roundings = self._roundings(func, name, args, kwargs)
        # Noise on the operands gives a sum the error of its terms, however they cancel.
        # In half precision that also stands for the steps inside a layer. A transform or a function has none.
        coarse = self._tf32 or not (name in kinds.TRANSFORMS or _is_pointwise(func))
        operands = tree_map(lambda v: self._rounding.relative(v, roundings, coarse) if self._shakes(v) else v, args)
        results = func(*operands, **kwargs)
        return tree_map(lambda result: self._noisy(name, result, args, roundings, varies), results)

    def _shakes(self, value: Any) -> bool:
        return is_inexact(value) and self._varies(value) and not is_whole(value)

    def _roundings(self, func: Any, name: str, args: Any, kwargs: Any) -> float:
        """A sum's error grows as the root of its length, or as its length if equal terms are added one by one."""
        if name in kinds.PRODUCTS:
            terms = args[-1].shape[-min(2, args[-1].ndim)]
        elif name in kinds.CONVOLUTIONS:
            terms = math.prod(args[1].shape[1:])
        elif name == "cumsum":
            terms = args[0].shape[args[1]] if args[0].ndim else 1
        elif name in kinds.SUMS:
            # A normalisation also returns its means.
            sizes = [result.numel() for result in tree_leaves(func(*args, **kwargs)) if result.numel()]
            terms = args[0].numel() // min(sizes, default=1)
        else:
            return _FUNCTION
        roundings = min(_ARITHMETIC + math.sqrt(terms) / 2, _MOST_FOR_A_SUM)
        if self._other_algorithms and name in kinds.SUMS:
            return float(min(roundings + terms / 16, _MOST_FOR_A_RUNNING_SUM))
        return roundings

    def _noisy(self, name: str, result: Any, args: Any, roundings: float, varies: bool) -> Any:
        if not is_inexact(result):
            return result
        rounding = self._rounding
        if name in kinds.TRANSFORMS:
            # With one tap, `convn` makes a batch of the positions, while an export for any size still transforms them.
            is_one_tap = self._other_algorithms and all(result.shape[axis] == 1 for axis in args[1])
            size = spread_size(result, [0] if is_one_tap else args[1])
            result = rounding.with_any_zero_signs(rounding.absolute(result, size, _TRANSFORM))
        elif name == "fft_conv" or (name == "convolution" and self._other_algorithms):
            # An FFT is always in float32. Winograd's algorithm, for 3 taps a side, is in the export's own type.
            coarse = varies and (self._tf32 or max(args[1].shape[2:]) == 3)
            result = rounding.absolute(result, _size_in_fft_conv(result, *args[:2]), _TRANSFORM, coarse)
        elif is_whole(result) and all(is_whole(operand) for operand in tree_leaves(args) if is_inexact(operand)):
            return result  # counts and masks are exact
        elif name in ("mul", "div") and _is_small_power_of_two(args[1]) and is_inexact(args[0]) and is_whole(args[0]):
            return result  # and so are their halves
        elif name in kinds.APPROXIMATED:
            result = self._approximated(name, result, _size_in_approximation(name, args), varies)
        elif name in kinds.RESAMPLING:
            result = rounding.absolute(result, _size_in_resampling(result, args[0]), _ARITHMETIC)
        elif name in kinds.EXPONENTIALS:
            result = rounding.near_underflow(result)
        return rounding.relative(result, roundings, varies)


def _is_pointwise(func: Any) -> bool:
    return torch.Tag.pointwise in getattr(func, "tags", ())


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _is_small_power_of_two(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) in {2.0**power for power in range(-7, 8)}


def _size_in_approximation(name: str, args: Any) -> Tensor | float:
    if name not in kinds.GATES:
        return 1.0
    gated: Tensor = args[0].chunk(2, args[1] if args[1:] else -1)[0] if name == "glu" else args[0]
    return gated.abs()


def _size_in_resampling(result: Tensor, x: Tensor) -> Tensor:
    """A coordinate's error grows with the axis's length, and moves the result by that much of its slope."""
    size = torch.zeros_like(result, dtype=torch.float32)
    for axis in range(2, result.ndim):
        slope = torch.maximum(*((result - result.roll(step, axis)).abs() for step in (1, -1)))
        size += slope.float() * max(x.shape[axis], result.shape[axis]) / 2
    return size


def _size_in_fft_conv(result: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """Every element of a plane gets the error of the plane's typical terms, even where the input is silent."""
    axes = list(range(2, result.ndim))
    size = spread_size(result, axes)
    groups = x.shape[1] // weight.shape[1]
    if weight.shape[0] != result.shape[1] or groups * weight.shape[1] != x.shape[1]:  # a transposed convolution
        return size
    power = x.abs().float().square().mean(axes).unflatten(1, (groups, -1))
    gain = weight.abs().float().square().sum(axes).unflatten(0, (groups, -1))
    terms = torch.einsum("ngc,gmc->ngm", power, gain).sqrt()
    return size + terms.reshape(*result.shape[:2], *[1] * len(axes))
