"""A PyTorch model as the reference: as it is, in float64, and with noise in place of rounding."""

import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave.errors import internal_error, is_our_bug
from blockwave.runtime.tensors import dtype_name, to_numpy
from blockwave.runtime.validation._precision import Precision, Probe
from blockwave.runtime.validation._reference import Arrays, Reference, raise_if_our_bug
from blockwave.torch_calls import ModelCall, evaluating, to_tensor, weights_of
from blockwave.trees import leaves

if TYPE_CHECKING:
    from torch import Tensor, nn


class TorchReference(Reference):
    """The model runs on its own device. Only `run` uses the caller's own object, if it can be copied."""

    name = "PyTorch"
    sees_inside = True

    def __init__(self, model: "nn.Module", call: ModelCall) -> None:
        self.model, self.call = model, call
        self.input_dtypes = list(map(dtype_name, call.tensors))

    def run(self, arrays: Arrays) -> list[np.ndarray]:
        return self._run(self.model, self._tensors(arrays), None)

    def run_in_other_precision(self, arrays: Arrays) -> list[np.ndarray] | None:
        from blockwave.runtime.validation._float64 import BoundedConvolutions, in_float64

        if self._float64_model is None:
            return None
        try:
            return self._run(self._float64_model, list(map(in_float64, self._tensors(arrays))), BoundedConvolutions())
        except Exception as error:  # it mixes in float32, or has an operation that has no float64 kernel
            raise_if_our_bug(error)
            return None

    def run_with_noise(self, arrays: Arrays, probe: Probe) -> list[np.ndarray] | None:
        from blockwave.runtime.validation._noise import NoisyArithmetic

        tensors = self._tensors(arrays)
        try:
            return self._run(self._scratch_model, tensors, NoisyArithmetic(probe, tensors))
        except Exception as error:  # noise took a value out of its domain, or an operator cannot be intercepted
            raise_if_our_bug(error)
            self.sees_inside = False
            return super().run_with_noise(arrays, probe)

    def overflows(self, arrays: Arrays, precision: Precision) -> bool:
        from blockwave.runtime.validation._noise import NoisyArithmetic

        tensors = self._tensors(arrays)
        noise = NoisyArithmetic(Probe(precision, seed=0), tensors)
        try:
            self._run(self._scratch_model, tensors, noise)
        except Exception as error:  # as in run_with_noise
            raise_if_our_bug(error)
            return super().overflows(arrays, precision)
        return noise.overflowed

    def results_of(self, model: "nn.Module", tensors: list["Tensor"]) -> list["Tensor"]:
        return list(self.call.run(model, tensors).values())

    def _run(
        self, model: "nn.Module", tensors: list["Tensor"], mode: AbstractContextManager[Any] | None
    ) -> list[np.ndarray]:
        import torch

        # Under a mode, torch.compile gives up on a function for good, which would break torch.cond for the caller.
        stance = nullcontext() if mode is None else torch.compiler.set_stance("force_eager")
        with stance, evaluating(model), torch.no_grad(), _plain_kernels(torch.backends), mode or nullcontext():
            results = self.results_of(model, tensors)
        return [np.array(to_numpy(result)) for result in results]

    def _tensors(self, arrays: Arrays) -> list["Tensor"]:
        return [to_tensor(array).to(like) for array, like in zip(arrays, self.call.tensors, strict=True)]

    @functools.cached_property
    def _float64_model(self) -> "nn.Module | None":
        from blockwave.runtime.validation._float64 import in_float64

        return _copy_with(self.model, in_float64)

    @functools.cached_property
    def _scratch_model(self) -> "nn.Module":
        """It shares the weights. What it caches while there is noise stays out of the caller's model."""
        scratch = _copy_with(self.model, lambda tensor: tensor)
        return self.model if scratch is None else scratch


def _copy_with(model: "nn.Module", convert: Callable[["Tensor"], "Tensor"]) -> "nn.Module | None":
    """A copy with its tensors converted, plain attributes included. None if it cannot be copied."""
    import torch

    attributes = [leaf for module in model.modules() for _, leaf in leaves(vars(module))]
    tensors = {id(leaf): leaf for leaf in [*weights_of(model), *attributes] if isinstance(leaf, torch.Tensor)}
    try:
        replacements = {}
        for key, tensor in tensors.items():
            converted = convert(tensor.detach())
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            replacements[key] = torch.nn.Parameter(converted, requires_grad=False) if is_parameter else converted
        return copy.deepcopy(model, replacements)
    except Exception as error:  # it holds a lock or a file, say, or there is no room for it
        if is_our_bug(error):
            raise internal_error("cannot copy the model", error) from error
        return None


@contextmanager
def _plain_kernels(backends: Any) -> Iterator[None]:
    """On a GPU, PyTorch rounds to TF32 by default. And its fused transformer, unlike the traced one, skips padding."""
    switches = (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul)
    before, fused = [switch.fp32_precision for switch in switches], backends.mha.get_fastpath_enabled()
    for switch in switches:
        switch.fp32_precision = "ieee"
    backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        backends.mha.set_fastpath_enabled(fused)
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision
