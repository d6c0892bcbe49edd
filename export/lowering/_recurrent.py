"""A recurrent layer as ONNX's LSTM, GRU or RNN."""

from typing import Any

import torch
from torch import Tensor

# By PyTorch's function: the node, and for each of its gates in turn, the place where PyTorch has it.
_NODES = {
    "lstm": ("LSTM", (0, 3, 1, 2)),
    "gru": ("GRU", (1, 0, 2)),
    "rnn_tanh": ("RNN", (0,)),
    "rnn_relu": ("RNN", (0,)),
}


def lower_rnn_layer(kind: str, x: Tensor, states: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
    (node, order), (directions, _, hidden), (steps, batch, _) = _NODES[kind], states[0].shape, x.shape
    reordered = [torch.cat([weight[gate * hidden : (gate + 1) * hidden] for gate in order]) for weight in weights]
    of_input, of_state, *biases = (torch.stack(reordered[place::4]) for place in range(4))
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": "forward" if directions == 1 else "bidirectional"}
    if kind == "gru":
        attributes["linear_before_reset"] = 1
    if node == "RNN":
        attributes["activations"] = ["Relu" if kind == "rnn_relu" else "Tanh"] * directions
    sequence, *last = torch.onnx.ops.symbolic_multi_out(
        node,
        [x, of_input, of_state, torch.cat(biases, 1), None, *states],
        attributes,
        dtypes=[x.dtype] * (1 + len(states)),
        shapes=[[steps, directions, batch, hidden], *[[directions, batch, hidden]] * len(states)],
    )
    sequence = sequence.squeeze(1) if directions == 1 else sequence.transpose(1, 2).flatten(2)
    return [result if result.device == x.device else result.to(x.device) for result in (sequence, *last)]
