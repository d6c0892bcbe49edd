"""Some operators take their result's size from a tensor's values. Where those are constant, so is the size."""

from typing import Any

import torch
from torch import Tensor

from blockwave.export.capture.values._example_run import ExampleRun
from blockwave.torch_internals import LiveTrace, tree_leaves, tree_map

aten = torch.ops.aten
_SIZED_BY_VALUES = (aten.argwhere, aten.bincount, aten.masked_select, aten.nonzero)


def with_constant_sizes(trace: LiveTrace, run: ExampleRun, operator: Any, args: Any, kwargs: Any) -> Any:
    """The same call in a form whose size the trace can tell, as (operator, args, kwargs). Otherwise NotImplemented."""

    def is_constant(operands: Any) -> bool:
        tensors = [leaf for leaf in tree_leaves(operands) if isinstance(leaf, Tensor) and trace.is_stand_in(leaf)]
        return all((node := trace.node_of(tensor)) and not run.causes(node) for tensor in tensors)

    def real(operand: Any) -> Any:
        return run.value(node) if isinstance(operand, Tensor) and (node := trace.node_of(operand)) else operand

    def is_constant_mask(index: Tensor | None) -> bool:
        return index is not None and index.dtype == torch.bool and index.ndim > 0 and is_constant(index)

    # One number is written with a Where, which needs no positions.
    writes_many = operator in (aten.index_put.default, aten.index_put_.default) and args[2].ndim > 0
    if (operator is aten.index.Tensor or writes_many) and any(map(is_constant_mask, args[1])):
        indices = []
        for index in args[1]:
            if is_constant_mask(index):
                mask = real(index)
                with trace.paused():
                    indices += [positions.clone() for positions in mask.nonzero(as_tuple=True)]
            else:
                indices.append(index)
        return operator, (args[0], indices, *args[2:]), kwargs
    if operator is aten.narrow.Tensor and is_constant(args[2]):
        start = real(args[2])
        with trace.paused():
            return aten.narrow.default, (*args[:2], int(start), *args[3:]), kwargs
    if operator is aten.tensor_split.tensor_indices_or_sections and is_constant(args[1]):
        places = real(args[1])
        with trace.paused():
            split = aten.tensor_split.indices if places.ndim else aten.tensor_split.sections
            return split, (args[0], places.tolist(), *args[2:]), kwargs
    if operator is aten.repeat_interleave.self_Tensor and len(args) == 3 and is_constant(args[1]):
        repeats = real(args[1])
        with trace.paused():
            if repeats.numel() == 1:
                return aten.repeat_interleave.self_int, (args[0], int(repeats), args[2]), kwargs
            return aten.index_select.default, (args[0], args[2], torch.repeat_interleave(repeats)), {}
    is_sized_by_values = operator.overloadpacket in _SIZED_BY_VALUES or operator is aten.repeat_interleave.Tensor
    if is_sized_by_values and is_constant((args, kwargs)):
        args, kwargs = tree_map(real, (args, kwargs))
        with trace.paused():
            return aten.clone.default, (operator(*args, **kwargs).contiguous(),), {}
    return NotImplemented
