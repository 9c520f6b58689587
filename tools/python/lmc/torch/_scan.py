"""lmc.torch.scan."""

import functools
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import lmc
from lmc.torch import _dynamo
from lmc.torch._layer_call import checked_lengths
from lmc.torch._recording import Loop, matmul_types, record_loop
from lmc.torch._running.autograd import apply
from lmc.torch._running.function import Function
from lmc.torch._tracing import trees
from lmc.torch._tracing.dependence import live_nodes
from lmc.torch._tracing.families import Template, generalise
from lmc.torch._tracing.graph import OUTSIDE, SLICE, Graph, Meta
from lmc.torch._tracing.reads import Code, Reads
from lmc.torch._tracing.step import Arguments, Step, Trace, is_tracing, name_of, trace_step
from lmc.torch._tracing.tracer import StepError
from lmc.torch._types import (
    SMALL_INTEGERS,
    autocast_dtype,
    matmuls_allow_tf32,
    narrow_integers,
    precision_for,
    widen_integers,
)

MOST_TRACES = 512


def scan(
    step: Step,
    init: Any,
    xs: Any,
    *,
    dim: int = 0,
    reverse: bool = False,
    lengths: Tensor | Sequence[int] | None = None,
    resets: Tensor | None = None,
    reset_to: Any = None,
    precision: str | None = None,
) -> tuple[Any, Any]:
    """The loop `for x in xs: carry, y = step(carry, x)`, compiled. Returns the last carry, and ys.

    `init`, `xs` and `y` are tensors, or nested tuples, lists or dicts of them. Each tensor of xs is
    sliced, and of ys stacked, along `dim`. With `lengths` [batch], each row runs only its first so
    many steps. Where `resets` [steps, batch] is true, a row's carry becomes `reset_to`, or zeros,
    before the step. Without `precision`, PyTorch's own rules hold.
    """
    scanner = _dynamo.scan_in_graph if torch.compiler.is_dynamo_compiling() else run
    return scanner(step, init, xs, dim, reverse, precision, lengths, resets, reset_to)


class Compiled(NamedTuple):
    """A trace, ready for any call that has the same key."""

    function: Function
    outside: list[int] | None  # where its tensors are among those that the step can reach
    scalars: Tensor | None
    batch: int
    precisions: dict[bool, str]  # without and with TF32
    carry_spec: trees.Spec
    emit_spec: trees.Spec
    narrow_to: list[torch.dtype] | None  # the results' types, if the step has small integers


class History:
    """What is known about the steps that share their code."""

    def __init__(self) -> None:
        self.code = Code()
        self.traces: OrderedDict[Hashable, Compiled] = OrderedDict()


@functools.lru_cache(256)
def history_of(code: object) -> History:
    return History()


def run(
    step: Step,
    init: Any,
    xs: Any,
    dim: int,
    reverse: bool,
    precision: str | None,
    lengths: Any,
    resets: Tensor | None,
    reset_to: Any,
) -> tuple[Any, Any]:
    if is_tracing():
        raise StepError("a step cannot call lmc.torch.scan: write the inner loop with `for`")
    carries: list[Tensor] = []
    sequences: list[Tensor] = []
    carry_spec = trees.flatten(init, carries, "init")
    slice_spec = trees.flatten(xs, sequences, "xs")
    steps, axes = _steps_of(sequences, dim)
    device = sequences[0].device
    if any(x.device != device for x in carries + sequences) or device.type not in ("cpu", "cuda"):
        raise ValueError("init and xs must be on one device, which is the CPU or a CUDA GPU")
    arguments = Arguments(
        carry_spec,
        tuple([Meta(_fixed(x.shape), x.dtype) for x in carries]),
        slice_spec,
        tuple(
            [
                Meta(_fixed(x.shape[:axis] + x.shape[axis + 1 :]), x.dtype)
                for x, axis in zip(sequences, axes, strict=True)
            ]
        ),
        device,
        autocast_dtype(device.type),
    )
    batch = _batch_of(arguments) if lengths is not None or resets is not None else 0
    loop = Loop(axes, dim, reverse, lengths is not None, resets is not None, reset_to is not None)
    found = _find(step, arguments, loop)
    if found is None:
        return _after_first_step(step, init, slice_spec, sequences, loop, precision)
    compiled, outside = found

    inputs = [*carries, *sequences, *(x if x.device == device else x.to(device) for x in outside)]
    if compiled.scalars is not None:
        inputs.append(compiled.scalars)
    if lengths is not None or resets is not None or reset_to is not None:
        inputs += _masks(lengths, resets, reset_to, carries, (steps, batch), device)
    if compiled.function.draws:
        inputs.append(torch.randint(1 << 62, [], device=device))
    extents = (compiled.batch, steps)[-len(compiled.function.dimensions) :]
    usual = compiled.precisions[device.type == "cuda" and matmuls_allow_tf32()]
    if precision is not None and (precision == "f64") != (usual == "f64"):
        raise ValueError(
            f"precision {precision} does not suit these tensors, which ask for {usual}"
        )
    if compiled.narrow_to:
        inputs = widen_integers(inputs)
    results = iter(apply(compiled.function, inputs, extents, precision or usual))
    if compiled.narrow_to:
        results = narrow_integers(results, compiled.narrow_to)
    return trees.unflatten(compiled.carry_spec, results), trees.unflatten(
        compiled.emit_spec, results
    )


def _fixed(shape: torch.Size) -> tuple[int, ...]:
    """Under torch.compile, this makes the graph depend on each extent."""
    return tuple(map(int, shape))


def _steps_of(sequences: list[Tensor], dim: int) -> tuple[int, tuple[int, ...]]:
    if not sequences:
        raise ValueError("xs must hold a tensor, which says how many steps there are")
    if any(not -x.dim() <= dim < x.dim() for x in sequences):
        raise ValueError(
            f"xs has no dim {dim}: its shapes are {[list(x.shape) for x in sequences]}"
        )
    counts = [int(x.shape[dim]) for x in sequences]
    if len(set(counts)) > 1 or counts[0] == 0:
        raise ValueError(f"xs must have one number of steps along dim {dim}, above 0, not {counts}")
    return counts[0], tuple([dim % x.dim() for x in sequences])


def _batch_of(arguments: Arguments) -> int:
    shapes = [list(meta.shape) for meta in arguments.carries or arguments.slices[:1]]
    if not all(shape and shape[:1] == shapes[0][:1] for shape in shapes):
        raise ValueError(
            f"with lengths or resets, each carry's first axis is the batch, unlike in {shapes}"
            "\n  to fix: give each row its own copy of that carry, with expand"
        )
    return int(shapes[0][0])


def _masks(
    lengths: Any,
    resets: Any,
    reset_to: Any,
    carries: list[Tensor],
    extents: tuple[int, int],
    device: torch.device,
) -> list[Tensor]:
    steps, batch = extents
    masks = []
    if lengths is not None:
        masks.append(checked_lengths(lengths, batch, steps).to(device))
    if resets is not None:
        if resets.shape != (steps, batch):
            raise ValueError(f"expected resets [{steps}, {batch}], not {list(resets.shape)}")
        masks.append(resets.to(device, torch.bool))
    if reset_to is not None:
        fresh: list[Tensor] = []
        trees.flatten(reset_to, fresh, "reset_to")
        if resets is None or len(fresh) != len(carries):
            raise ValueError("reset_to needs resets, and the structure of init")
        masks += [x.to(device).expand(like.shape) for x, like in zip(fresh, carries, strict=True)]
    return masks


def _find(step: Step, arguments: Arguments, loop: Loop) -> tuple[Compiled, list[Tensor]] | None:
    """With the tensors that the step reads. None if the first step is unlike the others."""
    identity: Any = getattr(getattr(step, "func", step), "__code__", type(step))
    history = history_of(identity)
    context = arguments, loop, torch.get_default_dtype()
    reads = Reads(step, history.code)
    compiled = history.traces.get((*context, history.code.size(), *reads.key))
    if compiled is not None and compiled.outside is not None:
        return compiled, [reads.tensors[place] for place in compiled.outside]

    trace = _trace_steady_step(step, arguments, loop, history.code)
    if trace is None:
        return None
    live = set(live_nodes(trace.graph))
    nodes = trace.graph.places_of(OUTSIDE)
    outside = [x for i, x in zip(nodes, trace.outside, strict=True) if i in live]
    compiled = _compile(trace, arguments.device, loop, identity)

    reads = Reads(step, history.code)
    places = {id(tensor): place for place, tensor in enumerate(reads.tensors)}
    # Unless the key holds all that the step can read, each call traces it again.
    if not reads.opaque and all(id(x) in places for x in trace.outside) and _is_plain(compiled):
        key = *context, history.code.size(), *reads.key
        history.traces[key] = compiled._replace(outside=[places[id(x)] for x in outside])
        if len(history.traces) > MOST_TRACES:
            history.traces.popitem(last=False)
    return compiled, outside


def _is_plain(compiled: Compiled) -> bool:
    """Whether its scalars are real, and not those of torch.compile or of a transform."""
    is_traced = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
    return not is_traced and not (compiled.scalars is not None and compiled.scalars.is_inference())


def _trace_steady_step(step: Step, arguments: Arguments, loop: Loop, code: Code) -> Trace | None:
    trace = first = trace_step(step, arguments, code)
    # Between float types, the first step differs only in its rounding.
    for _ in range(len(arguments.carries) + 1):
        pairs = list(zip(arguments.carries, trace.carries(), strict=True))
        if all(a == b for a, b in pairs):
            return trace._replace(graph=trace.graph.with_emits_as_wide_as(first.graph))
        if not all(a == b or _differ_in_precision(a, b) for a, b in pairs):
            break
        arguments = arguments._replace(carry_spec=trace.carry_spec, carries=trace.carries())
        trace = trace_step(step, arguments, code)
    later = arguments._replace(carry_spec=trace.carry_spec, carries=trace.carries())
    if loop.has_lengths or loop.has_resets:
        cure = "with lengths or resets, give init the shapes and types that the step returns"
    elif [x.shape for x in trace_step(step, later, code).carries()] == [
        x.shape for x in later.carries
    ]:
        return None
    else:
        cure = "give the carry its full size from the start"
    changes = [
        f"{list(a.shape)} of {a.dtype} to {list(b.shape)} of {b.dtype}" for a, b in pairs if a != b
    ]
    raise StepError(
        f"the step {name_of(step)} changes its carry from {changes[0]}\n  to fix: {cure}"
    )


def _differ_in_precision(a: Meta, b: Meta) -> bool:
    return a.shape == b.shape and a.dtype.is_floating_point and b.dtype.is_floating_point


def _compile(trace: Trace, device: torch.device, loop: Loop, identity: object) -> Compiled:
    graph = trace.graph
    shapes = [meta.shape for meta in trace.carries() or graph.metas_of(SLICE) if meta.shape]
    batch = shapes[0][0] if shapes else 1
    template = generalise(graph, batch, identity)
    try:
        function = _function_for(template.graph, loop, len(template.scalars), 1)
    except (lmc.Error, TypeError):
        # An operator needs one of those numbers to be fixed. Any other error comes again.
        template = Template(graph, [])
        function = _function_for(graph, loop, 0, batch)

    dtypes = {meta.dtype for node in graph.nodes for meta in node.results}
    is_wide = {dtype for dtype in dtypes if dtype.is_floating_point} == {torch.float64}
    result_types = [graph.meta(ref).dtype for ref in graph.carries + graph.emits]
    matmuls = matmul_types(graph) - {torch.float64}
    scalars = [torch.full([1], x, dtype=torch.float64, device=device) for x in template.scalars]
    return Compiled(
        function,
        outside=None,
        scalars=torch.cat(scalars) if scalars else None,
        batch=batch,
        precisions={
            tf32: "f64" if is_wide else precision_for(device, matmuls, tf32)
            for tf32 in (False, True)
        },
        carry_spec=trace.carry_spec,
        emit_spec=trace.emit_spec,
        narrow_to=result_types if dtypes & SMALL_INTEGERS else None,
    )


@functools.lru_cache(256)
def _function_for(graph: Graph, loop: Loop, scalars: int, batch: int) -> Function:
    return Function.of(record_loop(graph, loop, scalars, batch))


def _after_first_step(
    step: Step,
    init: Any,
    slice_spec: trees.Spec,
    sequences: list[Tensor],
    loop: Loop,
    precision: str | None,
) -> tuple[Any, Any]:
    """A first step that broadcasts the carry is unlike the others, so PyTorch runs that one."""
    dim, rest = loop.dim, sequences[0].shape[loop.dim] - 1
    first = (x.select(dim, rest if loop.reverse else 0) for x in sequences)
    carry, y = step(init, trees.unflatten(slice_spec, first))
    firsts: list[Tensor] = []
    emit_spec = trees.flatten(y, firsts, "the y that a step returns")
    stacks = [each.unsqueeze(dim) for each in firsts]
    if rest > 0:
        others = (x.narrow(dim, 0 if loop.reverse else 1, rest) for x in sequences)
        xs = trees.unflatten(slice_spec, others)
        carry, ys = run(step, carry, xs, dim, loop.reverse, precision, None, None, None)
        laters: list[Tensor] = []
        trees.flatten(ys, laters, "ys")
        order = -1 if loop.reverse else 1
        stacks = [torch.cat(pair[::order], dim) for pair in zip(stacks, laters, strict=True)]
    return carry, trees.unflatten(emit_spec, iter(stacks))
