"""Every use of a private or experimental PyTorch API. Importing this imports torch.

`tests/core/test_torch_internals.py` tries each one, so a new PyTorch fails there by name, and checks that no other
module uses one. The versions in pyproject.toml are those that pass it.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import sympy
import torch
from torch import fx
from torch.export import ExportedProgram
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
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

__all__ = [
    "ConvBase",
    "FloorDiv",
    "GuardOnDataDependentSymNode",
    "Mod",
    "TorchDispatchMode",
    "has_free_unbacked_symbols",
    "is_concrete_int",
    "statically_known_true",
    "tree_leaves",
    "tree_map",
]

_aten = torch.ops.aten

# Operations that appear in captured graphs.
ASSERT_SCALAR = _aten._assert_scalar.default
ASSERT_TENSOR_METADATA = _aten._assert_tensor_metadata.default
CAST = _aten._to_copy
LAZY_CONJUGATE = _aten._conj
LAZY_NEGATION = _aten._neg_view
PHYSICAL_CONJUGATE = _aten._conj_physical
UNSAFE_VIEW = _aten._unsafe_view
WITH_EFFECTS = torch.ops.higher_order.with_effects

# These log whole graphs when a trace fails.
TRACER_LOGGERS = ("torch.onnx", "torch.export", "torch._export", "torch.fx", "torch._subclasses")


def named_arguments(node: fx.Node) -> dict[str, Any]:
    """A call's arguments by their names in its schema, with the defaults. Empty if it calls no operator."""
    parameters = getattr(getattr(node.target, "_schema", None), "arguments", ())
    defaults = {p.name: p.default_value for p in parameters if p.has_default_value()}
    return defaults | dict(zip((p.name for p in parameters), node.args, strict=False)) | dict(node.kwargs)


def keyword_names(program: ExportedProgram) -> list[str]:
    """The arguments that the program was given by keyword when it was exported."""
    return list(program.call_spec.in_spec.child(1).context)


def is_missing_translation(error: BaseException) -> bool:
    """Whether `torch.onnx` raised this because it has no ONNX form for an operation."""
    from torch.onnx._internal.exporter._errors import DispatchError

    return isinstance(error, DispatchError)


def size_formula(size: Any) -> Any:
    """A number or a symbolic size, as a sympy expression."""
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat) else sympy.sympify(size)


def size_in_example(size: Any) -> Any:
    """Its value during the trace, found without adding a guard. None if it depends on the values in a tensor."""
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat) else size


def recorded_guards(size: torch.SymInt) -> list[Any]:
    """All that the trace which made `size` has assumed about its symbols, as sympy conditions."""
    environment = size.node.shape_env
    asserted = [check for checks in environment.deferred_runtime_asserts.values() for check in checks]
    guards = [environment.replace(guard.expr) for guard in [*environment.guards, *asserted]]
    # Where sizes of 1 are not traced, the tracer assumes that none is, and records no guard for that.
    return guards + [symbol >= 2 for symbol, bounds in environment.var_to_range.items() if bounds.lower == 2]


def holds_throughout(condition: Any, ranges: Mapping[Any, tuple[int, int]]) -> bool:
    """Whether interval arithmetic proves a sympy condition, for each symbol's least and greatest value."""
    intervals = {symbol: ValueRanges(*bounds) for symbol, bounds in ranges.items()}
    return bool(bound_sympy(condition, intervals).lower == sympy.true)


def forget_input_checks(program: ExportedProgram) -> None:
    """Later passes would run this copy of the guards with Python's min and max, and so add stricter ones."""
    program._guards_code.clear()


@contextmanager
def fewer_guards() -> Iterator[None]:
    """Stops the tracer from limiting dynamic sizes for reasons that do not concern an ONNX file."""
    import torch._dynamo.config
    import torch.fx.experimental._config

    library: Any = torch
    with ExitStack() as stack:
        # By default it fixes every size that is 1 in the example. Before 2.13, this switch loses slices' sizes.
        stack.enter_context(library.fx.experimental._config.patch(backed_size_oblivious=torch.__version__ >= "2.13"))
        # The cache asks about strides, and the back ends about which convolution kernel would be the fastest.
        stack.enter_context(library._dynamo.config.patch(fake_tensor_cache_enabled=False))
        for backend in (library.backends.mkldnn, library.backends.cudnn):
            stack.callback(setattr, backend, "enabled", backend.enabled)
            backend.enabled = False
        stack.enter_context(library.backends.nnpack.flags(enabled=False))
        yield


def stall_cuda_stream(cycles: int) -> None:
    torch.cuda._sleep(cycles)
