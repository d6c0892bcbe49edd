"""Compares an exported model with the model that it came from."""

from blockwave.runtime.validation._compare import TOLERANCES, widen
from blockwave.runtime.validation._reference import SessionReference, TorchReference
from blockwave.runtime.validation._report import Check, Report
from blockwave.runtime.validation._validate import compare_with, validate

__all__ = ["TOLERANCES", "Check", "Report", "SessionReference", "TorchReference", "compare_with", "validate", "widen"]
