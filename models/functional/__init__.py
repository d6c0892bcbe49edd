"""The functions behind the layers, which export also uses."""

from blockwave.models.functional._axis_roles import AxisRoles
from blockwave.models.functional._checks import is_one, require
from blockwave.models.functional._complex import complex_fft_conv, from_parts, parts_fft_conv, to_parts
from blockwave.models.functional._fft_conv import torch_padding
from blockwave.models.functional._rearrange import depth_side_axes, depth_to_space_op, space_to_depth_op

__all__ = [
    "AxisRoles",
    "complex_fft_conv",
    "depth_side_axes",
    "depth_to_space_op",
    "from_parts",
    "is_one",
    "parts_fft_conv",
    "require",
    "space_to_depth_op",
    "to_parts",
    "torch_padding",
]
