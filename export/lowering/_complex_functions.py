"""Elementary functions of a complex value, in forms that neither overflow nor cancel where the result does not.

On a branch cut, the sign of a zero chooses the side, as in C and PyTorch.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from blockwave.export.lowering._pairs import Pair, unit_with_sign_of

_Function = Callable[[Pair], Pair]
_I = Pair(None, 1.0)
_ONE = Pair(1.0, None)


def select(mask: Tensor, first: Pair, second: Pair) -> Pair:
    return Pair(*(torch.where(mask, x, y) for x, y in zip(first.tensors(), second.tensors(), strict=True)))


def _mirrored(function: _Function) -> _Function:
    """-i f(iz), for an odd function that is real on the real axis. So sinh gives sin."""

    def mirrored(z: Pair) -> Pair:
        result = function(Pair(z.im, z.re))
        return Pair(result.im, result.re)

    return mirrored


def _scaled(z: Pair, factor: float) -> Pair:
    return z * Pair(factor, None)


def _sign(z: Pair) -> Pair:
    magnitude = z.abs()
    return z / Pair(torch.where(magnitude == 0, 1.0, magnitude), None)


def _sqrt(z: Pair) -> Pair:
    """Each part is accurate by itself, which the inverse functions below need."""
    re, im = z.tensors()
    larger = torch.sqrt(z.abs() / 2 + re.abs() / 2)
    smaller = im.abs() / (2 * larger).clamp(min=1e-30)
    return Pair(torch.where(re < 0, smaller, larger), torch.where(re < 0, larger, smaller) * unit_with_sign_of(im))


def _expm1(z: Pair) -> Pair:
    re, im = z.tensors()
    return Pair(re.expm1() * im.cos() - 2 * (im / 2).sin().square(), re.exp() * im.sin())


def _log1p(z: Pair) -> Pair:
    re, im = z.tensors()
    plain = Pair(1 + re, im).log()
    return Pair(torch.where(re.abs() + im.abs() < 0.5, torch.log1p(re * (2 + re) + im * im) / 2, plain.re), plain.im)


def _sigmoid(z: Pair) -> Pair:
    re, im = z.tensors()
    small = Pair(-re.abs(), torch.where(re < 0, im, -im)).exp()
    return select(re < 0, small, _ONE) / (small + _ONE)


def _cosh(z: Pair) -> Pair:
    re, im = z.tensors()
    return Pair(re.cosh() * im.cos(), re.sinh() * im.sin())


def _sinh(z: Pair) -> Pair:
    re, im = z.tensors()
    return Pair(re.sinh() * im.cos(), re.cosh() * im.sin())


def _tanh(z: Pair) -> Pair:
    re, im = z.tensors()
    re = re.clamp(-40, 40)  # beyond this the result is 1, and the squares would overflow
    sinh, cos = re.sinh(), im.cos()
    return Pair(sinh * re.cosh(), im.sin() * cos) / Pair(sinh * sinh + cos * cos, None)


def _asin(z: Pair) -> Pair:
    """Kahan's formula, as are those of acos and acosh."""
    re, im = z.tensors()
    below, above = _sqrt(Pair(1 - re, -im)), _sqrt(Pair(1 + re, im))
    return Pair(Pair((below * above).re, re).angle(), (below.conj() * above).im.asinh())


def _acos(z: Pair) -> Pair:
    re, im = z.tensors()
    below, above = _sqrt(Pair(1 - re, -im)), _sqrt(Pair(1 + re, im))
    return Pair(2 * Pair(above.re, below.re).angle(), (above.conj() * below).im.asinh())


def _acosh(z: Pair) -> Pair:
    re, im = z.tensors()
    below, above = _sqrt(Pair(re - 1, im)), _sqrt(Pair(re + 1, im))
    return Pair((below.conj() * above).re.asinh(), 2 * Pair(above.re, below.im).angle())


def _atanh(z: Pair) -> Pair:
    re, im = z.tensors()
    size = re.abs()
    gap = Pair(1 - size, im).abs()  # from the nearer pole
    twice = torch.where(gap < 1e-9, math.log(2) - gap.log(), torch.log1p(size / gap * 4 / gap) / 2)
    return _scaled(Pair(twice * unit_with_sign_of(re), Pair((1 - re) * (1 + re) - im * im, 2 * im).angle()), 0.5)


def log_of_sum(x: Pair, y: Pair) -> Pair:
    """log(exp(x) + exp(y))."""
    is_less = x.tensors()[0] < y.tensors()[0]
    larger, smaller = select(is_less, y, x), select(is_less, x, y)
    return select(smaller.re == -math.inf, larger, larger + _log1p((smaller - larger).exp()))


# By the name of the operation.
FUNCTIONS: dict[str, _Function] = {
    "sgn": _sign,
    "sqrt": _sqrt,
    "exp": Pair.exp,
    "exp2": lambda z: _scaled(z, math.log(2)).exp(),
    "expm1": _expm1,
    "log": Pair.log,
    "log2": lambda z: _scaled(z.log(), 1 / math.log(2)),
    "log10": lambda z: _scaled(z.log(), 1 / math.log(10)),
    "log1p": _log1p,
    "sigmoid": _sigmoid,
    "cosh": _cosh,
    "sinh": _sinh,
    "tanh": _tanh,
    "cos": lambda z: _cosh(z * _I),
    "sin": _mirrored(_sinh),
    "tan": _mirrored(_tanh),
    "acos": _acos,
    "asin": _asin,
    "atan": _mirrored(_atanh),
    "acosh": _acosh,
    "asinh": _mirrored(_asin),
    "atanh": _atanh,
}
