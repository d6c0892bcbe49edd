"""What every back end shares: binding, checking and converting a call's tensors."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blockwave._errors import InputError
from blockwave._signature import Signature, TensorSpec
from blockwave.runtime import _tensors


class Session(ABC):
    """A loaded model, made by `load`. Threads may share one.

    `backend` is where it really runs: "cpu", "cuda" or "tensorrt". `implementation` is what runs its
    FftConv nodes: "native", "plugin" or "portable", or "standard" if it has none.
    """

    def __init__(
        self, signature: Signature, backend: str, implementation: str, source: Path | None, tf32: bool = False
    ) -> None:
        self.backend = backend
        self.implementation = implementation
        self._signature = signature
        self._source = source  # the ONNX file, if there is one at hand
        self._tf32 = tf32
        self._check_shapes = functools.lru_cache(maxsize=64)(signature.sizes_of)

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._signature.inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self._signature.outputs

    def run(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Take NumPy arrays or torch tensors, by position or name, and return arrays that the caller owns.

        On a GPU back end, CUDA tensors stay on the device and the results are CUDA tensors.
        """
        values = self._bind(args, kwargs)
        device = self._device_of(values)
        if device is None:
            feeds = list(map(_tensors.as_input, values, self.inputs))
        else:
            feeds = [_tensors.as_device_input(v, spec, device) for v, spec in zip(values, self.inputs, strict=True)]
        self._check_shapes(tuple(tuple(feed.shape) for feed in feeds))
        named = {
            spec.name: _tensors.to_pairs(feed) if spec.is_complex else feed
            for spec, feed in zip(self.inputs, feeds, strict=True)
        }
        results = self._run_on_host(named) if device is None else self._run_on_device(named, device)
        return [
            _tensors.from_pairs(result) if spec.is_complex else result
            for spec, result in zip(self.outputs, results, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<Session on {self.backend} ({self.implementation})>"

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = [spec.name for spec in self.inputs]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            given = [f"{len(args)} by position"] * (bool(args) or not kwargs) + [f"'{name}'" for name in kwargs]
            raise InputError(f"the model takes {', '.join(map(repr, names))}, but was given {', '.join(given)}")
        return [*args, *(kwargs[name] for name in names[len(args) :])]

    def _device_of(self, values: Sequence[Any]) -> Any:
        if self.backend == "cpu":
            return None
        return next((value.device for value in values if _tensors.is_torch(value) and value.is_cuda), None)

    @abstractmethod
    def _run_on_host(self, feeds: dict[str, np.ndarray]) -> Sequence[np.ndarray]: ...

    @abstractmethod
    def _run_on_device(self, feeds: dict[str, Any], device: Any) -> Sequence[Any]: ...
