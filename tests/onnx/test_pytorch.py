"""Models that PyTorch exported with 5 steps and a batch of 2, at other sizes."""

import fcntl
import re

import numpy as np
import onnx
from onnx import TensorProto

from onnx_case import (
    CPU,
    PYTORCH,
    RANDOM,
    OnnxCase,
    floats,
    integers,
    model,
    node,
    run_onnx_runtime,
)

STEPS, BATCH, WIDTH, HIDDEN, WORDS = 9, 3, 3, 4, 11


class PyTorchTest(OnnxCase):
    def check(self, name, *cases):
        paths = list(PYTORCH.glob(f"{name}*.onnx"))
        self.assertTrue(paths)
        for path in paths:
            with self.subTest(path.name):
                self.assert_round_trip(path, *cases)

    def test_stacked_lstm_with_the_callers_state(self):
        def case(steps, batch):
            state = {name: floats(2, batch, HIDDEN) for name in "hc"}
            return {"x": floats(steps, batch, WIDTH), **state}

        self.check("stacked", case(STEPS, BATCH), case(1, 1))

    def test_stacked_bidirectional_batch_first_lstm(self):
        self.check("tagger", {"tokens": RANDOM.integers(WORDS, size=(BATCH, STEPS))})

    def test_last_step_of_a_gru(self):
        self.check("forecaster", {"x": floats(BATCH, STEPS, WIDTH)})

    def test_attention_over_a_gru_with_no_bias(self):
        self.check("attention", {"x": floats(STEPS, BATCH, WIDTH)})

    def test_rnn_with_relu(self):
        self.check("elman", {"x": floats(STEPS, BATCH, WIDTH)})

    def test_packed_rows_in_any_order(self):
        self.check("packed", {"x": floats(BATCH, STEPS, WIDTH), "lengths": integers(4, 1, STEPS)})

    def test_last_states_alone(self):
        self.check("summary", {"x": floats(BATCH, STEPS, WIDTH)})
        operators = [each.op_type for each in onnx.load(self.folder / "out.onnx").graph.node]
        self.assertEqual([operators.count(each) for each in ("LSTM", "GRU", "Scan")], [1, 1, 0])

    def test_recurrent_weights_get_pytorchs_names_and_shapes(self):
        self.imported(PYTORCH / "tagger.onnx")
        weights = self.tensors("model/weights.safetensors")
        self.assertEqual(weights["rnn.weight_ih_l1_reverse"].shape, (4 * HIDDEN, 2 * HIDDEN))
        self.assertEqual(weights["rnn.bias_hh_l0"].shape, (4 * HIDDEN,))
        self.assertEqual(weights["encoder.weight"].shape, (WORDS, WIDTH))

    def test_a_plan_takes_its_sizes_from_dim(self):
        path, inputs = PYTORCH / "attention.onnx", {"x": floats(STEPS, BATCH, WIDTH)}
        self.imported(path)
        sizes = (f"--dim=steps={STEPS}", f"--dim=batch={BATCH}")
        self.ok("lmc", "compile", "model", "-o", "m.plan", *CPU, *sizes)
        self.assert_close(self.call(inputs, "m.plan"), run_onnx_runtime(path, inputs))

    def test_a_plan_needs_the_shapes_that_values_decide(self):
        inputs = {"x": ["n"], "count": (TensorProto.INT64, [1])}
        source = model([node("Slice", "x zero count", "y")], inputs, "y", {"zero": integers(0)})
        self.imported(self.save(source))
        words = ("lmc", "compile", "model", "-o", "m.plan", "--entry=forward", "--dim=n=8", *CPU)
        self.refused("the values of 'count' decide extent_of_y\n.*--dim", *words)
        self.assertIn("only values of 'count'", self.ok(*words, "--dim=extent_of_y=3").stderr)
        x = floats(8)
        self.assert_close(self.call({"x": x, "count": integers(3)}, "m.plan"), {"y": x[:3]})
        self.save_tensors("in", {"x": x, "count": integers(4)})
        words = ("lmrun", "call", "m.plan", "--inputs", "in", "--outputs", "out")
        self.refused("make extent_of_y=4, against extent_of_y=3", *words)


class FurtherTrainingTest(OnnxCase):
    def fit(self, name, loss, examples):
        """Trains, and returns what ONNX Runtime gives before and after."""
        self.imported(PYTORCH / name, "--loss", loss)
        self.save_tensors("examples", examples)
        settings = ("--set=optimizer=adam", "--set=lr=0.02", "--epochs=8", "--dim=batch=16")
        self.ok("lmrun", "train", "model", "--data", "examples", "--out", "run", *settings, *CPU)
        before, after = (self.tensors(f"{at}/weights.safetensors") for at in ("model", "run"))
        self.assertEqual([name for name in before if (before[name] == after[name]).all()], [])
        inputs = {name: tensor for name, tensor in examples.items() if name != "target"}
        paths = (PYTORCH / name, self.exported("run"))
        return [run_onnx_runtime(path, inputs).popitem()[1] for path in paths]

    def test_by_squared_error(self):
        x = floats(640, 6, WIDTH)
        target = x[:, -1, 0] - x[:, -2, 1]
        guesses = self.fit("forecaster.onnx", "mse", {"x": x, "target": target})
        before, after = (np.mean((guess - target) ** 2) for guess in guesses)
        self.assertLess(after, before / 10)
        loss = self.result("eval", "run", "--data", "examples", *CPU)["loss"]
        self.assertAlmostEqual(loss, after, delta=1e-5)

    def test_by_cross_entropy(self):
        tokens = RANDOM.integers(WORDS, size=(640, 6))
        target = (tokens + 1) % WORDS
        scores = self.fit(
            "tagger_dynamo.onnx", "cross-entropy", {"tokens": tokens, "target": target}
        )
        before, after = (np.mean(each.argmax(-1) == target) for each in scores)
        self.assertLess(before, 0.3)
        self.assertGreater(after, 0.95)

    def test_trains_what_it_lists_and_is_not_frozen(self):
        words = ("lmc", "import", PYTORCH / "summary.onnx", "--loss=mse", "-o")
        listed = re.findall(r"^trains (\S+):", self.ok(*words, "model").stdout, re.MULTILINE)
        norms = [f"{a}.{b}" for a in ("first", "second", "norm") for b in ("weight", "bias")]
        self.assertCountEqual([n for n in listed if not n.startswith("rnn.")], [*norms, "center"])
        self.save_tensors("examples", {"x": floats(64, 6, WIDTH), "target": floats(64, HIDDEN)})
        settings = ("--set=freeze=center", "--epochs=1", "--dim=batch=16")
        self.ok("lmrun", "train", "model", "--data", "examples", "--out", "run", *settings, *CPU)
        before, after = (self.tensors(f"{at}/weights.safetensors") for at in ("model", "run"))
        self.assertCountEqual(after, listed)
        self.assertEqual([n for n in after if (before[n] == after[n]).all()], ["center"])
        self.assertFalse((after["first.weight"] == after["second.weight"]).any())
        train = ("train", "model", "--data=examples", "--out=all", *settings[1:], *CPU)
        self.refused("parameters or fixed statistics: center\n.*freeze=center", "lmrun", *train)
        self.ok("lmrun", *train, "--set=freeze=")
        trained = self.tensors("all/weights.safetensors")
        self.assertTrue((trained["center"] != before["center"]).all())

        # Nothing that serves training is deployed, or outlives its model.
        self.ok("lmc", "compile", "run", "--inference", "-o", "m.plan", *CPU)
        for entry in ("fit", "validate"):
            call = ("call", "m.plan", f"--entry={entry}", "--inputs=examples", "--outputs=out")
            self.refused(f"{entry}.*forward", "lmrun", *call)
        self.write("run/vocab.txt", "<eos>\n<unk>\n")
        with (self.folder / "run/.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.refused("another run is using", *words, "run", "--overwrite")
        self.ok(*words, "run", "--overwrite")
        left = [path.name for path in (self.folder / "run").glob("[!.]*")]
        self.assertCountEqual(left, ["model.fbs", "weights.safetensors"])

    def test_one_initializer_may_be_a_scale_and_a_statistic(self):
        nodes = [node("BatchNormalization", "x ones zeros zeros ones", "y")]
        weights = {"ones": np.ones(3, np.float32), "zeros": np.zeros(3, np.float32)}
        self.imported(self.save(model(nodes, {"x": ["n", 3]}, "y", weights)))
        self.assert_close(self.tensors("model/weights.safetensors"), weights)

    def test_leaves_constants_alone(self):
        nodes = [node("BatchNormalization", "x gain bias mean variance", "y")]
        weights = {name: floats(100) + 2 for name in ("gain", "bias", "mean", "variance")}
        self.imported(self.save(model(nodes, {"x": ["n", 100]}, "y", weights)), "--loss=mse")
        self.save_tensors("examples", {"x": floats(640, 100), "target": floats(640, 100)})
        settings = ("--set=weight_decay=0.1", "--epochs=1")
        self.ok("lmrun", "train", "model", "--data", "examples", "--out", "run", *settings, *CPU)
        after = self.tensors("run/weights.safetensors")
        same = [name for name in after if (after[name] == weights[name.split(".")[-1]]).all()]
        self.assertCountEqual(same, ["constant.mean", "constant.variance"])

    def test_with_an_extent_that_the_length_decides(self):
        nodes = [node("Slice", "x one end one two", "odd"), node("ReduceSum", "odd one", "sum")]
        nodes.append(node("Mul", "sum w", "y"))
        numbers = {"one": integers(1), "two": integers(2), "end": integers(99)}
        source = model(nodes, {"x": ["batch", "steps"]}, "y", numbers | {"w": floats(1)})
        self.imported(self.save(source), "--loss=mse")
        x = floats(640, 7)
        self.save_tensors("examples", {"x": x, "target": 3 * x[:, 1::2].sum(1, keepdims=True)})
        settings = ("--set=optimizer=sgd", "--set=lr=0.2", "--epochs=3")
        self.ok("lmrun", "train", "model", "--data", "examples", "--out", "run", *settings, *CPU)
        self.assert_close(self.tensors("run/weights.safetensors"), {"w": np.float32([3])})
        loss = self.call({"x": x[:2, :4], "target": x[:2, :1] * 0}, "run", "--entry=fit")["loss"]
        self.assertAlmostEqual(loss, np.mean((3 * x[:2, 1:4:2].sum(1)) ** 2), delta=1e-4)
        words = ("compile", "run", "--dim=steps=9", "--dim=extent_of_odd=2", *CPU)
        self.refused("make extent_of_odd=4, so it cannot be 2", "lmc", *words)

    def test_not_if_an_inputs_values_decide_a_shape(self):
        inputs = {"x": ["n", 4], "shape": (TensorProto.INT64, [2])}
        source = model([node("Reshape", "x shape", "y")], inputs, "y")
        self.import_refused("the values of its input 'shape' decide a shape", source, "--loss=mse")

    def test_needs_a_loss_of_an_output(self):
        self.imported(PYTORCH / "forecaster.onnx")
        self.save_tensors("examples", {"x": floats(64, 6, WIDTH)})
        words = ("train", "model", "--data", "examples", "--out", "run", *CPU)
        self.refused("give `lmc import` the option --loss", "lmrun", *words)
        words = ("import", PYTORCH / "stacked.onnx", "-o", "new", "--loss=mse", "--loss-output=z")
        self.refused("no output 'z': it has y, h_n, c_n", "lmc", *words)
