"""Runs the lowering rules on real values with no export, which takes milliseconds."""

import functools

import torch

from blockwave.export.lowering._complex_rules import complex_rule_for
from blockwave.export.lowering._pairs import ComplexValue, Pair
from blockwave.export.lowering._real_rules import real_rule_for
from blockwave.export.lowering._rule_calls import apply_rule
from blockwave.torch_internals import tree_leaves, tree_map


def as_pair(value):
    is_complex = isinstance(value, torch.Tensor) and value.is_complex()
    return Pair(value.resolve_conj().real, value.resolve_conj().imag) if is_complex else value


def by_rule(op, *args, **options):
    """A list of what the rule for an ATen overload gives."""
    is_complex = any(isinstance(leaf, torch.Tensor) and leaf.is_complex() for leaf in tree_leaves(args))
    rule = complex_rule_for(op) if is_complex else real_rule_for(op)
    results = tree_leaves(apply_rule(functools.partial(rule, op), op, tree_map(as_pair, args), options))
    return [torch.complex(*one.pair().tensors()) if isinstance(one, ComplexValue) else one for one in results]


def doubled(value):
    is_inexact = isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())
    return value.to(torch.promote_types(value.dtype, torch.float64)) if is_inexact else value
