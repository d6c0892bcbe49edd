"""Turns the files and flags on a command line into a call of a PyTorch model. Importing this imports torch."""

import inspect
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import Dim

from blockwave.cli.console import note
from blockwave.cli.inputs._feeds import assign_to_names
from blockwave.cli.inputs._files import InputFile
from blockwave.cli.options import DynamicAxis
from blockwave.errors import InputError
from blockwave.export.capture import cast_tensor
from blockwave.export.diagnosis import running_user_code
from blockwave.export.naming import input_names
from blockwave.signature import describe_shape
from blockwave.torch_calls import Arguments, ModelCall, evaluating, forward_signature, to_tensor, weights_of
from blockwave.torch_internals import ConvBase
from blockwave.trees import map_leaves

_Readings = Sequence[tuple[np.ndarray, str | None]]
# All those of three recordings.
_MOST_COMBINATIONS = 512


def example_arguments(model: nn.Module, given: Sequence[InputFile]) -> tuple[Any, ...]:
    """The first reading of the files that the model runs on, and that has the batch axis if any does."""
    layout = _layout(model, given)
    dtype = next((weight.dtype for weight in weights_of(model) if weight.is_floating_point()), torch.float32)
    failures, unbatched = [], []
    for readings in _attempts(given):
        arguments = _fill(layout, [array for array, _ in readings], dtype)
        shapes = ", ".join(describe_shape(array.shape) for array, _ in readings)
        try:
            with running_user_code(f"the model fails on {shapes}"):
                batched = _runs_batched(model, arguments)
        except InputError as error:
            failures.append(error)
            continue
        if batched:
            return _with_notes(arguments, readings)
        unbatched.append((arguments, readings))
    if unbatched:
        return _with_notes(*unbatched[0])
    raise InputError(str(failures[0]) + "".join(one.hint() for one in given)) from failures[0]


def _attempts(given: Sequence[InputFile]) -> Iterator[_Readings]:
    """Arrays and images go through their readings in step. Each recording may need other axes than the next."""
    all_readings = [one.readings() for one in given]
    steps = [len(choices) for one, choices in zip(given, all_readings, strict=True) if not one.recording]
    for step in range(max(steps, default=1)):
        open_choices = [
            choices if one.recording else [choices[min(step, len(choices) - 1)]]
            for one, choices in zip(given, all_readings, strict=True)
        ]
        yield from itertools.islice(itertools.product(*open_choices), _MOST_COMBINATIONS)


def _with_notes(arguments: tuple[Any, ...], readings: _Readings) -> tuple[Any, ...]:
    for remark in filter(None, (remark for _, remark in readings)):
        note(remark)
    return arguments


class _Slot:
    def __init__(self, index: int) -> None:
        self.index = index


def _layout(model: nn.Module, given: Sequence[InputFile]) -> Arguments:
    """The arguments of `forward`, with a slot where each file goes."""
    slots = {id(one): _Slot(index) for index, one in enumerate(given)}
    parameters = forward_signature(model).parameters.values()
    by_keyword = _by_keyword(parameters, given)
    others = [one for one in given if not any(one is taken for taken in by_keyword.values())]
    keywords = {name: slots[id(one)] for name, one in by_keyword.items()}
    positional = _by_position(parameters, others, slots)
    # After a gap, arguments go by keyword too, so that the model's own defaults and decorators apply.
    if not any(parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL) for parameter in parameters):
        pairs = list(zip(parameters, positional, strict=False))
        count = len(list(itertools.takewhile(lambda pair: pair[1] is not pair[0].default, pairs)))
        later = {parameter.name: value for parameter, value in pairs[count:] if value is not parameter.default}
        return Arguments(positional[:count], later | keywords)
    return Arguments(positional, keywords)


def _by_keyword(parameters: Collection[inspect.Parameter], given: Sequence[InputFile]) -> dict[str, InputFile]:
    """The files for keyword-only parameters and for `**kwargs`. A needed one with no name takes one of the last."""
    named = {one.name: one for one in given if one.name is not None}
    keyword_only = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    unfilled = sum(p.default is p.empty and p.name not in named for p in positional)
    unnamed = [one for one in given if one.name is None]
    needed = [p.name for p in keyword_only if p.default is p.empty and p.name not in named]
    if missing := needed[len(unnamed[unfilled:]) :]:
        raise InputError(f"no --input is given for {', '.join(missing)}")
    files = named | dict(zip(reversed(needed), reversed(unnamed), strict=False))
    found = {p.name: files[p.name] for p in keyword_only if p.name in files}
    # A lone array of a .npz file is the first argument, whatever it is called there.
    is_lone_array = len(given) == 1 and given[0].source.suffix.lower() == ".npz" and bool(positional)
    # If a needed parameter has no file, those with names of their own are the entries of its dict.
    if any(p.kind is p.VAR_KEYWORD for p in parameters) and len(unnamed) >= unfilled and not is_lone_array:
        if unnamed[len(needed) :] and not positional and not any(p.kind is p.VAR_POSITIONAL for p in parameters):
            raise InputError("forward takes its arguments only by keyword, so give each as --input NAME=FILE")
        found |= {name: one for name, one in named.items() if name not in [p.name for p in parameters]}
    return found


def _by_position(
    parameters: Collection[inspect.Parameter], given: Sequence[InputFile], slots: Mapping[int, _Slot]
) -> tuple[Any, ...]:
    """With defaults in the gaps."""
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names = [parameter.name for parameter in positional]
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        named = {one.name: one for one in given if one.name in names}
        others = [one for one in given if one.name not in names]
        ordered = [
            named[name] if name in named else others.pop(0) for name in names[: len(given)] if name in named or others
        ]
        if not named.keys() <= {one.name for one in ordered}:
            raise InputError(f"no --input is given for some of {', '.join(names)}")
        return tuple(slots[id(one)] for one in ordered + others)
    if names and len(given) > 1 and sum(p.default is p.empty for p in positional) == 1:
        # More files than parameters, or names of their own: the one argument is a container.
        if all(one.name is not None and one.name not in names for one in given):
            return ({str(one.name).removeprefix(f"{names[0]}_"): slots[id(one)] for one in given},)
        if len(names) == 1:
            return ([slots[id(one)] for one in given],)
    assigned = assign_to_names(given, names)
    if missing := [p.name for p in positional if p.name not in assigned and p.default is p.empty]:
        raise InputError(f"no --input is given for {', '.join(missing)}")
    return tuple(slots[id(assigned[p.name])] if p.name in assigned else p.default for p in positional)


def _fill(layout: Arguments, arrays: Sequence[np.ndarray], dtype: torch.dtype) -> tuple[Any, ...]:
    tensors = [cast_tensor(to_tensor(array), dtype) for array in arrays]
    parts = tuple(layout), layout.keywords
    return Arguments(*map_leaves(lambda leaf: tensors[leaf.index] if isinstance(leaf, _Slot) else leaf, parts))


def _runs_batched(model: nn.Module, arguments: tuple[Any, ...]) -> bool:
    """PyTorch's convolutions also take an input with no batch axis, which few deployments want."""
    batched = []
    hooks = [
        conv.register_forward_pre_hook(lambda conv, args: batched.append(not args or args[0].ndim == conv.weight.ndim))
        for conv in model.modules()
        if isinstance(conv, ConvBase)
    ]
    call = ModelCall(arguments)
    try:
        with evaluating(model), torch.no_grad():
            call.run(model, [tensor.clone() for tensor in call.tensors])
    finally:
        for hook in hooks:
            hook.remove()
    return all(batched[:1])


def dynamic_shapes(model: nn.Module, arguments: tuple[Any, ...], axes: Sequence[DynamicAxis]) -> Any:
    """An axis with no input named applies to every input that has it."""
    call = ModelCall(arguments)
    ranks = dict(zip(input_names(model, call), (tensor.ndim for tensor in call.tensors), strict=True))
    specs: dict[str, dict[int, Any]] = {name: {} for name in ranks}
    for wanted in sorted(axes, key=lambda wanted: wanted.input is not None):
        names = [name for name, rank in ranks.items() if wanted.input in (None, name) and -rank <= wanted.axis < rank]
        if not names:
            inputs = ", ".join(f"{name} has {rank} axes" for name, rank in ranks.items())
            raise InputError(f"--dynamic names axis {wanted.axis} of {wanted.input or 'every input'}, but {inputs}")
        if (wanted.minimum or 0) > (wanted.maximum or float("inf")) or wanted.maximum == 0:
            raise InputError(f"--dynamic gives axis {wanted.axis} no sizes at all")
        for name in names:
            specs[name][wanted.axis % ranks[name]] = Dim.DYNAMIC(min=wanted.minimum, max=wanted.maximum)
    remaining = iter(specs.values())
    every_argument = tuple(call.by_key.values())
    return map_leaves(lambda leaf: next(remaining) if isinstance(leaf, torch.Tensor) else None, every_argument)
