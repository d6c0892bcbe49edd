"""The choice of a plan, among real plans with planted faults and a stopwatch that is told what to say."""

import math
import threading

import pytest
import torch

from blockwave.plugins.cuda import Convolver, _capture, _selection
from blockwave.plugins.cuda._cufft import Cufft
from blockwave.plugins.cuda._plan import Problem
from blockwave.plugins.cuda._selection import Selector
from blockwave.plugins.cuda._stopwatch import Timing
from tests.reference import assert_close, direct_conv
from tests.support import needs_triton

pytestmark = pytest.mark.filterwarnings("error")


class Race:
    """cuFFT, which takes one second on each side, against one rival."""

    def __init__(self, timing=(0.5, 0.5), fault=lambda out: None):
        self.rival_runs, self.timed = [], 0
        race = self

        class Rival(Cufft):
            def __init__(self, problem):
                super().__init__(problem)
                self.method = "rival"

            def run(self, x, spectrum, out):
                race.rival_runs.append({x.data_ptr(), out.data_ptr()})
                super().run(x, spectrum, out)
                fault(out)

        def stopwatch(call, device):
            before = len(self.rival_runs)
            call()
            self.timed += 1
            return Timing(*timing) if len(self.rival_runs) > before else Timing(1, 1)

        self.selector = Selector(lambda problem: [Rival(problem)], stopwatch)
        self.convolver = self.new_convolver()

    def new_convolver(self):
        return Convolver([0, 0], 1, True, self.selector)

    def run(self, length=100, dtype=torch.float32, convolver=None):
        convolver = convolver or self.convolver
        self.x, w = torch.randn(1, 1, length).to(dtype), torch.arange(9.0).view(1, 1, 9).to(dtype)
        self.y = torch.empty(1, 1, length - 8, dtype=dtype)
        convolver.run(self.x, w, self.y)
        assert_close(self.y, direct_conv(self.x, w, [0, 0], 1), 2e-6 if dtype == torch.float32 else 6e-4)
        return convolver.last_method


def problem(x, w, pads=None, dtype=torch.float32):
    return Problem(x, w, pads or (0,) * (2 * len(x) - 4), x[1] // w[1], True, dtype, torch.device("cpu"))


@pytest.mark.parametrize(
    ("host", "device", "winner"),
    [(0.5, 0.5, "rival"), (1, 0.5, "rival"), (0.5, 0.99, "cuFFT"), (0.5, 2, "cuFFT"), (2, 0.5, "cuFFT")],
)
def test_rival_must_be_faster_in_a_graph_and_no_slower_outside_one(host, device, winner):
    assert Race((host, device)).run() == winner


def test_autotuning_runs_once_for_a_class_of_shape():
    race = Race()
    for length in (100, 100, 120, 70):
        assert race.run(length) == race.run(length, convolver=race.new_convolver()) == "rival"
    assert race.timed == 2
    race.run(1000)
    race.run(100, torch.float16, race.new_convolver())
    assert race.timed == 6


def test_autotuning_uses_scratch_tensors_and_leaves_the_random_state():
    race, state = Race((2, 2)), torch.get_rng_state()
    race.selector.choose(problem((1, 1, 500), (1, 1, 9)))
    assert torch.equal(torch.get_rng_state(), state)
    race.rival_runs.clear()
    race.run()
    assert race.rival_runs
    assert not {race.x.data_ptr(), race.y.data_ptr()} & set().union(*race.rival_runs)


def refuse_to_compile(out):
    raise RuntimeError("at 3:4: a listing") from ValueError("out of shared memory")


@pytest.mark.parametrize(
    ("fault", "dtype", "reason"),
    [
        (refuse_to_compile, torch.float32, "out of shared memory"),
        (lambda out: out.mul_(1 + 4e-6), torch.float32, "differs from cuFFT by 4.0e-06"),
        (lambda out: out[..., -1].fill_(math.nan), torch.float32, "differs from cuFFT by nan"),
        (lambda out: out[..., 5].add_(0.05), torch.float16, r"e-04 in norm and \S+e-03 at worst"),
    ],
)
def test_faulty_rival_is_named_once_and_never_used(fault, dtype, reason):
    race = Race(fault=fault)
    with pytest.warns(RuntimeWarning, match=f"FftConv uses cuFFT .*'rival' failed: .*{reason}"):
        assert race.run(50_000, dtype) == "cuFFT"
    assert race.run(100, dtype) == "cuFFT"
    assert len(race.rival_runs) == 1


def test_rival_that_ran_out_of_memory_is_tried_on_other_shapes():
    def fault(out):
        if out.numel() > 500:
            raise torch.OutOfMemoryError("no room")

    race = Race(fault=fault)
    with pytest.warns(RuntimeWarning, match="no room"):
        assert race.run(1000) == "cuFFT"
    assert race.run(100) == "rival"


def test_no_room_to_autotune_leaves_cufft():
    with pytest.warns(RuntimeWarning, match="nothing else could be tried"):
        assert Race().selector.choose(problem((1 << 50, 1, 100), (1, 1, 9))).method == "cuFFT"


def test_capture_does_not_autotune_and_settles_nothing(monkeypatch):
    race = Race()
    race.run(100)
    with monkeypatch.context() as patch:
        patch.setattr(_capture, "is_capturing", lambda device: True)
        assert [race.run(110), race.run(1000), race.timed] == ["rival", "cuFFT", 2]
    assert race.run(1000) == "rival"


def test_threads_autotune_once():
    race, shape = Race(), problem((1, 1, 50_000), (1, 1, 9))
    threads = [threading.Thread(target=race.selector.choose, args=(shape,)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert race.timed == 2


def test_choices_are_bounded(monkeypatch):
    monkeypatch.setattr(_selection, "_REMEMBERED_CLASSES", 2)
    selector, shapes = Race().selector, [problem((1, 1, length), (1, 1, 9)) for length in (10, 100, 1000)]
    for shape in shapes:
        selector.choose(shape)
    assert [selector.recall(shape) is None for shape in shapes] == [True, False, False]


@needs_triton
def test_kernels_can_be_switched_off(monkeypatch):
    monkeypatch.setattr(_selection, "_has_triton", lambda device: True)
    shape = problem((1, 1, 100), (1, 1, 9))
    assert _selection.available_kernel_plans(shape)
    monkeypatch.setenv("BLOCKWAVE_GPU_KERNELS", "0")
    assert Selector().recall(shape).method == "cuFFT"


@pytest.mark.parametrize(
    ("x", "w", "pads", "fused"),
    [
        ((1, 64, 128, 128), (64, 1, 31, 31), (15,) * 4, ["64x64", "128x128"]),
        ((1, 3, 1080, 1920), (3, 1, 63, 63), (31,) * 4, ["128x128"]),
        ((1, 256, 8192), (256, 1, 8192), (8191, 0), ["16384"]),
        ((4, 32, 64, 64), (32, 32, 21, 21), (10,) * 4, []),
        ((1, 2, 480000), (2, 1, 48000), (47999,) * 2, []),
        ((1, 1, 128, 128, 128), (1, 1, 31, 31, 31), (15,) * 6, []),
        ((1, 1, 4000, 4000), (1, 1, 128, 128), None, []),
        ((1, 1, 40, 1 << 26), (1, 1, 3, 3), None, []),
    ],
)
@needs_triton
def test_candidates(x, w, pads, fused):
    from blockwave.plugins.cuda._candidates import kernel_plans

    methods = [plan.method for plan in kernel_plans(problem(x, w, pads))]
    assert [method.split()[-1] for method in methods if method.startswith("fused")] == fused
    assert 1 <= len(methods) - len(fused) <= 2
