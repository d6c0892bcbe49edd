"""Respells what surrounds the transforms, so that lowering finds one spelling of each thing that it can fuse."""

import torch
from torch import fx

from blockwave.export.capture import (
    ISTFT_OP,
    ROTATE_OP,
    STFT_OP,
    TRANSFORM_OP,
    Captured,
    dtype_of,
    touches_complex,
    value_users,
)
from blockwave.export.fx_passes._complex_parts import name_parts, name_powers
from blockwave.export.fx_passes._constant_folding import constant_nodes, constant_value
from blockwave.export.fx_passes._framing import (
    absorb_padding,
    absorb_spectrum_layout,
    name_frames,
    recognise_overlap_adds,
    recognise_stfts,
)
from blockwave.export.fx_passes._graph_edits import add_call, calls, remove_dead_nodes, respell, shape_of, value_of
from blockwave.export.fx_passes._module_outputs import note_module_outputs
from blockwave.export.fx_passes._spectral_factors import merge_factors
from blockwave.export.shapes import is_open_end
from blockwave.torch_internals import named_arguments, statically_known_true

aten = torch.ops.aten
# A transform of an input without its scale overflows sooner, by this much at most.
_SCALES = (2.0**-24, 2.0**24)


def prepare_fusion(captured: Captured) -> None:
    """Requires that constants are folded. Ensures that every node which is left has the value that it had."""
    graph = captured.graph
    note_module_outputs(graph)
    if not any(map(touches_complex, graph.nodes)):
        return
    _write_constant_scales_as_numbers(captured)
    for step in (
        name_parts,
        name_powers,
        _name_rotations,
        name_frames,
        recognise_stfts,
        recognise_overlap_adds,
        absorb_spectrum_layout,
        _move_scales_after_transforms,
        absorb_padding,
    ):
        step(graph)
        remove_dead_nodes(graph)
    merge_factors(captured)
    remove_dead_nodes(graph)


def _write_constant_scales_as_numbers(captured: Captured) -> None:
    """Such as the norm of a window."""
    constant = constant_nodes(captured)
    for node in captured.graph.nodes:
        if calls(node, aten.mul.Tensor, aten.div.Tensor) and node not in constant and node.args[1] in constant:
            value, factor = node.all_input_nodes
            if (dtype_of(value), dtype_of(factor)) == (torch.complex64, torch.float32) and not shape_of(factor):
                respell(node, node.target, value, constant_value(captured, factor).item())


def _name_rotations(graph: fx.Graph) -> None:
    """`cat([x[k:], x[:k]])` is how fftshift was written before PyTorch had it."""
    for node in graph.find_nodes(op="call_function", target=aten.cat.default):
        pieces, axis = named_arguments(node)["tensors"], named_arguments(node)["dim"] % len(shape_of(node))
        if len(pieces) != 2 or not all(calls(piece, aten.slice.Tensor) for piece in pieces):
            continue
        after, before = map(named_arguments, pieces)
        source, cut = after["self"], after["start"]
        if before["self"] is not source or None in (cut, before["end"]) or before["start"] not in (None, 0):
            continue
        is_along_axis = all(p["dim"] % len(shape_of(source)) == axis and p["step"] == 1 for p in (after, before))
        to_the_end = is_along_axis and (
            is_open_end(after["end"]) or statically_known_true(value_of(after["end"]) >= shape_of(source)[axis])
        )
        if to_the_end and statically_known_true(value_of(cut) == value_of(before["end"])):
            respell(node, ROTATE_OP, source, axis, cut)


def _move_scales_after_transforms(graph: fx.Graph) -> None:
    """Only a positive scale, because a negative one would change the sign of the zeros in a real signal's spectrum."""
    for node in [node for node in graph.nodes if calls(node, TRANSFORM_OP, STFT_OP, ISTFT_OP)]:
        scaled, *options = node.args
        if not calls(scaled, aten.mul.Tensor, aten.div.Tensor) or len(value_users(scaled)) != 1:
            continue
        source, factor = scaled.args
        is_mild = isinstance(factor, int | float) and _SCALES[0] <= factor <= _SCALES[1]
        if is_mild and dtype_of(source) == dtype_of(scaled) in (torch.float32, torch.complex64):
            unscaled = add_call(node, node.target, (source, *options), shape_of(node), node.meta["val"].dtype)
            respell(node, scaled.target, unscaled, factor)
