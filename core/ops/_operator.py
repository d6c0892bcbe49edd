"""What the operator table holds for each operator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

DOMAIN = "ai.blockwave"
# The version of the domain in an ONNX file. It grows when an operator is added or changed.
DOMAIN_OPSET = 1

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    """One of blockwave's ONNX operators.

    Attributes:
        name: The node's `op_type`, and the TensorRT plugin's name.
        version: The operator's own version, by which stored engines ask for its plugin.
        inputs: The names that `definition` uses.
        outputs: Likewise.
        attributes: Each attribute's name and default.
        definition: What the operator means, as standard nodes in ONNX's text syntax.
        output_shapes: From the inputs' shapes and the attributes. It raises `InputError` if they do not fit.
        constant_inputs: For each attribute that promises a fixed initializer, the index of that input.
    """

    name: str
    version: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    definition: str
    output_shapes: Callable[[Sequence[Shape], Mapping[str, Any]], list[Shape]]
    constant_inputs: Mapping[str, int] = field(default_factory=dict)

    def node_attributes(self, **given: Any) -> dict[str, Any]:
        """All the attributes of a node: those that are given, the other defaults, and those that TensorRT reads."""
        # Without a namespace, TensorRT silently inlines the definition instead of using the plugin.
        return {**self.attributes, **given, "plugin_namespace": DOMAIN, "plugin_version": str(self.version)}
