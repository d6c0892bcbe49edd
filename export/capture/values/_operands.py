"""What can be told of the operands in a function's bytecode, without running any of its code."""

import inspect
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType
from typing import Any

UNKNOWN: Any = object()

# By name, since the tensor, array or logger whose method one is may not exist yet. None changes its arguments.
_COMPUTE = """
abs absolute all allclose amax amin any argmax argmin array array_equal asarray bool ceil clone count_nonzero cpu
detach diff dim double enumerate eq equal fabs flatten float floor format ge gt int isclose isfinite isinf isinstance
isnan item join le len list logical_and logical_not logical_or long lt max mean median min ne nonzero norm numel numpy
ones_like range repr round set size sorted sqrt std str sum tensor tolist tuple type unique var zeros_like zip
"""
_REPORT = "critical debug error exception getLogger info log print warn warn_once warning warning_once"
_ASSERT = "_assert assert_allclose assert_almost_equal assert_array_equal assert_array_less assert_close assert_equal"
_HARMLESS = {*_COMPUTE.split(), *_ASSERT.split(), *_REPORT.split()}
_LIBRARIES = ("torch", "numpy", "logging", "warnings", "_py_warnings", "loguru", "blockwave")


@dataclass(frozen=True)
class Operand:
    """`affected` is whether the value that was read may have changed it. `name` is the one it was looked up by."""

    value: Any = field(default=UNKNOWN, compare=False)
    name: str = ""
    affected: bool = False
    identity: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "identity", id(self.value.__func__ if self.is_method else self.value))

    @classmethod
    def of(cls, value: Any) -> "Operand":
        """A function in a variable goes by its own name."""
        is_function = inspect.isroutine(value) or type(value).__name__ == "ufunc"
        return cls(value, getattr(value, "__name__", "") if is_function else "")

    @property
    def is_method(self) -> bool:
        return type(self.value) is MethodType

    def attribute(self, name: str) -> "Operand":
        if name == "__call__" and isinstance(self.value, FunctionType):
            return self
        found = UNKNOWN if self.value is UNKNOWN else inspect.getattr_static(self.value, name, UNKNOWN)
        if isinstance(found, staticmethod):
            found = found.__func__
        elif isinstance(found, FunctionType) and not isinstance(self.value, type | ModuleType):
            is_own = name in getattr(self.value, "__dict__", ())
            found = found if is_own else MethodType(found, self.value)
        return Operand(found, name, self.affected)

    def truth(self) -> bool | None:
        return bool(self.value) if type(self.value) in (bool, int, str, type(None)) else None

    def users_function(self) -> FunctionType | None:
        """The function, if it is Python code whose effect its name does not tell."""
        function = self.value.__func__ if self.is_method else self.value
        if type(function) is not FunctionType or str(function.__module__).partition(".")[0] in _LIBRARIES:
            return None
        is_of_logger = self.is_method and "Logger" in type(self.value.__self__).__name__
        return None if is_of_logger else function

    def is_harmless_function(self) -> bool:
        return self.name in _HARMLESS

    def is_exit(self) -> bool:
        return self.name in ("exit", "quit")


# What Python puts beside a function on the stack, to call it.
FILLER = Operand(name="<filler>")
