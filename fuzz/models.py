"""Exports random small models, and compares them with eager PyTorch at other sizes and scales.

An export must be right or refused, never wrong: in blockwave's runtime, and in stock ONNX Runtime.
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from blockwave import BlockwaveError, InputError
from blockwave.export import export
from blockwave.runtime import load
from fuzz.random_models import RandomModel, random_model

FAILURES = ("WRONG", "BUG")
_LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 20, 30, 31, 32, 33, 40, 48, 64, 90, 100]
# Far above float32's rounding, so that an element which this much noise cannot move has no excuse.
_NOISE = 3e-6
_RELATIVE_TOLERANCE = 1e-4


def inputs_like(example: Tensor, axes: list[int], generator: random.Random) -> Iterator[Tensor]:
    """The example, then other sizes: loud, quiet, with an offset, with a silent stretch, and with repeated values."""
    yield example
    batch, channels, length = example.shape
    for index in range(24):
        shape = (
            generator.choice([1, 1, 2, 3, 4]) if 0 in axes else batch,
            channels,
            generator.choice([*_LENGTHS, length, length + 1]) if 2 in axes else length,
        )
        x = torch.randn(shape)
        silent = torch.arange(shape[2]) >= shape[2] // 2
        yield [x, x * 100, x * 1e-3, x.abs() + 3, x.masked_fill(silent, 0), x.round()][index % 6]


def truth_and_allowance(model: RandomModel, x: Tensor) -> tuple[Tensor, Tensor] | None:
    """PyTorch in float64, and how far each element may be from it. None where PyTorch has no finite answer."""
    try:
        truth, single = model(x.double()), model(x.clone())
        spread = (single - truth).abs()
        for seed, sign in itertools.product(range(3), (1, -1)):
            torch.manual_seed(seed)
            model.noise = sign * _NOISE
            shaken = model(x.double() * (1 + model.noise * torch.randn(x.shape)))
            spread = torch.maximum(spread, (shaken - truth).abs())
    except (RuntimeError, ValueError, IndexError, ZeroDivisionError):
        return None
    finally:
        model.noise = 0.0
    if not truth.numel() or not spread.isfinite().all():
        return None
    # A result that is silent throughout has no scale of its own, and a convolution by FFT leaves faint noise in it.
    floor = _RELATIVE_TOLERANCE * truth.abs().max() if truth.any() else _NOISE * x.abs().max()
    return truth, 10 * spread + floor + 1e-30


def judge(run: Callable[[], np.ndarray], truth: Tensor, allowance: Tensor) -> str:
    try:
        found = torch.from_numpy(run())
    except InputError:
        return "refused"
    except Exception:
        return "failed with an error"
    if truth.is_complex() and not found.is_complex() and found.shape[-1:] == (2,):
        found = torch.view_as_complex(found)
    return "right" if found.shape == truth.shape and ((found - truth).abs() <= allowance).all() else "WRONG"


def try_model(seed: int, path: Path) -> Counter[str]:
    generator = random.Random(seed)
    torch.manual_seed(seed)
    example = torch.randn(generator.choice([1, 2, 3]), generator.choice([1, 2, 3]), generator.choice(_LENGTHS[8:]))
    model, axes = random_model(generator, example), generator.choice([[0, 2], [0, 2], [0], [2], []])
    portable = generator.random() < 0.2

    def report(finding: str) -> None:
        print(f"seed {seed}: {finding}\n  example {tuple(example.shape)}, dynamic axes {axes}, portable {portable}")
        print(*(f"    {line}" for line in model.lines), sep="\n", flush=True)

    try:
        export(model, (example,), path, (dict.fromkeys(axes, torch.export.Dim.DYNAMIC),), portable=portable)
        session = load(path, "cpu", threads=1)
    except InputError:
        return Counter(["models refused"])
    except BlockwaveError as error:
        report(str(error))
        return Counter(["models with a BUG"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    stock = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    counts = Counter(["models exported"])
    for x in list(inputs_like(example, axes, generator)):
        if (reference := truth_and_allowance(model, x)) is None:
            continue
        runs = {"blockwave": lambda x=x: session.run(x)[0], "stock": lambda x=x: stock.run(None, {"x": x.numpy()})[0]}
        for runtime, run in runs.items():
            outcome = f"{runtime} runs {judge(run, *reference)}"
            if outcome not in counts and outcome.endswith(("WRONG", "blockwave runs failed with an error")):
                report(f"{outcome} at {tuple(x.shape)}")
            counts[outcome] += 1
    return counts


def fuzz(seeds: Iterator[int], minutes: float) -> Counter[str]:
    counts: Counter[str] = Counter()
    deadline = time.monotonic() + 60 * minutes
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, seeds):
            counts += try_model(seed, Path(folder, "model.onnx"))
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first model's seed; the next ones count up from it")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--models", type=int, help="stop after this many")
    options = parser.parse_args()
    torch.set_num_threads(1)
    counts = fuzz(itertools.islice(itertools.count(options.seed), options.models), options.minutes)
    print(*(f"{count:6} {outcome}" for outcome, count in sorted(counts.items())), sep="\n")
    return int(not counts["blockwave runs right"] or any(outcome.endswith(FAILURES) for outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
