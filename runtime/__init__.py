"""Runs exported models, builds TensorRT engines, and checks both against PyTorch."""

from blockwave.runtime.backends import build_engine, load
from blockwave.runtime.session import Session
from blockwave.runtime.validation import Check, Report, validate
from blockwave.signature import TensorSpec

__all__ = ["Check", "Report", "Session", "TensorSpec", "build_engine", "load", "validate"]
