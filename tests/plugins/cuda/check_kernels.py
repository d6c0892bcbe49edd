"""Every configuration of every kernel, at the edges of its tiles and of its number formats."""

import math
import mmap

import pytest
import torch

from blockwave.plugins.cuda import _fused, _tiled
from blockwave.plugins.cuda._fused import SIDES, Fused
from blockwave.plugins.cuda._plan import Problem
from blockwave.plugins.cuda._selection import Selector
from blockwave.plugins.cuda._stopwatch import measure
from blockwave.plugins.cuda._tiled import Tiled
from tests.plugins.conformance import TOLERANCES
from tests.plugins.cuda.rig import ON_GPU, Forcing, Node, rig
from tests.reference import assert_close, direct_conv

pytestmark = pytest.mark.filterwarnings("error:FftConv uses")
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
dtypes = pytest.mark.parametrize("dtype", DTYPES, ids=str)
ranks = pytest.mark.parametrize("rank", [1, 2])
in_interpreter = pytest.mark.skipif(ON_GPU, reason="is about Triton's interpreter")


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def fused_node(side, pads, group=1):
    def make_plan(problem):
        if not Fused.fits(problem, side):
            pytest.skip(f"this chip is not offered {problem.dtype} tiles with a side of {side}")
        return Fused(problem, side)

    return Node(pads, group, True, Forcing(make_plan))


def check(node, x, w):
    tolerance = TOLERANCES[str(x.dtype).removeprefix("torch.")]
    assert_close(node(x, w).double(), direct_conv(x.double(), w.double(), node.pads, node.group), tolerance)


def ragged(side, rank, dtype):
    """Two tiles on each axis, the second nearly empty."""
    if rank == 1:
        return normal(1, 1, side * side - 50, dtype=dtype), normal(1, 1, 101, dtype=dtype), [61, 7]
    return normal(1, 1, side - 1, side - 3, dtype=dtype), normal(1, 1, 7, 10, dtype=dtype), [3, 2, 1, 5]


@dtypes
@ranks
@pytest.mark.parametrize("side", SIDES)
def test_ragged_tiles(side, rank, dtype):
    x, w, pads = ragged(side, rank, dtype)
    check(fused_node(side, pads), x, w)


@ranks
def test_layout_of_other_chips(rank, monkeypatch):
    x, w, pads = ragged(32, rank, torch.float32)
    here = _fused.products_read_shared_memory(torch.device(rig().device))
    monkeypatch.setattr(_fused, "products_read_shared_memory", lambda device: not here)
    check(fused_node(32, pads), x, w)


@in_interpreter
@ranks
def test_float32_survives_the_truncation_of_tensor_cores(rank, monkeypatch):
    from tests.plugins.cuda import interpreter

    interpreter.add_as_tensor_cores(monkeypatch)
    x, w = (normal(1, 1, 16000), normal(1, 1, 300)) if rank == 1 else (normal(1, 1, 128, 128), normal(1, 1, 9, 9))
    check(fused_node(128, [0, 0] * rank), x, w)


@pytest.mark.parametrize(
    ("size", "taps", "pads"), [(31, 3, [1, 1]), (32, 3, [1, 1]), (16, 17, [16, 16]), (33, 32, [0, 0])]
)
def test_limits_of_one_tile(size, taps, pads):
    check(fused_node(32, [pads[0], 0, pads[1], 0]), normal(1, 1, size, 5), normal(2, 1, taps, 2))


@ranks
@pytest.mark.parametrize("wave", [0.0, 0.5, 17.5])
def test_no_stage_overflows_when_one_bin_has_all_the_energy(rank, wave):
    shape = (1, 1, 128 * 128) if rank == 1 else (1, 1, 128, 128)
    x = 65504 * torch.cos(2 * math.pi * wave / shape[-1] * torch.arange(shape[-1])).sign().expand(shape)
    w = torch.full((1, 1, *[1] * rank), 0.5)
    assert_close(fused_node(128, [0, 0] * rank)(x.half(), w.half()).double(), x / 2, 1e-3)


@pytest.mark.parametrize(("x_scale", "w_scale"), [(1e30, 1e-30), (1e-30, 1e30), (1e37, 1e-2), (1e-18, 1e-18)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_range_is_not_that_of_float16(dtype, x_scale, w_scale):
    check(fused_node(32, [0, 0]), (normal(1, 1, 900) * x_scale).to(dtype), (normal(1, 1, 40) * w_scale).to(dtype))


def test_zeros_give_zeros():
    x, w = normal(1, 2, 300), normal(2, 1, 40)
    x[:, 0], w[1] = 0, 0
    assert not fused_node(32, [0, 0], 2)(x, w).any()


@ranks
@pytest.mark.parametrize(
    ("dtype", "poison"), [(torch.float32, math.nan), (torch.float16, math.inf), (torch.bfloat16, 1e30)]
)
def test_one_plane_affects_no_other(rank, dtype, poison):
    x, w = normal(2, 2, *[11] * rank, dtype=dtype), normal(2, 1, *[5] * rank, dtype=dtype)
    node = fused_node(32, [2, 2] * rank, 2)
    clean = node(x, w)
    x[1, 0].view(-1)[7] = poison
    assert (node(x, w) != clean).flatten(2).any(2).tolist() == [[False, False], [True, False]]


@dtypes
def test_passes_around_cufft(dtype):
    """Tiles on two axes, and no count fills its last block."""
    x, w = normal(1, 2, 3, 20, 37, dtype=dtype), normal(1, 2, 3, 5, 9, dtype=dtype)
    check(Node([1, 2, 0, 0, 1, 4], 1, True, Forcing(lambda problem: Tiled(problem, 2))), x, w)


def test_mixing_of_many_items_and_outputs():
    signal, spectrum = (torch.view_as_complex(normal(*shape, 2)) for shape in [(5, 2, 3, 131), (2, 9, 3, 131)])
    product = _tiled._mix(signal.to(rig().device), spectrum.to(rig().device)).cpu()
    assert_close(product, torch.einsum("ngif,goif->ngof", signal.cdouble(), spectrum.cdouble()))


@pytest.fixture
def huge(monkeypatch):
    """Makes float16 tensors of which only the last batch item has values."""
    if not ON_GPU:
        from tests.plugins.cuda import interpreter

        interpreter.run_last_program_only(monkeypatch)
    elif torch.cuda.mem_get_info()[0] < 16 << 30:
        pytest.skip("needs 16 GB of free GPU memory")

    def make(shape, last, dtype=torch.float16):
        assert math.prod(shape[1:]) * (shape[0] - 1) > 1 << 31
        if ON_GPU:
            tensor = torch.zeros(shape, dtype=dtype, device="cuda")
        else:
            pages = mmap.mmap(
                -1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0)
            )
            tensor = torch.frombuffer(pages, dtype=dtype).view(shape)
        tensor[-1] = last
        return tensor

    yield make
    rig().release_memory()


def huge_problem(x, w):
    pads = (1,) * (2 * x.ndim - 4)
    return Problem(tuple(x.shape), tuple(w.shape), pads, 1, True, x.dtype, x.device)


@pytest.mark.parametrize("sizes", [(900,), (30, 30)])
def test_fused_offsets_have_64_bits(huge, sizes):
    last, w = normal(1, 1, *sizes, dtype=torch.float16), normal(1, 1, *[3] * len(sizes), dtype=torch.float16)
    x, y = huge((2_400_000, 1, *sizes), last[0]), huge((2_400_000, 1, *sizes), math.nan)
    plan = Fused(huge_problem(x, w), 32)
    plan.run(x, plan.spectrum(w.to(x.device)), y)
    assert_close(y[-1:].cpu().double(), direct_conv(last, w, plan.problem.pads, 1), TOLERANCES["float16"])


def test_copy_offsets_have_64_bits(huge):
    last = normal(1, 999, dtype=torch.float16)
    x, tiles = huge((2_200_000, 1, 999), last), huge((2_200_000, 1, 1000), math.nan, torch.float32)
    plan = Tiled(huge_problem(x, normal(1, 1, 3)), None)
    plan._copy(x, tiles, [1], cutting=True)
    assert tiles[-1, 0].tolist() == [0, *last[0].tolist()]
    plan._copy(x, tiles, [0], cutting=False)
    assert x[-1, 0].tolist() == [0, *last[0, :-1].tolist()]


@dtypes
@pytest.mark.parametrize(("x", "w"), [((1, 1, 30, 30), (1, 1, 9, 9)), ((1, 2, 5), (1, 2, 5))])
def test_every_candidate_passes_its_check(x, w, dtype):
    timed = []

    def stopwatch(call, device):
        timed.append(measure(call, device))
        return timed[-1]

    node = Node([0] * (2 * len(x) - 4), 1, False, Selector(stopwatch=stopwatch))
    assert node(normal(*x, dtype=dtype), normal(*w, dtype=dtype)).isfinite().all()
    assert len(timed) > 1
    assert all(timing.host > 0 and timing.device > 0 for timing in timed)
