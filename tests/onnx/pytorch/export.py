"""Writes the models in this folder, with both of PyTorch's exporters.

tests/onnx/install.sh build/torch-venv torch onnxscript
build/torch-venv/bin/python tests/onnx/pytorch/export.py
"""

import copy
import json
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn.utils import rnn

STEPS, BATCH, WIDTH, HIDDEN, WORDS = 5, 2, 3, 4, 11
BY_STEP, BY_ROW = {0: "steps", 1: "batch"}, {0: "batch", 1: "steps"}


class Stacked(nn.Module):
    """The caller keeps the state."""

    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(WIDTH, HIDDEN, num_layers=2)

    def forward(self, x, h, c):
        y, (h, c) = self.rnn(x, (h, c))
        return y, h, c


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Embedding(WORDS, WIDTH)
        self.rnn = nn.LSTM(WIDTH, HIDDEN, num_layers=2, bidirectional=True, batch_first=True)
        self.norm = nn.LayerNorm(2 * HIDDEN)
        self.decoder = nn.Linear(2 * HIDDEN, WORDS)

    def forward(self, tokens):
        return self.decoder(self.norm(self.rnn(self.encoder(tokens))[0])).log_softmax(-1)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(WIDTH, HIDDEN, num_layers=2, batch_first=True)
        self.head = nn.Linear(HIDDEN, 1)

    def forward(self, x):
        y, _ = self.rnn(x, torch.zeros(2, x.size(0), HIDDEN))
        return self.head(y[:, -1]).squeeze(-1)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(WIDTH, HIDDEN, bidirectional=True, bias=False)

    def forward(self, x):
        y, h = self.rnn(x)
        y, query = y.transpose(0, 1)[:, 1:], torch.cat([h[-2], h[-1]], 1)
        scores = torch.bmm(y, query.unsqueeze(2)).squeeze(2).softmax(1)
        return (scores.unsqueeze(2) * y).sum(1), y.reshape(-1, 2 * HIDDEN).flip(0)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(WIDTH, HIDDEN, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, x, lengths):
        rows = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        y, (h, _) = self.rnn(rows)
        return rnn.pad_packed_sequence(y, batch_first=True)[0], h


class Summary(nn.Module):
    """Reads last states alone. Its fresh norms have equal weights, which the exporter merges."""

    def __init__(self):
        super().__init__()
        self.register_buffer("center", torch.randn(WIDTH))
        self.lstm, self.gru = nn.LSTM(WIDTH, HIDDEN), nn.GRU(WIDTH, HIDDEN)
        self.first, self.second = nn.LayerNorm(HIDDEN), nn.LayerNorm(HIDDEN)
        self.norm = nn.BatchNorm1d(HIDDEN)

    def forward(self, x):
        x = (x - self.center).transpose(0, 1)
        return self.norm(self.first(self.lstm(x)[1][0][-1]) + self.second(self.gru(x)[1][-1]))


class Shared(nn.Module):
    """Uses some weights twice, and has others that only start out equal."""

    def __init__(self):
        super().__init__()
        self.register_buffer("center", torch.randn(HIDDEN))
        self.encoder, self.decoder = nn.Embedding(WORDS, HIDDEN), nn.Linear(HIDDEN, WORDS)
        self.decoder.weight = self.encoder.weight
        self.twice, self.once = (nn.LSTM(HIDDEN, HIDDEN, batch_first=True) for _ in range(2))
        self.mix, self.other = nn.Linear(HIDDEN, HIDDEN), nn.Linear(HIDDEN, HIDDEN)
        self.first, self.second = nn.LayerNorm(HIDDEN), nn.LayerNorm(HIDDEN)
        for name, parameter in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)

    def forward(self, tokens):
        x = self.encoder(tokens) - self.center
        for _ in range(2):
            x = self.second(self.mix(self.twice(x)[0]) + x)
        return self.decoder(self.first(self.other(self.once(x)[0]) + x))


class Clones(nn.Module):
    """The file is the same as if the two layers had their weights tied."""

    def __init__(self):
        super().__init__()
        self.left = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.right = copy.deepcopy(self.left)

    def forward(self, x):
        return self.right(self.left(x)[0])[0]


def record_a_step(name, module, tokens):
    """Writes the module's output after a step of SGD on the tokens as their own targets."""
    nn.functional.cross_entropy(module(tokens).transpose(1, 2), tokens).backward()
    torch.optim.SGD(module.parameters(), lr=0.5).step()
    step = {"tokens": tokens.tolist(), "scores": module(tokens).double().round(decimals=6).tolist()}
    Path(__file__).with_name(f"{name}.json").write_text(json.dumps(step) + "\n")


def export(name, module, inputs, outputs, dynamo, notes=()):
    """`inputs` gives each name an example and its dynamic axes. `notes` are the keys to keep."""
    path = Path(__file__).with_name(f"{name}{'_dynamo' if dynamo else ''}.onnx")
    axes = {name: axes for name, (_, axes) in inputs.items()}
    torch.onnx.export(
        module.eval(),
        tuple(example for example, _ in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs.split(),
        dynamo=dynamo,
        external_data=False,
        **({"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}),
    )
    model = onnx.load(path)
    # These hold stack traces, and most of the bytes.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        kept = [note for note in part.metadata_props if note.key.endswith(notes)]
        part.ClearField("metadata_props")
        part.metadata_props.extend(kept)
        part.ClearField("doc_string")
    onnx.save(model, path)


def main():
    torch.manual_seed(0)
    by_step = {"x": (torch.randn(STEPS, BATCH, WIDTH), BY_STEP)}
    by_row = {"x": (torch.randn(BATCH, STEPS, WIDTH), BY_ROW)}
    states = {name: (torch.randn(2, BATCH, HIDDEN), {1: "batch"}) for name in "hc"}
    tokens = {"tokens": (torch.randint(WORDS, (BATCH, STEPS)), BY_ROW)}
    for dynamo in (False, True):
        export("stacked", Stacked(), by_step | states, "y h_n c_n", dynamo)
        export("tagger", Tagger(), tokens, "scores", dynamo)
        export("forecaster", Forecaster(), by_row, "forecast", dynamo)
        export("attention", Attention(), by_step, "summary rows", dynamo)
    # With the older exporter alone.
    elman = nn.RNN(WIDTH, HIDDEN, num_layers=2, nonlinearity="relu", bidirectional=True)
    export("elman", elman, by_step, "y h_n", dynamo=False)
    lengths = {"lengths": (torch.tensor([STEPS, 2]), {0: "batch"})}
    export("packed", Packed(), by_row | lengths, "y h_n", dynamo=False)
    export("summary", Summary(), by_row, "y", dynamo=False)

    shared, clones = Shared(), Clones()
    notes = ("graph_signature", "name_scopes", "folded_from")
    words, x = tokens["tokens"][0], by_row["x"][0]
    for dynamo in (False, True):
        export("shared", shared, {"tokens": (words, {0: "batch"})}, "scores", dynamo, notes)
        export("clones", clones, {"x": (x, {0: "batch"})}, "y", dynamo, notes)
    record_a_step("shared", shared, words)


if __name__ == "__main__":
    main()
