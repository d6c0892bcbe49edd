"""Compiles every configuration of the GPU kernels with no GPU, and prints what the compiler made of each."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from blockwave.plugins.cuda import _fused
from blockwave.plugins.cuda._fused import SIDES, Fused
from blockwave.plugins.cuda._plan import Plan, Problem
from blockwave.plugins.cuda._tiled import Tiled

ARCHITECTURES = (80, 90)
DTYPES = (torch.float32, torch.float16, torch.bfloat16)
# Batch, channels, size, taps, pad, and the offset of the tensors in elements. Triton would compile again for a
# number that becomes 1 or a multiple of 16, or for a pointer that loses its alignment, unless told not to.
_VARIANTS = [(1, 16, 32, 1, 0, 0), (3, 3, 37, 6, 1, 1)]


@dataclass
class OfflineDriver:
    """All that Triton asks of a driver before it launches."""

    architecture: int

    def get_current_device(self) -> int:
        return self.architecture

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.architecture, 32)


def plans(batch: int, channels: int, size: int, taps: int, pad: int) -> Iterator[tuple[str, Plan]]:
    for dtype in DTYPES:

        def problem(rank: int, group: int, dtype: torch.dtype = dtype) -> Problem:
            x, weight = (batch, channels, *[size] * rank), (channels, channels // group, *[taps] * rank)
            return Problem(x, weight, (pad,) * 2 * rank, group, True, dtype, torch.device("cpu"))

        name = str(dtype).removeprefix("torch.")
        for rank in (1, 2):
            for side in (side for side in SIDES if Fused.fits(problem(rank, channels), side)):
                plan = Fused(problem(rank, channels), side)
                yield f"{plan.method}, {name}", plan
            yield name, Tiled(problem(rank, 1), 2)


def compile_all(architecture: int) -> dict[str, tuple[str, Any]]:
    """Runs the product's own launches, but stops each after its compilation. By each binary's hash."""
    compiled: dict[str, tuple[str, Any]] = {}
    run, label = triton.JITFunction.run, ""

    def compile_only(kernel: Any, *arguments: Any, warmup: bool, **options: Any) -> None:
        binary = run(kernel, *arguments, warmup=True, **options)
        names = {"convolve_tiles": label, "mix_channels": "mix channels"}
        name = names.get(binary.name) or f"{'cut' if arguments[-2] else 'join'} tiles, {label}"
        compiled.setdefault(binary.hash, (name, binary))

    triton.runtime.driver.set_active(OfflineDriver(architecture))
    with (
        mock.patch.object(triton.JITFunction, "run", compile_only),
        mock.patch.object(_fused, "products_read_shared_memory", return_value=architecture == 90),
    ):
        for *sizes, offset in _VARIANTS:
            for label, plan in plans(*sizes):  # noqa: B007
                problem = plan.problem
                x, weight, out = (
                    torch.zeros(offset + torch.Size(shape).numel(), dtype=problem.dtype)[offset:].view(shape)
                    for shape in (problem.x, problem.weight, problem.output)
                )
                plan.run(x, plan.spectrum(weight), out)
    return compiled


def describe(binary: Any) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cubin").write_bytes(binary.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", "kernel.cubin"]
        usage = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0]
    products = re.findall(r"\b(wgmma|mma)\.(?:mma_async\.)?sync\.aligned\.m\d+\S+f32\.f16\.f16", binary.asm["ptx"])
    tensor_cores = f"{len(products)} {products[0]}" if products else "-"
    return [binary.metadata.num_warps, registers, stack, binary.metadata.shared, tensor_cores]


def main() -> None:
    print(f"Compiled by Triton {triton.__version__}; nothing was run.\n")
    print("| kernel | chip | warps | registers | spilled bytes | shared bytes | tensor-core instructions |")
    print(f"|---|{'--:|' * 6}")
    for architecture in ARCHITECTURES:
        for name, binary in compile_all(architecture).values():
            print(f"| {' | '.join(map(str, [name, f'sm_{architecture}', *describe(binary)]))} |", flush=True)


if __name__ == "__main__":
    main()
