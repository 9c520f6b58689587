"""ONNX Runtime on what `lmc export` makes of lmc's own models."""

import math
import re
from collections import Counter

import numpy as np
import onnx

from harness import VOCABULARY
from onnx_case import CPU, RANDOM, OnnxCase, floats, run_onnx_runtime

WORDS = len(VOCABULARY)
LINE = ["<eos>", "my", "cat", "ran", "over", "a", "dog", "<eos>"]
CELLS = {
    "lstm": ("LSTM", {}),
    "gru": ("GRU", {}),
    "layer-norm-lstm": ("Scan", {}),
    "peephole-lstm": ("Scan", {}),
    "projected-lstm": ("Scan", {"projection": 6}),
    "zoneout-lstm": ("Scan", {}),
    "slstm": ("Scan", {}),
    "gru-reset-before": ("Scan", {}),
    "elman": ("Scan", {}),
    "gated-delta": ("Scan", {"heads": 2, "blocks": "true"}),
}
SUMS = """
dim n = 4
state @total : f32[3] = constant(1)
func @add_rows(%x: f32[n,3], %ids: i32[n]) {
  %total = load @total : f32[3]
  %picked = pick %x, %ids
  %next = scatter_add %total, %ids, %picked
  store @total, %next
  %padded = pad %x : f32[n+1,4]
  return padded = %padded, sums = %next
}
"""


def loops(path):
    operators = Counter(each.op_type for each in onnx.load(path).graph.node)
    return {name: operators[name] for name in ("LSTM", "GRU", "Scan") if operators[name]}


class ExportTest(OnnxCase):
    def fill(self, **dimensions):
        """Makes a folder of model.fbs, with weights large enough for every gate to matter."""
        text = self.ok("lmc", "dump", "model.fbs").stdout
        shapes = re.findall(r"^parameter @(\S+) : f32\[(.*?)\]", text, re.MULTILINE)
        weights = {
            name: floats(*(dimensions.get(axis) or int(axis) for axis in shape.split(","))) / 2
            for name, shape in shapes
        }
        self.save_tensors("run/weights.safetensors", weights)
        self.write("run/model.fbs", self.read("model.fbs"))

    def language_model(self, **settings):
        self.new(layers=2, **settings)
        self.fill(vocab=WORDS)
        self.write("run/vocab.txt", "".join(f"{word}\n" for word in VOCABULARY))

    def test_every_cell_gives_lmruns_probabilities(self):
        ids = np.int32([VOCABULARY.index(word) for word in LINE])
        tokens = np.stack([ids[:-1], ids[1:], ids[:0:-1]], axis=1)
        for cell, (operator, settings) in CELLS.items():
            with self.subTest(cell):
                self.language_model(cell=cell, **settings)
                path = self.exported("run")
                self.assertEqual(loops(path), {operator: 4 if "blocks" in settings else 2})
                logits = run_onnx_runtime(path, {"tokens": tokens})["logits"]
                odds = np.exp(logits[-1, 0].astype(np.float64))
                prompt = ("--prompt", " ".join(LINE[1:-1]))
                top = self.result("predict", "run", *prompt, "--top", WORDS, *CPU)["top"]
                self.assert_close(
                    {word: math.log(odds[i] / odds.sum()) for i, word in enumerate(VOCABULARY)},
                    {each["token"]: math.log(each["probability"]) for each in top},
                )

    def test_an_edited_cell_is_exported_as_it_now_is(self):
        inputs = {"tokens": RANDOM.integers(WORDS, size=(7, 3), dtype=np.int32)}
        inputs["lengths"] = np.int32([3, 0, 7])
        self.ok("lmc", "new", "classifier", "-o", "model.fbs", "--set=hidden=6", "--set=layers=1")
        self.fill(vocab=WORDS, classes=4)
        text = self.ok("lmc", "dump", "run").stdout.replace(" reverse=1", ' stock="lstm" reverse=1')
        weights = ("--weights", "run/weights.safetensors")
        # The second makes a mask that no lengths describe.
        for old, new in (("= tanh ", "= sigmoid "), ("= less ", "= equal ")):
            with self.subTest(new):
                self.write("edited.lmir", text.replace(old, new))
                path = self.exported("edited.lmir", *weights)
                self.assertEqual(loops(path), {"Scan": 2})
                wanted = self.call(inputs, "edited.lmir", *weights)
                self.assert_close(run_onnx_runtime(path, inputs), wanted)

    def test_state_carries_from_call_to_call(self):
        self.language_model()
        tokens = RANDOM.integers(WORDS, size=(6, 3), dtype=np.int32)
        whole = run_onnx_runtime(self.exported("run"), {"tokens": tokens})["logits"]
        path = self.exported("run", "--state")
        names = [f"state.{kind}_l{layer}" for kind in "hc" for layer in (0, 1)]
        state = {name: np.zeros((3, 16), np.float32) for name in names}
        for step in range(6):
            outputs = run_onnx_runtime(path, {"tokens": tokens[step : step + 1], **state})
            state = {name: outputs[f"{name}.next"] for name in names}
        self.assert_close({"logits": outputs["logits"][0]}, {"logits": whole[-1]})

    def test_rows_of_unequal_length_in_both_directions(self):
        tokens = RANDOM.integers(WORDS, size=(7, 3), dtype=np.int32)
        inputs = {"tokens": tokens, "lengths": np.int32([3, 0, 7])}
        for cell, operator in (("lstm", "LSTM"), ("elman", "Scan")):
            with self.subTest(cell):
                settings = ("--set=hidden=6", "--set=layers=1", f"--set=cell={cell}")
                self.ok("lmc", "new", "classifier", "-o", "model.fbs", *settings)
                self.fill(vocab=WORDS, classes=4)
                path = self.exported("run")
                self.assertEqual(loops(path), {operator: 2})
                wanted = self.call(inputs, "run")
                self.assert_close(run_onnx_runtime(path, inputs), wanted)
                self.imported(path)
                self.assert_close(self.call(inputs), wanted)

    def test_a_stock_cell_with_resets_stays_a_scan(self):
        self.language_model()
        path = self.exported("run", "--entry", "score", "--state")
        self.assertEqual(loops(path), {"Scan": 2})
        inputs = {f"score.state.{kind}_l{i}": floats(3, 16) for kind in "hc" for i in (0, 1)}
        inputs |= {
            "score.tokens": RANDOM.integers(WORDS, size=(5, 3), dtype=np.int32),
            "score.starts": np.eye(4, 3, dtype=bool),
            "score.calls": np.array(2, np.int32),
            "score.losses": floats(3, 16, 4),
        }
        self.assert_round_trip(path, inputs)

    def test_text_ir(self):
        self.write("sums.lmir", SUMS)
        inputs = {"x": floats(5, 3), "ids": np.int32([2, 0, 2, 2, 1])}
        found = run_onnx_runtime(self.exported("sums.lmir"), inputs)
        self.assert_close(found, self.call(inputs, "sums.lmir"))

    def test_external_data_and_fixed_dimensions(self):
        self.language_model()
        inputs = {"tokens": RANDOM.integers(WORDS, size=(6, 2), dtype=np.int32)}
        wanted = run_onnx_runtime(self.exported("run"), inputs)
        path = self.exported("run", "--external-data", "--dim", "batch=2")
        self.assertLess(len(self.read("out.onnx")), len(self.read("out.onnx.data")) / 2)
        axes = onnx.load(path).graph.input[0].type.tensor_type.shape.dim
        self.assertEqual([axis.dim_param or axis.dim_value for axis in axes], ["steps", 2])
        self.assert_close(run_onnx_runtime(path, inputs), wanted)
        self.imported(path)
        self.assert_close(self.call(inputs), wanted)

    def test_refusals(self):
        self.language_model()
        for pattern, *words in (
            ("model.fbs has no weights", "model.fbs"),
            ("cannot export @train_step: it takes a gradient", "run", "--entry=train_step"),
            ("no entry point 'backward': it has", "run", "--entry=backward"),
        ):
            self.refused(pattern, "lmc", "export", *words, "-o", "out.onnx")
        self.refused("would replace its own input", "lmc", "export", "run", "-o", "run/model.fbs")
