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
from blockwave.plugins.portable.fourier import stages
from blockwave.runtime import load
from blockwave.runtime.session import origin_of
from tests.reference import assert_close
from tests.support import Function, op_types, stock_session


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


@pytest.mark.thorough
def test_dynamic_file_from_the_stock_exporter(blockwave):
    model = nn.Sequential(spectral_models.FourierUnit(3), nn.Conv2d(3, 3, 31, padding=15, groups=3))
    stock_export(model, torch.randn(2, 3, 16, 20), {0: "n", 2: "h", 3: "w"})
    output = blockwave("optimize in.onnx -o out.onnx --shape input=2x3x40x50")
    assert "4 x DFT became Dft\n1 x Conv became FftConv\nwrote out.onnx" in output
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


def write_phase(signal_shape, hop="hop"):
    """Of an STFT. Reflection makes the first frame's spectrum real, so rounding decides between pi and -pi there."""
    text = f"""
        <ir_version: 10, opset_import: ["": 18]>
        g (float{signal_shape} x) => (float[1,97,11] y)
        <int64 hop = {{5}}, int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{3}}, float nought = {{0}}> {{
            computed = Abs(hop)
            z = STFT(x, {hop}, window)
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


@pytest.mark.parametrize("signal_shape", [[1, 500, 1], [1, 500]], ids=["rank 3", "rank 2"])
def test_phase_that_the_original_cannot_decide_is_no_mismatch(blockwave, signal_shape):
    write_phase(signal_shape)
    output = blockwave("optimize in.onnx -o out.onnx -i signal.npy")
    assert "STFT became Stft" in output
    assert "differ at a discontinuity" in output


def test_file_that_is_left_unchanged_is_no_mismatch(blockwave):
    write_phase([1, 500], hop="computed")
    assert "has the original's nodes" in blockwave("optimize in.onnx -o out.onnx -i signal.npy")
    signal = np.load("signal.npy")
    np.testing.assert_array_equal(load("out.onnx").run(signal)[0], load("in.onnx").run(signal)[0])


@pytest.mark.parametrize("onesided", [0, 1])
def test_stft_of_a_complex_signal_or_a_real_one(blockwave, onesided):
    text = f"""
        <ir_version: 10, opset_import: ["": 18]>
        g (float[n,t,{2 - onesided}] x) => (float[n,f,k,2] y) <int64 hop = {{5}}, int64 length = {{12}}> {{
            y = STFT<onesided = {onesided}>(x, hop, "", length)
        }}
    """
    onnx.save(onnx.parser.parse_model(text), "in.onnx")
    assert "1 x STFT became Stft" in blockwave(f"optimize in.onnx -o out.onnx --shape x=2x50x{2 - onesided}")
    x = torch.randn(3, 77, 2 - onesided)
    signal = x[..., 0] if onesided else torch.view_as_complex(x)
    expected = torch.stft(signal, 12, 5, window=torch.ones(12), center=False, return_complex=True)
    assert_close(load("out.onnx").run(x)[0], torch.view_as_real(expected.mT), 2e-6)


def test_stored_transforms_can_be_written_in_each_form(blockwave):
    model, x = Function(lambda x: torch.fft.rfft(x).abs()), torch.randn(2, 300)
    stock_export(model, x, {1: "t"})
    blockwave("optimize in.onnx -o stored.onnx --shape x=2x300")
    assert "1 x Dft was kept" in blockwave("optimize stored.onnx -o native.onnx --native cpu --shape x=2x300")
    assert "1 x Dft became standard nodes" in blockwave("optimize native.onnx -o plain.onnx --portable --shape x=2x300")
    assert "Dft" in op_types("native.onnx")
    assert not onnx.load("plain.onnx").functions
    x = torch.randn(2, 77)
    for name in ("stored.onnx", "plain.onnx"):
        assert_close(stock_session(name).run(None, {"x": x.numpy()})[0], model(x), 2e-6)
    assert_close(load("native.onnx").run(x)[0], model(x), 2e-6)
    assert "both portable and native" in blockwave("optimize in.onnx -o out.onnx --portable --native cpu", code=2)


def test_wrong_body_is_not_written(blockwave, monkeypatch):
    """blockwave itself would run the native node, and so give the right result."""
    monkeypatch.setattr(stages, "MAKE_PAIR", stages.MAKE_PAIR * 1.01)
    stock_export(Function(lambda x: torch.fft.rfft(x).abs()), torch.randn(2, 30))
    assert "nothing was written" in blockwave("optimize in.onnx -o out.onnx", code=1)
