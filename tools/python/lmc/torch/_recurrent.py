"""Layers of a cell, with the interface of torch.nn.LSTM."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import lmc
from lmc import _core
from lmc.torch._layer_call import checked_lengths, run_layers, weights_of
from lmc.torch._running.function import ENTRY, Function
from lmc.torch._running.sized_call import synchronize
from lmc.torch._types import stored_as

# How the builder's layers name their tensors.
PARAMETER_PREFIX = "rnn."
STATE_PREFIX = "rnn.state."


class Form(NamedTuple):
    """The choices that change the graph, and not just its sizes."""

    is_training: bool
    has_lengths: bool
    dropout: float


class Recurrent(nn.Module):
    """Layers of a cell: a function of an `lmc.Layer`, or the name of a stock one.

    Arguments, shapes and parameter names are those of `torch.nn.LSTM`. `precision` is that of
    `lmc compile`. `round_steps` has no effect, since no call is padded.
    """

    def __init__(
        self,
        cell: lmc.Cell | str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        heads: int = 1,
        precision: str | None = None,
        round_steps: bool = True,
    ) -> None:
        super().__init__()
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError("input_size, hidden_size and num_layers must be at least 1")
        self.cell, self.input_size, self.hidden_size = cell, input_size, hidden_size
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, dropout
        self.bidirectional, self.heads, self.precision = bidirectional, heads, precision
        self._functions: dict[tuple[Any, ...], str] = {}

        model, evaluating = (self._record(Form(each, False, dropout)) for each in (True, False))
        if _shapes(model) != _shapes(evaluating):
            raise lmc.Error(
                "a cell must have the same parameters and states in training and evaluation"
            )
        self._fills = {p.name: (p.fill.kind, p.fill.a, p.fill.b) for p in model.parameters}
        self._names = list(map(_short, self._fills))
        for parameter in model.parameters:
            tensor = torch.empty(_extents(parameter.name, parameter.shape))
            self.register_parameter(_short(parameter.name), nn.Parameter(tensor))
        self.reset_parameters()

        # For each of the cell's states, such as h and c, its name in every layer and direction.
        self._states: dict[str, list[str]] = {}
        self._state_shapes: dict[str, list[int]] = {}
        for state in model.states:
            if state.name.startswith(STATE_PREFIX):
                kind = state.name.rpartition("_l")[0]
                if "." in kind.removeprefix(STATE_PREFIX):  # h.next is what h becomes
                    raise lmc.Error(f"a state's own name must have no dot, unlike in {kind}")
                self._states.setdefault(kind, []).append(state.name)
                shape = _extents(state.name, state.shape[1:])
                if self._state_shapes.setdefault(kind, shape) != shape:
                    raise lmc.Error(
                        f"a state has one shape in all layers, but {state.name} is {shape} "
                        f"and {self._states[kind][0]} is {self._state_shapes[kind]}"
                    )
            elif not state.name.startswith("random."):
                raise lmc.Error(f"a cell's state must come from layer.state, unlike {state.name}")

    def reset_parameters(self) -> None:
        for name, (kind, a, b) in self._fills.items():
            parameter = getattr(self, _short(name))
            if kind == "constant":
                nn.init.constant_(parameter, a)
            else:
                (nn.init.uniform_ if kind == "uniform" else nn.init.normal_)(parameter, a, b)

    def forward(
        self,
        x: Tensor,
        hx: Tensor | Sequence[Tensor] | None = None,
        lengths: Tensor | Sequence[int] | None = None,
    ) -> tuple[Tensor, Any]:
        """Returns the output of every step, and the last state.

        A state, such as the first one `hx`, is a tensor [layers * directions, batch, ...], or a
        tuple of them if the cell has several. With `lengths` [batch], each row runs only its first
        so many steps.
        """
        parameters = weights_of(self, self._names)
        self._check(x, parameters)
        if self.batch_first:
            x = x.transpose(0, 1)
        steps, batch = x.shape[:2]
        inputs: list[Tensor | None] = [x]
        if lengths is not None:
            inputs.append(checked_lengths(lengths, batch, steps).to(x.device))
        inputs += [None] * len(self._states) if hx is None else self._checked_state(hx, x)
        dtype = parameters[0].dtype if parameters else torch.float32
        text = self._function(self.training, lengths is not None, self.dropout, dtype)
        y, *last = run_layers(text, [*inputs, *parameters], self.precision)
        state = last[0] if len(last) == 1 else tuple(last)
        return y.transpose(0, 1) if self.batch_first else y, state

    def flatten_parameters(self) -> None:
        """Does nothing. Code that was written for torch.nn.LSTM calls it."""

    def synchronize(self) -> None:
        """Waits for lmc's work on the GPU, and raises lmc.Error if it met a fault."""
        synchronize()

    def extra_repr(self) -> str:
        cell = getattr(self.cell, "__name__", self.cell)
        return f"{cell}, {self.input_size}, {self.hidden_size}, num_layers={self.num_layers}"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_functions": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        outdated = "_calls", "_recordings", "_first_steps", "round_steps"  # of lmc 0.1
        kept = {name: value for name, value in state.items() if name not in outdated}
        super().__setstate__(
            {"heads": 1, **kept, "_functions": {}, "_names": list(map(_short, kept["_fills"]))}
        )

    @torch.compiler.assume_constant_result
    def _function(self, *choices: Any) -> str:
        """Its inputs are x, lengths if it has them, the states, and the parameters."""
        if choices not in self._functions:
            *fields, dtype = choices
            model = self._record(Form._make(fields))
            pure = _core._pure_function(model, ENTRY, list(self._states.items()), stored_as(dtype))
            self._functions[choices] = Function.of(pure).text
        return self._functions[choices]

    def _record(self, form: Form) -> lmc.Model:
        builder = lmc.Builder()
        steps, batch = builder.dimension("steps", 1), builder.dimension("batch", 1)

        def layers(entry: lmc.EntryPoint) -> None:
            x = entry.input("x", [steps, batch, self.input_size])
            lengths = entry.input("lengths", [batch], "i32") if form.has_lengths else None
            for index in range(self.num_layers):
                if index > 0 and form.is_training:
                    x = lmc.dropout(entry, x, form.dropout)
                directions = [
                    lmc.recurrent_layer(
                        entry,
                        self.cell,
                        x,
                        self.hidden_size,
                        index=index,
                        state_prefix="rnn",
                        is_training=form.is_training,
                        reverse=reverse,
                        lengths=lengths,
                        heads=self.heads,
                    )
                    for reverse in ([False, True] if self.bidirectional else [False])
                ]
                x = lmc.concat(directions)
            entry.output("y", x)

        builder.entry_point(ENTRY, layers)
        model = builder.finish()
        if others := _core._inputs_of(model)[1 + form.has_lengths :]:
            raise lmc.Error(
                f"the cell asks for the input '{others[0][0]}', which nobody gives: "
                "join it to x, or make it a state"
            )
        return model

    def _check(self, x: Tensor, parameters: list[Tensor]) -> None:
        if not isinstance(x, Tensor):
            raise TypeError(
                f"expected a tensor, not a {type(x).__name__}: pad it, and give lengths"
            )
        if x.dim() != 3 or x.shape[2] != self.input_size or x.numel() == 0:
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"expected an input [{axes}, {self.input_size}] with some elements, "
                f"not {list(x.shape)}"
            )
        if x.device.type not in ("cpu", "cuda") or not x.is_floating_point():
            raise ValueError(f"expected floats on cpu or cuda, not {x.dtype} on {x.device}")
        is_wide, device = x.dtype is torch.float64, x.device
        for name, parameter in zip(self._names, parameters, strict=True):
            if (parameter.dtype is torch.float64) != is_wide or parameter.device != device:
                raise ValueError(
                    f"the input is {x.dtype} on {x.device}, "
                    f"but {name} is {parameter.dtype} on {parameter.device}"
                )
        if self.precision is not None and (self.precision == "f64") != is_wide:
            raise ValueError(f"precision {self.precision} does not suit tensors of {x.dtype}")

    def _checked_state(self, state: Tensor | Sequence[Tensor], x: Tensor) -> list[Tensor]:
        parts, batch = [state] if isinstance(state, Tensor) else state, x.shape[1]
        shapes = [[len(self._states[k]), batch, *rest] for k, rest in self._state_shapes.items()]
        if (given := [list(part.shape) for part in parts]) != shapes:
            kinds = [kind.removeprefix(STATE_PREFIX) for kind in self._states]
            raise ValueError(f"expected the state {kinds} as {shapes}, not {given}")
        return [part if part.device == x.device else part.to(x.device) for part in parts]


def _short(name: str) -> str:
    return name.removeprefix(PARAMETER_PREFIX)


def _shapes(model: lmc.Model) -> dict[str, str]:
    states = [state for state in model.states if state.name.startswith(STATE_PREFIX)]
    return {variable.name: str(variable.shape) for variable in [*model.parameters, *states]}


def _extents(name: str, shape: Sequence[int | lmc.Dim]) -> list[int]:
    extents = [extent for extent in shape if isinstance(extent, int)]
    if len(extents) < len(shape):
        raise lmc.Error(f"the size of {name} must not change from call to call, as {shape} does")
    return extents
