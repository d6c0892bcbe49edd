"""Real operations that PyTorch's exporter cannot translate, or not with every option, in terms of those that it can.

A rule takes the overload, then the operation's arguments, as `apply_rule` describes.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from blockwave.export.lowering._assignments import ASSIGNMENT_RULES
from blockwave.export.lowering._einsums import einsum
from blockwave.export.lowering._layer_rules import LAYER_RULES
from blockwave.export.lowering._matrix_rules import MATRIX_RULES
from blockwave.export.lowering._order_rules import ORDER_RULES
from blockwave.export.lowering._pairs import Pair, unit_with_sign_of
from blockwave.export.lowering._running_totals import cumsum, real_cumprod
from blockwave.export.lowering._scatter_rules import SCATTER_RULES
from blockwave.torch_internals import size_in_example

aten = torch.ops.aten


def _float_type(x: Tensor, y: Any) -> torch.dtype:
    dtype = torch.result_type(x, y)
    return dtype if dtype.is_floating_point else torch.float32


def _add(op: Any, x: Any, y: Any, alpha: Any = 1) -> Any:
    """ONNX's Add takes no booleans."""
    are_truths = all(isinstance(operand, Tensor) and operand.dtype == torch.bool for operand in (x, y))
    if are_truths and alpha == 1:
        return x | y
    return op(x, y) if isinstance(alpha, int) and alpha == 1 else op(x, y, alpha=alpha)


def _clamp(op: Any, x: Tensor, min: Any = None, max: Any = None) -> Any:
    """The exporter fails on one bound that is an integer beside one that is a float."""
    if any(isinstance(bound, float | torch.SymFloat) for bound in (min, max)):
        min, max = (torch.sym_float(b) if isinstance(b, int | torch.SymInt) else b for b in (min, max))
    return op(x, min, max)


def _copysign(op: Any, x: Tensor, y: Any) -> Tensor:
    dtype = _float_type(x, y)
    sign = unit_with_sign_of(y.float()).to(dtype) if isinstance(y, Tensor) else math.copysign(1, y)
    return x.to(dtype).abs() * sign


def _ignoring_nan(choose: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda op, x, y: choose(torch.where(x != x, y, x), torch.where(y != y, x, y))


@functools.cache
def _erfcx_polynomial() -> list[float]:
    """Coefficients, the highest first, of (1 + 2x) erfcx(x) in t = (x - 2) / (x + 2), which is smooth for x >= 0."""

    def scaled(t: Any) -> Any:
        x = 2 * (1 + t) / (1 - t)
        far = (1 - 1 / (2 * x**2) + 3 / (4 * x**4)) / (x * math.sqrt(math.pi))
        return (1 + 2 * x) * (far if x > 25 else math.exp(x * x) * math.erfc(x))

    return [float(term) for term in chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(scaled), 12))[::-1]]


def _erfcx(op: Any, x: Tensor) -> Tensor:
    """The exporter's has no correct digit above 4."""
    single = x.float()
    size = single.abs()
    t = 1 - 4 / (size + 2)
    positive = functools.reduce(lambda total, term: total * t + term, _erfcx_polynomial(), torch.zeros_like(t))
    positive = positive / (1 + 2 * size)
    return torch.where(single < 0, 2 * single.square().exp() - positive, positive).to(_float_type(x, x))


def _extreme(op: Any, x: Tensor, dim: Sequence[int] = (), keepdim: bool = False) -> Any:
    return op(x, dim or list(range(x.ndim)), keepdim) if x.ndim else x


def _distances(op: Any, x: Tensor, y: Tensor, p: float = 2.0, compute_mode: int | None = None) -> Any:
    """By a matrix product where PyTorch uses one, as the differences of all pairs may not fit in memory."""
    are_many = any((size_in_example(rows) or 0) > 25 for rows in (x.shape[-2], y.shape[-2]))
    if p == 2 and (compute_mode == 1 or (not compute_mode and are_many)):
        squares = x.square().sum(-1, keepdim=True) + y.square().sum(-1).unsqueeze(-2) - 2 * x @ y.mT
        return squares.clamp(min=0).sqrt()
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


def _multinomial(op: Any, weights: Tensor, count: int, replacement: bool = False) -> Any:
    """Without replacement: each item waits an exponential time, at the rate of its weight, and the first ones win."""
    if replacement:
        return op(weights, count, True)
    waits = -torch.rand(weights.shape, device=weights.device).clamp(1e-30, 1 - 1e-7).log()
    return (weights.float() / waits).topk(count).indices


_BY_NAME: dict[str, Callable[..., Any]] = {
    **ASSIGNMENT_RULES,
    **LAYER_RULES,
    **ORDER_RULES,
    **SCATTER_RULES,
    "add": _add,
    **dict.fromkeys(["amax", "amin"], _extreme),
    "cdist": _distances,
    **dict.fromkeys(["clamp", "clip"], _clamp),
    "copysign": _copysign,
    "cumprod": lambda op, x, dim, dtype=None: real_cumprod(x, dim, dtype),
    "cumsum": lambda op, x, dim, dtype=None: cumsum(x, dim, dtype),
    "einsum": einsum,
    "flip": lambda op, x, dims: op(x, dims) if x.ndim else x,
    "fmax": _ignoring_nan(torch.maximum),
    "fmin": _ignoring_nan(torch.minimum),
    "hypot": lambda op, x, y: Pair(x.float(), y.float()).abs().to(_float_type(x, y)),
    "multinomial": _multinomial,
    "randperm": lambda op, count, dtype=None: torch.rand(count).argsort().to(dtype or torch.int64),
    "special_erfcx": _erfcx,
    "uniform": lambda op, x, from_=0.0, to=1.0: torch.rand_like(x) * (to - from_) + from_,
}
# By overload packet.
REAL_RULES: dict[Any, Callable[..., Any]] = {getattr(aten, name): rule for name, rule in _BY_NAME.items()}


def real_rule_for(op: Any) -> Callable[..., Any] | None:
    packet = getattr(op, "overloadpacket", None)
    return REAL_RULES.get(packet) or MATRIX_RULES.get(packet)
