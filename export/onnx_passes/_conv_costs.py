"""Whether the native FFT kernel should be clearly faster than an ordinary Conv."""

import math

import onnx_ir as ir

from blockwave.errors import InputError
from blockwave.graph.editing import NodeReplacement, constant_of, usual
from blockwave.plugins.portable.conv import Problem, price_of_conv, problem_of

# FftConv ties an engine to the plugin, and a GPU's direct kernels are better than a CPU's at small
# sizes. So the kernel must be large by any measure, and the predicted gain beyond doubt.
_LEAST_TAPS, _CLEAR_GAIN = 100, 3
_DTYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def kernel_of(conv: ir.Node) -> tuple[int, ...]:
    """The kernel's spatial sizes, or none if they are dynamic."""
    weight = conv.inputs[1]
    assert weight is not None
    if (constant := constant_of(weight)) is not None:
        return constant.shape[2:]
    return weight.shape.numpy()[2:] if weight.shape and weight.shape.is_static() else ()


def strides_of(conv: ir.Node) -> list[int]:
    return list(conv.attributes.get_ints("strides", [1] * len(kernel_of(conv))))


def pads_of(conv: ir.Node) -> list[int]:
    """For a stride of 1, if the node pads by `auto_pad`."""
    kernel, padding = kernel_of(conv), conv.attributes.get_string("auto_pad", "NOTSET")
    if padding.startswith("SAME"):
        less, more = [(taps - 1) // 2 for taps in kernel], [taps // 2 for taps in kernel]
        return less + more if padding == "SAME_UPPER" else more + less
    none = [0] * (2 * len(kernel))
    return list(conv.attributes.get_ints("pads", none)) if padding == "NOTSET" else none


def is_faster_by_fft(conv: ir.Node, replacement: NodeReplacement) -> bool:
    """False also for the kinds of Conv that FftConv cannot stand in for."""
    weight = conv.inputs[1]
    assert weight is not None
    if math.prod(kernel_of(conv)) < _LEAST_TAPS or weight.dtype not in _DTYPES:
        return False
    if max(conv.attributes.get_ints("dilations", [1])) > 1:
        return False
    stride = math.prod(strides_of(conv))
    if stride > 1 and conv.attributes.get_string("auto_pad", "NOTSET").startswith("SAME"):
        return False
    try:
        problem = problem_of(replacement, conv, pads_of(conv))
    except InputError:
        return False
    is_constant = constant_of(weight) is not None
    return price_of_conv(problem, is_constant) / stride >= _CLEAR_GAIN * _price_of_native(problem, is_constant)


def _price_of_native(problem: Problem, constant_weight: bool) -> float:
    """Nanoseconds on two AVX2 cores, rounded from the benchmark's workloads."""
    samples = 1.15 * math.prod(usual(extent.output) + usual(extent.taps) / 2 for extent in problem.extents)
    inputs, outputs = usual(problem.inputs), usual(problem.outputs)
    filters = problem.group * inputs * outputs
    planes = usual(problem.batch) * problem.group * (inputs + outputs) + (0 if constant_weight else filters)
    return planes * (150 + 0.6 * samples) + filters * samples * (0.05 * usual(problem.batch) + 0.1)
