"""A transform's dynamic sizes are the shape of an empty tensor, `S`. TensorRT-RTX reserves memory as if it were not."""

import math
import re
from collections.abc import Mapping

import onnx

from blockwave.graph import given_attributes, graphs_in, stored_calls
from blockwave.ops import Operator
from blockwave.signature import Axis, Signature, read_signature

# 1 GiB of float32.
_MOST_ELEMENTS = 1 << 28


def calls_with_too_many_sizes(model: onnx.ModelProto, profile: Signature) -> list[onnx.NodeProto]:
    """The stored calls whose `S` would take too much at the profile's largest sizes."""
    formulas = {
        value.name: [size.dim_param for size in value.type.tensor_type.shape.dim]
        for graph in graphs_in(model.graph)
        for value in graph.value_info
    }
    exported, found = read_signature(model).axes, []
    for call, operator in stored_calls(model):
        usual = _usual_shape(call, operator)
        if usual:
            name = call.input[len(operator.operands({**operator.attributes, **given_attributes(call)})[0]) - 1]
            stated = dict(enumerate(formulas.get(name, [])))
            sizes = [_largest(size, stated.get(axis, ""), exported, profile.axes) for axis, size in usual.items()]
            if math.prod(sizes) > _MOST_ELEMENTS:
                found.append(call)
    return found


def _usual_shape(call: onnx.NodeProto, operator: Operator) -> dict[int, int]:
    """By axis of `S`."""
    given = {**operator.attributes, **given_attributes(call)}
    if not given.get("dynamic"):
        return {}
    values = [size for sizes in operator.sizes({**given, "dynamic": None}, list[int]()).values() for size in sizes]
    return {axis: size for axis, size in zip(given["dynamic"], values, strict=False) if axis}


def _largest(usual: int, formula: str, exported: Mapping[str, Axis], profile: Mapping[str, Axis]) -> float:
    """An estimate: the size grows as the axes in its formula do, and a remainder may be as large as they are."""
    names = set(re.findall(r"\w+", formula)) & set(profile) or set(profile)
    largest = {name: profile[name].maximum or 1 for name in names}
    growth = max((size / (exported[name].usual or size) for name, size in largest.items()), default=1)
    return max(usual * growth, max(largest.values(), default=1) if "Mod" in formula else 1)
