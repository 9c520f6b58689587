#!/usr/bin/env python3
"""Times a pitched add and x'Ay on a GPU, in lmc and in PyTorch, and prints a Markdown table.

Both work on the same memory, which lmc binds as views, and both replay a CUDA graph. lmc's results
are checked first. The package lmc must be importable.
"""

import argparse
import functools
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from lmc import Instance, Plan
from plans import add_options, check_options
from torch_step import as_graph
from worker import median_ms

ADD_SIDE = 8191
SMALL_DOT, LARGE_DOT = 1000, 16384
FORMS = {"map_reduce": "as a map and a sum", "products": "as two matmuls"}


@dataclass(frozen=True)
class Row:
    job: str
    us: float
    peer: str
    peer_us: float

    def __str__(self) -> str:
        return (
            f"| {self.job} | {self.us:.2f} µs | {self.peer} | {self.peer_us:.2f} µs "
            f"| {self.peer_us / self.us:.3f}x |"
        )


def compile_plan(args: argparse.Namespace, folder: str, example: str, side: int) -> Path:
    model = Path(folder, f"{example}-{side}.fbs")
    options = ["--target", args.target, f"--dim=rows={side}", f"--dim=columns={side}"]
    for tool, *words in ([example, str(model)], ["lmc", "compile", str(model), *options]):
        subprocess.run([args.bin.resolve() / tool, *words], check=True, timeout=args.timeout)
    return model.with_suffix(".plan")


def load(plan: Path) -> Instance:
    """With a stream of its own, as in a C program. The package would use the default stream."""
    instance = Instance(Plan(plan))
    instance.set_stream(torch.cuda.Stream().cuda_stream)
    return instance


def bind(instance: Instance, **tensors: torch.Tensor) -> None:
    for name, tensor in tensors.items():
        instance.bind(name, tensor)


def time_lmc(instance: Instance, entry: str) -> float:
    torch.cuda.synchronize()
    return 1e3 * median_ms(functools.partial(instance.run, entry), instance.wait)


def time_torch(work: Callable[[], object]) -> float:
    return 1e3 * median_ms(as_graph(work), torch.cuda.synchronize)


def pitched_add(instance: Instance) -> list[Row]:
    pitched = torch.rand(3, ADD_SIDE, ADD_SIDE + 1, device="cuda")
    a, b, c = pitched[:, :, :ADD_SIDE]
    padding = pitched[:, :, ADD_SIDE:].clone()
    bind(instance, a=a, b=b, c=c)
    us = time_lmc(instance, "add")
    if not (torch.equal(c, a + b) and torch.equal(pitched[:, :, ADD_SIDE:], padding)):
        raise SystemExit("lmc's pitched add is wrong")

    torch_us = time_torch(lambda: torch.add(a, b, out=c))
    copy_us = time_torch(lambda: pitched[0].copy_(pitched[1]))
    added, copied = 3 * 4 * a.numel(), 2 * 4 * pitched[0].numel()
    job = f"pitched add, {ADD_SIDE} x {ADD_SIDE} f32, {added / us / 1e6:.2f} TB/s"
    return [
        Row(job, us, "a device copy of as many bytes", copy_us * added / copied),
        Row(job, us, "PyTorch", torch_us),
    ]


def three_argument_dot(instance: Instance, n: int) -> list[Row]:
    a = torch.rand(n, n, device="cuda", dtype=torch.float64)
    x, y = torch.rand(2, n, device="cuda", dtype=torch.float64)
    expected = x @ (a @ y)
    if n == SMALL_DOT:
        fused = torch.compile(lambda x, a, y: (x[:, None] * a * y[None, :]).sum(), dynamic=False)
        peer = "torch.compile", time_torch(lambda: fused(x, a, y))
    else:
        peer = "gemv and dot", time_torch(lambda: x @ (a @ y))

    rows = []
    for entry, form in FORMS.items():
        dot = torch.zeros_like(expected)
        bind(instance, x=x, A=a, y=y, dot=dot)
        rows.append(Row(f"x'Ay {form}, f64, n = {n}", time_lmc(instance, entry), *peer))
        if not torch.isclose(dot, expected, rtol=1e-11):
            raise SystemExit(f"lmc's x'Ay {form} is {dot.item()}, not {expected.item()}")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    args = parser.parse_args()
    check_options(parser, args)
    if not (args.target.startswith("cuda") and torch.cuda.is_available()):
        parser.error("this needs a GPU, as the target and in PyTorch")

    jobs: list[tuple[str, int, Callable[[Instance], list[Row]]]] = [
        ("matrix_add", ADD_SIDE, pitched_add),
        ("three_argument_dot", SMALL_DOT, functools.partial(three_argument_dot, n=SMALL_DOT)),
        ("three_argument_dot", LARGE_DOT, functools.partial(three_argument_dot, n=LARGE_DOT)),
    ]
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        with ThreadPoolExecutor() as pool:
            plans = list(pool.map(lambda job: compile_plan(args, folder, *job[:2]), jobs))
        print(f"| {torch.cuda.get_device_name()} | lmc | peer | its time | speed-up |")
        print("| --- " * 5 + "|")
        for plan, (_, _, measure) in zip(plans, jobs, strict=True):
            print(*measure(load(plan)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
