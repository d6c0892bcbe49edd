"""A model that branches on a size exports for both sides, or else the sizes of the other side are refused."""

import functools
import itertools
import math
import numbers
import random
import warnings

import onnx
import onnx_ir as ir
import pytest
import sympy
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

from blockwave import InputError
from blockwave.export import export
from blockwave.export.shapes import always_holds
from blockwave.graph.editing import remove_size_checks
from blockwave.runtime import build_engine, load
from blockwave.runtime.triton_server.rows import why_rows_may_mix
from blockwave.signature import read_signature
from blockwave.torch_internals import FloorDiv, Mod
from tests.reference import assert_close
from tests.support import Function, needs_tensorrt, op_types, stock_session

LENGTH = ({0: Dim("b", max=4), 2: Dim("n", min=8, max=40)},)
thorough = functools.partial(pytest.param, marks=pytest.mark.thorough)


def padded_then_cropped(x):
    extra = 0
    if x.shape[-1] % 8 != 0:
        extra = 8 - x.shape[-1] % 8
        x = torch.cat([x, x.new_zeros(*x.shape[:-1], extra)], -1)
    x = x.unflatten(-1, (-1, 8)).flip(-1).flatten(-2)
    return x[..., :-extra] if extra else x


def early_return(x):
    left, right = x.shape[-1] % 2, -x.shape[-1] % 3
    if left or right:
        return functional.pad(x, (left, right), "reflect")
    return x


def to_one_length(x):
    if x.shape[-1] > 24:
        x = x[..., :24]
    elif x.shape[-1] < 24:
        x = functional.pad(x, (0, 24 - x.shape[-1]))
    return x.flip(-1)


def skip_connection(x):
    y = functional.interpolate(functional.avg_pool1d(x, 2), scale_factor=2)
    if y.shape != x.shape:
        y = functional.interpolate(y, size=x.shape[2:], mode="linear")
    y += x
    return y


def short_before_reflection(x):
    sides = [12, 15]
    if (missing := max(sides) + 1 - x.shape[-1]) > 0:
        sides[1] -= min(missing, 3)
        x = functional.pad(x, (0, missing))
    return functional.pad(x, sides, "reflect")


def power_of_two(x):
    size = 1
    while size < x.shape[-1]:
        size *= 2
    return functional.pad(x, (size - x.shape[-1], 0))


def flags(x):
    odd = any(size % 2 for size in x.shape[1:])
    scale = 0.5 if not odd else 3
    return x * scale + min([x.shape[-1], 20, 30]) + int(x.shape[-1] in (9, 16))


def none_unless_padded(x):
    length = None
    if x.shape[-1] < 20:
        length = x.shape[-1]
        x = functional.pad(x, (0, 20 - length))
    x = x.flip(-1)
    return x if length is None else x[..., :length]


def table_for_one_size(x):
    if tuple(x.shape[1:]) == (2, 16):
        return x + torch.arange(32.0).view(2, 16)
    return x - torch.arange(0.0, x.shape[-1])


def plain_to_the_model(x):
    width = 3 if x.shape[-1] % 2 else 2
    return x * width if isinstance(width + 1, int) and isinstance(width, numbers.Integral) else -x


def rounded_step_by_step(x):
    return x * (int(x.shape[-1] * 0.7 * 10) if x.shape[-1] < 35 else 1)


def indices_and_a_mask(x):
    order, mask = torch.arange(x.shape[-1]).flip(0), x > 0
    if x.shape[-1] < 20:
        x, mask = x[..., order], ~mask
    return x * mask


def asked_through_a_tensor(x):
    even, sides = x[..., : x.shape[-1] // 2 * 2], [0, 0]
    if even.shape[-1] < x.shape[-1]:
        sides[0] = 1
    if torch.tensor(sides).sum() > 0:
        even = functional.pad(even, sides, "reflect")
    return even


def obstacle_to_batching(path):
    model = onnx.load(path)
    remove_size_checks(graph := ir.from_proto(model))
    return why_rows_may_mix(graph, read_signature(model), "b")


def exported(path, functions, length, spec=LENGTH):
    model = Function(lambda x: [function(x) for function in functions])
    export(model, (torch.randn(2, 2, length),), path, spec)
    session = stock_session(path)
    for length in range(8, 41):
        x = torch.randn(1 + length % 3, 2, length)
        for result, expected in zip(session.run(None, {"x": x.numpy()}), model(x), strict=True):
            assert_close(result, expected, 1e-5)


@pytest.mark.filterwarnings("error:axis")
@pytest.mark.parametrize("length", [21, thorough(24)])
def test_padding_only_if_it_must_costs_one_node(onnx_path, length):
    functions = [padded_then_cropped, early_return, to_one_length, skip_connection, short_before_reflection]
    codes = [function.__code__ for function in functions]
    exported(onnx_path, functions, length)
    assert not {"Where", "If"} & set(op_types(onnx_path))
    assert obstacle_to_batching(onnx_path) is None
    assert [function.__code__ for function in functions] == codes


@pytest.mark.filterwarnings("error:axis")
@pytest.mark.parametrize("length", [thorough(16), thorough(27)])
def test_other_branches_are_merged(onnx_path, length):
    exported(onnx_path, [power_of_two, flags, none_unless_padded, table_for_one_size], length)


@pytest.mark.filterwarnings("error:axis")
def test_merged_values_behave_as_the_models_own(onnx_path):
    exported(onnx_path, [plain_to_the_model, rounded_step_by_step, indices_and_a_mask], 30)
    assert "__getattribute__" not in vars(torch.SymInt)


@pytest.mark.thorough
def test_search_with_a_loop_inside_ends(onnx_path):
    def next_fast_length(x):
        def is_fast(size):
            for factor in (2, 3, 5):
                while size % factor == 0:
                    size //= factor
            return size == 1

        size = x.shape[-1]
        while not is_fast(size):
            size += 1
        return functional.pad(x, (0, size - x.shape[-1]))

    with pytest.raises(InputError, match="tied to size 30"):
        export(Function(next_fast_length), (torch.randn(2, 2, 30),), onnx_path, LENGTH)


@pytest.mark.thorough
@pytest.mark.filterwarnings("error:axis")
def test_axis_with_no_maximum(onnx_path):
    exported(onnx_path, [padded_then_cropped, to_one_length], 16, ({0: "b", 2: "n"},))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 2, 4, 4)

    def forward(self, x):
        if x.shape[-1] % 4 == 0:
            return self.conv(x)
        return -self.conv(functional.pad(x, (0, 4 - x.shape[-1] % 4)))


@needs_tensorrt
@pytest.mark.thorough
@pytest.mark.filterwarnings("error:axis")
def test_layers_on_both_sides_build_an_engine(onnx_path):
    model = nn.Sequential(Block(), Block())
    export(model, (torch.randn(2, 2, 32),), onnx_path, LENGTH)
    for length in (8, 13, 32, 37):
        x = torch.randn(3, 2, length)
        assert_close(load(onnx_path).run(x)[0], model(x), 1e-5)
    assert obstacle_to_batching(onnx_path) is None
    build_engine(onnx_path, onnx_path.with_suffix(".engine"))


@pytest.mark.thorough
def test_branch_on_the_batch_is_never_batched(onnx_path):
    export(Function(lambda x: -x if x.shape[0] == 1 else x), (torch.randn(2, 2, 9),), onnx_path, LENGTH)
    assert obstacle_to_batching(onnx_path)


def write_through_another_name(x):
    x = x * 2
    y = functional.pad(x, (1, -1)) if x.shape[-1] % 2 else x
    y += 1
    return x, y


def write_in_one_arm(x):
    y = x * 2
    if x.shape[-1] % 2:
        y.add_(1)
    return y


def write_through_a_view(x):
    x = x * 2
    view = -x.mT if x.shape[-1] % 2 else x.mT
    view += 1
    return x


def number_as_a_key(x):
    width = 3 if x.shape[-1] % 2 else 2
    return x * {"2": 5, "3": 7}.get(f"{width}", 0)


def integer_or_float(x):
    scale = 0.5 if x.shape[-1] % 2 else 3
    return -x if isinstance(scale, int) else x * scale


def root_of_a_negative_number(x):
    excess = 0.5 - x.shape[-1] % 2
    return x * (1.0 if x.shape[-1] % 2 else math.sqrt(excess))


def list_that_grows(x):
    parts = [x]
    if x.shape[-1] % 2:
        parts.append(x)
    return sum(parts)


def iterator(x):
    factors = iter([2, 3, 5])
    if x.shape[-1] % 2:
        x = x * next(factors)
    return x * next(factors)


def counter_in_a_closure(x):
    calls = []

    def counted(x):
        calls.append(1)
        return x

    y = counted(x) if x.shape[-1] % 2 else x
    return y * len(calls)


def swallows_everything(x):
    def doubled(x):
        try:
            return x * 2
        except BaseException:
            return x

    return doubled(x) if x.shape[-1] % 2 else x


def other_arm_does_not_export(x):
    return x * x.nonzero().tolist()[0][0] if x.shape[-1] % 2 else -x


@pytest.mark.parametrize(
    "function",
    [
        write_through_another_name,
        *map(thorough, [write_in_one_arm, list_that_grows, iterator, counter_in_a_closure]),
        *map(thorough, [write_through_a_view, number_as_a_key, integer_or_float, root_of_a_negative_number]),
        *map(thorough, [swallows_everything, other_arm_does_not_export]),
    ],
)
def test_other_side_is_right_or_refused_by_line(onnx_path, function):
    with warnings.catch_warnings(record=True, action="always") as caught:
        export(Function(function), (torch.randn(2, 2, 10),), onnx_path, LENGTH)
    for x in (torch.randn(2, 2, 12), torch.randn(2, 2, 13)):
        try:
            results = load(onnx_path).run(x)
        except InputError:
            assert x.shape[-1] == 13
            assert "needs n % 2 == 0 at " + __file__ in str(caught[-1].message)
        else:
            assert_close(torch.tensor(results[0]), expected[0] if type(expected := function(x)) is tuple else expected)


def test_stale_source_is_not_used(onnx_path, tmp_path):
    file, namespace = tmp_path / "net.py", {}
    source = "def net(x):\n    return x * 2 if x.shape[-1] % 2 else -x\n"
    file.write_text(source.replace("* 2", "* 3"))
    exec(compile(source, file, "exec"), namespace)
    with pytest.warns(UserWarning, match=r"n % 2 != 0 at .*net.py:2"):
        export(Function(namespace["net"]), (torch.ones(2, 2, 9),), onnx_path, LENGTH)
    assert load(onnx_path).run(torch.ones(1, 2, 11))[0].max() == 2


def test_proofs_agree_with_trying_each_size():
    generator, n = random.Random(0), sympy.Symbol("n", integer=True, positive=True)

    def term(depth):
        if not depth:
            return n, lambda size: size
        (formula, compute), number = term(depth - 1), generator.randint(2, 6)
        return generator.choice(
            [
                (FloorDiv(formula, number), lambda size: compute(size) // number),
                (formula - Mod(n, number), lambda size: compute(size) - size % number),
                (formula * number + 1, lambda size: compute(size) * number + 1),
                (sympy.Min(formula, 40 * number, evaluate=False), lambda size: min(compute(size), 40 * number)),
            ]
        )

    answers = []
    for (first, f), (second, g) in itertools.pairwise(term(2) for _ in range(60)):
        answers.append(always_holds(sympy.Ge(first + 5, second, evaluate=False), {n: range(1, 2**31)}))
        assert answers[-1] == all(f(size) + 5 >= g(size) for size in range(1, 10_000))
    assert set(answers) == {True, False}
    assert not always_holds(sympy.Ne(Mod(n, 10**8), 10**8 - 1), {n: range(1, 2**31)})


@pytest.mark.thorough
@pytest.mark.filterwarnings("error:axis")
def test_a_branch_on_a_scalar_tensor_of_sizes_is_merged(onnx_path):
    exported(onnx_path, [asked_through_a_tensor], 16)
