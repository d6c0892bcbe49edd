"""Lets sizes of 1 through where only PyTorch's own shortcuts set them apart.

`matmul`, `contiguous` and others ask whether a size is 1, to choose strides, and the tracer records
that as it does a model's own branch. Running both the model and its graph there tells the two apart.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.export.capture import Captured
from blockwave.export.shapes._requests import AxisRequest
from blockwave.torch_internals import ASSERT_SCALAR


class _Unchecked(fx.Interpreter):
    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return None if target is ASSERT_SCALAR else target(*args, **kwargs)


def resized(examples: Sequence[Tensor], sizes: Mapping[AxisRequest, int]) -> list[Tensor]:
    """The examples, cut short or repeated."""
    tensors = list(examples)
    for request, size in sizes.items():
        tensor = tensors[request.input]
        indices = torch.arange(size, device=tensor.device) % tensor.shape[request.axis]
        tensors[request.input] = tensor.index_select(request.axis, indices)
    return tensors


def graph_agrees(captured: Captured, tensors: Sequence[Tensor]) -> bool:
    def run_graph(given: Sequence[Tensor]) -> Sequence[Tensor]:
        known = {**captured.constants, **dict(zip(captured.inputs, given, strict=True))}
        outputs: Sequence[Tensor] = _Unchecked(captured.program.graph_module).run(initial_env=known)
        return outputs

    def result_of(run: Callable[[Sequence[Tensor]], Sequence[Tensor]]) -> Sequence[Tensor]:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            # An example of zeros could make two different branches agree.
            return run([torch.rand_like(x) if x.is_floating_point() or x.is_complex() else x.clone() for x in tensors])

    try:
        pairs = list(zip(result_of(run_graph), result_of(captured.run_model), strict=True))
    except Exception:
        return False
    return all(ours.shape == theirs.shape and _close(ours, theirs) for ours, theirs in pairs)


def _close(ours: Tensor, theirs: Tensor) -> bool:
    tolerance = 1e-2 if theirs.element_size() == 2 else 1e-5
    ours, theirs = (tensor.to(torch.complex128) for tensor in (ours, theirs))
    return bool((ours - theirs).norm() <= tolerance * theirs.norm())
