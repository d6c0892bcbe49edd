"""FftConv as matrix products on overlap-save tiles, or as a plain Conv."""

from blockwave.plugins.portable.conv._nodes import problem_of, replace_fft_conv
from blockwave.plugins.portable.conv._overlap_save import Problem
from blockwave.plugins.portable.conv._planner import price_of_conv

__all__ = ["Problem", "price_of_conv", "problem_of", "replace_fft_conv"]
