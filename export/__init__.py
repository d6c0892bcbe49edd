"""From a PyTorch model to an ONNX file."""

from blockwave.export._export import export

__all__ = ["export"]
