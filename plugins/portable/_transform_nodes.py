"""Replaces the nodes that ask for a Fourier transform: ONNX's DFT and STFT, and the exporter's own."""

import math
from collections.abc import Mapping

import onnx_ir as ir
from onnx_ir.passes import common

from blockwave import _contract
from blockwave._errors import InputError
from blockwave._graphs import nodes_of
from blockwave.plugins.portable._fourier import Job, in_cheapest_order, transform
from blockwave.plugins.portable._graph import Constants, Dynamic, Operand, Size, usual
from blockwave.plugins.portable._labelled import Label, Labelled
from blockwave.plugins.portable._rewrite import Rewrite, constant_of
from blockwave.plugins.portable._stages import PART

# Lives only inside an export. Its inputs are the real part, the imaginary part if there is one, and
# the dynamic ones among `sizes`, which holds each axis's length, count, first input and first output.
TRANSFORM = "Transform"
_GUESSED_SIZE = 256


def replace_transforms(model: ir.Model, usual_sizes: Mapping[str, int]) -> tuple[list[ir.Node], list[str]]:
    """Returns the nodes that were replaced, and why any others were left."""
    replacers = {(_contract.DOMAIN, TRANSFORM): _replace_ours, ("", "DFT"): _replace_dft, ("", "STFT"): _replace_stft}
    constants, replaced, left = Constants(model), [], []
    for node in nodes_of(model):
        if replacer := replacers.get((node.domain, node.op_type)):
            try:
                replacer(Rewrite(node, constants, usual_sizes), node)
                replaced.append(node)
            except _UnsuitableError as error:
                left.append(f"{node.op_type} node '{node.name}': {error}")
    if replaced:
        common.RemoveUnusedNodesPass()(model)
    return replaced, left


class _UnsuitableError(InputError):
    pass


def _replace_ours(rewrite: Rewrite, node: ir.Node) -> None:
    attributes, given = node.attributes, [value for value in node.inputs if value is not None]
    sizes: list[Size] = list(attributes.get_ints("sizes", ()))
    dynamic = attributes.get_ints("dynamic", ())[1:]  # the first is there because a list cannot be empty
    parts, operands = given[: len(given) - len(dynamic)], given[len(given) - len(dynamic) :]
    for index, operand in zip(dynamic, operands, strict=True):
        sizes[index] = Dynamic(operand, usual(sizes[index]), rewrite)
    axes, real_output = attributes.get_ints("axes", ()), len(node.outputs) == 1
    bounded = attributes.get_ints("bounded", ())
    jobs = [
        Job(axis, *sizes[4 * i : 4 * i + 4], hermitian=real_output and i == len(axes) - 1, bounded=bool(bounded[i]))  # type: ignore[misc,arg-type]
        for i, axis in enumerate(axes)
    ]
    shape = rewrite.sizes_of(parts[0], list(attributes.get_ints("shape", ())))
    jobs = in_cheapest_order(jobs, shape, real_input=len(parts) == 1)

    data = Labelled(rewrite, rewrite.as_float32(parts[0]), dict(enumerate(shape)))
    if len(parts) == 2:
        data = data.stack(Labelled(rewrite, rewrite.as_float32(parts[1]), data.sizes), PART, before=jobs[0].axis)
    result = transform(data, jobs, attributes.get_int("sign", -1), attributes.get_float("power", 0))
    results = [result] if real_output else [result.take(PART, index) for index in range(2)]
    order = range(len(shape))
    rewrite.finish(*(part.arrange([*order, PART]).shaped([axis] for axis in order) for part in results))


def _signal(rewrite: Rewrite, node: ir.Node) -> Labelled:
    """The first input, whose last axis holds one part or two."""
    value = node.inputs[0]
    assert value is not None
    if value.dtype == ir.DataType.DOUBLE:
        raise _UnsuitableError("it is in float64")
    if value.shape is None or value.shape[-1] not in (1, 2):
        raise _UnsuitableError("the file does not say whether its input is real or complex")
    *sizes, parts = rewrite.sizes_of(value, [1, *[_GUESSED_SIZE] * (len(value.shape) - 1)])
    labels: dict[Label, Size] = dict(enumerate(sizes))
    return Labelled(rewrite, rewrite.as_float32(value), labels | {PART: parts})


def _fixed(node: ir.Node, index: int, name: str) -> int | None:
    if index >= len(node.inputs) or node.inputs[index] is None:
        return None
    if (constant := constant_of(node.inputs[index])) is None:
        raise _UnsuitableError(f"its {name} is not a constant")
    return int(constant.item())


def _interleaved(data: Labelled, rank: int) -> Operand:
    labels = [*range(rank), PART]
    return data.arrange(labels).shaped([label] for label in labels)


def _replace_dft(rewrite: Rewrite, node: ir.Node) -> None:
    data = _signal(rewrite, node)
    rank, opset = len(data.sizes) - 1, rewrite.opset
    axis = node.attributes.get_int("axis", 1) if opset < 20 else _fixed(node, 2, "axis")
    axis = (-2 if axis is None else axis) % (rank + 1)
    inverse, onesided = (bool(node.attributes.get_int(name, 0)) for name in ("inverse", "onesided"))
    hermitian, size = inverse and onesided, data.sizes[axis]

    length = (size - 1) * 2 if hermitian else size
    if (given := node.inputs[1] if len(node.inputs) > 1 else None) is not None:
        constant = constant_of(given)
        at_run_time = Dynamic(
            rewrite.reshape(rewrite.op("Cast", given, to=int(ir.DataType.INT64)), [1]), usual(length), rewrite
        )
        length = at_run_time if constant is None else int(constant.item())
    used = length // 2 + 1 if hermitian else length
    if given is not None:
        data = data.crop({axis: (0, rewrite.smaller(size, used))})
    job = Job(axis, length, length // 2 + 1 if onesided and not inverse else length, hermitian=hermitian)
    rewrite.finish(_interleaved(transform(data, [job], 1 if inverse else -1, 1 if inverse else 0), rank))


def _replace_stft(rewrite: Rewrite, node: ir.Node) -> None:
    data = _signal(rewrite, node)
    step, length = _fixed(node, 1, "frame_step"), _fixed(node, 3, "frame_length")
    window = node.inputs[2] if len(node.inputs) > 2 else None
    if length is None and window is not None:
        (taps,) = rewrite.sizes_of(window, [_GUESSED_SIZE])
        length = taps if isinstance(taps, int) else None
    if step is None or length is None or min(step, length) < 1:
        raise _UnsuitableError("its frames have no fixed size")

    frames, block = (data.sizes[1] - length) // step + 1, math.gcd(step, length)
    data = data.crop({1: (0, frames * step + (length - step))})
    data = data.split(1, {1: data.sizes[1] // block, "within": block})
    indices = Labelled.counting(rewrite, 2, length // block).combine(
        "Add", Labelled.counting(rewrite, 1, frames, step // block)
    )
    data = data.gather([1], indices).merge({0: [0], 1: [1], 2: [2, "within"], PART: [PART]})
    if window is not None:
        data = data.combine("Mul", Labelled(rewrite, rewrite.as_float32(window), {2: length}))
    count = length // 2 + 1 if node.attributes.get_int("onesided", 1) else length
    rewrite.finish(_interleaved(transform(data, [Job(2, length, count)], -1, 0), 3))
