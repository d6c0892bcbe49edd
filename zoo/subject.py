"""What the trial needs to know about a model."""

import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

Axes = Mapping[int, str]
BATCH_AND_LENGTH: Axes = {0: "batch", -1: "length"}
BATCH_AND_PICTURE: Axes = {0: "batch", -2: "height", -1: "width"}
BATCH_ONLY: Axes = {0: "batch"}


@dataclass(frozen=True)
class Subject:
    """`axes` names each input's dynamic axes. It is empty for a model that has one size by design."""

    model: nn.Module
    inputs: Sequence[Tensor]
    axes: Sequence[Axes] = ()


class Calling(nn.Module):
    """A function as a module. The function gets `layers` by name, after the inputs."""

    def __init__(self, function: Callable[..., Any], **layers: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.layers = nn.ModuleDict(layers)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs, **self.layers)


def sound(*shape: int) -> Tensor:
    return torch.randn(shape) / 10


def skip_package_init(name: str) -> None:
    """For a package whose `__init__` imports what only its training or its downloads need."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named '{name}'")
    sys.modules[name] = importlib.util.module_from_spec(spec)


def declare_torchvision_operators() -> None:
    """torchvision's import needs these to exist, though no model here calls them. See `zoo` in the Makefile."""
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
