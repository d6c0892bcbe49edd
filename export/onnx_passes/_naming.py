"""Gives the graph the caller's names, in place of the exporter's."""

import re
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from blockwave.graph import ORIGIN_KEY
from blockwave.graph.editing import nodes_of, values_of


def name_tensors(model: ir.Model, inputs: Sequence[str], outputs: Sequence[str], weights: Mapping[str, str]) -> None:
    """Requires that each output is a tensor of its own. Ensures that all names are distinct."""
    graph = model.graph
    ends = dict(zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True))
    taken = {*inputs, *outputs, *(value.name for value in values_of(model))}
    for value in values_of(model):
        wanted = weights.get(str(value.name), value.name) if value.is_initializer() else value.name
        if value not in ends and (wanted != value.name or wanted in ends.values()):
            while wanted in taken:
                wanted = f"{wanted}_"
            taken.add(wanted)
            value.name = wanted
    for value, name in ends.items():
        value.name = name


def name_axes(model: ir.Model, axes: Mapping[str, str]) -> None:
    """Ensures that every shape is in terms of the caller's names. `axes` maps the exporter's to them."""

    def renamed(size: int | ir.SymbolicDim) -> int | str | None:
        if isinstance(size, int) or size.value is None:
            return size if isinstance(size, int) else None
        if size.value.isdigit():
            return int(size.value)
        return axes.get(size.value) or re.sub(r"\bs\d+\b", lambda found: axes.get(found[0], found[0]), size.value)

    for value in values_of(model):
        if value.shape is not None:
            value.shape = ir.Shape([renamed(size) for size in value.shape])


def drop_tracing_notes(model: ir.Model) -> None:
    """They describe the replay, not the caller's model, and hold paths of the exporting machine."""
    parts: list[ir.Model | ir.Graph | ir.Node | ir.Value] = [
        model,
        *model.graphs(),
        *nodes_of(model),
        *values_of(model),
    ]
    for part in parts:
        for key in set(part.metadata_props) - {ORIGIN_KEY}:
            del part.metadata_props[key]
