"""Keeps a dynamic size symbolic where the model's Python or NumPy would turn it into a plain number."""

from blockwave.export.capture.size_code._numbers import (
    LOGARITHMS,
    SINGLE_PRECISION_MARK,
    SYMBOLIC,
    formula_of,
    size_aware,
)
from blockwave.export.capture.size_code._scalar_tensors import follow, with_sizes_for_tensors
from blockwave.export.capture.size_code._watching import (
    keeping_sizes_symbolic,
    note_forced_tensor,
    traced_with_symbolic_sizes,
)

__all__ = [
    "LOGARITHMS",
    "SINGLE_PRECISION_MARK",
    "SYMBOLIC",
    "follow",
    "formula_of",
    "keeping_sizes_symbolic",
    "note_forced_tensor",
    "size_aware",
    "traced_with_symbolic_sizes",
    "with_sizes_for_tensors",
]
