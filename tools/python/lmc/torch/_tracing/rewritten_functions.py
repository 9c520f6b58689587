"""Functions that would choose a library's kernel, in plain operators."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _layers(
    cell: Callable[..., Any],
    x: Tensor,
    hx: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    _has_biases: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """nn.LSTM and its like, which a decoder's step calls on one token."""
    states = [hx] if isinstance(hx, Tensor) else list(hx)
    directions = 1 + is_bidirectional
    count = len(weights) // (layers * directions)
    x = x.transpose(0, 1) if batch_first else x
    finals = []
    for layer in range(layers):
        x = functional.dropout(x, dropout, is_training and layer > 0)
        halves = []
        for index in range(layer * directions, (layer + 1) * directions):
            state, ys = [each[index] for each in states], []
            order = -1 if index % directions else 1
            for token in x.unbind()[::order]:
                own = weights[index * count : (index + 1) * count]
                state = cell(token, state if len(state) > 1 else state[0], *own)
                state = [state] if isinstance(state, Tensor) else list(state)
                ys.append(state[0])
            halves.append(torch.stack(ys[::order]))
            finals.append(state)
        x = torch.cat(halves, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def _bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    mixed = functional.linear(b, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    y = (mixed * a.unsqueeze(-2)).sum(-1)
    return y if bias is None else y + bias


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    torch.bilinear: _bilinear,
    torch.lstm: partial(_layers, torch.lstm_cell),
    torch.gru: partial(_layers, torch.gru_cell),
    torch.rnn_tanh: partial(_layers, torch.rnn_tanh_cell),
    torch.rnn_relu: partial(_layers, torch.rnn_relu_cell),
}
