"""onnxscript's optimizer, with only the rewrites that keep every value.

Its default ones drop an added 1e-8 as if it were 0, which turns log(x + eps) into -inf, and they
merge chained clamps wrongly.
"""

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules

_EXACT_RULES = [
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.no_op_transpose_rule,
    rules.cast_constant_of_shape_rule,
    rules.collapse_slice_rule,
    rules.no_op_static_scatter_nd_rule,
    rules.reshape_reshape_rule,
    rules.squeeze_reshape_1d_rule,
    rules.transpose_transpose_rule,
    rules.unsqueeze_unsqueeze_rule,
    rules.fuse_batchnorm_into_conv_rule,
    rules.fuse_batchnorm_into_conv_transpose_rule,
    rules.remove_optional_bias_from_conv_rule,
]


def simplify(model: ir.Model) -> None:
    """Requires that no operator is defined yet, as functions are inlined. Ensures that constants are initializers."""
    common.InlinePass()(model)
    for _ in range(2):
        optimizer.fold_constants_ir(model, onnx_shape_inference=True)
        rewriter.rewrite(model, _EXACT_RULES)
    ir.passes.Sequential(
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.LiftSubgraphInitializersToMainGraphPass(),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.OutputFixPass(),
        common.NameFixPass(),
    )(model)
