"""Runs a TorchScript graph node by node: its control flow as Python's, and its operators as PyTorch's."""

import copy
import functools
import re
from collections import namedtuple
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from blockwave.errors import InputError
from blockwave.export.diagnosis import model_line
from blockwave.export.torchscript._operators import Truth, UnsupportedError, call_operator, plain
from blockwave.torch_internals import TRACEABLE_ASSERT

REMEDY = "export the Python module that it was made from"
_REPORTS = ("prim::Constant", "prim::Print", "aten::format", "aten::warn")


def interpret(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Call a TorchScript function, or a method with its module first."""
    graph, values = function.inlined_graph, list(args)
    for parameter in function.schema.arguments[len(args) :]:
        if parameter.name not in kwargs and not parameter.has_default_value():
            raise InputError(f"the TorchScript function {function.name} is given no '{parameter.name}'")
        values.append(kwargs.pop(parameter.name, parameter.default_value))
    if kwargs or len(values) != len(function.schema.arguments):
        raise InputError(f"the arguments do not fit the TorchScript function {function.schema}")
    kinds = [str(parameter.type) for parameter in function.schema.arguments]
    values = [float(v) if type(v) is int and kind == "float" else v for v, kind in zip(values, kinds, strict=True)]
    (result,) = _Interpreter().run(graph, values)
    return plain(result)


class _Interpreter:
    def __init__(self) -> None:
        self._values: dict[int, Any] = {}

    def run(self, block: Any, arguments: Sequence[Any] = ()) -> list[Any]:
        self._values |= {input.unique(): value for input, value in zip(block.inputs(), arguments, strict=True)}
        for node in block.nodes():
            operands, outputs = [self._values[input.unique()] for input in node.inputs()], list(node.outputs())
            if node.kind() == "prim::Constant":
                results = [_constant(node.output())]
            elif node.kind() in ("prim::If", "prim::Loop"):
                results = _at_line_of(node)(self._branch if node.kind() == "prim::If" else self._loop, node, operands)
            else:
                results = _at_line_of(node)(_results, node, operands)
            self._values |= {output.unique(): value for output, value in zip(outputs, results, strict=True)}
        return [self._values[output.unique()] for output in block.outputs()]

    def _branch(self, node: Any, operands: list[Any]) -> list[Any]:
        (condition,), (then, otherwise) = operands, node.blocks()
        if isinstance(condition, Truth | torch.SymBool) and _raises(then) != _raises(otherwise):
            truth = condition.tensor if isinstance(condition, Truth) else condition
            failure = "the example fails this check"
            TRACEABLE_ASSERT(
                truth if _raises(otherwise) else ~truth if isinstance(truth, Tensor) else torch.sym_not(truth), failure
            )
            return self.run(then if _raises(otherwise) else otherwise)
        if isinstance(condition, Truth) and _only_joins_conditions(node):
            ways = [Truth.of(self.run(block)[0]).tensor for block in (then, otherwise)]
            return [Truth((condition.tensor & ways[0]) | (~condition.tensor & ways[1]))]
        if isinstance(condition, Truth) and _only_reports(node):
            TRACEABLE_ASSERT(condition.tensor | ~condition.tensor, "")  # for the note
            return []
        return self.run(then if plain(condition) else otherwise)

    def _loop(self, node: Any, operands: list[Any]) -> list[Any]:
        (most, goes_on, *carried), (body,) = operands, node.blocks()
        for index in range(most):
            if not plain(goes_on):
                break
            goes_on, *carried = self.run(body, [index, *carried])
        return carried


def _results(node: Any, operands: list[Any]) -> Sequence[Any]:
    match node.kind():
        case "prim::GetAttr":
            return [getattr(operands[0], node.s("name"))]
        case "prim::SetAttr":
            setattr(operands[0], node.s("name"), plain(operands[1]))
            return []
        case "prim::CallMethod":
            return [getattr(operands[0], node.s("name"))(*plain(operands[1:]))]
        case "prim::ListConstruct":
            return [operands]
        case "prim::TupleConstruct":
            return [_tuple(node, operands)]
        case "prim::DictConstruct":
            return [dict(zip(operands[::2], operands[1::2], strict=True))]
        case "prim::ListUnpack" | "prim::TupleUnpack":
            if len(operands[0]) != node.outputsSize():
                raise InputError(f"{len(operands[0])} values cannot be unpacked into {node.outputsSize()}")
            return list(operands[0])
        case "prim::ConstantChunk":
            return list(plain(operands[0]).chunk(node.i("chunks"), node.i("dim")))
        case "prim::Uninitialized":
            return [None]
        case "prim::RaiseException":
            raise InputError(operands[0] or "the example fails this check")
        case "prim::Print" | "aten::warn":
            return []
        case "aten::is_autocast_enabled" if "autocast is enabled" in node.sourceRange():
            return [True]  # attention layers then leave their fused kernels, which ONNX lacks
        case "prim::CreateObject":
            return [SimpleNamespace()]
        case "prim::Enter" | "prim::Exit" if str(next(node.inputs()).type()).endswith(".no_grad"):
            return [None] * node.outputsSize()
    try:
        result = call_operator(node, operands)
    except UnsupportedError:
        raise InputError(f"TorchScript's {node.kind()} does not export; {REMEDY}") from None
    return [result] if node.outputsSize() == 1 else result if node.outputsSize() else []


def _constant(output: Any) -> Any:
    """Inlining leaves the functions behind, unused. A list may be changed, so each use gets its own."""
    value = None if output.type().kind() == "FunctionType" else output.toIValue()
    return copy.copy(value) if isinstance(value, list | dict) else value


def _tuple(node: Any, values: list[Any]) -> tuple[Any, ...]:
    """The fields of a named tuple give the outputs their names."""
    fields = re.findall(r"(\w+) : ", str(node).partition(" : NamedTuple(")[2].partition(" = prim::")[0])
    return (
        namedtuple("Result", fields, rename=True)(*values) if fields and len(fields) == len(values) else tuple(values)
    )


def _raises(block: Any) -> bool:
    return any(node.kind() == "prim::RaiseException" for node in block.nodes())


def _only_reports(branch: Any) -> bool:
    return not branch.outputsSize() and all(n.kind() in _REPORTS for block in branch.blocks() for n in block.nodes())


def _only_joins_conditions(branch: Any) -> bool:
    """As `and` and `or` do."""

    def has_effect(node: Any) -> bool:
        inner = [inner for block in node.blocks() for inner in block.nodes()]
        is_effect = node.kind() in ("prim::RaiseException", "prim::SetAttr", "prim::CallMethod") or "!" in node.schema()
        return is_effect or any(map(has_effect, inner))

    return [str(output.type()) for output in branch.outputs()] == ["bool"] and not has_effect(branch)


def _at_line_of(node: Any) -> Callable[..., Any]:
    """A scripted node gives its source, and a traced one the whole stack, innermost first."""
    found = re.findall(r'File "(.+)", line (\d+)|^(.+)\((\d+)\): ', node.sourceRange(), re.MULTILINE)
    places = [(file or traced_file, int(line or traced_line)) for file, line, traced_file, traced_line in found]
    return _caller_at(*next((place for place in places if model_line([place])), ("<TorchScript>", 1)))


@functools.lru_cache(maxsize=1024)
def _caller_at(file: str, line: int) -> Callable[..., Any]:
    """A function whose frame is at that line, so that errors, notes and conditions name it as they do Python's."""
    code = (lambda function, *args: function(*args)).__code__
    return FunctionType(code.replace(co_filename=file, co_firstlineno=line, co_name="forward"), {"__name__": file})
