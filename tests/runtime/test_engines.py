import json

import onnx
import pytest

from blockwave import BlockwaveError, InputError, UnavailableError
from blockwave.graph import single_node_model
from blockwave.plugins.tensorrt.bindings import import_tensorrt, logger
from blockwave.runtime import build_engine, load
from blockwave.runtime.backends import Manifest, _engine_builder, engine_built_from
from blockwave.signature import Axis, write_metadata
from tests.plugins.conformance import normal
from tests.support import needs_no_gpu, needs_tensorrt, run_python

pytestmark = needs_tensorrt
SHAPES = {"x": [(1, 2, 16), (4, 2, 64), (8, 2, 256)]}


@pytest.fixture
def model():
    return single_node_model(("batch", 2, "length"), normal((2, 1, 9)), [4, 4], 2)


@pytest.fixture
def engine(model, onnx_path):
    onnx.save(model, onnx_path)
    build_engine(onnx_path, onnx_path.with_suffix(".engine"), SHAPES)
    return onnx_path.with_suffix(".engine")


def edit_manifest(engine, **changes):
    path = engine.with_suffix(".engine.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_manifest_gives_the_range_in_errors(engine):
    manifest = Manifest.read(engine)
    assert (manifest.plugin_layers, manifest.tf32) == (1, False)
    assert manifest.signature.sizes_of([(8, 2, 100)]) == {"batch": 8, "length": 100}
    with pytest.raises(InputError, match=r"axis 0 \(batch\) must be from 1 to 8"):
        manifest.signature.sizes_of([(9, 2, 100)])


def test_bounds_in_the_file_make_the_profile(model, onnx_path, tmp_path):
    write_metadata(model, {"batch": Axis(1, 4, 1, 2), "length": Axis(8, 64, 8, 16)}, [], [])
    onnx.save(model, onnx_path)
    phases = []
    for _ in range(2):
        build_engine(
            onnx_path, tmp_path / "a.plan", timing_cache=tmp_path / "cache", progress=lambda *a: phases.append(a)
        )
    assert Manifest.read(tmp_path / "a.plan").signature.axes["length"] == Axis(8, 64, 8, 16)
    assert (tmp_path / "cache").exists() == (import_tensorrt().__name__ == "tensorrt")
    assert all(0 <= done <= total for _, done, total in phases)
    assert len(phases) > 2
    with pytest.raises(InputError, match="a multiple of 8"):
        build_engine(onnx_path, tmp_path / "a.plan", {"x": [(1, 2, 8), (1, 2, 12), (1, 2, 16)]})


@pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
def test_damaged_timing_cache_starts_again(engine, onnx_path, tmp_path, monkeypatch):
    # TensorRT-RTX keeps these calls, though its caches stay empty.
    monkeypatch.setattr(import_tensorrt(), "__name__", "tensorrt")
    (tmp_path / "cache").write_text("rubbish")
    build_engine(onnx_path, engine, SHAPES, timing_cache=tmp_path / "cache")
    assert (tmp_path / "cache").read_bytes() != b"rubbish"


@pytest.mark.parametrize("tf32", [False, True])
def test_tf32_only_when_asked_for(engine, tf32):
    trt = import_tensorrt()
    builder = trt.Builder(logger())
    assert (
        _engine_builder._configure(builder, Manifest.read(engine).signature, tf32).get_flag(trt.BuilderFlag.TF32)
        == tf32
    )


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (None, r"input 'x' has no range for its dynamic axes 0 \(batch\), 2 \(length\)"),
        ({"y": SHAPES["x"]}, "inputs are 'x'"),
        ({"x": SHAPES["x"][::-1]}, "must not decrease"),
        ({"x": (1, 2, 16)}, "smallest, usual and largest"),
        ({"x": [(1, 3, 16)] * 3}, "fixed at 2"),
    ],
)
def test_bad_ranges_leave_the_earlier_engine(engine, onnx_path, shapes, message):
    before = Manifest.read(engine)
    with pytest.raises(InputError, match=message):
        build_engine(onnx_path, engine, shapes)
    assert Manifest.read(engine) == before


def test_false_claim_of_a_constant_weight(onnx_path):
    model = single_node_model((1, 1, 20), (1, 1, 3), [0, 0], 1)
    next(a for a in model.graph.node[0].attribute if a.name == "constant_weight").i = 1
    onnx.save(model, onnx_path)
    with pytest.raises(InputError, match="not a fixed initializer"):
        build_engine(onnx_path, onnx_path.with_suffix(".engine"))


def test_inlined_body_is_noticed(model, onnx_path):
    attributes = model.graph.node[0].attribute
    attributes.remove(next(a for a in attributes if a.name == "plugin_namespace"))
    onnx.save(model, onnx_path)
    with pytest.raises(BlockwaveError, match="made direct convolutions"):
        build_engine(onnx_path, onnx_path.with_suffix(".engine"), SHAPES)


def test_engine_from_another_version(engine):
    edit_manifest(engine, package_version="9.9.9")
    with pytest.raises(InputError, match=rf"9\.9\.9, but .* {import_tensorrt().__version__} is installed; rebuild"):
        load(engine)


def test_engine_is_matched_to_its_onnx_file(engine, model, onnx_path):
    assert engine_built_from(onnx_path) == engine
    model.doc_string = "exported again"
    onnx.save(model, onnx_path)
    assert engine_built_from(onnx_path) is None


def test_fresh_process_registers_the_plugin(engine):
    code = """
import contextlib, sys, blockwave
from blockwave.plugins.tensorrt.bindings import import_tensorrt
from blockwave.runtime import load
with contextlib.suppress(blockwave.UnavailableError):
    load(sys.argv[1])
print(import_tensorrt().get_plugin_registry().get_creator("FftConv", "1", "ai.blockwave") is not None)
"""
    assert run_python(code, engine).strip() == "True"


@needs_no_gpu
def test_engine_does_not_run_with_no_gpu(engine):
    with pytest.raises(UnavailableError, match="needs an NVIDIA GPU"):
        load(engine)


def test_engine_is_not_matched_to_new_weights_in_external_data(model, onnx_path):
    onnx.save(model, onnx_path, save_as_external_data=True, size_threshold=0, location="weights")
    build_engine(onnx_path, onnx_path.with_suffix(".engine"), SHAPES)
    assert engine_built_from(onnx_path)
    onnx_path.with_name("weights").write_bytes(normal((2, 1, 9), 7).tobytes())
    assert engine_built_from(onnx_path) is None
