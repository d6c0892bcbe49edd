"""An ONNX file as the reference, for checking a rewritten copy of it."""

import functools
import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

from blockwave.errors import BlockwaveError
from blockwave.graph import graphs_in
from blockwave.runtime.backends import open_in_memory
from blockwave.runtime.session import Session
from blockwave.runtime.validation._precision import Probe
from blockwave.runtime.validation._reference import INPUT_NOISE, Arrays, Reference, shaken

_NOISE = "blockwave_noise"
_NOISE_LENGTH = 65_521  # a prime, so that it does not repeat in step with any axis


class SessionReference(Reference):
    """`precise` is `original` with its transforms in float64, and `session` runs that."""

    name = "the original"

    def __init__(self, original: onnx.ModelProto, precise: onnx.ModelProto, session: Session) -> None:
        self._original, self._precise, self._session = original, precise, session
        self.input_dtypes = [spec.dtype for spec in session.inputs]

    def run(self, arrays: Arrays) -> list[np.ndarray]:
        return self._session.run(*arrays)

    def run_in_other_precision(self, arrays: Arrays) -> list[np.ndarray] | None:
        try:
            return self._original_session.run(*arrays)
        except BlockwaveError:
            return None

    def run_with_noise(self, arrays: Arrays, probe: Probe) -> list[np.ndarray] | None:
        noise = probe.gain * INPUT_NOISE * np.random.default_rng(probe.seed).uniform(-1, 1, _NOISE_LENGTH)
        session = self._noisy_session
        try:
            return session.run(*shaken(arrays, probe), noise.astype(np.float32))
        except BlockwaveError:
            return None

    @functools.cached_property
    def _original_session(self) -> Session:
        return open_in_memory(self._original)

    @functools.cached_property
    def _noisy_session(self) -> Session:
        return open_in_memory(_with_noisy_transforms(self._precise))


def _with_noisy_transforms(model: onnx.ModelProto) -> onnx.ModelProto:
    """It takes the noise as a last input. No noise on the signal would move the imaginary part of a real bin."""
    noisy = onnx.ModelProto()
    noisy.CopyFrom(model)
    noisy.graph.input.append(helper.make_tensor_value_info(_NOISE, onnx.TensorProto.FLOAT, [_NOISE_LENGTH]))
    numbers = itertools.count()
    for graph in list(graphs_in(noisy.graph)):
        for index, node in reversed(list(enumerate(graph.node))):
            if node.domain == "" and node.op_type in ("DFT", "STFT"):
                result, node.output[0] = node.output[0], f"{_NOISE}_{next(numbers)}"
                for added in reversed(_noise_nodes(node.output[0], result)):
                    graph.node.insert(index + 1, added)
    return noisy


def _noise_nodes(clean: str, result: str) -> list[onnx.NodeProto]:
    """Both parts of a bin get noise in proportion to the larger, and a bin of zero gets either sign."""
    nodes: list[onnx.NodeProto] = []

    def op(op_type: str, *inputs: str, value: object = None) -> str:
        attributes = {} if value is None else {"value": numpy_helper.from_array(np.array(value, np.int64))}
        nodes.append(helper.make_node(op_type, inputs, [f"{clean}_{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    zero, one, length, last = (op("Constant", value=value) for value in (0, 1, _NOISE_LENGTH, [-1]))
    places = op("Mod", op("Range", zero, op("Size", clean), one), length)
    uniform = op("CastLike", op("Reshape", op("Gather", _NOISE, places), op("Shape", clean)), clean)
    parts = op("Abs", clean)
    size = op("Max", parts, op("Slice", parts, last, op("Constant", value=[-3]), last, last))
    # Adding a zero would lose its sign, so a bin of zero is replaced, by a product.
    is_zero = op("Equal", size, op("CastLike", zero, clean))
    signs = op("Where", is_zero, uniform, op("CastLike", one, clean))
    nodes.append(helper.make_node("Mul", [op("Add", clean, op("Mul", size, uniform)), signs], [result]))
    return nodes
