"""Calls a rule so that none of an operation's arguments can be lost on the way."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from blockwave.errors import InputError
from blockwave.torch_internals import parameters_of

# These say how a tensor is stored, and change no value.
_WITHOUT_EFFECT = ("device", "layout", "memory_format", "non_blocking", "pin_memory")


def apply_rule(rule: Callable[..., Any], op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A rule gets the arguments that `op` requires by position, and its options by their names in PyTorch's schema.

    A rule may lack an option. It is an `InputError` if the call then sets it to anything but its default.
    """
    parameters = parameters_of(op)
    if not parameters:
        return rule(*args, **kwargs)
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | dict(kwargs)
    signature = inspect.signature(rule)
    passes_options_on = any(own.kind is own.VAR_KEYWORD for own in signature.parameters.values())

    operands, options = {}, {}
    for parameter in (parameter for parameter in parameters if parameter.name in given):
        name, value = parameter.name, given[parameter.name]
        if parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY:
            operands[name] = value
        elif passes_options_on or name in signature.parameters:
            options[name] = value
        elif name not in _WITHOUT_EFFECT and value is not None and value != parameter.default:
            raise InputError(f"it does not export with {name}={value!r}")
    try:
        signature.bind(*operands.values(), **options)
    except TypeError:
        raise InputError(f"it does not export with the arguments {', '.join(operands)}") from None
    return rule(*operands.values(), **options)
