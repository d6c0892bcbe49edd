"""Step 5: turns complex values and blockwave's operations into what ONNX has."""

from blockwave.export.lowering._complex_rules import complex_rule_for
from blockwave.export.lowering._replay import MODULE_OUTPUT, lower
from blockwave.export.lowering._rules import FFT_CONV_EACH, lower_fft_conv
from blockwave.export.lowering._translation import translate

__all__ = ["FFT_CONV_EACH", "MODULE_OUTPUT", "complex_rule_for", "lower", "lower_fft_conv", "translate"]
