"""What a session is compared with: a PyTorch model, or another session."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave.runtime.session import Session
from blockwave.runtime.tensors import dtype_name, kind_of, to_numpy
from blockwave.runtime.validation._compare import widen
from blockwave.torch_calls import ModelCall, evaluating, to_tensor

if TYPE_CHECKING:
    import torch

# Large, so that a step in the model, such as a rounding, cannot pass for great sensitivity.
_PROBE = 1 / 16


class Reference(ABC):
    name: str
    input_dtypes: list[str]

    @abstractmethod
    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]: ...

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


class SessionReference(Reference):
    name = "the original"

    def __init__(self, session: Session) -> None:
        self._session = session
        self.input_dtypes = [spec.dtype for spec in session.inputs]

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._session.run(*arrays)


class TorchReference(Reference):
    """The model in its own precision and on its own device."""

    name = "PyTorch"

    def __init__(self, model: "torch.nn.Module", call: ModelCall) -> None:
        self.model, self.call = model, call
        self.input_dtypes = list(map(dtype_name, call.tensors))

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        import torch

        tensors = [to_tensor(array).to(like) for array, like in zip(arrays, self.call.tensors, strict=True)]
        with evaluating(self.model), torch.no_grad(), _full_precision(torch.backends):
            return [np.array(to_numpy(output)) for output in self.call.run(self.model, tensors).values()]


@contextmanager
def _full_precision(backends: Any) -> Iterator[None]:
    """On a GPU, PyTorch's own convolutions round to TF32 by default."""
    switches = (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul)
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision
