import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.backend.test.case import node as standard
from torch import nn

from benchmarks import spectral_models
from blockwave.export import export, optimization
from blockwave.models import FFTConv2d
from blockwave.runtime import load
from blockwave.runtime.session import origin_of
from tests.reference import assert_close
from tests.support import Function, op_types


def standard_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Importing a module adds its cases to the list. Collecting all of ONNX's would take a minute.
        from onnx.backend.test.case.node import depthtospace, dft, spacetodepth, stft  # noqa: F401
    return [case for case in standard._NodeTestCases if not case.name.endswith("_expanded")]


@pytest.mark.parametrize("case", standard_cases(), ids=lambda case: case.name)
def test_node_tests_of_the_onnx_standard(blockwave, case):
    ((inputs, (expected,)),) = case.data_sets
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    feeds = {}
    for value, array in zip(list(model.graph.input), inputs, strict=True):
        if np.ndim(array):
            feeds[value.name] = array
        else:
            model.graph.input.remove(value)
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
    onnx.save(model, "in.onnx")
    blockwave("optimize in.onnx -o out.onnx")
    assert not {"DFT", "STFT"} & set(op_types("out.onnx"))
    assert b"CRD" not in Path("out.onnx").read_bytes() or "DepthToSpace" in op_types("out.onnx")
    assert_close(load("out.onnx").run(**feeds)[0], expected, 2e-6)


def stock_export(model, x, dynamic=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), (x,), "in.onnx", dynamic_shapes=dynamic and (dynamic,), verbose=False)


def test_dynamic_file_from_the_stock_exporter(blockwave):
    model = nn.Sequential(spectral_models.FourierUnit(3), nn.Conv2d(3, 3, 31, padding=15, groups=3))
    stock_export(model, torch.randn(2, 3, 16, 20), {0: "n", 2: "h", 3: "w"})
    output = blockwave("optimize in.onnx -o out.onnx --shape input=2x3x40x50")
    assert "4 x DFT became matrix products\n1 x Conv became FftConv\nwrote out.onnx" in output
    for shape in [(1, 3, 33, 17), (3, 3, 8, 100)]:
        x = torch.randn(shape)
        assert_close(load("out.onnx").run(x)[0], model(x), 3e-6)
    assert "Conv became" not in blockwave("optimize in.onnx -o out.onnx --keep-convs")


def test_length_at_which_the_original_is_inaccurate(blockwave):
    model, x = Function(lambda x: torch.fft.rfft(x).abs()), torch.randn(2, 48000)
    stock_export(model, x)
    blockwave("optimize in.onnx -o out.onnx")
    assert_close(load("out.onnx").run(x)[0], model(x.double()))


def test_fft_conv_and_metadata_are_kept(blockwave):
    export(FFTConv2d(3, 3, 5), (torch.randn(1, 3, 9, 9),), "in.onnx", ({2: torch.export.Dim("h", max=20)},))
    assert "1 x FftConv was kept" in blockwave("optimize in.onnx -o in.onnx")
    assert origin_of(load("in.onnx")).signature.axes["h"].maximum == 20
    assert "1 x FftConv became standard nodes" in blockwave("optimize in.onnx -o out.onnx --portable")


def test_old_opset(blockwave):
    text = """
        <ir_version: 6, opset_import: ["": 11]>
        g (float[1,1,4000] x) => (float[1,1,4000] y) {y = Conv<auto_pad = "SAME_LOWER">(x, w)}
    """
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.random.default_rng(0).random((1, 1, 500), np.float32), "w")
    )
    onnx.save(model, "in.onnx")
    assert "1 x Conv became FftConv" in blockwave("optimize in.onnx -o out.onnx")


def test_wrong_result_is_not_written(blockwave, monkeypatch):
    def spoil(model, sizes):
        next(node for node in model.graph if node.op_type == "Sin").op_type = "Cos"
        return [], []

    stock_export(Function(torch.sin), torch.randn(5))
    monkeypatch.setattr(optimization, "swap_large_convs", spoil)
    assert "nothing was written" in blockwave("optimize in.onnx -o out.onnx", code=1)
    assert not Path("out.onnx").exists()


def write_phase(signal_shape):
    """Of an STFT. Reflection makes the first frame's spectrum real, so rounding decides between pi and -pi there."""
    text = f"""
        <ir_version: 10, opset_import: ["": 18]>
        g (float{signal_shape} x) => (float[1,97,11] y)
        <int64 hop = {{5}}, int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{3}}, float nought = {{0}}> {{
            z = STFT(x, hop, window)
            real = Gather<axis = 3>(z, zero)
            imag = Gather<axis = 3>(z, one)
            size = ReduceL2<keepdims = 0>(z, last)
            cosine = Div(real, size)
            unsigned = Acos(cosine)
            below = Less(imag, nought)
            negated = Neg(unsigned)
            y = Where(below, negated, unsigned)
        }}
    """
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(torch.hann_window(20).numpy(), "window"))
    onnx.save(model, "in.onnx")
    signal = np.pad(np.random.default_rng(0).standard_normal(490, np.float32), (10, 0), "reflect")
    np.save("signal.npy", signal.reshape(signal_shape))


def test_phase_that_the_original_cannot_decide_is_no_mismatch(blockwave):
    write_phase([1, 500, 1])
    output = blockwave("optimize in.onnx -o out.onnx -i signal.npy")
    assert "STFT became matrix products" in output
    assert "differ at a discontinuity" in output


def test_file_that_is_left_unchanged_is_no_mismatch(blockwave):
    write_phase([1, 500])
    assert "has the original's nodes" in blockwave("optimize in.onnx -o out.onnx -i signal.npy")
    signal = np.load("signal.npy")
    np.testing.assert_array_equal(load("out.onnx").run(signal)[0], load("in.onnx").run(signal)[0])
