"""The one operation that stands for every Fourier transform in a captured graph.

It puts no conditions on strides or sizes, as PyTorch's own operations would.
"""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, fx

# For each power of the length that the result is divided by: `norm` of a forward transform, then of an inverse one.
NORMS = {0.0: ("backward", "forward"), 0.5: ("ortho", "ortho"), 1.0: ("forward", "backward")}


@torch.library.custom_op("blockwave::transform", mutates_args=())
def transform_op(x: Tensor, axes: list[int], lengths: list[int], inverse: bool, half: str, power: float) -> Tensor:
    """`half` is "input" or "output" where that side is half of a real signal's spectrum, along the last of `axes`.

    The result is divided by the product of the lengths, to `power`.
    """
    names = {"": ("fftn", "ifftn"), "output": ("rfftn", "ihfftn"), "input": ("hfftn", "irfftn")}
    result: Tensor = getattr(torch.fft, names[half][inverse])(x, lengths, axes, NORMS[power][inverse])
    return result.resolve_conj().clone(memory_format=torch.contiguous_format)


@transform_op.register_fake
def _(x: Tensor, axes: list[int], lengths: list[int], inverse: bool, half: str, power: float) -> Tensor:
    sizes = dict(zip(axes, lengths, strict=True)) | ({axes[-1]: lengths[-1] // 2 + 1} if half == "output" else {})
    dtype = x.dtype.to_real() if half == "input" else x.dtype.to_complex()
    return x.new_empty([sizes.get(axis, size) for axis, size in enumerate(x.shape)], dtype=dtype)


TRANSFORM_OP = torch.ops.blockwave.transform.default


class TransformCall(NamedTuple):
    """The arguments of a `transform_op` node. A length is a number, or the node that computes it."""

    source: fx.Node
    axes: list[int]
    lengths: list[Any]
    inverse: bool
    half: str
    power: float

    @classmethod
    def of(cls, node: fx.Node) -> Self:
        return cls._make(node.args)
