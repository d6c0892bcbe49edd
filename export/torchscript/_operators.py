"""TorchScript's operators: those on tensors are ATen's, and those on numbers and lists are Python's."""

import functools
import inspect
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from blockwave.errors import InputError
from blockwave.torch_internals import parameters_of, schema_types, tree_leaves

# TorchScript numbers them in this order.
_DTYPES = (
    torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16, torch.float32, torch.float64,
    torch.complex32, torch.complex64, torch.complex128, torch.bool, torch.qint8, torch.quint8, torch.qint32,
    torch.bfloat16,
)  # fmt: skip
_FORMATS = (torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d)
_ENUMERATIONS: dict[str, tuple[Any, ...]] = {
    "ScalarType": _DTYPES,
    "Layout": (torch.strided,),
    "MemoryFormat": _FORMATS,
}


class UnsupportedError(Exception):
    """No Python does just what the node does."""


@dataclass(frozen=True, eq=False)
class Truth:
    """`bool()` of a tensor, put off until it is known whether a check is all that wants it."""

    tensor: Tensor

    @classmethod
    def of(cls, value: Any) -> Self:
        return value if isinstance(value, cls) else cls(torch.as_tensor(value).reshape(()).bool())


@dataclass(frozen=True, eq=False)
class _Size:
    """A trace computes sizes in scalar tensors. As numbers, they can stay dynamic."""

    number: Any


def plain(value: Any) -> Any:
    """As the rest of PyTorch knows it."""
    if isinstance(value, Truth):
        return bool(value.tensor)
    if isinstance(value, _Size):
        return torch.scalar_tensor(value.number, dtype=torch.int64)
    if isinstance(value, list | tuple | dict):
        parts = [plain(part) for part in (value.values() if isinstance(value, dict) else value)]
        if isinstance(value, dict):
            return dict(zip(value, parts, strict=True))
        return getattr(value, "_make", type(value))(parts)
    return value


def _number(value: Any) -> Any:
    return value.number if isinstance(value, _Size) else value.item() if isinstance(value, Tensor) else plain(value)


def _appended(items: list[Any], item: Any) -> list[Any]:
    items.append(item)
    return items


def _with_item(container: Any, key: Any, item: Any) -> Any:
    container[key] = item
    return container


def _tensor(data: Any, dtype: int | None = None, device: Any = None, *_: Any) -> Tensor:
    make = torch.as_tensor if isinstance(data, Tensor) else torch.tensor
    return make(data, dtype=None if dtype is None else _DTYPES[dtype], device=device)


def _extreme(of_two: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *numbers: functools.reduce(of_two, numbers if len(numbers) > 1 else numbers[0])


# These take their operands as they are, whatever their types.
_OF_ANYTHING: dict[str, Callable[..., Any]] = {
    "unchecked_cast": lambda value: value,
    "_unwrap_optional": lambda value: value,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__not__": lambda value: Truth(~value.tensor) if isinstance(value, Truth) else torch.sym_not(value),
    "Bool": lambda value: Truth.of(plain(value)) if isinstance(value, Tensor | _Size) else value != 0,
    "NumToTensor": lambda n: (
        _Size(n) if type(n) in (int, torch.SymInt) else torch.scalar_tensor(n, dtype=torch.float64)
    ),
    **dict.fromkeys(["Int", "IntImplicit"], lambda value: torch.sym_int(_number(value))),
    **dict.fromkeys(["Float", "FloatImplicit"], lambda value: torch.sym_float(_number(value))),
    **dict.fromkeys(["ScalarImplicit", "item"], _number),
    "TupleIndex": operator.getitem,
    "format": lambda text, *values: text.format(*("..." if isinstance(v, Tensor) else v for v in values)),
}
# Where the first operand is a list, a dict or a string.
_OF_CONTAINERS: dict[str, Callable[..., Any]] = {
    "__contains__": operator.contains, "__getitem__": operator.getitem, "_set_item": _with_item,
    "add": operator.add, "add_": operator.iadd, "append": _appended, "copy": lambda items: items.copy(),
    "extend": list.extend, "insert": list.insert, "items": lambda d: list(d.items()), "keys": list, "len": len,
    "list": list, "mul": operator.mul, "pop": lambda items, *where: items.pop(*where), "reverse": list.reverse,
    "slice": lambda items, *bounds: items[slice(*bounds)], "values": lambda d: list(d.values()),
}  # fmt: skip
# Where the first operand is a tensor. ATen has no such operators, or they would fix a dynamic size.
_OF_TENSORS: dict[str, Callable[..., Any]] = {
    "size": lambda x, axis=None: list(x.shape) if axis is None else x.shape[axis], "shape": lambda x: list(x.shape),
    "dim": Tensor.dim, "numel": Tensor.numel, "len": lambda x: x.shape[0], "dtype": lambda x: _DTYPES.index(x.dtype),
    "layout": lambda x: 0, "data": Tensor.detach, "cpu": Tensor.cpu, "tolist": lambda x, *_: x.tolist(),
    "is_complex": Tensor.is_complex, "is_floating_point": Tensor.is_floating_point, "as_tensor": _tensor,
    "_convolution": lambda *operands: torch.convolution(*operands[:9]),
    **{name: operator.attrgetter(name) for name in ("device", "is_cpu", "is_cuda", "is_nested", "requires_grad")},
}  # fmt: skip
# Where no operand is a tensor.
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "neg", "abs", "pow")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "ceil": math.ceil, "floor": math.floor,
    "div": operator.truediv, "remainder": operator.mod, "__and__": operator.and_, "__or__": operator.or_,
    "max": _extreme(torch.sym_max), "min": _extreme(torch.sym_min), "sqrt": torch.sym_sqrt,
    "tensor": _tensor, "as_tensor": _tensor, "type": lambda device: device.type,
    "__range_length": lambda start, stop, step: len(range(start, stop, step)),
    "__derive_index": lambda index, start, step: start + index * step,
}  # fmt: skip
# A trace's arithmetic on sizes, by the schema's parameters.
_OF_SIZES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha: a + alpha * b,
    "sub": lambda a, b, alpha: a - alpha * b,
    "rsub": lambda a, b, alpha: b - alpha * a,
    "mul": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "neg": operator.neg,
}


def call_operator(node: Any, operands: list[Any]) -> Any:
    namespace, _, name = node.kind().partition("::")
    if namespace in ("aten", "prim"):
        if name in _OF_ANYTHING:
            return _OF_ANYTHING[name](*operands)
        if name in _OF_CONTAINERS and isinstance(operands[0], list | dict | str):
            return _OF_CONTAINERS[name](*operands)
        if name in _OF_SIZES and (numbers := _as_sizes(operands)):
            return _Size(_OF_SIZES[name](*numbers))
        operands = plain(operands)
        if name in ("add", "add_", "sub", "sub_", "mul", "mul_", "div", "div_") and _is_traced_number(*operands[:2]):
            operands[1] = operands[1].item()
        if name in _OF_TENSORS and operands and isinstance(operands[0], Tensor):
            return _OF_TENSORS[name](*operands)
        if name in _OF_NUMBERS and not any(isinstance(leaf, Tensor) for leaf in tree_leaves(operands)):
            result = _OF_NUMBERS[name](*operands)
            return torch.sym_float(result) if str(node.output().type()) == "float" else result
    return _call_by_schema(node.schema(), plain(operands))


def _as_sizes(operands: list[Any]) -> list[Any] | None:
    """Their numbers, if one is a size and the others are whole."""

    def is_whole(value: Any) -> bool:
        is_constant = type(value) is Tensor and value.ndim == 0 and value.dtype == torch.int64
        return is_constant or type(value) in (int, _Size)

    are_sizes = any(isinstance(value, _Size) for value in operands) and all(map(is_whole, operands))
    return list(map(_number, operands)) if are_sizes else None


def _is_traced_number(first: Any, second: Any) -> bool:
    """A trace stores a Python float as a float64 scalar, which changes no result's dtype here."""
    is_scalar = type(second) is Tensor and second.ndim == 0 and second.dtype == torch.float64
    return (
        is_scalar and isinstance(first, Tensor) and first.ndim > 0 and (first.is_floating_point() or first.is_complex())
    )


def _call_by_schema(schema: str, operands: list[Any]) -> Any:
    spelling = re.match(r"(?!quantized)(\w+)::(\w+)(?:\.(\w+))?\(", schema)
    # An operator gets a copy of a list, so a change to it would be lost.
    if not spelling or re.search(r"(\]|Dict\([^)]*\))\(\w!|\.\.\.", schema):
        raise UnsupportedError
    namespace, name, overload = spelling.groups("default")
    function = getattr(getattr(getattr(torch.ops, namespace), name), overload)
    args, kwargs = [], {}
    for parameter, kind, value in zip(parameters_of(function), schema_types(function), operands, strict=True):
        if kind in _ENUMERATIONS and isinstance(value, int):
            value = _ENUMERATIONS[kind][value]
        if parameter.name == "train" and value is True and "dropout" in name:
            raise InputError("this TorchScript has dropout in training mode; call model.eval() before torch.jit.trace")
        if parameter.kind is inspect.Parameter.KEYWORD_ONLY:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return function(*args, **kwargs)
