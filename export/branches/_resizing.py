"""An arm that only pads, crops or resizes needs no second path: where it is not taken, it does so by nothing."""

from collections.abc import Callable
from typing import Any, NoReturn

import sympy
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from blockwave.export.branches._choices import Choices
from blockwave.torch_internals import size_formula, tree_map

Step = Callable[[Tensor], Tensor]

_QUESTIONS = {"size", "dim", "numel", "__len__", "is_complex", "is_floating_point"}
_PROPERTIES = {"shape", "ndim", "dtype", "device"}
_FILLS = {"zeros": 0, "new_zeros": 0, "zeros_like": 0, "ones": 1, "new_ones": 1, "ones_like": 1}
_EXACT_AT_SAME_SIZE = ("nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic")


class _DoesMore(BaseException):
    """Passes the model's own `except` clauses, up to the arm whose mode has stopped."""


class ResizingMode(TorchFunctionMode):
    """Each result is the model's where `condition` holds, and equal to its source elsewhere."""

    def __init__(self, choices: Choices, condition: Any) -> None:
        super().__init__()
        self._choices, self._condition = choices, condition
        self.has_stopped = False
        self._outer_path = list(choices.path)
        # By the result's id: the result, its source, and the step between them.
        self._steps: dict[int, tuple[Tensor, Tensor, Step]] = {}
        self._filled: dict[int, tuple[Tensor, int]] = {}

    def origin(self, tensor: Tensor) -> tuple[Tensor, list[Step]]:
        if id(tensor) not in self._steps:
            return tensor, []
        _, source, step = self._steps[id(tensor)]
        first, steps = self.origin(source)
        return first, [*steps, step]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _QUESTIONS or (name == "__get__" and getattr(func.__self__, "__name__", "") in _PROPERTIES):
            return func(*args, **kwargs)
        if name.startswith("sym_"):
            return func(*args, **kwargs)
        if name in _FILLS:
            sizes = tree_map(self._never_negative, (args, kwargs))
            result = func(*sizes[0], **sizes[1])
            self._filled[id(result)] = result, _FILLS[name]
            return result
        rule = _RULES.get(func)
        found = rule(self, *args, **kwargs) if rule else None
        if found is None:
            self._stop()
        source, step = found
        result = step(source)
        if result is not source:
            self._steps[id(result)] = result, source, step
        return result

    def _stop(self) -> NoReturn:
        self.has_stopped = True
        raise _DoesMore

    def _where_taken(self, size: Any, elsewhere: Any) -> Any:
        path, self._choices.path = self._choices.path, self._outer_path
        try:
            return self._choices.choose(self._condition, size, elsewhere)
        finally:
            self._choices.path = path

    def _never_negative(self, size: Any) -> Any:
        if isinstance(size, torch.Size):
            return tuple(map(self._never_negative, size))
        if not isinstance(size, torch.SymInt):
            return size
        if not self._is_true(sympy.Ge(size_formula(size), 0)):
            self._stop()
        return self._where_taken(size, torch.sym_max(size, 0))

    def _is_true(self, condition: Any) -> bool:
        return self._choices.proves(condition, self._condition)

    def pad(self, input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> tuple[Tensor, Step]:
        amounts = [self._where_taken(amount, 0) for amount in pad]
        return input, lambda x: functional.pad(x, amounts, mode, value)

    def cat(self, tensors: Any, dim: int = 0, axis: int | None = None) -> tuple[Tensor, Step] | None:
        """With zeros or ones, it is a pad."""
        dim = (dim if axis is None else axis) % tensors[0].ndim
        data = [index for index, tensor in enumerate(tensors) if id(tensor) not in self._filled]
        fills = {self._filled[id(tensor)][1] for tensor in tensors if id(tensor) in self._filled}
        if len(data) != 1 or len(fills) != 1:
            return None
        source = tensors[data[0]]
        for tensor in tensors:
            others = [(a, b) for i, (a, b) in enumerate(zip(tensor.shape, source.shape, strict=True)) if i != dim]
            if tensor.dtype != source.dtype or not all(self._is_true(sympy.Eq(*map(size_formula, p))) for p in others):
                return None
        before, after = (sum(t.shape[dim] for t in side) for side in (tensors[: data[0]], tensors[data[0] + 1 :]))
        return self.pad(source, [0, 0] * (source.ndim - 1 - dim) + [before, after], value=fills.pop())

    def index(self, input: Tensor, index: Any) -> tuple[Tensor, Step] | None:
        parts = list(index) if isinstance(index, tuple) else [index]
        if not all(part is ... or (isinstance(part, slice) and part.step is None) for part in parts):
            return None
        if ... in parts:
            at = parts.index(...)
            parts[at : at + 1] = [slice(None)] * (input.ndim - len(parts) + 1)
        cuts = []
        for part, size in zip(parts, input.shape, strict=False):
            start, stop = self._from_start(part.start, size), self._from_start(part.stop, size)
            start = None if start is None else self._where_taken(start, 0)
            cuts.append(slice(start, None if stop is None else self._where_taken(stop, size)))
        # A step that is repeated on the other arm's result must leave that whole, whatever its size.
        return input, lambda x: x[tuple(cuts)] if x is input else self.index(x, index)[1](x)  # type: ignore[index]

    def _from_start(self, bound: Any, size: Any) -> Any:
        if bound is None:
            return None
        if isinstance(bound, int | torch.SymInt):
            if self._is_true(sympy.Ge(size_formula(bound), 0)):
                return bound
            if self._is_true(sympy.Lt(size_formula(bound), 0)):
                fits = self._is_true(sympy.Ge(size_formula(size + bound), 0))
                return size + bound if fits else torch.sym_max(size + bound, 0)
        return self._stop()

    def interpolate(self, input: Tensor, size: Any = None, **options: Any) -> tuple[Tensor, Step] | None:
        if size is None or options.get("antialias") or options.get("mode", "nearest") not in _EXACT_AT_SAME_SIZE:
            return None
        sizes = size if isinstance(size, tuple | list) else [size] * (input.ndim - 2)

        def step(x: Tensor) -> Tensor:
            chosen = [self._where_taken(new, old) for new, old in zip(sizes, x.shape[2:], strict=True)]
            result: Tensor = functional.interpolate(x, chosen, **options)
            return result

        return input, step

    def contiguous(self, input: Tensor) -> tuple[Tensor, Step]:
        return input, Tensor.contiguous


_RULES: dict[Any, Callable[..., tuple[Tensor, Step] | None]] = {
    functional.pad: ResizingMode.pad,
    functional.interpolate: ResizingMode.interpolate,
    Tensor.__getitem__: ResizingMode.index,
    Tensor.contiguous: ResizingMode.contiguous,
    torch.cat: ResizingMode.cat,
    torch.concat: ResizingMode.cat,
    torch.concatenate: ResizingMode.cat,
}
