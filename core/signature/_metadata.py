"""The `blockwave.*` metadata of an ONNX file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import onnx

from blockwave.errors import InputError, reading_fields
from blockwave.files import dump_versioned, parse_versioned
from blockwave.signature._conditions import Expression, axes_in
from blockwave.signature._signature import Axis, Signature, TensorSpec

_METADATA_KEY = "blockwave.signature"
_METADATA_VERSION = 1
MODULES_KEY = "blockwave.modules"
_MODULES_VERSION = 1


def write_metadata(
    model: onnx.ModelProto,
    axes: Mapping[str, Axis],
    conditions: list[Expression],
    complex_names: list[str],
    dropped_conditions: Sequence[Expression] = (),
) -> None:
    """Record what the graph itself cannot say."""
    content = {
        "axes": {name: asdict(axis) for name, axis in axes.items()},
        "conditions": conditions,
        "complex": complex_names,
        "dropped_conditions": dropped_conditions,
    }
    model.metadata_props.add(key=_METADATA_KEY, value=dump_versioned(_METADATA_KEY, _METADATA_VERSION, content, None))


def dump_modules(outputs: Sequence[tuple[str, int, str]]) -> str:
    """Each is a module's name, which of its calls this is, and the tensor that it returns, in running order."""
    return dump_versioned(MODULES_KEY, _MODULES_VERSION, {"outputs": outputs}, None)


def read_modules(model: onnx.ModelProto) -> list[tuple[str, int, str]]:
    """What `dump_modules` stored, or nothing for a file from elsewhere."""
    with reading_fields("cannot read the model's metadata"):
        for entry in model.metadata_props:
            if entry.key == MODULES_KEY:
                stored = parse_versioned(MODULES_KEY, _MODULES_VERSION, entry.value)
                return [(module, call, tensor) for module, call, tensor in stored["outputs"]]
    return []


def read_signature(model: onnx.ModelProto) -> Signature:
    """The signature of any ONNX model. The graph has the last word, in case a tool has edited it."""
    stored: dict[str, Any] = {"axes": {}, "conditions": [], "complex": []}
    with reading_fields("cannot read the model's metadata"):
        for entry in model.metadata_props:
            if entry.key == _METADATA_KEY:
                stored = parse_versioned(_METADATA_KEY, _METADATA_VERSION, entry.value)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = tuple(_spec_of(v, stored["complex"]) for v in model.graph.input if v.name not in weights)
        outputs = tuple(_spec_of(v, stored["complex"]) for v in model.graph.output)
        names = [d for spec in inputs for d in spec.shape or () if isinstance(d, str)]
        axes = {name: Axis(**stored["axes"].get(name, {})) for name in names}
        kept, dropped = (
            [condition for condition in conditions if axes_in(condition) <= set(axes)]
            for conditions in (stored["conditions"], stored.get("dropped_conditions", []))
        )
        return Signature(inputs, outputs, axes, kept, dropped)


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
