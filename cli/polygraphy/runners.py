"""Polygraphy runners for blockwave's runtime and for the PyTorch model.

Generated scripts import the two classes, so their names and arguments must not change.
"""

import tempfile
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from polygraphy.backend.base import BaseRunner
from polygraphy.common import TensorMetadata
from polygraphy.datatype import DataType
from polygraphy.logger import G_LOGGER

from blockwave.cli.inputs import InputFile
from blockwave.cli.polygraphy._errors import reported
from blockwave.cli.polygraphy.handover import as_graph_outputs, signature_of
from blockwave.errors import InputError, explained
from blockwave.runtime.backends import load
from blockwave.runtime.session import origin_of
from blockwave.runtime.tensors import from_pairs, to_numpy
from blockwave.runtime.validation import TorchReference
from blockwave.signature import Signature, TensorSpec, graph_shape, usual_sizes
from blockwave.torch_calls import ModelCall


def exported_shapes(path: str) -> dict[str, tuple[int, ...]]:
    """The shapes of the example inputs, as the graph takes them, if the file records them."""
    with reported():
        signature = signature_of(Path(path))
    sizes = usual_sizes(signature.axes)
    if not sizes or len(sizes) < len(signature.axes):
        return {}
    pairs = zip(signature.inputs, signature.shapes_at(sizes), strict=True)
    return {spec.name: graph_shape(spec, shape) for spec, shape in pairs if shape}


class _Runner(BaseRunner):  # type: ignore[misc]
    """Takes and gives tensors as the graph does, so that any other runner compares with it."""

    _signature: Signature

    def get_input_metadata_impl(self) -> Any:
        metadata = TensorMetadata()
        for spec in self._signature.inputs:
            dtype = DataType.FLOAT32 if spec.is_complex else getattr(DataType, spec.dtype.upper())
            metadata.add(spec.name, dtype, None if spec.shape is None else graph_shape(spec, spec.shape))
        return metadata

    def infer_impl(self, feed_dict: Mapping[str, Any]) -> dict[str, np.ndarray]:
        arrays = [_as_argument(feed_dict[spec.name], spec) for spec in self._signature.inputs]
        with reported():
            run = self._call_for(arrays)
            start = time.perf_counter()
            results = run()
            self.inference_time = time.perf_counter() - start
            return OrderedDict(as_graph_outputs(self._signature.outputs, results))

    def _call_for(self, arrays: Sequence[np.ndarray]) -> Callable[[], Sequence[np.ndarray]]:
        raise NotImplementedError


def _as_argument(value: Any, spec: TensorSpec) -> np.ndarray:
    array = to_numpy(value)
    return np.asarray(from_pairs(np.ascontiguousarray(array))) if spec.is_complex else array


class SessionRunner(_Runner):
    """Runs a model with blockwave's runtime.

    Args:
        model: The path of an ONNX file or an engine, or a Polygraphy loader that gives an ONNX model.
        backend: As for `blockwave.runtime.load`.
        threads: Likewise.
    """

    def __init__(
        self, model: str | Callable[[], onnx.ModelProto], backend: str = "auto", threads: int | None = None
    ) -> None:
        super().__init__(prefix="blockwave-runner")
        self._model, self._backend, self._threads = model, backend, threads

    def activate_impl(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="blockwave-")
        with reported():
            path = self._model if isinstance(self._model, str) else _save(self._model(), Path(self._folder.name))
            self._session = load(path, self._backend, self._threads)
        self._signature = origin_of(self._session).signature
        G_LOGGER.info(f"{self.name:35} | Runs on {self._session.backend} ({self._session.implementation})")

    def _call_for(self, arrays: Sequence[np.ndarray]) -> Callable[[], Sequence[np.ndarray]]:
        return lambda: self._session.run(*arrays)

    def deactivate_impl(self) -> None:
        self._folder.cleanup()
        del self._session, self._signature, self._folder


def _save(model: onnx.ModelProto, folder: Path) -> Path:
    """Outputs that Polygraphy has marked may have no type yet."""
    path = folder / "model.onnx"
    with explained("cannot use the edited model"):
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        onnx.save(copy, path, save_as_external_data=True, location="weights", size_threshold=1 << 20)
        onnx.shape_inference.infer_shapes_path(path)
    return path


class TorchRunner(_Runner):
    """Runs the PyTorch model, in its own precision.

    Args:
        exported: The ONNX file or engine, which gives the tensors their names.
        model: The model's name, as for `blockwave validate`.
        weights: A checkpoint.
        weights_key: Which entry of the checkpoint holds the weights.
        arguments: For the model's factory.
        argument_texts: More of them, each as the text after the `=` of `--arg`.
    """

    def __init__(
        self,
        exported: str,
        model: str,
        weights: str | None = None,
        weights_key: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        argument_texts: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(prefix="pytorch-runner")
        self._exported = Path(exported)
        self._source = model, Path(weights) if weights else None, weights_key, arguments or {}, argument_texts or {}

    def activate_impl(self) -> None:
        from blockwave.export.loading import load_model

        with reported():
            self._signature = signature_of(self._exported)
            self._model = load_model(*self._source)
        self._call: ModelCall | None = None

    def _call_for(self, arrays: Sequence[np.ndarray]) -> Callable[[], Sequence[np.ndarray]]:
        self._call = self._call or ModelCall(self._arguments(arrays))
        reference = TorchReference(self._model, self._call)

        def run() -> Sequence[np.ndarray]:
            with explained("the PyTorch model fails"):
                return reference.run(arrays)

        return run

    def _arguments(self, arrays: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """By name, or else by position, as for the items of a list."""
        from blockwave.cli.inputs.examples import example_arguments

        named = [
            InputFile(s.name, array, self._exported) for s, array in zip(self._signature.inputs, arrays, strict=True)
        ]
        try:
            return example_arguments(self._model, named)
        except InputError:
            return example_arguments(self._model, [InputFile(None, one.array, one.source) for one in named])

    def deactivate_impl(self) -> None:
        del self._model, self._signature, self._call
