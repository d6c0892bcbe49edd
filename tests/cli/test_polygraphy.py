"""The real `polygraphy` command, with the extension that installing blockwave registers."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from polygraphy.comparator import RunResults
from polygraphy.json import load_json

from blockwave.plugins.tensorrt import autoload_library_path
from blockwave.runtime import build_engine
from tests.reference import assert_close, direct_conv
from tests.serving import graphs
from tests.support import needs_no_gpu, needs_tensorrt, run_python

NETWORKS = """
import torch
from torch import nn
from blockwave.models import FFTConv1d, convn

def long(gain=1):
    layer = FFTConv1d(1, 1, 2001, padding="causal", bias=False)
    layer.weight.data = gain * torch.randn(1, 1, 2001)
    return layer

def short(taps):
    return FFTConv1d(2, 2, taps, padding="same", groups=2, bias=False)

class Spectra(nn.Module):
    def forward(self, signals):
        y = convn(signals[0], signals[1])
        return {"y": y, "power": 1e4 * y.abs().sum(), "peak": y.abs().argmax()}
"""


def polygraphy(command, code=0):
    words = shlex.split(command.removeprefix("polygraphy "))
    program = Path(sys.executable).with_name("polygraphy")
    result = subprocess.run([program, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == code, result.stdout
    assert "Traceback" not in result.stdout
    return result.stdout


@pytest.fixture(autouse=True)
def _files(blockwave):
    Path("signals.py").write_text(NETWORKS)
    graphs.write_filter("filter.onnx")
    graphs.write_lookup("foreign.onnx")


def test_our_runtime_is_compared_with_the_definition():
    output = polygraphy("run filter.onnx --blockwave --onnxrt --blockwave-backend cpu --save-outputs y.json")
    assert "Runs on cpu (native)" in output
    ours, theirs = (results[0]["y"] for results in RunResults.load("y.json").values())
    # At the size that the file records, because its length cannot be 1.
    assert ours.shape == (1, 2, 64)
    assert_close(ours, theirs)


@pytest.mark.thorough
def test_validate_hands_its_data_and_tolerance_over(blockwave):
    np.save("signal.npy", np.random.default_rng(0).standard_normal((1, 1, 4000), np.float32))
    blockwave("export signals.py:long -i signal.npy -o a:b.onnx")
    output = blockwave("validate signals.py:long a:b.onnx -i signal.npy --backend cpu --polygraphy", "it's saved")
    command = output.splitlines()[-1]
    assert "PASSED" in polygraphy(f"{command} --onnxrt")
    # What the tolerance is for: Polygraphy's own fails this correct result.
    assert "Mismatched outputs" in polygraphy(command.partition(" --rtol")[0], code=1)

    faulty = "validate signals.py:long a:b.onnx -i signal.npy --backend cpu --arg gain=1.001 --polygraphy faulty"
    assert "Mismatched outputs" in polygraphy(blockwave(faulty, code=1).splitlines()[-1], code=1)


def test_pytorch_as_a_runner_fails_with_other_weights():
    torch.save({"weight": torch.from_numpy(2 * graphs.KERNEL)}, "other.pt")
    model = "--blockwave-model signals.py:short --blockwave-arg taps=33 --blockwave-weights other.pt"
    assert "Mismatched outputs" in polygraphy(f"run filter.onnx --blockwave {model} --save-outputs y.json", code=1)
    ours, theirs = (results[0]["y"] for results in RunResults.load("y.json").values())
    assert_close(theirs, 2 * ours)


@pytest.mark.thorough
def test_words_and_infinity_survive_a_generated_script():
    Path("checked.py").write_text(
        "import signals\ndef net(causal, top):\n"
        " assert (causal, top) == (False, float('inf'))\n return signals.short(33)"
    )
    model = "--blockwave-model checked.py:net --blockwave-arg causal=false --blockwave-arg top=inf"
    polygraphy(f"run filter.onnx {model} --gen-script compare.py")
    assert "pytorch-runner" in run_python("import runpy; runpy.run_path('compare.py', run_name='__main__')")


@pytest.mark.thorough
def test_complex_tensors_lists_and_several_outputs(blockwave):
    random = np.random.default_rng(0)
    np.savez("in.npz", *((random.standard_normal((n, 2)) @ [1, 1j]).astype(np.complex64) for n in (300, 40)))
    blockwave("export signals.py:Spectra -i in.npz -o m.onnx")
    command = blockwave("validate signals.py:Spectra m.onnx -i in.npz --polygraphy saved").splitlines()[-1]
    limits = dict(word.split(":") for word in command.partition("--atol ")[2].split())
    assert float(limits["peak"]) == 0 < float(limits["y"]) < 1e-2 < float(limits["power"])
    output = polygraphy(f"{command} --blockwave-torch --onnxrt --blockwave-model signals.py:Spectra")
    assert output.count("All outputs matched") == 3


def test_every_tensor_of_the_graph_can_be_compared():
    model = onnx.load("filter.onnx")
    model.graph.node[0].output[0] = "hidden"
    model.graph.node.append(onnx.helper.make_node("Relu", ["hidden"], ["y"]))
    onnx.save(model, "two.onnx")
    polygraphy("run two.onnx --blockwave --onnxrt --onnx-outputs mark all --save-inputs x.json --save-outputs y.json")

    (feed,), ours = load_json("x.json"), RunResults.load("y.json")[0][1][0]
    assert_close(ours["hidden"], direct_conv(feed["x"], graphs.KERNEL, graphs.PADS, graphs.GROUP))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--blockwave --input-shapes x:[1,2,4]", "must be from 8 to 256"),
        ("--blockwave-torch", "needs --blockwave-model"),
        ("--blockwave-model signals.py:long --blockwave-arg gain", "NAME=VALUE"),
        pytest.param("--blockwave --blockwave-backend cuda", "needs an NVIDIA GPU", marks=needs_no_gpu),
    ],
)
def test_bad_input_gets_a_message(options, message):
    assert message in polygraphy(f"run filter.onnx {options}", code=1)


@needs_tensorrt
def test_convert_finds_the_plugin():
    polygraphy("convert filter.onnx -o filter.engine --input-shapes x:[1,2,64] --convert-to trt")
    # The name of a field that only the plugin stores.
    assert b"constant_weight" in Path("filter.engine").read_bytes()

    model = onnx.load("filter.onnx")
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, graphs.KERNEL.shape))
    onnx.save(model, "edited.onnx")
    assert "is not a fixed initializer" in polygraphy("convert edited.onnx -o edited.engine", code=1)


@needs_tensorrt
def test_the_autoload_library_serves_as_any_other_plugin():
    """Polygraphy's API has no extensions, like its command where blockwave is not installed."""
    code = """
import sys
from blockwave.plugins.tensorrt.bindings import import_tensorrt
import_tensorrt()
from polygraphy.backend.trt import LoadPlugins, NetworkFromOnnxPath
builder, network, parser = LoadPlugins(sys.argv[1:], NetworkFromOnnxPath("filter.onnx"))()
print(*(layer.type.name for layer in network))
"""
    assert "PLUGIN_V3" not in run_python(code)
    assert "PLUGIN_V3" in run_python(code, autoload_library_path())
    output = polygraphy(
        f"convert filter.onnx -o m.engine --input-shapes x:[1,2,64] --plugins {autoload_library_path()}"
    )
    assert b"has_workspace" in Path("m.engine").read_bytes()
    assert "already" not in output


@needs_tensorrt
def test_run_finds_the_plugin():
    command = "run filter.onnx --trt --onnxrt --input-shapes x:[1,2,64] --save-engine"
    polygraphy(f"{command} later.engine --gen-script later.py")
    polygraphy_path = Path(sys.executable).with_name("polygraphy")
    # With no GPU, both stop when they come to open the engine that they have built.
    subprocess.run([polygraphy_path, *shlex.split(command), "now.engine"], capture_output=True)
    subprocess.run([sys.executable, "later.py"], capture_output=True)
    for engine in ("now.engine", "later.engine"):
        assert b"constant_weight" in Path(engine).read_bytes()

    build_engine("filter.onnx", "ours.engine")
    assert "tensorrt.register()" in polygraphy("run ours.engine --trt --gen-script -")


@needs_tensorrt
def test_all_of_polygraphy_uses_the_tensorrt_that_has_the_plugin():
    """Its runner converts data types in a module that is loaded before any extension."""
    code = """
from polygraphy.tools import main
main(["run", "filter.onnx", "--trt", "--gen-script", "unused.py"])
from polygraphy.datatype import DataType
from blockwave.plugins.tensorrt.bindings import import_tensorrt
assert DataType.FLOAT16.tensorrt() == import_tensorrt().float16
"""
    run_python(code)


def test_other_models_are_left_alone():
    code = """
import sys
from polygraphy.tools import main
assert main(["run", "foreign.onnx", "--trt", "--onnxrt", "--gen-script", "other.py"]) == 0
from polygraphy.tools.args import TrtLoadPluginsArgs
assert not hasattr(TrtLoadPluginsArgs.add_to_script_impl, "__wrapped__")
print(sorted({"numpy", "onnx", "onnxruntime", "torch", "tensorrt", "tensorrt_rtx", "rich"} & set(sys.modules)))
"""
    assert run_python(code).splitlines()[-1] == "[]"
    assert "blockwave" not in Path("other.py").read_text().replace(str(Path.cwd()), "").split("\n\n", 1)[1]
    assert "PASSED" in polygraphy("run foreign.onnx --onnxrt --val-range [0,2]")


def test_polygraphy_works_where_tensorrt_is_missing():
    code = """
import sys
sys.modules["tensorrt"] = sys.modules["tensorrt_rtx"] = None
from polygraphy.tools import main
print("codes", main(["run", "filter.onnx", "--blockwave", "--onnxrt"]), main(["run", "filter.onnx", "--trt"]))
"""
    output = run_python(f"import sys; sys.stderr = sys.stdout\n{code}")
    assert output.endswith("codes 0 1\n")
    assert "is required but could not be imported" in output
