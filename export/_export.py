"""The steps of an export, in order."""

from typing import Any

import onnx_ir as ir
import torch
from torch import nn

from blockwave import _contract
from blockwave._files import StrPath
from blockwave._modules import Call, evaluating
from blockwave._onnx_files import write_model
from blockwave._signature import usual_sizes, write_metadata
from blockwave.export import _onnx_passes
from blockwave.export._capture import capture, sizes_of_one_stay_dynamic
from blockwave.export._constants import fold_constants
from blockwave.export._diagnosis import diagnosed
from blockwave.export._dynamic import requested_axes
from blockwave.export._lowering import lower
from blockwave.export._naming import input_names, output_names
from blockwave.export._precision import cast_model, cast_tensor, parse_dtype, refuse_float64
from blockwave.export._ranges import Limits
from blockwave.plugins.portable._passes import replace_fft_convs


def export(
    model: nn.Module,
    args: Any,
    path: StrPath,
    dynamic_shapes: Any = None,
    dtype: torch.dtype | str | None = None,
    portable: bool = False,
) -> None:
    """Write `model`, in evaluation mode, as an ONNX file. The model itself is left as it was.

    `args` are example arguments of `forward`. Their tensors become the file's inputs, and anything
    else is fixed. `dynamic_shapes` is as in `torch.export.export`; a string also names an axis.
    `dtype` casts floating-point weights and inputs, as `model.to(dtype)` would. `portable` writes
    FFT convolutions as standard nodes, for runtimes that cannot load blockwave's code.
    """
    precision = parse_dtype(dtype)
    call = Call(args)
    context = f"cannot export {type(model).__name__}"
    with evaluating(model), torch.no_grad(), sizes_of_one_stay_dynamic(), diagnosed(context):
        inputs = input_names(model, call)
        requests = requested_axes(dynamic_shapes, model, call, inputs)
        examples = [cast_tensor(tensor, precision) for tensor in call.tensors]
        captured = capture(cast_model(model, precision), call, examples, requests)
        limits = Limits(requests, captured.program)
        fold_constants(captured)
        refuse_float64(captured, inputs)
        lowered = lower(captured, examples, requests)

        outputs = output_names(captured.output_paths, inputs)
        opset = _contract.opset_for("bfloat16" if captured.uses(torch.bfloat16) else "float32")
        translated = torch.onnx.export(lowered, opset_version=opset, optimize=False, verbose=False)
        assert translated is not None
        axes, conditions, formulas = limits.solve(lowered)
        graph = _onnx_passes.finish(translated.model, inputs, outputs, captured.labels, formulas)
        if portable:
            replace_fft_convs(graph, usual_sizes(axes))

    proto = ir.to_proto(graph)
    if _contract.fft_conv_nodes(proto):
        _contract.add_definition(proto)
    values = [*examples, *captured.outputs]
    complex_names = [name for name, value in zip(inputs + outputs, values, strict=True) if value.is_complex()]
    write_metadata(proto, axes, conditions, complex_names)
    write_model(proto, path)
