#!/usr/bin/env python3
"""Times a batched matmul beside torch.bmm, and checks that the two agree.

Both sides read operands that are already on the device, and write into memory that they have. Each
figure is the median of batches of calls, which the two sides run in turn.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch

import lmc

LAPS = 15
LAP_SECONDS = 0.05
TOLERANCES = {"f32": 1e-5, "tf32": 2e-3, "bf16": 1e-5}


def compile_matmul(args: argparse.Namespace, precision: str) -> lmc.Instance:
    def record(entry: lmc.EntryPoint) -> None:
        dtype = "bf16" if precision == "bf16" else "f32"
        a, b = (entry.input(name, [args.batch, args.size, args.size], dtype) for name in "ab")
        entry.output("c", a @ b)

    builder = lmc.Builder()
    builder.entry_point("multiply", record)
    plan = lmc.compile(builder.finish(), target=args.device, precision=precision)
    return lmc.Instance(plan, threads=args.threads)


def microseconds(calls: list[Callable[[], object]], wait: Callable[[], None]) -> list[float]:
    def lap(call: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count

    count = 1 + int(LAP_SECONDS / min(lap(call, 10) for call in calls * 2))
    laps = [[lap(call, count) for call in calls] for _ in range(LAPS)]
    return [1e6 * statistics.median(side) for side in zip(*laps, strict=True)]


def compare(args: argparse.Namespace, precision: str) -> str:
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    a, b = torch.randn(2, args.batch, args.size, args.size, device=args.device).to(dtype)
    theirs, ours = torch.empty(2, *a.shape, device=args.device)
    instance = compile_matmul(args, precision)
    for name, tensor in ("a", a), ("b", b), ("c", ours):
        instance.bind(name, tensor)
    result_type = {"out_dtype": torch.float32} if precision == "bf16" else {}

    def wait() -> None:
        instance.wait()
        if args.device == "cuda":
            torch.cuda.synchronize()

    wait()
    own, peer = microseconds(
        [lambda: instance.run("multiply"), lambda: torch.bmm(a, b, out=theirs, **result_type)], wait
    )
    error = float((ours - theirs).norm() / theirs.norm())
    if not error < TOLERANCES[precision]:
        raise SystemExit(f"contraction.py: error: in {precision} the results differ by {error:.1e}")
    return f"| {precision} | {own:.1f} | {peer:.1f} | {peer / own:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--size", type=int, default=256, help="of each square matrix")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    print("| precision | lmc, µs | torch.bmm, µs | speed-up |\n| --- | ---: | ---: | ---: |")
    for precision in TOLERANCES if args.device == "cuda" else ["f32"]:
        print(compare(args, precision), flush=True)


if __name__ == "__main__":
    main()
