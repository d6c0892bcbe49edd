"""Each private PyTorch API does what blockwave relies on. After an upgrade, the name of a failure says what changed."""

import ast
import importlib
import re
from pathlib import Path

import pytest
import sympy
import torch
from torch import nn
from torch.export import Dim

from blockwave import torch_internals as internals
from blockwave.runtime.validation import _operator_kinds
from tests.sources import SOURCES, source_of
from tests.support import Function

aten = torch.ops.aten
# Attributes of PyTorch's objects that are private in fact, whatever their names.
PRIVATE_ATTRIBUTES = re.compile(
    r"\.node\.(expr|hint|shape_env)|\._(schema|opoverload|guards_code|modules|parameters|buffers|base)\b|\.call_spec"
)


def private_uses(source):
    dotted = [*source.imports(), *(ast.unparse(n) for n in ast.walk(source.tree) if isinstance(n, ast.Attribute))]
    is_private = re.compile(r"^(torch|aten|nn|fx|functional)\b[\w.]*\.(_(?!_)|experimental)").search
    return [name for name in dotted if is_private(name) or PRIVATE_ATTRIBUTES.search(name)]


def test_no_other_module_uses_one():
    found = {".".join(source.name.split(".")[:2]) for source in SOURCES if private_uses(source)}
    assert found == {"blockwave.torch_internals"}


@pytest.mark.parametrize(
    "line",
    [
        "from torch.utils._pytree import tree_map",
        "torch.cuda._sleep(1)",
        "aten._to_copy",
        "x.shape[0].node.hint",
        "nn.modules.conv._ConvNd",
        "fx.experimental",
        "model._modules",
    ],
)
def test_a_use_would_be_found(line):
    assert private_uses(source_of(Path("export/_new.py"), line))


def traced(function, example):
    with internals.fewer_guards():
        return torch.export.export(Function(function), (example,), dynamic_shapes=({0: Dim.AUTO},), strict=False)


def first_size(program):
    return program.graph.find_nodes(op="placeholder")[-1].meta["val"].shape[0]


def targets(program):
    return {getattr(node.target, "overloadpacket", None) for node in program.run_decompositions({}).graph.nodes}


def test_symbolic_size_has_a_formula_and_a_value():
    size = first_size(traced(torch.sin, torch.ones(5)))
    (symbol,) = internals.size_formula(size).free_symbols
    assert internals.size_formula(size // 2) == internals.FloorDiv(symbol, 2)
    assert internals.size_formula(size % 2) == internals.Mod(symbol, 2)
    assert (internals.size_in_example(size + 1), internals.size_formula(3)) == (6, 3)
    assert (internals.is_concrete_int(size), internals.is_concrete_int(5)) == (False, True)
    assert internals.statically_known_true(size >= 0)
    assert not internals.statically_known_true(size == 5)
    assert not internals.has_free_unbacked_symbols(size)


def test_branch_on_a_size_is_recorded_as_a_guard():
    size = first_size(traced(lambda x: x * 2 if x.shape[0] < 9 else x, torch.ones(5)))
    symbol = internals.size_formula(size)
    allowed = [all(g.subs(symbol, n) for g in internals.recorded_guards(size)) for n in (8, 9)]
    assert allowed == [True, False]


def test_branch_on_a_value_has_its_own_exception():
    with pytest.raises(internals.GuardOnDataDependentSymNode):
        traced(lambda x: x if x.sum() > 0 else -x, torch.ones(5))


def test_interval_arithmetic():
    n = sympy.Symbol("n", integer=True)
    assert [internals.holds_throughout(internals.FloorDiv(n, 2) < 5, {n: (1, most)}) for most in (9, 10)] == [
        True,
        False,
    ]


def test_convolution_adds_no_guard_about_its_kernel():
    conv = nn.Conv2d(1, 1, 3)
    size = first_size(traced(conv, torch.ones(2, 1, 8, 8)))
    assert all(guard.subs(internals.size_formula(size), 100) for guard in internals.recorded_guards(size))
    assert torch.backends.mkldnn.enabled


def test_input_checks_can_be_forgotten():
    program = traced(lambda x: x * 2 if x.shape[0] % 3 else x, torch.ones(5))
    internals.forget_input_checks(program)
    assert program.module()(torch.ones(6)).sum() == 12


def test_operations_that_captured_graphs_hold():
    def uses_them(x):
        z = torch.complex(x, x)
        return x.to(torch.float16), z.conj().imag + 1, x[:, None].expand(-1, 2).reshape(-1), x.nonzero()

    found = targets(traced(uses_them, torch.ones(5)))
    expected = [internals.CAST, internals.LAZY_CONJUGATE, internals.LAZY_NEGATION, internals.UNSAFE_VIEW]
    expected += [internals.ASSERT_SCALAR.overloadpacket, internals.ASSERT_TENSOR_METADATA.overloadpacket]
    assert [operation for operation in expected if operation not in found] == []
    assert internals.PHYSICAL_CONJUGATE(torch.tensor(1j)) == -1j
    assert internals.WITH_EFFECTS.name() == "with_effects"


def test_arguments_have_the_names_and_defaults_of_the_schema():
    (node,) = traced(lambda x: x[1:], torch.ones(5)).graph.find_nodes(op="call_function", target=aten.slice.Tensor)
    given = internals.named_arguments(node)
    assert (given["self"].op, given["dim"], given["start"], given["step"]) == ("placeholder", 0, 1, 1)


def test_program_remembers_its_keywords():
    assert internals.keyword_names(torch.export.export(nn.ReLU(), (), {"input": torch.ones(2)})) == ["input"]


def test_missing_translation_has_its_own_exception():
    with pytest.raises(torch.onnx.OnnxExporterError) as caught:
        torch.onnx.export(Function(torch.special.airy_ai).eval(), (torch.ones(2),), verbose=False)
    error, nodes = caught.value, []
    while error.__cause__:
        nodes.append(internals.node_being_translated(error))
        error = error.__cause__
    assert internals.is_missing_translation(error)
    assert [str(node.target) in str(error) or node.name in str(error) for node in nodes if node] == [True]


def test_convolution_layers_share_a_base():
    assert all(issubclass(layer, internals.ConvBase) for layer in (nn.Conv1d, nn.Conv3d, nn.ConvTranspose2d))


def test_trees():
    assert internals.tree_map(abs, ([-1], {"a": -2})) == ([1], {"a": 2})
    assert internals.tree_leaves(([1], {"a": 2})) == [1, 2]


def test_loggers_belong_to_modules_that_exist():
    assert all(map(importlib.import_module, internals.TRACER_LOGGERS))


def test_cuda_stream_can_be_stalled():
    assert callable(torch.cuda._sleep)


def test_fixed_size_remembers_its_symbol():
    size = first_size(traced(lambda x: x * len(range(x.shape[0])), torch.ones(5)))
    assert internals.size_formula(size) == internals.with_known_sizes(internals.original_symbol(size), size) == 5
    assert internals.original_symbol(size).is_Symbol


@pytest.mark.parametrize(
    ("function", "asker"),
    [
        (lambda x: x if x.shape[0] == 1 else -x, internals.Asker.OTHER),
        (lambda x: x.transpose(1, 2) @ torch.ones(3, 2), internals.Asker.LAYOUT_CODE),
        (lambda x: x.transpose(0, 1).contiguous(), internals.Asker.SHAPE_CODE),
    ],
)
def test_asker_of_a_question_is_known(function, asker):
    askers = []
    with internals.watching_guards(lambda condition, frame: False, lambda _, f: askers.append(internals.asker_of(f))):
        traced(function, torch.ones(5, 3, 4))
    assert asker in askers
    assert (internals.Asker.OTHER in askers) == (asker is internals.Asker.OTHER)


def test_needless_question_teaches_the_trace_nothing():
    def asks_twice(x):
        return x * bool(x.shape[0] != 1) * bool(x.shape[0] != 1)

    guards, verdicts = [], iter([True])
    with internals.watching_guards(
        lambda condition, frame: (
            isinstance(condition, sympy.Ne)
            and condition.rhs == 1
            and internals.asker_of(frame) is internals.Asker.OTHER
            and next(verdicts, False)
        ),
        lambda guard, frame: guards.append(guard),
    ):
        size = first_size(traced(asks_twice, torch.ones(5)))
    assert sympy.Ne(internals.size_formula(size), 1) in guards
    assert next(verdicts, None) is None


def test_operator_has_parameters():
    assert list(map(str, internals.parameters_of(aten.add.Tensor))) == ["self", "other", "alpha=1"]
    assert internals.parameters_of(aten.add.Tensor)[2].kind.name == "KEYWORD_ONLY"
    assert internals.parameters_of(len) == []


def test_antialiased_interpolation_has_its_own_operations():
    def shrink(x):
        return [nn.functional.interpolate(x, (2, 2), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")]

    found = targets(traced(shrink, torch.ones(2, 1, 5, 5)))
    assert {internals.ANTIALIASED_BILINEAR, internals.ANTIALIASED_BICUBIC} <= found


def test_dispatch_mode_sees_the_operators_inside_a_layer():
    seen = []

    class Recorder(internals.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append((func.overloadpacket.__name__, func.is_view))
            return func(*args, **(kwargs or {}))

    layer, x = nn.Linear(2, 2), torch.ones(1, 2)
    with Recorder():
        torch.fft.rfft(layer(x))
    assert seen == [("t", True), ("addmm", False), ("_fft_r2c", False)]


def test_operators_that_validation_knows_by_name_exist():
    kinds = [names for names in vars(_operator_kinds).values() if isinstance(names, frozenset)]
    names = frozenset().union(*kinds) - {"fft_conv"}
    assert [
        name
        for name in names
        if not hasattr(aten, name) and not hasattr(aten, f"_{name}") and not hasattr(aten, f"{name}_")
    ] == []


def test_live_trace_answers_reads_and_knows_what_is_written():
    def function(x):
        trace, view = internals.LiveTrace(), x.clone()[1:]
        view.add_(1)
        assert internals.times_changed(view) == 1
        (written,) = internals.written_operands(trace.node_of(view))
        assert internals.storage_of(written.meta["val"]) == internals.storage_of(view) != internals.storage_of(x)
        with trace.paused():
            assert torch.ones(2).sum().item() == 2
        positive = x.max().item() > 0
        with trace.answering(lambda *_: 7, lambda _: False, lambda *_: NotImplemented):
            assert (int(x[0]), x.tolist(), bool(positive)) == (7, 7, False)
        return view

    traced(function, torch.rand(5))


def test_schema_names_the_enumerations():
    assert internals.schema_types(aten.zeros.default)[1:3] == ["ScalarType", "Layout"]
