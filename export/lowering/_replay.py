"""Replays a captured graph with real tensors and ONNX's own operations, and traces the replay.

So each rule is ordinary PyTorch code, and works on dynamic sizes as any model does.
"""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from blockwave.errors import InputError
from blockwave.export.capture import TRANSFORM_OP, Captured, touches_complex, trace
from blockwave.export.diagnosis import describe_node
from blockwave.export.lowering._complex_rules import complex_rule_for
from blockwave.export.lowering._module_outputs import module_outputs
from blockwave.export.lowering._onnx_nodes import onnx_node
from blockwave.export.lowering._pairs import ComplexValue, Pair
from blockwave.export.lowering._pruned_transforms import BlockSparse, PendingTransform
from blockwave.export.lowering._refusals import refuse_mistranslated
from blockwave.export.lowering._rule_calls import apply_rule
from blockwave.export.lowering._rules import RULES
from blockwave.export.lowering._signed_zeros import nodes_whose_zero_signs_matter, signed_rule_for
from blockwave.export.lowering._small_sigmoids import accurate_sigmoid, sigmoids_whose_digits_matter
from blockwave.export.shapes import replaying, usual_size
from blockwave.ops import DOMAIN
from blockwave.torch_internals import ASSERT_SCALAR, ASSERT_TENSOR_METADATA, has_free_unbacked_symbols

# Marks a module's result until the ONNX tensor has a name.
MODULE_OUTPUT = "ModuleOutput"


class _Replay(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, marked: dict[fx.Node, list[tuple[str, int]]]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._marked = marked
        self._small_sigmoids = sigmoids_whose_digits_matter(module.graph)
        self._signed = nodes_whose_zero_signs_matter(module.graph)

    def run_node(self, node: fx.Node) -> Any:
        try:
            with replaying(node):
                result = self._call(node) if node.op == "call_function" else super().run_node(node)
                if isinstance(result, PendingTransform) and not _is_only_sliced(node):
                    return result.pair()
        except InputError as error:
            raise InputError(f"{describe_node(node)}: {error}") from None
        for module, call in self._marked.get(node, ()):
            attributes = {"module": module, "call": call}
            result = onnx_node(f"{DOMAIN}::{MODULE_OUTPUT}", [result], attributes, result.shape)
        return result

    def _call(self, node: fx.Node) -> Any:
        op: Any = node.target
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        # Conditions on the inputs' sizes are already among the export's limits.
        if op is ASSERT_SCALAR and not has_free_unbacked_symbols(args[0]):
            return None
        refuse_mistranslated(node)
        if node in self._small_sigmoids and not touches_complex(node):
            return accurate_sigmoid(*args)
        if node in self._signed and (rule := signed_rule_for(node)):
            return apply_rule(functools.partial(rule, op), op, args, kwargs)
        if op is operator.getitem or op is TRANSFORM_OP or not touches_complex(node):
            return apply_rule(RULES[op], op, args, kwargs) if op in RULES else op(*args, **kwargs)
        if op is ASSERT_TENSOR_METADATA:
            return None
        if (rule := complex_rule_for(op)) is None:
            raise InputError("it does not export for complex tensors; write it with their real and imaginary parts")
        result, expected = apply_rule(functools.partial(rule, op), op, args, kwargs), node.meta["val"]
        if isinstance(result, Pair) and (len(result.shape) != expected.ndim or not expected.is_complex()):
            raise InputError("it does not export for complex tensors with these arguments")
        return result

    def get_attr(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        value = super().get_attr(target, args, kwargs)
        # The branches of a torch.cond.
        return (lambda *operands: _Replay(value, {}).run(*operands)) if isinstance(value, fx.GraphModule) else value


def _is_only_sliced(node: fx.Node) -> bool:
    """Each slice then gets a transform of its own, which pays unless they overlap or are many."""
    users = [user for user in node.users if user.target is not torch.ops.aten.sym_size.int]
    if len(users) > 4 or any(user.target is not torch.ops.aten.slice.Tensor for user in users):
        return False
    return sum(_kept(user) for user in users) <= usual_size(node.meta["val"].numel())  # type: ignore[no-any-return]


def _kept(node: fx.Node) -> int:
    """The elements that are left at the end of a chain of slices."""
    while len(node.users) == 1 and next(iter(node.users)).target is torch.ops.aten.slice.Tensor:
        node = next(iter(node.users))
    return int(usual_size(node.meta["val"].numel()))


class _Lowered(nn.Module):
    """Takes and gives complex tensors with a last axis of 2."""

    def __init__(self, captured: Captured) -> None:
        super().__init__()
        for node, value in captured.constants.items():
            parts = {"": value.real, "_imag": value.imag} if value.is_complex() else {"": value}
            for suffix, part in parts.items():
                self.register_buffer(node.name + suffix, part.clone() if value.is_complex() else part)
        zeros = {node for node, value in captured.constants.items() if value.is_complex() and not value.any()}
        # In a closure, so that the tracer takes the captured tensors for no part of this module.
        self.replay: Callable[..., Sequence[Any]] = lambda holder, tensors: _replay(captured, zeros, holder, tensors)

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        outputs = self.replay(self, tensors)
        return [torch.stack(y.pair().tensors(), -1) if isinstance(y, ComplexValue) else y for y in outputs]


def _replay(captured: Captured, zeros: set[fx.Node], holder: nn.Module, tensors: Sequence[Tensor]) -> Sequence[Any]:
    known: dict[fx.Node, Any] = {
        node: Pair(x.select(-1, 0), x.select(-1, 1)) if node.meta["val"].is_complex() else x
        for node, x in zip(captured.inputs, tensors, strict=True)
    }
    for node, value in captured.constants.items():
        known[node] = getattr(holder, node.name)
        if value.is_complex():
            known[node] = (
                BlockSparse(tuple(value.shape))
                if node in zeros
                else Pair(known[node], getattr(holder, f"{node.name}_imag"))
            )
    outputs: Sequence[Any] = _Replay(captured.program.graph_module, module_outputs(captured.graph)).run(
        initial_env=known
    )
    return outputs


def lower(captured: Captured, examples: Sequence[Tensor], dynamic_axes: Collection[tuple[int, int]]) -> ExportedProgram:
    """A program that computes the same from real tensors, with only operations that `torch.onnx` translates."""
    pairs = [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in examples]
    return trace(_Lowered(captured), pairs, dynamic_axes)
