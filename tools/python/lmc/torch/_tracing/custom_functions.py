"""Traces a torch.autograd.Function with its own backward pass."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import _SingleLevelFunction

from lmc.torch._tracing.graph import COTANGENTS, CUSTOM, Ref
from lmc.torch._tracing.tracer import Tracer


class Context:
    """The `ctx` of both passes."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(map(_is_float, arguments))
        self.saved_tensors: tuple[Tensor | None, ...] = ()
        self.constants: list[Tensor] = []

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self.constants += tensors

    def set_materialize_grads(self, value: bool) -> None:
        pass

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        pass

    def mark_dirty(self, *tensors: Tensor) -> None:
        raise NotImplementedError("lmc.torch.scan takes no autograd.Function that works in place")


def _is_float(item: Any) -> bool:
    return isinstance(item, Tensor) and item.is_floating_point()


def _trace(tracer: Tracer, function: Any, arguments: tuple[Any, ...]) -> Any:
    inputs = [tracer.ref(each) if _is_float(each) else None for each in arguments]
    ctx = Context(arguments)
    with torch.no_grad():
        if function.setup_context is _SingleLevelFunction.setup_context:
            result = function.forward(ctx, *arguments)
        else:
            result = function.forward(*arguments)
            function.setup_context(ctx, arguments, result)
    if not torch.is_grad_enabled():
        return result

    outputs = list(result) if isinstance(result, tuple) else [result]
    places = [
        i for i, y in enumerate(outputs) if _is_float(y) and not any(y is c for c in ctx.constants)
    ]
    values = [tracer.ref(outputs[i]) for i in places]
    cotangents = [torch.zeros_like(y) if isinstance(y, Tensor) else None for y in outputs]
    for i in places:
        outputs[i] = torch.empty_like(outputs[i])
    first = len(tracer.nodes)
    tracer.add(COTANGENTS, (), [cotangents[i] for i in places])
    gradients = function.backward(ctx, *cotangents)
    gradients = gradients if isinstance(gradients, tuple) else (gradients,)
    pairs = [
        (x, tracer.ref(gradient.sum_to_size(tracer.nodes[x.node].results[x.index].shape)))
        for x, gradient in zip(inputs, gradients, strict=False)
        if x is not None and gradient is not None
    ]
    tracer.function = function.__name__
    tracer.add(CUSTOM, (values, pairs, Ref(first)), [outputs[i] for i in places])
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


@contextlib.contextmanager
def tracing_custom_functions(tracer: Tracer) -> Iterator[None]:
    """PyTorch has no hook for them, so this stands between Function.apply and its C++ half."""
    thread = threading.current_thread()

    def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
        if threading.current_thread() is thread:
            return _trace(tracer, function, args)
        return super(_SingleLevelFunction, function).apply(*args, **kwargs)

    _SingleLevelFunction.apply = classmethod(apply)
    try:
        yield
    finally:
        del _SingleLevelFunction.apply
