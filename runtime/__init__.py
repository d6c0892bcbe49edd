"""Runs exported models, builds TensorRT engines, and checks both against PyTorch."""

from blockwave._signature import TensorSpec
from blockwave.runtime._build import build_engine
from blockwave.runtime._load import load
from blockwave.runtime._report import Check, Report
from blockwave.runtime._session import Session
from blockwave.runtime._validate import validate

__all__ = ["Check", "Report", "Session", "TensorSpec", "build_engine", "load", "validate"]
