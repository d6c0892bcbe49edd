"""Replays a captured graph with blockwave's operations spelled as ONNX nodes, and traces the replay.

So each rule is ordinary PyTorch code, and works on dynamic sizes as any model does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from blockwave._errors import InputError
from blockwave.export._capture import Captured, trace
from blockwave.export._diagnosis import describe_node
from blockwave.export._dynamic import Request
from blockwave.export._rules import RULES


class _Replay(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False

    def run_node(self, node: fx.Node) -> Any:
        try:
            return super().run_node(node)
        except InputError as error:
            raise InputError(f"{describe_node(node)}: {error}") from None

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return RULES.get(target, target)(*args, **kwargs)

    def get_attr(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        value = super().get_attr(target, args, kwargs)
        # The branches of a torch.cond.
        return (lambda *operands: _Replay(value).run(*operands)) if isinstance(value, fx.GraphModule) else value


class _Lowered(nn.Module):
    """Takes and gives complex tensors with a last axis of 2."""

    def __init__(self, captured: Captured) -> None:
        super().__init__()
        for node, value in captured.constants.items():
            self.register_buffer(node.name, _as_real(value))
        self.replay: Callable[..., Sequence[Tensor]] = lambda module, tensors: _replay(captured, module, tensors)

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return [_as_real(output) for output in self.replay(self, tensors)]


def _as_real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _replay(captured: Captured, holder: nn.Module, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    given = dict(zip(captured.inputs, tensors, strict=True))
    given |= {node: getattr(holder, node.name) for node in captured.constants}
    known = {n: torch.view_as_complex(v) if n.meta["val"].is_complex() else v for n, v in given.items()}
    outputs: Sequence[Tensor] = _Replay(captured.program.graph_module).run(initial_env=known)
    return outputs


def lower(captured: Captured, examples: Sequence[Tensor], requests: Sequence[Request]) -> ExportedProgram:
    return trace(_Lowered(captured), [_as_real(example) for example in examples], requests)
