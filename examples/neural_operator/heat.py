"""The heat equation on a periodic unit square."""

import numpy as np

DIFFUSION_TIME = 0.003
WAVE_NUMBERS = np.arange(-3, 4)


def problems(count, height, width, seed):
    """Random smooth fields, and the same after diffusion. A seed gives the same fields on every grid."""
    random = np.random.default_rng(seed)
    shape = (count, 1, len(WAVE_NUMBERS), len(WAVE_NUMBERS))
    amplitudes = (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / len(WAVE_NUMBERS)
    decay = np.exp(-4 * np.pi**2 * DIFFUSION_TIME * np.add.outer(WAVE_NUMBERS**2, WAVE_NUMBERS**2))
    down, across = (np.exp(2j * np.pi * np.outer(WAVE_NUMBERS, np.arange(size) / size)) for size in (height, width))
    return [(down.T @ waves @ across).real.astype(np.float32) for waves in (amplitudes, amplitudes * decay)]
