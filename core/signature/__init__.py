"""What a model takes and gives, the sizes that it is valid for, and how an ONNX file records them."""

from blockwave.signature._conditions import Expression, follow_equalities, holds
from blockwave.signature._metadata import MODULES_KEY, dump_modules, read_modules, read_signature, write_metadata
from blockwave.signature._signature import Axis, Signature, TensorSpec, describe_shape, graph_shape, usual_sizes

__all__ = [
    "MODULES_KEY",
    "Axis",
    "Expression",
    "Signature",
    "TensorSpec",
    "describe_shape",
    "dump_modules",
    "follow_equalities",
    "graph_shape",
    "holds",
    "read_modules",
    "read_signature",
    "usual_sizes",
    "write_metadata",
]
