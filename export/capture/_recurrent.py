"""LSTM, GRU and RNN as one operation for each layer. PyTorch's own trace goes through the steps, and so fixes them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@torch.library.custom_op("blockwave::rnn_layer", mutates_args=())
def _layer(kind: str, x: Tensor, states: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
    """`kind` names PyTorch's function. The steps come first, and each direction has two weights and two biases.

    Gives the sequence, then the last states.
    """
    first = states if kind == "lstm" else states[0]
    results = getattr(torch, kind)(x, first, weights, True, 1, 0.0, False, len(weights) == 8, False)
    return [result.clone(memory_format=torch.contiguous_format) for result in results]


@_layer.register_fake
def _(kind: str, x: Tensor, states: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
    directions, _, hidden = states[0].shape
    last = [x.new_empty(directions, x.shape[1], hidden) for _ in states]
    return [x.new_empty(*x.shape[:2], directions * hidden), *last]


RNN_LAYER_OP = torch.ops.blockwave.rnn_layer.default


def _network(
    kind: str,
    input: Tensor,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    directions = 2 if bidirectional else 1
    count = len(params) // (num_layers * directions)
    groups = [list(params[start : start + count]) for start in range(0, len(params), count)]
    if not has_biases:
        groups = [[*group[:2], *[group[0].new_zeros(group[0].shape[0])] * 2, *group[2:]] for group in groups]
    x, last = input.transpose(0, 1) if batch_first else input, []
    for start in range(0, len(groups), directions):
        states = [state[start : start + directions] for state in (hx if kind == "lstm" else [hx])]
        own = groups[start : start + directions]
        x = functional.dropout(x, dropout) if train and dropout and start else x
        if len(own[0]) == 4:
            x, *states = RNN_LAYER_OP(kind, x, states, [weight for group in own for weight in group])
        else:
            x, *states = _projected(x, states, own)
        last.append(states)
    return x.transpose(0, 1) if batch_first else x, *(torch.cat(states) for states in zip(*last, strict=True))


def _projected(x: Tensor, states: Sequence[Tensor], groups: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """ONNX's LSTM has no projection, so that joins the recurrent weight, and follows the layer.

    The first state need be no projection of anything. It enters as further features of each direction's first step.
    """
    (first, cell), others = states, x.shape[0] - 1
    ends = [(0, others), (others, 0)][: len(groups)]
    entering = [functional.pad(first[index : index + 1], (0, 0, 0, 0, *pads)) for index, pads in enumerate(ends)]
    weights = []
    for index, (of_input, of_state, *biases, projection) in enumerate(groups):
        of_first = [of_state if other == index else torch.zeros_like(of_state) for other in range(len(groups))]
        weights += [torch.cat([of_input, *of_first], 1), of_state @ projection, *biases]
    y, last, cell = RNN_LAYER_OP("lstm", torch.cat([x, *entering], 2), [torch.zeros_like(cell), cell], weights)
    parts = [functional.linear(part, group[-1]) for part, group in zip(y.chunk(len(groups), 2), groups, strict=True)]
    return [torch.cat(parts, 2), torch.stack([functional.linear(last[i], g[-1]) for i, g in enumerate(groups)]), cell]


_NETWORKS = {
    spelling: functools.partial(_network, kind)
    for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu")
    for spelling in (getattr(torch, kind), getattr(torch.ops.aten, kind).input)
}


def recurrent_network(func: Any, args: Sequence[Any]) -> Callable[..., Any] | None:
    """What to call in place of `func`, if that is one. A packed sequence, which has one more argument, is left."""
    return _NETWORKS.get(func) if len(args) > 3 and isinstance(args[3], bool) else None
