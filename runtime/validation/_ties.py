"""Sorting with the ties in another order, which PyTorch leaves open. This imports torch."""

import torch
from torch import Tensor


class Ties:
    """An even seed puts the lower index first, as ONNX's TopK does. An odd one chooses at random, as a GPU may."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed) if seed % 2 else None

    def sort(self, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> tuple[Tensor, Tensor]:
        if stable or self._generator is None or x.ndim == 0:
            values, indices = x.sort(dim=dim, descending=descending, stable=True)
            return values, indices
        order = torch.randperm(x.shape[dim], generator=self._generator, device="cpu").to(x.device)
        values, indices = x.index_select(dim, order).sort(dim=dim, descending=descending, stable=True)
        return values, order[indices]

    def topk(self, x: Tensor, k: int, dim: int = -1, largest: bool = True, _: bool = True) -> tuple[Tensor, Tensor]:
        values, indices = self.sort(x, dim, descending=largest)
        if x.ndim == 0:
            return values, indices
        return values.narrow(dim, 0, k).contiguous(), indices.narrow(dim, 0, k).contiguous()
