"""Discrete Fourier transforms as matrix products."""

from blockwave.plugins.portable.fourier._algorithms import LONGEST_DYNAMIC_MATRIX
from blockwave.plugins.portable.fourier._nodes import TRANSFORM, TRANSFORM_SIZES, replace_transforms

__all__ = ["LONGEST_DYNAMIC_MATRIX", "TRANSFORM", "TRANSFORM_SIZES", "replace_transforms"]
