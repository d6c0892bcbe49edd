"""A file stores each transform as a function. Any runtime runs its body, and our back ends take native nodes."""

import sys
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from torch import nn
from torch.export import Dim

from blockwave import InputError, UnavailableError
from blockwave.cli.polygraphy import _registration
from blockwave.export import export
from blockwave.graph import STORED_DOMAIN, operators_in, stored_calls, use_native_nodes
from blockwave.ops import DOMAIN
from blockwave.plugins import cpu
from blockwave.runtime import build_engine, load
from blockwave.runtime.backends import Manifest, _engine_builder, engine_built_from
from blockwave.runtime.triton_server.repository import Settings, add_version
from tests.reference import assert_close
from tests.support import Function, needs_tensorrt, op_types, run_python, stock_session

TRANSFORMS = {"Stft", "Istft", "FftFilter", "Dft"}


class EveryTransform(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(128))
        self.register_buffer("gains", torch.randn(1, 151, dtype=torch.complex64))

    def forward(self, x):
        spectrum = torch.stft(x, 128, 32, window=self.window, return_complex=True)
        signal = torch.istft(spectrum.flip(2), 128, 32, window=self.window)
        filtered = torch.fft.irfft(torch.fft.rfft(signal, 300) * self.gains, 300)
        return filtered, torch.fft.rfft(signal).abs()


MODEL, X = EveryTransform(), torch.randn(2, 700)
SIZES = ({0: Dim("batch", max=4), 1: Dim("samples", min=400, max=20000)},)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "model.onnx"
    export(MODEL, (X,), path, SIZES)
    return path


def check(run, x=X):
    for found, expected in zip(run(x.numpy()), MODEL(x), strict=True):
        assert_close(found, expected, 3e-6)


def stock(path, library=None):
    session = stock_session(path, library)
    return lambda x: session.run(None, {"x": x})


def test_each_transform_is_a_call_that_stock_onnx_runtime_runs_at_any_length(stored):
    model = onnx.load(stored)
    assert {operator.name for _, operator in stored_calls(model)} == TRANSFORMS
    assert not operators_in(model)
    for samples in (400, 4099, 19997):
        check(stock(stored), torch.randn(3, samples))


def test_load_takes_native_nodes_and_drops_the_matrices(stored):
    session = load(stored, "cpu")
    assert session.implementation == "native"
    check(session.run)
    model = onnx.load(stored)
    assert use_native_nodes(model, lambda operator, call: True) == 4
    assert not model.functions
    assert sum(np.prod(tensor.dims) for tensor in model.graph.initializer) < 1000


@pytest.mark.filterwarnings("ignore:blockwave's native kernel was not compiled")
def test_with_no_compiler_the_bodies_run(stored, monkeypatch):
    monkeypatch.setattr(cpu, "is_compiled", lambda: False)
    session = load(stored, "cpu")
    assert session.implementation == "portable"
    check(session.run)


def test_weights_in_a_file_of_their_own(stored, onnx_path):
    onnx.save(onnx.load(stored), onnx_path, save_as_external_data=True, location="weights", size_threshold=500)
    session = load(onnx_path, "cpu")
    assert session.implementation == "native"
    check(session.run)


def later_format(model):
    next(opset for opset in model.opset_import if opset.domain == STORED_DOMAIN).version += 1


def later_operators(model):
    for call, _ in stored_calls(model):
        next(given for given in call.attribute if given.name == "operator_version").i += 1


def further_attribute(model):
    for call, _ in stored_calls(model):
        call.attribute.append(onnx.helper.make_attribute("novelty", 1))
    for function in model.functions:
        function.attribute.append("novelty")


@pytest.mark.parametrize("edit", [later_format, later_operators, further_attribute])
def test_calls_from_a_later_release_run_their_bodies(stored, onnx_path, edit):
    edit(model := onnx.load(stored))
    onnx.save(model, onnx_path)
    session = load(onnx_path, "cpu")
    assert session.implementation == "portable"
    check(session.run)


def test_a_malformed_call_is_refused_by_name(stored, onnx_path):
    model = onnx.load(stored)
    call = next(call for call, operator in stored_calls(model) if operator.name == "Stft")
    next(given for given in call.attribute if given.name == "hop").i = 0
    onnx.save(model, onnx_path)
    with pytest.raises(InputError, match=f"{call.name}' is malformed: hop and bins must be at least 1"):
        load(onnx_path, "cpu")


@pytest.mark.filterwarnings("ignore:blockwave's native kernel was not compiled")
def test_the_native_file_runs_with_the_library_and_is_lowered_without(onnx_path, monkeypatch):
    export(MODEL, (X,), onnx_path, SIZES, native="cpu")
    model = onnx.load(onnx_path)
    assert (operators_in(model), list(model.functions)) == (TRANSFORMS, [])
    assert {opset.domain: opset.version for opset in model.opset_import}[DOMAIN] == 2
    check(stock(onnx_path, cpu.library_path()))
    monkeypatch.setattr(cpu, "is_compiled", lambda: False)
    check(load(onnx_path, "cpu").run, torch.randn(1, 5000))


def test_the_portable_file_has_only_standard_nodes(onnx_path):
    export(MODEL, (X,), onnx_path, portable=True)
    model = onnx.load(onnx_path)
    assert (list(model.functions), [opset.domain for opset in model.opset_import]) == ([], [""])
    check(stock(onnx_path))


@pytest.mark.parametrize(
    ("options", "message"), [({"native": "gpu"}, "one of cpu"), ({"native": "cpu", "portable": True}, "both")]
)
def test_bad_options(onnx_path, options, message):
    with pytest.raises(InputError, match=message):
        export(MODEL, (X,), onnx_path, **options)


@pytest.mark.parametrize(("largest", "branches"), [(4096, 0), (4097, 1)])
def test_a_short_bound_needs_no_second_plan(onnx_path, largest, branches):
    export(Function(lambda x: torch.fft.rfft(x).real), (X,), onnx_path, ({1: Dim("t", max=largest)},), portable=True)
    assert op_types(onnx_path).count("If") == branches


@pytest.mark.parametrize(
    ("function", "shape", "implementation"),
    [
        (lambda x: torch.fft.rfft(x)[:, :12].real, (3, 421), "portable"),
        (lambda x: torch.fft.irfft(x, 421), (3, 12), "portable"),
        (lambda x: torch.fft.rfft(x)[:, :12].real, (3, 64), "native"),
    ],
    ids=["few modes", "from few modes", "a fast length"],
)
def test_few_modes_keep_their_matrices(onnx_path, function, shape, implementation):
    x = torch.randn(shape)
    export(Function(function), (x,), onnx_path)
    session = load(onnx_path, "cpu")
    assert session.implementation == implementation
    assert_close(session.run(x)[0], function(x), 2e-6)


def test_layers_share_their_tables(onnx_path):
    def size_of(layers):
        export(
            nn.Sequential(*[Function(lambda x: torch.fft.fft(x).abs())] * layers), (torch.randn(40, 251),), onnx_path
        )
        return onnx_path.stat().st_size

    assert size_of(3) < 1.2 * size_of(1)


def test_triton_gets_native_nodes_and_the_library_and_batches_them(stored, tmp_path):
    add_version(stored, tmp_path, "model", Settings(backend="onnxruntime", device="cpu"))
    served, config = tmp_path / "model/1/model.onnx", (tmp_path / "model/config.pbtxt").read_text()
    assert operators_in(onnx.load(served)) == TRANSFORMS
    assert "op_library_filename" in config
    assert "dynamic_batching" in config
    check(stock(served, tmp_path / "libblockwave_ort.so"))


@needs_tensorrt
def test_an_engine_gets_plugin_layers(stored, tmp_path):
    build_engine(stored, stored.with_suffix(".engine"))
    manifest = Manifest.read(stored.with_suffix(".engine"))
    assert (manifest.implementation, manifest.plugin_layers) == ("plugin", len(TRANSFORMS))
    assert engine_built_from(stored) == stored.with_suffix(".engine")


@needs_tensorrt
def test_with_no_plugin_an_engine_gets_the_bodies(stored, tmp_path, monkeypatch):
    def refuse():
        raise UnavailableError("no plugin here")

    monkeypatch.setattr(_engine_builder, "register", refuse)
    with pytest.warns(RuntimeWarning, match="slower portable form: no plugin here"):
        build_engine(stored, tmp_path / "model.engine")
    manifest = Manifest.read(tmp_path / "model.engine")
    assert (manifest.implementation, manifest.plugin_layers) == ("portable", 0)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(128))
        self.head = nn.Linear(65, 16)

    def forward(self, x):
        power = torch.stft(x, 128, 32, window=self.window, return_complex=True).abs() ** 2
        return power, self.head((power + 1e-3).log().mT)


class Examples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": X.numpy()}]

    def get_next(self):
        return self.left.pop() if self.left else None


# With weights of the full 8 bits, the sums saturate on a CPU that has AVX2 but no VNNI.
QUANTIZERS = {
    "dynamic": lambda source, target: quantization.quantize_dynamic(source, target, reduce_range=True),
    "static": lambda source, target: quantization.quantize_static(
        source, target, Examples(), op_types_to_quantize=["MatMul", "Gemm"], reduce_range=True
    ),
}


@pytest.mark.parametrize("is_prepared", [False, True])
@pytest.mark.parametrize("kind", QUANTIZERS)
def test_the_quantizer_leaves_transforms_and_takes_the_rest(onnx_path, kind, is_prepared):
    model, quantized = Classifier(), onnx_path.with_name("int8.onnx")
    export(model, (X,), onnx_path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if is_prepared:
            quantization.quant_pre_process(onnx_path, onnx_path, skip_optimization=True)
        QUANTIZERS[kind](onnx_path, quantized)
    assert {"MatMulInteger", "QuantizeLinear"} & set(op_types(quantized))
    power, scores = model(X)
    for run in (stock(quantized), load(quantized, "cpu").run):
        found = run(X.numpy())
        assert_close(found[0], power, 3e-6)
        assert_close(found[1], scores, 0.2)
    assert load(quantized, "cpu").implementation == "native"


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's unit")
@pytest.mark.parametrize("length", [1_000_000, 1_000_003])
def test_a_million_points_are_within_the_byte_budget(onnx_path, length):
    code = """
import sys, torch
from blockwave.export import export
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.view_as_real(torch.fft.rfft(x))
export(Model(), (torch.randn(1, int(sys.argv[2])),), sys.argv[1])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    assert int(run_python(code, onnx_path, length)) * 1024 < 1e9
    assert onnx_path.stat().st_size < 20e6
    x = torch.randn(1, length)
    assert_close(stock(onnx_path)(x.numpy())[0], torch.view_as_real(torch.fft.rfft(x.double())), 2e-6)


def test_polygraphy_needs_no_plugin_for_a_file_of_calls(stored, onnx_path):
    use_native_nodes(model := onnx.load(stored), lambda operator, call: True)
    onnx.save(model, onnx_path)
    assert [_registration._uses_plugin(str(path)) for path in (stored, onnx_path)] == [False, True]
