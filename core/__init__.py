"""Block rearrangement and FFT convolution, from PyTorch to ONNX Runtime and TensorRT."""

import os

from blockwave.errors import BlockwaveError, InputError, UnavailableError

__version__ = "0.2.0"
__all__ = ["BlockwaveError", "InputError", "UnavailableError"]

# ONNX Runtime reads this once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
