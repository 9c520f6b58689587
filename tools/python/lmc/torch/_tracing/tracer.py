"""Runs a step on tensors that have no data, and records the operators that it calls."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

import lmc
from lmc.torch._operators import decomposition_of, is_in_table
from lmc.torch._tracing import small_integers
from lmc.torch._tracing.aliases import WRITE_BACK, Alias, Storage
from lmc.torch._tracing.graph import COTANGENTS, OUTSIDE, Meta, Node, Ref, frozen
from lmc.torch._tracing.saved_values import Operand, Use, is_saved_by_any

aten = torch.ops.aten
LIBRARIES = tuple(os.path.dirname(module.__file__ or "") + os.sep for module in (torch, lmc))
READS_VALUES = {"_local_scalar_dense", "is_nonzero", "equal", "item", "nonzero", "masked_select"}
FOREIGN = "a tensor from outside the step"
COMPARES = {"eq", "ne", "lt", "le", "gt", "ge"}
ROUNDS = {"to", "type", "type_as", "half", "bfloat16"}
# Each other operator that works in place is its namesake with an underscore.
WITHOUT_WRITING = {
    "zero_": "zeros_like",
    "normal_": "normal_functional",
    "__ilshift__": "__lshift__",
    "__irshift__": "__rshift__",
}


class StepError(lmc.Error):
    """The step does something that lmc cannot take."""


def users_line() -> str:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(LIBRARIES):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else "?"


def with_defaults(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    rest = operator._schema.arguments[len(args) :]
    return *args, *(kwargs.get(each.name, each.default_value) for each in rest)


def call_with(operator: Any, arguments: Sequence[Any]) -> Any:
    pairs = list(zip(operator._schema.arguments, arguments, strict=True))
    keywords = {each.name: value for each, value in pairs if each.kwarg_only}
    return operator(*(value for each, value in pairs if not each.kwarg_only), **keywords)


def _rounded(number: float, dtype: torch.dtype) -> float:
    with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
        return float(torch.full([], number, dtype=torch.float64, device="cpu").to(dtype))


def is_view(operator: Any) -> bool:
    return operator.is_view or torch.Tag.inplace_view in operator.tags


def is_in_apply() -> bool:
    """That of an autograd.Function, which turns forward mode off."""
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


class Fakes(FakeTensorMode):
    # Without a GPU, PyTorch would leave a stand-in for one behind, which dies with the thread.
    avoid_device_init = False


def is_stand_in(thing: Any) -> bool:
    return type(thing) is FakeTensor and isinstance(thing.fake_mode, Fakes)


class Tracer(TorchDispatchMode):
    supports_higher_order_operators = True  # so as to refuse them by name

    def __init__(self) -> None:
        super().__init__()
        self.fakes = Fakes()
        self.nodes: list[Node] = []
        self.origins: list[str] = []
        self.outside: list[Tensor] = []  # for each node of that kind
        self.function = ""  # that the user's code has called
        self.is_in_custom_function = False
        self._aliases = WeakIdKeyDictionary()
        self._stand_ins: dict[int, Tensor] = {}

    def refuse(self, reason: str, cure: str) -> NoReturn:
        raise StepError(
            f"lmc.torch.scan cannot take {self.function} at {users_line()}: {reason}"
            f"\n  to fix: {cure}"
        )

    def add(
        self, operator: str, arguments: Any, results: Iterable[Tensor], owner: str | None = None
    ) -> None:
        """A node, whose results those tensors stand for from now on."""
        results = list(results)
        for index, tensor in enumerate(results):
            self._aliases[tensor] = Alias(Ref(len(self.nodes), index), Storage(owner))
        metas = tuple(Meta(tuple(each.shape), each.dtype) for each in results)
        self.nodes.append(Node(operator, frozen(arguments), metas))
        self.origins.append(f"{self.function or operator} at {users_line()}")

    def empty(self, meta: Meta, device: torch.device) -> Tensor:
        hidden = torch.empty(meta.shape, dtype=meta.dtype, device="meta")
        return self.fakes.fake_tensor_converter.from_meta_and_device(self.fakes, hidden, device)

    def placeholder(self, kind: str, meta: Meta, device: torch.device, owner: str) -> Tensor:
        with torch.utils._python_dispatch._disable_current_modes():
            tensor = self.empty(meta, device)
        self.add(kind, (), [tensor], owner)
        return tensor

    def stand_in(self, tensor: Tensor) -> Tensor:
        """No tensor from outside is ever touched."""
        if tensor in self._aliases:
            return tensor
        if id(tensor) not in self._stand_ins:
            with torch._C.DisableTorchFunction():
                if is_stand_in(tensor):
                    self.refuse(
                        "it reads a tensor that the step made and kept in a Python object",
                        "make that tensor before the scan, or make it a carry",
                    )
                if torch.nn.parameter.is_lazy(tensor):
                    self.refuse("a lazy module has no weights yet", "call it once before the scan")
                if tensor.layout != torch.strided:
                    self.refuse("lmc has no sparse tensors", "call to_dense before the scan")
                meta = Meta(tuple(map(int, tensor.shape)), tensor.dtype)
                self._stand_ins[id(tensor)] = self.placeholder(
                    OUTSIDE, meta, tensor.device, FOREIGN
                )
            self.outside.append(tensor)
        return self._stand_ins[id(tensor)]

    def ref(self, tensor: Tensor) -> Ref:
        """Of the tensor's present value. The tracer must be active."""
        alias: Alias = self._aliases[self.stand_in(tensor)]
        if alias.is_stale():
            with torch.set_grad_enabled(alias.has_gradient):
                now = call_with(alias.operator, alias.arguments)
            if alias.has_own_history:
                self.add("overwrite", [alias.ref, self.ref(now)], [now])
            alias.ref = self.ref(now)
            alias.version = alias.storage.version
        return alias.ref

    def storage_of(self, tensor: Tensor) -> Storage:
        alias: Alias = self._aliases[self.stand_in(tensor)]
        return alias.storage

    def may_need_gradient(self, tensor: Tensor) -> bool:
        """A trace serves every call, whichever gradients that asks for."""
        node = self.nodes[self._aliases[tensor].ref.node]
        return node.operator != COTANGENTS and bool(tensor.is_floating_point())

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            self.function = func.name()
            self.refuse("lmc takes no operator that holds a function", "use torch.where or `for`")
        if func.namespace in ("prim", "profiler"):
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if is_in_apply() and not self.is_in_custom_function:
            self.refuse(
                f"lmc cannot see an autograd.Function's backward in PyTorch {torch.__version__}",
                "write its gradient with detach",
            )
        if name in ("lift_fresh", "lift_fresh_copy"):
            return self._constant(args[0])
        args, kwargs = tree_map_only(Tensor, self.stand_in, (args, kwargs))
        result = self._apply(func, name, args, kwargs)
        if torch.is_grad_enabled() and not (is_view(func) or "out" in kwargs):
            self._note_uses(func, args, kwargs, result)
        return result

    def _apply(self, func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        with self:
            if name in READS_VALUES:
                self.refuse(
                    "it reads a tensor's value in Python, which is not known until the loop runs",
                    "use torch.where, or read the value before the scan",
                )
            if func._schema.is_mutable:
                return self._in_place(func, name, args, dict(kwargs))
            if func is aten.view.dtype:
                return self._reinterpret(*args)
            if func.namespace == "aten":
                args = small_integers.as_pytorch_reads(name, args, kwargs)
            if decompose := decomposition_of(func):
                result = decompose(*args, **kwargs)
                if result is not NotImplemented:
                    return result
            if not is_in_table(func):
                self.refuse(f"lmc has no operator {func}", "write it with other operators")
            arguments = with_defaults(func, args, kwargs)
            refs = tree_map_only(Tensor, self.ref, arguments)
        return self._record(func, name, arguments, refs)

    def _record(self, func: Any, name: str, arguments: tuple[Any, ...], refs: Any) -> Any:
        try:
            result = call_with(func, arguments)
        except DynamicOutputShapeException:
            self.refuse("its result's shape depends on values", "use torch.where")
        results = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        if torch.Tag.pointwise in func.tags and results[0].is_floating_point():
            refs = [float(each) if type(each) is int else each for each in refs]
        if name in COMPARES and isinstance(refs[1], float) and arguments[0].dtype.itemsize == 2:
            refs = [refs[0], _rounded(refs[1], torch.result_type(*arguments))]
        if name == "_to_copy" and self.function in ROUNDS:
            name = "_to_rounded"
        self.add(name, refs, results)
        if not torch.is_grad_enabled():
            for tensor in results:
                self.add("detach", [self._aliases[tensor].ref], [tensor])
        if func.is_view:
            self._note_view(result, func, arguments)
        return result

    def _note_view(self, view: Tensor, operator: Any, arguments: tuple[Any, ...]) -> None:
        ref, storage = self._aliases[view].ref, self._aliases[arguments[0]].storage
        self._aliases[view] = Alias(
            ref, storage, storage.version, operator, arguments, torch.is_grad_enabled()
        )

    def _note_uses(
        self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any
    ) -> None:
        def operand(x: Tensor) -> Operand:
            return Operand(Meta(tuple(x.shape), x.dtype), self._aliases[x].ref)

        arguments = tree_map_only(Tensor, operand, (args, kwargs))
        for place, leaf in enumerate(tree_leaves((args, kwargs, result))):
            if isinstance(leaf, Tensor):
                self.storage_of(leaf).uses.append(Use(operator, arguments, place))

    def data_of(self, x: Tensor) -> Tensor:
        data = x.detach()
        self._aliases[data].is_data = True
        return data

    def select(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        """The view x.select(dim, index), for which PyTorch would read the index in Python."""
        place = torch.where(index < 0, index + x.shape[dim], index).reshape(1).to(x.device)
        part = x.index_select(dim, place)
        self._note_view(part, aten.index_select.default, (x, dim, place))
        return part.squeeze(dim)

    def detach_in_place(self, x: Tensor) -> Tensor:
        """It reaches no dispatcher. Views that were made before keep their gradients."""
        alias: Alias = self._aliases[x]
        if alias.storage.owner or alias.operator not in (None, aten.detach.default):
            changed = alias.storage.owner or "a view"
            self.refuse(f"it changes {changed} in place", "write h = h.detach()")
        alias.ref = self.ref(x.detach())
        return x

    def contract(self, name: str, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
        """Records the result anew as one node. PyTorch's own views of it hide the batch's axis."""
        if name and torch.is_grad_enabled():
            self.add(name, tree_map_only(Tensor, self.ref, arguments), [result])
        return result

    def _reinterpret(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        if dtype != x.dtype:
            self.refuse("lmc cannot read a tensor's bits as another type", "convert it with `to`")
        return x.view(x.shape)

    def _constant(self, tensor: Tensor) -> Tensor:
        with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
            elements = tensor.flatten().tolist()
            fake = self.empty(Meta(tuple(tensor.shape), tensor.dtype), tensor.device)
        self.add("constant", [elements], [fake])
        return fake

    def _in_place(self, func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # The dispatcher leaves out defaults, and a namesake's may differ, as bernoulli's do.
        positional = sum(not each.kwarg_only for each in func._schema.arguments)
        args = with_defaults(func, args, kwargs)[:positional]
        has_out = "out" in kwargs
        target = kwargs.pop("out") if has_out else args[0]
        pure = getattr(aten, WITHOUT_WRITING.get(name, name.removesuffix("_")), None)
        if pure is None or not (has_out or name.endswith("_")):
            self.refuse(f"lmc has no operator {func}", "write it with other operators")
        if torch.Tag.inplace_view in func.tags:
            view = pure(aten.alias(target), *args[1:], **kwargs)
            self._reshape_in_place(target, view, lambda: func(*args, **kwargs))
        else:
            value = pure(*args, **kwargs)
            if has_out and value.shape != target.shape:
                self.refuse(
                    f"it would resize `out` from {list(target.shape)} to {list(value.shape)}",
                    "give `out` the result's shape, or leave it out",
                )
            self._write(target, aten.copy(target, value), torch.is_grad_enabled())
        return target

    def _reshape_in_place(self, target: Tensor, view: Tensor, change: Callable[[], Any]) -> None:
        old: Alias = self._aliases[target]
        if old.storage.owner:
            self.refuse(f"it changes {old.storage.owner} in place", "make a new tensor instead")
        with torch.utils._python_dispatch._disable_current_modes():
            before = self.empty(Meta(tuple(target.shape), target.dtype), target.device)
            with self.fakes:
                change()
        # The tensor becomes a view of what it was, and so do those that viewed it.
        self._aliases[before] = old
        for alias in self._aliases.values():
            if alias.arguments and alias.arguments[0] is target:
                alias.arguments = before, *alias.arguments[1:]
        self._aliases[target] = self._aliases[view]

    def _write(self, target: Tensor, value: Tensor, has_gradient: bool) -> None:
        alias: Alias = self._aliases[target]
        if alias.storage.owner:
            self.refuse(
                f"it changes {alias.storage.owner} in place",
                "make it a carry" if alias.storage.owner == FOREIGN else "write h = h + x, not +=",
            )
        storage = alias.storage
        if alias.is_data and (storage.is_in_context or is_saved_by_any(storage.uses, self.nodes)):
            self.refuse(
                "through `.data`, it changes a tensor that autograd has saved for a gradient",
                "clone the tensor first",
            )
        with torch.enable_grad():
            if alias.operator is not None:
                name = alias.operator.overloadpacket.__name__
                if name not in WRITE_BACK:
                    self.refuse(f"it writes through {alias.operator}", "clone the view first")
                whole, *rest = alias.arguments
                updated = WRITE_BACK[name](whole, value, *rest)
                self._write(whole, updated, has_gradient and name != "detach")
                if has_gradient and name == "detach":
                    alias.ref, alias.version = self.ref(value), alias.storage.version
                    alias.has_own_history = True
                return
            if not has_gradient:
                self.add("overwrite", [alias.ref, self.ref(value)], [value])
        alias.ref = self.ref(value)
        alias.version = alias.storage.version = alias.storage.version + 1
