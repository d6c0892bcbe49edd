"""Every use of a private or experimental PyTorch API. Importing this imports torch.

`tests/core/test_torch_internals.py` tries each one, so a new PyTorch fails there by name, and checks that no other
module uses one. The versions in pyproject.toml are those that pass it.
"""

import inspect
import itertools
import keyword
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from enum import Enum
from operator import attrgetter
from types import FrameType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch import fx
from torch._ops import OpOverload, OpOverloadPacket
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    ShapeEnv,
    has_free_unbacked_symbols,
    is_concrete_int,
    statically_known_true,
)
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.modules.conv import _ConvNd as ConvBase
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils._sympy.functions import FloorDiv, Mod
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

__all__ = [
    "ConvBase",
    "FloorDiv",
    "GuardOnDataDependentSymNode",
    "Mod",
    "OpOverload",
    "OpOverloadPacket",
    "TorchDispatchMode",
    "has_free_unbacked_symbols",
    "is_concrete_int",
    "statically_known_true",
    "tree_leaves",
    "tree_map",
]

_aten = torch.ops.aten

# What a checkpoint's pickle calls to make a tensor, by name. A parameter or a subclass comes out as a plain tensor.
TENSOR_BUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": torch._utils._rebuild_tensor_v3,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda build, _, arguments, state: build(*arguments),
}

# Operations that appear in captured graphs.
ANTIALIASED_BICUBIC = _aten._upsample_bicubic2d_aa
ANTIALIASED_BILINEAR = _aten._upsample_bilinear2d_aa
ASSERT_SCALAR = _aten._assert_scalar.default
ASSERT_TENSOR_METADATA = _aten._assert_tensor_metadata.default
CAST = _aten._to_copy
LAZY_CONJUGATE = _aten._conj
LAZY_NEGATION = _aten._neg_view
PHYSICAL_CONJUGATE = _aten._conj_physical
UNSAFE_VIEW = _aten._unsafe_view
WITH_EFFECTS = torch.ops.higher_order.with_effects

# Functions of a symbolic float.
SIZE_COS, SIZE_LOG2, SIZE_SIN = (getattr(torch, f"_sym_{name}") for name in ("cos", "log2", "sin"))

# `assert`, as a function.
TRACEABLE_ASSERT: Callable[[Any, str], None] = torch._assert

# These log whole graphs when a trace fails.
TRACER_LOGGERS = ("torch.onnx", "torch.export", "torch._export", "torch.fx", "torch._subclasses")


@contextmanager
def no_partial_graphs() -> Iterator[None]:
    """`torch.export` prints what it has traced so far, if it stops at a tensor's values."""
    with patch("torch.export._trace.print", create=True):
        yield


def named_arguments(node: fx.Node) -> dict[str, Any]:
    """A call's arguments by their names in its schema, with the defaults. Empty if it calls no operator."""
    parameters = getattr(getattr(node.target, "_schema", None), "arguments", ())
    defaults = {p.name: p.default_value for p in parameters if p.has_default_value()}
    return defaults | dict(zip((p.name for p in parameters), node.args, strict=False)) | dict(node.kwargs)


def keyword_names(program: ExportedProgram) -> list[str]:
    """The arguments that the program was given by keyword when it was exported."""
    return list(program.call_spec.in_spec.child(1).context)


def schema_types(operator: Any) -> list[str]:
    """Each parameter's type, such as "ScalarType", whether or not it is optional."""
    return [str(p.real_type).removeprefix("Optional[").removesuffix("]") for p in operator._schema.arguments]


def has_forward_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def written_operands(node: fx.Node) -> list[fx.Node]:
    """Those that a call changes in place."""
    parameters, given = getattr(getattr(node.target, "_schema", None), "arguments", ()), named_arguments(node)
    written = [given.get(p.name) for p in parameters if p.alias_info and p.alias_info.is_write]
    return [leaf for leaf in tree_leaves(written) if isinstance(leaf, fx.Node)]


def storage_of(tensor: torch.Tensor) -> Any:
    """A key that a tensor shares with its views."""
    with torch._C.DisableTorchFunction():
        return StorageWeakRef(tensor.untyped_storage())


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


def is_missing_translation(error: BaseException) -> bool:
    """Whether `torch.onnx` raised this because it has no ONNX form for an operation."""
    from torch.onnx._internal.exporter._errors import DispatchError

    return isinstance(error, DispatchError)


def node_being_translated(error: BaseException) -> fx.Node | None:
    """The node that `torch.onnx` was translating when it raised this."""
    frames = [
        frame for frame, _ in traceback.walk_tb(error.__traceback__) if "/torch/onnx/" in frame.f_code.co_filename
    ]
    nodes = [frame.f_locals.get("node") for frame in frames if frame.f_code.co_name == "_translate_fx_graph"]
    return nodes[-1] if nodes else None


def size_formula(size: Any) -> Any:
    """A number or a symbolic size, as a sympy expression."""
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat) else sympy.sympify(size)


def condition_formula(question: torch.SymBool) -> Any:
    return question.node.expr


def times_changed(tensor: torch.Tensor) -> int:
    """Counts the writes to it, and to its views."""
    with torch._C.DisableTorchFunction():
        return tensor._version


def size_in_example(size: Any) -> Any:
    """Its value during the trace, found without adding a guard. None if it depends on the values in a tensor."""
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat) else size


def original_symbol(size: Any) -> Any:
    """The symbol that a trace gave an input's size, even if it has since found that size to be fixed."""
    return size.node._expr if isinstance(size, torch.SymInt) else None


def recorded_guards(size: torch.SymInt) -> list[Any]:
    """All that the trace which made `size` has assumed about its symbols, as sympy conditions."""
    environment = size.node.shape_env
    asserted = [check for checks in environment.deferred_runtime_asserts.values() for check in checks]
    guards = [guard.expr for guard in [*environment.guards, *asserted]]
    # `torch.sym_constrain_range` narrows these, and records no guard.
    for symbol, bounds in environment.var_to_range.items():
        guards += [symbol >= bounds.lower] if bounds.lower.is_Integer and bounds.lower > 1 else []
        guards += [symbol <= bounds.upper] if bounds.upper.is_Integer else []
    return guards


def with_known_sizes(formula: Any, size: torch.SymInt) -> Any:
    """`formula`, with each symbol that the trace which made `size` has solved for replaced by its solution."""
    return size.node.shape_env.replace(formula)


class Asker(Enum):
    """Whose code asked a question about a size."""

    LAYOUT_CODE = "PyTorch, to choose strides or the fastest of several equal ways"
    OVERLAP_CODE = "PyTorch, to see whether the elements that it writes to overlap in memory"
    SHAPE_CODE = "PyTorch, inside one operator"
    OTHER = "the model, a layer, a check that would raise, or a decomposition whose branches may differ"


# The files through which every question passes.
_QUESTION_FILES = re.compile(r"/torch/(__init__|fx/experimental/(symbolic_shapes|sym_node|recording))\.py$")
_LAYOUT_FILES = re.compile(r"/torch/(_prims_common|_prims|_refs|_decomp|_subclasses)/|/torch/_meta_registrations")
_LAYOUT_FUNCTIONS = {
    "_reshape_view_helper",
    "_reshape_view_helper_core_alg",
    "_scatter_meta_output",
    "are_strides_like_channels_last",
    "are_strides_like_channels_last_or_false",
    "check_contiguous_sizes_strides",
    "compute_elementwise_output_logical_to_physical_perm",
    "is_channels_last_contiguous_2d",
    "is_channels_last_contiguous_3d",
    "is_contiguous",
    "matmul",
    "meta_copy_",
    "should_fold",
    "should_swap",
}


@contextmanager
def answering_questions(answer: Callable[[torch.SymBool, FrameType], bool | None]) -> Iterator[None]:
    """`answer` gets each question that Python asks about sizes, and who asks. None leaves it to the example."""
    from_example: Callable[[torch.SymBool], bool] = torch.SymBool.__bool__

    def as_bool(question: torch.SymBool) -> bool:
        frame: Any = sys._getframe(1)
        while frame.f_globals is globals() or _QUESTION_FILES.search(frame.f_code.co_filename):
            frame = frame.f_back
        found = answer(question, frame)
        return from_example(question) if found is None else found

    with patch.multiple(torch.SymBool, __bool__=as_bool, __int__=lambda question: int(as_bool(question))):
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


def asker_of(frame: FrameType) -> Asker:
    """`frame` is the innermost one of a question about a size."""
    frames = [frame for frame, _ in traceback.walk_stack(frame) if frame.f_globals is not globals()]  # our wrappers
    passing = list(itertools.takewhile(lambda frame: _QUESTION_FILES.search(frame.f_code.co_filename), frames))
    callers = [frame.f_code for frame in frames[len(passing) :]]
    if any(frame.f_code.co_name in ("expect_true", "_check_with") for frame in passing):
        return Asker.OTHER
    function = next(code for code in callers if code.co_name != "_special_op_to_decompose_cia")  # a mere wrapper
    if _LAYOUT_FILES.search(function.co_filename) and function.co_name in _LAYOUT_FUNCTIONS:
        return Asker.LAYOUT_CODE
    inside_torch = list(itertools.takewhile(lambda code: "/torch/" in code.co_filename, callers))
    # This runs `copy` and `slice_scatter`, whose C++ asks whether the target's elements overlap in memory.
    if any(code.co_name == "multi_device_op_default" for code in inside_torch):
        return Asker.OVERLAP_CODE
    # Python asks through SymBool, and ATen's C++ asks the node itself.
    if passing and passing[-1].f_code.co_filename.endswith("sym_node.py"):
        return Asker.SHAPE_CODE
    # A fake tensor's dispatch computes shapes and strides, and adds nothing to the graph.
    is_fake_dispatch = any(code.co_filename.endswith("_subclasses/fake_tensor.py") for code in inside_torch)
    return Asker.SHAPE_CODE if is_fake_dispatch else Asker.OTHER


@contextmanager
def watching_guards(
    is_needless: Callable[[Any, FrameType], bool], on_guard: Callable[[Any, FrameType], None]
) -> Iterator[None]:
    """Calls `on_guard` with each guard that a trace records, and the frame that caused it.

    Before that, `is_needless` may have a condition answered from the example with no guard. The trace then does not
    learn it either, so a later question that depends on it gets its own guard.
    """
    evaluate = ShapeEnv.evaluate_expr

    def watched(environment: ShapeEnv, question: Any, hint: Any = None, *args: Any, **kwargs: Any) -> Any:
        frame, count = sys._getframe(1), len(environment.guards)
        needless = isinstance(hint, bool) and is_needless(question if hint else sympy.Not(question), frame)
        with environment.suppress_guards() if needless else nullcontext():
            answer = evaluate(environment, question, hint, *args, **kwargs)
        for guard in environment.guards[count:]:
            on_guard(guard.expr, frame)
        return answer

    with patch.object(ShapeEnv, "evaluate_expr", watched):
        yield


def holds_throughout(condition: Any, ranges: Mapping[Any, tuple[int, int]]) -> bool:
    """Whether interval arithmetic proves a sympy condition, for each symbol's least and greatest value."""
    intervals = {symbol: ValueRanges(*bounds) for symbol, bounds in ranges.items()}
    return bool(bound_sympy(condition, intervals).lower == sympy.true)


def forget_input_checks(program: ExportedProgram) -> None:
    """Later passes would run this copy of the guards with Python's min and max, and so add stricter ones."""
    program._guards_code.clear()


def _cancelled(quotient: Any) -> Any:
    """All that `//` needs of `sympy.simplify`, whose time grows exponentially with the depth of a formula."""
    parts = sympy.Mul.make_args(quotient)
    divisor = sympy.Mul(*(part for part in parts if part.is_Number or (part.is_Pow and part.exp.is_negative)))
    result = (
        sympy.Add(*(term * divisor for term in sympy.Add.make_args(quotient / divisor))) if divisor != 0 else quotient
    )
    factors = [factor for term in sympy.Add.make_args(result) for factor in sympy.Mul.make_args(term)]
    return result if all(factor.is_integer for factor in factors) else sympy.simplify(quotient)


def _unguarded(layout_of: Callable[..., Any]) -> Callable[..., Any]:
    """Strides are no part of a file, so the example's will do."""

    def from_example(x: Any, *args: Any) -> Any:
        environment = getattr(getattr(x, "fake_mode", None), "shape_env", None)
        with environment.suppress_guards() if environment else nullcontext():
            return layout_of(x, *args)

    return from_example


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
        quick_sympy = SimpleNamespace(**vars(sympy) | {"simplify": _cancelled})
        stack.enter_context(patch.object(library.utils._sympy.functions, "sympy", quick_sympy))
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


@contextmanager
def allowing_size_functions() -> Iterator[None]:
    """A trace records these, but the check of an exported program does not list them."""
    from torch._export.verifier import Verifier

    class Listing(type):
        def __instancecheck__(cls, operation: Any) -> bool:
            return operation in (SIZE_COS, SIZE_LOG2, SIZE_SIN)

    allowed, listed = Verifier.allowed_op_types, Listing("SizeFunction", (), {})
    with patch.object(Verifier, "allowed_op_types", lambda verifier: (*allowed(verifier), listed)):
        yield


def stall_cuda_stream(cycles: int) -> None:
    torch.cuda._sleep(cycles)


def parameters_of(operator: Any) -> list[inspect.Parameter]:
    """Those of an operator's schema, in order. Empty for anything that is no operator. `from` becomes `from_`."""
    return [
        inspect.Parameter(
            parameter.name + "_" * keyword.iskeyword(parameter.name),
            inspect.Parameter.KEYWORD_ONLY if parameter.kwarg_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=parameter.default_value if parameter.has_default_value() else inspect.Parameter.empty,
        )
        for parameter in getattr(getattr(operator, "_schema", None), "arguments", ())
    ]
