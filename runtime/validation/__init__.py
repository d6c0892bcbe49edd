"""Compares an exported model with the model that it came from."""

from blockwave.runtime.validation._precision import TOLERANCES, widen
from blockwave.runtime.validation._report import Check, Report, describe_undecided
from blockwave.runtime.validation._session_reference import SessionReference
from blockwave.runtime.validation._torch_reference import TorchReference
from blockwave.runtime.validation._validate import validate
from blockwave.runtime.validation._validation import compare_with

__all__ = [
    "TOLERANCES",
    "Check",
    "Report",
    "SessionReference",
    "TorchReference",
    "compare_with",
    "describe_undecided",
    "validate",
    "widen",
]
