"""Time exported torch.fft models against eager PyTorch and the stock export, on the CPU."""

import argparse
import contextlib
import io
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fft_conv_pytorch
import numpy as np
import torch
from torch import nn

from benchmarks import spectral_models as plain
from benchmarks.harness import THREADS, in_turns, milliseconds, prepare, print_table, relative_error, stock_runner
from blockwave.export import export
from blockwave.runtime import load

MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "Hyena long convolution": (lambda: plain.LongConv(256, 4096), (2, 256, 4096)),
    "fft-conv-pytorch 1-D": (lambda: fft_conv_pytorch.FFTConv1d(8, 8, 1025, padding=512), (4, 8, 32000)),
    "fft-conv-pytorch 2-D": (lambda: fft_conv_pytorch.FFTConv2d(8, 8, 31, padding=15), (2, 8, 226, 226)),
    "GFNet global filter": (lambda: plain.GlobalFilter(384, 14, 14), (16, 14, 14, 384)),
    "LaMa Fourier unit": (lambda: plain.FourierUnit(192), (1, 192, 64, 64)),
    "FNO spectral convolution": (lambda: plain.SpectralConv(32, 12), (16, 32, 64, 64)),
    "Wiener deconvolution": (plain.Wiener, (1, 3, 512, 512)),
    "fft2 with fftshift": (plain.CentredSpectrum, (4, 3, 256, 256)),
    "STFT mask with istft": (plain.StftMask, (4, 160000)),
    "pixel_unshuffle": (lambda: nn.PixelUnshuffle(2), (1, 3, 1080, 1920)),
    "RepLKNet block": (lambda: plain.LargeKernelBlock(128), (1, 128, 56, 56)),
}
_OUR_ERROR = 1e-5


def stock_export(model: nn.Module, x: torch.Tensor, expected: np.ndarray) -> tuple[Callable[[], Any] | str, bool]:
    """A way to run it or the step that fails, and whether it holds a DFT."""
    step = "does not export"
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            proto = torch.onnx.export(model, (x,), verbose=False).model_proto
        step = "does not run"
        run = stock_runner(proto, {proto.graph.input[0].name: x.numpy()}, THREADS)
        if not relative_error(run(), expected) < 0.2:
            return "wrong result", False
    except Exception:
        return step, False
    return run, any(node.op_type in ("DFT", "STFT") for node in proto.graph.node)


def rows(names: list[str], rounds: int) -> Iterator[list[str]]:
    over_eager, over_stock = [], []
    for name in names:
        torch.manual_seed(0)
        model, x = MODELS[name][0]().eval(), torch.randn(MODELS[name][1])
        with tempfile.TemporaryDirectory() as folder:
            export(model, (x,), Path(folder, "model.onnx"))
            session = load(Path(folder, "model.onnx"), "cpu", THREADS)
        array, expected = x.numpy(), model(x).numpy()
        if not (error := relative_error(session.run(array)[0], expected)) < _OUR_ERROR:
            raise SystemExit(f"{name} is wrong: its error is {error:.1e}")
        stock, has_dft = stock_export(model, x, expected)
        calls = {"ours": lambda s=session, a=array: s.run(a), "eager": lambda m=model, x=x: m(x)}
        seconds = in_turns(calls if isinstance(stock, str) else calls | {"stock": stock}, rounds)
        over_eager.append(seconds["eager"] / seconds["ours"])
        gain = seconds.get("stock", 0) / seconds["ours"]
        over_stock += [gain] * has_dft
        theirs = (
            [stock, ""]
            if isinstance(stock, str)
            else [milliseconds(seconds["stock"]), f"{gain:.1f}" + " (no DFT)" * (not has_dft)]
        )
        times = [milliseconds(seconds[key]) for key in ("ours", "eager")]
        yield [name, "x".join(map(str, x.shape)), *times, theirs[0], f"{over_eager[-1]:.2f}", theirs[1], f"{error:.1e}"]
    means = [f"**{statistics.geometric_mean(gains):.2f}**" if gains else "" for gains in (over_eager, over_stock)]
    yield ["geometric mean", "", "", "", "", *means, ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of a model's name")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    prepare(THREADS)
    headings = ["model", "input", "blockwave ms", "eager ms", "stock export ms", "over eager", "over stock", "error"]
    print_table(headings, rows([name for name in MODELS if arguments.only in name], arguments.rounds))


if __name__ == "__main__":
    main()
