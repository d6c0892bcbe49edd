"""Engine sessions, over a stand-in for TensorRT's engine. The checks run in a child, on the stand-in driver."""

import inspect
import re
from pathlib import Path

import pytest

from blockwave.runtime import build_engine
from tests.plugins.cuda.emulated import run_checks
from tests.serving import graphs
from tests.support import needs_tensorrt

pytestmark = needs_tensorrt
FOLDER = Path(__file__).parent


def run(name, **variables):
    run_checks(FOLDER / name, "--noconftest", EMULATED_GPU_COUNT=2, EMULATED_MEMORY_BYTES=32 << 20, **variables)


def test_arrays(onnx_path):
    build_engine(graphs.write_filter(onnx_path), onnx_path.with_suffix(".engine"))
    run("check_arrays.py", FILTER_ENGINE=onnx_path.with_suffix(".engine"))


def test_cuda_tensors():
    run("check_tensors.py")


def test_profile():
    run("check_profile.py")


def test_the_profiler_has_the_callback_that_we_override():
    from tests.runtime.engine_sessions.stand_in import trt

    assert list(required_parameters(trt.IProfiler.report_layer_time)) == [["layer_name", "ms"]]


def required_parameters(method):
    """For each overload, from the signatures that pybind11 puts in the docstring."""
    for parameters in re.findall(rf"{method.__name__}\(self: (.*)\) ->", method.__doc__):
        yield [match[1] for match in re.finditer(r", (\w+): ([^,]*)", parameters) if " = " not in match[2]]


@pytest.mark.parametrize("class_name", ["Runtime", "ICudaEngine", "IExecutionContext"])
def test_the_stand_in_offers_only_what_tensorrt_does(class_name):
    from tests.runtime.engine_sessions import stand_in

    ours, real = getattr(stand_in, class_name), getattr(stand_in.trt, class_name)
    members = {name: member for name, member in vars(ours).items() if not name.startswith("_")}
    assert members
    for name, member in members.items():
        if isinstance(member, property):
            assert isinstance(getattr(real, name), property)
        else:
            assert list(inspect.signature(member).parameters)[1:] in list(required_parameters(getattr(real, name)))


def test_the_output_allocator_has_the_callbacks_that_tensorrt_documents():
    from blockwave.runtime.backends._execution import _allocator_type

    allocator = _allocator_type()
    documented = re.findall(r"def ([a-z]\w+)\((.*)\):", allocator.__base__.__doc__)
    assert len(documented) == 3
    for name, parameters in documented:
        assert len(inspect.signature(getattr(allocator, name)).parameters) == len(parameters.split(","))
