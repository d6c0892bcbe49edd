"""Compiles a module's functions again, so that their calls of `int`, `len`, `math.log2` and the like take sizes.

Replacing `int` itself would change `type(x) is int` for every thread. Here only calls change, and they do as before for
anything but a symbolic size.
"""

import ast

from blockwave.export.capture.size_code._numbers import REPLACED_NAMES, size_aware
from blockwave.export.recompiling import Rewrite

# A syntax tree cannot hold a function, so this constant stands for `size_aware` until the code is compiled.
_STAND_IN = "<size_aware>"


class _CallRewriter(ast.NodeTransformer):
    def visit_Call(self, call: ast.Call) -> ast.Call:
        self.generic_visit(call)
        if getattr(call.func, "id", getattr(call.func, "attr", None)) in REPLACED_NAMES:
            lookup = ast.Call(ast.Attribute(ast.Constant(_STAND_IN), "__call__", ast.Load()), [call.func], [])
            call.func = ast.fix_missing_locations(ast.copy_location(lookup, call.func))
        return call


SIZE_AWARE_CALLS = Rewrite(_CallRewriter().visit, {_STAND_IN: size_aware}, order=1)
