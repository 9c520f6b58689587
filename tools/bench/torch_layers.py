#!/usr/bin/env python3
"""Times lmc.torch's LSTM and GRU beside PyTorch's, forward and backward, at common shapes.

With PyTorch's defaults, both sides use TF32 and are called from Python. In 16 bits, both replay as
CUDA graphs: lmc on bf16 tensors, and cuDNN on f16 ones, which is mostly its fastest form. With
--layer-norm, the peer is lmc's own LSTM, beside its layer-norm LSTM, both in bf16.
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from multiprocessing.synchronize import Lock
from typing import NamedTuple

import torch
from torch import Tensor, nn

import lmc.torch
from side_by_side import print_table, run_side_by_side
from torch_timing import graphed, milliseconds, peak_megabytes, worst_error


class Shape(NamedTuple):
    kind: type[nn.RNNBase]
    steps: int
    batch: int
    width: int
    hidden: int
    layers: int = 1
    directions: int = 1


SHAPES = {
    "forecast": Shape(nn.LSTM, 96, 64, 8, 128, 2),
    "hydrology": Shape(nn.LSTM, 365, 256, 32, 256),
    "policy": Shape(nn.LSTM, 128, 512, 256, 256),
    "policy-wide": Shape(nn.GRU, 24, 4096, 256, 256),
    "speech": Shape(nn.LSTM, 500, 32, 80, 512, 3, 2),
    "tagger": Shape(nn.LSTM, 60, 64, 300, 256, 2, 2),
    "dual-path": Shape(nn.LSTM, 100, 640, 64, 128, 1, 2),
    "amp": Shape(nn.LSTM, 2048, 40, 1, 32),
    "long": Shape(nn.LSTM, 1024, 16, 768, 768),
    "translate": Shape(nn.LSTM, 50, 128, 1024, 1024, 4),
}


Pass = Callable[[], list[Tensor]]


def make_case(name: str) -> tuple[nn.Module, Tensor, Tensor]:
    """PyTorch's module, an input, and a cotangent for the output."""
    shape = SHAPES[name]
    torch.manual_seed(0)
    with torch.device("cuda"):
        return (
            shape.kind(shape.width, shape.hidden, shape.layers, bidirectional=shape.directions > 1),
            torch.randn(shape.steps, shape.batch, shape.width),
            torch.randn(shape.steps, shape.batch, shape.hidden * shape.directions),
        )


def make_pass(module: nn.Module, x: Tensor, cotangent: Tensor) -> Pass:
    x = x.to(next(module.parameters()), copy=True).requires_grad_()
    cotangent = cotangent.to(x)

    def forward_and_backward() -> list[Tensor]:
        y = module(x)[0]
        return [y.detach(), *torch.autograd.grad(y, [x, *module.parameters()], cotangent)]

    return forward_and_backward


def usual_passes(peer: nn.Module, x: Tensor, cotangent: Tensor) -> list[Pass]:
    ours = lmc.torch.convert(copy.deepcopy(peer))
    return [make_pass(module, x, cotangent) for module in (peer, ours)]


def narrow_passes(
    peer: nn.Module, x: Tensor, cotangent: Tensor, dtype: torch.dtype = torch.bfloat16
) -> list[Pass]:
    ours = lmc.torch.convert(copy.deepcopy(peer)).to(dtype)
    return [make_pass(module, x, cotangent) for module in (copy.deepcopy(peer).half(), ours)]


def cell_pass(name: str, cell: str) -> Pass:
    shape = SHAPES[name]
    module = lmc.torch.Recurrent(
        cell, shape.width, shape.hidden, shape.layers, bidirectional=shape.directions > 1
    )
    return make_pass(module.to("cuda", torch.bfloat16), *make_case(name)[1:])


def compare_cells(name: str, _: Lock) -> Iterator[str | None]:
    torch.cuda.set_stream(torch.cuda.Stream())
    passes = [graphed(cell_pass(name, cell)) for cell in ("lstm", "layer-norm-lstm")]
    yield None

    plain, normed = map(milliseconds, passes)
    figures = f"{plain:.2f} | {normed:.2f} | {normed / plain:.2f}"
    yield f"| {name} | {figures} | {torch.cuda.get_device_name()} |"


def compare(name: str, _: Lock) -> Iterator[str | None]:
    torch.cuda.set_stream(torch.cuda.Stream())
    case = make_case(name)
    usual, narrow = usual_passes(*case), narrow_passes(*case)
    difference = worst_error(usual[1](), usual[0]())
    narrow[1]()
    yield None

    figures = [
        *(f"{milliseconds(call):.2f}" for call in usual),
        *(f"{peak_megabytes(call):.0f}" for call in usual),
        *(f"{milliseconds(graphed(call)):.2f}" for call in narrow),
        *(f"{peak_megabytes(call):.0f}" for call in narrow),
    ]
    yield f"| {name} | {' | '.join(figures)} | {difference:.1e} | {torch.cuda.get_device_name()} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--layer-norm", action="store_true", help="compare lmc's two cells")
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(SHAPES):
        parser.error(f"there is no shape {unknown.pop()}")
    columns = [
        f"{side}, {precision}, {unit}"
        for precision in ("TF32", "16 bits")
        for unit in ("ms", "MiB")
        for side in ("cuDNN", "lmc")
    ] + ["difference in TF32"]
    if args.layer_norm:
        columns = ["LSTM, ms", "layer-norm LSTM, ms", "ratio"]
    job = compare_cells if args.layer_norm else compare
    print_table(["shape", *columns, "GPU"], run_side_by_side(job, args.shapes, stages=2))


if __name__ == "__main__":
    main()
