"""Layers of a cell, with the interface of torch.nn.LSTM."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import lmc
from lmc._core import _input_names
from lmc.torch._compiled import ENTRY, Calls, Variant

# How the builder's layers name their tensors, and its random numbers' key.
PARAMETER_PREFIX = "rnn."
STATE_PREFIX = "rnn.state."
SEED = "random.seed"


class Form(NamedTuple):
    """The choices that change the graph, and not just its sizes."""

    is_training: bool
    has_lengths: bool
    dropout: float


class Recording(NamedTuple):
    model: lmc.Model
    draws: bool
    takes_padding: bool


def rounded_up(steps: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ...: two sizes for each doubling."""
    unit = 1 << max(steps.bit_length() - 2, 0)
    return -(-steps // unit) * unit


class Recurrent(nn.Module):
    """Layers of a cell: a function of an `lmc.Layer`, or the name of a stock one.

    Arguments, shapes and parameter names are those of `torch.nn.LSTM`. `precision` is that of
    `lmc compile`. Unless `round_steps` is false, calls of about the same length share a plan,
    where that is sure to change no result.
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
        precision: str | None = None,
        round_steps: bool = True,
    ) -> None:
        super().__init__()
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError("input_size, hidden_size and num_layers must be at least 1")
        self.cell, self.input_size, self.hidden_size = cell, input_size, hidden_size
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, dropout
        self.bidirectional, self.precision, self.round_steps = bidirectional, precision, round_steps
        self._recordings: dict[Form, Recording] = {}
        self._first_steps: int | None = None

        model = self._recording(Form(is_training=True, has_lengths=False, dropout=dropout)).model
        self._recording(Form(is_training=False, has_lengths=False, dropout=dropout))  # checks it
        self._fills = {p.name: (p.fill.kind, p.fill.a, p.fill.b) for p in model.parameters}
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
                        f"a state has one width in all layers, but {state.name} is {shape} "
                        f"and {self._states[kind][0]} is {self._state_shapes[kind]}"
                    )
            elif not state.name.startswith("random."):
                raise lmc.Error(f"a cell's state must come from layer.state, unlike {state.name}")
        self._calls = Calls(steady=self._fills, stacks=self._states)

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

        A state, such as the first one `hx`, is a tensor [layers * directions, batch, width], or a
        tuple of them if the cell has several. With `lengths` [batch], each row runs only its first
        so many steps.
        """
        inputs = {name: getattr(self, _short(name)) for name in self._fills}
        precision = self._check(x, inputs)
        if self.batch_first:
            x = x.transpose(0, 1)
        steps, batch = x.shape[:2]
        if lengths is not None:
            lengths = _checked_lengths(torch.as_tensor(lengths), batch).to(x.device).clamp(0, steps)
        if hx is not None:
            inputs |= self._checked_state(hx, batch)

        # The first length gets a plan of its own, so that windows of one length pay for no padding.
        self._first_steps = self._first_steps or steps
        form = Form(self.training, lengths is not None, self.dropout)
        room = steps
        is_shared = self.round_steps and steps not in (1, self._first_steps)
        if is_shared and self._recording(form).takes_padding:
            room = rounded_up(steps)
            x = nn.functional.pad(x, (0, 0, 0, 0, 0, room - steps))
            if lengths is None:
                lengths = torch.full([batch], steps, device=x.device)

        model, draws, _ = self._recording(form._replace(has_lengths=lengths is not None))
        inputs["x"] = x
        if lengths is not None:
            inputs["lengths"] = lengths
        if draws:
            inputs[SEED] = torch.randint(1 << 62, [], device=x.device)
        variant = Variant(model, (("steps", room), ("batch", batch)), x.device, precision)
        finals = [f"{kind}.next" for kind in self._states]
        y, *last = self._calls.apply(variant, inputs, ("y", *finals))

        if room != steps:
            y = y[:steps]
        state = last[0] if len(last) == 1 else tuple(last)
        return y.transpose(0, 1) if self.batch_first else y, state

    def flatten_parameters(self) -> None:
        """Does nothing. Code that was written for torch.nn.LSTM calls it."""

    def synchronize(self) -> None:
        """Waits for this module's work on the GPU, and raises lmc.Error if it met a fault."""
        self._calls.wait()

    def extra_repr(self) -> str:
        cell = getattr(self.cell, "__name__", self.cell)
        return f"{cell}, {self.input_size}, {self.hidden_size}, num_layers={self.num_layers}"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_recordings": {}}

    def _recording(self, form: Form) -> Recording:
        if form not in self._recordings:
            model = self._record(form)
            if any(_shapes(model) != _shapes(other.model) for other in self._recordings.values()):
                raise lmc.Error(
                    "a cell must have the same parameters and states in training and evaluation"
                )
            own = ["x", "lengths"] if form.has_lengths else ["x"]
            if others := _input_names(model, ENTRY)[len(own) :]:
                raise lmc.Error(
                    f"the cell asks for the input '{others[0]}', which nobody gives: "
                    "join it to x, or make it a state"
                )
            draws = any(state.name == SEED for state in model.states)
            self._recordings[form] = Recording(model, draws, self._takes_padding(form))
        return self._recordings[form]

    def _takes_padding(self, form: Form) -> bool:
        """The builder refuses lengths unless it can prove that padding changes nothing."""
        try:
            self._record(form._replace(has_lengths=True))
        except lmc.Error:
            return False
        return True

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
                    )
                    for reverse in ([False, True] if self.bidirectional else [False])
                ]
                x = lmc.concat(directions)
            entry.output("y", x)

        builder.entry_point(ENTRY, layers)
        return builder.finish()

    def _check(self, x: Tensor, parameters: dict[str, Tensor]) -> str | None:
        """Returns the precision that suits the tensors."""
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
        dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
        for name, parameter in parameters.items():
            if parameter.dtype != dtype or parameter.device != x.device:
                raise ValueError(
                    f"an input of {x.dtype} needs parameters of {dtype} on {x.device}, "
                    f"and {_short(name)} is {parameter.dtype} on {parameter.device}"
                )
        if self.precision is None:
            return "f64" if dtype == torch.float64 else None
        if (self.precision == "f64") != (dtype == torch.float64):
            raise ValueError(f"precision {self.precision} does not suit tensors of {dtype}")
        return self.precision

    def _checked_state(self, state: Tensor | Sequence[Tensor], batch: int) -> dict[str, Tensor]:
        parts = [state] if isinstance(state, Tensor) else state
        shapes = [[len(self._states[k]), batch, *rest] for k, rest in self._state_shapes.items()]
        if (given := [list(part.shape) for part in parts]) != shapes:
            kinds = [kind.removeprefix(STATE_PREFIX) for kind in self._states]
            raise ValueError(f"expected the state {kinds} as {shapes}, not {given}")
        return dict(zip(self._states, parts, strict=True))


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


def _checked_lengths(lengths: Tensor, batch: int) -> Tensor:
    if lengths.shape != (batch,) or lengths.dtype not in (torch.int32, torch.int64):
        raise ValueError(
            f"expected lengths [{batch}] of integers, not {list(lengths.shape)} of {lengths.dtype}"
        )
    return lengths
