"""LSTM, GRU and RNN, in place of PyTorch's."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import PackedSequence

import lmc
from lmc import Value, _core
from lmc.torch._layer_call import run_layers, weights_of
from lmc.torch._running.function import ENTRY, Function
from lmc.torch._tracing.step import is_tracing
from lmc.torch._types import autocast_dtype, stored_as

Model = TypeVar("Model", bound=nn.Module)


class Form(NamedTuple):
    """All that decides the graph."""

    mode: str
    input_size: int
    hidden_size: int
    proj_size: int
    num_layers: int
    bias: bool
    bidirectional: bool
    dropout: float
    has_lengths: bool
    has_resets: bool
    result_type: str


def _step(mode: str, weights: dict[str, Value], *arguments: Value) -> list[Value]:
    h, *memory, x = arguments
    biases = weights.get("bias_ih"), weights.get("bias_hh")
    if mode == "GRU":
        xr, xz, xn = lmc.split(lmc.linear(x, weights["weight_ih"], biases[0]), 3)
        hr, hz, hn = lmc.split(lmc.linear(h, weights["weight_hh"], biases[1]), 3)
        n = lmc.tanh(xn + lmc.sigmoid(xr + hr) * hn)
        return [n + lmc.sigmoid(xz + hz) * (h - n)]
    bias = weights["bias_ih"] + weights["bias_hh"] if "bias_ih" in weights else None
    gates = lmc.linear(x, weights["weight_ih"], bias) + lmc.linear(h, weights["weight_hh"])
    if mode != "LSTM":
        return [lmc.tanh(gates) if mode == "RNN_TANH" else lmc.relu(gates)]
    i, f, g, o = lmc.split(gates, 4)
    c = lmc.sigmoid(f) * memory[0] + lmc.sigmoid(i) * lmc.tanh(g)
    h = lmc.sigmoid(o) * lmc.tanh(c)
    return [lmc.linear(h, weights["weight_hr"]) if "weight_hr" in weights else h, c]


def _weights(entry: lmc.EntryPoint, form: Form, width: Any, suffix: str) -> dict[str, Value]:
    rows = {"LSTM": 4, "GRU": 3}.get(form.mode, 1) * form.hidden_size
    shapes = {"weight_ih": [rows, width], "weight_hh": [rows, form.proj_size or form.hidden_size]}
    shapes |= {"bias_ih": [rows], "bias_hh": [rows]} if form.bias else {}
    shapes |= {"weight_hr": [form.proj_size, form.hidden_size]} if form.proj_size else {}
    return {name: entry.input(name + suffix, shape) for name, shape in shapes.items()}


@functools.lru_cache(256)
def _record(form: Form) -> str:
    """Its inputs are x, lengths and resets if it has them, the states, and the weights."""
    builder = lmc.Builder()
    steps, batch = builder.dimension("steps", 1), builder.dimension("batch", 1)
    directions = 1 + form.bidirectional
    widths = {"h": form.proj_size or form.hidden_size}
    widths |= {"c": form.hidden_size} if form.mode == "LSTM" else {}

    def layers(entry: lmc.EntryPoint) -> None:
        x = entry.input("x", [steps, batch, form.input_size])
        masks: dict[str, Any] = {}
        if form.has_lengths:
            masks["lengths"] = entry.input("lengths", [batch], "i32")
        if form.has_resets:
            masks["resets"] = entry.input("resets", [steps, batch], "bool")
            masks["reset_to"] = [lmc.zeros([batch, width]) for width in widths.values()]
        count = form.num_layers * directions
        states = [entry.input(name, [count, batch, width]) for name, width in widths.items()]

        def run(x: Value, index: int) -> tuple[list[Value], Value]:
            layer, reverse = divmod(index, directions)
            suffix = f"_l{layer}" + "_reverse" * reverse
            weights = _weights(entry, form, x.shape[2], suffix)

            def body(*arguments: Value) -> tuple[list[Value], list[Value]]:
                carries = _step(form.mode, weights, *arguments)
                return carries, carries[:1]

            init = [lmc.reshape(lmc.slice(each, 0, index, 1), each.shape[1:]) for each in states]
            last, (y,) = lmc.scan(init, [x], body, reverse=bool(reverse), **masks)
            return [lmc.reshape(each, [1, *each.shape]) for each in last], y.named("y" + suffix)

        finals: list[list[Value]] = []
        for first in range(0, count, directions):
            x = lmc.dropout(entry, x, form.dropout if first else 0)
            results = [run(x, first + direction) for direction in range(directions)]
            finals += [last for last, _ in results]
            x = lmc.concat([y for _, y in results])
        entry.output("y", lmc.cast(x, form.result_type))
        for name, parts in zip(widths, zip(*finals, strict=True), strict=True):
            entry.output(f"{name}.next", lmc.cast(lmc.concat(parts, 0), form.result_type))

    builder.entry_point(ENTRY, layers)
    return Function.of(_core._pure_function(builder.finish(), ENTRY, [])).text


@torch.compiler.assume_constant_result
def _text_of(*fields: Any) -> str:
    return _record(Form._make([*fields[:-1], stored_as(fields[-1])]))


def _padding_of(packed: PackedSequence) -> tuple[Tensor, Tensor]:
    """Each row's length, and where each token lies among the steps of all rows."""
    sizes = packed.batch_sizes
    is_live = torch.arange(int(sizes[0])) < sizes[:, None]
    return is_live.sum(0), is_live.flatten().nonzero()[:, 0].to(packed.data.device)


def _wants_namesake() -> bool:
    """An export to ONNX does, and a step of a scan. Both trace, which is quicker to ask."""
    if torch.compiler.is_dynamo_compiling():
        return False
    is_traced = torch._C._get_tracing_state() or torch._C._len_torch_dispatch_stack()
    return bool(is_traced and (is_tracing() or torch.onnx.is_in_onnx_export()))


class Layers(nn.RNNBase):
    """torch.compile refuses subclasses of the namesakes, so this derives from their base."""

    namesake: type[nn.RNNBase]

    def flatten_parameters(self) -> None:
        """Does nothing, since lmc reads each parameter where it lies."""

    def forward(
        self, input: Tensor | PackedSequence, hx: Any = None, resets: Tensor | None = None
    ) -> tuple[Any, Any]:
        """As its namesake's. Where `resets` [steps, batch] is true, a row's state is cleared."""
        if resets is None and _wants_namesake():
            return self._as_namesake()(input, hx)  # type: ignore[no-any-return]
        if isinstance(input, Tensor) and (input.is_meta or input.numel() == 0):  # It has no data.
            return self._as_namesake()(input, hx)  # type: ignore[no-any-return]
        states = [None] * self._state_count() if hx is None else self._states_in(hx)
        if isinstance(input, PackedSequence):
            y, last = self._run_packed(input, states, resets)
        elif input.dim() == 2:
            states = [None if each is None else each.unsqueeze(1) for each in states]
            y, last = self._run(
                input[:, None], states, None, None if resets is None else resets.reshape(-1, 1)
            )
            y, last = y.squeeze(1), [each.squeeze(1) for each in last]
        else:
            x = input.transpose(0, 1) if self.batch_first else input
            y, last = self._run(x, states, None, resets)
            y = y.transpose(0, 1) if self.batch_first else y
        return y, tuple(last) if self.mode == "LSTM" else last[0]

    def _state_count(self) -> int:
        return 2 if self.mode == "LSTM" else 1

    def _states_in(self, hx: Any) -> list[Tensor | None]:
        states = [hx] if isinstance(hx, Tensor) else list(hx)
        if len(states) != self._state_count():
            raise RuntimeError(f"{self.mode} has {self._state_count()} states, not {len(states)}")
        return states

    def _run_packed(
        self, packed: PackedSequence, states: Sequence[Tensor | None], resets: Tensor | None
    ) -> tuple[PackedSequence, list[Tensor]]:
        data, sizes, order, inverse = packed
        lengths, places = _padding_of(packed)
        if order is not None:
            states = [None if each is None else each.index_select(1, order) for each in states]
            resets = None if resets is None else resets.index_select(1, order.to(resets.device))
        x = data.new_zeros(len(sizes) * len(lengths), data.shape[-1]).index_copy(0, places, data)
        y, last = self._run(x.view(len(sizes), len(lengths), -1), states, lengths, resets)
        y = PackedSequence(y.flatten(0, 1).index_select(0, places), sizes, order, inverse)
        return y, last if inverse is None else [each.index_select(1, inverse) for each in last]

    def _run(
        self,
        x: Tensor,
        states: Sequence[Tensor | None],
        lengths: Tensor | None,
        resets: Tensor | None,
    ) -> tuple[Tensor, list[Tensor]]:
        weights = weights_of(self, self._flat_weights_names)
        narrow = autocast_dtype(x.device.type) if x.dtype != torch.float64 else None
        self._check(x, states, resets, weights, narrow is not None)
        if self.mode == "GRU" and not x.is_cuda:
            narrow = None  # PyTorch's own blends its state outside autocast there.
        text = _text_of(
            *(self.mode, self.input_size, self.hidden_size, self.proj_size, self.num_layers),
            *(self.bias, self.bidirectional, self.dropout if self.training else 0.0),
            *(lengths is not None, resets is not None, narrow or x.dtype),
        )
        masks = [] if lengths is None else [lengths.to(x.device)]
        masks += [] if resets is None else [resets.to(x.device, torch.bool)]
        y, *last = run_layers(text, [x, *masks, *states, *weights], None)
        return y, last

    def _check(
        self,
        x: Tensor,
        states: Sequence[Tensor | None],
        resets: Tensor | None,
        weights: Sequence[Tensor],
        mixes_types: bool,
    ) -> None:
        if x.dim() != 3:
            raise ValueError(f"{self.mode}: expected an input of 2 or 3 axes, not {list(x.shape)}")
        steps, batch = x.shape[:2]
        if x.shape[2] != self.input_size:
            raise RuntimeError(f"expected rows of {self.input_size} elements, not {list(x.shape)}")
        count = self.num_layers * (2 if self.bidirectional else 1)
        for state, width in zip(
            states, (self.proj_size or self.hidden_size, self.hidden_size), strict=False
        ):
            if state is not None and state.shape != (count, batch, width):
                raise RuntimeError(
                    f"expected a state {[count, batch, width]}, not {list(state.shape)}"
                )
        if resets is not None and resets.shape != (steps, batch):
            raise ValueError(f"expected resets [{steps}, {batch}], not {list(resets.shape)}")
        device, dtype = x.device, x.dtype
        for other in (*states, *weights):
            if other is not None and (
                other.device != device or (other.dtype is not dtype and not mixes_types)
            ):
                raise ValueError(
                    f"the input is {x.dtype} on {x.device}, but a state or a parameter is "
                    f"{other.dtype} on {other.device}"
                )

    def _as_namesake(self) -> nn.Module:
        twin = object.__new__(self.namesake)
        twin.__dict__ = self.__dict__.copy()
        return twin


class LSTM(Layers):
    """torch.nn.LSTM, compiled."""

    namesake = nn.LSTM

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(Layers):
    """torch.nn.GRU, compiled."""

    namesake = nn.GRU

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if "proj_size" in kwargs:
            raise ValueError("only LSTM takes proj_size")
        super().__init__("GRU", *args, **kwargs)


class RNN(Layers):
    """torch.nn.RNN, compiled."""

    namesake = nn.RNN

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if "proj_size" in kwargs:
            raise ValueError("only LSTM takes proj_size")
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"unknown nonlinearity '{nonlinearity}': choose from 'tanh' or 'relu'")
        self.nonlinearity = nonlinearity
        super().__init__(
            f"RNN_{nonlinearity.upper()}", input_size, hidden_size, num_layers, *args, **kwargs
        )


def convert(model: Model) -> Model:
    """Turns each nn.LSTM, nn.GRU and nn.RNN in the model into lmc's, and returns the model.

    They keep their parameters and hooks. A subclass stays, since it may have its own forward.
    """
    replacements = {kind.namesake: kind for kind in (LSTM, GRU, RNN)}
    for module in model.modules():
        kind = replacements.get(parametrize.type_before_parametrizations(module))
        if kind and parametrize.is_parametrized(module):
            # PyTorch made this module a subclass of its own, with a property for each weight.
            own = type(module)
            module.__class__ = type(own.__name__, (kind,), dict(own.__dict__))
        elif kind:
            module.__class__ = kind
    return model
