"""A model of one convolution, for trying a back end."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from blockwave.graph._operators import add_definitions, standard_opset
from blockwave.ops import DOMAIN, FFT_CONV


def single_node_model(
    x: Sequence[int | str],
    w: np.ndarray | Sequence[int | str],
    pads: Sequence[int],
    group: int,
    dtype: DTypeLike = np.float32,
) -> onnx.ModelProto:
    """`x` is the input's shape. `w` is a constant weight, or the shape of a run-time one."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    shapes = {"x": x} if isinstance(w, np.ndarray) else {"x": x, "w": w}
    weights = [numpy_helper.from_array(w.astype(dtype), "w")] if isinstance(w, np.ndarray) else []
    attributes = FFT_CONV.node_attributes(pads=list(pads), group=group, constant_weight=len(weights))
    node = helper.make_node(FFT_CONV.name, ["x", "w"], ["y"], name="conv", domain=DOMAIN, **attributes)
    inputs = [helper.make_tensor_value_info(name, element, shape) for name, shape in shapes.items()]
    output = helper.make_tensor_value_info("y", element, [None] * len(x))
    graph = helper.make_graph([node], FFT_CONV.name, inputs, [output], weights)
    opset = helper.make_opsetid("", standard_opset(np.dtype(dtype).name))
    model = helper.make_model(graph, opset_imports=[opset], ir_version=10)
    add_definitions(model)
    return model
