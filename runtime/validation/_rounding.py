"""Random noise of the size of rounding errors, on torch tensors. This imports torch."""

import functools
import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.runtime.validation._precision import PEAK_ALLOWANCE, Probe

_FLOAT32 = torch.finfo(torch.float32)
_TABLE_SIZE = 1_000_003  # a prime, so that it does not repeat in step with any axis
# Uniform noise of this many times a type's epsilon varies as much as rounding does. TF32 may truncate instead.
_STEPS_IN_HALF, _STEPS_IN_TF32 = 0.37, 0.6
# Whole numbers up to this are exact in every type.
_LARGEST_COUNT = 256


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex()) and value.numel() > 0


def is_whole(tensor: Tensor) -> bool:
    """Whether it holds only small whole numbers, as a mask does."""
    corners = (tensor[(index,) * tensor.ndim] for index in (0, -1))
    if tensor.is_complex() or not all(float(corner).is_integer() for corner in corners):
        return False
    return torch.equal(tensor, tensor.round().clamp(-_LARGEST_COUNT, _LARGEST_COUNT))


def spread_size(result: Tensor, axes: Sequence[int]) -> Tensor:
    """What a transform's error is relative to: the mean power over its axes, and more in line with a peak."""
    magnitude = result.abs().float()
    size = magnitude.square().mean(list(axes), keepdim=True).sqrt()
    for axis in axes:
        size = size + magnitude.amax(axis, keepdim=True) / 8
    return size


@functools.cache
def _table() -> Tensor:
    """Reading random numbers is several times faster than drawing them. It is doubled so that a read may wrap."""
    generator = torch.Generator().manual_seed(0)
    return (torch.rand(_TABLE_SIZE, generator=generator, dtype=torch.float32, device="cpu") * 2 - 1).repeat(2)


class Rounding:
    """One probe's noise. Its size is in roundings of float32; `coarse` makes it at least one of the probe's type."""

    def __init__(self, probe: Probe) -> None:
        self._dtype: torch.dtype = getattr(torch, probe.precision.dtype)
        self._type = torch.finfo(self._dtype)
        self._gain, self._tf32 = probe.gain, probe.precision.tf32
        self._random = random.Random(probe.seed)
        self._largest_share = None if probe.approximations else PEAK_ALLOWANCE * probe.precision.tolerance

    def relative(self, tensor: Tensor, roundings: float, coarse: bool) -> Tensor:
        """Zeros stay as they are, with their signs."""
        if tensor.is_complex():
            return torch.where(tensor == 0, tensor, self.absolute(tensor, tensor.abs(), roundings, coarse))
        level = self._level(tensor, roundings, coarse)
        if coarse and self._dtype == torch.float16:
            # Subnormal numbers are evenly spaced, so the smallest lose all their digits.
            levels = (level * self._type.tiny / tensor.abs().float()).clamp(level, 0.5)
            change = (self._uniform(tensor) * levels * self._gain).clamp(min=-1)
        else:
            change = self._uniform(tensor) * (level * self._gain)
        return (tensor * change.add_(1)).to(tensor.dtype)

    def absolute(self, tensor: Tensor, size: Tensor | float, roundings: float, coarse: bool = False) -> Tensor:
        noise = self._uniform(tensor) * (size * (self._level(tensor, roundings, coarse) * self._gain))
        return (tensor + noise).to(tensor.dtype)

    def approximated(self, tensor: Tensor, size: Tensor | float, roundings: float, coarse: bool) -> Tensor:
        """Like `absolute`, but an error that takes a small value's digits is no rounding, and has probes of its own."""
        if self._largest_share is not None:
            most = tensor.abs().float() * (self._largest_share / self._level(tensor, roundings, coarse))
            size = most.minimum(torch.as_tensor(size).to(most))
        return self.absolute(tensor, size, roundings, coarse)

    def near_underflow(self, tensor: Tensor) -> Tensor:
        if tensor.is_complex() or tensor.amin() > _FLOAT32.tiny / _FLOAT32.eps:
            return tensor
        return (tensor + self._uniform(tensor) * _FLOAT32.tiny).abs().to(tensor.dtype)

    def with_any_zero_signs(self, tensor: Tensor) -> Tensor:
        """The signs of the zeros that a transform makes of silence are an accident of its algorithm."""
        parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        signed = torch.where(parts == 0, (self._uniform(parts) * self._gain * 0).to(parts.dtype), parts)
        return torch.view_as_complex(signed.contiguous()) if tensor.is_complex() else signed

    def of_constant(self, tensor: Tensor) -> Tensor:
        """Noise as large as the error of storing it in the probe's type, so none where that holds it exactly."""
        if torch.finfo(tensor.dtype).eps >= self._type.eps:
            return tensor
        if tensor.is_complex():
            return torch.complex(self.of_constant(tensor.real), self.of_constant(tensor.imag))
        error = (tensor.to(self._dtype).to(tensor.dtype) - tensor).nan_to_num(0, 0, 0)
        return (tensor + error * self._uniform(tensor) * (2 * self._gain)).to(tensor.dtype)

    def of_number(self, number: float) -> float:
        if self._dtype == torch.float32:
            return number
        return float(self.of_constant(torch.tensor(number, dtype=torch.float64)))

    def overflows(self, tensor: Tensor) -> bool:
        if self._dtype != torch.float16 or not is_inexact(tensor):
            return False
        return bool(tensor.abs().amax() > self._type.max)

    def _level(self, tensor: Tensor, roundings: float, coarse: bool) -> float:
        """Noise of less than a step of the tensor's own type would be rounded away."""
        coarse = coarse and (self._tf32 or not tensor.is_complex())  # export keeps complex values in float32
        own_step = torch.finfo(tensor.dtype).eps
        steps = _STEPS_IN_TF32 if self._tf32 else _STEPS_IN_HALF
        return max(roundings * _FLOAT32.eps / 2, own_step, steps * self._type.eps if coarse else 0)

    def _uniform(self, like: Tensor) -> Tensor:
        """Numbers from -1 to 1, which must not be written to."""
        count = like.numel() * (2 if like.is_complex() else 1)
        start = self._random.randrange(_TABLE_SIZE)
        values = _table()[start : start + min(count, _TABLE_SIZE)]
        if count > _TABLE_SIZE:
            values = values.repeat(-(-count // _TABLE_SIZE))[:count]
        if like.is_complex():
            values = torch.complex(*values.view(2, -1))
        return values.view(like.shape).to(like.device)
