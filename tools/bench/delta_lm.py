#!/usr/bin/env python3
"""Trains delta-lm for some steps in lmc and in PyTorch on flash-linear-attention, and times both.

They start from the same weights, see the same windows of a text, and have no dropout. PyTorch runs
under bf16 autocast and torch.compile, with a fused AdamW. It is also timed as one CUDA graph.
"""

import argparse
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from torch import Tensor

import lmc
from torch_timing import graphed, milliseconds

LAYERS, HEADS, WIDTH, BATCH, STEPS = 2, 4, 64, 16, 128
RATE, WARM_UP, DECAY, CLIP = 0.003, 100, 0.1, 1.0
LAYER_WEIGHTS = (
    *("cell_gain", "weight_qkv", "weight_conv", "weight_dt", "bias_dt", "log_rate", "weight_beta"),
    *("bias_beta", "gain", "weight_z", "weight_out", "mlp_gain", "mlp_up", "mlp_down"),
)
NAMES = [
    *("encoder.weight", "decoder.gain", "decoder.bias"),
    *(f"rnn.{name}_l{layer}" for layer in range(LAYERS) for name in LAYER_WEIGHTS),
]

Weights = dict[str, Tensor]


def normal(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x.float(), gain.shape, gain, 1e-5)


def unit_length(x: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).sum(-1, keepdim=True) + 1e-6)


def block(w: Weights, x: Tensor, past: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """x is [batch, steps, width]. Returns it anew, and the two states for the next window."""
    u = normal(x, w["cell_gain"])
    window = torch.cat([past, F.linear(u, w["weight_qkv"])], 1)
    taps = [window[:, i : i + STEPS] * tap for i, tap in enumerate(w["weight_conv"])]
    q, k, v = F.silu(sum(taps[1:], taps[0])).unflatten(-1, (3, HEADS, WIDTH)).unbind(2)
    g = -w["log_rate"][:, 0].exp() * F.softplus(F.linear(u, w["weight_dt"]) + w["bias_dt"])
    beta = torch.sigmoid(F.linear(u, w["weight_beta"]) + w["bias_beta"])
    narrow = (each.bfloat16() for each in (unit_length(q), unit_length(k), v))
    reads, state = chunk_gated_delta_rule(
        *narrow, g=g, beta=beta, scale=1.0, initial_state=state, output_final_state=True
    )
    gated = normal(reads, w["gain"]).flatten(2) * F.silu(F.linear(u, w["weight_z"]))
    x = x + F.linear(gated, w["weight_out"])
    gate, value = F.linear(normal(x, w["mlp_gain"]), w["mlp_up"]).chunk(2, -1)
    return x + F.linear(F.silu(gate) * value, w["mlp_down"]), window[:, STEPS:], state


def loss_of(w: Weights, tokens: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    x, nexts = F.embedding(tokens[:, :-1], w["encoder.weight"]), []
    for layer in range(LAYERS):
        own = {name: w[f"rnn.{name}_l{layer}"] for name in LAYER_WEIGHTS}
        x, *pair = block(own, x, states[2 * layer], states[2 * layer + 1])
        nexts += pair
    logits = F.linear(normal(x, w["decoder.gain"]), w["encoder.weight"], w["decoder.bias"])
    return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()), nexts


class Peer:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.tokens = torch.zeros(BATCH, STEPS + 1, dtype=torch.int64, device="cuda")
        self.rate = torch.zeros([], device="cuda")
        shapes = [(BATCH, 3, 3 * HEADS * WIDTH), (BATCH, HEADS, WIDTH, WIDTH)] * LAYERS
        self.states = [torch.zeros(shape, device="cuda") for shape in shapes]
        self.optimizer = torch.optim.AdamW(
            weights.values(), self.rate, weight_decay=DECAY, fused=True, capturable=True
        )
        self.loss_of = torch.compile(loss_of, dynamic=False)

    def step(self) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss, nexts = self.loss_of(self.weights, self.tokens, self.states)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.weights.values(), CLIP, foreach=True)
        self.optimizer.step()
        for state, new in zip(self.states, nexts, strict=True):
            state.copy_(new.detach())
        return loss.detach()


def read_rows(path: Path) -> tuple[Tensor, int]:
    """The text's ids as [batch, length], and how many words it has."""
    ids: dict[str, int] = {}
    lines = path.read_text(encoding="utf-8").splitlines()
    tokens = [ids.setdefault(word, len(ids)) for line in lines for word in (*line.split(), "<eos>")]
    return torch.tensor(tokens[: len(tokens) // BATCH * BATCH]).view(BATCH, -1), len(ids)


def time_lmc(ours: lmc.Instance, calls: int = 200) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        ours.run("train_step")
    ours.wait()
    return (time.perf_counter() - start) * 1e3 / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="such as WikiText-2's training text")
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    rows, words = read_rows(args.text)
    torch.cuda.set_stream(torch.cuda.Stream())
    model = lmc.new("delta-lm", dropout=0)
    ours = lmc.Instance(lmc.compile(model, target="cuda", entry="train_step", dim={"vocab": words}))
    peer = Peer({n: torch.from_numpy(ours.read(n)).cuda().requires_grad_() for n in NAMES})

    worst = 0.0
    for step in range(args.steps):
        window = rows[:, step * STEPS : (step + 1) * STEPS + 1]
        rate = RATE * min((step + 1) / WARM_UP, 1)
        ours.write("tokens", window.T.contiguous().numpy())
        ours.write("learning_rate", rate)
        ours.run("train_step")
        peer.tokens.copy_(window)
        peer.rate.fill_(rate)
        loss, theirs = float(ours.read("loss")), float(peer.step())
        worst = max(worst, abs(loss / theirs - 1))
    print(f"After {args.steps} steps the loss is {loss:.4f} in lmc and {theirs:.4f} in PyTorch.")
    print(
        f"They differ by at most {100 * worst:.2f}%. A step on an {torch.cuda.get_device_name()}:"
    )
    print(f"  lmc {min(time_lmc(ours) for _ in range(3)):.3f} ms")
    print(f"  torch.compile {milliseconds(peer.step):.3f} ms", flush=True)
    print(f"  and as a CUDA graph {milliseconds(graphed(peer.step)):.3f} ms")


if __name__ == "__main__":
    main()
