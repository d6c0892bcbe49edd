"""Which steps keep float64 in the file."""

import math
import operator

import torch
from torch import Tensor, fx

from blockwave.export.capture import operation_of, touches_complex
from blockwave.torch_internals import ASSERT_TENSOR_METADATA, CAST, UNSAFE_VIEW, named_arguments
from blockwave.trees import leaves

# Each lowers to nodes that ONNX Runtime's CPU provider has in float64, and rounds nothing to float32 on the way.
_NAMES = """
abs add alias amax amin arange argmax argmin bmm cat ceil chunk clamp clamp_max clamp_min clone constant_pad_nd
contiguous copy cos cumsum detach diff div dot einsum eq exp expand expand_as fill flatten flip floor floor_divide fmod
frac full full_like gather ge gt index index_put index_select isnan le lift_fresh_copy linalg_vector_norm linear log
log10 log2 log_softmax lt masked_fill matmul max maximum mean min minimum mm movedim mT mul mv narrow ne neg new_full
new_ones new_zeros numpy_T ones ones_like outer pad permute pow reciprocal relu remainder repeat reshape roll round
rsqrt rsub scalar_tensor select select_scatter sigmoid sign sin slice slice_scatter softmax sort split split_with_sizes
sqrt square squeeze stack std std_mean sub sum sym_numel sym_size t tanh to topk transpose tril triu type_as unbind
unflatten unfold unsqueeze var var_mean view view_as where zeros zeros_like
"""
_OPERATIONS = {CAST, UNSAFE_VIEW, *(getattr(torch.ops.aten, name) for name in _NAMES.split())}


def is_double(node: fx.Node) -> bool:
    values = (leaf for _, leaf in leaves(node.meta.get("val")))
    return any(isinstance(value, Tensor) and value.dtype in (torch.float64, torch.complex128) for value in values)


def steps_to_narrow(graph: fx.Graph) -> list[fx.Node]:
    """Those that cannot run in double precision, in order, then all that double values join to them."""
    found = [
        node for node in graph.nodes if any(map(is_double, (node, *node.all_input_nodes))) and not _runs_in_double(node)
    ]
    seen = set(found)
    for node in found:  # it grows
        for other in (*filter(is_double, node.all_input_nodes), *(node.users if is_double(node) else ())):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _runs_in_double(node: fx.Node) -> bool:
    if touches_complex(node):
        return False
    if node.op == "placeholder" or node.target in (operator.getitem, ASSERT_TENSOR_METADATA):
        return True
    if operation_of(node) not in _OPERATIONS:
        return False
    # The exporter would hold these numbers in float32.
    given = named_arguments(node)
    has_float_size = any(isinstance(operand.meta.get("val"), torch.SymFloat) for operand in node.all_input_nodes)
    has_options = given.get("alpha", 1) != 1 or given.get("ord", 2) not in (1, 2, math.inf) or "decimals" in given
    return not has_float_size and not has_options
