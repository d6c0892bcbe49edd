"""Hands a lowered program to PyTorch's ONNX exporter."""

import math
from typing import Any

import onnx_ir as ir
import torch
from torch import fx
from torch.export import ExportedProgram

from blockwave.export.lowering._corrections import corrected_translations
from blockwave.export.lowering._origins import hand_origins_to_exporter, take_origins_from_exporter


def translate(program: ExportedProgram, opset: int) -> ir.Model:
    """The raw graph. The exporter's own optimizer is left out, because some of its rewrites change values."""
    _keep_negative_zeros_apart(program)
    hand_origins_to_exporter(program)
    table = corrected_translations(program)
    translated = torch.onnx.export(
        program, opset_version=opset, custom_translation_table=table, optimize=False, verbose=False
    )
    assert translated is not None
    model: ir.Model = translated.model
    take_origins_from_exporter(model)
    return model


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
