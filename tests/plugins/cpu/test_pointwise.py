"""ComplexMul, ComplexAbs and Log1p against NumPy in float64: each build of the kernels, and the portable form."""

import itertools

import numpy as np
import onnx_ir as ir
import pytest

from blockwave.ops import OPERATORS, Form
from blockwave.plugins import cpu
from blockwave.plugins.portable import lower_operators
from tests.plugins.onnx_transforms import native_node_model, node_runner
from tests.support import stock_session

RANDOM = np.random.default_rng(0)
COMPLEX_FORMS = [1, 2]


def run_portable(operator, attributes, inputs, output_count):
    model = ir.from_proto(native_node_model(operator, attributes, len(inputs), output_count))
    for value, tensor in zip(model.graph.inputs, inputs, strict=True):
        value.shape = ir.Shape(tensor.shape)
    lower_operators(model, {})
    return stock_session(ir.to_proto(model)).run(None, {f"in{index}": x for index, x in enumerate(inputs)})


@pytest.fixture(params=[*cpu.instruction_sets(), "portable"])
def run(request, monkeypatch):
    if request.param == "portable":
        return run_portable
    monkeypatch.setenv("BLOCKWAVE_CPU_ISA", request.param)
    return node_runner(cpu.library_path(), threads=2)


def normal(shape):
    return np.asarray(RANDOM.normal(size=shape) + 1j * RANDOM.normal(size=shape), np.complex64)


def stored(z, form):
    parts = [np.array(z.real), np.array(z.imag)]
    return [np.stack(parts, -1)] if form == Form.INTERLEAVED else parts[: 1 + form]


@pytest.mark.parametrize(
    "shapes",
    [
        ((), ()),
        ((3, 37), (3, 37)),
        ((2, 1, 19), (1, 3, 19)),
        ((5, 2, 17), (5, 1, 1)),
        ((4, 1), (4, 33)),
        ((7, 3, 4099), (1, 3, 4099)),
        ((3, 211, 5, 1), (3, 211, 1, 3)),
        ((2, 1, 700, 2), (1, 3, 700, 1)),
        ((0, 3), (1, 3)),
    ],
    ids=str,
)
def test_product(run, shapes):
    a, b = map(normal, shapes)
    for a_form, b_form, form in itertools.product(COMPLEX_FORMS, [0, *COMPLEX_FORMS], COMPLEX_FORMS):
        conjugate = int(RANDOM.integers(2))
        attributes = {"a_form": a_form, "b_form": b_form, "conjugate": conjugate, "output_form": form}
        inputs = stored(a, a_form) + stored(b, b_form)
        factor = b.real if b_form == Form.REAL else b.conj() if conjugate else b
        wanted = stored(a.astype(np.complex128) * factor, form)
        assert OPERATORS["ComplexMul"].output_shapes([x.shape for x in inputs], attributes) == [y.shape for y in wanted]
        for found, part in zip(run("ComplexMul", attributes, inputs, len(wanted)), wanted, strict=True):
            assert found.shape == part.shape
            np.testing.assert_allclose(found, part, rtol=3e-7, atol=2e-6)


def test_value_times_its_conjugate_is_exactly_real(run):
    parts = stored(normal(100), Form.SPLIT)
    assert not run("ComplexMul", {"conjugate": 1}, parts * 2, 2)[1].any()


@pytest.mark.parametrize("form", COMPLEX_FORMS)
def test_magnitude_and_power(run, form):
    z = normal(50_001)
    (power,) = run("ComplexAbs", {"input_form": form, "output_form": 4}, stored(z, form), 1)
    np.testing.assert_allclose(power, np.abs(z.astype(np.complex128)) ** 2, rtol=3e-7)
    z = np.append(z * 10.0 ** RANDOM.uniform(-33, 37, z.shape), [0, np.inf, 2j]).astype(np.complex64)
    (magnitude,) = run("ComplexAbs", {"input_form": form}, stored(z, form), 1)
    np.testing.assert_allclose(magnitude, np.abs(z.astype(np.complex128)), rtol=3e-7)


def test_log1p(run):
    sizes = 10.0 ** RANDOM.uniform(-40, 38, 40_000)
    edges = [0, -0.0, -1, -1.5, np.inf, -np.inf, np.nan, 2**-24 - 1]
    x = np.concatenate([sizes, -sizes, RANDOM.uniform(-1, 2, 40_001), edges]).astype(np.float32)
    with np.errstate(all="ignore"):
        wanted = np.log1p(x.astype(np.float64))
    np.testing.assert_allclose(run("Log1p", {}, [x], 1)[0], wanted, rtol=3e-6 if run is run_portable else 4e-7)


@pytest.mark.parametrize(
    ("operator", "attributes", "shapes", "outputs", "named"),
    [
        ("ComplexMul", {}, [(2, 3)] * 2 + [(2, 2)] * 2, 2, "do not broadcast"),
        ("ComplexMul", {}, [(2, 3)] * 2 + [(3,)] * 2, 2, "do not broadcast"),
        ("ComplexMul", {}, [(4,), (3,), (4,), (4,)], 2, "differ in shape"),
        ("ComplexMul", {}, [(4,)] * 3, 2, "number of inputs"),
        ("ComplexMul", {}, [(4,)] * 4, 1, "number of outputs"),
        ("ComplexMul", {"a_form": 0}, [(4,)] * 3, 2, "a_form cannot be 0"),
        ("ComplexAbs", {"input_form": 2}, [(4, 3)], 1, "last axis of size 2"),
        ("ComplexAbs", {"output_form": 1}, [(4,)] * 2, 1, "output_form cannot be 1"),
    ],
)
def test_kernel_refuses(operator, attributes, shapes, outputs, named):
    with pytest.raises(Exception, match=named):
        node_runner(cpu.library_path())(operator, attributes, [np.ones(shape, np.float32) for shape in shapes], outputs)
