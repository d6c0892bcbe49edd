"""Hands a lowered program to PyTorch's ONNX exporter."""

import onnx_ir as ir
import torch
from torch.export import ExportedProgram


def translate(program: ExportedProgram, opset: int) -> ir.Model:
    """The raw graph. The exporter's own optimizer is left out, because some of its rewrites change values."""
    translated = torch.onnx.export(program, opset_version=opset, optimize=False, verbose=False)
    assert translated is not None
    model: ir.Model = translated.model
    return model
