"""Step 3: works out the input sizes for which that graph is the model."""

from blockwave.export.shapes._limits import Limits
from blockwave.export.shapes._requests import AxisRequest, requested_axes
from blockwave.export.shapes._sizes import assume, is_open_end, slice_range, usual_size
from blockwave.export.shapes._unit_sizes import graph_agrees, resized

__all__ = [
    "AxisRequest",
    "Limits",
    "assume",
    "graph_agrees",
    "is_open_end",
    "requested_axes",
    "resized",
    "slice_range",
    "usual_size",
]
