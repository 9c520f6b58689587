"""Functions that would choose a library's kernel, or read values or strides, in plain operators."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

INDEX_TYPES = torch.int32, torch.int64


def _layers(
    cell: Callable[..., Any],
    x: Tensor,
    hx: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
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
    of_cell = 4 if has_biases else 2  # A projection may follow.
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
                state = cell(token, state if len(state) > 1 else state[0], *own[:of_cell])
                state = [state] if isinstance(state, Tensor) else list(state)
                if count > of_cell:
                    state[0] = functional.linear(state[0], own[-1])
                ys.append(state[0])
            halves.append(torch.stack(ys[::order]))
            finals.append(state)
        x = torch.cat(halves, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def _lstm_cell(x: Tensor, state: Sequence[Tensor], *weights: Tensor) -> Sequence[Tensor]:
    """PyTorch's own takes no h that has been projected."""
    h, c = state
    if h.shape == c.shape:
        return list(torch.lstm_cell(x, state, *weights))
    from_x, from_h = functional.linear(x, *weights[::2]), functional.linear(h, *weights[1::2])
    return list(torch.ops.aten._thnn_fused_lstm_cell(from_x, from_h, c)[:2])


def without_scalar_tensors(
    x: Tensor, key: Any, select: Callable[[Tensor, int, Tensor], Tensor]
) -> tuple[Tensor, Any]:
    """Applies the integer tensors with no axes in x[key]. Returns that, and the rest of the key."""

    def is_scalar(part: Any) -> bool:
        return isinstance(part, Tensor) and not part.dim() and part.dtype in INDEX_TYPES

    def axes_taken(part: Any) -> int:
        if isinstance(part, Tensor) and part.dtype == torch.bool:
            return len(part.shape)
        return int(not (part is None or part is ... or isinstance(part, bool)))

    parts = key if isinstance(key, tuple) else (key,)
    if not any(map(is_scalar, parts)):
        return x, key
    axis, unnamed = 0, x.dim() - sum(map(axes_taken, parts))
    for part in parts:
        if is_scalar(part):
            x = select(x, axis, part)
        else:
            axis += unnamed if part is ... else axes_taken(part)
    return x, tuple(part for part in parts if not is_scalar(part))


def _bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    mixed = functional.linear(b, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    y = (mixed * a.unsqueeze(-2)).sum(-1)
    return y if bias is None else y + bias


def _fill_diagonal(x: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    if x.dim() != 2 or wrap:
        return x.fill_diagonal_(fill_value, wrap)
    x.diagonal().fill_(fill_value)
    return x


def _rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    slope = torch.empty_like(input).uniform_(lower, upper) if training else (lower + upper) / 2
    y = torch.where(input > 0, input, input * slope)
    return input.copy_(y) if inplace else y


def _gaussian_nll_loss(
    mean: Tensor, target: Tensor, var: Any, *, full: bool, eps: float, reduction: str
) -> Tensor:
    """Without PyTorch's check that no variance is negative."""
    var = var.clone() if isinstance(var, Tensor) else torch.full_like(mean, var)
    with torch.no_grad():
        var.clamp_(min=eps)
    var = var.unsqueeze(-1) if var.shape == mean.shape[:-1] else var
    losses = 0.5 * (var.log() + (mean - target) ** 2 / var)
    losses = losses + 0.5 * math.log(2 * math.pi) if full else losses
    reduce: Any = {"none": torch.clone, "mean": torch.mean, "sum": torch.sum}
    if reduction not in reduce:
        raise ValueError(f"{reduction} is not a valid reduction")
    return reduce[reduction](losses)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    Tensor.fill_diagonal_: _fill_diagonal,
    torch.bilinear: _bilinear,
    functional.gaussian_nll_loss: _gaussian_nll_loss,
    functional.rrelu: _rrelu,
    torch.rrelu: _rrelu,
    torch.rrelu_: partial(_rrelu, inplace=True),
    torch.lstm: partial(_layers, _lstm_cell),
    torch.gru: partial(_layers, torch.gru_cell),
    torch.rnn_tanh: partial(_layers, torch.rnn_tanh_cell),
    torch.rnn_relu: partial(_layers, torch.rnn_relu_cell),
}
