"""Rewrites the standard nodes that TensorRT lacks, as others that it has."""

from blockwave.plugins.tensorrt.rewrites._rewriting import drop_scalar_reductions, rewrite_for_tensorrt

__all__ = ["drop_scalar_reductions", "rewrite_for_tensorrt"]
