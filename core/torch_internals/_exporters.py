"""The logs, errors and programs of `torch.export` and `torch.onnx`."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch import Tensor, fx, nn
from torch.export import ExportedProgram

# These log whole graphs when a trace fails.
TRACER_LOGGERS = ("torch.onnx", "torch.export", "torch._export", "torch.fx", "torch._subclasses")


@contextmanager
def no_partial_graphs() -> Iterator[None]:
    """`torch.export` prints what it has traced so far, if it stops at a tensor's values."""
    with patch("torch.export._trace.print", create=True):
        yield


@contextmanager
def skipping_idle_moves() -> Iterator[None]:
    """A `forward` may call `layer.to(x.device)`. That fails on a trace's weights, even where it changes nothing."""
    from torch._subclasses.fake_tensor import FakeTensor

    apply: Any = nn.Module._apply

    def apply_unless_idle(module: nn.Module, move: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        weights = [*module.parameters(recurse), *module.buffers(recurse)]
        is_idle = any(isinstance(w, FakeTensor) for w in weights) and all(move(w) is w for w in weights)
        return module if is_idle else apply(module, move, recurse)

    with patch.object(nn.Module, "_apply", apply_unless_idle):
        yield


def keyword_names(program: ExportedProgram) -> list[str]:
    """The arguments that the program was given by keyword when it was exported."""
    return list(program.call_spec.in_spec.child(1).context)


def is_missing_translation(error: BaseException) -> bool:
    """Whether `torch.onnx` raised this because it has no ONNX form for an operation."""
    from torch.onnx._internal.exporter._errors import DispatchError

    return isinstance(error, DispatchError)


def untraceable_operator(error: BaseException) -> str | None:
    """Its name, if the tracer raised this because it cannot tell what an operator gives."""
    from torch._subclasses import fake_tensor

    kinds = fake_tensor.DynamicOutputShapeException, fake_tensor.UnsupportedOperatorException
    return str(error.func.overloadpacket.__name__) if isinstance(error, kinds) else None


def node_being_translated(error: BaseException) -> fx.Node | None:
    """The node that `torch.onnx` was translating when it raised this."""
    frames = [
        frame for frame, _ in traceback.walk_tb(error.__traceback__) if "/torch/onnx/" in frame.f_code.co_filename
    ]
    nodes = [frame.f_locals.get("node") for frame in frames if frame.f_code.co_name == "_translate_fx_graph"]
    return nodes[-1] if nodes else None


def forget_input_checks(program: ExportedProgram) -> None:
    """Later passes would run this copy of the guards with Python's min and max, and so add stricter ones."""
    program._guards_code.clear()
