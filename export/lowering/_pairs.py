"""Complex values as two real tensors, which ONNX runtimes handle far faster than a last axis of 2."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from blockwave.torch_internals import statically_known_true

_SINGLE = torch.finfo(torch.float32)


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
            return Pair(value.real or None, value.imag) if value.imag else Pair(value.real, None)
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
            _expanded(part, shape)
            if isinstance(part, Tensor)
            else torch.full(shape, 0 if part is None else part, dtype=torch.float32, device=device)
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
        # Smith's method, as in PyTorch. It squares nothing, so it overflows only where the quotient does.
        re, im = other.tensors()
        re_size, im_size = re.abs(), im.abs()
        nonzero_re = re - (re == 0).float()
        direction = Pair(
            torch.where(re_size >= im_size, 1.0, re / im), torch.where(re_size < im_size, 1.0, im / nonzero_re)
        )
        return (self * direction.conj()) / Pair(re * direction.re + im * direction.im, None)

    def bilinear(self, function: Callable[[Any, Any], Any], other: "Pair") -> "Pair":
        def term(first: Any, second: Any) -> Any:
            return None if first is None or second is None else function(first, second)

        re = _subtract(term(self.re, other.re), term(self.im, other.im))
        return Pair(re, _add(term(self.re, other.im), term(self.im, other.re)))

    def equals(self, other: "Pair") -> Tensor:
        (re, im), (other_re, other_im) = self.tensors(), other.tensors()
        return (re == other_re) & (im == other_im)

    def abs(self) -> Tensor:
        """From the ratio of the parts, because their squares overflow above 1e19 and vanish below 1e-19."""
        re, im = (part.abs() for part in self.tensors())
        larger = torch.maximum(re, im)
        ratio = torch.minimum(re, im) / larger.clamp(_SINGLE.tiny, _SINGLE.max)
        return larger * torch.sqrt(1 + ratio * ratio)

    def angle(self) -> Tensor:
        """Written out, because the exporter's atan2 ignores the sign of a zero, and gives -pi for pi."""
        re, im = self.tensors()
        run, rise = re.abs(), im.abs()
        acute = torch.atan(torch.where(rise == run, rise.sign(), rise / run))  # 0 / 0 is 0, and inf / inf is 1
        return torch.where(re.signbit(), math.pi - acute, acute) * unit_with_sign_of(im)

    def exp(self) -> "Pair":
        re, im = self.tensors()
        turn = Pair(im.cos(), im.sin())
        return turn if self.re is None else turn * Pair(re.exp(), None)

    def log(self) -> "Pair":
        return Pair(self.abs().log(), self.angle())

    def __pow__(self, exponent: Any) -> "Pair":
        if not isinstance(exponent, int | float):
            # At a base of 0, the lowest finite logarithm gives the limit, where -inf would give NaN.
            log = self.log()
            return (Pair.of(exponent) * Pair(log.re.clamp(min=-1e30), log.im)).exp()
        if exponent != int(exponent) or not 0 < abs(exponent) <= 64:
            return Pair(None, self.angle() * exponent).exp() * Pair(self.abs() ** exponent, None)
        if exponent < 0:
            return (Pair(1.0, None) / self) ** -exponent
        if exponent == 1:
            return self
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root


@dataclass(frozen=True)
class Interleaved(ComplexValue):
    """A real tensor with a last axis of 2, which blockwave's operators read as it is."""

    tensor: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape[:-1])

    def pair(self) -> Pair:
        return self._parts

    @functools.cached_property
    def _parts(self) -> Pair:
        return Pair(self.tensor.select(-1, 0), self.tensor.select(-1, 1))


@dataclass(frozen=True)
class Conjugate(ComplexValue):
    """A product can take it without a change of sign of its own."""

    source: ComplexValue

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    def pair(self) -> Pair:
        return self.source.pair().conj()


def map_parts(move: Callable[[Tensor], Tensor], value: Any) -> Any:
    """For a real or complex value. `move` only moves elements, and must allow for further axes at the end."""
    if isinstance(value, Tensor):
        return move(value)
    if isinstance(value, Interleaved):
        return Interleaved(move(value.tensor))
    pair = value.pair()
    re, im = pair.tensors()
    return Pair(move(re), None if pair.im is None else move(im))


def narrow(value: Any, axis: int, start: int, count: int) -> Any:
    if statically_known_true(count == value.shape[axis]):
        return value
    return map_parts(lambda x: x.narrow(axis, start, count), value)


def joined(blocks: Sequence[Pair], axis: int) -> Pair:
    """Concatenated. Each has a real part, of its full shape."""
    re = torch.cat([one.re for one in blocks], axis)
    if all(one.im is None for one in blocks):
        return Pair(re, None)
    return Pair(re, torch.cat([one.tensors()[1] for one in blocks], axis))


def with_rank(value: Any, rank: int) -> Any:
    """With further first axes of size 1, as broadcasting adds them."""
    missing = rank - len(value.shape)
    return map_parts(lambda x: x[(None,) * missing], value) if missing else value


def _expanded(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    is_same = x.ndim == len(shape) and all(statically_known_true(a == b) for a, b in zip(x.shape, shape, strict=True))
    return x if is_same else x.expand(shape)


def unit_with_sign_of(x: Tensor) -> Tensor:
    """1 or -1, also for a zero."""
    return 1 - 2 * x.signbit().to(x.dtype)


def _add(first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else first + second


def _subtract(first: Any, second: Any) -> Any:
    return first if second is None else -second if first is None else first - second


def _multiply(first: Any, second: Any) -> Any:
    for one, other in ((first, second), (second, first)):
        if isinstance(one, int | float) and one == 1:
            return other
    return first * second
