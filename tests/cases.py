"""Values that other tools are reported to get wrong. PyTorch and every back end must give these."""

import numpy as np

# input, kernel, mode, axes, result
CONVOLUTIONS = [
    (np.arange(1, 9), [1, 2, 3], "full", None, [1, 4, 10, 16, 22, 28, 34, 40, 37, 24]),
    (np.arange(1, 9), [1, 2, 3], "valid", None, [10, 16, 22, 28, 34, 40]),
    (np.arange(1, 6), [1, 1, 1], "full", None, [1, 3, 6, 9, 12, 9, 5]),
    ([-1, 2, 3, -2, 0, 1, 2], [2, 4, -1, 1], "same", None, [0, 15, 5, -9, 7, 6, 7]),
    ([1, 2], np.arange(1, 6), "same", None, [7, 10]),
    ([1, 2], np.arange(1, 6), "valid", None, [4, 7, 10, 13]),
    ([1j, 2], [1, 1j], "full", None, [1j, 1, 2j]),
    (np.ones((1, 5)), np.ones((2, 3)), "valid", 1, np.full((2, 3), 3)),
]

# layer, order, shape of 0..7, result
REARRANGEMENTS = [
    ("SpaceToDepth", "crd", (1, 2, 2, 2), list(range(8))),
    ("SpaceToDepth", "dcr", (1, 2, 2, 2), [0, 4, 1, 5, 2, 6, 3, 7]),
    ("DepthToSpace", "crd", (1, 8, 1, 1), list(range(8))),
    ("DepthToSpace", "dcr", (1, 8, 1, 1), [0, 2, 4, 6, 1, 3, 5, 7]),
]


def single_precision(values):
    return np.asarray(values, np.complex64 if np.iscomplexobj(values) else np.float32)
