"""Which products of spectra are proved to be convolutions. test_transforms.py exports some of them."""

import fft_conv_pytorch
import pytest
import torch
from torch import fft

from blockwave.export import export
from blockwave.export.capture import TRANSFORM_OP, capture
from blockwave.export.fx_passes import recognise_convolutions
from blockwave.export.lowering import complex_rule_for
from blockwave.runtime import load
from blockwave.torch_calls import ModelCall
from blockwave.torch_internals import fewer_guards
from tests.reference import assert_close
from tests.support import Function, op_types

X, K, MIXING = (2, 4, 30), (4, 9), (6, 4, 9)


def by_parts(a, b):
    (p, q), (r, s) = torch.view_as_real(a).unbind(-1), torch.view_as_real(b).unbind(-1)
    return torch.view_as_complex(torch.stack([p * r - q * s, p * s + q * r], -1))


def assigned(a, b, place, factor):
    product = a * b
    product[place] = product[place] * factor
    return product


CONVOLUTIONS = {
    "parts": (by_parts, K),
    "sum of halves": (lambda a, b: (a * b * 0.25 + 0.75 * (b * a)) / 3, K),
    "moved and back": (lambda a, b: (a.permute(2, 0, 1) * b.T[:, None]).permute(1, 2, 0), K),
    "merged and split": (lambda a, b: (a.flatten(1) * b.flatten()).unflatten(1, (4, -1)), K),
    "broadcast sum": (lambda a, b: (a[:, None] * b).sum(2), MIXING),
    "matmul": (lambda a, b: (a.permute(2, 0, 1) @ b.permute(2, 1, 0).conj()).permute(1, 2, 0), MIXING),
    "grouped einsum": (
        lambda a, b: torch.einsum("ngc...,gmc...->ngm...", a.unflatten(1, (2, 2)), b.unflatten(0, (2, 3))).flatten(
            1, 2
        ),
        (6, 2, 9),
    ),
    "channel multiplier": (lambda a, b: (a[:, :, None] * b.unflatten(0, (4, 2))).flatten(1, 2), (8, 9)),
    "fft-conv-pytorch": (lambda a, b: fft_conv_pytorch.fft_conv.__globals__["complex_matmul"](a, b, 2), (6, 2, 9)),
}
# Most of these differ from a convolution by less than any sample at a usual scale could show.
OTHERS = {
    "cubic term": (lambda a, b: a * b + 1e-9 * a * a * a.conj() * b, K),
    "linear term": (lambda a, b: a * b + 1e-9 * a, K),
    "small conjugate": (lambda a, b: a * b + 1e-9 * a * b.conj(), K),
    "small turn": (lambda a, b: a * b * (1 + 1e-9j), K),
    "small leak between channels": (lambda a, b: a * b + 1e-9 * a.sum(1, keepdim=True) * b, K),
    "one bin": (lambda a, b: assigned(a, b, (..., 0), 0.999999), K),
    "one channel": (lambda a, b: assigned(a, b, (slice(None), 1), 0.999999), K),
    "rounded": (lambda a, b: torch.complex((a * b).real.half().float(), (a * b).imag), K),
    "swapped parts": (lambda a, b: torch.complex((a * b).imag, (a * b).real), K),
    "bins shuffled": (lambda a, b: (a * b).unflatten(2, (3, 7)).transpose(2, 3).flatten(2), K),
    "channels shuffled": (lambda a, b: (a * b).unflatten(1, (2, 2)).transpose(1, 2).flatten(1, 2), K),
    "groups interleaved": (
        lambda a, b: torch.einsum("ncgf,gmcf->ngmf", a.unflatten(1, (2, 2)), b.unflatten(0, (2, 3))).flatten(1, 2),
        (6, 2, 9),
    ),
    "sum over the batch": (lambda a, b: (a * b).sum(0, keepdim=True), K),
}


def convolution_with(product, kernel_shape):
    def forward(x, k):
        return fft.irfft(product(fft.rfft(x, 40), fft.rfft(k, 40)), 40)[..., :30]

    return Function(forward, k=torch.randn(kernel_shape))


@pytest.mark.parametrize("name", [*CONVOLUTIONS, *OTHERS])
def test_only_a_proof_makes_a_convolution(name):
    model, x = convolution_with(*(CONVOLUTIONS | OTHERS)[name]), torch.randn(X)
    with fewer_guards(), torch.no_grad():
        captured = capture(model, ModelCall(x), [x], [(0, 0)], None, complex_rule_for)
        recognise_convolutions(captured)
    assert any(node.target == TRANSFORM_OP for node in captured.graph.nodes) == (name in OTHERS)


def test_recognised_convolutions_are_right(onnx_path):
    models = [convolution_with(*case) for case in CONVOLUTIONS.values()]
    every = Function(lambda x: [model(x) for model in models])
    export(every, (torch.randn(X),), onnx_path, ({0: "batch"},))
    assert op_types(onnx_path).count("FftConv") == len(models)
    x = 100 * torch.randn(3, *X[1:])
    for model, found in zip(models, load(onnx_path).run(x), strict=True):
        assert_close(found, model.double()(x.double()))
