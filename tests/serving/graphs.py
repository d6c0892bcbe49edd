"""Small ONNX files, written directly because an export takes seconds."""

import numpy as np
import onnx
from onnx import parser

from blockwave.graph import single_node_model
from blockwave.signature import Axis, write_metadata

KERNEL = np.random.default_rng(0).standard_normal((2, 1, 33)).astype(np.float32)
PADS, GROUP = [16, 16], 2
ODD_NAME = 'a "b" }\\\nbackend: "évil" #'


def write_graph(path, text, axes=None, conditions=(), complex_names=(), renamed=None):
    """`text` is a graph in ONNX's own syntax, from its inputs on."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> graph {text}')
    for value in (*model.graph.input, *model.graph.output):
        value.name = (renamed or {}).get(value.name, value.name)
    for names in (names for node in model.graph.node for names in (node.input, node.output)):
        names[:] = [(renamed or {}).get(name, name) for name in names]
    write_metadata(model, axes or {}, list(conditions), list(complex_names))
    onnx.save(model, path)
    return path


def write_filter(path, gain=1, rows=4, dtype=np.float32, length=None, **saving):
    """FftConv with `gain` times KERNEL, on (batch, 2, length)."""
    model = single_node_model(("batch", 2, "length"), gain * KERNEL, PADS, GROUP, dtype)
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    write_metadata(model, {"batch": Axis(1, rows, 1, 1), "length": length or Axis(8, 256, 1, 64)}, [], [])
    onnx.save(model, path, **saving)
    return path


def write_lookup(path):
    """One number for each row. An index over 2 is legal to Triton, and fails in the middle of a run."""
    text = "(int64[n] index) => (float[n] value) <float[3] table = {10, 20, 30}> { value = Gather(table, index) }"
    return write_graph(path, text, {"n": Axis(1, 4, 1, 1)})


def write_scalars(path):
    text = """(float[n, 3] x, float gain) => (float[n, 3] y, float total) {
        y = Mul(x, gain)
        total = ReduceSum<keepdims = 0>(y)
    }"""
    return write_graph(path, text, {"n": Axis(1, 8, 1, 2)}, renamed={"x": ODD_NAME})
