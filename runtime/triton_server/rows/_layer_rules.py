"""Rules for a network's layers: convolutions, pooling, normalization, resampling, transforms and recurrences."""

from collections.abc import Sequence
from dataclasses import replace

from blockwave.ops import FFT_CONV, conv_output_size, frame_count
from blockwave.runtime.triton_server.rows._arithmetic_rules import broadcast_together
from blockwave.runtime.triton_server.rows._sizes import ONE, Size, floor_divide, product, smaller, unknown
from blockwave.runtime.triton_server.rows._tensors import (
    ACROSS_ROWS,
    ANY_INPUT,
    USES_BATCH_SIZE,
    NotProvedError,
    Position,
    Rule,
    Step,
    SymbolicTensor,
    rules_for,
)


def _per_item(source: SymbolicTensor, sizes: Sequence[Size]) -> SymbolicTensor:
    """For a node that works on each item of the first axis, and gives the other axes these sizes."""
    return source.replacing_axes(1, source.rank, sizes)


def _window_counts(step: Step, kernel: Sequence[Size]) -> list[Size]:
    rank, counts = len(kernel), []
    strides, dilations = (step.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    padding = step.attribute("auto_pad", "NOTSET")
    pads = (padding == "NOTSET" and step.attribute("pads")) or [0] * (2 * rank)
    for axis, size in enumerate(step.input().shape[2:]):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        room = conv_output_size(size, reach, pads[axis], pads[rank + axis]) - 1
        if padding.startswith("SAME"):
            room = size - 1
        if step.attribute("ceil_mode") and room.divided_by(Size.of(strides[axis])) is None:
            # The last window counts only if it starts before the padding.
            starts = floor_divide(size + pads[axis] - 1, strides[axis])
            counts.append(smaller(floor_divide(room + (strides[axis] - 1), strides[axis]), starts) + 1)
        else:
            counts.append(floor_divide(room, strides[axis]) + 1)
    return counts


def _conv(step: Step) -> SymbolicTensor:
    weight = step.input(3 if step.node.op_type == "QLinearConv" else 1)
    return _per_item(step.input(), [weight.shape[0], *_window_counts(step, weight.shape[2:])])


def _conv_transpose(step: Step) -> SymbolicTensor:
    source, weight = step.input(0), step.input(1)
    rank, sizes = source.rank - 2, []
    strides, dilations = (step.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads, extra = step.attribute("pads") or [0] * (2 * rank), step.attribute("output_padding") or [0] * rank
    is_plain = step.attribute("auto_pad", "NOTSET") == "NOTSET" and not step.attribute("output_shape")
    for axis, (size, taps) in enumerate(zip(source.shape[2:], weight.shape[2:], strict=True)):
        full = (size - 1) * strides[axis] + (taps - 1) * dilations[axis] + 1
        sizes.append(full + (extra[axis] - pads[axis] - pads[rank + axis]) if is_plain else unknown())
    return _per_item(source, [weight.shape[1] * step.attribute("group", 1), *sizes])


def _pool(step: Step) -> list[SymbolicTensor]:
    """MaxPool's indices count from the start of the batch."""
    source = step.input()
    counts = _window_counts(step, [Size.of(taps) for taps in step.attribute("kernel_shape")])
    values = _per_item(source, [source.shape[1], *counts])
    return [values, replace(values, position=Position.OTHER if values.rows else None)]


def _global_pool(step: Step) -> SymbolicTensor:
    return step.input().resized(dict.fromkeys(range(2, step.input().rank), ONE))


def _batch_norm(step: Step) -> SymbolicTensor:
    """Before opset 14, further outputs are what asks for training mode."""
    if step.input().rows and (step.attribute("training_mode") or len(step.node.outputs) > 1):
        raise NotProvedError("is in training mode, and takes statistics over the batch")
    return step.input().worked_along(range(1, step.input().rank))


def _layer_norm(step: Step) -> list[SymbolicTensor]:
    source = step.input()
    axes = range(step.axis(-1), source.rank)
    statistic = source.resized(dict.fromkeys(axes, ONE))
    return [broadcast_together(step, step.given), statistic, statistic]


def _dropout(step: Step) -> list[SymbolicTensor]:
    if any(step.constants(2)):
        raise NotProvedError("is in training mode, and draws random numbers")
    return [step.input().resized({})] * 2


def _resize(step: Step) -> SymbolicTensor:
    source = step.input()
    axes = [axis % source.rank for axis in step.attribute("axes") or range(source.rank)]
    sizes = step.sizes(3)
    if not sizes:
        scales = step.sizes(2 if len(step.inputs) > 2 else 1)
        pairs = zip(axes, scales, strict=True)
        sizes = [source.shape[axis] * scale if scale.whole else unknown() for axis, scale in pairs]
    elif step.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        if any(size.depends_on_batch for size in sizes):
            raise NotProvedError(USES_BATCH_SIZE)
        sizes = [unknown() for _ in axes]
    shifts = step.attribute("coordinate_transformation_mode", "").startswith("tf_")
    changed = {axis: size for axis, size in zip(axes, sizes, strict=True) if shifts or size != source.shape[axis]}
    # ONNX Runtime blends neighbours along an axis that keeps its size too, with a weight of 0, which lets NaN through.
    blended = range(source.rank) if source.rank < 4 else range(1, source.rank)
    if step.attribute("mode", "nearest") != "nearest" and source.has_rows_in(blended):
        raise NotProvedError("interpolates in a way that can pass a NaN on to the next row")
    return source.resized(changed)


def _blocks_to_space(step: Step) -> SymbolicTensor:
    (_, channels, height, width), block = step.input().shape, step.attribute("blocksize")
    return _per_item(step.input(), [floor_divide(channels, block**2), height * block, width * block])


def _space_to_blocks(step: Step) -> SymbolicTensor:
    (_, channels, height, width), block = step.input().shape, step.attribute("blocksize")
    return _per_item(step.input(), [channels * block**2, floor_divide(height, block), floor_divide(width, block)])


def _col2im(step: Step) -> SymbolicTensor:
    channels = step.input().shape[1].divided_by(product(step.sizes(2)))
    return _per_item(step.input(), [channels or unknown(), *step.sizes(1)])


def _grid_sample(step: Step) -> SymbolicTensor:
    source, grid = step.given
    step.require_same_rows((source, 0), (grid, 0))
    return _per_item(source, [source.shape[1], *grid.shape[1:-1]])


def _affine_grid(step: Step) -> SymbolicTensor:
    items, _, *sizes = step.sizes(1)
    if items != step.input().shape[0]:
        raise NotProvedError("makes a number of grids that may not follow the batch")
    return _per_item(step.input(), [*sizes, Size.of(len(sizes))])


def _dft(step: Step) -> SymbolicTensor:
    source = step.input()
    (axis,) = step.constants(2) or [step.attribute("axis", 1 if step.opset < 20 else -2)]
    axis %= source.rank
    inverse, onesided = step.attribute("inverse"), step.attribute("onesided")
    if inverse and onesided:
        (length,) = step.sizes(1) or [(source.shape[axis] - 1) * 2]
        return source.resized({axis: length, source.rank - 1: unknown() if step.opset < 20 else ONE})
    (length,) = step.sizes(1) or [source.shape[axis]]
    return source.resized({axis: floor_divide(length, 2) + 1 if onesided else length, source.rank - 1: Size.of(2)})


def _stft(step: Step) -> SymbolicTensor:
    (hop,), (length,) = step.constants(1), step.sizes(3) or step.input(2).shape
    frames = frame_count(step.input().shape[1], length, hop)
    bins = floor_divide(length, 2) + 1 if step.attribute("onesided", 1) else length
    return _per_item(step.input(), [frames, bins, Size.of(2)])


def _recurrent(step: Step) -> list[SymbolicTensor]:
    source, lengths = step.input(), step.optional(4)
    axis = 0 if step.attribute("layout") else 1
    states = [(state, axis) for state in (step.optional(5), step.optional(6)) if state]
    step.require_same_rows((source, axis), *states, *([(lengths, 0)] if lengths else []))
    directions, _, hidden = step.input(2).shape
    features = source.resized({2: hidden})
    sequence = features.replacing_axes(2 - axis, 2 - axis, [directions])
    state = features.resized({1 - axis: directions})
    return [sequence, state, state]


def _attention(step: Step) -> SymbolicTensor:
    query, key, value, mask = step.input(0), step.input(1), step.input(2), step.optional(3)
    step.require_same_rows((query, 0), (key, 0), (value, 0))
    if mask:
        scores = _per_item(query, [unknown() for _ in range(3)])
        broadcast_together(step, [scores, mask]).worked_along([1, 2, 3])
    heads = floor_divide(value.shape[-1] * step.attribute("q_num_heads", 1), step.attribute("kv_num_heads", 1))
    return _per_item(query, [*query.shape[1:-1], value.shape[-1] if query.rank == 4 else heads])


def _rotary_embedding(step: Step) -> SymbolicTensor:
    """The angles are tables if the positions are given, and are otherwise given for each item."""
    source, positions = step.input(), step.optional(3)
    if positions and (step.input(1).rows or step.input(2).rows):
        raise NotProvedError(ACROSS_ROWS)
    per_item = [positions] if positions else step.given[1:]
    step.require_same_rows((source, 0), *((tensor, 0) for tensor in per_item))
    return _per_item(source, source.shape[1:])


LAYER_RULES = {
    **rules_for("AveragePool LpPool MaxPool", Rule(_pool)),
    **rules_for("Conv ConvInteger QLinearConv", Rule(_conv)),
    **rules_for("GlobalAveragePool GlobalLpPool GlobalMaxPool", Rule(_global_pool)),
    **rules_for(
        "GroupNormalization InstanceNormalization LRN",
        Rule(lambda step: _per_item(step.input(), step.input().shape[1:])),
    ),
    **rules_for("GRU LSTM RNN", Rule(_recurrent, rows=(0, 4, 5, 6))),
    **rules_for("LayerNormalization RMSNormalization", Rule(_layer_norm, rows=ANY_INPUT)),
    "AffineGrid": Rule(_affine_grid, batch_size=(1,)),
    "Attention": Rule(_attention, rows=(0, 1, 2, 3)),
    "BatchNormalization": Rule(_batch_norm),
    "Col2Im": Rule(_col2im),
    "ConvTranspose": Rule(_conv_transpose),
    "DFT": Rule(_dft),
    "DepthToSpace": Rule(_blocks_to_space),
    "Dropout": Rule(_dropout),
    "GridSample": Rule(_grid_sample, rows=(0, 1)),
    "LpNormalization": Rule(lambda step: step.input().worked_along([step.axis(-1)])),
    "MeanVarianceNormalization": Rule(
        lambda step: step.input().worked_along([axis % step.input().rank for axis in step.attribute("axes", (0, 2, 3))])
    ),
    "Resize": Rule(_resize, batch_size=(3,)),
    "RotaryEmbedding": Rule(_rotary_embedding, rows=ANY_INPUT),
    "STFT": Rule(_stft),
    "SpaceToDepth": Rule(_space_to_blocks),
}
# blockwave's own operators.
OPERATOR_RULES = {FFT_CONV.name: Rule(_conv)}
