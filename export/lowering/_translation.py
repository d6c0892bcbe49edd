"""Hands a lowered program to PyTorch's ONNX exporter."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx_ir as ir
import torch
from torch import fx
from torch.export import ExportedProgram

from blockwave.errors import InputError, summarize
from blockwave.export.capture import operation_of
from blockwave.export.lowering._corrections import corrected_translations
from blockwave.export.lowering._origins import hand_origins_to_exporter, take_origins_from_exporter
from blockwave.graph import NodeOrigin
from blockwave.torch_internals import is_missing_translation, node_being_translated


def translate(program: ExportedProgram, opset: int) -> ir.Model:
    """The raw graph. The exporter's own optimizer is left out, because some of its rewrites change values."""
    _keep_negative_zeros_apart(program)
    hand_origins_to_exporter(program)
    table = corrected_translations(program)
    with _naming_what_has_no_translation():
        translated = torch.onnx.export(
            program, opset_version=opset, custom_translation_table=table, optimize=False, verbose=False
        )
    assert translated is not None
    model: ir.Model = translated.model
    take_origins_from_exporter(model)
    return model


@contextmanager
def _naming_what_has_no_translation() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        node, cause = None, error
        while cause.__cause__ is not None and isinstance(cause.__cause__, Exception):
            node, cause = node_being_translated(cause) or node, cause.__cause__
        is_refusal = isinstance(cause, InputError | NotImplementedError)
        if node is None or not (is_refusal or is_missing_translation(cause)):
            raise
        origin = NodeOrigin.parse(node.meta.get("stack_trace") or "")
        line = f" at {origin.file}:{origin.line}" if origin and origin.file else ""
        name = getattr(operation_of(node) or node.target, "__name__", "").lstrip("_")
        reason = summarize(cause) if is_refusal else "it has no ONNX form; write it with other operations"
        raise InputError(f"{name}{line}: {reason}") from error


def _keep_negative_zeros_apart(program: ExportedProgram) -> None:
    """The exporter shares equal constants, and 0.0 equals -0.0. The least negative float64 rounds to -0.0 too."""

    def distinct(value: Any) -> Any:
        is_negative_zero = isinstance(value, float) and value == 0 and math.copysign(1, value) < 0
        return -math.ulp(0.0) if is_negative_zero else value

    for module in program.graph_module.modules():
        if isinstance(module, fx.GraphModule):
            for node in module.graph.nodes:
                node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), distinct)
            module.recompile()
