"""The conformance suite on every plan. `scripts/gpu_check.py` runs the `check_` files."""

import importlib.util
import random

import numpy as np
import pytest
import torch

from blockwave.plugins.cuda import _tiled
from blockwave.plugins.cuda._cufft import Cufft
from blockwave.plugins.cuda._fused import SIDES, Fused
from blockwave.plugins.cuda._selection import SELECTOR
from blockwave.plugins.cuda._tiled import Tiled
from tests.plugins import conformance
from tests.plugins.cuda.rig import ON_GPU, Forcing, Node

# A kernel that fails its check is only a warning to a user.
pytestmark = pytest.mark.filterwarnings("error:FftConv uses")

HALVES = [np.float16]
if importlib.util.find_spec("ml_dtypes"):
    HALVES.append(importlib.import_module("ml_dtypes").bfloat16)


def fused(rank_plans):
    def make_plan(problem):
        plans = [Fused(problem, side) for side in SIDES if Fused.fits(problem, side)]
        return min(plans, key=rank_plans, default=Cufft(problem))

    return Forcing(make_plan)


SELECTORS = {
    "cufft": Forcing(Cufft),
    "whole": Forcing(lambda problem: Tiled(problem, None)),
    "short-tiles": Forcing(lambda problem: Tiled(problem, 2)),
    "long-tiles": Forcing(lambda problem: Tiled(problem, 8)),
    "smallest-fused": fused(lambda plan: plan.side),
    "fewest-fused": fused(lambda plan: np.prod(plan.tiling.counts)),
    "largest-fused": fused(lambda plan: -plan.side),
    "chosen": SELECTOR,
}
if ON_GPU:
    WAYS = [(name, "stream") for name in SELECTORS] + [
        (n, "graph") for n in ("cufft", "short-tiles", "fewest-fused", "chosen")
    ]
else:  # the interpreter takes tens of milliseconds for each program
    WAYS = [("fewest-fused", "stream"), ("long-tiles", "graph")]


def to_tensor(array):
    return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name))


class TestPlans(conformance.Conformance):
    dtypes = (np.float32, *HALVES)
    examples = 30 if ON_GPU else 9

    @pytest.fixture(params=WAYS, ids="-in-".join)
    def convolver(self, request, monkeypatch):
        name, place = request.param
        if name.endswith(("fused", "chosen")):  # each of the four stages rounds its operands to float16
            monkeypatch.setattr(self, "tolerances", conformance.TOLERANCES | {"float16": 1e-3})
        if not ON_GPU:  # fewer programs; check_kernels.py keeps the real blocks
            monkeypatch.setattr(_tiled, "_COPY_BLOCK", 1 << 14)
            monkeypatch.setattr(_tiled, "_BIN_BLOCK", 1 << 11)

        def convolver(x_shape, w, pads, group, dtype, constant):
            node = Node(pads, group, constant, SELECTORS[name], graphs=place == "graph")
            return lambda x, w: node(to_tensor(x), to_tensor(w)).float().numpy().astype(dtype)

        return convolver

    def test_random_problems(self, convolver):
        """With no hypothesis."""
        draws = random.Random(0)
        for _ in range(self.examples):
            problem = conformance.draw_problem(draws.randint)
            self.check(convolver, *problem, draws.random() < 0.5, draws.choice([np.float32, *self.dtypes]))
