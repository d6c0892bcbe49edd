"""Composes a random model as Python source, so that a finding can be read and run again."""

import linecache
import math
import random
import re
import textwrap
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fft, nn
from torch.nn import functional

from blockwave.models import SpaceToDepth, convn
from fuzz.model_steps import KINDS

_NAMES = {"torch": torch, "fft": fft, "F": functional, "math": math, "convn": convn, "SpaceToDepth": SpaceToDepth}
# The innermost choice. A comparison, such as ` < ` or ` >= `, does not open or close one.
_COMPARISON = r" [<>]=? "
_CHOICE = re.compile(rf"<(?! )((?:{_COMPARISON}|[^<>])*)>(?<! >)")
_LARGEST_RESULT = 200_000


class RandomModel(nn.Module):
    """Runs `lines`. With `noise`, each result of an FFT moves by that share of its root mean square."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__()
        self.lines = lines
        self.noise = 0.0
        self._steps = list(map(_as_function, lines))

    def forward(self, x: Tensor) -> Tensor:
        dtype = x.dtype
        for step in self._steps:
            x = step(x, *x.shape, self._rounded, lambda *shape: _kernel(shape).to(dtype))
        return x

    def _rounded(self, x: Tensor) -> Tensor:
        return x + self.noise * x.abs().square().mean().sqrt() * torch.randn_like(x) if self.noise else x


def _as_function(line: str) -> Callable[..., Tensor]:
    """With its source on record, as a real model's is, since export compiles branches on sizes again."""
    source = f"def step(x, b, c, n, rounded, kernel):\n{textwrap.indent(line, '    ')}\n    return x\n"
    file, names = f"step {zlib.crc32(source.encode()):x}", dict[str, Any](_NAMES)
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    step: Callable[..., Tensor] = names["step"]
    return step


def _kernel(shape: tuple[int, ...]) -> Tensor:
    shape = tuple(map(int, shape))  # a dynamic size would give the trace another seed
    generator = random.Random(str(shape))
    return torch.tensor([generator.gauss(0, 1) for _ in range(math.prod(shape))]).reshape(shape)


def random_model(generator: random.Random, example: Tensor) -> RandomModel:
    """Of two to five lines, each of which PyTorch runs on the example."""
    lines: list[str] = []
    wanted = generator.randint(2, 5)
    while len(lines) < wanted:
        line = generator.choice(generator.choice(KINDS))
        while found := _CHOICE.search(line):
            line = line[: found.start()] + generator.choice(found[1].split("|")) + line[found.end() :]
        candidate = RandomModel([*lines, line])
        try:
            result = candidate(example.clone())
        except (RuntimeError, ValueError, IndexError, TypeError):
            continue
        if result.ndim == 3 and 0 < result.numel() < _LARGEST_RESULT and result.isfinite().all():
            lines.append(line)
    return RandomModel(lines)
