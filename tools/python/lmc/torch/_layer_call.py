"""What lmc.torch's modules share: a call of recorded layers, by PyTorch's rules for precision."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lmc.torch._running.autograd import apply
from lmc.torch._running.function import Function
from lmc.torch._tracing.step import is_tracing
from lmc.torch._tracing.tracer import StepError, users_line
from lmc.torch._types import autocast_dtype, layers_allow_tf32, precision_for


@torch.compiler.allow_in_graph
def run_layers(text: str, inputs: Sequence[Tensor | None], precision: str | None) -> list[Tensor]:
    """The first input is x, and the last a parameter. Layers that draw numbers get a seed."""
    if is_tracing():
        raise StepError(
            f"lmc.torch.scan cannot take the layer at {users_line()}: it is a scan itself"
            "\n  to fix: call it before the scan, or write out its cell"
        )
    function = Function.of(text)
    x, parameter = inputs[0], inputs[-1]
    assert x is not None
    if function.draws:
        inputs = [*inputs, torch.randint(1 << 62, [], device=x.device)]
    if x.dtype == torch.float64:
        precision = "f64"
    elif precision is None:
        dtype = autocast_dtype(x.device.type) or (x if parameter is None else parameter).dtype
        precision = precision_for(x.device, [dtype], x.is_cuda and layers_allow_tf32())
    extents = int(x.shape[1]), int(x.shape[0])
    return list(apply(function, inputs, extents, precision))


def weights_of(module: nn.Module, names: Sequence[str]) -> list[Tensor]:
    """As getattr gives them, which is slow for a parameter."""
    parameters = module._parameters
    return [parameters[name] if name in parameters else getattr(module, name) for name in names]


def checked_lengths(lengths: Tensor | Sequence[int], batch: int, steps: int) -> Tensor:
    lengths = torch.as_tensor(lengths)
    if lengths.shape != (batch,) or lengths.dtype not in (torch.int32, torch.int64):
        raise ValueError(
            f"expected lengths [{batch}] of integers, not {list(lengths.shape)} of {lengths.dtype}"
        )
    return lengths.clamp(0, steps)
