"""Refuses double precision."""

from collections.abc import Sequence

import torch

from blockwave.errors import InputError
from blockwave.export.capture import Captured, dtype_of
from blockwave.export.diagnosis import describe_node


def refuse_float64(captured: Captured, inputs: Sequence[str]) -> None:
    """No back end has a float64 Conv, and rounding it unasked would change the model."""
    names = {node: f"input '{name}'" for node, name in zip(captured.inputs, inputs, strict=True)}
    names |= {node: f"'{captured.labels[node.name]}'" for node in captured.constants}
    for node in [*names, *captured.graph.nodes]:
        if dtype_of(node) in (torch.float64, torch.complex128):
            found = str(dtype_of(node)).removeprefix("torch.")
            remedy = "export with dtype float32 to cast it" if node in names else "compute it in float32"
            culprit = names.get(node) or f"the result of {describe_node(node)}"
            raise InputError(f"{culprit} is {found}, and no back end runs float64; {remedy}")
