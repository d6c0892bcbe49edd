"""Building and rewriting ONNX graphs, in onnx-ir's form."""

from blockwave.graph.editing._builder import (
    Builder,
    ConstantPool,
    CostEstimator,
    DynamicSize,
    NodeWriter,
    Operand,
    Placeholder,
    Size,
    ceil_div,
    is_constant,
    largest,
    product,
    usual,
)
from blockwave.graph.editing._node_names import NodeNamer, copy_origin
from blockwave.graph.editing._replacement import NodeReplacement
from blockwave.graph.editing._size_checks import add_size_checks, remove_size_checks
from blockwave.graph.editing._walking import (
    attributes_of,
    constant_of,
    graphs_of,
    is_standard,
    node_label,
    nodes_of,
    nodes_of_operators,
    values_of,
)

__all__ = [
    "Builder",
    "ConstantPool",
    "CostEstimator",
    "DynamicSize",
    "NodeNamer",
    "NodeReplacement",
    "NodeWriter",
    "Operand",
    "Placeholder",
    "Size",
    "add_size_checks",
    "attributes_of",
    "ceil_div",
    "constant_of",
    "copy_origin",
    "graphs_of",
    "is_constant",
    "is_standard",
    "largest",
    "node_label",
    "nodes_of",
    "nodes_of_operators",
    "product",
    "remove_size_checks",
    "usual",
    "values_of",
]
