#!/usr/bin/env python3
"""Times lmc.torch.scan beside hand-written kernels, forward and backward, in bf16.

It needs fla-core 0.6.2, accelerated-scan 0.3.1 and flashrnn 1.0.8, and lets Triton tune fully,
which takes minutes. Both sides replay as CUDA graphs. An error is the worst relative one against
the loop in f64. Memory is the peak beyond the inputs.
"""

import argparse
import functools
import importlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.synchronize import Lock
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from side_by_side import print_table, run_side_by_side
from timed_case import Case, Pass, compiled_by_lmc
from torch_timing import graphed, milliseconds, peak_megabytes, worst_error


def imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def differentiated(run: Callable[[], Tensor], leaves: Sequence[Tensor], cotangent: Tensor) -> Pass:
    def forward_and_backward() -> Sequence[Tensor]:
        y = run()
        return y.detach(), *torch.autograd.grad(y, leaves, cotangent)

    return forward_and_backward


def fla(module: str, name: str, case: Case, **options: Any) -> Pass:
    """It gets the case's own inputs, batch first. Its results are views in the case's order."""
    kernel = imported(f"fla.ops.{module}", name)
    given = {n: x.transpose(0, 1).contiguous().requires_grad_() for n, x in case.inputs.items()}
    own_names = {"chunk_rwkv7": {"q": "r"}, "fused_recurrent_gla": {"g": "gk"}}.get(name, {})

    def run() -> Tensor:
        arguments = {own_names.get(n, n): x.squeeze(-1) for n, x in given.items()}
        y: Tensor = kernel(**arguments, scale=1.0, **options)[0]
        return y

    cotangent = case.cotangent(case.inputs["v"]).transpose(0, 1).contiguous()
    whole = differentiated(run, [*given.values()], cotangent)
    return lambda: [x.transpose(0, 1) for x in whole()]


def flashrnn(case: Case) -> Pass:
    heads, width = case.module.heads, case.module.D
    shapes = (case.batch, case.steps, 4, heads, width), (4, heads, width, width), (4, heads, width)
    x, r, b = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes)
    leaves = [each.requires_grad_() for each in (x, r / 16, b)]
    kernel = functools.partial(imported("flashrnn", "flashrnn"), *leaves, function="slstm")

    def run() -> Tensor:
        y: Tensor = kernel(backend="triton_fused", dtype="bfloat16")[0][0]
        return y

    return differentiated(run, leaves, torch.randn_like(run()))


def accelerated_scan(case: Case) -> Pass:
    """Its matmul writes the gates with time innermost, as the scan takes them."""
    scan = imported("accelerated_scan.scalar", "scan")
    x = case.inputs["x"].transpose(0, 1).contiguous().requires_grad_()
    leaves = [x, *case.module.parameters()]

    @torch.compile(dynamic=False)
    def coefficients(x: Tensor, w: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        z, candidate = (w.bfloat16() @ x.bfloat16().mT + b[:, None]).chunk(2, 1)
        return (1 - z.sigmoid()).contiguous(), (z.sigmoid() * candidate).contiguous()

    cotangent = torch.randn_like(x).mT.contiguous()
    return differentiated(lambda: scan(*coefficients(*leaves)), leaves, cotangent)


Peer = Callable[[Case], Pass]
# These compute the case itself, so they have an error too.
CHUNKED: dict[str, Peer] = {
    f"{case}-{width}": functools.partial(fla, module, kernel)
    for case, module, kernel in (
        ("mamba2", "simple_gla", "fused_chunk_simple_gla"),
        ("gla", "gla", "chunk_gla"),
        ("delta", "gated_delta_rule", "chunk_gated_delta_rule"),
    )
    for width in (64, 128)
} | {"rwkv7": functools.partial(fla, "rwkv7", "chunk_rwkv7", lower_bound=-0.61)}
# lmc gets f32 tensors for these, and so runs no chunks.
BY_STEPS: dict[str, Peer] = {
    f"{name}:steps": lambda case: fla(
        "gla", "fused_recurrent_gla", Case("gla-64", case.steps, case.batch)
    )
    for name in ("gla-64", "delta-64")
}
PEERS = CHUNKED | BY_STEPS | {"slstm": flashrnn, "min-gru": accelerated_scan}


def tuning_alone(lock: Lock) -> Any:
    """Triton times its candidates, so other processes must not run theirs meanwhile."""
    testing = importlib.import_module("triton.testing")
    do_bench = testing.do_bench

    def alone(call: Callable[[], object], *_: Any, **options: Any) -> Any:
        call()  # This compiles it.
        with lock:
            return do_bench(call, **options | {"warmup": 2, "rep": 8})

    return mock.patch.object(testing, "do_bench", alone)


def compare(steps: int | None, batch: int | None, name: str, lock: Lock) -> Iterator[str | None]:
    torch.cuda.set_stream(torch.cuda.Stream())
    case = Case(name.removesuffix(":steps"), steps, batch)
    ours = case.make_pass(dtype=torch.float32 if name in BY_STEPS else None)
    with compiled_by_lmc():
        start = time.perf_counter()
        results = case.checked_rows(ours())
        first_call = time.perf_counter() - start
    exact = case.exact()
    errors = ["", f"{worst_error(results, exact):.1e}"]
    torch.cuda.empty_cache()
    yield None

    with tuning_alone(lock):
        peer = PEERS[name](case)
        theirs = peer()
    if name in CHUNKED:
        errors[0] = f"{worst_error(case.checked_rows(theirs), exact):.1e}"
    yield None

    with compiled_by_lmc():
        peer_ms, ms = (milliseconds(graphed(call)) for call in (peer, ours))
        memory = [f"{peak_megabytes(call):.0f}" for call in (peer, ours)]
    yield (
        f"| {name} | {peer_ms:.3f} | {ms:.3f} | {peer_ms / ms:.2f} | {' | '.join(errors + memory)} "
        f"| {first_call:.1f} | {torch.cuda.get_device_name()} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(PEERS), help=", ".join(PEERS))
    parser.add_argument("--steps", type=int, help="in place of each case's own")
    parser.add_argument("--batch", type=int, help="likewise")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(PEERS):
        parser.error(f"there is no case {unknown.pop()}")
    os.environ.setdefault("TRITON_CACHE_AUTOTUNING", "1")
    job = functools.partial(compare, args.steps, args.batch)
    columns = [
        *("case", "peer, ms", "lmc, ms", "speed-up", "peer's error", "lmc's error"),
        *("peer's MiB", "lmc's MiB", "first call, s", "GPU"),
    ]
    print_table(columns, run_side_by_side(job, args.cases, stages=3))


if __name__ == "__main__":
    main()
