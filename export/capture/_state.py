"""Finds a model that carries state from one call to the next in plain attributes, which a file would freeze."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from numbers import Number
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from blockwave.export.capture._captured import user_outputs
from blockwave.trees import refill, same_items

_MODULES_OWN = frozenset(vars(nn.Module()))
_HOOK_TABLES = {name for name in _MODULES_OWN if "_hooks" in name}
_CONTAINERS = (list, dict, deque)
# As in `self.mean = self.mean.type_as(x)`, which does nothing the second time.
_CASTS = (torch.ops.aten.type_as, torch.ops.aten.to)


class Attributes:
    """The plain attributes of a model's modules, and of the objects that they hold, at one moment."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._values: dict[str, list[Any]] = {}
        self._contents: dict[int, tuple[Any, Any]] = {}
        for path, module in model.named_modules():
            self._contents[id(vars(module))] = vars(module), dict(vars(module))
            # A model may add hooks in its first call, and note that in an attribute.
            for hooks in (vars(module)[name] for name in _HOOK_TABLES & vars(module).keys()):
                self._contents[id(hooks)] = hooks, dict(hooks)
            for name in vars(module).keys() - _MODULES_OWN:
                self._values[f"{path}.{name}".lstrip(".")] = list(self._walk(vars(module)[name]))

    def changed_since(self, ignoring_which_tensor: bool = False) -> list[str]:
        """The names of those that are no longer the same."""
        now = Attributes(self._model)._values

        def identity(part: Any) -> Any:
            if isinstance(part, Number | str):
                return part
            return Tensor if ignoring_which_tensor and isinstance(part, Tensor) else id(part)

        def differs(name: str) -> bool:
            return [*map(identity, now.get(name, []))] != [*map(identity, self._values.get(name, []))]

        return sorted(filter(differs, now.keys() | self._values.keys()))

    def tensors(self) -> list[Tensor]:
        return [part for parts in self._values.values() for part in parts if isinstance(part, Tensor)]

    def restore(self) -> None:
        """Touches only what has changed, since a container may refuse a write, as a frozen config does."""
        for container, content in self._contents.values():
            if not same_items(container, content):
                refill(container, content)

    def _walk(self, value: Any, depth: int = 0) -> Iterator[Any]:
        """Goes one level into an object that is no container, since it may hold anything."""
        if isinstance(value, _CONTAINERS):
            if id(value) in self._contents:
                return
            self._contents[id(value)] = value, dict(value) if isinstance(value, dict) else list(value)
        if isinstance(value, (*_CONTAINERS, tuple)):
            for part in value.values() if isinstance(value, dict) else value:
                yield from self._walk(part, depth)
        elif (
            depth == 0
            and hasattr(value, "__dict__")
            and not callable(value)
            and not isinstance(value, Tensor | ModuleType)
        ):
            yield from self._walk(vars(value), depth + 1)
        else:
            yield value


def calls_agree(program: ExportedProgram, inputs_per_call: int, attributes: Attributes) -> bool:
    """Whether a trace of two calls in a row computes the same in each, from that call's own inputs.

    So caching a table, or keeping a result to look at, is not taken for state.
    """
    results = user_outputs(program)
    inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    held = {tensor.data_ptr() for tensor in attributes.tensors()}
    numbering: dict[str, int] = {}

    def expressions(own_inputs: Sequence[fx.Node]) -> dict[fx.Node, int]:
        """Nodes get the same number if they are the same operation on operands of the same numbers."""
        numbers: dict[fx.Node, int] = {}
        for node in program.graph.nodes:
            is_cast = getattr(node.target, "overloadpacket", None) in _CASTS
            if is_cast and node.meta["val"].dtype == node.all_input_nodes[0].meta["val"].dtype:
                numbers[node] = numbers[node.all_input_nodes[0]]
                continue
            if node in own_inputs:
                text = f"input {own_inputs.index(node)}"
            elif is_cast:
                text = f"#{numbers[node.all_input_nodes[0]]} as {node.meta['val'].dtype}"
            elif node.op == "call_function":
                text = repr((node.target, fx.node.map_arg((node.args, node.kwargs), lambda n: f"#{numbers[n]}")))
            else:
                text = _identity(node, program, held)
            numbers[node] = numbering.setdefault(text, len(numbering))
        return numbers

    first, second = expressions(inputs[:inputs_per_call]), expressions(inputs[inputs_per_call:])
    half = len(results) // 2
    return [first[node] for node in results[:half]] == [second[node] for node in results[half:]]


def _identity(node: fx.Node, program: ExportedProgram, held: Collection[int]) -> str:
    """A tensor that `forward` writes out is a new constant in each call, and so is the branch of a torch.cond."""
    if node.op == "get_attr":
        return str(getattr(program.graph_module, str(node.target)).code)
    name = program.graph_signature.inputs_to_lifted_tensor_constants.get(node.name, "")
    constant = program.constants.get(name)
    if isinstance(constant, Tensor) and constant.data_ptr() not in held:
        return repr((constant.dtype, constant.tolist()))
    return node.name


def limits_norms(new_value: fx.Node) -> bool:
    """Whether a weight is changed, and read, only by an `Embedding` with `max_norm`. That leaves no state."""
    aten = torch.ops.aten
    if new_value.target is not aten.embedding_renorm.default:
        return False
    weight, indices = new_value.all_input_nodes
    while weight.target is aten.detach.default and len(weight.users) == 1:
        (weight,) = weight.all_input_nodes
    readers = [user for user in new_value.users if user.op != "output"]
    looks_up_those_rows = all(user.target is aten.embedding.default and user.args[1] is indices for user in readers)
    return weight.op == "placeholder" and len(weight.users) == 1 and looks_up_those_rows
