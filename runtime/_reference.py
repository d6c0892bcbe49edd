"""PyTorch's side of a validation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from blockwave._modules import Call, evaluating, to_tensor
from blockwave.runtime._compare import widen
from blockwave.runtime._tensors import kind_of, to_numpy

# Large, so that a step in the model, such as a rounding, cannot pass for great sensitivity.
_PROBE = 1 / 16


@contextmanager
def _full_precision() -> Iterator[None]:
    """On a GPU, PyTorch's own convolutions round to TF32 by default."""
    switches: tuple[Any, ...] = (torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


class Reference:
    """The model in its own precision and on its own device."""

    def __init__(self, model: torch.nn.Module, call: Call) -> None:
        self._model, self._call = model, call

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        tensors = [to_tensor(array).to(like) for array, like in zip(arrays, self._call.tensors, strict=True)]
        with evaluating(self._model), torch.no_grad(), _full_precision():
            return [np.array(to_numpy(output)) for output in self._call.run(self._model, tensors).values()]

    def responses(self, arrays: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> list[float]:
        """The norm by which each output moves, for each unit of relative noise on the inputs."""
        random = np.random.default_rng(0)
        # Values only shrink, which keeps them in the domain of most functions.
        shaken = [
            np.asarray(widen(a) * (1 - _PROBE * random.integers(2, size=a.shape)))
            if kind_of(a.dtype.name) in ("float", "complex")
            else a
            for a in arrays
        ]
        responses = []
        for before, after in zip(outputs, self.run(shaken), strict=True):
            with np.errstate(invalid="ignore"):
                change = widen(after) - widen(before) if after.shape == before.shape else np.zeros(1)
            responses.append(float(np.linalg.norm(change[np.isfinite(change)])) / _PROBE)
        return responses
