"""The steps of an export, in order."""

import functools
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from blockwave.errors import is_our_bug
from blockwave.export.branches import merging_branches, taking_both_ways
from blockwave.export.capture import Captured, CastModel, capture, cast_tensor, parse_dtype
from blockwave.export.diagnosis import running_user_code, transforming_graph
from blockwave.export.fx_passes import (
    HALF_DTYPES,
    fold_constants,
    prepare_fusion,
    protect_half_precision,
    recognise_convolutions,
    remove_float64,
    replace_masked_selections,
)
from blockwave.export.lowering import complex_rule_for, lower, translate
from blockwave.export.naming import input_names, output_names
from blockwave.export.onnx_passes import Names, clean_up, replace_fourier_convs, swap_large_convs
from blockwave.export.recompiling import recompiling
from blockwave.export.shapes import AxisRequest, GuardLog, Limits, requested_axes, resized
from blockwave.export.storing import FileForm
from blockwave.export.torchscript import as_python, class_name
from blockwave.files import StrPath
from blockwave.graph import standard_opset, write_model
from blockwave.graph.editing import add_size_checks
from blockwave.signature import largest_sizes, read_signature, usual_sizes, write_metadata
from blockwave.torch_calls import ModelCall, evaluating, forward_signature

_LOG = logging.getLogger("blockwave.export")


@merging_branches
def export(
    model: nn.Module,
    args: Any,
    path: StrPath,
    dynamic_shapes: Any = None,
    dtype: torch.dtype | str | None = None,
    portable: bool = False,
    *,
    kwargs: Mapping[str, Any] | None = None,
    keep_convs: bool = False,
    native: str | None = None,
) -> None:
    """Write a model, in evaluation mode, as an ONNX file. The model itself is left as it was.

    Args:
        model: Any module that `torch.export` can trace.
        args: Example arguments of `forward`, as a tuple. Their tensors become the file's inputs, and anything else is
            fixed at its value.
        path: The file to write. If the export fails, an earlier file there is kept.
        dynamic_shapes: As in `torch.export.export`. A string also names an axis.
        dtype: float32, float16 or bfloat16. It casts floating-point weights and inputs, as `model.to(dtype)` would.
        portable: Write only standard nodes and no functions, for runtimes that cannot load blockwave's code.
        kwargs: Example arguments by keyword. Their tensors become inputs too, after those of `args`.
        keep_convs: Leave ordinary convolutions as they are. By default, one that is clearly faster by FFT becomes one,
            and one with a Fourier basis becomes a short-time Fourier transform or its inverse.
        native: "cpu", "cuda" or "tensorrt". Write the Fourier transforms as that back end's native nodes, for a program
            that loads blockwave's library itself. By default they are functions, which need no library, and `load`
            and `build_engine` make the change.

    Warns:
        UserWarning: For each dynamic axis that takes fewer sizes than were asked for, with the model's line. The logger
            `blockwave.export` gives every axis's final range, at the INFO level. Also for a step in float64 that no
            back end runs, which the file does in float32.

    Raises:
        InputError: If the model cannot be exported, would overflow in `dtype`, or fixes the size of a dynamic axis. The
            message names the operation or the model's line.
        BlockwaveError: If the file cannot be written.
    """
    precision, guards = parse_dtype(dtype), GuardLog()
    call = ModelCall(args, kwargs, list(forward_signature(model).parameters))
    form = FileForm(portable, native)
    context = f"cannot export {class_name(model)}"
    with evaluating(model), torch.no_grad(), guards.recording() if dynamic_shapes else recompiling():
        with running_user_code(context), as_python(model) as traceable:
            inputs = input_names(model, call)
            requests = requested_axes(dynamic_shapes, model, call, inputs)
            dynamic_axes = [(request.input, request.axis) for request in requests]
            cast = CastModel.of(traceable, precision)
            examples = [cast_tensor(tensor, precision) for tensor in call.tensors]
            trace_at = functools.partial(
                capture,
                cast.model,
                call,
                dynamic_axes=dynamic_axes,
                precision=precision,
                has_complex_rule=complex_rule_for,
                before_cast=cast.before_cast if precision in HALF_DTYPES else None,
                make_call=functools.partial(taking_both_ways, requests),
            )
            captured, limits, examples = _capture_widely(trace_at, examples, requests, guards)

        with transforming_graph(context):
            if precision in HALF_DTYPES:
                protect_half_precision(captured, cast, examples)
            replace_masked_selections(captured)
            recognise_convolutions(captured)
            fold_constants(captured)
            roundings = remove_float64(captured, inputs, examples, was_cast=precision is not None)
            prepare_fusion(captured)

            lowered, graph = _lower_widely(captured, examples, dynamic_axes, limits)
            # Only now, because the translation may have added conditions.
            sizes = limits.solve(lowered)

            outputs = output_names(captured.output_paths, inputs)
            clean_up(graph, Names(inputs, outputs, captured.labels, sizes.exporter_names))
            if not keep_convs and (bases := replace_fourier_convs(graph, usual_sizes(sizes.axes))):
                _LOG.info("%d x convolution with a Fourier basis became Stft or Istft", len(bases))
            swapped, left = ([], []) if keep_convs else swap_large_convs(graph, usual_sizes(sizes.axes))
            if swapped:
                _LOG.info("%d x Conv became FftConv; keep_convs (--keep-convs) would leave them", len(swapped))
            for reason in left:
                _LOG.info("left the %s", reason)
            form.lower(graph, usual_sizes(sizes.axes), largest_sizes(sizes.axes))
            add_size_checks(graph, sizes.graph_conditions, sizes.places)

            proto = form.serialize(graph)
            values = [*examples, *captured.outputs]
            complex_names = [name for name, value in zip(inputs + outputs, values, strict=True) if value.is_complex()]
            write_metadata(proto, sizes.axes, sizes.conditions, complex_names, sizes.dropped_conditions)
    write_model(proto, path)
    for place, may_fail in captured.checks_left_out.items():
        level = logging.WARNING if may_fail else logging.INFO
        _LOG.log(level, "left out the check on values%s: the file does not make it", place)
    for line in read_signature(proto).describe_sizes():
        _LOG.info("dynamic sizes: %s", line)
    for narrowing in [*roundings, *sizes.narrowings]:
        warnings.warn(narrowing, stacklevel=3)


def _capture_widely(
    trace_at: Callable[[list[Tensor]], Captured],
    examples: list[Tensor],
    requests: Sequence[AxisRequest],
    guards: GuardLog,
) -> tuple[Captured, Limits, list[Tensor]]:
    """A trace in which a size is 1 may be good for that alone, where one of a larger example is good for every size."""

    def attempt(tensors: list[Tensor]) -> tuple[Captured, Limits, list[Tensor]]:
        limits, captured = Limits(requests, guards), trace_at(tensors)
        limits.add_trace(captured.program)
        return captured, limits, tensors

    captured, limits, _ = attempt(examples)
    if held := limits.held_by_a_one():
        try:
            wider, wider_limits, larger = attempt(resized(examples, held))
        except Exception as error:  # the model may really need that 1, which the first attempt then reports
            if is_our_bug(error):
                raise
        else:
            if wider_limits.allows_example():
                return wider, wider_limits, larger
    return captured, limits, examples


def _lower_widely(
    captured: Captured, examples: list[Tensor], dynamic_axes: Sequence[tuple[int, int]], limits: Limits
) -> tuple[ExportedProgram, ir.Model]:
    """The lowering is a trace too, and so may also be good only where a size is 1."""
    opset = standard_opset("bfloat16" if captured.uses(torch.bfloat16) else "float32")

    def attempt(tensors: list[Tensor]) -> tuple[ExportedProgram, ir.Model]:
        lowered = lower(captured, tensors, dynamic_axes)
        return lowered, translate(lowered, opset)

    first = attempt(examples)
    already = limits.held_by_a_one()
    if held := {axis: size for axis, size in limits.including(first[0]).held_by_a_one().items() if axis not in already}:
        with suppress(Exception):  # the captured graph may not take that size
            wider = attempt(resized(examples, held))
            if limits.including(wider[0]).allows_example():
                return wider
    return first
