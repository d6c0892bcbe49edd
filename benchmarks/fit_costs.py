"""Fit the weights of the native kernel's cost model, and say how good the present ones are.

Run `make fit-costs` on an idle machine, and copy the lines that it prints into conv/cost_weights.inc.
"""

import argparse
import io
import math
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from scripts.native_build import NATIVE, build_program

Table = NDArray[np.float64]
PREDICTED, MEASURED, FIRST_COUNT = 3, 4, 5
PLANS_PER_SHAPE = 16


def random_shapes(seed: int) -> Iterator[list[object]]:
    """Arguments for plan_sweep: layers of every rank and kind, of a size that runs in milliseconds."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while True:
        rank = int(rng.choice([1, 2, 2, 3]))
        side = between(*[(64, 1e6), (8, 2000), (8, 160)][rank - 1])
        sizes = [between(side / 1.5, side * 1.5) for _ in range(rank)]
        taps = between(5, min(side, [1e5, 130, 40][rank - 1]))
        inputs, outputs = (1, 1) if rng.random() < 0.55 else (between(1, 64), between(1, 64))
        batch, groups = between(1, 8), between(1, 256 if inputs * outputs == 1 else 2)
        elements = batch * groups * max(inputs, outputs) * math.prod(sizes)
        if 5e4 < elements < 6e6 and groups * inputs * outputs * (2 * taps) ** rank < 8e6:
            x, w = [batch, groups * inputs, *sizes], [groups * outputs, inputs, *[taps] * rank]
            yield [int(rng.random() < 0.8), groups, *x, "/", *w, "/", *[taps // 2] * (2 * rank)]


def measure(program: Path, shape: list[object]) -> Table:
    command = [program, *map(str, [PLANS_PER_SHAPE, *shape])]
    return np.loadtxt(io.BytesIO(subprocess.check_output(command)), ndmin=2)


def fit(tables: list[Table]) -> Table:
    """Only the order of one shape's plans matters, so each shape's times get a scale of their own."""
    rows = [table[:, FIRST_COUNT:] / table[:, MEASURED, None] for table in tables]
    # A little of each shape's mean is kept, which anchors the weights to nanoseconds.
    design = np.concatenate([row - 0.8 * row.mean(axis=0) for row in rows])
    norms = np.linalg.norm(design, axis=0) + 1e-30
    return np.asarray(nnls(design / norms, np.full(len(design), 0.2))[0] / norms)


def describe_regret(tables: list[Table], predictions: list[Table]) -> str:
    regret = [
        table[predicted.argmin(), MEASURED] / table[:, MEASURED].min()
        for table, predicted in zip(tables, predictions, strict=True)
    ]
    return f"chosen plan over the fastest timed: mean {np.mean(regret):.3f}, worst {max(regret):.2f}"


def weight_lines(weights: Table) -> list[str]:
    """The lines of cost_weights.inc, with these weights. plan_sweep prints its counts in the same order."""
    present = re.findall(r"^WORK\((\w+), .*?\) *(.*)", (NATIVE / "conv/cost_weights.inc").read_text(), re.MULTILINE)
    return [
        (f"WORK({kind}, {weight:.3g})".ljust(38) + note).rstrip()
        for (kind, note), weight in zip(present, weights, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    shapes = random_shapes(arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        program = build_program(Path(__file__).with_name("plan_sweep.cpp"), Path(folder))
        tables = [measure(program, next(shapes)) for _ in range(arguments.shapes)]
    weights = fit(tables)
    print("present weights:", describe_regret(tables, [t[:, PREDICTED] for t in tables]))
    print("fitted weights: ", describe_regret(tables, [t[:, FIRST_COUNT:] @ weights for t in tables]))
    print(*weight_lines(weights), sep="\n")


if __name__ == "__main__":
    main()
