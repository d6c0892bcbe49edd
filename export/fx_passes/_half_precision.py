"""Keeps a half-precision export from losing more than the rounding of its layers."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.errors import InputError, explained
from blockwave.export.capture import Captured, CastModel, cast_tensor, dtype_of
from blockwave.export.diagnosis import describe_node
from blockwave.export.fx_passes._constant_folding import MUST_FOLD
from blockwave.export.fx_passes._single_precision import HALF_DTYPES, needing_single_precision
from blockwave.torch_internals import ASSERT_TENSOR_METADATA, CAST
from blockwave.trees import leaves

aten = torch.ops.aten
# How far an overflow may move a result on the example. An infinite mask before a softmax does not move it at all.
_HARMLESS_CHANGE = 1e-2


def protect_half_precision(captured: Captured, cast: CastModel, examples: Sequence[Tensor]) -> None:
    """Move what half precision would ruin to single precision, and refuse what would still overflow.

    Requires that the model was cast, and that the graph can still run in PyTorch. Ensures that constants are computed
    from the model's own values and cast afterwards.
    """
    originals = {node: cast.before_cast(value) for node, value in captured.constants.items()}
    wide = {node for node in needing_single_precision(captured) if _has_floats(node)}
    for node, value in captured.constants.items():
        if node not in wide and node.users and value.isinf().sum() > originals[node].isinf().sum():
            raise InputError(
                f"'{captured.labels[node.name]}' holds values too large for {str(value.dtype).removeprefix('torch.')}"
            )
    _widen(captured, wide, originals)
    _refuse_overflow(captured, originals, examples)


def _has_floats(node: fx.Node) -> bool:
    values = [leaf for _, leaf in leaves(node.meta.get("val")) if isinstance(leaf, Tensor)]
    # The branches of a torch.cond keep their own dtypes.
    is_plain = node.op == "placeholder" or hasattr(node.target, "overloadpacket") or node.target is operator.getitem
    return is_plain and any(value.is_floating_point() or value.is_complex() for value in values)


def _widen(captured: Captured, wide: set[fx.Node], originals: Mapping[fx.Node, Tensor]) -> None:
    """The nodes of `wide` take and give single precision. Every other node sees the dtypes that it saw before."""
    graph = captured.graph
    for node in graph.find_nodes(op="call_function", target=ASSERT_TENSOR_METADATA):
        graph.erase_node(node)
    # A list of tensors cannot be cast, so its items go with it.
    items = [node for node in graph.nodes if node.target is operator.getitem]
    wide = (wide - set(items)) | {item for item in items if item.all_input_nodes[0] in wide}
    narrow_dtypes = {node: dtype_of(node) for node in wide if dtype_of(node) in HALF_DTYPES}

    for node in list(graph.nodes):
        if node in wide and node in originals:
            captured.constants[node] = originals[node]
        elif node in wide:
            node.args, node.kwargs = _with_single_dtypes(node.args, node.kwargs)
        for operand in node.all_input_nodes:
            if node in wide and operand not in wide and dtype_of(operand) in HALF_DTYPES:
                _cast_operand(node, operand, torch.float32)
            elif node not in wide and operand in narrow_dtypes and node.target != aten.sym_size.int:
                _cast_operand(node, operand, narrow_dtypes[operand]).meta[MUST_FOLD] = True
    for node in narrow_dtypes:
        node.meta["val"] = node.meta["val"].float()


def _with_single_dtypes(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def widened(argument: Any) -> Any:
        return torch.float32 if isinstance(argument, torch.dtype) and argument in HALF_DTYPES else argument

    return tuple(map(widened, args)), {name: widened(argument) for name, argument in kwargs.items()}


def _cast_operand(node: fx.Node, operand: fx.Node, dtype: Any) -> fx.Node:
    with node.graph.inserting_before(node):
        cast = node.graph.call_function(CAST.default, (operand,), {"dtype": dtype})
    cast.meta = {"val": operand.meta["val"].to(dtype), "stack_trace": operand.meta.get("stack_trace")}
    cast.meta["nn_module_stack"] = operand.meta.get("nn_module_stack")
    node.replace_input_with(operand, cast)
    return cast


class _SinglePrecisionRun(fx.Interpreter):
    """Runs in float32, which is quick on any CPU. With `overflowing`, what is too large for its dtype becomes Inf."""

    def __init__(self, module: fx.GraphModule, overflowing: bool) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.overflows: list[tuple[fx.Node, float]] = []
        self._overflowing = overflowing

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = _with_single_dtypes(args, kwargs)
        return target(*args, **kwargs)

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        if not self._overflowing or dtype_of(node) != torch.float16:
            return result
        too_large = result.half().isinf() & result.isfinite()
        if not too_large.any():
            return result
        self.overflows.append((node, float(result[too_large].abs().max())))
        return torch.where(too_large, result * math.inf, result)


def _refuse_overflow(captured: Captured, originals: Mapping[fx.Node, Tensor], examples: Sequence[Tensor]) -> None:
    """ONNX Runtime's CPU provider hides many overflows, so validation there would not show them."""
    if not captured.uses(torch.float16):
        return
    known = {**originals, **{n: cast_tensor(x, torch.float32) for n, x in zip(captured.inputs, examples, strict=True)}}

    def run(interpreter: _SinglePrecisionRun) -> Sequence[Tensor]:
        with torch.random.fork_rng(devices=[]), explained("the model fails on the example"):
            torch.manual_seed(0)
            results: Sequence[Tensor] = interpreter.run(initial_env=dict(known))
        return results

    module = captured.program.graph_module
    half = _SinglePrecisionRun(module, overflowing=True)
    found = run(half)
    if half.overflows and not all(map(_agree, found, run(_SinglePrecisionRun(module, overflowing=False)))):
        node, value = half.overflows[0]
        culprit = node.all_input_nodes[0] if MUST_FOLD in node.meta else node
        raise InputError(
            f"the result of {describe_node(culprit)} reaches {value:.3g} on the example, which is too large for "
            "float16; scale it down, or export in bfloat16 or float32"
        )


def _agree(found: Tensor, expected: Tensor) -> bool:
    if found.shape != expected.shape:
        return False
    found, expected = found.to(torch.complex64), expected.to(torch.complex64)
    scale = float(expected[expected.isfinite()].abs().median().nan_to_num())
    return bool(torch.isclose(found, expected, _HARMLESS_CHANGE, _HARMLESS_CHANGE * scale, equal_nan=True).all())
