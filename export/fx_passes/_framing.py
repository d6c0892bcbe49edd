"""Finds short-time transforms that are written out, and moves into each what prepares its input."""

import math
from typing import Any

import torch
from torch import fx

from blockwave.export.capture import (
    ISTFT_OP,
    PAD_MODES,
    STFT_OP,
    TRANSFORM_OP,
    IstftCall,
    StftCall,
    TransformCall,
    axis_order,
    dtype_of,
    folded_axis,
    has_dense_strides,
    value_users,
)
from blockwave.export.fx_passes._graph_edits import (
    add_call,
    before_copies,
    calls,
    respell,
    shape_of,
    size_argument,
    value_of,
)
from blockwave.ops import MAX_AXES
from blockwave.torch_internals import UNSAFE_VIEW, named_arguments, statically_known_true

aten = torch.ops.aten


def name_frames(graph: fx.Graph) -> None:
    """An `as_strided` that takes every whole frame of the last axis is an `unfold`."""
    for node in graph.find_nodes(op="call_function", target=aten.as_strided.default):
        given = value_of(named_arguments(node))
        signal, sizes, strides = given["self"], list(given["size"]), list(given["stride"])
        is_in_order = has_dense_strides(signal)
        if not (is_in_order and given["storage_offset"] is None and len(sizes) == signal.ndim + 1 > 1):
            continue
        (*leading, samples), size, hop = signal.shape, sizes[-1], strides[-2]
        if not all(isinstance(number, int) and number > 0 for number in (size, hop)):
            continue
        rows = [math.prod(signal.shape[axis + 1 :]) for axis in range(len(leading))]
        unfolded = [*leading, (samples - size) // hop + 1, size, *rows, hop, 1]
        is_empty = statically_known_true(samples < size)
        if not is_empty and all(statically_known_true(a == b) for a, b in zip(sizes + strides, unfolded, strict=True)):
            respell(node, aten.unfold.default, node.args[0], signal.ndim - 1, size, hop)


def recognise_stfts(graph: fx.Graph) -> None:
    """`unfold` of the last axis, perhaps a window, and a forward transform of the frames, which may extend them."""
    for node in graph.find_nodes(op="call_function", target=TRANSFORM_OP):
        call, rank = TransformCall.of(node), len(shape_of(node))
        if call.inverse or call.half == "input" or call.axes != [rank - 1] or rank >= MAX_AXES:
            continue
        frames, window = _without_window(before_copies(call.source), rank - 1)
        if not calls(frames, aten.unfold.default) or dtype_of(frames) != torch.float32 or rank < 2:
            continue
        (signal, axis, size, hop), (length,) = frames.args, call.lengths
        is_fixed = all(isinstance(number, int) for number in (size, hop, length))
        if is_fixed and axis % (rank - 1) == rank - 2 and size <= length:
            window = _flat_window(node, window, size)
            if size < length:
                window = add_call(node, aten.constant_pad_nd.default, (window, [0, length - size]), [length])
            bins = length // 2 + 1 if call.half else length
            respell(node, STFT_OP, signal, window, hop, [0, length - size], "constant", bins, True, length**-call.power)


def recognise_overlap_adds(graph: fx.Graph) -> None:
    """An inverse real transform of each frame, perhaps a window, and a `fold` along one axis."""
    for fold in graph.find_nodes(op="call_function", target=aten.col2im.default):
        frames, size, kernel, _, padding, stride = fold.args
        axis, rank = folded_axis(*fold.args[1:]), len(shape_of(frames))
        if axis is None or dtype_of(fold) != torch.float32 or not (found := _inverse_before(frames, rank - 2)):
            continue
        transform, bin_axis, window = found
        call, length = TransformCall.of(transform), kernel[axis]
        is_irfft = call.inverse and call.half == "input" and call.axes == [bin_axis] and call.lengths == [length]
        if not is_irfft or not statically_known_true(shape_of(call.source)[bin_axis] <= length // 2 + 1):
            continue
        if dtype_of(call.source) != torch.complex64:
            continue
        window, batch = _flat_window(fold, window, length), shape_of(frames)[:-2]
        options = (stride[axis], padding[axis], size[axis], False, bin_axis == rank - 1, length**-call.power)
        samples = shape_of(fold)[axis - 2]
        signal = add_call(fold, ISTFT_OP, (call.source, window, *options), [*batch, samples])
        channel = add_call(fold, aten.unsqueeze.default, (signal, -2), [*batch, 1, samples])
        respell(fold, aten.unsqueeze.default, channel, -1 - axis)


def _inverse_before(node: fx.Node, axis: int) -> tuple[fx.Node, int, fx.Node | None] | None:
    """The transform whose result only becomes these frames, the axis of their samples in it, and their window."""
    window = None
    while len(value_users(node)) == 1:
        if calls(node, TRANSFORM_OP):
            return node, axis, window
        if _swaps_last_two(node):
            node, axis = node.all_input_nodes[0], axis_order(node)[axis]
        elif calls(node, aten.alias, aten.clone):
            node = node.all_input_nodes[0]
        elif window is None and (parted := _without_window(node, axis))[1] is not None:
            node, window = parted
        else:
            break
    return None


def _without_window(node: fx.Node, axis: int) -> tuple[Any, fx.Node | None]:
    """If it is frames times a tensor that varies along `axis` alone, those two."""
    if calls(node, aten.mul.Tensor) and all(isinstance(operand, fx.Node) for operand in node.args):
        shape = shape_of(node)
        first, second = node.all_input_nodes[0], node.all_input_nodes[-1]
        for frames, window in ((first, second), (second, first)):
            if dtype_of(frames) == dtype_of(window) == torch.float32 and _is_shape(frames, shape):
                sizes = [shape[axis], *[1] * (len(shape) - 1 - axis)]
                if _is_shape(window, [1] * (len(shape_of(window)) - len(sizes)) + sizes):
                    return frames, window
    return node, None


def _is_shape(node: fx.Node, shape: list[Any]) -> bool:
    own = shape_of(node)
    return len(own) == len(shape) and all(statically_known_true(a == b) for a, b in zip(own, shape, strict=True))


def _flat_window(user: fx.Node, window: fx.Node | None, size: int) -> fx.Node:
    if window is not None:
        return add_call(user, aten.view.default, (window, [size]), [size])
    ones = add_call(user, aten.ones.default, ([size],), [size])
    ones.kwargs = {"dtype": torch.float32, "device": user.meta["val"].device}
    return ones


def _swaps_last_two(node: fx.Node) -> bool:
    order = axis_order(node)
    return len(order) >= 2 and order == [*range(len(order) - 2), len(order) - 1, len(order) - 2]


def absorb_padding(graph: fx.Graph) -> None:
    """A pad before a short-time transform becomes its own, if it has none, or if both are of zeros."""
    for node in graph.find_nodes(op="call_function", target=STFT_OP):
        call = StftCall.of(node)
        views, source = [], call.signal
        while _keeps_last_axis(source):
            views.append(source)
            source = source.all_input_nodes[0]
        mode, pads = _padding_of(source)
        if not mode or any(pads[2:]) or (any(call.pads) and not mode == call.pad_mode == "constant"):
            continue
        signal = source.all_input_nodes[0]
        if not statically_known_true(shape_of(signal)[-1] >= 1):
            continue
        samples = size_argument(node, signal, -1)
        for view in reversed(views):
            options: Any = view.args[1:]
            options = [[*options[0][:-1], samples]] if calls(view, aten.view, UNSAFE_VIEW) else options
            shape = [*shape_of(view)[:-1], shape_of(signal)[-1]]
            signal = add_call(node, view.target, (signal, *options), shape, view.meta["val"].dtype)
        total = [own + added for own, added in zip(call.pads, pads[:2], strict=True)]
        node.args = tuple(call._replace(signal=signal, pads=total, pad_mode=mode))


def _keeps_last_axis(node: fx.Node) -> bool:
    if calls(node, aten.squeeze.dim, aten.unsqueeze.default):
        return node.args[1] not in (-1, max(len(shape_of(node)), len(shape_of(node.all_input_nodes[0]))) - 1)
    if calls(node, aten.view.default, UNSAFE_VIEW):
        before = shape_of(node.all_input_nodes[0])
        return bool(before and shape_of(node)) and statically_known_true(before[-1] == shape_of(node)[-1])
    return calls(node, aten.alias, aten.clone)


def _padding_of(node: fx.Node) -> tuple[str, list[int]]:
    """The mode and the amounts of a pad that only adds, by fixed amounts, and zeros if a constant. Else no mode."""
    if not calls(node, aten.pad.default, aten.constant_pad_nd.default):
        return "", []
    given = named_arguments(node)
    mode, pads, value = given.get("mode", "constant"), given["pad"], given["value"] or 0
    is_plain = pads and all(isinstance(pad, int) and pad >= 0 for pad in pads) and value == 0 and mode in PAD_MODES
    return (mode, list(pads)) if is_plain else ("", [])


def absorb_spectrum_layout(graph: fx.Graph) -> None:
    """An inverse short-time transform reads its frames in either order, and takes missing bins for zeros."""
    for node in graph.find_nodes(op="call_function", target=ISTFT_OP):
        call = IstftCall.of(node)
        while True:
            spectrum = before_copies(call.spectrum)
            mode, pads = _padding_of(spectrum)
            top = 1 if call.frames_first else 3
            if _swaps_last_two(spectrum):
                call = call._replace(spectrum=spectrum.args[0], frames_first=not call.frames_first)
            elif mode == "constant" and not any(pads[:top] + pads[top + 1 :]) and _has_bins(spectrum.args[0], top):
                call = call._replace(spectrum=spectrum.args[0])
            else:
                break
        node.args = tuple(call)


def _has_bins(spectrum: fx.Node, top: int) -> bool:
    return statically_known_true(shape_of(spectrum)[-1 - top // 2] >= 1)
