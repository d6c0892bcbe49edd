"""Which stored calls a back end takes with its own kernels, and which it leaves as their portable form."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import onnx

from blockwave.graph import given_attributes, use_native_nodes
from blockwave.ops import DFT, Operator, fast_length
from blockwave.plugins import cpu, cuda

OPERATORS_OF: dict[str, tuple[str, ...]] = {
    "cpu": cpu.IMPLEMENTED_OPERATORS,
    "cuda": cuda.IMPLEMENTED_OPERATORS,
    "tensorrt": cuda.IMPLEMENTED_OPERATORS,  # the plugin is made of the same kernels
}

# An FFT's time hardly falls with the number of modes, and a matrix product's does. docs/transforms.md has the figures.
_MOST_MODES = 32
_MOST_MODES_AT_A_FAST_LENGTH, _LEAST_FAST_LENGTH = 12, 1024


def use_kernels(model: onnx.ModelProto, implemented: Collection[str], but_for: Collection[str] = ()) -> int:
    """Put native nodes in place of the stored calls that gain by it, and return how many. `but_for` names functions."""
    shapes = {
        value.name: [size.dim_value for size in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.value_info, *model.graph.output)
    }

    def gains(operator: Operator, call: onnx.NodeProto) -> bool:
        given = {**operator.attributes, **given_attributes(call)}
        if call.op_type in but_for:
            return False
        return operator.name in implemented and not (
            operator is DFT and _has_few_modes(given, shapes.get(call.input[0], []))
        )

    return use_native_nodes(model, gains)


def _has_few_modes(given: Mapping[str, Any], shape: Sequence[int]) -> bool:
    """A size of 0 is not known. A dynamic length's matrices would be made on each run."""
    if given["dynamic"]:
        return False
    sizes = [shape[axis] if axis < len(shape) else 0 for axis in given["axes"]]
    modes = [min(count, size or count) for count, size in zip(given["counts"], sizes, strict=True)]
    length = given["lengths"][-1]
    if max(modes) > _MOST_MODES or length < 4 * modes[-1]:
        return False
    return fast_length(length) != length or (modes[-1] <= _MOST_MODES_AT_A_FAST_LENGTH and length >= _LEAST_FAST_LENGTH)
