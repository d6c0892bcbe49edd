"""The steps of one model's trial. Each leaves its files in the model's folder, and raises if it fails."""

import contextlib
import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from benchmarks.harness import THREADS, in_turns, relative_error, stock_runner
from blockwave.errors import InputError
from blockwave.export import export
from blockwave.runtime import build_engine, load, validate
from blockwave.signature import read_signature
from blockwave.torch_calls import ModelCall
from zoo.sizes import SizeRange
from zoo.subject import Subject

FIXED_FILE, DYNAMIC_FILE, STOCK_FILE = "fixed.onnx", "dynamic.onnx", "stock.onnx"
# At further sizes, a larger error than this is left to validation, which allows for a model that magnifies rounding.
_SMALL_ERROR = 1e-4
# The stock export is timed unless it is plainly wrong, though its transforms keep only a few digits.
_STOCK_ERROR = 0.2


class TrialFailed(Exception):
    pass


def export_fixed(subject: Subject, folder: Path) -> float:
    """Returns the relative error."""
    export(subject.model, tuple(subject.inputs), folder / FIXED_FILE)
    return _validated_error(subject, folder / FIXED_FILE)


def export_dynamic(subject: Subject, folder: Path) -> None:
    """The file must run and match wherever, among the sizes tried, PyTorch runs."""
    path, asked = folder / DYNAMIC_FILE, SizeRange(subject)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        export(subject.model, tuple(subject.inputs), path, dynamic_shapes=asked.dynamic_shapes())
    narrowings = [str(warning.message) for warning in caught if "takes fewer sizes" in str(warning.message)]
    _validated_error(subject, path)
    session = load(path, "cpu")
    for sizes in [*asked.refused_by(read_signature(onnx.load(path))), *asked.probes()]:
        inputs = asked.inputs_at(sizes)
        try:
            expected = _eager(subject, inputs)
        except Exception:  # the model itself does not take this size
            continue
        try:
            found = session.run(*inputs)
        except InputError as refusal:
            raise TrialFailed("; ".join(narrowings) or str(refusal)) from refusal
        error = np.max(list(map(relative_error, found, expected)))
        if not (error <= _SMALL_ERROR or validate(subject.model, session, tuple(inputs)).passed):
            raise TrialFailed(f"the error is {error:.1e} at {sizes}")


def build_engines(subject: Subject, folder: Path) -> None:
    """One from each file that there is. The dynamic one's profile is its whole range."""
    for name in (FIXED_FILE, DYNAMIC_FILE):
        if (folder / name).exists():
            build_engine(folder / name, (folder / name).with_suffix(".engine"))


def export_stock(subject: Subject, folder: Path) -> None:
    try:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            program = torch.onnx.export(subject.model, tuple(subject.inputs), verbose=False)
    except Exception as error:
        raise TrialFailed("does not export") from error
    try:
        found = _stock_call(program.model_proto, subject.inputs)()
    except Exception as error:
        raise TrialFailed("does not run") from error
    expected = _pairs(_eager(subject, subject.inputs)[0])
    if found.shape != expected.shape or not relative_error(found, expected) < _STOCK_ERROR:
        raise TrialFailed("wrong result")
    onnx.save(program.model_proto, folder / STOCK_FILE)


def measure(subject: Subject, folder: Path) -> dict[str, float]:
    """Seconds for each contender."""
    session, arrays = load(folder / FIXED_FILE, "cpu", THREADS), [tensor.numpy() for tensor in subject.inputs]
    calls = {"blockwave": lambda: session.run(*arrays), "eager": lambda: subject.model(*subject.inputs)}
    if (folder / STOCK_FILE).exists():
        calls["stock"] = _stock_call(onnx.load(folder / STOCK_FILE), subject.inputs)
    return in_turns(calls, rounds=5)


def _validated_error(subject: Subject, path: Path) -> float:
    report = validate(subject.model, load(path, "cpu"), tuple(subject.inputs))
    if not report.passed:
        raise TrialFailed(f"validation fails: {report.failures[0]}")
    return report.error or 0.0


def _eager(subject: Subject, inputs: Sequence[Tensor]) -> list[np.ndarray]:
    outputs = ModelCall(tuple(inputs)).run(subject.model, [tensor.clone() for tensor in inputs])
    return [output.resolve_conj().numpy() for output in outputs.values()]


def _stock_call(model: onnx.ModelProto, inputs: Sequence[Tensor]) -> Callable[[], np.ndarray]:
    feeds = {spec.name: tensor.numpy() for spec, tensor in zip(model.graph.input, inputs, strict=True)}
    return stock_runner(model, feeds, THREADS)


def _pairs(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag], axis=-1) if np.iscomplexobj(array) else array
