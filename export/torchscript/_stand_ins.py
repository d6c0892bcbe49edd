"""Ordinary modules that stand in for scripted and traced ones."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from torch.jit import ScriptFunction, ScriptModule

from blockwave.errors import InputError
from blockwave.export.torchscript._interpreter import REMEDY, interpret
from blockwave.torch_internals import has_forward_hooks


class TorchScriptModule(nn.Module):
    """It shares the weights, under the same names."""

    def __init__(self, scripted: ScriptModule) -> None:
        super().__init__()
        if has_forward_hooks(scripted):
            raise InputError(f"a TorchScript module with hooks does not export; {REMEDY}")
        # In a closure, so that neither a copy nor the tracer takes the scripted module for a part of this one.
        self.scripted_attribute: Callable[[str], Any] = lambda name: getattr(scripted, name)
        self.training = False
        for name, parameter in scripted.named_parameters(recurse=False, remove_duplicate=False):
            is_wrapped = isinstance(parameter, nn.Parameter)
            self.register_parameter(name, parameter if is_wrapped else nn.Parameter(parameter.detach(), False))
        for name, buffer in scripted.named_buffers(recurse=False, remove_duplicate=False):
            self.register_buffer(name, buffer)
        for name, child in _children(scripted):
            self.add_module(name, TorchScriptModule(child))
        # A recurrent layer lists its weights a second time.
        self.weight_names = {weight.data_ptr(): name for name, weight in self.named_parameters(recurse=False)}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return interpret(self.scripted_attribute("forward"), self, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__") or "weight_names" not in vars(self):
                raise
        value = self.scripted_attribute(name)
        if isinstance(value, torch.ScriptMethod):
            return functools.partial(interpret, value, self)
        if name == "_flat_weights":
            return [getattr(self, self.weight_names[weight.data_ptr()]) for weight in value]
        if isinstance(value, list | dict):  # each read makes a copy, in which a change would be lost
            setattr(self, name, value)
        return value


@contextmanager
def as_python(model: nn.Module) -> Iterator[nn.Module]:
    """The model with a stand-in for each TorchScript module, for the block. TorchScript functions run as Python too."""
    call_compiled = ScriptFunction.__call__

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        return (interpret if torch.compiler.is_exporting() else call_compiled)(function, *args, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(patch.object(ScriptFunction, "__call__", call))
        stack.enter_context(patch.object(ScriptFunction, "__deepcopy__", lambda function, _: function, create=True))
        for parent in [module for module in model.modules() if not isinstance(module, ScriptModule)]:
            for name, child in _children(parent):
                if isinstance(child, ScriptModule):
                    parent.add_module(name, TorchScriptModule(child))
                    stack.callback(parent.add_module, name, child)
        yield TorchScriptModule(model) if isinstance(model, ScriptModule) else model


def class_name(model: nn.Module) -> str:
    """For a TorchScript module, that of the class it was made from."""
    return str(model.original_name) if isinstance(model, ScriptModule) else type(model).__name__


def _children(module: nn.Module) -> list[tuple[str, Any]]:
    """Unlike `named_children`, this lists a module under each name that it has."""
    return [(name, child) for name, child in module.named_modules(remove_duplicate=False) if name and "." not in name]
