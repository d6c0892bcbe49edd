"""Every use of a private or experimental PyTorch API. Importing this imports torch.

`tests/core/test_torch_internals.py` tries each one, so a new PyTorch fails there by name, and checks that no other
module uses one. The versions in pyproject.toml are those that pass it.
"""

from torch._ops import OpOverload, OpOverloadPacket
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    has_free_unbacked_symbols,
    is_concrete_int,
    statically_known_true,
)
from torch.nn.modules.conv import _ConvNd as ConvBase
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils._sympy.functions import FloorDiv, Mod

from blockwave.torch_internals._exporters import (
    TRACER_LOGGERS,
    forget_input_checks,
    is_missing_translation,
    keyword_names,
    no_partial_graphs,
    node_being_translated,
    skipping_idle_moves,
    untraceable_operator,
)
from blockwave.torch_internals._fewer_guards import fewer_guards, slicing_by
from blockwave.torch_internals._live_trace import LiveTrace, keeping_module_stack
from blockwave.torch_internals._objects import (
    TENSOR_BUILDERS,
    has_forward_hooks,
    stall_cuda_stream,
    storage_of,
    strides_and_sizes,
    times_changed,
)
from blockwave.torch_internals._operators import (
    ANTIALIASED_BICUBIC,
    ANTIALIASED_BILINEAR,
    ASSERT_SCALAR,
    ASSERT_TENSOR_METADATA,
    CAST,
    LAZY_CONJUGATE,
    LAZY_NEGATION,
    PHYSICAL_CONJUGATE,
    TRACEABLE_ASSERT,
    UNSAFE_VIEW,
    WITH_EFFECTS,
    named_arguments,
    parameters_of,
    schema_types,
    written_operands,
)
from blockwave.torch_internals._questions import Asker, answering_questions, asker_of, watching_guards
from blockwave.torch_internals._sizes import (
    SIZE_COS,
    SIZE_LOG2,
    SIZE_SIN,
    allowing_size_functions,
    condition_formula,
    holds_throughout,
    original_symbol,
    recorded_guards,
    size_formula,
    size_in_example,
    with_known_sizes,
)

__all__ = [
    "ANTIALIASED_BICUBIC",
    "ANTIALIASED_BILINEAR",
    "ASSERT_SCALAR",
    "ASSERT_TENSOR_METADATA",
    "CAST",
    "LAZY_CONJUGATE",
    "LAZY_NEGATION",
    "PHYSICAL_CONJUGATE",
    "SIZE_COS",
    "SIZE_LOG2",
    "SIZE_SIN",
    "TENSOR_BUILDERS",
    "TRACEABLE_ASSERT",
    "TRACER_LOGGERS",
    "UNSAFE_VIEW",
    "WITH_EFFECTS",
    "Asker",
    "ConvBase",
    "FloorDiv",
    "GuardOnDataDependentSymNode",
    "LiveTrace",
    "Mod",
    "OpOverload",
    "OpOverloadPacket",
    "TorchDispatchMode",
    "allowing_size_functions",
    "answering_questions",
    "asker_of",
    "condition_formula",
    "fewer_guards",
    "forget_input_checks",
    "has_forward_hooks",
    "has_free_unbacked_symbols",
    "holds_throughout",
    "is_concrete_int",
    "is_missing_translation",
    "keeping_module_stack",
    "keyword_names",
    "named_arguments",
    "no_partial_graphs",
    "node_being_translated",
    "original_symbol",
    "parameters_of",
    "recorded_guards",
    "schema_types",
    "size_formula",
    "size_in_example",
    "skipping_idle_moves",
    "slicing_by",
    "stall_cuda_stream",
    "statically_known_true",
    "storage_of",
    "strides_and_sizes",
    "times_changed",
    "tree_leaves",
    "tree_map",
    "untraceable_operator",
    "watching_guards",
    "with_known_sizes",
    "written_operands",
]
