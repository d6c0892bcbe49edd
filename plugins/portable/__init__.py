"""blockwave's operators in standard ONNX nodes, for runtimes that cannot load its code."""

from blockwave.plugins.portable._operators import LEAST_OPSET, lower_operators

__all__ = ["LEAST_OPSET", "lower_operators"]
