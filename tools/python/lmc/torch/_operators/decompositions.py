"""Operators that are traced as others. PyTorch has most such rules, and these add to them."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_leaves

from lmc.torch._operators.table import OPERATORS

aten = torch.ops.aten


def _split(x: Tensor, sizes: int | list[int], dim: int = 0) -> list[Tensor]:
    extent = x.shape[dim]
    if isinstance(sizes, int):
        sizes = [min(sizes, extent - start) for start in range(0, extent, sizes)]
    starts = [sum(sizes[:i]) for i in range(len(sizes))]
    return [aten.slice(x, dim, a, a + n) for a, n in zip(starts, sizes, strict=True)]


def _lstm_cell(
    from_x: Tensor, from_h: Tensor, c: Tensor, *biases: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    # What no carry feeds is summed first, so that it leaves the loop.
    if biases and biases[0] is not None and biases[1] is not None:
        from_x = from_x + (biases[0] + biases[1])
    gates = from_x + from_h
    i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c, gates


def _gru_cell(
    from_x: Tensor, from_h: Tensor, h: Tensor, *biases: Tensor | None
) -> tuple[Tensor, Tensor]:
    if biases and biases[0] is not None and biases[1] is not None:
        from_x, from_h = from_x + biases[0], from_h + biases[1]
    (xr, xz, xn), (hr, hz, hn) = from_x.chunk(3, 1), from_h.chunk(3, 1)
    n = (xn + (xr + hr).sigmoid() * hn).tanh()
    return n + (xz + hz).sigmoid() * (h - n), from_x


def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    half = torch.linalg.solve_triangular(lower, b, upper=False)
    return torch.linalg.solve_triangular(lower.mT, half, upper=True)


def _batch_norm(x: Tensor, gain: Any, bias: Any, mean: Any, variance: Any, *options: Any) -> Any:
    is_training, _, epsilon = options[-3:] if len(options) > 2 else (False, *options)
    if is_training and mean is not None:
        mean.add_(0)  # It would change the running statistics, which the tracer refuses.
    if is_training:
        variance, mean = torch.var_mean(x, [0, *range(2, x.dim())], correction=0)
    shape = [-1] + [1] * (x.dim() - 2)
    scale = (variance + epsilon).rsqrt()
    y = (x - mean.view(shape)) * scale.view(shape)
    y = y if gain is None else y * gain.view(shape)
    return (y if bias is None else y + bias.view(shape)).to(x.dtype), mean, scale


def _group_norm(x: Tensor, gain: Any, bias: Any, rows: int, *sizes: Any) -> Any:
    groups, epsilon = sizes[-2:]
    grouped = x.reshape(rows, groups, -1)
    y, mean, scale = torch.native_layer_norm(grouped, grouped.shape[2:], None, None, epsilon)
    shape = [-1] + [1] * (x.dim() - 2)
    y = y.view(x.shape) if gain is None else y.view(x.shape) * gain.view(shape)
    return (y if bias is None else y + bias.view(shape)).to(x.dtype), mean[..., 0], scale[..., 0]


def _slope_at_zero(function: Callable[[Tensor], Tensor]) -> float:
    """PyTorch's versions differ. This starts none of autograd's threads, which forbid a fork."""
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.zeros([], device="cpu", requires_grad=True)
        backward: Any = function(x).grad_fn
        return float(tree_leaves(backward(torch.ones_like(x)))[0])


CLAMP_HAS_SLOPE_ON_A_BOUND = _slope_at_zero(lambda x: x.clamp(min=0)) == 1
FMAX_SHARES_A_TIE = _slope_at_zero(lambda x: x.fmax(x)) < 1
# These have no slope on a bound in any version, though their rules use clamp.
FLAT_ON_A_BOUND = {"grid_sampler_2d", "multi_margin_loss"}
_is_flat_on_a_bound = ContextVar("is_flat_on_a_bound", default=not CLAMP_HAS_SLOPE_ON_A_BOUND)


def _flat_on_a_bound(rule: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    token = _is_flat_on_a_bound.set(True)
    try:
        return rule(*args, **kwargs)
    finally:
        _is_flat_on_a_bound.reset(token)


def _clamp(x: Tensor, low: Any = None, high: Any = None) -> Any:
    if not _is_flat_on_a_bound.get():
        return NotImplemented
    if isinstance(low, Tensor) and isinstance(high, Tensor):
        unshared = torch.where(x < low, low, torch.where(x > high, high, x))
        return torch.where(low == high, unshared, x.maximum(low).minimum(high))
    if isinstance(low, Tensor) or isinstance(high, Tensor):
        return x.minimum(high) if low is None else x.maximum(low)
    if not x.is_floating_point():
        return NotImplemented
    x = x if low is None else x.masked_fill(x <= low, low)
    return x if high is None else x.masked_fill(x >= high, high)


def _ignoring_nan(extreme: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Any:
    if not FMAX_SHARES_A_TIE:
        return NotImplemented
    return torch.where(b.isnan(), a, torch.where(a.isnan(), b, extreme(a, b)))


def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, **options: Any
) -> Any:
    shape = [-1 if axis == dim % x.dim() else 1 for axis in range(x.dim())]
    return x.scatter_reduce(dim, index.long().view(shape).expand_as(source), source, how, **options)


def _within(extent: int, index: Tensor) -> Tensor:
    """PyTorch's rules end in index_put, which would count a negative one from the end."""
    places = torch.arange(extent, dtype=index.dtype, device=index.device)
    return places.index_select(0, index.flatten()).view(index.shape)


def _write_along(
    operator: Any, x: Tensor, dim: int, index: Tensor, *rest: Any, **options: Any
) -> Any:
    index = _within(x.size(dim) if x.dim() else 1, index)
    return decomposition_table[operator](x, dim, index, *rest, **options)


def _index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Any:
    index = torch.where(index < 0, index + (x.size(dim) if x.dim() else 1), index)
    return decomposition_table[aten.index_fill.int_Tensor](x, dim, index, value)


def _unpool(operator: Any, x: Tensor, index: Tensor, size: list[int], *rest: Any) -> Any:
    return decomposition_table[operator](x, _within(math.prod(size), index), size, *rest)


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    places = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.flatten().index_select(0, places).view(x.shape), x)


def _multilabel_margin(x: Tensor, labels: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """The labels end at the first -1. PyTorch 2.11's rule reads on."""
    x, ids = torch.atleast_1d(x, labels)
    is_label = (ids < 0).cumsum(-1) == 0
    classes = torch.arange(x.shape[-1], device=x.device)
    is_target = (ids.masked_fill(~is_label, -1).unsqueeze(-1) == classes).any(-2)
    margins = 1 - x.gather(-1, ids * is_label).unsqueeze(-1) + x.unsqueeze(-2)
    counts = is_label.unsqueeze(-1) & ~is_target.unsqueeze(-2)
    losses = torch.where(counts, margins.relu(), 0).sum(-2).mean(-1)
    reduce: Any = (torch.clone, torch.mean, torch.sum)[reduction]
    return reduce(losses), is_target.to(x.dtype).view(labels.shape)


def _distances(a: Tensor, b: Tensor, order: float, _: Any) -> Tensor:
    return aten.linalg_vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), order, [-1])


def _in_dimensions(x: Tensor, shape: list[int], kept: list[int]) -> Tensor:
    sizes = dict(zip(kept, x.shape, strict=True))
    return x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]).expand(shape)


ATEN: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(
        ["split", "unsafe_split", "split_with_sizes", "unsafe_split_with_sizes"], _split
    ),
    "unbind": lambda x, dim=0: [x.select(dim, i) for i in range(x.shape[dim])],
    "stack": lambda parts, dim=0: torch.cat([part.unsqueeze(dim) for part in parts], dim),
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_gru_cell": _gru_cell,
    "cholesky_solve": _cholesky_solve,
    "cholesky_inverse": lambda factor, upper=False: _cholesky_solve(
        torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device), factor, upper
    ),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "fmax": partial(_ignoring_nan, torch.maximum),
    "fmin": partial(_ignoring_nan, torch.minimum),
    "index_reduce": _index_reduce,
    "index_add": partial(_write_along, aten.index_add.default),
    "index_copy": partial(_write_along, aten.index_copy.default),
    "index_fill": _index_fill,
    "max_unpool2d": partial(_unpool, aten.max_unpool2d.default),
    "max_unpool3d": partial(_unpool, aten.max_unpool3d.default),
    "masked_scatter": _masked_scatter,
    "multilabel_margin_loss_forward": _multilabel_margin,
    "_cdist_forward": _distances,
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "cudnn_batch_norm": lambda x, *rest: (*_batch_norm(x, *rest), x.new_empty(0)),
    "trace": lambda x: x.diagonal().sum(),
    "_linalg_check_errors": lambda *_, **__: None,
    "_assert_tensor_metadata": lambda *_, **__: None,
}
# PyTorch's own rules end in these. Each other one is the table's operator of the same name.
PRIMITIVES: dict[str, Callable[..., Any]] = {
    "convert_element_type": lambda x, dtype: x.to(dtype),
    "broadcast_in_dim": _in_dimensions,
    "iota": lambda n, *, start, step, requires_grad, **how: start + step * torch.arange(n, **how),
    "reshape": aten.reshape,
    "view_of": aten.alias,
    "copy_strided": lambda x, strides: x.new_empty_strided(x.shape, strides).copy_(x),
    "transpose": aten.permute,
    "rev": aten.flip,
    "sum": lambda x, dims, **_: x.sum(dims),
    "var": lambda x, dims, correction=1, **_: x.var(dims, correction=correction),
    "split_dim": lambda x, dim, outer: x.unflatten(dim, (outer, -1)),
    "collapse_view": torch.flatten,
    "device_put": lambda x, device, *_: x.to(device),
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
}


def decomposition_of(operator: Any) -> Callable[..., Any] | None:
    name = operator.overloadpacket.__name__
    if operator.namespace == "prims":
        # The rule for an operator that is not in the table would lead back here.
        return PRIMITIVES.get(name) or (getattr(aten, name, None) if name in OPERATORS else None)
    if operator.namespace == "aten" and name in ATEN:
        return ATEN[name]
    if operator._can_decompose():
        return operator.decompose  # type: ignore[no-any-return]
    rule = None if is_in_table(operator) else decomposition_table.get(operator)
    return partial(_flat_on_a_bound, rule) if rule and name in FLAT_ON_A_BOUND else rule


def is_in_table(operator: Any) -> bool:
    return bool(operator.namespace == "aten" and operator.overloadpacket.__name__ in OPERATORS)
