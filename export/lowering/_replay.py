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
from blockwave.export.capture import (
    ISTFT_OP,
    MODULES_OF_RESULT,
    STFT_OP,
    TRANSFORM_OP,
    Captured,
    after_complex_values,
    dtype_of,
    touches_complex,
    trace,
    value_users,
)
from blockwave.export.diagnosis import describe_node
from blockwave.export.lowering._complex_rules import complex_rule_for
from blockwave.export.lowering._deferred import Deferred
from blockwave.export.lowering._deferred_dft import DeferredDft
from blockwave.export.lowering._fusion import joined, started
from blockwave.export.lowering._onnx_nodes import onnx_node, operator_node
from blockwave.export.lowering._origins import originating_from
from blockwave.export.lowering._pairs import ComplexValue, Interleaved, Pair
from blockwave.export.lowering._pruned_transforms import BlockSparse, shared_modes
from blockwave.export.lowering._real_rules import real_rule_for
from blockwave.export.lowering._refusals import refuse_mistranslated
from blockwave.export.lowering._rotations import Rotated
from blockwave.export.lowering._rule_calls import apply_rule
from blockwave.export.lowering._rules import RULES
from blockwave.export.lowering._signed_zeros import nodes_whose_zero_signs_matter, signed_rule_for
from blockwave.export.lowering._small_sigmoids import accurate_sigmoid, sigmoids_whose_digits_matter
from blockwave.export.shapes import assume, replaying, slice_range, usual_size
from blockwave.ops import DOMAIN, LOG1P, Form
from blockwave.torch_internals import (
    ASSERT_SCALAR,
    ASSERT_TENSOR_METADATA,
    has_free_unbacked_symbols,
    named_arguments,
    size_formula,
)

# Marks a module's result until the ONNX tensor has a name.
MODULE_OUTPUT = "ModuleOutput"


class _Replay(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._small_sigmoids = sigmoids_whose_digits_matter(module.graph)
        self._signed = nodes_whose_zero_signs_matter(module.graph)
        self._spectral = after_complex_values(module.graph)
        # For a node that joined a deferred one, the first of them. The ONNX node gets that one's origin.
        self._leaders: dict[fx.Node, fx.Node] = {}

    def run_node(self, node: fx.Node) -> Any:
        try:
            with replaying(node), originating_from(node):
                if node.op == "output":
                    self._write_operands(node, interleaved=True)
                result = self._call(node) if node.op == "call_function" else super().run_node(node)
                if isinstance(result, Deferred) and (len(value_users(node)) <= 1 or self._share_modes(node, result)):
                    return result
                return _marked(node, self._written(node, result) if isinstance(result, Deferred) else result)
        except InputError as error:
            raise InputError(f"{describe_node(node)}: {error}") from None

    def _written(self, node: fx.Node, value: Deferred) -> Any:
        with originating_from(self._leaders.get(node, node)):
            return value.written()

    def _write_operands(self, node: fx.Node, interleaved: bool = False) -> None:
        for operand in node.all_input_nodes:
            if isinstance(value := self.env[operand], Deferred):
                if interleaved and value.form == Form.SPLIT and not value.moves:
                    value = value.in_form(Form.INTERLEAVED) or value
                with replaying(operand):
                    self.env[operand] = _marked(operand, self._written(operand, value))

    def _share_modes(self, node: fx.Node, spectrum: Deferred) -> bool:
        """If only slices read a transform, gives each of them its result, from one transform of fewer modes."""
        chains = [_slices_from(user) for user in value_users(node)]
        if not isinstance(spectrum, DeferredDft) or spectrum.form != Form.SPLIT or spectrum.moves or not all(chains):
            return False
        # Asking where a slice lies makes conditions on dynamic sizes, which only a large saving is worth.
        if 2 * sum(usual_size(chain[-1].meta["val"].numel()) for chain in chains) > usual_size(
            node.meta["val"].numel()
        ):
            return False
        boxes, stand_ins = [], {}
        for chain in chains:
            box = [(0, size) for size in spectrum.shape]
            for link in chain:
                if not all(map(self._knows_size, link.all_input_nodes[1:])):
                    return False
                given: Any = fx.node.map_arg(named_arguments(link) | {"self": None}, self.env.__getitem__)
                with replaying(link):
                    start, count = slice_range(box[given["dim"]][1], given["start"], given["end"])
                    if count == 0:
                        return False
                box[given["dim"]] = (box[given["dim"]][0] + start, count)
                stand_ins[link] = BlockSparse(tuple(count for _, count in box))  # only its sizes are read
            boxes.append(box)
        if results := shared_modes(spectrum, boxes):
            self.env |= stand_ins | {chain[-1]: result for chain, result in zip(chains, results, strict=True)}
        return bool(results)

    def _knows_size(self, node: fx.Node) -> bool:
        """Works it out ahead of its turn, if that takes no tensor which is still to come."""
        is_size = isinstance(node.meta.get("val"), int | torch.SymInt)
        if node not in self.env and is_size and all(map(self._knows_size, node.all_input_nodes)):
            self.env[node] = self.run_node(node)
        return node in self.env

    def _call(self, node: fx.Node) -> Any:
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if node.target is torch.ops.aten.sym_size.int and (sizes := _sizes_if_unwritten(args[0])):
            return sizes[args[1]]
        may_fuse = not (node in self._signed and signed_rule_for(node))
        if deferred := [operand for operand in node.all_input_nodes if isinstance(self.env[operand], Deferred)]:
            if may_fuse and (result := joined(node, args, kwargs)):
                self._leaders[node] = self._leaders.get(deferred[0], deferred[0])
                return result
            self._write_operands(node)
            args, kwargs = self.fetch_args_kwargs_from_env(node)
        if may_fuse and (result := started(node, args)) is not None:
            return result
        if (
            node.target is torch.ops.aten.log1p.default
            and node in self._spectral
            and dtype_of(node.all_input_nodes[0]) == torch.float32
        ):
            return operator_node(LOG1P, args, {}, args[0].shape, Form.REAL)
        return self._call_alone(node, args, kwargs)

    def _call_alone(self, node: fx.Node, args: Any, kwargs: Any) -> Any:
        op: Any = node.target
        # Conditions on the inputs' sizes are already among the export's limits.
        if op is ASSERT_SCALAR and not has_free_unbacked_symbols(args[0]):
            return None
        refuse_mistranslated(node)
        if node in self._small_sigmoids and not touches_complex(node):
            return accurate_sigmoid(*args)
        if node in self._signed and (rule := signed_rule_for(node)):
            return apply_rule(functools.partial(rule, op), op, args, kwargs)
        if (rule := real_rule_for(op)) and not touches_complex(node):
            return apply_rule(functools.partial(rule, op), op, args, kwargs)
        if op is operator.getitem or op in (TRANSFORM_OP, STFT_OP, ISTFT_OP) or not touches_complex(node):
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
        return (lambda *operands: _Replay(value).run(*operands)) if isinstance(value, fx.GraphModule) else value


def _marked(node: fx.Node, result: Any) -> Any:
    for module, call in node.meta.get(MODULES_OF_RESULT, ()) if isinstance(result, Tensor) else ():
        result = onnx_node(f"{DOMAIN}::{MODULE_OUTPUT}", [result], {"module": module, "call": call}, result.shape)
    return result


def _sizes_if_unwritten(value: Any) -> tuple[int, ...]:
    if isinstance(value, Deferred) and not value.moves:
        return (*value.shape, 2) if value.form == Form.INTERLEAVED else value.shape
    return value.shape if isinstance(value, Rotated) else ()


def _slices_from(node: fx.Node) -> list[fx.Node]:
    """It and the slices that follow it, for as long as each is all that reads the one before."""
    if node.target is not torch.ops.aten.slice.Tensor or named_arguments(node)["step"] != 1:
        return []
    users = value_users(node)
    return [node, *(_slices_from(users[0]) if len(users) == 1 else ())]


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
        return [_as_real(y) if isinstance(y, ComplexValue) else y for y in outputs]


def _as_real(value: ComplexValue) -> Tensor:
    return value.tensor if isinstance(value, Interleaved) else torch.stack(value.pair().tensors(), -1)


def _replay(captured: Captured, zeros: set[fx.Node], holder: nn.Module, tensors: Sequence[Tensor]) -> Sequence[Any]:
    known: dict[fx.Node, Any] = {
        node: Interleaved(x) if node.meta["val"].is_complex() else x
        for node, x in zip(captured.inputs, tensors, strict=True)
    }
    _equate_sizes(known)
    for node, value in captured.constants.items():
        known[node] = getattr(holder, node.name)
        if value.is_complex():
            known[node] = (
                BlockSparse(tuple(value.shape))
                if node in zeros
                else Pair(known[node], getattr(holder, f"{node.name}_imag"))
            )
    outputs: Sequence[Any] = _Replay(captured.program.graph_module).run(initial_env=known)
    return outputs


def _equate_sizes(inputs: dict[fx.Node, Any]) -> None:
    """Where the capture found two axes equal, its graph asks either for both. The replay must know that too."""
    first: dict[Any, int] = {}
    for node, value in inputs.items():
        for captured, size in zip(node.meta["val"].shape, value.shape, strict=True):
            assume(first.setdefault(size_formula(captured), size) == size)


def lower(captured: Captured, examples: Sequence[Tensor], dynamic_axes: Collection[tuple[int, int]]) -> ExportedProgram:
    """A program that computes the same from real tensors, with only operations that `torch.onnx` translates."""
    pairs = [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in examples]
    return trace(_Lowered(captured), pairs, dynamic_axes)
