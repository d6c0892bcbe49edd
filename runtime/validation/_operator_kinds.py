"""PyTorch's operators by the way that they round. Names have no underscores at their ends.

An operator that is not listed counts as a library function, which is off by a few roundings.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These move, choose or make values, so their results are the same everywhere.
EXACT = _names("""
    abs adaptive_max_pool2d adaptive_max_pool3d amax amin aminmax arange cat ceil channel_shuffle clamp clamp_max
    clamp_min clone complex conj_physical constant_pad_nd copy copysign cummax cummin diag_embed embedding empty
    empty_like empty_strided eye fill flip floor fmax fmin full full_like gather hardtanh im2col index index_copy
    index_fill index_select kthvalue lift_fresh_copy local_scalar_dense masked_fill masked_scatter masked_select max
    max_pool2d_with_indices max_pool3d_with_indices max_unpool2d maximum median min minimum nan_to_num neg new_empty
    new_empty_strided new_full new_ones new_zeros ones ones_like pixel_shuffle pixel_unshuffle reflection_pad1d
    reflection_pad2d reflection_pad3d relu repeat replication_pad1d replication_pad2d replication_pad3d resize roll
    round scalar_tensor select_scatter set sign slice_scatter sort squeeze stack t threshold to_copy topk transpose
    tril triu trunc unsafe_index unsafe_split unsafe_view unsqueeze upsample_nearest1d upsample_nearest2d
    upsample_nearest3d where zero zeros zeros_like
""")
# These do not round, though what comes before them may.
DECISIONS = _names("all any argmax argmin bucketize eq ge gt isinf isnan le lt ne nonzero searchsorted signbit")
# A number that these are given ends up in their result.
FILLS = _names("constant_pad_nd fill full_like hardtanh masked_fill new_full threshold")
# Exact too, unless they are asked to add up.
SCATTERS = _names("index_put scatter")
# IEEE 754 has these rounded once, so a difference of equal values is zero everywhere.
ARITHMETIC = _names("add sub rsub mul div reciprocal sqrt")

PRODUCTS = _names("mm bmm mv dot addmm baddbmm")
CONVOLUTIONS = _names("convolution fft_conv")
TRANSFORMS = _names("fft_r2c fft_c2r fft_c2c")
SUMS = _names("""
    adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d cumsum linalg_vector_norm mean native_batch_norm
    native_group_norm native_layer_norm std std_mean sum var var_mean
""")
# These also round the coordinates that they read at.
RESAMPLING = _names("""
    grid_sampler_2d grid_sampler_3d upsample_bicubic2d upsample_bicubic2d_aa upsample_bilinear2d upsample_bilinear2d_aa
    upsample_linear1d upsample_trilinear3d
""")

# Runtimes compute these through a value near 1, as in log(1 + x), so a tiny result has the error of a large one.
THROUGH_ONE = _names("""
    asinh atanh celu cudnn_rnn elu erf erfc expm1 hardsigmoid log1p log_sigmoid_forward log_softmax logaddexp
    logsumexp mkldnn_rnn_layer sinh softplus
""")
# These multiply their operand by such a value.
GATES = _names("gelu glu hardswish mish silu")
# ONNX Runtime's sigmoid is a polynomial plus one half, so it belongs with them.
APPROXIMATED = THROUGH_ONE | GATES | {"sigmoid"}
# Runtimes differ in where these underflow.
EXPONENTIALS = _names("exp softmax safe_softmax")
