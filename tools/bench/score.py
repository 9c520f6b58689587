#!/usr/bin/env python3
"""Times the scoring of a text's lines in lmc and in PyTorch, and prints a Markdown table.

lmc's time runs from token ids on the host to each token's score on the host. PyTorch's batches are
sorted by length and lie on the device beforehand, and its scores stay there; on a GPU it works in
f16 and replays one CUDA graph. Its time is that of its best batch size.
"""

import argparse
import gc
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F

from cases import RECIPES, VOCAB, Job
from plans import add_options, check_options
from torch_step import as_graph, make_model
from worker import median_ms


def time_lmc(args: argparse.Namespace, size: str) -> tuple[float, str]:
    def run(tool: str, *words: str) -> str:
        command = [str(args.bin.resolve() / tool), *words]
        return subprocess.check_output(command, text=True, timeout=args.timeout)

    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.fbs"
        run("lmc", "new", f"ptb-{size}", "-o", model)
        options = [f"--target={args.target}", *(f"--dim={pair}" for pair in args.dim)]
        output = run(
            "lmrun", "bench", model, "--entry=score", f"--text={args.text}", "--json", *options
        )
    result = json.loads(output)
    return result["step_ms"], result["device_name"]


def time_torch(size: str, device: str, lengths: list[int], batch: int) -> float:
    precision, dtype = ("f16", torch.float16) if device == "cuda" else ("f32", torch.float32)
    job = Job("torch-graph", size, precision=precision, device=device)
    embed, rnn, head = make_model(job, 0).to(dtype).eval()
    rnn.flatten_parameters()
    groups = [lengths[start : start + batch] for start in range(0, len(lengths), batch)]
    batches = [torch.randint(VOCAB, (max(group), len(group)), device=device) for group in groups]

    def score_all() -> None:
        for tokens in batches:
            logits = head(rnn(embed(tokens[:-1]))[0]).flatten(0, 1)
            losses = F.cross_entropy(logits, tokens[1:].flatten(), reduction="none")
            losses.view_as(tokens[1:]).sum(0)

    gc.collect()  # an earlier graph must not be freed while this one is captured
    with torch.no_grad():
        if device == "cuda":
            return median_ms(as_graph(score_all), torch.cuda.synchronize)
        return median_ms(score_all, lambda: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    add = parser.add_argument
    add("text", type=Path, help="the lines to score, such as ptb.test.txt")
    add("--sizes", nargs="+", choices=list(RECIPES), default=list(RECIPES))
    add(
        "--batches", nargs="+", type=int, default=[16, 64, 256, 1024], metavar="N", help="PyTorch's"
    )
    add("--dim", action="append", default=[], metavar="NAME=N", help="lmc's, as score_batch=512")
    args = parser.parse_args()
    check_options(parser, args)
    device = args.target.partition(":")[0]
    # With <eos> at both ends.
    lengths = sorted(len(line.split()) + 2 for line in args.text.read_text().splitlines())

    print("| model | device | lmc | PyTorch | its batch | speed-up |")
    print("| --- | --- | ---: | ---: | ---: | ---: |", flush=True)
    for size in args.sizes:
        ms, device_name = time_lmc(args, size)
        theirs = {batch: time_torch(size, device, lengths, batch) for batch in args.batches}
        print(f"PyTorch, {size}, ms by batch: {theirs}", file=sys.stderr)
        best = min(theirs, key=theirs.__getitem__)
        print(
            f"| ptb-{size} | {device_name} | {ms:.2f} ms | {theirs[best]:.2f} ms | {best} "
            f"| {theirs[best] / ms:.2f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
