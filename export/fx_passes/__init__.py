"""Step 4: rewrites the FX graph, while its constants can still be computed in PyTorch."""

from blockwave.export.fx_passes._constant_folding import fold_constants
from blockwave.export.fx_passes._convolutions import recognise_convolutions
from blockwave.export.fx_passes._float64 import refuse_float64

__all__ = ["fold_constants", "recognise_convolutions", "refuse_float64"]
