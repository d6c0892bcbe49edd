"""Changes to the tracer that spare it guards which no file needs."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import (
    ShapeEnv,
    has_free_unbacked_symbols,
)
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from blockwave.torch_internals._sizes import size_in_example

_aten = torch.ops.aten
_INTERPOLATIONS = [
    getattr(_aten, f"upsample_{kind}").vec for kind in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d")
]


def _cancelled(quotient: Any) -> Any:
    """All that `//` needs of `sympy.simplify`, whose time grows exponentially with the depth of a formula."""
    parts = sympy.Mul.make_args(quotient)
    divisor = sympy.Mul(*(part for part in parts if part.is_Number or (part.is_Pow and part.exp.is_negative)))
    result = (
        sympy.Add(*(term * divisor for term in sympy.Add.make_args(quotient / divisor))) if divisor != 0 else quotient
    )
    factors = [factor for term in sympy.Add.make_args(result) for factor in sympy.Mul.make_args(term)]
    return result if all(factor.is_integer for factor in factors) else _as_polynomial(quotient)


def _as_polynomial(quotient: Any) -> Any:
    """Cancelled, with no look inside any floor, remainder, minimum or maximum."""
    symbols = {part: sympy.Dummy(integer=True) for part in quotient.atoms(sympy.core.function.Application)}
    return sympy.cancel(quotient.xreplace(symbols)).xreplace({symbol: part for part, symbol in symbols.items()})


def _from_example_if_same(answer_or_default: Callable[[Any, bool], bool]) -> Callable[[Any, bool], bool]:
    """PyTorch takes the default unless it proves the opposite. If the example has the default, no such proof exists."""

    def answer(question: Any, default: bool) -> bool:
        is_settled = isinstance(question, torch.SymBool) and question.node.hint is default
        if is_settled and torch.fx.experimental._config.backed_size_oblivious:
            return default
        return answer_or_default(question, default)

    return answer


def _unguarded(layout_of: Callable[..., Any]) -> Callable[..., Any]:
    """Strides are no part of a file, so the example's will do."""

    def from_example(x: Any, *args: Any) -> Any:
        environment = getattr(getattr(x, "fake_mode", None), "shape_env", None)
        with environment.suppress_guards() if environment else nullcontext():
            return layout_of(x, *args)

    return from_example


def _interpolated_shape(mode: Any, x: Any, size: Any, align_corners: bool, factors: Any = None) -> Any:
    """PyTorch learns it by tracing the arithmetic of every tap, which takes seconds at dynamic sizes."""
    library: Any = torch
    sizes = library._decomp.decompositions.upsample_compute_output_size(x.shape, size, factors)
    layout = _unguarded(library._prims_common.suggest_memory_format)(x)
    with mode:
        return torch.empty([*x.shape[:2], *sizes], dtype=x.dtype, device=x.device, memory_format=layout)


@contextmanager
def fewer_guards() -> Iterator[None]:
    """Stops the tracer from limiting dynamic sizes for reasons that do not concern an ONNX file."""
    import torch._dynamo.config
    import torch._subclasses.fake_impls
    import torch.fx.experimental._config

    library: Any = torch
    settings, fake_operators = library.fx.experimental._config, library._subclasses.fake_impls.op_implementations_dict
    with ExitStack() as stack:
        # By default it fixes every size that is 1 in the example, and assumes with no guard that no other size is.
        stack.enter_context(settings.patch(backed_size_oblivious=True))
        stack.enter_context(patch.object(ShapeEnv, "_default_value_range", lambda *_, **__: ValueRanges(1, int_oo)))
        if torch.__version__ < "2.13":  # that setting would lose the size of a slice
            guarded_slice = settings.patch(backed_size_oblivious=False)(fake_operators[_aten.slice.Tensor])
            stack.enter_context(patch.dict(fake_operators, {_aten.slice.Tensor: guarded_slice}))
        stack.enter_context(patch.object(torch, "_debug_has_internal_overlap", _overlaps_in_example))
        shortcuts = library._subclasses.fake_impls.get_fast_op_impls()
        stack.enter_context(patch.dict(shortcuts, dict.fromkeys(_INTERPOLATIONS, _interpolated_shape)))
        quick_sympy = SimpleNamespace(**vars(sympy) | {"simplify": _cancelled})
        stack.enter_context(patch.object(library.utils._sympy.functions, "sympy", quick_sympy))
        shapes = library.fx.experimental.symbolic_shapes
        stack.enter_context(patch.object(shapes, "_guard_or", _from_example_if_same(shapes._guard_or)))
        # To name each result's memory format, which nothing reads, can take most of a trace's time.
        tracer = library.fx.experimental.proxy_tensor
        describe = functools.partial(tracer._extract_tensor_metadata, include_contiguity=False)
        stack.enter_context(patch.object(tracer, "_extract_tensor_metadata", describe))
        # Before `math.floor`, it asks of every `//` inside whether that leaves a remainder.
        stack.enter_context(patch.object(ShapeEnv, "_simplify_floor_div", ShapeEnv.simplify))
        layout_of_conv = _unguarded(library._C._conv_determine_backend_memory_format)
        stack.enter_context(patch.object(torch._C, "_conv_determine_backend_memory_format", layout_of_conv))
        # The cache asks about strides, and the back ends about which convolution kernel would be the fastest.
        stack.enter_context(library._dynamo.config.patch(fake_tensor_cache_enabled=False))
        for backend in (library.backends.mkldnn, library.backends.cudnn):
            stack.callback(setattr, backend, "enabled", backend.enabled)
            backend.enabled = False
        stack.enter_context(library.backends.nnpack.flags(enabled=False))
        yield


def _overlaps_in_example(x: torch.Tensor) -> int:
    """Asked before each write into a tensor. PyTorch's own first sorts the strides, and each comparison is a guard."""
    axes = zip(map(size_in_example, x.shape), map(size_in_example, x.stride()), strict=True)
    return int(any(stride == 0 and size is not None and size > 1 for size, stride in axes))


@contextmanager
def slicing_by(range_of: Callable[[Any, Any, Any], tuple[Any, Any]]) -> Iterator[None]:
    """Has the tracer ask `range_of(size, start, end)` for the start and the count of a slice that is dynamic."""
    from torch._subclasses.fake_impls import op_implementations_dict as fake_operators

    original = fake_operators[_aten.slice.Tensor]

    def fake_slice(mode: Any, op: Any, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
        numbers = [n for n in (*x.shape[dim:][:1], start, end, step) if isinstance(n, torch.SymInt)]
        if not (numbers and -x.ndim <= dim < x.ndim) or has_free_unbacked_symbols(numbers) or step <= 0:
            return original(mode, op, x, dim, start, end, step)
        sizes, strides = list(x.shape), list(x.stride())
        first, count = range_of(sizes[dim], start, end)
        sizes[dim], strides[dim] = (count + step - 1) // step, strides[dim] * step
        return x.as_strided(sizes, strides, x.storage_offset() + first * x.stride(dim))

    with patch.dict(fake_operators, {_aten.slice.Tensor: fake_slice}):
        yield
