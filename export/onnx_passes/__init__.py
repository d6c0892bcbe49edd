"""Step 6: turns the exporter's raw ONNX graph into the one that is saved."""

from blockwave.export.onnx_passes._large_convs import swap_large_convs
from blockwave.export.onnx_passes._pipeline import Names, clean_up
from blockwave.export.onnx_passes._space_to_depth import replace_crd_space_to_depth

__all__ = ["Names", "clean_up", "replace_crd_space_to_depth", "swap_large_convs"]
