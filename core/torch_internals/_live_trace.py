"""A trace while it is being made."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    statically_known_true,
)
from torch.utils._python_dispatch import _disable_current_modes

_aten = torch.ops.aten


class LiveTrace:
    """The trace that `torch.export` is making, as seen from the code that it traces."""

    # They give Python a value from a tensor, and so are behind `bool()`, `int()`, and a tensor that is used as a size.
    _READS = (_aten.item, _aten._local_scalar_dense, _aten.is_nonzero, _aten.equal, _aten.allclose)

    def __init__(self) -> None:
        mode: Any = proxy_tensor.get_proxy_mode()
        self._tracer = mode.tracer
        self.graph: fx.Graph = mode.tracer.graph

    @property
    def is_recording(self) -> bool:
        """Not while it is paused, on another thread, or in a branch of `torch.cond`."""
        return getattr(proxy_tensor.get_proxy_mode(), "tracer", None) is self._tracer

    def node_of(self, value: Any) -> fx.Node | None:
        """For a tensor or a symbolic number. None if the trace has not met it."""
        is_tensor = isinstance(value, torch.Tensor)
        slot = (self._tracer.tensor_tracker if is_tensor else self._tracer.symnode_tracker).get(value)
        proxy: Any = slot and (slot.proxy if is_tensor else slot.force())
        return proxy.node if isinstance(proxy, fx.Proxy) else None

    def attribute(self, node: fx.Node) -> Any:
        return attrgetter(str(node.target))(self._tracer.root)

    @staticmethod
    def is_stand_in(tensor: torch.Tensor) -> bool:
        return isinstance(tensor, FakeTensor)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """In the block, operators compute real values."""
        with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.random.fork_rng(devices=[]):
            yield

    @contextmanager
    def answering(
        self, read: Callable[..., Any], decide: Callable[[Any], Any], rewrite: Callable[..., Any]
    ) -> Iterator[None]:
        """Each may return NotImplemented, which leaves the matter to PyTorch.

        `read` gets each function that would take values out of a tensor, with its arguments. `decide` gets each
        symbolic number that Python needs to know, and that PyTorch cannot tell because it comes from a tensor's values.
        `rewrite` gets each other operator with its arguments, and returns those to record instead.
        """
        record, evaluate = proxy_tensor.proxy_call, SymNode.evaluate

        def recorded(mode: Any, function: Any, pre_dispatch: bool, args: Any, kwargs: Any) -> Any:
            if mode.tracer is not self._tracer:
                return record(mode, function, pre_dispatch, args, kwargs)
            if function.overloadpacket not in self._READS:
                if (call := rewrite(function, args, kwargs)) is not NotImplemented:
                    function, args, kwargs = call
            elif (answer := read(function, *args, **kwargs)) is not NotImplemented:
                return answer
            elif function is _aten.item.default and statically_known_true(args[0].numel() == 1):
                function = _aten._local_scalar_dense.default  # `item` fails on an element at a dynamic offset
            return record(mode, function, pre_dispatch, args, kwargs)

        def evaluated(node: SymNode, *args: Any, **kwargs: Any) -> Any:
            try:
                return evaluate(node, *args, **kwargs)
            except GuardOnDataDependentSymNode:
                kind = torch.SymBool if node.is_bool() else torch.SymInt if node.is_int() else torch.SymFloat
                if (answer := decide(kind(node))) is NotImplemented:
                    raise
                return answer

        def reading(owner: type, name: str) -> Any:
            original, of_real_tensor = getattr(owner, name), getattr(torch.Tensor, name)

            def method(*args: Any, **kwargs: Any) -> Any:
                answer = read(of_real_tensor, *args, **kwargs) if self.is_recording else NotImplemented
                return original(*args, **kwargs) if answer is NotImplemented else answer

            method.__name__ = name
            return patch.object(owner, name, method)

        methods = [reading(torch.Tensor, name) for name in ("numpy", "tolist", "__array__", "__format__")]
        with ExitStack() as stack:
            for method in (*methods, reading(FakeTensor, "tolist")):
                stack.enter_context(method)
            stack.enter_context(patch.object(proxy_tensor, "proxy_call", recorded))
            stack.enter_context(patch.object(SymNode, "evaluate", evaluated))
            yield

    @contextmanager
    def watching_assertions(self, on_assertion: Callable[[fx.Node], None]) -> Iterator[None]:
        """Gives it the condition of each `torch._check` and `torch._assert_async`, which a trace takes on trust."""
        record, expect = proxy_tensor.proxy_call, SymNode.expect_true

        def recorded(mode: Any, function: Any, pre_dispatch: bool, args: Any, kwargs: Any) -> Any:
            if mode.tracer is self._tracer and function.overloadpacket is _aten._assert_async:
                if condition := self.node_of(args[0]):
                    on_assertion(condition)
                return None
            return record(mode, function, pre_dispatch, args, kwargs)

        def expect_true(node: SymNode, *args: Any, **kwargs: Any) -> Any:
            if node.hint is None and self.is_recording and (condition := self.node_of(torch.SymBool(node))):
                on_assertion(condition)
            return expect(node, *args, **kwargs)

        with patch.object(proxy_tensor, "proxy_call", recorded), patch.object(SymNode, "expect_true", expect_true):
            yield

    @contextmanager
    def watching_nodes(self, on_node: Callable[[fx.Node], None]) -> Iterator[None]:
        """Gives it the nodes of each operator, as soon as they are recorded."""
        record = proxy_tensor.proxy_call

        def recorded(*args: Any) -> Any:
            last = next(iter(reversed(self.graph.nodes)), None)
            result = record(*args)
            new = itertools.takewhile(lambda node: node is not last, reversed(self.graph.nodes))
            for node in reversed(list(new)):
                on_node(node)
            return result

        with patch.object(proxy_tensor, "proxy_call", recorded):
            yield

    @contextmanager
    def following_data(self, on_assignment: Callable[[torch.Tensor, torch.Tensor], None]) -> Iterator[None]:
        """A trace loses `tensor.data`. It also misses `tensor.data = other`, and would go on with the old values."""
        descriptor: Any = torch.Tensor.data

        def get(tensor: torch.Tensor) -> Any:
            return tensor.detach() if self.is_stand_in(tensor) and self.is_recording else descriptor.__get__(tensor)

        def assign(tensor: torch.Tensor, other: torch.Tensor) -> None:
            if self.is_recording and self.is_stand_in(tensor) and tensor is not other:
                on_assignment(tensor, other)
                other = other.detach()
                self._tracer.tensor_tracker[tensor] = self._tracer.tensor_tracker[other]
            descriptor.__set__(tensor, other)

        with patch.object(torch.Tensor, "data", property(get, assign)):
            yield


@contextmanager
def keeping_module_stack() -> Iterator[None]:
    """The tracer loses count of the modules that are running when an exception leaves one."""
    mode: Any = proxy_tensor.get_proxy_mode()
    stack = mode.tracer.module_stack
    depth = len(stack)
    try:
        yield
    finally:
        while len(stack) > depth:
            stack.popitem()
