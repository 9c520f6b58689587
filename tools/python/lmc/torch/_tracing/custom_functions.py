"""Traces a torch.autograd.Function with its own backward pass."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionMeta, _SingleLevelFunction
from torch.nn.modules._functions import BackwardHookFunction
from torch.utils._pytree import tree_leaves

from lmc.torch._tracing.graph import COTANGENTS, CUSTOM, Ref
from lmc.torch._tracing.tracer import Tracer, is_in_apply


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


def _takes_context(function: Any) -> bool:
    """Whether its forward does, and so it has no setup_context."""
    return function.setup_context is _SingleLevelFunction.setup_context


def _trace(
    tracer: Tracer, function: Any, positional: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    if function is BackwardHookFunction:
        tracer.function = "a module"
        tracer.refuse("it has a backward hook", "apply a torch.autograd.Function in its place")
    arguments = *positional, *keywords.values()
    inputs = [tracer.ref(each) if _is_float(each) else None for each in arguments]
    ctx = Context(arguments)
    with torch.no_grad():
        if _takes_context(function):
            result = function.forward(ctx, *positional, **keywords)
        else:
            result = function.forward(*positional, **keywords)
            function.setup_context(ctx, arguments, result)
    if not torch.is_grad_enabled():
        return result

    outputs = list(result) if isinstance(result, tuple) else [result]
    places = [
        i for i, y in enumerate(outputs) if _is_float(y) and not any(y is c for c in ctx.constants)
    ]
    values = [tracer.ref(outputs[i]) for i in places]
    cotangents = [torch.zeros_like(y) if isinstance(y, Tensor) else None for y in outputs]
    saved = [each for each in tree_leaves(vars(ctx)) if isinstance(each, Tensor)]
    for i in places:
        is_saved = any(outputs[i] is each for each in saved)
        outputs[i] = torch.empty_like(outputs[i])
        saved += [outputs[i]] * is_saved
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
    for each in saved:
        tracer.storage_of(each).is_in_context = True
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _leave_autograd(ctx: Any, _: Any, result: Any) -> None:
    """Else a parameter among the arguments would tie PyTorch's own graph to the trace."""
    outputs = result if isinstance(result, tuple) else (result,)
    ctx.mark_non_differentiable(*(y for y in outputs if isinstance(y, Tensor)))


@contextlib.contextmanager
def tracing_custom_functions(tracer: Tracer) -> Iterator[None]:
    """PyTorch has no hook for them, and `apply` is C++. This answers its lookups in the class."""
    thread = threading.current_thread()
    has_gradient = True

    def traced(function: Any) -> Callable[..., Any]:
        def forward(*args: Any, **kwargs: Any) -> Any:
            is_applied = is_in_apply()
            tracer.is_in_custom_function = True
            try:
                if not is_applied:
                    return function.forward(*args, **kwargs)
                takes_context = _takes_context(function)
                with torch.set_grad_enabled(has_gradient):
                    result = _trace(tracer, function, args[takes_context:], kwargs)
            finally:
                tracer.is_in_custom_function = False
            if takes_context:
                _leave_autograd(args[0], args, result)
            return result

        return forward

    def look_up(function: Any, name: str) -> Any:
        nonlocal has_gradient
        member = type.__getattribute__(function, name)
        if threading.current_thread() is not thread or tracer.is_in_custom_function:
            return member
        if name == "_backward_cls":  # It is asked for before gradients are turned off.
            has_gradient = torch.is_grad_enabled()
        if name == "setup_context" and member is not vars(_SingleLevelFunction)[name].__func__:
            return _leave_autograd
        return functools.wraps(member)(traced(function)) if name == "forward" else member

    FunctionMeta.__getattribute__ = look_up
    try:
        yield
    finally:
        del FunctionMeta.__getattribute__
