"""A file answers only at sizes where the model takes a path that was traced, and says so."""

import inspect

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

from blockwave import BlockwaveError, InputError
from blockwave.export import export
from blockwave.runtime import build_engine, load
from blockwave.runtime.backends import Manifest
from blockwave.runtime.session import origin_of
from tests.reference import assert_close
from tests.support import Binary, Function, needs_tensorrt, op_types, stock_session

BOTH = ({0: Dim("b", max=8), 2: Dim("n", max=2000)},)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return rf"test_size_conditions.py:{first + next(i for i, line in enumerate(lines) if text in line)}\b"


def assert_refused_everywhere(path, *shapes):
    arrays = [np.ones(shape, np.float32) for shape in shapes]
    session = load(path)
    with pytest.raises(InputError):
        session.run(*arrays)
    with pytest.raises(Exception, match="exported only for sizes where"):
        stock_session(path).run(None, {spec.name: array for spec, array in zip(session.inputs, arrays, strict=True)})


def assert_right(path, model, shape):
    x = torch.randn(shape)
    assert_close(stock_session(path).run(None, {"x": x.numpy()})[0], model(x), 1e-5)


def mixed(x, weight):
    """PyTorch itself asks here whether each size is 1."""
    return (x.transpose(1, 2).contiguous() @ weight).transpose(1, 2) + weight.T @ x


def padded_if_it_must(x, weight):
    x = mixed(x, weight)
    if x.shape[-1] % 1024 != 0:
        x = functional.pad(x, (0, 1024 - x.shape[-1] % 1024))
    return x - x.mean(-1, keepdim=True)


def special_long_single(x, weight):
    y = mixed(x, weight)
    return 2 * y if x.shape[0] == 1 and x.shape[-1] > 1500 else y


def one_block(x, weight):
    y = mixed(x, weight)
    return y if x.shape[-1] // 512 != 1 else -y


def at_least_two(x, weight):
    y = mixed(x, weight)
    return y if x.shape[0] >= 2 else -y


def squeezed(x, weight):
    y = mixed(x, weight)
    return y.squeeze().sum(0)


def squeezed_by_axis(x, weight):
    y = mixed(x, weight)
    return torch.squeeze(y, dim=0).sum(0)


def flag_of_an_operator(x, weight):
    y = mixed(x, weight)
    return torch.ops.aten.sum.dim_IntList(y, [1], x.shape[0] != 1)


@pytest.mark.filterwarnings("error:axis")
@pytest.mark.parametrize(
    "function",
    [
        special_long_single,
        *(pytest.param(f, marks=pytest.mark.thorough) for f in (padded_if_it_must, one_block, at_least_two)),
    ],
)
def test_models_own_branch_is_followed_on_both_sides(onnx_path, function):
    model = Function(function, weight=torch.randn(4, 4))
    export(model, (torch.randn(2, 4, 300),), onnx_path, BOTH)
    for shape in [(1, 4, 1025), (2, 4, 1024), (2, 4, 1800), (1, 4, 1800), (1, 4, 1), (2, 4, 600)]:
        assert_right(onnx_path, model, shape)


@pytest.mark.parametrize(
    ("function", "line", "legal", "illegal"),
    [
        (flag_of_an_operator, "return", (2, 4, 1), (1, 4, 100)),
        (squeezed, "return", (2, 4, 2), (1, 4, 100)),
        (squeezed_by_axis, "return", (2, 4, 1), (1, 4, 100)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_models_own_condition_is_kept_and_named(onnx_path, function, line, legal, illegal):
    model = Function(function, weight=torch.randn(4, 4))
    with pytest.warns(UserWarning, match=f"takes fewer sizes than were asked for.* at .*{line_of(function, line)}"):
        export(model, (torch.randn(2, 4, 300),), onnx_path, BOTH)
    assert_right(onnx_path, model, legal)
    assert_refused_everywhere(onnx_path, illegal)


@pytest.mark.filterwarnings("error:axis")
@pytest.mark.parametrize("batch", [1, 2])
def test_pytorchs_own_questions_limit_nothing(onnx_path, batch):
    model = Function(lambda x, w: functional.pad(mixed(x, w), (1, 1), "circular"), w=torch.randn(4, 4))
    export(model, (torch.randn(batch, 4, 30),), onnx_path, BOTH)
    assert ["!=", "n", 1] in origin_of(load(onnx_path)).signature.dropped_conditions
    # The caller's own upper bounds are no part of the graph.
    for shape in [(1, 4, 1), (3, 4, 9), (9, 4, 2001)]:
        assert_right(onnx_path, model, shape)


@pytest.mark.filterwarnings("error:axis")
def test_convolution_of_channels_last_keeps_a_batch_of_one(onnx_path):
    model = Function(lambda x, w: functional.conv2d((x * 2).permute(0, 3, 1, 2), w), w=torch.randn(2, 3, 1, 1))
    export(model, (torch.randn(2, 4, 5, 3),), onnx_path, ({0: "b"},))
    assert_right(onnx_path, model, (1, 4, 5, 3))


def test_window_that_must_fit_is_no_question_about_strides(onnx_path):
    with pytest.warns(UserWarning, match="n >= 2"):
        export(Function(lambda x: x.unfold(2, 2, 1)), (torch.randn(2, 4, 30),), onnx_path, BOTH)
    assert_refused_everywhere(onnx_path, (2, 4, 1))


def by_counting(x):
    rows = x.reshape(-1, 4)
    batch = len(range(int(rows.shape[0] / (x.shape[1] / 4))))
    return rows.reshape(batch, -1).softmax(-1).reshape(x.shape)


def test_axis_that_is_in_truth_fixed_is_an_error(onnx_path):
    message = f"axis 0 of 'x' cannot be dynamic: .* tied to size 2, .*{line_of(by_counting, 'int(')}"
    with pytest.raises(InputError, match=message):
        export(Function(by_counting), (torch.randn(2, 16),), onnx_path, ({0: "b", 1: "n"},))
    with pytest.warns(UserWarning, match="takes fewer sizes"):
        export(Function(by_counting), (torch.randn(2, 16),), onnx_path, ({0: Dim.AUTO, 1: "n"},))
    assert_refused_everywhere(onnx_path, (4, 16))


@pytest.mark.filterwarnings("ignore:axis")
def test_axes_that_can_only_vary_together_are_not_fixed(onnx_path):
    model = Function(lambda x: x.reshape(144) * 2)
    export(model, (torch.randn(12, 12),), onnx_path, ({0: "h", 1: "w"},))
    assert_right(onnx_path, model, (9, 16))
    assert_refused_everywhere(onnx_path, (12, 13))


def test_axes_that_the_trace_made_equal_are_checked(onnx_path):
    export(Binary(torch.add), (torch.ones(3), torch.ones(3)), onnx_path, ({0: Dim.DYNAMIC},) * 2)
    assert_refused_everywhere(onnx_path, (1,), (5,))


def test_graph_with_no_condition_gets_no_check(onnx_path):
    export(nn.ReLU(), (torch.ones(2, 4, 3),), onnx_path, BOTH)
    assert op_types(onnx_path) == ["Relu"]


def test_command_line_prints_the_sizes(blockwave, recwarn):
    output = blockwave("export nets.py:small -i x.npy -o m.onnx -d 0=1..4 -d 2=1..65")
    assert "dynamic sizes: input_0 (axis 0 of 'input'): from 1 to 4" in output
    assert "dynamic sizes: input_2 (axis 2 of 'input'): a multiple of 2, from 2 to 64" in output
    assert "warning: axis input_2 takes fewer sizes than were asked for" in output
    assert "input_2 % 2 == 0 in SplitByPhase" in output
    onnx.checker.check_model("m.onnx", full_check=True)


@needs_tensorrt
@pytest.mark.filterwarnings("ignore:axis")
def test_engines_profile_is_checked(onnx_path):
    model, engine = Function(lambda x: x if x.shape[0] < x.shape[1] else x[0]), onnx_path.with_suffix(".engine")
    export(model, (torch.ones(3, 5),), onnx_path, ({0: Dim("h", max=40), 1: Dim("w", max=40)},))
    with pytest.raises(InputError, match="that largest size: the model was exported for h < w, but h is 9, w is 8"):
        build_engine(onnx_path, engine, {"x": [(1, 2), (3, 5), (9, 8)]})
    with pytest.warns(UserWarning, match="profile ends with h at 39"):
        build_engine(onnx_path, engine)
    axes = Manifest.read(engine).signature.axes
    assert [(axis.minimum, axis.maximum) for axis in axes.values()] == [(1, 39), (2, 40)]


@pytest.mark.parametrize("batch", [1, 2])
def test_slice_assignment_and_a_reshaped_squeeze_keep_every_batch(onnx_path, batch):
    def head(x):
        y = x.clone()
        y[..., :2] = x[..., :2].sigmoid()
        return y.mean(-1, keepdim=True).squeeze().view(x.shape[0], -1)

    export(Function(head), (torch.randn(batch, 4, 6),), onnx_path, ({0: "b"},))
    for size in (1, 3):
        assert_right(onnx_path, Function(head), (size, 4, 6))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.squeeze(),
        lambda x: (y := x.squeeze()).reshape(-1) * y.ndim,
        lambda x: x * 2 if x.t().is_contiguous() else x,
    ],
)
def test_rank_or_layout_that_the_model_sees_is_a_condition(onnx_path, function):
    with pytest.warns(UserWarning, match="b != 1"):
        export(Function(function), (torch.randn(3, 5),), onnx_path, ({0: "b"},))
    assert_refused_everywhere(onnx_path, (1, 5))


@pytest.mark.parametrize("copies", [1, 2])
def test_two_names_for_axes_that_the_model_ties(onnx_path, copies):
    model, x, k = Binary(lambda x, k: torch.cat([x] * copies) + k), torch.randn(5, 8), torch.randn(5 * copies, 8)
    export(model, (x[:3], k[: 3 * copies]), onnx_path, ({0: "n"}, {0: "m"}))
    assert_close(load(onnx_path).run(x, k)[0], model(x, k))
    with pytest.raises(BlockwaveError):
        load(onnx_path).run(x, k[:1])


def test_windows_put_no_condition_on_the_batch(onnx_path):
    def windows(x):
        b, h, w = x.shape
        return x.reshape(b, h // 4, 4, w // 4, 4).transpose(2, 3).reshape(-1, 16).view(b, h // 4, w // 4, 4, -1)

    export(Function(windows), (torch.randn(2, 16, 12),), onnx_path, ({0: "b", 1: "h", 2: "w"},))
    assert "'b'" not in str(origin_of(load(onnx_path)).signature.conditions)


def test_shape_that_changes_in_place_after_a_squeeze(onnx_path):
    def forward(x):
        first, second = x + 1, x + 2
        kept, turned = first.squeeze(), second.squeeze()
        first.t_()
        turned.t_()
        return kept.reshape(-1) + 3 * turned.reshape(-1)

    export(Function(forward), (torch.randn(3, 5),), onnx_path, ({0: Dim("b", min=2)},))
    assert_right(onnx_path, Function(forward), (4, 5))
