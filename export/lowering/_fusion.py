"""Which operations join a deferred node, and which start one. Each function gives None to leave an operation alone.

A value stays deferred only while one operation reads it, so nothing here can change what another reader sees.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.export.capture import POWER_OP, ROTATE_OP, TRANSFORM_OP, axis_order, dtype_of, operation_of, value_users
from blockwave.export.lowering._complex_rules import complex_rule_for
from blockwave.export.lowering._deferred import Deferred, DeferredAbs
from blockwave.export.lowering._deferred_dft import DeferredDft, DeferredProduct
from blockwave.export.lowering._pairs import ComplexValue, Conjugate, Interleaved, Pair
from blockwave.export.lowering._rotations import Rotated, Rotation
from blockwave.export.lowering._rule_calls import apply_rule
from blockwave.export.lowering._rules import RULES
from blockwave.export.shapes import proven_range, replaying, slice_range
from blockwave.ops import Form
from blockwave.torch_internals import (
    LAZY_CONJUGATE,
    PHYSICAL_CONJUGATE,
    UNSAFE_VIEW,
    size_formula,
    statically_known_true,
)

aten = torch.ops.aten
_RESHAPES = (aten.view, aten.reshape, UNSAFE_VIEW)
_ONE_AXIS_VIEWS = (aten.select.int, aten.squeeze.dim, aten.unsqueeze.default)
_COPIES = (aten.alias, aten.clone, aten.detach)
_MOVES = (
    *(*_RESHAPES, *_COPIES, aten.flip, aten.permute, aten.roll, aten.select, aten.slice),
    *(aten.squeeze, aten.t, aten.transpose, aten.unsqueeze, ROTATE_OP.overloadpacket),
)
_FORM_CHANGES: dict[tuple[Any, Form], Form] = {
    (aten.abs.default, Form.SPLIT): Form.MAGNITUDE,
    (POWER_OP, Form.SPLIT): Form.POWER,
    (aten.real.default, Form.SPLIT): Form.REAL,
    (aten.view_as_real.default, Form.SPLIT): Form.INTERLEAVED,
    (aten.view_as_complex.default, Form.INTERLEAVED): Form.SPLIT,
    (aten.square.default, Form.MAGNITUDE): Form.POWER,
    (aten.sqrt.default, Form.POWER): Form.MAGNITUDE,
}
_POWERS = {
    (Form.MAGNITUDE, 1): Form.MAGNITUDE,
    (Form.MAGNITUDE, 2): Form.POWER,
    (Form.POWER, 0.5): Form.MAGNITUDE,
    (Form.POWER, 1): Form.POWER,
}


def joined(node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Deferred | None:
    """For a node with a deferred operand."""
    if not _may_fuse(node):
        return None
    if operation_of(node) is aten.mul and not kwargs:
        return _multiplied(*args) or _multiplied(*reversed(args))
    value = args[0]
    if not isinstance(value, Deferred) or any(isinstance(other, Deferred) for other in args[1:]):
        return None
    if operation_of(node) in _MOVES:
        return _moved(node, value, args[1:], kwargs)
    if kwargs:
        return None
    if node.target is TRANSFORM_OP and isinstance(value, DeferredProduct) and not value.moves:
        axes, lengths, inverse, half, power = args[1:]
        return value.transformed_back(axes, lengths, bool(half), power) if inverse and half != "output" else None
    if operation_of(node) is aten.div and _is_number(args[1]) and args[1] != 0:
        return _scaled(value, 1 / args[1])
    if node.target is aten.neg.default:
        return _scaled(value, -1)
    is_power = node.target is aten.pow.Tensor_Scalar and _is_number(args[1])
    form = _POWERS.get((value.form, args[1])) if is_power else _FORM_CHANGES.get((node.target, value.form))
    return None if form is None or (form == Form.INTERLEAVED and value.moves) else value.in_form(form)


def started(node: fx.Node, args: Sequence[Any]) -> Any:
    """For a node whose operands have all been written."""
    if not _may_fuse(node):
        return None
    value = args[0]
    if node.target in (aten.abs.default, POWER_OP) and _has_both_parts(value):
        return DeferredAbs(value, form=Form.POWER if node.target is POWER_OP else Form.MAGNITUDE)
    if node.target is aten.mul.Tensor:
        first, second = args if _has_both_parts(value) and not isinstance(value, Conjugate) else reversed(args)
        return DeferredProduct(first, second) if _has_both_parts(first) and _is_factor(second) else None
    if operation_of(node) in (LAZY_CONJUGATE, PHYSICAL_CONJUGATE, aten.conj_physical) and _has_both_parts(value):
        return Conjugate(value)
    if (rotations := _rotations_of(node, args[1:])) and _feeds_transforms(node):
        return Rotated(Rotated.of(value).source, Rotated.of(value).rotations + rotations)
    if node.target is aten.view_as_complex.default:
        return _as_complex(value)
    return _view_of_pairs(node, value, args[1:]) if isinstance(value, Interleaved) else None


def _may_fuse(node: fx.Node) -> bool:
    """A view as another dtype is no move: it turns complex values into real ones, or the reverse."""
    is_single = dtype_of(node) in (torch.float32, torch.complex64)
    return is_single and bool(node.args) and node.target is not aten.view.dtype


def _view_of_pairs(node: fx.Node, value: Interleaved, options: Sequence[Any]) -> Any:
    """Parting the pairs would take a copy that a transform does not need."""
    view: Any = node.target
    if operation_of(node) in _RESHAPES:
        return Interleaved(value.tensor.reshape(*options[0], 2))
    if view in (*_ONE_AXIS_VIEWS, aten.slice.Tensor) and options and value.shape:
        axis = options[0] % max(len(value.shape), node.meta["val"].ndim)
        return Interleaved(RULES.get(view, view)(value.tensor, axis, *options[1:]))
    return value.tensor if view is aten.view_as_real.default else None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _has_both_parts(value: object) -> bool:
    if isinstance(value, Pair):
        return isinstance(value.re, Tensor) and isinstance(value.im, Tensor)
    return isinstance(value, Interleaved | Conjugate)


def _is_factor(value: object) -> bool:
    is_real = isinstance(value, Pair) and value.im is None and isinstance(value.re, Tensor)
    return is_real or isinstance(value, Tensor) or _has_both_parts(value)


def _scaled(value: Deferred, factor: float) -> Deferred | None:
    if value.form in (Form.MAGNITUDE, Form.POWER) and not factor > 0:
        return None
    return value.scaled(factor**0.5 if value.form == Form.POWER else factor)


def _multiplied(value: Any, factor: Any) -> Deferred | None:
    if not isinstance(value, Deferred):
        return None
    if factor is value:
        return value.in_form(Form.POWER) if value.form == Form.MAGNITUDE else None
    if _is_number(factor):
        return _scaled(value, factor)
    if not _is_spectrum(value):
        return None
    # Of two transforms, only one whose shape the product has can be filtered.
    if _is_spectrum(factor) and not _is_same_shape(value.shape, torch.broadcast_shapes(value.shape, factor.shape)):
        return None
    if isinstance(factor, Deferred):
        return DeferredProduct(value, factor.written())
    return DeferredProduct(value, factor) if _is_factor(factor) else None


def _is_spectrum(value: object) -> bool:
    return isinstance(value, DeferredDft) and value.form == Form.SPLIT and not value.moves


def _is_same_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    return len(first) == len(second) and all(statically_known_true(a == b) for a, b in zip(first, second, strict=True))


def _moved(node: fx.Node, value: Deferred, options: Sequence[Any], kwargs: dict[str, Any]) -> Deferred | None:
    if not value.moves:
        if operation_of(node) in _COPIES:
            return value
        if not kwargs and (result := _moved_by_operator(node, value, options)):
            return result
    if value.form == Form.INTERLEAVED:
        return None

    def move(written: Any) -> Any:
        op: Any = node.target
        complex_rule = complex_rule_for(op) if isinstance(written, ComplexValue) else None
        with replaying(node):
            rule = functools.partial(complex_rule, op) if complex_rule else RULES.get(op)
            return apply_rule(rule, op, (written, *options), kwargs) if rule else op(written, *options, **kwargs)

    return replace(value, moves=(*value.moves, move))


def _moved_by_operator(node: fx.Node, value: Deferred, options: Sequence[Any]) -> Deferred | None:
    """The last axis of an interleaved result must stay as it is."""
    # As formulas, because these sizes belong to the capture's trace, and not to the one that is running.
    before, after = ([*map(size_formula, part.meta["val"].shape)] for part in (node.all_input_nodes[0], node))
    axes = len(value.shape)
    if node.target is aten.slice.Tensor:
        given: Any = (*options, *(0, None, None, 1)[len(options) :])
        axis, start, end, step = given
        axis %= len(before)
        if step != 1 or axis >= axes:
            return None
        # Kept modes are worth a condition on a dynamic size, because they fix the size of the result.
        found = (slice_range if _is_spectrum(value) else proven_range)(value.shape[axis], start, end)
        if found and statically_known_true(found[1] == value.shape[axis]):
            return value
        return value.narrowed(axis, *found) if found and found[1] > 0 else None
    if rotations := _rotations_of(node, options):
        result: Deferred | None = value
        for rotation in rotations:
            result = result.rotated(rotation) if result and rotation.axis < axes else None
        return result
    if order := axis_order(node):
        return value.permuted(order[:axes]) if order[axes:] == list(range(axes, len(order))) else None
    if (rank := value.batch_rank) is None:
        return None
    kept = len(before) - rank
    if operation_of(node) in _RESHAPES and before[rank:] == after[-kept:]:
        return value.rebatched(lambda x: x.reshape([*options[0][:-kept], *x.shape[rank:]]))
    view: Any = node.target
    most = max(len(before), len(after))
    if view in _ONE_AXIS_VIEWS and (axis := options[0] % most) < most - kept:
        if view is aten.select.int and before[axis] == 1:
            view, options = aten.squeeze.dim, [axis]  # which copies nothing
        return value.rebatched(lambda x: RULES.get(view, view)(x, axis, *options[1:]))
    return None


def _rotations_of(node: fx.Node, options: Sequence[Any]) -> tuple[Rotation, ...]:
    """Empty for any other operation, and for a roll of the flattened tensor."""
    if node.target is ROTATE_OP:
        return (Rotation(options[0], options[1], is_roll=False),)
    if node.target is aten.roll.default and len(options) == 2 and (rank := node.meta["val"].ndim):
        return tuple(Rotation(axis % rank, shift, is_roll=True) for shift, axis in zip(*options, strict=False))
    return ()


def _feeds_transforms(node: fx.Node) -> bool:
    """Whether transforms are all that read it, apart from further rotations on the way to them."""

    def leads_on(user: fx.Node) -> bool:
        passes_on = user.target is aten.view_as_complex.default or _rotations_of(user, user.args[1:])
        return user.target is TRANSFORM_OP or (bool(passes_on) and _feeds_transforms(user))

    return all(map(leads_on, value_users(node)))


def _as_complex(value: Any) -> Any:
    if not isinstance(value, Rotated):
        return Interleaved(value)
    source, last = value.source, len(value.shape) - 1
    for rotation in value.rotations:
        source = rotation.apply(source) if rotation.axis == last else source
    return Rotated(Interleaved(source), tuple(rotation for rotation in value.rotations if rotation.axis != last))
