"""Step 4: rewrites the FX graph, while its constants can still be computed in PyTorch."""

from blockwave.export.fx_passes._constant_folding import fold_constants
from blockwave.export.fx_passes._convolutions import recognise_convolutions
from blockwave.export.fx_passes._float64 import remove_float64
from blockwave.export.fx_passes._fusion import prepare_fusion
from blockwave.export.fx_passes._half_precision import protect_half_precision
from blockwave.export.fx_passes._masks import replace_masked_selections
from blockwave.export.fx_passes._single_precision import HALF_DTYPES

__all__ = [
    "HALF_DTYPES",
    "fold_constants",
    "prepare_fusion",
    "protect_half_precision",
    "recognise_convolutions",
    "remove_float64",
    "replace_masked_selections",
]
