"""The definition of FftConv, and the comparison with it. These need only NumPy and torch."""

import numpy as np
import torch
from torch.nn import functional


def direct_conv(x, w, pads, group):
    """ONNX Conv in float64, with no FFT."""
    x, w = (torch.from_numpy(np.asarray(a).astype(np.float64)) for a in (x, w))
    rank = x.ndim - 2
    padded = functional.pad(x, [pads[side * rank + axis] for axis in reversed(range(rank)) for side in (0, 1)])
    return getattr(functional, f"conv{rank}d")(padded, w, groups=group).numpy()


def assert_close(found, expected, tolerance=2e-6):
    found, expected = (np.asarray(a.detach() if torch.is_tensor(a) else a) for a in (found, expected))
    assert found.shape == expected.shape
    found = found.astype(np.complex128)
    assert np.isfinite(found).all()
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected.astype(np.complex128))
