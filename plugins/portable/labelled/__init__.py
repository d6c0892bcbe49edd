"""Tensors with labelled axes, from which the portable convolution and transforms are built."""

from blockwave.plugins.portable.labelled._contraction import contract
from blockwave.plugins.portable.labelled._tensor import Label, LabelledTensor, TooManyAxesError

__all__ = ["Label", "LabelledTensor", "TooManyAxesError", "contract"]
