"""Whether a graph's outputs tolerate an FFT's rounding noise in a convolution's result.

A direct sum gives exactly 0 on silence. An FFT gives noise there, of about 1e-7 of the loudest values nearby.
"""

from blockwave.export.onnx_passes.noise._tolerance import NoiseAnalysis, Obstacle

__all__ = ["NoiseAnalysis", "Obstacle"]
