"""
The builder, the compiler and the runtime. The package lmc exports their public names.
"""

from collections.abc import Callable, Mapping, Sequence
import os
from typing import Any, overload

import numpy.typing


def _version() -> str: ...

_OWN_STREAM: int = 18446744073709551615

class Error(RuntimeError):
    pass

class Dim:
    """An extent that is fixed when the model is compiled."""

    def __add__(self, arg: int | Dim, /) -> int | Dim: ...

    def __radd__(self, arg: int, /) -> int | Dim: ...

    def __sub__(self, arg: int | Dim, /) -> int | Dim: ...

    def __rsub__(self, arg: int, /) -> int | Dim: ...

    def __mul__(self, arg: int | Dim, /) -> int | Dim: ...

    def __rmul__(self, arg: int, /) -> int | Dim: ...

    def __floordiv__(self, arg: int, /) -> int | Dim: ...

    def __eq__(self, arg: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __repr__(self) -> str: ...

class Value:
    """A tensor in the graph that is being recorded."""

    def __add__(self, arg: Value | int | float, /) -> Value: ...

    def __sub__(self, arg: Value | int | float, /) -> Value: ...

    def __mul__(self, arg: Value | int | float, /) -> Value: ...

    def __truediv__(self, arg: Value | int | float, /) -> Value: ...

    def __pow__(self, arg: Value | int | float, /) -> Value: ...

    def __and__(self, arg: Value | int | float, /) -> Value: ...

    def __or__(self, arg: Value | int | float, /) -> Value: ...

    def __xor__(self, arg: Value | int | float, /) -> Value: ...

    def __radd__(self, arg: Value | int | float, /) -> Value: ...

    def __rsub__(self, arg: Value | int | float, /) -> Value: ...

    def __rmul__(self, arg: Value | int | float, /) -> Value: ...

    def __rtruediv__(self, arg: Value | int | float, /) -> Value: ...

    def __rpow__(self, arg: Value | int | float, /) -> Value: ...

    def __rand__(self, arg: Value | int | float, /) -> Value: ...

    def __ror__(self, arg: Value | int | float, /) -> Value: ...

    def __rxor__(self, arg: Value | int | float, /) -> Value: ...

    def __lt__(self, arg: Value | int | float, /) -> Value: ...

    def __le__(self, arg: Value | int | float, /) -> Value: ...

    def __gt__(self, arg: Value | int | float, /) -> Value: ...

    def __ge__(self, arg: Value | int | float, /) -> Value: ...

    def __eq__(self, other: Value | float, /) -> Value: ...

    def __ne__(self, other: Value | float, /) -> Value: ...

    def __hash__(self) -> int: ...

    def __matmul__(self, arg: Value, /) -> Value: ...

    def __neg__(self) -> Value: ...

    def __invert__(self) -> Value: ...

    def __abs__(self) -> Value: ...

    def __bool__(self) -> bool: ...

    def __repr__(self) -> str: ...

    def named(self, name: str) -> Value:
        """Sets the name that errors, dumps and profiles show."""

    @property
    def shape(self) -> list[int | Dim]: ...

    @property
    def dtype(self) -> str: ...

def constant_array(elements: object, dtype: str | None = None) -> Value:
    """
    A NumPy array, or nested lists. Floats become f32 and integers i32 by default.
    """

def constant(value: int | float, shape: Sequence[int | Dim], dtype: str = 'f32') -> Value: ...

def zeros(shape: Sequence[int | Dim], dtype: str = 'f32') -> Value: ...

def iota(shape: Sequence[int | Dim], axis: int, dtype: str = 'i32') -> Value:
    """Each element is its own index along the axis."""

def extent_of(dim: int | Dim, dtype: str = 'f32') -> Value:
    """A dimension's extent, as a scalar."""

def abs(x: Value) -> Value: ...

def add(a: Value | int | float, b: Value | int | float) -> Value: ...

def cos(x: Value) -> Value: ...

def divide(a: Value | int | float, b: Value | int | float) -> Value: ...

def equal(a: Value | int | float, b: Value | int | float) -> Value: ...

def erf(x: Value) -> Value: ...

def exp(x: Value) -> Value: ...

def expm1(x: Value) -> Value: ...

def floor(x: Value) -> Value: ...

def less(a: Value | int | float, b: Value | int | float) -> Value: ...

def less_equal(a: Value | int | float, b: Value | int | float) -> Value: ...

def log(x: Value) -> Value: ...

def log1p(x: Value) -> Value: ...

def logical_and(a: Value | int | float, b: Value | int | float) -> Value: ...

def logical_not(x: Value) -> Value: ...

def logical_or(a: Value | int | float, b: Value | int | float) -> Value: ...

def logical_xor(a: Value | int | float, b: Value | int | float) -> Value: ...

def maximum(a: Value | int | float, b: Value | int | float) -> Value: ...

def minimum(a: Value | int | float, b: Value | int | float) -> Value: ...

def multiply(a: Value | int | float, b: Value | int | float) -> Value: ...

def negate(x: Value) -> Value: ...

def pow(base: Value | int | float, exponent: Value | int | float) -> Value: ...

def quotient(a: Value | int | float, b: Value | int | float) -> Value: ...

def round(x: Value) -> Value: ...

def rsqrt(x: Value) -> Value: ...

def sigmoid(x: Value) -> Value: ...

def sign(x: Value) -> Value: ...

def sin(x: Value) -> Value: ...

def sqrt(x: Value) -> Value: ...

def stop_gradient(x: Value) -> Value: ...

def subtract(a: Value | int | float, b: Value | int | float) -> Value: ...

def tanh(x: Value) -> Value: ...

def select(condition: Value, if_true: Value | int | float, if_false: Value | int | float) -> Value: ...

def cast(x: Value, dtype: str) -> Value: ...

def reshape(x: Value, shape: Sequence[int | Dim]) -> Value: ...

def transpose(x: Value, permutation: Sequence[int] | None = None) -> Value:
    """With no permutation, swaps a matrix's axes."""

def broadcast(x: Value, shape: Sequence[int | Dim]) -> Value: ...

def slice(x: Value, axis: int, start: int | Dim, size: int | Dim) -> Value: ...

def split(x: Value, parts: int, axis: int = -1) -> list[Value]:
    """Equal slices."""

def concat(parts: Sequence[Value], axis: int = -1) -> Value: ...

@overload
def pad(x: Value, shape: Sequence[int | Dim]) -> Value:
    """Grows each axis with zeros at its end."""

@overload
def pad(x: Value, axis: int, before: int | Dim, after: int | Dim, filler: Value | int | float = 0) -> Value:
    """Grows one axis at both ends."""

def gather(table: Value, indices: Value) -> Value:
    """Rows of a table: [n, rest...] at [ids...] -> [ids..., rest...]."""

def pick(x: Value, indices: Value) -> Value:
    """One element of each row: [rows..., n] at [rows...] -> [rows...]."""

def scatter_add(table: Value, indices: Value, updates: Value) -> Value: ...

def sum(x: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False) -> Value:
    """Over the given axes, or all."""

def max(x: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False) -> Value:
    """Over the given axes, or all."""

def min(x: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False) -> Value:
    """Over the given axes, or all."""

def mean(x: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False) -> Value:
    """Over the given axes, or all."""

def norm(x: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False) -> Value:
    """Over the given axes, or all."""

def logsumexp(x: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False) -> Value:
    """Over the given axes, or all."""

def cumsum(x: Value, axis: int, *, reverse: bool = False) -> Value: ...

def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """[..., inputs] and a weight [outputs, inputs] -> [..., outputs]."""

def matmul(a: Value, b: Value) -> Value:
    """As NumPy's, and the same as a @ b."""

def einsum(equation: str, *operands: Value) -> Value:
    """As NumPy's, such as einsum('bhk,hkn->bhn', x, w)."""

def embedding(ids: Value, table: Value) -> Value: ...

def dropout(entry: EntryPoint, x: Value, rate: float) -> Value: ...

def locked_dropout(entry: EntryPoint, x: Value, rate: float) -> Value:
    """Dropout of x [steps, ...], with one mask for all steps."""

def layer_norm(x: Value, gain: Value, epsilon: float = 1e-05) -> Value: ...

def rms_norm(x: Value, gain: Value, epsilon: float = 1.1920928955078125e-07) -> Value: ...

def relu(x: Value) -> Value: ...

def silu(x: Value) -> Value: ...

def gelu(x: Value) -> Value: ...

def gelu_tanh(x: Value) -> Value:
    """PyTorch's gelu with approximate='tanh'."""

def clamp(x: Value, low: Value | int | float | None = None, high: Value | int | float | None = None) -> Value: ...

def one_hot(ids: Value, classes: int | Dim, dtype: str = 'f32') -> Value: ...

def softplus(x: Value) -> Value: ...

def log_sigmoid(x: Value) -> Value: ...

def softmax(logits: Value, axis: int = -1) -> Value: ...

def log_softmax(logits: Value, axis: int = -1) -> Value: ...

def softmax_cross_entropy(logits: Value, targets: Value) -> Value:
    """[rows..., classes] and ids [rows...] -> each row's loss."""

def argmax(x: Value) -> Value:
    """Over the last axis."""

def within_lengths(steps: int | Dim, lengths: Value) -> Value:
    """
    Bools [steps, batch], true in the first lengths[row] steps of each row.
    """

def mask_padding(x: Value, lengths: Value, filler: float = 0.0) -> Value: ...

def convolution(x: Value, weight: Value, bias: Value | None = None, *, stride: int | Sequence[int] = 1, padding: int | Dim | Sequence[int | Dim] = 0, dilation: int | Sequence[int] = 1, groups: int = 1) -> Value:
    """[batch, inputs, ...] and a weight [outputs, inputs / groups, taps...]."""

def transposed_convolution(x: Value, weight: Value, bias: Value | None = None, *, stride: int | Sequence[int] = 1, padding: int | Dim | Sequence[int | Dim] = 0, dilation: int | Sequence[int] = 1, groups: int = 1, output_padding: int | Sequence[int] = 0) -> Value:
    """[batch, inputs, ...] and a weight [inputs, outputs / groups, taps...]."""

def sliding_windows(x: Value, axis: int, size: int | Dim, stride: int = 1, dilation: int = 1) -> Value:
    """As PyTorch's unfold."""

def max_pool(x: Value, size: Sequence[int], *, stride: int | Sequence[int] | None = None, padding: int | Dim | Sequence[int | Dim] = 0, dilation: int | Sequence[int] = 1, ceil_mode: bool = False) -> Value:
    """Over the last axes, one for each of size."""

def max_pool_indices(x: Value, size: Sequence[int], *, stride: int | Sequence[int] | None = None, padding: int | Dim | Sequence[int | Dim] = 0, dilation: int | Sequence[int] = 1, ceil_mode: bool = False) -> Value:
    """Over the last axes, one for each of size."""

def average_pool(x: Value, size: Sequence[int], *, stride: int | Sequence[int] | None = None, padding: int | Dim | Sequence[int | Dim] = 0, dilation: int | Sequence[int] = 1, ceil_mode: bool = False, count_include_pad: bool = True, divisor: int | None = None) -> Value:
    """Over the last axes, one for each of size."""

def gradient(loss: Value, inputs: Sequence[Value]) -> list[Value]: ...

def clip_by_global_norm(gradients: Sequence[Value], limit: float) -> list[Value]: ...

def clip_by_norm(gradients: Sequence[Value], limit: float) -> list[Value]: ...

def clip_by_value(gradients: Sequence[Value], limit: float) -> list[Value]: ...

def sgd(entry: EntryPoint, parameters: Sequence[Value], gradients: Sequence[Value], learning_rate: Value | int | float, *, momentum: float = 0.0, nesterov: bool = False, weight_decay: float = 0.0) -> list[Value]:
    """
    Updates the parameters by PyTorch's rule, and returns what they will be.
    """

def rmsprop(entry: EntryPoint, parameters: Sequence[Value], gradients: Sequence[Value], learning_rate: Value | int | float, *, smoothing: float = 0.99, epsilon: float = 1e-08, momentum: float = 0.0, weight_decay: float = 0.0) -> list[Value]:
    """
    Updates the parameters by PyTorch's rule, and returns what they will be.
    """

def adam(entry: EntryPoint, parameters: Sequence[Value], gradients: Sequence[Value], learning_rate: Value | int | float, *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-08, weight_decay: float = 0.0, decoupled: bool = False) -> list[Value]:
    """
    Updates the parameters by PyTorch's rule, and returns what they will be.
    """

class Fill:
    """How a parameter or state gets its first value."""

    @property
    def kind(self) -> str: ...

    @property
    def a(self) -> float:
        """The constant, the lower bound or the mean."""

    @property
    def b(self) -> float:
        """The upper bound or the deviation."""

def filled_with(number: int | float) -> Fill: ...

def uniform(low: float, high: float) -> Fill: ...

def normal(mean: float, deviation: float) -> Fill: ...

class Variable:
    """A parameter or state of a model."""

    @property
    def name(self) -> str: ...

    @property
    def fill(self) -> Fill: ...

    @property
    def shape(self) -> list[int | Dim]: ...

    @property
    def dtype(self) -> str: ...

class Model:
    """A recorded graph. str() gives its text IR."""

    @staticmethod
    def load(path: str | os.PathLike) -> Model:
        """Reads a model file or text IR."""

    def save(self, path: str | os.PathLike) -> None: ...

    def __str__(self) -> str: ...

    @property
    def dimensions(self) -> dict[str, int]: ...

    @property
    def properties(self) -> dict[str, str]: ...

    @property
    def parameters(self) -> list[Variable]: ...

    @property
    def states(self) -> list[Variable]: ...

def _record_stock_model(name: str, settings: Mapping[str, str], cell: Callable[[Layer], Value] | None) -> Model: ...

class EntryPoint:
    """The entry point that is being recorded."""

    def input(self, name: str, shape: Sequence[int | Dim], dtype: str = 'f32') -> Value: ...

    def output(self, name: str, value: Value) -> None: ...

    def parameter(self, name: str, shape: Sequence[int | Dim], fill: Fill) -> Value:
        """An f32 tensor of the weights file."""

    def state(self, name: str, shape: Sequence[int | Dim], dtype: str = 'f32', fill: Fill | None = None) -> Value:
        """
        A tensor that lasts from call to call, and is zero at first unless a fill is given.
        """

    @property
    def parameters(self) -> list[Value]:
        """Those that this entry point has asked for so far."""

    def update(self, current: Value, next: Value) -> None:
        """Changes a parameter or state when the call ends."""

    def random_uniform(self, shape: Sequence[int | Dim]) -> Value: ...

    def random_mask(self, shape: Sequence[int | Dim], probability: float) -> Value: ...

class Builder:
    """Records a model."""

    def __init__(self) -> None: ...

    def dimension(self, name: str, usual_extent: int) -> Dim: ...

    def property(self, name: str, value: str) -> None: ...

    def declare_role(self, tensor: str, role: str) -> None:
        """Says what a tensor is to training, whatever its name."""

    def entry_point(self, name: str, record: Callable[[EntryPoint], None]) -> None:
        """Calls `record` once. If that raises, the model is left as it was."""

    def finish(self) -> Model:
        """The verified model. The builder is then empty."""

def scan(carries: Sequence[Value], sequences: Sequence[Value], body: Callable[..., tuple[Sequence[Value], Sequence[Value]]], *, reverse: bool = False, steps: int | Dim | None = None, lengths: Value | None = None, resets: Value | None = None, reset_to: Sequence[Value] | None = None) -> tuple[list[Value], list[Value]]:
    """
    Runs `body` along the sequences' first axis. It takes each carry and a slice of each
    sequence, and returns the next carries and the values to emit. This returns the last
    carries, and each emit stacked over time.
    """

def custom_gradient(y: Value, inputs: Sequence[Value], backward: Callable[[Value, Value], Sequence[Value | None]]) -> Value:
    """
    The value of y, with a gradient for `inputs` alone. `backward` takes y and its
    gradient, and returns each input's gradient, or None.
    """

class Gates:
    """The usual parameters of a cell."""

    @property
    def weight_ih(self) -> Value: ...

    @property
    def weight_hh(self) -> Value: ...

    @property
    def bias_ih(self) -> Value: ...

    @property
    def bias_hh(self) -> Value: ...

    def __call__(self, x: Value, h: Value) -> Value:
        """Both products and both biases."""

class Layer:
    """One recurrent layer, as its cell sees it."""

    @property
    def entry(self) -> EntryPoint: ...

    @property
    def input(self) -> Value:
        """[steps, batch, input_width]"""

    @property
    def input_width(self) -> int | Dim: ...

    @property
    def hidden(self) -> int: ...

    @property
    def index(self) -> int: ...

    @property
    def is_training(self) -> bool: ...

    def parameter(self, name: str, shape: Sequence[int | Dim], fill: Fill | None = None) -> Value: ...

    def gates(self, count: int, h_width: int | Dim | None = None) -> Gates:
        """Parameters with `count` blocks of `hidden` rows."""

    @overload
    def state(self, name: str, width: int | Dim | None = None) -> Value:
        """[batch, width], zero at first."""

    @overload
    def state(self, name: str, shape: Sequence[int | Dim]) -> Value:
        """[batch, *shape], zero at first."""

    def run(self, states: Sequence[Value], step: Callable[..., Value | Sequence[Value]]) -> Value:
        """
        Scans the input. `step` takes each state and then x, and returns the next states.
        It may add one more value as the output, which is otherwise the first state.
        This returns the output of all steps.
        """

def recurrent_layer(entry: EntryPoint, cell: str | Callable[[Layer], Value], x: Value, hidden: int, *, index: int = 0, state_prefix: str = '', is_training: bool = False, reverse: bool = False, lengths: Value | None = None, heads: int = 1) -> Value:
    """
    Runs a cell, or the stock one of that name, over x [steps, batch, width].
    With a `state_prefix`, its states last from call to call.
    """

def _pure_function(model: Model, entry: str, stacks: Sequence[tuple[str, Sequence[str]]], floats: str | None = None) -> Model: ...

def _inputs_of(model: Model) -> list[tuple[str, str, list[int | Dim]]]: ...

def _outputs_of(model: Model) -> list[tuple[str, str, list[int | Dim]]]: ...

def _with_dimensions(model: Model, dimensions: Mapping[str, int]) -> Model: ...

def _set_origin(origin: str) -> None: ...

def _parse(text: str) -> Model: ...

def _evaluate(dim: int | Dim, extents: Mapping[str, int]) -> int: ...

def _inline(model: Model, inputs: Sequence[Value]) -> list[Value]: ...

class TensorInfo:
    """A tensor of a plan."""

    @property
    def name(self) -> str: ...

    @property
    def role(self) -> str:
        """parameter, state, input or output"""

    @property
    def dtype(self) -> str: ...

    @property
    def shape(self) -> list[int]: ...

    def __repr__(self) -> str: ...

class Plan:
    """
    A compiled model. It holds native code: load only plans that you trust.
    """

    def __init__(self, path: str | os.PathLike) -> None: ...

    @property
    def device(self) -> str: ...

    @property
    def precision(self) -> str: ...

    @property
    def entries(self) -> list[str]: ...

    @property
    def tensors(self) -> list[TensorInfo]: ...

    def inputs(self, entry: str) -> list[TensorInfo]: ...

    def outputs(self, entry: str) -> list[TensorInfo]: ...

    def dimension(self, name: str) -> int: ...

    def property(self, key: str) -> str | None: ...

class State:
    """A copy of some of an instance's state. It never changes."""

    @staticmethod
    def load(path: str | os.PathLike) -> State: ...

    def save(self, path: str | os.PathLike) -> None: ...

class Instance:
    """A plan's tensors on its device."""

    def __init__(self, plan: Plan, *, threads: int = 0, gpu: int = 0) -> None: ...

    def share(self, *, threads: int = 0) -> Instance:
        """Another instance on the same weights, which neither may then change."""

    def write(self, tensor: str, array: object) -> None:
        """Copies an array, a number or a list into a tensor."""

    def bind(self, tensor: str, array: object | None) -> None:
        """
        Makes an input or output live in the array, with no copy. None ends that.
        """

    def run(self, entry: str) -> None: ...

    def read(self, tensor: str) -> numpy.typing.NDArray[Any]:
        """Waits, then copies the tensor to a new array."""

    def wait(self) -> None:
        """Waits for all work, and reports any fault in it."""

    def set_stream(self, stream: int) -> None:
        """
        Enqueues later work on this CUDA stream. At first it is 0, the default one.
        """

    def initialize(self, seed: int) -> None: ...

    def reset_state(self, prefix: str = '') -> None: ...

    def load_weights(self, path: str | os.PathLike) -> None: ...

    def save_weights(self, path: str | os.PathLike) -> None: ...

    def save_state(self, prefix: str = '') -> State:
        """Copies the state whose names start with the prefix."""

    def restore_state(self, state: State) -> None: ...

class Tokenizer:
    """Reads text as a plan's model was trained to."""

    def __init__(self, plan: Plan) -> None: ...

    def __len__(self) -> int: ...

    def token(self, id: int) -> str: ...

    def id(self, token: str) -> int: ...

    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Sequence[int]) -> str: ...

class _NeedsFixedShape(Error):
    pass

def _unload_collected_calls() -> None: ...

class _Call:
    """A compiled entry point, as a forward and a backward call."""

    def __init__(self, model: Model, *, gpu: int | None, precision: str, bounds: Mapping[str, int], later_inputs: Sequence[str], later_outputs: Sequence[str], threads: int) -> None: ...

    @property
    def explanation(self) -> str: ...

    @property
    def has_indices(self) -> bool: ...

    @property
    def heir(self) -> int | None:
        """Which later output may have the memory of what is saved."""

    def sizes(self, dims: Sequence[int]) -> tuple[int, int, int]:
        """
        The bytes of what is saved, and of the forward and the backward workspace.
        """

    def forward(self, pointers: Sequence[int], dims: Sequence[int], saved: int, workspace: int, stream: int) -> None:
        """
        Takes the earlier inputs, then the earlier outputs, each in the model's order.
        """

    def backward(self, pointers: Sequence[int], dims: Sequence[int], saved: int, workspace: int, stream: int) -> None:
        """Takes the earlier inputs, the later inputs, then the later outputs."""

    def check(self, wait: bool) -> None:
        """Raises the fault of an earlier call."""

def _compile(words: Sequence[bytes], model: Model | None, gpu: int) -> Plan:
    """A model that is given stands in for the file that the words name."""

def _train(words: Sequence[bytes], model: Model | None) -> str:
    """The same for training. Returns the figures as JSON."""
