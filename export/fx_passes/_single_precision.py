"""Finds the nodes of a half-precision graph that must be computed in single precision."""

import math
import operator
from typing import Any

import torch
from torch import fx

from blockwave.export.capture import Captured, dtype_of, operation_of
from blockwave.export.shapes import is_open_end
from blockwave.torch_internals import CAST, UNSAFE_VIEW, named_arguments
from blockwave.trees import leaves

aten = torch.ops.aten
HALF_DTYPES = (torch.float16, torch.bfloat16)


def _operations(names: str) -> set[Any]:
    return {getattr(aten, name) for name in names.split()}


# These round nothing.
_MOVES = {CAST, UNSAFE_VIEW} | _operations("""
    alias cat chunk clone constant_pad_nd contiguous detach embedding expand flatten flip full full_like gather index
    index_select lift_fresh_copy narrow new_ones new_zeros ones ones_like pad permute repeat reshape roll scalar_tensor
    select slice split split_with_sizes squeeze stack t transpose unbind unflatten unfold unsqueeze view zeros
    zeros_like
""")
# A result of these spans as many orders of magnitude as their operands do.
_SCALE_FREE = _MOVES | _operations("""
    abs add amax amin avg_pool1d avg_pool2d clamp clamp_max clamp_min clip cumsum div hypot linalg_vector_norm max
    maximum mean min minimum mul neg pow reciprocal relu rsqrt sqrt square sub sum where
""")
_PRODUCTS = _operations("addmm bmm conv1d conv2d convolution einsum linear matmul mm") | {torch.ops.blockwave.fft_conv}
_LOGARITHMS = _operations("log log10 log1p log2")
_SQUARES = _operations("hypot linalg_vector_norm pow square")
# A mel filter bank is one product, and smoothing may be another. More than that is a network.
_MOST_PRODUCTS = 2


def needing_single_precision(captured: Captured) -> set[fx.Node]:
    """Constants count only if they must be kept as they were before the cast."""
    independent = _independent_of_inputs(captured)
    wide = {node for node in captured.graph.nodes if dtype_of(node) in (torch.float32, torch.complex64)}
    wide |= _before_logarithms(captured.graph, independent) | _around_unfit_numbers(captured.graph)
    wide |= {node for node in independent if node.op == "call_function" and operation_of(node) not in _MOVES}
    for node in reversed(captured.graph.nodes):
        if node in independent and wide.intersection(node.users):
            wide.add(node)
    return wide - set(captured.inputs)


def _independent_of_inputs(captured: Captured) -> set[fx.Node]:
    """Tensors that depend on the inputs' sizes at most, as a kernel or a position table does."""
    # Quantized weights count as inputs, because computing with them here would undo the quantization.
    quantized = [node for node in captured.constants if dtype_of(node) in (torch.int8, torch.uint8)]
    dependent = {*captured.inputs, *quantized}
    for node in captured.graph.nodes:
        is_size = node.target in (aten.sym_size.int, aten.sym_numel.default)
        if not is_size and dependent.intersection(node.all_input_nodes):
            dependent.add(node)
    return {
        node for node in captured.graph.nodes if node not in dependent and node.op in ("placeholder", "call_function")
    }


def _before_logarithms(graph: fx.Graph, independent: set[fx.Node]) -> set[fx.Node]:
    """Every path from a power or a magnitude to a logarithm, which is taken because they span so wide a range."""
    # For each node that such a path could pass, the fewest products that lie before it.
    products: dict[fx.Node, int] = {}
    for node in graph.nodes:
        before = [products[n] for n in node.all_input_nodes if n in products and operation_of(n) not in _LOGARITHMS]
        if _is_power(node) and node not in independent:
            products[node] = 0
        elif before and (node.target is operator.getitem or operation_of(node) in _SCALE_FREE | _LOGARITHMS):
            products[node] = min(before)
        elif before and operation_of(node) in _PRODUCTS and min(before) < _MOST_PRODUCTS:
            products[node] = min(before) + 1
    on_path: set[fx.Node] = set()
    for node in reversed(products):
        if operation_of(node) in _LOGARITHMS or on_path.intersection(node.users):
            on_path.add(node)
    return on_path


def _is_power(node: fx.Node) -> bool:
    operands = node.all_input_nodes
    is_square = operation_of(node) is aten.mul and len(set(node.args)) == 1
    takes_complex = any(dtype_of(operand) == torch.complex64 for operand in operands)
    return is_square or operation_of(node) in _SQUARES or (takes_complex and dtype_of(node) == torch.float32)


def _around_unfit_numbers(graph: fx.Graph) -> set[fx.Node]:
    """A number such as 1e-10 or 1e6 would become 0 or Inf. Its node is widened, and so is the arithmetic after it."""
    wide: set[fx.Node] = set()
    for node in graph.nodes:
        # Layers are left alone: a normalisation keeps its epsilon as a float32 attribute.
        if dtype_of(node) in HALF_DTYPES and operation_of(node) in _SCALE_FREE | _LOGARITHMS:
            has_unfit_number = any(_is_unfit(leaf, dtype_of(node)) for _, leaf in leaves((node.args, node.kwargs)))
            if has_unfit_number or _follows_unfit_number(node, wide):
                wide.add(node)
    return wide


def _follows_unfit_number(node: fx.Node, wide: set[fx.Node]) -> bool:
    """A logarithm or a quotient is back at an ordinary scale."""
    operands = wide.intersection(node.all_input_nodes)
    return any(operation_of(operand) not in _LOGARITHMS and not _is_quotient(operand) for operand in operands)


def _is_quotient(node: fx.Node) -> bool:
    return operation_of(node) is aten.div and isinstance(named_arguments(node)["other"], fx.Node)


def _is_unfit(number: object, dtype: Any) -> bool:
    limits = torch.finfo(dtype)
    # The largest integer stands for the end of a slice.
    return (
        isinstance(number, int | float)
        and 0 < abs(number) < math.inf
        and not is_open_end(number)
        and not limits.tiny <= abs(number) <= limits.max
    )
