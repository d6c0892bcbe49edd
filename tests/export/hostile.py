"""Values on which arithmetic and indexing go wrong, and a comparison with eager PyTorch, element by element."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from blockwave.export import export
from blockwave.runtime import load
from blockwave.trees import leaves


def every_pair(values, dtype=torch.float32):
    return torch.tensor(list(itertools.product(values, repeat=2)), dtype=dtype).T.contiguous()


def hostile_inputs():
    """The inputs of a case, by name."""
    random = torch.Generator().manual_seed(0)
    mild = [0.0, -0.0, 1.0, -1.0, 0.1, -0.5, 2.5, -3.0]
    finite = [*mild, 1e-30, -1e-25, 1e30, -1e25]
    a, b = every_pair([*finite, 1e-8, -1e-4, 0.03, 1.5, 20.0, -120.0, 100.0, math.inf, -math.inf])
    i, j = every_pair([1, -1, 2, -3, 7, -7, 2**24 + 1, -(2**30) - 1], torch.int64)
    u, w = every_pair([complex(*parts) for parts in itertools.product(mild[:4] + mild[6:], repeat=2)], torch.complex64)
    x = torch.randint(-3, 4, (4, 5, 6), generator=random) / 2  # with ties and zeros
    wild = x.clone()
    wild[0, 1], wild[1, :, 2], wild[2, 3, 4], wild[3, 0, 1] = -math.inf, math.inf, 1e30, -0.0
    return {
        "a": a,  # a and b: every pair of hostile numbers
        "b": b,
        "i": i,  # i and j: every pair of integers, some too large for float32
        "j": j,
        "u": u,  # u and w: every pair of mild complex numbers, with zeros of both signs
        "w": w,
        "far": torch.complex(*every_pair(finite)),
        "x": x,
        "wild": wild,
        "z": torch.complex(x, -x.flip(0, 2)),
        "image": torch.rand(2, 3, 7, 10, generator=random),
        "index": torch.tensor([3, 0, 3, 1]),
    }


class Cases(nn.Module):
    """Each case is a function of a namespace that holds the inputs."""

    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, inputs):
        return [case(SimpleNamespace(**inputs)) for case in self.cases.values()]


def difference(found, wanted, atol=0.0):
    """Says how they differ, or None. Only the last digits may, and which kind of non-finite a complex number is."""
    wanted = wanted.resolve_conj().resolve_neg().numpy()
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return f"{found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}"
    if wanted.dtype.kind not in "fc":
        agree = found == wanted
    else:
        rtol = 2e-3 if wanted.dtype == np.float16 else 2e-5
        agree = np.isclose(found.astype(complex), wanted.astype(complex), rtol, max(atol, 1e-37), equal_nan=True)
    if wanted.dtype.kind == "c":
        agree = agree | (~np.isfinite(found) & ~np.isfinite(wanted))
    return None if agree.all() else f"{(~agree).sum()} wrong: {found[~agree][:4]}, not {wanted[~agree][:4]}"


def mismatches(path, cases, inputs=None, *, atol=0.0, dynamic=None, other_inputs=()):
    """Exports all the cases as one model, and returns how each wrong one differs."""
    model, inputs = Cases(cases), inputs or hostile_inputs()
    export(model, (inputs,), path, dynamic and ({name: dynamic.get(name) for name in inputs},))
    session, names, wrong = load(path, "cpu"), list(cases), {}
    for given in (inputs, *other_inputs):
        for (place, wanted), found in zip(leaves(model(given)), session.run(*given.values()), strict=True):
            if problem := difference(found, torch.as_tensor(wanted), atol):
                wrong[names[place[0]]] = problem
    return wrong
