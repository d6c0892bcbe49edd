"""What a warm plugin may not do, and what a captured graph may count on."""

import math

import pytest
import torch
import triton

from blockwave.plugins.cuda import _spectra
from blockwave.plugins.cuda._cufft import Cufft
from blockwave.plugins.cuda._fused import Fused
from blockwave.plugins.cuda._selection import Selector
from blockwave.plugins.cuda._tiled import Tiled
from tests.plugins.cuda.rig import ON_GPU, Buffers, Forcing, Node, rig
from tests.reference import assert_close, direct_conv

PADS = (20, 20)
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs CUDA's streams")
PLANS = {
    "cufft": (Cufft, 1),
    "dense-cufft": (Cufft, 2),
    "dense-tiled": (lambda problem: Tiled(problem, None), 2),
    "fused": (lambda problem: Fused(problem, 32), 1),
}


class Case:
    def __init__(self, selector, inputs=1, constant=True):
        self.node, self.w = Node(PADS, 1, constant, selector), torch.randn(1, inputs, 41)

    def buffers(self, length=300):
        return Buffers(self.node, (1, self.w.shape[1], length), self.w.shape, torch.float32)

    def check(self, buffers, launch=None):
        x = torch.randn(buffers.x.shape)
        assert_close(buffers.run(x, self.w, launch), direct_conv(x, self.w, PADS, 1))
        return buffers


@pytest.fixture(params=[(name, constant) for name in PLANS for constant in (True, False)], ids=str)
def case(request):
    torch.manual_seed(0)
    name, constant = request.param
    make_plan, inputs = PLANS[name]
    return Case(Forcing(make_plan), inputs, constant)


def test_warm_runs_neither_compile_nor_grow(case, monkeypatch):
    buffers = case.check(case.buffers())
    before, compiled = rig().memory_in_use(), []
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", lambda **kernel: compiled.append(kernel["repr"]))
    for _ in range(20 if ON_GPU else 1):
        buffers.enqueue()
    rig().wait()
    after = rig().memory_in_use()
    # The collector may have freed an earlier test's tensors.
    assert all(now <= then for now, then in zip(after, before, strict=True))
    case.check(case.buffers(256))
    assert not compiled


def test_graph_keeps_its_spectrum_and_its_scratch_memory(case, monkeypatch):
    monkeypatch.setattr(_spectra, "_CACHED_SPECTRA", 1)
    buffers = case.check(case.buffers())
    launch = rig().capture(buffers.enqueue)
    for length in (100, 200):
        case.check(case.buffers(length))
    rig().release_memory()
    # These take whatever memory the stream has got back.
    with case.node.memory.on_stream(rig().stream):
        bystanders = [torch.full((128 << i % 6,), math.nan, device=rig().device) for i in range(600)]
    for _ in range(2):
        case.check(buffers, launch)
    assert torch.cat(bystanders).isnan().all()


@needs_gpu
def test_warm_run_follows_its_stream_and_does_not_wait(case):
    buffers = case.check(case.buffers())
    expected, x = buffers.y.clone(), buffers.x.clone()
    buffers.x.fill_(math.nan)
    buffers.y.fill_(math.nan)
    rig().wait()
    with case.node.memory.on_stream(rig().stream):
        torch.cuda._sleep(1_000_000_000)
        buffers.x.copy_(x)
        held_up = torch.cuda.current_stream().record_event()
    buffers.enqueue()
    assert not held_up.query()
    rig().wait()
    assert torch.equal(buffers.y, expected)


@needs_gpu
def test_capture_by_torch(case):
    buffers = case.check(case.buffers())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.ExternalStream(rig().stream)):
        buffers.enqueue()
    case.check(buffers, graph.replay)


def test_new_class_of_shape_during_capture():
    case = Case(Selector())
    case.check(case.buffers())
    buffers = case.buffers(2999)
    case.check(buffers, rig().capture(buffers.enqueue))
    assert case.node.convolver.last_method == "cuFFT"
