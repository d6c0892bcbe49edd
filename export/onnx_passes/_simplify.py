"""onnxscript's optimizer, with only the rewrites that keep every value.

Its default ones drop an added 1e-8 as if it were 0, which turns log(x + eps) into -inf, and they
merge chained clamps wrongly.
"""

from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer, rewriter
from onnxscript.rewriter import pattern
from onnxscript.rewriter.rules import common as rules

from blockwave.graph.editing import constant_of

_NEVER_FOLDED = (
    # The folder knows ONNX's other random nodes, but would draw these once and for all.
    *("Bernoulli", "Dropout"),
    # It computes with ONNX's reference code, which treats the edges of a window otherwise than the runtimes do.
    *("AveragePool", "GridSample", "LpPool", "MaxPool", "Resize"),
)


def _replaces_every_row(context: Any, data: ir.Value, indices: ir.Value, updates: ir.Value) -> bool:
    """onnxscript's own rule also drops a ScatterND that adds to the rows."""
    rows = constant_of(indices)
    if context.root.attributes.get_string("reduction", "none") != "none" or rows is None or data.shape is None:
        return False
    return data.shape[0] == len(rows) and rows.tolist() == [[row] for row in range(len(rows))]


whole_assignment_rule = pattern.RewriteRule(
    lambda op, data, indices, updates: op.ScatterND(data, indices, updates),
    lambda op, data, indices, updates: op.Identity(updates),
    _replaces_every_row,
    name="WholeAssignment",
)

# The constant folder takes any sum of sizes for positive, even n + -5, and would drop the Abs.
integer_abs_rule = pattern.RewriteRule(
    lambda op, x: op.Abs(x),
    lambda op, x: op.Max(x, op.Neg(x)),
    lambda context, x: x.dtype == ir.DataType.INT64,
    name="IntegerAbs",
)

# ONNX Runtime has no Where for truth values.
choice_of_truths_rule = pattern.RewriteRule(
    lambda op, condition, x, y: op.Where(condition, x, y),
    lambda op, condition, x, y: op.Or(op.And(condition, x), op.And(op.Not(condition), y)),
    lambda context, condition, x, y: ir.DataType.BOOL in (x.dtype, y.dtype),
    name="ChoiceOfTruths",
)

_EXACT_RULES = [
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.no_op_transpose_rule,
    rules.cast_constant_of_shape_rule,
    rules.collapse_slice_rule,
    whole_assignment_rule,
    rules.reshape_reshape_rule,
    rules.squeeze_reshape_1d_rule,
    rules.transpose_transpose_rule,
    rules.unsqueeze_unsqueeze_rule,
    rules.fuse_batchnorm_into_conv_rule,
    rules.fuse_batchnorm_into_conv_transpose_rule,
    rules.remove_optional_bias_from_conv_rule,
]


def _may_fold(node: ir.Node) -> bool | None:
    """None leaves it to the folder's own limits on size."""
    return False if node.op_type in _NEVER_FOLDED else None


def simplify(model: ir.Model) -> None:
    """Requires that no operator is defined yet, as functions are inlined. Ensures that constants are initializers."""
    common.InlinePass()(model)
    rewriter.rewrite(model, [integer_abs_rule])
    for _ in range(2):
        optimizer.fold_constants_ir(model, onnx_shape_inference=True, should_fold=_may_fold)
        rewriter.rewrite(model, [*_EXACT_RULES, choice_of_truths_rule])
    ir.passes.Sequential(
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.LiftSubgraphInitializersToMainGraphPass(),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.OutputFixPass(),
        common.NameFixPass(),
    )(model)
