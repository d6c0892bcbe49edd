"""Turns an ordinary Conv into FftConv where the native kernel should be clearly faster."""

import math
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from blockwave.errors import InputError
from blockwave.graph.editing import ConstantPool, NodeReplacement, Operand, constant_of, nodes_of, usual
from blockwave.ops import FFT_CONV
from blockwave.plugins.portable.conv import Problem, price_of_conv, problem_of

# FftConv ties an engine to the plugin, and a GPU's direct kernels are better than a CPU's at small
# sizes. So the kernel must be large by any measure, and the predicted gain beyond doubt.
_LEAST_TAPS, _CLEAR_GAIN = 100, 3
_STEEP_AT_ZERO = (
    "Sqrt", "Log", "Reciprocal", "Sign", "Floor", "Ceil", "NonZero",
    "Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual",
)  # fmt: skip
# Past these, the result is one term among many, or only a shape.
_MIXING = ("Conv", "ConvTranspose", FFT_CONV.name, "MatMul", "Gemm", "ReduceMean", "GlobalAveragePool", "Shape")
_DTYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def swap_large_convs(model: ir.Model, usual_sizes: Mapping[str, int]) -> list[ir.Node]:
    """Returns the nodes that were replaced. The caller adds FftConv's definition."""
    constants, swapped = ConstantPool(model), []
    for node in nodes_of(model):
        if (node.domain, node.op_type) == ("", "Conv") and _swap(NodeReplacement(node, constants, usual_sizes), node):
            swapped.append(node)
    return swapped


def _swap(replacement: NodeReplacement, node: ir.Node) -> bool:
    x, w, bias = (*node.inputs, None)[:3]
    assert x is not None
    assert w is not None
    constant = constant_of(w)
    shape = constant.shape if constant is not None else w.shape.numpy() if w.shape and w.shape.is_static() else ()
    rank, taps = len(shape) - 2, shape[2:]
    strides, dilations = (list(node.attributes.get_ints(name, [1] * rank)) for name in ("strides", "dilations"))
    if math.prod(taps) < _LEAST_TAPS or max(dilations) > 1 or w.dtype not in _DTYPES:
        return False
    if _needs_exact_zeros(node.outputs[0]):
        return False
    padding = node.attributes.get_string("auto_pad", "NOTSET")
    pads = list(node.attributes.get_ints("pads", [0] * 2 * rank)) if padding == "NOTSET" else [0] * 2 * rank
    if padding.startswith("SAME"):
        less, more = [(k - 1) // 2 for k in taps], [k // 2 for k in taps]
        pads = less + more if padding == "SAME_UPPER" else more + less
    try:
        problem = problem_of(replacement, node, pads)
    except InputError:
        return False
    direct = price_of_conv(problem, constant is not None) / math.prod(strides)
    if direct < _CLEAR_GAIN * _price_of_native(problem, constant is not None) or (
        padding.startswith("SAME") and max(strides) > 1
    ):
        return False

    weight = w if constant is None or w.is_initializer() else constant
    y = replacement.operator(
        FFT_CONV, x, weight, pads=pads, group=problem.group, constant_weight=int(constant is not None)
    )
    if max(strides) > 1:
        y = replacement.op("Slice", y, *map(np.array, ([0] * rank, [2**62] * rank, range(2, 2 + rank), strides)))
    if bias is not None:
        known = constant_of(bias)
        column: Operand = replacement.op(
            "Reshape", bias if known is None else known, np.array([-1] + [1] * rank), allowzero=0
        )
        y = replacement.op("Add", y, column)
    replacement.finish(y, cast=False)
    return True


def _needs_exact_zeros(result: ir.Value) -> bool:
    """Where a direct sum gives exactly 0, an FFT gives noise of either sign: a root or a threshold would show it."""
    seen, waiting = set(), [result]
    while waiting:
        for node, index in waiting.pop().uses():
            exponent = constant_of(node.inputs[1]) if node.op_type == "Pow" else np.ones(())
            fractional = exponent is None or bool(((exponent % 1 != 0) | (exponent < 0)).any())
            to_integer = (
                node.op_type == "Cast" and not ir.DataType(node.attributes.get_int("to", 0)).is_floating_point()
            )
            if node.op_type in _STEEP_AT_ZERO or fractional or to_integer or (node.op_type, index) == ("Div", 1):
                return True
            if node not in seen and node.op_type not in _MIXING and "Normalization" not in node.op_type:
                seen.add(node)
                waiting += node.outputs
    return False


def _price_of_native(problem: Problem, constant_weight: bool) -> float:
    """Nanoseconds on two AVX2 cores, rounded from the benchmark's workloads."""
    samples = 1.15 * math.prod(usual(extent.output) + usual(extent.taps) / 2 for extent in problem.extents)
    inputs, outputs = usual(problem.inputs), usual(problem.outputs)
    filters = problem.group * inputs * outputs
    planes = usual(problem.batch) * problem.group * (inputs + outputs) + (0 if constant_weight else filters)
    return planes * (150 + 0.6 * samples) + filters * samples * (0.05 * usual(problem.batch) + 0.1)
