#!/usr/bin/env python3
"""Times the layer-norm LSTM, forward and backward, as an lmc.torch module and as a PyTorch loop.

The loop's cell is under torch.compile, and on a GPU the whole pass replays as one CUDA graph. The
module is called as any other, so its time includes Python's. The package lmc must be importable.
"""

import argparse
import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

import lmc
from cases import RECIPES
from lmc.torch import Recurrent
from torch_step import NormLstm, as_graph, norm_cell
from torch_timing import host_milliseconds, worst_error
from worker import median_ms

LAYERS = 2
# The untrained cell multiplies any rounding error at every step, so errors are taken over a few.
CHECKED_STEPS = 2
TOLERANCES = {"f32": 1e-4, "bf16": 2e-2}  # those of `lmc check`
Pass = Callable[[], Sequence[Tensor]]


class Figures(NamedTuple):
    ms: float
    error: float


def layer_norm_lstm(layer: lmc.Layer) -> lmc.Value:
    rows = 4 * layer.hidden
    w_ih = layer.parameter("w_ih", [rows, layer.input_width])
    bias = layer.parameter("bias", [rows])
    w_hh = layer.parameter("w_hh", [layer.hidden, rows])
    gain = layer.parameter("gain", [rows], lmc.filled_with(1))

    def step(h: lmc.Value, c: lmc.Value, x: lmc.Value) -> list[lmc.Value]:
        i, f, g, o = lmc.split(lmc.linear(x, w_ih, bias) + lmc.layer_norm(h @ w_hh, gain), 4)
        c = lmc.sigmoid(f) * c + lmc.sigmoid(i) * lmc.tanh(g)
        return [lmc.sigmoid(o) * lmc.tanh(c), c]

    return layer.run([layer.state("h"), layer.state("c")], step)


def parameters_of(module: nn.Module) -> list[Tensor]:
    """In the cell's order, for either side."""
    if not isinstance(module, NormLstm):
        return list(module.parameters())
    layers = zip(module.inputs, module.w_hh, module.gain, strict=True)
    return [p for linear, w_hh, gain in layers for p in (linear.weight, linear.bias, w_hh, gain)]


def make_pass(module: nn.Module, tensors: Sequence[Tensor], autocast: bool = False) -> Pass:
    """The pass gives the output, then the gradients of the input and of each parameter."""
    parameters = parameters_of(module)
    x, h, c, cotangent = (tensor.to(parameters[0].dtype, copy=True) for tensor in tensors)
    x.requires_grad_()

    def forward_and_backward() -> Sequence[Tensor]:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=autocast, cache_enabled=False):
            y, _ = module(x, (h, c))
        return y.detach(), *torch.autograd.grad(y, [x, *parameters], cotangent)

    return forward_and_backward


def report_host(one_pass: Pass, gpu_ms: float) -> None:
    """Autograd wakes a thread for a GPU's backward pass, which takes longer after a long wait."""
    x, cotangent = torch.ones(2, 1, device="cuda")
    x.requires_grad_()

    def least_pass() -> None:
        torch.cuda._sleep(int(gpu_ms * 1e6))  # cycles
        torch.autograd.grad(-x, x, cotangent)

    print("\n| the host's time for a pass | lmc.torch | one negation |\n| --- | ---: | ---: |")
    for name, has_threads in ("by default", True), ("with autograd on the calling thread", False):
        with torch.autograd.set_multithreading_enabled(has_threads):
            times = (f"{host_milliseconds(each):.3f} ms" for each in (one_pass, least_pass))
            print(f"| {name} | {' | '.join(times)} |")


class Replayed:
    """A pass as a CUDA graph, which writes the tensors that it gave while it was captured."""

    def __init__(self, one_pass: Pass) -> None:
        self.one_pass = one_pass  # owns the tensors that the graph reads
        self.replay = as_graph(self.keep_results)

    def keep_results(self) -> None:
        self.results = self.one_pass()

    def __call__(self) -> Sequence[Tensor]:
        self.replay()
        return self.results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--size", choices=list(RECIPES), default="medium")
    parser.add_argument("--batch", type=int, default=20)
    args = parser.parse_args()
    on_gpu = args.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU: give --device cpu")

    torch.manual_seed(0)
    hidden, steps = RECIPES[args.size][:2]
    tensors = [
        torch.randn(length, args.batch, hidden, device=args.device) / 2
        for length in (steps, LAYERS, LAYERS, steps)
    ]
    ours = Recurrent(layer_norm_lstm, hidden, hidden, LAYERS).to(args.device)
    loop = NormLstm(hidden, 0, norm_cell).to(args.device)
    for source, target in zip(parameters_of(ours), parameters_of(loop), strict=True):
        target.detach().copy_(source.detach())
    x, h, c, cotangent = tensors
    short = [x[:CHECKED_STEPS], h, c, cotangent[:CHECKED_STEPS]]
    exact = make_pass(copy.deepcopy(loop).double(), short)()

    def measure(name: str, pass_over: Callable[[Sequence[Tensor]], Pass]) -> Figures:
        one_pass = pass_over(tensors)
        one_pass()  # compiles
        ms = median_ms(one_pass, torch.cuda.synchronize if on_gpu else lambda: None)
        figures = Figures(ms, worst_error(pass_over(short)(), exact))
        print(f"| {name} | {figures.ms:.3f} ms | {figures.error:.1e} |", flush=True)
        return figures

    where = torch.cuda.get_device_name() if on_gpu else "CPU"
    print(f"| {where} | forward and backward | worst relative error against f64 |")
    print("| --- | ---: | ---: |")
    precisions = ["bf16", "f32"] if on_gpu else ["f32"]  # the first is the contest's
    own = {}
    for precision in precisions:
        ours.precision = precision
        own[precision] = measure(f"lmc.torch, {precision}", partial(make_pass, ours))
        ours.synchronize()

    loop.cell = torch.compile(norm_cell, dynamic=False)
    if on_gpu:
        peer = measure(
            "torch.compile and a CUDA graph, bf16",
            lambda inputs: Replayed(make_pass(loop, inputs, autocast=True)),
        )
    else:
        peer = measure("torch.compile, f32", partial(make_pass, loop))
    ratio = peer.ms / own[precisions[0]].ms
    print(f"\nlmc.torch is {ratio:.2f} times as fast.")
    if on_gpu:
        ours.precision = precisions[0]
        report_host(make_pass(ours, tensors), own[precisions[0]].ms)
    for precision, figures in own.items():
        if not figures.error <= TOLERANCES[precision]:
            raise SystemExit(f"the error in {precision} is over {TOLERANCES[precision]}")


if __name__ == "__main__":
    main()
