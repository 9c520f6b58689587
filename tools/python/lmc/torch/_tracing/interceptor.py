"""Sees each call of the user's before PyTorch does, for what its dispatcher would hide."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from lmc.torch._tracing import rewritten_functions
from lmc.torch._tracing.one_hot import one_hot
from lmc.torch._tracing.tracer import Tracer

DIFFERENTIATES = {"grad", "backward", "requires_grad_", "register_hook", "retain_grad"}
FROM_NUMBERS = {"tensor", "as_tensor", "asarray", "new_tensor"}


def _einsum_arguments(equation: Any, *operands: Any) -> tuple[str, tuple[Any, ...]]:
    listed = operands[0] if operands and isinstance(operands[0], list | tuple) else operands
    # That of one operand may be a view of it.
    return "einsum" if isinstance(equation, str) and len(listed) > 1 else "", (equation, listed)


CONTRACTIONS: dict[Any, Callable[..., tuple[str, tuple[Any, ...]]]] = {
    torch.einsum: _einsum_arguments,
    torch.nn.functional.linear: lambda input, weight, bias=None: ("linear", (input, weight, bias)),
    **dict.fromkeys(
        [torch.matmul, Tensor.matmul, Tensor.__matmul__],
        lambda input, other: ("matmul", (input, other)),
    ),
}


def _lists_tensors(item: Any) -> bool:
    return isinstance(item, list | tuple) and any(isinstance(x, Tensor) for x in tree_leaves(item))


class Interceptor(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, profile = kwargs or {}, sys.getprofile()
        # Unless it calls back, what PyTorch runs from here on reads nothing of the user's.
        if not any(map(callable, (*args, *kwargs.values()))):
            sys.setprofile(None)
        try:
            return self._call(func, args, kwargs)
        finally:
            sys.setprofile(profile)

    def _call(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        tracer = self.tracer
        name = getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            name = f"{'setting ' * (name == '__set__')}{func.__self__.__name__}"
        tracer.function = name.strip("_") if name.startswith("__") else name.lstrip("_")
        if name.startswith("setting"):
            tracer.refuse("it changes a tensor's attribute", "make a new tensor instead")
        if torch._C._are_functorch_transforms_active():
            tracer.function = "vmap, or another transform of torch.func,"
            tracer.refuse("it hides its operators", "write out the batch or the derivative")
        if name in DIFFERENTIATES:
            tracer.refuse("a step cannot use autograd itself", "write out the derivative")
        if name in ("tolist", "numpy", "__array__", "data_ptr"):
            tracer.refuse("it reads a tensor's value in Python", "read it before the scan")
        if name in FROM_NUMBERS and any(map(_lists_tensors, args)):
            tracer.refuse("it reads a tensor's value in Python", "use torch.stack")
        # A Size must not become a tuple: x.new takes one for a shape, and the other for elements.
        args, kwargs = tree_map_only(
            Tensor, tracer.stand_in, (args, kwargs), is_leaf=lambda x: isinstance(x, torch.Size)
        )
        if name == "detach_":
            return tracer.detach_in_place(args[0])
        if name == "data":
            return tracer.data_of(args[0])
        if name == "requires_grad":
            return tracer.may_need_gradient(args[0])
        if name in ("__getitem__", "__setitem__"):
            x, key, *value = args
            args = *rewritten_functions.without_scalar_tensors(x, key, tracer.select), *value
        if func is torch.nn.functional.one_hot:
            return one_hot(tracer, *args, **kwargs)
        if func in CONTRACTIONS and "out" not in kwargs:
            return tracer.contract(*CONTRACTIONS[func](*args, **kwargs), func(*args, **kwargs))
        return rewritten_functions.FUNCTIONS.get(func, func)(*args, **kwargs)
