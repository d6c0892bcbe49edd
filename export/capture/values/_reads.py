"""Gives the model a tensor's values where that is right for every input, and refuses by line where it is not."""

import functools
import itertools
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, TracebackType
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, fx, nn

from blockwave.errors import InputError, is_our_frame
from blockwave.export.capture.values._arrays import SharedArrays
from blockwave.export.capture.values._constant_sizes import with_constant_sizes
from blockwave.export.capture.values._example_run import DATA, ExampleRun
from blockwave.export.capture.values._influence import only_checks
from blockwave.export.diagnosis import any_line, state_error, state_warning
from blockwave.torch_calls import ModelCall
from blockwave.torch_internals import LiveTrace, size_in_example

_BRANCH = (
    "the model branches on the values in a tensor, and a file would keep only the example's way; "
    "compute both ways and choose with torch.where, or use torch.cond"
)
_NUMBER = (
    "the model turns values that depend on its input into Python's or NumPy's, and a file would keep the example's; "
    "compute with the tensor itself, and choose with torch.where or torch.cond"
)
_SHARED = (
    "a tensor here shares its memory with a NumPy array, and the model changes one and goes on to use the other, "
    "which an export cannot follow; copy it, with tensor.clone() or array.copy()"
)
# The parts of PyTorch that are written as a model is. The rest only passes a question on, or asks it for an operator.
_LAYER_MODULES = re.compile(r"torch\.(nn|distributions|functional|signal)\b")
_OPERATOR_MODULES = re.compile(
    r"torch\._(subclasses|refs|prims|decomp|meta)|blockwave\.(models|export\.capture\._binding)"
)


_current: ContextVar[tuple[LiveTrace, ExampleRun] | None] = ContextVar("example_run", default=None)


def constant_number(scalar: Tensor) -> Any:
    """What a scalar in the current trace holds, if no input or size affects it. Otherwise None."""
    if (current := _current.get()) is None or not current[0].is_recording:
        return None
    trace, run = current
    node = trace.node_of(scalar)
    if run.causes(node) if node else trace.is_stand_in(scalar):
        return None
    real = run.value(node) if node else scalar
    with trace.paused():
        return real.item()


class ValueReads:
    """A read is answered if no input affects the value, or if the model only checks it.

    `checks` has the place of each check, and whether other inputs could make it fail.
    """

    def __init__(
        self, model: nn.Module, examples: Sequence[Tensor], before_cast: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        self.checks: dict[str, bool] = {}
        self._examples, self._weights = examples, _named_weights(model)
        self._before_cast = before_cast or (lambda tensor: tensor)

    @contextmanager
    def answered(self, model: nn.Module, inputs: Sequence[Tensor]) -> Iterator[None]:
        """For use inside a trace, where `inputs` and the model's weights are stand-ins."""
        trace = LiveTrace()
        weights = [(stand_in, self._weights.get(name)) for name, stand_in in _named_weights(model).items()]
        examples = _by_node(trace, zip(inputs, self._examples, strict=True))
        run = ExampleRun(trace, examples, _by_node(trace, weights), self._before_cast)
        reader = _Reader(trace, run, self.checks, SharedArrays(trace, model, _asking_frames))
        token = _current.set((trace, run))
        try:
            with (
                trace.answering(reader.read, reader.decide, functools.partial(with_constant_sizes, trace, run)),
                trace.watching_assertions(reader.verify),
                trace.watching_nodes(reader.follow),
                trace.following_data(functools.partial(_check_new_data, model, trace, run)),
            ):
                yield
        finally:
            _current.reset(token)
            if reader.refusal:  # even if the model caught it, and went another way
                raise reader.refusal


class _Reader:
    def __init__(self, trace: LiveTrace, run: ExampleRun, checks: dict[str, bool], arrays: SharedArrays) -> None:
        self._trace, self._run, self._checks, self._arrays = trace, run, checks, arrays
        self._constants_seen: set[tuple[Any, int]] = set()
        self.refusal: InputError | None = None

    def read(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A number that is not answered stays symbolic, which serves for as long as Python need not know it."""
        if not isinstance(args[0], Tensor):  # TorchScript's constants come as the numbers that they wrap
            return args[0]
        nodes = {id(arg): self._trace.node_of(arg) for arg in args if isinstance(arg, Tensor)}
        if any(isinstance(arg, Tensor) and self._trace.is_stand_in(arg) and not nodes[id(arg)] for arg in args):
            return NotImplemented
        causes = frozenset().union(*(self._run.causes(node) for node in nodes.values() if node))
        name, frames = function.__name__.partition(".")[0], _asking_frames()
        if not self._is_check(frames, causes) and causes:
            if name in ("item", "_local_scalar_dense", "is_nonzero", "tolist", "__format__"):
                return NotImplemented
            self._fix_or_refuse(causes, frames, _BRANCH if name in ("equal", "allclose") else _NUMBER)
        values = [self._run.value(node) if (node := nodes.get(id(arg))) else arg for arg in args]
        with self._trace.paused():
            answer = function(values[0].detach(), *values[1:], **kwargs)
        if isinstance(answer, np.ndarray):  # a change to it would not reach the traced tensor
            answer = answer.view()
            answer.flags.writeable = False
            self._arrays.add(args[0], answer)
        return answer

    def decide(self, number: Any) -> Any:
        frames = _asking_frames()
        if not (node := self._trace.node_of(number)):
            return NotImplemented
        causes = self._run.causes(node)
        if not self._is_check(frames, causes):
            if DATA in causes and _operator_asks():
                return NotImplemented  # it may manage without an answer
            self._fix_or_refuse(causes, frames, _BRANCH if isinstance(number, torch.SymBool) else _NUMBER)
        return self._run.value(node)

    def verify(self, condition: fx.Node) -> None:
        """For an assertion that is a call, and no jump."""
        if not _operator_asks():
            holds = self._run.value(condition)
            with self._trace.paused():
                if not holds:
                    raise InputError("this assertion fails")
            self._note(_asking_frames(), self._run.causes(condition))

    def follow(self, node: fx.Node) -> None:
        if self._arrays.go_apart(node):
            self._refuse(_asking_frames(), _SHARED)

    def _note(self, frames: Sequence[FrameType], causes: frozenset[Any]) -> None:
        place = _place(frames)
        self._checks[place] = self._checks.get(place, False) or bool(causes)

    def _is_check(self, frames: Sequence[FrameType], causes: frozenset[Any]) -> bool:
        """A constant is answered either way, so one look at its line is enough for the note."""
        if not causes:
            if (instruction := (frames[0].f_code, frames[0].f_lasti)) in self._constants_seen:
                return False
            self._constants_seen.add(instruction)
        if is_check := only_checks(frames):
            self._note(frames, causes)
        return is_check

    def _fix_or_refuse(self, causes: frozenset[Any], frames: Sequence[FrameType], reason: str) -> None:
        if DATA in causes:
            self._refuse(frames, reason)
        for size in self._run.sizes(causes):
            bool(size == size_in_example(size))  # this makes a guard, so the file takes no other size

    def _refuse(self, frames: Sequence[FrameType], reason: str) -> NoReturn:
        trail = None
        for frame in frames:
            trail = TracebackType(trail, frame, frame.f_lasti, frame.f_lineno)
        self.refusal = self.refusal or InputError(reason).with_traceback(trail)
        raise InputError(reason)


def _check_new_data(model: nn.Module, trace: LiveTrace, run: ExampleRun, tensor: Tensor, data: Tensor) -> None:
    """A weight may get new data from the weights, as when its norm is limited, but not from an input."""
    name = next((name for name, weight in _named_weights(model).items() if weight is tensor), None)
    if not (name and (old := trace.node_of(tensor)) and (new := trace.node_of(data))):
        return
    if DATA in run.causes(new):
        raise state_error(name)
    if (first := run.value(new)).shape == tuple(map(size_in_example, tensor.shape)):
        second = run.value(new, instead={old: first})
        with trace.paused():
            if not torch.allclose(first, second, rtol=1e-3, equal_nan=True):
                warnings.warn(state_warning(name), stacklevel=1)


def _operator_asks() -> bool:
    inside_libraries = itertools.takewhile(lambda frame: not _line_of(frame), _frames_in_model())
    return any(_OPERATOR_MODULES.match(_module_of(frame)) for frame in inside_libraries)


def _line_of(frame: FrameType) -> str:
    """Empty unless it is the model's own."""
    return any_line([(frame.f_code.co_filename, frame.f_lineno)])


def _frames_in_model() -> list[FrameType]:
    """From the innermost out to the model's `forward`."""
    stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return list(itertools.takewhile(lambda frame: frame.f_code is not ModelCall.run.__code__, stack))


def _asking_frames() -> list[FrameType]:
    """Those of the model's own code and of PyTorch's layers. The first is the one that wants the value."""

    def is_asking(frame: FrameType) -> bool:
        module, function = _module_of(frame), frame.f_code.co_name
        if module.partition(".")[0] != "torch":
            return not is_our_frame(frame) and function != "__torch_function__"
        return function == "_assert" or bool(_LAYER_MODULES.match(module))

    return list(filter(is_asking, _frames_in_model()))


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _place(frames: Sequence[FrameType]) -> str:
    """A helper that makes many checks is named with the line that calls it."""
    lines = [(frame, line) for frame in frames if (line := _line_of(frame))]
    if len(lines) > 1 and "self" not in lines[0][0].f_code.co_varnames:
        return f"{lines[0][1]}, called{lines[1][1]}"
    return lines[0][1] if lines else f" in {frames[0].f_code.co_name}"


def _named_weights(model: nn.Module) -> dict[str, Tensor]:
    return dict(
        itertools.chain(model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False))
    )


def _by_node(trace: LiveTrace, pairs: Any) -> dict[fx.Node, Tensor]:
    return {node: real for stand_in, real in pairs if real is not None and (node := trace.node_of(stand_in))}
