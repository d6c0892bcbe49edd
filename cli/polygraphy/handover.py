"""Hands a validation over to Polygraphy: its data, and a command that repeats it."""

import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave.errors import InputError, explained
from blockwave.files import staging
from blockwave.graph import read_model
from blockwave.runtime.backends import Manifest, is_engine
from blockwave.runtime.session import Session
from blockwave.runtime.tensors import as_input, kind_of, to_pairs
from blockwave.runtime.validation import TOLERANCES, Report, TorchReference, widen
from blockwave.signature import Signature, TensorSpec, read_signature
from blockwave.torch_calls import call_for_inputs, to_tensor

if TYPE_CHECKING:
    import torch

_INPUTS_FILE, _OUTPUTS_FILE = "inputs.json", "outputs.json"


def signature_of(path: Path) -> Signature:
    return Manifest.read(path).signature if is_engine(path) else read_signature(read_model(path))


def as_graph_outputs(specs: Sequence[TensorSpec], arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """By name, and in types that Polygraphy compares: it has no complex numbers, nor NumPy's bfloat16."""
    if len(arrays) != len(specs):
        raise InputError(f"the exported model has {len(specs)} outputs, but PyTorch gives {len(arrays)}")
    return {spec.name: _comparable(array) for spec, array in zip(specs, arrays, strict=True)}


def _comparable(array: np.ndarray) -> np.ndarray:
    if kind_of(array.dtype.name) == "complex":
        return np.asarray(to_pairs(array.astype(np.complex64, order="C")))
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def save_for_polygraphy(
    model: "torch.nn.Module", args: Any, session: Session, report: Report, exported: Path, folder: Path
) -> str:
    """Write the inputs and PyTorch's outputs in `folder`. Returns the command that checks `exported` on them."""
    from polygraphy.comparator import RunResults
    from polygraphy.json import to_json

    call = call_for_inputs(model, args, None, [spec.name for spec in session.inputs])
    given = list(map(as_input, call.tensors, session.inputs))
    with explained("the PyTorch model fails on the given inputs"):
        expected = TorchReference(model, call).run(given)
    outputs = as_graph_outputs(session.outputs, expected)
    inputs = {
        spec.name: to_tensor(array) if spec.dtype == "bfloat16" else _comparable(array)
        for spec, array in zip(session.inputs, given, strict=True)
    }
    results = RunResults()
    results.add([outputs], runner_name="pytorch")
    with staging(folder) as staged, explained(f"cannot write to {folder}"):
        (staged / _INPUTS_FILE).write_text(to_json([inputs]), encoding="utf-8")
        (staged / _OUTPUTS_FILE).write_text(to_json(results), encoding="utf-8")

    limits = {
        spec.name: _element_limit(spec, array, report) for spec, array in zip(session.outputs, expected, strict=True)
    }
    words = ["polygraphy", "run", *_model_words(exported), "--blockwave", "--blockwave-backend", session.backend]
    words += ["--load-inputs", _path_word(folder / _INPUTS_FILE), "--load-outputs", _path_word(folder / _OUTPUTS_FILE)]
    words += ["--rtol", "0", "--atol", *_limit_words(limits)]
    if any(np.isinf(array).any() for array in outputs.values()):
        words.append("--infinities-compare-equal")
    return shlex.join(words)


def _element_limit(spec: TensorSpec, expected: np.ndarray, report: Report) -> float:
    """What the validation allowed one element at most on the given inputs, which it checks first.

    Polygraphy takes one limit for a whole output. It is absolute, because an FFT rounds large and small elements alike.
    """
    check = next((check for check in report.checks if check.output == spec.name), None)
    if check is not None and check.largest_tolerance is not None:
        return check.largest_tolerance
    # A NaN or a wrong shape ended that check early.
    if kind_of(spec.dtype) in ("bool", "int"):
        return 0.0
    peak = np.abs(widen(expected[np.isfinite(expected)])).max(initial=0)
    return float(TOLERANCES.get(spec.dtype, TOLERANCES["float32"]) * peak)


def _limit_words(limits: dict[str, float]) -> list[str]:
    """Polygraphy would misread some names, so those share the limit that is given with no name."""
    plain = {name: limit for name, limit in limits.items() if re.fullmatch(r"\w[\w./]*", name) and len(limits) > 1}
    others = [limit for name, limit in limits.items() if name not in plain]
    unnamed = [_rounded_up(max(others))] if others else []
    return [*unnamed, *(f"{name}:{_rounded_up(limit)}" for name, limit in plain.items())]


def _rounded_up(limit: float) -> str:
    unit = 10.0 ** (math.floor(math.log10(limit)) - 1) if limit else 1
    return f"{math.ceil(limit / unit) * unit:.2g}"


def _model_words(path: Path) -> list[str]:
    # Polygraphy takes what follows the last colon for the name of a function.
    word = f"{_path_word(path)}:" if ":" in str(path) else _path_word(path)
    model_type, known_suffixes = ("engine", (".engine", ".plan")) if is_engine(path) else ("onnx", (".onnx",))
    return [word] if path.suffix in known_suffixes else [word, "--model-type", model_type]


def _path_word(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
