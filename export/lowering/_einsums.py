"""An einsum that mixes a few channels in each bin of a spectrum, as a product and a sum.

ONNX Runtime's Einsum would transpose both operands, and then multiply one tiny matrix for each bin.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.torch_internals import is_concrete_int, size_in_example, statically_known_true

# The products take this many times the result's memory.
_MOST_TERMS = 16
_FEWEST_BINS = 16


def einsum(op: Any, equation: str, tensors: Sequence[Tensor], path: Any = None) -> Any:
    parsed = re.fullmatch(r"(\w+),(\w+)->(\w+)", equation.replace(" ", ""))
    if not parsed or not _mixes_channels_by_bin(parsed.groups(), tensors):
        return op(equation, tensors, path=path)
    *operands, result = parsed.groups()
    summed = [label for label in operands[0] if label not in result]
    # After the first axis, which may be a batch, the sum adds long runs.
    order = [result[0], *summed, *result[1:]] if len(result) > 1 else [*summed, result]
    first, second = (_aligned(x, labels, order) for x, labels in zip(tensors, operands, strict=True))
    return (first * second).sum([order.index(label) for label in summed])


def _mixes_channels_by_bin(labels: Sequence[str], tensors: Sequence[Tensor]) -> bool:
    first, second, result = labels
    if any(len(set(own)) < len(own) for own in labels) or any(x.dtype != torch.float32 for x in tensors):
        return False
    summed = set(first) - set(result)
    if not (summed and summed == set(second) - set(result) and first[-1] == second[-1] == result[-1]):
        return False
    terms = [[x.shape[own.index(label)] for label in sorted(summed)] for x, own in zip(tensors, labels, strict=False)]
    are_few = all(map(is_concrete_int, terms[0])) and 0 < math.prod(terms[0]) <= _MOST_TERMS
    are_same = all(statically_known_true(a == b) for a, b in zip(*terms, strict=True))
    return are_few and are_same and all((size_in_example(x.shape[-1]) or 0) >= _FEWEST_BINS for x in tensors)


def _aligned(x: Tensor, labels: str, order: Sequence[str]) -> Tensor:
    """With its axes in that order, and one of size 1 for each label that it lacks."""
    x = x.permute([labels.index(label) for label in order if label in labels])
    for axis, label in enumerate(order):
        x = x if label in labels else x.unsqueeze(axis)
    return x
