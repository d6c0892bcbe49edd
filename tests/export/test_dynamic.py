import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim, ShapesCollection

from blockwave import InputError
from blockwave.export import export
from blockwave.models import FFTConv2d, SplitByPhase
from blockwave.runtime import load
from blockwave.signature import Axis, read_signature
from tests.reference import assert_close
from tests.support import Binary, Function

ANY = Dim.DYNAMIC


def signature_of(path):
    return read_signature(onnx.load(path))


def test_ranges_and_divisors_are_recorded(onnx_path):
    model = nn.Sequential(FFTConv2d(1, 1, 5), SplitByPhase(4))
    export(
        model,
        (torch.randn(1, 1, 20, 24),),
        onnx_path,
        {"input": {0: Dim("batch", max=8), 2: "height", -1: Dim("w", min=12, max=99)}},
    )
    assert signature_of(onnx_path).axes == {
        "batch": Axis(1, 8, 1, 1),
        "height": Axis(8, None, 4, 20),
        "w": Axis(12, 96, 4, 24),
    }
    with pytest.raises(InputError, match=r"axis 2 \(height\) must be a multiple of 4, at least 8"):
        load(onnx_path).run(torch.randn(1, 1, 21, 24))


def test_sizes_that_take_a_branch_of_another_rank_are_refused(onnx_path):
    model = Function(
        lambda x: x * 2 if 10 < x.shape[0] < 100_000 and x.shape[0] != 40 and x.shape[0] < x.shape[1] else x[0]
    )
    export(model, (torch.randn(30, 50),), onnx_path, ((ANY, ANY),))
    session = load(onnx_path)
    assert signature_of(onnx_path).axes["x_0"] == Axis(11, 99_999, 1, 30)
    assert_close(session.run(torch.ones(11, 12))[0], torch.full((11, 12), 2))
    for shape, message in [((10, 50), "from 11 to 99999"), ((40, 50), "x_0 != 40"), ((30, 20), "x_0 is 30, x_1 is 20")]:
        with pytest.raises(InputError, match=message):
            session.run(torch.ones(shape))


def test_axes_that_must_be_equal_get_one_name(onnx_path):
    export(Binary(lambda x, k: x @ k), (torch.randn(2, 3), torch.randn(3, 4)), onnx_path, ({1: ANY}, {0: ANY}))
    assert [spec.shape for spec in load(onnx_path).inputs] == [(2, "x_1"), ("x_1", 4)]


def test_derived_axes(onnx_path):
    n = Dim("n", max=20)
    export(Binary(lambda x, k: x.sum() + k.sum()), (torch.ones(4), torch.ones(9)), onnx_path, ({0: n}, {0: 2 * n + 1}))
    assert load(onnx_path).run(torch.ones(5), torch.ones(11))[0] == 16
    with pytest.raises(InputError, match="exported for"):
        load(onnx_path).run(torch.ones(5), torch.ones(13))


def test_shapes_collection_and_nested_arguments(onnx_path):
    batch = {"image": torch.randn(2, 3), "extra": [torch.randn(5)]}
    shapes = ShapesCollection()
    shapes[batch["extra"][0]] = {0: Dim("length")}
    export(Function(lambda x: x["image"] + x["extra"][0].sum()), (batch,), onnx_path, shapes)
    assert [(spec.name, spec.shape) for spec in load(onnx_path).inputs] == [
        ("x_image", (2, 3)),
        ("x_extra_0", ("length",)),
    ]


def test_auto_may_turn_out_static(onnx_path):
    export(nn.Linear(3, 2), (torch.randn(4, 3),), onnx_path, ((Dim.AUTO, Dim.AUTO),))
    assert load(onnx_path).inputs[0].shape == ("input_0", 3)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (({1: ANY},), r"axis 1 of 'x' cannot be dynamic: .* tied to size 3, because of the code at .*test_dynamic.py"),
        (({0: Dim("n", min=6)},), "outside its dynamic range"),
        (({5: ANY},), "which has 2 axes"),
        ({"y": {0: ANY}}, r"keys among \['x'\]"),
    ],
)
def test_impossible_requests(onnx_path, spec, message):
    model = Function(lambda x, w: x @ w, w=torch.randn(3, 2))
    with pytest.raises(InputError, match=message):
        export(model, (torch.randn(4, 3),), onnx_path, spec)
    assert not onnx_path.exists()


@pytest.mark.parametrize("batch", [1, 2])
def test_pytorchs_own_shortcuts_do_not_bar_a_batch_of_one(onnx_path, batch):
    model = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    export(model, (torch.randn(batch, 5, 8),), onnx_path, ({0: Dim("n", max=4)},))
    assert signature_of(onnx_path).axes["n"] == Axis(1, 4, 1, batch)
    for rows in (1, 3):
        x = torch.randn(rows, 5, 8)
        assert_close(load(onnx_path).run(x)[0], model.eval()(x), 1e-5)


def test_a_models_own_branch_on_a_batch_of_one_is_kept(onnx_path):
    model = Function(lambda x: x.T.contiguous() * (2 if x.shape[0] == 1 else 3))
    export(model, (torch.zeros(1, 3),), onnx_path, ({0: ANY},))
    for rows in (1, 2):
        assert_close(load(onnx_path).run(torch.ones(rows, 3))[0], model(torch.ones(rows, 3)))
