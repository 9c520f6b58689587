"""A recorded function, and the plans that it has been compiled to."""

import contextlib
import json
import operator
import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

import lmc
from lmc import _core
from lmc.torch._running.allocation import KEPT_ZEROS, dense_spec
from lmc.torch._running.layout import Layout, layout_of
from lmc.torch._running.sized_call import Reach, SizedCall
from lmc.torch._types import DTYPES, stored_as

ENTRY = "call"
SEED = "random.seed"
# Properties of a model, in JSON.
APART = "apart"  # the outputs that have work of their own
UNREACHED = "unreached"  # for each output, the names of inputs that get no gradient from it
MOST_FUNCTIONS = 256
MOST_PLANS = 64
MOST_SIZES = 4096
SECONDS_BEFORE_NOTE = 1

_traits_of = operator.attrgetter("dtype", "requires_grad")

Extents = tuple[int, ...]  # of the model's dimensions, in the order of their names


class Given(NamedTuple):
    """What a plan depends on, of one input."""

    dtype: torch.dtype
    layout: Layout | None
    wants_gradient: bool


class Variant(NamedTuple):
    """All that decides a plan, but the extents. An input of None is zeros."""

    device: torch.device
    precision: str
    inputs: tuple[Given | None, ...]
    ignored: frozenset[int] = frozenset()  # the outputs that take no cotangent


def bound_for(dimension: str, extent: int) -> int:
    """Tilings are made for the batch's bound, so it stays close. That of the steps is free."""
    bound, growth = (32, 4) if dimension == "batch" else (256, 16)
    while bound < extent:
        bound *= growth
    return bound


@contextlib.contextmanager
def noting_a_long_compile() -> Iterator[None]:
    note = "lmc: compiling a recurrence; its kernels are cached for later runs\n"
    timer = threading.Timer(SECONDS_BEFORE_NOTE, sys.stderr.write, [note])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


class Function:
    """A model with one entry point and no globals. Its last input may be a random seed."""

    _known: ClassVar[OrderedDict[str, "Function"]] = OrderedDict()
    _lock = threading.RLock()

    def __init__(self, model: lmc.Model, text: str) -> None:
        self.model, self.text = model, text
        self.dimensions = sorted(model.dimensions)
        self.inputs, self.outputs = _core._inputs_of(model), _core._outputs_of(model)
        self.draws = self.inputs[-1][0] == SEED
        self.plans: OrderedDict[tuple[Variant, Extents, bool], _core._Call] = OrderedDict()
        self._apart: list[int] = json.loads(model.properties.get(APART, "[]"))
        self._unreached: list[list[str]] = json.loads(model.properties.get(UNREACHED, "[]"))
        self._last_ignored: frozenset[int] = frozenset()
        self._once_used: set[int] = set()
        self._first_extents: Extents | None = None
        self._takes_bounds = True
        self._calls: dict[Hashable, SizedCall] = {}

    @classmethod
    def of(cls, source: lmc.Model | str) -> "Function":
        """Equal models share one, and so their plans."""
        # On one line, since Inductor copies an operator's arguments into comments.
        text = source if isinstance(source, str) else str(source).replace("\n", " ")
        if known := cls._known.get(text):
            return known
        with cls._lock:
            if text not in cls._known:
                cls._known[text] = cls(
                    _core._parse(text) if isinstance(source, str) else source, text
                )
            if len(cls._known) > MOST_FUNCTIONS:
                cls._known.popitem(last=False)
            return cls._known[text]

    def call_for(
        self,
        inputs: Sequence[Tensor | None],
        tensors: Sequence[Tensor],
        extents: Extents,
        precision: str,
        may_repeat: bool,
    ) -> SizedCall:
        """`tensors` are the inputs that are there. A call that may be repeated for its saved bytes
        must get the same plan then, so it does not guess which outputs go unused."""
        device, records = tensors[0].device, torch.is_grad_enabled()
        guess = self._last_ignored if records and not may_repeat else None
        # This takes a fraction of the time that a Variant does, and decides it.
        key = (
            *(device, precision, extents, records, guess),
            *map(type, inputs),
            *map(_traits_of, tensors),
            all(map(Tensor.is_contiguous, tensors)) or tuple(map(layout_of, tensors)),
        )
        if call := self._calls.get(key):
            return call
        given = tuple(
            None if x is None else Given(x.dtype, layout_of(x), records and x.requires_grad)
            for x in inputs
        )
        is_differentiated = any(each and each.wants_gradient for each in given)
        ignored = guess if guess and is_differentiated else frozenset()
        call = self._calls[key] = self.find_call(
            Variant(device, precision, given, ignored), extents
        )
        return call

    def find_call(self, variant: Variant, extents: Extents) -> SizedCall:
        with self._lock:
            if (variant, extents) not in self._calls:
                if len(self._calls) >= MOST_SIZES:
                    self._calls.clear()
                self._calls[variant, extents] = self._size(variant, extents)
            return self._calls[variant, extents]

    def reach(self, wants_gradient: Sequence[bool | None]) -> Reach | None:
        """It takes None for an input that is not there, and gives None if all reach all."""
        pairs = zip(self.inputs, wants_gradient, strict=True)
        present = [(name, wants) for (name, _, _), wants in pairs if wants is not None]
        wanted = {name: place for place, (name, wants) in enumerate(present) if wants}
        if all(wanted.keys().isdisjoint(names) for names in self._unreached):
            return None
        return Reach([{wanted[name] for name in wanted.keys() - each} for each in self._unreached])

    def _size(self, variant: Variant, extents: Extents) -> SizedCall:
        named = dict(zip(self.dimensions, extents, strict=True))

        def evaluated(shape: Sequence[int | lmc.Dim]) -> list[int]:
            return [_core._evaluate(extent, named) for extent in shape]

        def widened(dtype: str) -> torch.dtype:
            is_wide = variant.precision == "f64" and DTYPES[dtype].is_floating_point
            return torch.float64 if is_wide else DTYPES[dtype]

        outputs = [dense_spec(evaluated(shape), widened(dtype)) for _, dtype, shape in self.outputs]
        large = [
            i
            for i, spec in enumerate(outputs)
            if i in variant.ignored or (spec.dtype.is_floating_point and spec.size() > KEPT_ZEROS)
        ]

        def replacement(cotangents: Sequence[Tensor | None], is_eager: bool) -> SizedCall | None:
            """Zeros would do for an unused output, but for a NaN where its slope is infinite.

            Large ones cost memory and time, so such an output is ignored until it is first used.
            """
            self._once_used.update(i for i in large if cotangents[i] is not None)
            unused = [i for i in large if is_eager and i not in self._once_used]
            ignored = self._last_ignored = frozenset(
                i for i in (*self._apart, *unused) if cotangents[i] is None
            )
            if ignored == variant.ignored:
                return None
            return self.find_call(variant._replace(ignored=ignored), extents)

        plan, is_bounded = self._plan(variant, extents)
        return SizedCall(
            plan,
            list(extents) if is_bounded else [],
            variant.device,
            layouts=[given.layout for given in variant.inputs if given],
            outputs=outputs,
            gradients=[
                dense_spec(evaluated(shape), given.dtype) if given.wants_gradient else None
                for (_, _, shape), given in zip(self.inputs, variant.inputs, strict=True)
                if given
            ],
            reach=self.reach([given.wants_gradient if given else None for given in variant.inputs]),
            ignored=variant.ignored,
            replacement=replacement if self._apart or large else None,
        )

    def _plan(self, variant: Variant, extents: Extents) -> tuple[_core._Call, bool]:
        """Most models only ever see one shape, so the first gets a plan of its own."""
        self._first_extents = self._first_extents or extents
        if extents != self._first_extents and self._takes_bounds:
            bounds = tuple(map(bound_for, self.dimensions, extents))
            try:
                return self._compiled(variant, bounds, are_bounds=True), True
            except _core._NeedsFixedShape:
                self._takes_bounds = False
        return self._compiled(variant, extents, are_bounds=False), False

    def _compiled(self, variant: Variant, extents: Extents, are_bounds: bool) -> _core._Call:
        key = variant, extents, are_bounds
        if key not in self.plans:
            if variant.device.type == "cuda" and not torch.cuda.is_current_stream_capturing():
                _core._unload_collected_calls()
            named = dict(zip(self.dimensions, extents, strict=True))
            model = self.model if are_bounds else _core._with_dimensions(self.model, named)
            with noting_a_long_compile():
                self.plans[key] = compile_with_gradients(
                    model, variant, named if are_bounds else {}
                )
        self.plans.move_to_end(key)
        if len(self.plans) > MOST_PLANS:
            self.plans.popitem(last=False)
            self._calls.clear()
        return self.plans[key]


def compile_with_gradients(
    model: lmc.Model, variant: Variant, bounds: dict[str, int]
) -> _core._Call:
    """The forward call gives the outputs. The backward one takes a cotangent for each float one."""
    cotangents: list[str] = []
    gradients: list[str] = []

    def record(entry: lmc.EntryPoint) -> None:
        inputs, wanted = [], {}
        for (name, dtype, shape), given in zip(
            _core._inputs_of(model), variant.inputs, strict=True
        ):
            if given is None:
                inputs.append(lmc.zeros(shape, dtype))
                continue
            declare = given.layout.declare if given.layout else lmc.EntryPoint.input
            x = declare(entry, name, shape, stored_as(given.dtype))
            inputs.append(lmc.cast(x, dtype))
            if given.wants_gradient:
                wanted[f"{name}.gradient"] = x
        names = [name for name, _, _ in _core._outputs_of(model)]
        outputs = dict(zip(names, _core._inline(model, inputs), strict=True))
        for name, y in outputs.items():
            entry.output(name, y)
        if not wanted:
            return
        product = lmc.zeros([], "f64")
        for index, (name, y) in enumerate(outputs.items()):
            if DTYPES[y.dtype].is_floating_point and index not in variant.ignored:
                cotangents.append(f"{name}.cotangent")
                product += lmc.cast(
                    lmc.sum(y * entry.input(cotangents[-1], y.shape, y.dtype)), "f64"
                )
        gradients.extend(wanted)
        for name, gradient in zip(wanted, lmc.gradient(product, [*wanted.values()]), strict=True):
            entry.output(name, gradient)

    builder = lmc.Builder()
    for name, bound in bounds.items():
        builder.dimension(name, bound)
    builder.entry_point(ENTRY, record)
    return _core._Call(
        builder.finish(),
        gpu=variant.device.index if variant.device.type == "cuda" else None,
        precision=variant.precision,
        bounds=bounds,
        later_inputs=cotangents,
        later_outputs=gradients,
        threads=torch.get_num_threads(),
    )
