"""All that a step can read from outside itself, so that a trace is used only while it is true.

A trace notes which code ran, and so which names it can look up. Before each later call, the objects
that those names lead to are walked again. Their structure and their plain values make a key, and
their tensors are collected in a fixed order.
"""

import collections
import copy
import enum
import functools
import pickle
import random
import sys
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

MOST_ITEMS = 1024
# What these hold does not change, or does not change a result.
TRUSTED = {
    *("torch", "lmc", "numpy", "einops", "math", "operator", "_operator", "builtins", "typing"),
    *("functools", "itertools", "collections", "dataclasses", "abc", "enum", "contextlib"),
    *("types", "warnings", "logging", "sympy", "opt_einsum"),
}
# These run for the trace's own sake.
TRACING = "lmc.", "torch._", "torch.utils.", "threading.", "weakref.", "inspect."
MEMBERS = "_parameters", "_buffers", "_modules"
# Code that names one of these may look up any attribute.
LOOKS_UP_ANY = {
    *("getattr", "hasattr", "vars", "dir", "__dict__", "__getattr__", "__getattribute__"),
    *("attrgetter", "methodcaller", "getmembers", "eval", "exec", "globals", "asdict", "astuple"),
    *MEMBERS,
}
# So may any method of nn.Module but these, as `parameters` and `get_submodule` do.
CALLS_A_MODULE = {"_wrapped_call_impl", "_call_impl", "inner", "__getattr__", "__setattr__"}
CONTAINERS = nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict
PLAIN = {
    *(int, bool, complex, str, bytes, range, type(None), type(...)),
    *(torch.dtype, torch.device, torch.Size, torch.memory_format, np.ufunc),
}


def is_trusted(module: object) -> bool:
    name = str(module)
    return name.partition(".")[0] in TRUSTED and not name.startswith("numpy.random")


def _strings_in(constant: object) -> list[str]:
    """They may name attributes, as in a `match` or a library's getattr."""
    if isinstance(constant, tuple):
        return [text for part in constant for text in _strings_in(part)]
    return [constant] if isinstance(constant, str) else []


class Code:
    """The code that a step has run, in all its traces."""

    def __init__(self) -> None:
        # With the identity of its globals, since the same code in two files is equal.
        self.ran: set[tuple[types.CodeType, int]] = set()
        self.names: set[str] = {"__call__"}
        self.globals: dict[tuple[int, str], dict[str, Any]] = {}
        self.looks_up_any = False
        self.asks_for_grad_mode = False

    def note(self, frame: types.FrameType) -> None:
        """At the start of each call."""
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if (code, id(frame.f_globals)) in self.ran or f"{module}.".startswith(TRACING):
            return
        # Libraries read the user's objects too, as a UserDict or a scheduler does.
        self.ran.add((code, id(frame.f_globals)))
        self.names.update(code.co_names, _strings_in(code.co_consts))
        if module == nn.Module.__module__:
            self.looks_up_any |= code.co_name not in CALLS_A_MODULE
        if module.startswith("torch.nn."):  # Such as the hooks of all modules.
            for name in code.co_names:
                if isinstance(frame.f_globals.get(name), dict | int):
                    self.globals[id(frame.f_globals), name] = frame.f_globals
        if is_trusted(module) or module.partition(".")[0] in sys.stdlib_module_names:
            return
        self.asks_for_grad_mode |= "is_grad_enabled" in code.co_names
        self.looks_up_any |= not LOOKS_UP_ANY.isdisjoint(code.co_names)
        for name in code.co_names:
            self.globals[id(frame.f_globals), name] = frame.f_globals
            if name in sys.modules and not is_trusted(name):  # an import inside a function
                self.globals[id(sys.modules), name] = sys.modules

    def has_run(self, function: types.FunctionType) -> bool:
        return (function.__code__, id(function.__globals__)) in self.ran

    def grad_mode(self) -> bool:
        """To trace in. Unless the step asks, one trace serves both."""
        return not self.asks_for_grad_mode or torch.is_grad_enabled()

    def copy(self) -> "Code":
        other = Code()
        vars(other).update({name: copy.copy(member) for name, member in vars(self).items()})
        return other

    def size(self) -> int:
        return len(self.ran)


class Reads:
    def __init__(self, step: Callable[..., Any], code: Code) -> None:
        self.key: list[Hashable] = [code.grad_mode()]
        self.tensors: list[Tensor] = []
        self.opaque: list[object] = []  # whose state the key cannot hold
        self._code = code
        self._seen: dict[int, int] = {}
        self._walk(step)
        for (_, name), scope in code.globals.items():
            if name in scope:
                self._walk(scope[name])

    def state(self) -> list[object]:
        """What differs if anything has been changed. It is too slow for every call."""

        def content(thing: object) -> object:
            try:
                return pickle.dumps(getattr(thing, "__self__", thing))
            except Exception:  # A generator has no state to show but its frame.
                frame = getattr(thing, "gi_frame", None)
                return frame and (frame.f_lasti, repr(frame.f_locals))

        generators = random.getstate(), pickle.dumps(np.random.get_state())
        return [self.key, list(map(id, self.tensors)), generators, list(map(content, self.opaque))]

    def _walk(self, thing: Any) -> None:
        kind: Any = type(thing)
        if kind in PLAIN:
            self.key += kind, thing
        elif kind is float:
            self.key += kind, thing.hex()  # which tells -0.0 from 0.0, and makes NaNs equal
        elif id(thing) in self._seen:
            self.key.append(self._seen[id(thing)])
        else:
            self._seen[id(thing)] = len(self._seen)
            self.key.append(kind if kind is not nn.Parameter else Tensor)
            _walker_for(kind)(self, thing)

    def _tensor(self, tensor: Tensor) -> None:
        self.tensors.append(tensor)
        self.key += tensor.shape, tensor.dtype, tensor.device
        if tensor.__dict__:
            self._named(tensor.__dict__)

    def _items(self, items: Any) -> None:
        if len(items) > MOST_ITEMS:
            self.opaque.append(items)
            return
        self.key.append(len(items))
        for item in items:
            self._walk(item)

    def _mapping(self, mapping: Any) -> None:
        self._items(mapping)
        if mapping and len(mapping) <= MOST_ITEMS:
            self._items(mapping.values())

    def _named(self, members: Any, takes_all: bool = False) -> None:
        names = self._code.names
        takes_all = takes_all or self._code.looks_up_any
        for name in members if takes_all else filter(names.__contains__, members):
            self.key.append(name)
            self._walk(members[name])

    def _function(self, function: types.FunctionType) -> None:
        self.key += function.__code__, id(function.__globals__)
        # A library's decorator holds the user's function in its closure.
        if self._code.has_run(function) or hasattr(function, "__wrapped__"):
            for cell in function.__closure__ or ():
                try:
                    self._walk(cell.cell_contents)
                except ValueError:  # It has no value yet.
                    self.key.append(None)
            if function.__defaults__ or function.__kwdefaults__ or function.__dict__:
                self._all(function.__defaults__, function.__kwdefaults__)
                self._named(function.__dict__)

    def _all(self, *things: Any) -> None:
        for thing in things:
            self._walk(thing)

    def _builtin(self, function: Any) -> None:
        owner = getattr(function, "__self__", None)
        self.key.append(function.__name__)
        if isinstance(owner, types.ModuleType | None):
            if not is_trusted(getattr(function, "__module__", None) or "builtins"):
                self.opaque.append(function)
        else:
            self._walk(owner)

    def _package(self, package: types.ModuleType) -> None:
        self.key.append(package.__name__)
        if not is_trusted(package.__name__):
            self._named(package.__dict__)

    def _class(self, kind: type) -> None:
        self.key.append(kind)
        self._class_members(kind)

    def _class_members(self, kind: type) -> None:
        for base in _own_bases(kind):
            names = self._code.names
            for name, member in base.__dict__.items():
                if name in names or (self._code.looks_up_any and not name.startswith("__")):
                    self._walk(member)
                elif isinstance(member, types.FunctionType) and self._code.has_run(member):
                    self._function(member)

    def _object(self, thing: Any) -> None:
        self._class_members(type(thing))
        self._named(getattr(thing, "__dict__", ()))
        for base in _own_bases(thing.__class__):
            slots = base.__dict__.get("__slots__", ())
            self._all(*(getattr(thing, name, None) for name in slots if name != "__weakref__"))

    def _module(self, module: nn.Module) -> None:
        self._class_members(type(module))
        names, takes_all = self._code.names, self._code.looks_up_any
        is_container = isinstance(module, CONTAINERS)
        # An RNN, and the hook of weight_norm, put their parameters' names together.
        needs_all = (
            is_container or bool(module._forward_pre_hooks) or "_flat_weights" in vars(module)
        )
        for name, member in module.__dict__.items():
            if name in MEMBERS:
                self._named(member, needs_all)
            elif (name in names or takes_all or is_container) and not _is_unused(name, member):
                self.key.append(name)
                self._walk(member)

    def _array(self, array: Any) -> None:
        if array.size > MOST_ITEMS or array.dtype.hasobject:
            self.opaque.append(array)
        else:
            self.key += array.dtype.str, array.shape, array.tobytes()

    def _opaque(self, thing: object) -> None:
        self.opaque.append(thing)


def _is_unused(name: str, member: object) -> bool:
    """Every module has a dozen empty tables of hooks, which would take most of a walk's time."""
    if member is None:
        return name[0] == "_"
    return name.endswith(("hooks", "kwargs", "called")) and not member


@functools.lru_cache(1024)
def _own_bases(kind: type) -> Iterable[type]:
    return [base for base in kind.__mro__ if not is_trusted(base.__module__)]


def _is_python_class(kind: type) -> bool:
    """Whether no base keeps state in C."""
    return all(base is object or base.__flags__ & 0x300 == 0x200 for base in kind.__mro__)


@functools.lru_cache(1024)
def _walker_for(kind: type) -> Callable[[Reads, Any], None]:
    def with_attributes(walk: Callable[[Reads, Any], None]) -> Callable[[Reads, Any], None]:
        def both(reads: Reads, thing: Any) -> None:
            walk(reads, thing)
            reads._object(thing)

        return both if _own_bases(kind) else walk

    walkers: dict[Any, Callable[[Reads, Any], None]] = {
        Tensor: Reads._tensor,
        torch.jit.ScriptModule: Reads._opaque,
        nn.Module: Reads._module,
        types.FunctionType: Reads._function,
        types.MethodType: lambda reads, method: reads._all(method.__func__, method.__self__),
        (staticmethod, classmethod): lambda reads, method: reads._walk(method.__func__),
        property: lambda reads, member: reads._walk(member.fget),
        functools.partial: lambda reads, call: reads._all(call.func, call.args, call.keywords),
        (tuple, list, set, frozenset, collections.deque): with_attributes(Reads._items),
        dict: with_attributes(Reads._mapping),
        slice: lambda reads, span: reads._all(span.start, span.stop, span.step),
        (np.ndarray, np.generic): Reads._array,
        (enum.Enum, int, str): lambda reads, thing: reads.key.append(thing),
        float: lambda reads, number: reads._walk(float(number)),
        types.ModuleType: Reads._package,
        type: Reads._class,
        (types.BuiltinFunctionType, types.MethodDescriptorType): Reads._builtin,
        (types.MemberDescriptorType, types.GetSetDescriptorType): lambda reads, member: None,
        types.SimpleNamespace: Reads._object,
    }
    for kinds, walker in walkers.items():
        if issubclass(kind, kinds):
            return walker
    if kind.__module__ in ("typing", "logging", "torch._ops", "_collections", "numpy"):
        return lambda reads, thing: reads.key.append(id(thing))
    return Reads._object if _is_python_class(kind) else Reads._opaque
