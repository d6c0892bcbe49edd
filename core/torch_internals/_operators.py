"""Private operators, and what an operator's schema says."""

import inspect
import keyword
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

_aten = torch.ops.aten

# Operations that appear in captured graphs.
ANTIALIASED_BICUBIC = _aten._upsample_bicubic2d_aa
ANTIALIASED_BILINEAR = _aten._upsample_bilinear2d_aa
ASSERT_SCALAR = _aten._assert_scalar.default
ASSERT_TENSOR_METADATA = _aten._assert_tensor_metadata.default
CAST = _aten._to_copy
LAZY_CONJUGATE = _aten._conj
LAZY_NEGATION = _aten._neg_view
PHYSICAL_CONJUGATE = _aten._conj_physical
UNSAFE_VIEW = _aten._unsafe_view
WITH_EFFECTS = torch.ops.higher_order.with_effects

# `assert`, as a function.
TRACEABLE_ASSERT: Callable[[Any, str], None] = torch._assert


def named_arguments(node: fx.Node) -> dict[str, Any]:
    """A call's arguments by their names in its schema, with the defaults. Empty if it calls no operator."""
    parameters = getattr(getattr(node.target, "_schema", None), "arguments", ())
    defaults = {p.name: p.default_value for p in parameters if p.has_default_value()}
    return defaults | dict(zip((p.name for p in parameters), node.args, strict=False)) | dict(node.kwargs)


def schema_types(operator: Any) -> list[str]:
    """Each parameter's type, such as "ScalarType", whether or not it is optional."""
    return [str(p.real_type).removeprefix("Optional[").removesuffix("]") for p in operator._schema.arguments]


def written_operands(node: fx.Node) -> list[fx.Node]:
    """Those that a call changes in place."""
    parameters, given = getattr(getattr(node.target, "_schema", None), "arguments", ()), named_arguments(node)
    written = [given.get(p.name) for p in parameters if p.alias_info and p.alias_info.is_write]
    return [leaf for leaf in tree_leaves(written) if isinstance(leaf, fx.Node)]


def parameters_of(operator: Any) -> list[inspect.Parameter]:
    """Those of an operator's schema, in order. Empty for anything that is no operator. `from` becomes `from_`."""
    return [
        inspect.Parameter(
            parameter.name + "_" * keyword.iskeyword(parameter.name),
            inspect.Parameter.KEYWORD_ONLY if parameter.kwarg_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=parameter.default_value if parameter.has_default_value() else inspect.Parameter.empty,
        )
        for parameter in getattr(getattr(operator, "_schema", None), "arguments", ())
    ]
