"""Step 3: works out the input sizes for which that graph is the model."""

from blockwave.export.shapes._axis_search import LARGEST_SIZE
from blockwave.export.shapes._guard_log import GuardLog, replaying
from blockwave.export.shapes._limits import Limits
from blockwave.export.shapes._proofs import always_holds, first_sizes_where
from blockwave.export.shapes._requests import AxisRequest, requested_axes, resized
from blockwave.export.shapes._sizes import assume, is_open_end, proven_range, slice_range, usual_size, whole_quotient

__all__ = [
    "LARGEST_SIZE",
    "AxisRequest",
    "GuardLog",
    "Limits",
    "always_holds",
    "assume",
    "first_sizes_where",
    "is_open_end",
    "proven_range",
    "replaying",
    "requested_axes",
    "resized",
    "slice_range",
    "usual_size",
    "whole_quotient",
]
