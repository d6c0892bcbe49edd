"""Compiles a module's functions again, so that their calls of `int`, `len`, `math.log2` and the like take sizes.

Replacing `int` itself would change `type(x) is int` for every thread. Here only calls change, and they do as before for
anything but a symbolic size.
"""

import ast
import copy
import gc
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from blockwave.export.capture.size_code._numbers import REPLACED_NAMES, size_aware

# A syntax tree cannot hold a function, so this constant stands for `size_aware` until the code is compiled.
_STAND_IN = "<size_aware>"


class _CallRewriter(ast.NodeTransformer):
    def visit_Call(self, call: ast.Call) -> ast.Call:
        self.generic_visit(call)
        if getattr(call.func, "id", getattr(call.func, "attr", None)) in REPLACED_NAMES:
            lookup = ast.Call(ast.Attribute(ast.Constant(_STAND_IN), "__call__", ast.Load()), [call.func], [])
            call.func = ast.fix_missing_locations(ast.copy_location(lookup, call.func))
        return call


def recompiled_functions(file: str, namespace: dict[str, Any]) -> dict[FunctionType, CodeType]:
    """New code for the functions of a module. Any whose source is missing, or has changed since, is left out."""
    functions = [found for found in gc.get_referrers(namespace) if isinstance(found, FunctionType)]
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them already
            codes = _recompiled(file, "".join(linecache.getlines(file, namespace)))
    except SyntaxError:
        return {}
    return {function: codes[function.__code__] for function in functions if function.__code__ in codes}


def _recompiled(file: str, source: str) -> dict[CodeType, CodeType]:
    whole, codes = ast.parse(source), {}
    # A notebook compiles each statement by itself, which gives slightly other code.
    for tree in (whole, *(ast.Module([statement], []) for statement in whole.body)):
        before = compile(tree, file, "exec", dont_inherit=True)
        after = compile(_CallRewriter().visit(copy.deepcopy(tree)), file, "exec", dont_inherit=True)
        codes |= dict(zip(_nested(before), _nested(_completed(after)), strict=True))
    return {before: after for before, after in codes.items() if before != after}


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _completed(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(map(_completed, constant.co_consts)))
    return size_aware if isinstance(constant, str) and constant == _STAND_IN else constant
