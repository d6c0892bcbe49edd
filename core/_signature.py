"""What a model takes and gives, and which sizes it is valid for."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import onnx

from blockwave._conditions import Expression, axes_in, describe, holds
from blockwave._errors import InputError, explained
from blockwave._files import dump_versioned, parse_versioned

_METADATA_KEY = "blockwave.signature"
_METADATA_VERSION = 1
MODULES_KEY = "blockwave.modules"
_MODULES_VERSION = 1


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. A dynamic axis is a name; `shape` is None if even the rank is unknown.

    A complex tensor has its own shape here, and a further last axis of 2 in the ONNX graph.
    """

    name: str
    dtype: str
    shape: tuple[int | str, ...] | None

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")


@dataclass(frozen=True)
class Axis:
    """The sizes from `minimum` to `maximum` that differ from `minimum` by a multiple of `divisor`."""

    minimum: int = 1
    maximum: int | None = None
    divisor: int = 1
    usual: int | None = None

    def allows(self, size: int) -> bool:
        within = self.minimum <= size and (self.maximum is None or size <= self.maximum)
        return within and (size - self.minimum) % self.divisor == 0

    def __str__(self) -> str:
        bounds = f"from {self.minimum} to {self.maximum}" if self.maximum else f"at least {self.minimum}"
        if self.divisor == 1:
            return bounds
        if self.minimum % self.divisor == 0:
            return f"a multiple of {self.divisor}, {bounds}"
        return f"{bounds}, in steps of {self.divisor}"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    axes: dict[str, Axis] = field(default_factory=dict)
    conditions: list[Expression] = field(default_factory=list)

    def sizes_of(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """The size of each dynamic axis, for inputs of these shapes. Raises if they are not legal."""
        sizes: dict[str, int] = {}
        for spec, shape in zip(self.inputs, shapes, strict=True):
            if problem := self._bind(spec, shape, sizes):
                raise InputError(f"input '{spec.name}' has shape {tuple(shape)}, but {problem}")
        for condition in self.conditions:
            if not holds(condition, sizes):
                found = ", ".join(f"{name} is {sizes[name]}" for name in sorted(axes_in(condition)))
                raise InputError(f"the model was exported for {describe(condition)}, but {found}")
        return sizes

    def _bind(self, spec: TensorSpec, shape: Sequence[int], sizes: dict[str, int]) -> str | None:
        if spec.shape is None:
            return None
        if len(shape) != len(spec.shape):
            return f"the model takes {describe_shape(spec.shape)}"
        for index, (size, wanted) in enumerate(zip(shape, spec.shape, strict=True)):
            if isinstance(wanted, int):
                if size != wanted:
                    return f"the model takes {describe_shape(spec.shape)}"
            elif not self.axes[wanted].allows(size):
                return f"axis {index} ({wanted}) must be {self.axes[wanted]}"
            elif sizes.setdefault(wanted, size) != size:
                return f"axis {index} ({wanted}) must be {sizes[wanted]}, as it is elsewhere"
        return None

    def shapes_at(self, sizes: Mapping[str, int]) -> list[tuple[int, ...]]:
        return [tuple(sizes[d] if isinstance(d, str) else d for d in spec.shape or ()) for spec in self.inputs]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Signature":
        inputs, outputs = (
            tuple(TensorSpec(s["name"], s["dtype"], None if s["shape"] is None else tuple(s["shape"])) for s in specs)
            for specs in (content["inputs"], content["outputs"])
        )
        axes = {name: Axis(**axis) for name, axis in content["axes"].items()}
        return cls(inputs, outputs, axes, content["conditions"])


def usual_sizes(axes: Mapping[str, Axis]) -> dict[str, int]:
    return {name: axis.usual for name, axis in axes.items() if axis.usual}


def describe_shape(shape: Sequence[int | str]) -> str:
    return f"({', '.join(map(str, shape))})"


def write_metadata(
    model: onnx.ModelProto, axes: Mapping[str, Axis], conditions: list[Expression], complex_names: list[str]
) -> None:
    """Record what the graph itself cannot say."""
    content = {
        "axes": {name: asdict(axis) for name, axis in axes.items()},
        "conditions": conditions,
        "complex": complex_names,
    }
    model.metadata_props.add(key=_METADATA_KEY, value=dump_versioned(_METADATA_KEY, _METADATA_VERSION, content, None))


def dump_modules(outputs: Sequence[tuple[str, int, str]]) -> str:
    """Each is a module's name, which of its calls this is, and the tensor that it returns, in running order."""
    return dump_versioned(MODULES_KEY, _MODULES_VERSION, {"outputs": outputs}, None)


def read_modules(model: onnx.ModelProto) -> list[tuple[str, int, str]]:
    stored = (
        parse_versioned(MODULES_KEY, _MODULES_VERSION, e.value) for e in model.metadata_props if e.key == MODULES_KEY
    )
    return [(module, call, tensor) for content in stored for module, call, tensor in content["outputs"]]


def read_signature(model: onnx.ModelProto) -> Signature:
    """The signature of any ONNX model. The graph has the last word, in case a tool has edited it."""
    stored: dict[str, Any] = {"axes": {}, "conditions": [], "complex": []}
    with explained("cannot read the model's metadata"):
        for entry in model.metadata_props:
            if entry.key == _METADATA_KEY:
                stored = parse_versioned(_METADATA_KEY, _METADATA_VERSION, entry.value)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = tuple(_spec_of(v, stored["complex"]) for v in model.graph.input if v.name not in weights)
        outputs = tuple(_spec_of(v, stored["complex"]) for v in model.graph.output)
        names = [d for spec in inputs for d in spec.shape or () if isinstance(d, str)]
        axes = {name: Axis(**stored["axes"].get(name, {})) for name in names}
        return Signature(inputs, outputs, axes, [c for c in stored["conditions"] if axes_in(c) <= set(axes)])


def _spec_of(value: onnx.ValueInfoProto, complex_names: list[str]) -> TensorSpec:
    if not value.type.HasField("tensor_type"):
        raise InputError(f"'{value.name}' is not a tensor; blockwave runs models on tensors only")
    tensor = value.type.tensor_type
    shape = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or f"{value.name}_{i}"
        for i, d in enumerate(tensor.shape.dim)
    )
    if value.name in complex_names:
        return TensorSpec(value.name, "complex64", shape[:-1])
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return TensorSpec(value.name, dtype, shape if tensor.HasField("shape") else None)
