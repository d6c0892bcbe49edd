"""Where opt_einsum is installed, it orders an einsum's products by their cost. Any order is right at every size."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch

from blockwave.torch_internals import size_in_example


@contextmanager
def ordering_contractions_by_example() -> Iterator[None]:
    """Otherwise each comparison of two costs would become a condition of the file."""
    with ExitStack() as stack:
        for module in filter(None, map(sys.modules.get, ("opt_einsum", "opt_einsum.contract"))):
            stack.enter_context(patch.object(module, "contract_path", _from_example(module.contract_path)))
        yield


def _from_example(contract_path: Callable[..., Any]) -> Callable[..., Any]:
    def plan(*operands: Any, **options: Any) -> Any:
        stand_ins = list(map(_at_example_size, operands))
        result = contract_path(*stand_ins, **options)
        if not options.get("einsum_call"):
            return result
        # In this form it also hands back the operands, to be multiplied.
        originals = dict(zip(map(id, stand_ins), operands, strict=True))
        return [originals.get(id(operand), operand) for operand in result[0]], result[1]

    return plan


def _at_example_size(operand: Any) -> Any:
    """An operand is anything with a shape, or the shape itself."""
    shape = getattr(operand, "shape", operand)
    if not (isinstance(shape, tuple) and any(isinstance(size, torch.SymInt) for size in shape)):
        return operand
    sizes = tuple(map(size_in_example, shape))
    if None in sizes:
        return operand
    return sizes if shape is operand else SimpleNamespace(shape=sizes)
