"""Stored Triton repositories import this module by name, so it must stay."""

from blockwave.runtime.triton_server.python_backend import TritonPythonModel

__all__ = ["TritonPythonModel"]
