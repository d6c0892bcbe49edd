"""Step 2: traces a call of the model into an FX graph."""

from blockwave.export.capture._call_watch import current_call_watch
from blockwave.export.capture._captured import (
    MODULES_OF_RESULT,
    Captured,
    after_complex_values,
    axis_order,
    dtype_of,
    operation_of,
    touches_complex,
    value_users,
)
from blockwave.export.capture._precision import CastModel, cast_tensor, parse_dtype
from blockwave.export.capture._recurrent import RNN_LAYER_OP
from blockwave.export.capture._size_operations import has_dense_strides
from blockwave.export.capture._spectral_ops import (
    ISTFT_OP,
    PAD_MODES,
    POWER_OP,
    ROTATE_OP,
    STFT_OP,
    IstftCall,
    StftCall,
    folded_axis,
    overlap_add,
    rotate,
)
from blockwave.export.capture._stft import CHECKED_WINDOW_OP
from blockwave.export.capture._tracing import capture, trace
from blockwave.export.capture._transform_op import TRANSFORM_OP, TransformCall

__all__ = [
    "CHECKED_WINDOW_OP",
    "ISTFT_OP",
    "MODULES_OF_RESULT",
    "PAD_MODES",
    "POWER_OP",
    "RNN_LAYER_OP",
    "ROTATE_OP",
    "STFT_OP",
    "TRANSFORM_OP",
    "Captured",
    "CastModel",
    "IstftCall",
    "StftCall",
    "TransformCall",
    "after_complex_values",
    "axis_order",
    "capture",
    "cast_tensor",
    "current_call_watch",
    "dtype_of",
    "folded_axis",
    "has_dense_strides",
    "operation_of",
    "overlap_add",
    "parse_dtype",
    "rotate",
    "touches_complex",
    "trace",
    "value_users",
]
