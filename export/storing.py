"""The last step of an export, and of `optimize`: the form in which the file holds blockwave's operators."""

from collections.abc import Mapping
from dataclasses import dataclass

import onnx
import onnx_ir as ir

from blockwave.errors import InputError
from blockwave.graph import add_definitions
from blockwave.plugins.choice import OPERATORS_OF, use_kernels
from blockwave.plugins.portable import lower_operators, store_as_calls
from blockwave.plugins.tensorrt.rewrites import rewrite_for_tensorrt


@dataclass(frozen=True)
class FileForm:
    """The arguments of `export` that have these names."""

    portable: bool = False
    native: str | None = None

    def __post_init__(self) -> None:
        if self.native is not None and self.native not in OPERATORS_OF:
            raise InputError(f"native is {self.native!r}, but must be one of {', '.join(OPERATORS_OF)}")
        if self.native is not None and self.portable:
            raise InputError("a file cannot be both portable and native")

    def lower(self, model: ir.Model, usual_sizes: Mapping[str, int], largest_sizes: Mapping[str, int]) -> None:
        if self.native == "tensorrt":
            rewrite_for_tensorrt(model, for_rtx=False)
        if self.portable:
            lower_operators(model, usual_sizes, largest_sizes=largest_sizes)
        else:
            store_as_calls(model, usual_sizes, largest_sizes)

    def serialize(self, model: ir.Model) -> onnx.ModelProto:
        """Requires `lower`."""
        proto = ir.to_proto(model)
        if self.native is not None:
            use_kernels(proto, OPERATORS_OF[self.native])
        add_definitions(proto)
        return proto
