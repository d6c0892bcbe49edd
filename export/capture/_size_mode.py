"""While a model is captured, sends its calls on dynamic sizes to versions that keep them symbolic."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from blockwave.export.capture._binding import call_replacement
from blockwave.export.capture._recurrent import recurrent_network
from blockwave.export.capture._size_factories import FACTORIES
from blockwave.export.capture._size_operations import OPERATIONS
from blockwave.export.capture._untraceable import UNTRACEABLE
from blockwave.export.capture.size_code import SYMBOLIC, follow, formula_of, note_forced_tensor, with_sizes_for_tensors
from blockwave.export.capture.values import constant_number
from blockwave.torch_internals import tree_leaves

_REPLACED = OPERATIONS | UNTRACEABLE
_CONVERSIONS = {Tensor.__bool__: bool, Tensor.__int__: int, Tensor.__index__: int, Tensor.__float__: float}
_TAKE_A_SHAPE = {torch.tensor, torch.as_tensor, Tensor.new_tensor, functional.affine_grid}
_READERS = {Tensor.item, Tensor.tolist, *_CONVERSIONS}


class SizeMode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if func in _READERS and (number := formula_of(args[0])) is not args[0]:
            if func not in _CONVERSIONS:
                return number
            if func is not Tensor.__bool__:
                note_forced_tensor()
            return _CONVERSIONS[func](number)
        args, kwargs = with_sizes_for_tensors(name, args, kwargs)
        if func in _TAKE_A_SHAPE:  # PyTorch sees the symbolic sizes in a list, but not those in a shape
            args = [list(value) if isinstance(value, torch.Size) else value for value in args]
        if network := recurrent_network(func, args):
            return network(*args, **kwargs)
        if func in _REPLACED and not args and "input" in kwargs:
            args, kwargs = [kwargs["input"]], {key: value for key, value in kwargs.items() if key != "input"}
        if func in _REPLACED and args and (result := _REPLACED[func](*args, **kwargs)) is not NotImplemented:
            return result
        if func in FACTORIES and any(isinstance(leaf, SYMBOLIC) for leaf in tree_leaves((args, kwargs))):
            result = call_replacement(name, FACTORIES[func], args, kwargs)
        else:
            result = func(*args, **kwargs)
        follow(name, args, kwargs, result, constant_number)
        return result
