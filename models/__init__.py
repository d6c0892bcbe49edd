"""PyTorch layers, and reference networks built from them."""

from blockwave.models._conv import FFTConv1d, FFTConv2d, FFTConv3d
from blockwave.models._convn import convn
from blockwave.models._csnet import CSNet
from blockwave.models._rearrange import DepthToSpace, ReshapeConcat, SpaceToDepth, SplitByPhase

__all__ = [
    "CSNet",
    "DepthToSpace",
    "FFTConv1d",
    "FFTConv2d",
    "FFTConv3d",
    "ReshapeConcat",
    "SpaceToDepth",
    "SplitByPhase",
    "convn",
]
