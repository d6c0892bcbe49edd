"""The code that runs inside Triton's Python back end. It needs no Triton client."""

from blockwave.runtime.triton_server.python_backend._model import TritonPythonModel

__all__ = ["TritonPythonModel"]
