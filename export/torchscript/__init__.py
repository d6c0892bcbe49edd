"""Runs TorchScript as Python, so that it is traced as any other model is."""

from blockwave.export.torchscript._stand_ins import as_python, class_name

__all__ = ["as_python", "class_name"]
