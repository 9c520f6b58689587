"""A recorded function as a differentiable PyTorch operator.

The operators lmc::forward and lmc::backward take the function as text, so an exported program holds
all of it. Eager calls on plain tensors skip them, since dispatch would double the host's time.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from lmc._core import Error
from lmc.torch._running.function import Extents, Function, Given, Variant
from lmc.torch._running.sized_call import SizedCall

Inputs = Sequence[Tensor | None]
PLAIN = {Tensor, torch.nn.Parameter, type(None)}
NO_FORWARD_MODE = (
    "lmc.torch has no forward-mode derivatives"
    "\n  to fix: use backward or torch.func.grad, or write this loop in PyTorch"
)


def apply(function: Function, inputs: Inputs, extents: Extents, precision: str) -> Sequence[Tensor]:
    """The function's outputs. An input of None is zeros."""
    if torch._C._get_tracing_state():
        raise Error(
            "lmc.torch cannot be traced by torch.jit.trace or exported to ONNX"
            "\n  to fix: use torch.export, or export the same weights in a plain PyTorch loop"
        )
    if forward_ad._current_level >= 0 and any(map(_has_tangent, inputs)):
        raise Error(NO_FORWARD_MODE)
    if precision == "f64":  # Such a plan has no other floats.
        inputs = [x.double() if x is not None and x.is_floating_point() else x for x in inputs]
    is_transformed = torch._C._are_functorch_transforms_active()
    is_dispatched = torch._C._len_torch_dispatch_stack() or not PLAIN.issuperset(map(type, inputs))
    if is_transformed or is_dispatched:
        return _through_operators(function, inputs, extents, precision, is_transformed)
    tensors = [x for x in inputs if x is not None]
    # A checkpoint's hooks drop what is saved, and have it computed again.
    is_hooked = torch._C._autograd._top_saved_tensors_default_hooks(False) is not None
    call = function.call_for(inputs, tensors, extents, precision, may_repeat=is_hooked)
    if not call.has_gradients:
        return call.forward(tensors)[:-1]
    outputs: Sequence[Tensor] = _apply_directly((call, not is_hooked), *tensors)
    return outputs


def _has_tangent(x: Tensor | None) -> bool:
    return x is not None and forward_ad.unpack_dual(x).tangent is not None


class Unmapped(torch.autograd.Function):
    """Says in lmc's terms which of torch.func's transforms it does not take."""

    @staticmethod
    def jvp(*_: Any) -> NoReturn:
        raise Error(NO_FORWARD_MODE)

    @staticmethod
    def vmap(*_: Any) -> NoReturn:
        raise Error(
            "lmc.torch does not work under torch.vmap, which jacrev uses too"
            "\n  to fix: make the mapped axis a part of the batch"
        )


class Direct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, how: tuple[SizedCall, bool], *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.call, ctx.is_eager = how
        *outputs, saved = ctx.call.forward(inputs)
        ctx.save_for_backward(saved, *inputs)
        ctx.set_materialize_grads(False)
        if ctx.call.reach:
            ctx.mark_non_differentiable(*ctx.call.reach.constants(outputs))
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, *inputs = ctx.saved_tensors

        def compute(*tensors: Tensor | None) -> Inputs:
            return list(ctx.call.backward(tensors[: len(inputs)], saved, tensors[len(inputs) :]))

        if torch.is_grad_enabled():
            gradients = Undifferentiable.apply(compute, *inputs, *cotangents)
        else:
            gradients = ctx.call.backward(inputs, saved, cotangents, ctx.is_eager)
        return None, *(ctx.call.reach.kept(gradients, cotangents) if ctx.call.reach else gradients)


# Function.apply first prepares for torch.func, which takes the other path.
_apply_directly = super(torch.autograd.Function, Direct).apply


class Undifferentiable(Unmapped):
    """Ties gradients to their sources, so that autograd cannot take them for constants."""

    @staticmethod
    def forward(compute: Any, *sources: Tensor | None) -> tuple[Tensor | None, ...]:
        return tuple(compute(*sources))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> NoReturn:
        raise Error(
            "lmc.torch has no second derivatives, so a gradient that passed through it cannot be "
            "differentiated\n  to fix: detach that gradient, or write this loop in PyTorch"
        )


# What an input is to an operator, which takes only the tensors that are there.
ABSENT, CONSTANT, WANTED = range(3)


def _through_operators(
    function: Function,
    inputs: Inputs,
    extents: Extents,
    precision: str,
    is_transformed: bool,
) -> list[Tensor]:
    if torch.onnx.is_in_onnx_export():
        raise Error(
            "lmc.torch cannot be exported to ONNX, which has no operator for it"
            "\n  to fix: export the same weights in a plain PyTorch loop"
        )
    tensors = [x for x in inputs if x is not None]
    records = torch.is_grad_enabled()
    roles = [ABSENT if x is None else CONSTANT + (records and x.requires_grad) for x in inputs]
    description = function.text, precision, [int(extent) for extent in extents], roles
    if is_transformed:
        return list(Transformable.apply(description, *tensors)[:-1])
    return list(forward(*description, tensors)[:-1])


def _find_call(
    text: str, precision: str, extents: list[int], roles: list[int], tensors: list[Tensor]
) -> SizedCall:
    rest = iter(tensors)
    given = [
        Given(next(rest).dtype, None, role == WANTED) if role != ABSENT else None for role in roles
    ]
    variant = Variant(tensors[0].device, precision, tuple(given))
    return Function.of(text).find_call(variant, tuple(extents))


@torch.library.custom_op("lmc::forward", mutates_args=())
def forward(
    function: str, precision: str, extents: list[int], roles: list[int], tensors: list[Tensor]
) -> list[Tensor]:
    """The outputs, and last the bytes that are saved for the backward pass."""
    return _find_call(function, precision, extents, roles, tensors).forward(tensors)


@forward.register_fake
def _forward_shapes(
    function: str, precision: str, extents: list[int], roles: list[int], tensors: list[Tensor]
) -> list[Tensor]:
    call = _find_call(function, precision, extents, roles, tensors)
    return [tensors[0].new_empty(spec.shape, dtype=spec.dtype) for spec in call.results]


@torch.library.custom_op("lmc::backward", mutates_args=())
def backward(
    function: str,
    precision: str,
    extents: list[int],
    roles: list[int],
    tensors: list[Tensor],
    saved: Tensor,
    cotangents: list[Tensor | None],
) -> list[Tensor]:
    """The gradients that are wanted."""
    call = _find_call(function, precision, extents, roles, tensors)
    return [x for x in call.backward(tensors, saved, cotangents) if x is not None]


@backward.register_fake
def _backward_shapes(*arguments: Any) -> list[Tensor]:
    roles = [role for role in arguments[3] if role != ABSENT]
    pairs = zip(arguments[4], roles, strict=True)
    return [x.new_empty(x.shape) for x, role in pairs if role == WANTED]


def _save(ctx: Any, description: Sequence[Any], tensors: Sequence[Tensor], saved: Tensor) -> None:
    ctx.description = description
    ctx.save_for_backward(saved, *tensors)
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, needed: Sequence[bool], cotangents: Inputs) -> list[Tensor | None]:
    *description, roles = ctx.description
    saved, *tensors = ctx.saved_tensors
    needs = iter(needed)
    now = [role and max(role, CONSTANT + next(needs)) for role in roles]

    def compute(saved: Tensor, *sources: Tensor | None) -> list[Tensor]:
        tensors = list(sources[: len(needed)])
        if now != roles:  # The program was exported without these gradients.
            saved = forward(*description, now, tensors)[-1]
        return list(backward(*description, now, tensors, saved, list(sources[len(needed) :])))

    found = iter(Undifferentiable.apply(compute, saved, *tensors, *cotangents[:-1]))
    gradients = [next(found) if role == WANTED else None for role in now if role != ABSENT]
    wants = [role == WANTED if role != ABSENT else None for role in now]
    reach = Function.of(description[0]).reach(wants)
    return reach.kept(gradients, cotangents) if reach else gradients


def _operator_context(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    _save(ctx, inputs[:-1], inputs[-1], output[-1])


def _operator_gradients(ctx: Any, cotangents: Inputs) -> tuple[Any, ...]:
    return *[None] * 4, _gradients(ctx, ctx.needs_input_grad[-1], cotangents)


forward.register_autograd(_operator_gradients, setup_context=_operator_context)


class Transformable(Unmapped):
    """torch.func does not take an operator's own gradient."""

    @staticmethod
    def forward(description: Sequence[Any], *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(forward(*description, list(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        _save(ctx, inputs[0], inputs[1:], output[-1])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *_gradients(ctx, ctx.needs_input_grad[1:], cotangents)
