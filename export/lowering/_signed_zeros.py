"""Keeps the sign of a zero wherever a later node turns it into a large difference.

The angle of -1 + 0j is pi and that of -1 - 0j is -pi, and the angle of a masked bin is 0 or pi by the signs of its
zeros. The usual rules skip the arithmetic on a part that is known to be zero, which changes those signs. The rules
here do all of PyTorch's arithmetic, and only nodes that lead to such an operation pay for them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.export.capture import ISTFT_OP, POWER_OP, STFT_OP, TRANSFORM_OP, dtype_of, operation_of
from blockwave.export.lowering._deferred_stft import lower_stft
from blockwave.export.lowering._pairs import Pair, unit_with_sign_of
from blockwave.export.lowering._pruned_transforms import lower_transform
from blockwave.export.lowering._rotations import Rotated
from blockwave.torch_internals import LAZY_CONJUGATE, PHYSICAL_CONJUGATE

aten = torch.ops.aten
_READ_SIGNS = (aten.angle, aten.atan2, aten.arctan2, aten.copysign, aten.signbit)
_HAVE_A_BRANCH_CUT = (
    *(aten.log, aten.log10, aten.log1p, aten.log2, aten.pow, aten.rsqrt, aten.sqrt),
    *(aten.acos, aten.acosh, aten.asin, aten.asinh, aten.atan, aten.atanh),
)
# Whether these give 0 or -0 does not follow from the signs of their operands' zeros, or depends on an order of sums.
_FORGET_SIGNS = (
    *(aten.abs, aten.addmm, aten.bmm, aten.einsum, aten.linear, aten.matmul, aten.mm),
    *(aten.conv1d, aten.conv2d, aten.conv3d, aten.convolution),
    *(op.overloadpacket for op in (TRANSFORM_OP, STFT_OP, ISTFT_OP, POWER_OP)),
)


def nodes_whose_zero_signs_matter(graph: fx.Graph) -> set[fx.Node]:
    found: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if _reads_signs(node) or (node in found and operation_of(node) not in _FORGET_SIGNS):
            found.update(source for source in node.all_input_nodes if dtype_of(source) != torch.bool)
    return found


def signed_rule_for(node: fx.Node) -> Callable[..., Any] | None:
    """None where the usual rule keeps the signs. The rule's first argument is the overload."""
    dtype = dtype_of(node)
    if dtype is not None and dtype.is_complex:
        return SIGNED_COMPLEX_RULES.get(operation_of(node))
    if dtype is None or not dtype.is_floating_point:
        return None
    real_rules: dict[Any, Callable[..., Any]] = {
        aten.add: _add_real,
        aten.where: lambda op, mask, x, y: _select(mask, x, y, dtype),
        aten.masked_fill: lambda op, x, mask, value: _select(mask, value, x, dtype),
    }
    return real_rules.get(operation_of(node))


def _reads_signs(node: fx.Node) -> bool:
    if operation_of(node) is aten.pow and isinstance(node.args[1], int):
        return False
    is_complex = dtype_of(node) == torch.complex64
    return operation_of(node) in _READ_SIGNS or (is_complex and operation_of(node) in _HAVE_A_BRANCH_CUT)


def _written_out(value: Any) -> Pair:
    """As PyTorch promotes an operand: a real one gets an imaginary part of +0."""
    pair = Pair(value.real, value.imag) if isinstance(value, complex) else Pair.of(value)
    return Pair(*pair.tensors())


def _add(op: Any, x: Any, y: Any, alpha: Any = 1) -> Pair:
    """PyTorch multiplies by alpha even if it is 1, and subtracts by negating it."""
    first, second = _written_out(x), _written_out(y) * _written_out(alpha)
    if isinstance(y, int | float | complex):
        first, second = second, first
    return Pair(_sum(first.re, second.re), _sum(first.im, second.im))


def _add_real(op: Any, x: Any, y: Any, alpha: Any = 1) -> Any:
    """Adding 0 is how a model turns -0 into 0."""
    return (
        _sum(0.0, x)
        if isinstance(y, int | float) and y == 0 and alpha == 1 and x.is_floating_point()
        else op(x, y, alpha=alpha)
    )


def _sum(constant: Any, x: Tensor) -> Any:
    """ONNX Runtime drops the addition of a constant 0, but not a subtraction from one."""
    return constant - (-x)


def _select(mask: Tensor, x: Any, y: Any, dtype: torch.dtype) -> Tensor:
    """ONNX Runtime's Where turns -0 into 0, so the signs are selected apart from the magnitudes."""
    x, y = (
        v.to(dtype) if isinstance(v, Tensor) else torch.full((), v, dtype=dtype, device=mask.device) for v in (x, y)
    )
    return torch.where(mask, x, y).abs() * torch.where(mask, unit_with_sign_of(x), unit_with_sign_of(y))


def _select_complex(mask: Tensor, x: Any, y: Any) -> Pair:
    x, y = _written_out(x), _written_out(y)
    return Pair(_select(mask, x.re, y.re, torch.float32), _select(mask, x.im, y.im, torch.float32))


def _transform(op: Any, x: Any, axes: list[int], lengths: list[int], inverse: bool, half: str, power: float) -> Pair:
    """The first bin of a real signal has an imaginary part of +0. PyTorch's inverse is the conjugate of that."""
    re, im = lower_transform(x, axes, lengths, inverse, half, power).written().tensors()
    is_conjugate = inverse and isinstance(Rotated.of(x).source, Tensor) and len(axes) == 1
    return Pair(_sum(0.0, re), -_sum(0.0, -im) if is_conjugate else _sum(0.0, im))


SIGNED_COMPLEX_RULES: dict[Any, Callable[..., Any]] = {
    aten.add: _add,
    aten.sub: lambda op, x, y, alpha=1: _add(op, x, y, -alpha),
    aten.rsub: lambda op, x, y, alpha=1: _add(op, y, x, -alpha),
    aten.mul: lambda op, x, y: _written_out(x) * _written_out(y),
    aten.div: lambda op, x, y: _written_out(x) / _written_out(y),
    aten.where: lambda op, mask, x, y: _select_complex(mask, x, y),
    aten.masked_fill: lambda op, x, mask, value: _select_complex(mask, value, x),
    TRANSFORM_OP.overloadpacket: _transform,
    STFT_OP.overloadpacket: lambda op, *args: lower_stft(*args).written().map(lambda part: _sum(0.0, part)),
    **dict.fromkeys([LAZY_CONJUGATE, PHYSICAL_CONJUGATE], lambda op, x: _written_out(x).conj()),
}
