"""Opens a `.pt2` file as a model."""

import inspect
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from torch import nn

from blockwave.archives import check_archive
from blockwave.errors import InputError, explained
from blockwave.export.diagnosis import running_user_code
from blockwave.torch_internals import ASSERT_TENSOR_METADATA, keyword_names, named_arguments


class _Program(nn.Module):
    """Wraps an exported program so that `forward` takes every argument by position, and shows their names."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        for node in program.graph.find_nodes(op="call_function", target=ASSERT_TENSOR_METADATA):
            program.graph.erase_node(node)  # they would forbid a cast
        self.module = program.module()
        names = list(inspect.signature(self.module.forward).parameters)
        keywords = keyword_names(program)

        def forward(self: _Program, *values: Any) -> Any:
            count = len(values) - len(keywords)
            return self.module(*values[:count], **dict(zip(keywords, values[count:], strict=True)))

        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in ["self", *names]]
        forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.forward = MethodType(forward, self)


def open_program(path: Path) -> nn.Module:
    with explained(f"cannot read {path}"):
        check_archive(path)
    with (
        explained(f"cannot read {path}"),
        path.open("rb") as file,
        running_user_code(f"cannot read {path} as a .pt2 file"),
    ):
        program = torch.export.load(file)
    for node in program.graph.nodes:
        if any(named_arguments(node).get(flag) is True for flag in ("train", "training")):
            raise InputError(f"{path} was captured in training mode; call model.eval() before torch.export.export")
    return _Program(program)
