"""Asks the exporter for one particular ONNX node."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.ops import DOMAIN, DOMAIN_OPSET


def onnx_node(op: str, inputs: Sequence[Tensor], attributes: dict[str, Any], shape: Sequence[int]) -> Tensor:
    """Unlike a custom translation, this is never inlined."""
    version = DOMAIN_OPSET if op.startswith(DOMAIN) else None
    result = torch.onnx.ops.symbolic(op, inputs, attributes, dtype=inputs[0].dtype, shape=shape, version=version)
    return result if result.device == inputs[0].device else result.to(inputs[0].device)
