"""Step 2: traces a call of the model into an FX graph."""

from blockwave.export.capture._captured import Captured, dtype_of, operation_of, touches_complex
from blockwave.export.capture._precision import CastModel, cast_tensor, parse_dtype
from blockwave.export.capture._stft import CHECKED_WINDOW_OP
from blockwave.export.capture._tracing import capture, trace
from blockwave.export.capture._transform_op import TRANSFORM_OP, TransformCall

__all__ = [
    "CHECKED_WINDOW_OP",
    "TRANSFORM_OP",
    "Captured",
    "CastModel",
    "TransformCall",
    "capture",
    "cast_tensor",
    "dtype_of",
    "operation_of",
    "parse_dtype",
    "touches_complex",
    "trace",
]
