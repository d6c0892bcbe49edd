"""The steps of an export, in order."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from blockwave import _contract
from blockwave._files import StrPath
from blockwave._modules import Call, evaluating
from blockwave._onnx_files import write_model
from blockwave._signature import usual_sizes, write_metadata
from blockwave.export import _onnx_passes
from blockwave.export._capture import Captured, capture, few_guards
from blockwave.export._constants import fold_constants
from blockwave.export._diagnosis import diagnosed
from blockwave.export._dynamic import Request, requested_axes
from blockwave.export._large_convs import swap_large_convs
from blockwave.export._lowering import lower
from blockwave.export._naming import input_names, output_names
from blockwave.export._precision import cast_model, cast_tensor, parse_dtype, refuse_float64
from blockwave.export._ranges import Limits
from blockwave.export._recognition import recognise_convolutions
from blockwave.export._unit_sizes import graph_agrees, resized
from blockwave.plugins.portable._passes import replace_fft_convs
from blockwave.plugins.portable._transform_nodes import replace_transforms

_LOG = logging.getLogger("blockwave.export")


def export(
    model: nn.Module,
    args: Any,
    path: StrPath,
    dynamic_shapes: Any = None,
    dtype: torch.dtype | str | None = None,
    portable: bool = False,
    *,
    keep_convs: bool = False,
) -> None:
    """Write `model`, in evaluation mode, as an ONNX file. The model itself is left as it was.

    `args` are example arguments of `forward`. Their tensors become the file's inputs, and anything
    else is fixed. `dynamic_shapes` is as in `torch.export.export`; a string also names an axis.
    `dtype` casts floating-point weights and inputs, as `model.to(dtype)` would. `portable` writes
    FFT convolutions as standard nodes, for runtimes that cannot load blockwave's code. An ordinary
    convolution becomes one by FFT where that is clearly faster, unless `keep_convs` is set.
    """
    precision = parse_dtype(dtype)
    call = Call(args)
    context = f"cannot export {type(model).__name__}"
    with evaluating(model), torch.no_grad(), few_guards(bool(dynamic_shapes)), diagnosed(context):
        inputs = input_names(model, call)
        requests = requested_axes(dynamic_shapes, model, call, inputs)
        examples = [cast_tensor(tensor, precision) for tensor in call.tensors]
        captured, limits, examples = _capture_widely(cast_model(model, precision), call, examples, requests, precision)
        recognise_convolutions(captured)
        fold_constants(captured)
        refuse_float64(captured, inputs)
        lowered = lower(captured, examples, requests)

        outputs = output_names(captured.output_paths, inputs)
        opset = _contract.opset_for("bfloat16" if captured.uses(torch.bfloat16) else "float32")
        translated = torch.onnx.export(lowered, opset_version=opset, optimize=False, verbose=False)
        assert translated is not None
        axes, conditions, formulas = limits.solve(lowered)
        graph = _onnx_passes.finish(translated.model, inputs, outputs, captured.labels, formulas)
        replace_transforms(graph, usual_sizes(axes))
        if not keep_convs and (swapped := swap_large_convs(graph, usual_sizes(axes))):
            _LOG.info("%d x Conv became FftConv; keep_convs (--keep-convs) would leave them", len(swapped))
        if portable:
            replace_fft_convs(graph, usual_sizes(axes))

    proto = ir.to_proto(graph)
    if _contract.fft_conv_nodes(proto):
        _contract.add_definition(proto)
    values = [*examples, *captured.outputs]
    complex_names = [name for name, value in zip(inputs + outputs, values, strict=True) if value.is_complex()]
    write_metadata(proto, axes, conditions, complex_names)
    write_model(proto, path)


def _capture_widely(
    model: nn.Module, call: Call, examples: list[Tensor], requests: Sequence[Request], precision: torch.dtype | None
) -> tuple[Captured, Limits, list[Tensor]]:
    """A trace at a size of 1 may be good for that size alone, where one at 2 is good for every size."""

    def attempt(tensors: list[Tensor]) -> tuple[Captured, Limits, list[Tensor]]:
        captured = capture(model, call, tensors, requests, precision)
        limits = Limits(requests, captured.program)
        limits.allow_sizes_of_one(lambda sizes: graph_agrees(captured, resized(tensors, sizes)))
        return captured, limits, tensors

    first = attempt(examples)
    if held := first[1].held_at_one():
        with suppress(Exception):  # the model may really need that 1, which the first attempt then reports
            second = attempt(resized(examples, dict.fromkeys(held, 2)))
            if second[1].allows_example():
                return second
    return first
