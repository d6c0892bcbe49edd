"""The steps of an export, in order."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from blockwave.export.capture import Captured, capture, cast_model, cast_tensor, parse_dtype
from blockwave.export.diagnosis import running_user_code, transforming_graph
from blockwave.export.fx_passes import fold_constants, recognise_convolutions, refuse_float64
from blockwave.export.lowering import complex_rule_for, lower, translate
from blockwave.export.naming import input_names, output_names
from blockwave.export.onnx_passes import Names, clean_up, swap_large_convs
from blockwave.export.shapes import AxisRequest, Limits, graph_agrees, requested_axes, resized
from blockwave.files import StrPath
from blockwave.graph import add_definitions, standard_opset, write_model
from blockwave.plugins.portable import lower_operators
from blockwave.plugins.portable.fourier import replace_transforms
from blockwave.signature import usual_sizes, write_metadata
from blockwave.torch_calls import ModelCall, evaluating
from blockwave.torch_internals import fewer_guards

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
    """Write a model, in evaluation mode, as an ONNX file. The model itself is left as it was.

    Args:
        model: Any module that `torch.export` can trace.
        args: Example arguments of `forward`, as a tuple. Their tensors become the file's inputs, and anything else is
            fixed at its value.
        path: The file to write. If the export fails, an earlier file there is kept.
        dynamic_shapes: As in `torch.export.export`. A string also names an axis.
        dtype: float32, float16 or bfloat16. It casts floating-point weights and inputs, as `model.to(dtype)` would.
        portable: Write FFT convolutions as standard nodes, for runtimes that cannot load blockwave's code.
        keep_convs: Leave ordinary convolutions as they are. By default, one that is clearly faster by FFT becomes one.

    Raises:
        InputError: If the model cannot be exported, or not for the sizes that were asked for. The message names the
            operation or the model's line.
        BlockwaveError: If the file cannot be written.
    """
    precision, call = parse_dtype(dtype), ModelCall(args)
    context = f"cannot export {type(model).__name__}"
    with evaluating(model), torch.no_grad(), fewer_guards() if dynamic_shapes else nullcontext():
        with running_user_code(context):
            inputs = input_names(model, call)
            requests = requested_axes(dynamic_shapes, model, call, inputs)
            examples = [cast_tensor(tensor, precision) for tensor in call.tensors]
            captured, limits, examples = _capture_widely(
                cast_model(model, precision), call, examples, requests, precision
            )

        with transforming_graph(context):
            recognise_convolutions(captured)
            fold_constants(captured)
            refuse_float64(captured, inputs)

            lowered = lower(captured, examples, [(request.input, request.axis) for request in requests])
            graph = translate(lowered, standard_opset("bfloat16" if captured.uses(torch.bfloat16) else "float32"))
            # Only now, because the translation may have added conditions.
            axes, conditions, axis_names = limits.solve(lowered)

            outputs = output_names(captured.output_paths, inputs)
            clean_up(graph, Names(inputs, outputs, captured.labels, axis_names))
            replace_transforms(graph, usual_sizes(axes))
            swapped, left = ([], []) if keep_convs else swap_large_convs(graph, usual_sizes(axes))
            if swapped:
                _LOG.info("%d x Conv became FftConv; keep_convs (--keep-convs) would leave them", len(swapped))
            for reason in left:
                _LOG.info("left the %s", reason)
            if portable:
                lower_operators(graph, usual_sizes(axes))

            proto = ir.to_proto(graph)
            add_definitions(proto)
            values = [*examples, *captured.outputs]
            complex_names = [name for name, value in zip(inputs + outputs, values, strict=True) if value.is_complex()]
            write_metadata(proto, axes, conditions, complex_names)
    write_model(proto, path)


def _capture_widely(
    model: nn.Module,
    call: ModelCall,
    examples: list[Tensor],
    requests: Sequence[AxisRequest],
    precision: torch.dtype | None,
) -> tuple[Captured, Limits, list[Tensor]]:
    """A trace at a size of 1 may be good for that size alone, where one at 2 is good for every size."""

    def attempt(tensors: list[Tensor]) -> tuple[Captured, Limits, list[Tensor]]:
        captured = capture(model, call, tensors, [(r.input, r.axis) for r in requests], precision, complex_rule_for)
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
