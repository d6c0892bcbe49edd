"""Complex values as two real tensors, which ONNX runtimes handle far faster than a last axis of 2."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


class ComplexValue(ABC):
    """A complex tensor in a replay. Some kinds put off their work, in the hope of doing less."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def pair(self) -> "Pair": ...


@dataclass(frozen=True)
class Pair(ComplexValue):
    """Each part is a tensor or a number, or None where it is known to be zero."""

    re: Any
    im: Any

    @staticmethod
    def of(value: Any) -> "Pair":
        if isinstance(value, ComplexValue):
            return value.pair()
        if isinstance(value, complex):
            return Pair(value.real or None, value.imag or None)
        # As PyTorch promotes anything that meets a complex64 tensor.
        return Pair(value.float() if isinstance(value, Tensor) else value, None)

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = [part.shape for part in (self.re, self.im) if isinstance(part, Tensor)]
        return tuple(torch.broadcast_shapes(*shapes))

    def pair(self) -> "Pair":
        return self

    def tensors(self, shape: tuple[int, ...] | None = None) -> tuple[Tensor, Tensor]:
        """Both parts written out, at one shape."""
        shape = self.shape if shape is None else shape
        device = next((part.device for part in (self.re, self.im) if isinstance(part, Tensor)), None)
        re, im = (
            part.expand(shape)
            if isinstance(part, Tensor)
            else torch.full(shape, part or 0, dtype=torch.float32, device=device)
            for part in (self.re, self.im)
        )
        return re, im

    def map(self, function: Callable[[Any], Any]) -> "Pair":
        """For a linear function, which keeps zero zero."""
        return Pair(*(None if part is None else function(part) for part in (self.re, self.im)))

    def conj(self) -> "Pair":
        return Pair(self.re, _subtract(None, self.im))

    def __add__(self, other: "Pair") -> "Pair":
        return Pair(_add(self.re, other.re), _add(self.im, other.im))

    def __sub__(self, other: "Pair") -> "Pair":
        return Pair(_subtract(self.re, other.re), _subtract(self.im, other.im))

    def __mul__(self, other: "Pair") -> "Pair":
        return self.bilinear(_multiply, other)

    def __truediv__(self, other: "Pair") -> "Pair":
        if other.im is None:
            return self.map(lambda part: part / (0.0 if other.re is None else other.re))
        return (self * other.conj()) / Pair(other.power(), None)

    def bilinear(self, function: Callable[[Any, Any], Any], other: "Pair") -> "Pair":
        def term(first: Any, second: Any) -> Any:
            return None if first is None or second is None else function(first, second)

        re = _subtract(term(self.re, other.re), term(self.im, other.im))
        return Pair(re, _add(term(self.re, other.im), term(self.im, other.re)))

    def power(self) -> Any:
        """The squared magnitude."""
        return _add(*(None if part is None else part * part for part in (self.re, self.im)))

    def abs(self) -> Tensor:
        return torch.sqrt(Pair(*self.tensors()).power())

    def angle(self) -> Tensor:
        """Written out, because the exporter's atan2 gives NaN at 0, and -pi on the negative axis."""
        re, im = self.tensors()
        slope = torch.where(im == 0, im, im / torch.where(re == 0, re.abs(), re))
        return torch.atan(slope) + torch.where(re < 0, torch.where(im < 0, -math.pi, math.pi), 0.0)

    def exp(self) -> "Pair":
        re, im = self.tensors()
        turn = Pair(im.cos(), im.sin())
        return turn if self.re is None else turn * Pair(re.exp(), None)

    def log(self) -> "Pair":
        return Pair(self.abs().log(), self.angle())

    def __pow__(self, exponent: Any) -> "Pair":
        if not isinstance(exponent, int | float):
            return (Pair.of(exponent) * self.log()).exp()
        if exponent != int(exponent) or not 0 < abs(exponent) <= 64:
            return Pair(None, self.angle() * exponent).exp() * Pair(self.abs() ** exponent, None)
        if exponent < 0:
            return Pair(1.0, None) / self**-exponent
        if exponent == 1:
            return self
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root


def _add(first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else first + second


def _subtract(first: Any, second: Any) -> Any:
    return first if second is None else -second if first is None else first - second


def _multiply(first: Any, second: Any) -> Any:
    for one, other in ((first, second), (second, first)):
        if isinstance(one, int | float) and one == 1:
            return other
    return first * second
