"""Which weights a folder or a checkpoint means, and that no run loses them."""

import json
import os
import signal

import weights_file
from harness import TIMEOUT, ToolCase, execute, sentences
from test_resume import ResumeCase
from weights_file import Tensor

TEXT = "--text=data/test.txt"
TRAIN = ("train", "model.fbs", "--data=data", "--out=run")


class BestWeightsTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.new(lr=0.3)

    def perplexity(self, *words):
        return self.result("eval", *words, TEXT)["perplexity"]

    def spoil_validation(self):
        """On reversed lines it gets worse as the model learns."""
        self.write("data/valid.txt", " ".join(reversed(sentences(30).split())))

    def test_every_command_takes_the_best(self):
        self.spoil_validation()
        trained = self.train()
        best, last = (f"--weights=run/{name}.safetensors" for name in ("best", "weights"))
        self.assertEqual(trained["valid_loss"], min(line["valid_loss"] for line in self.metrics()))
        self.assertAlmostEqual(trained["test_perplexity"], self.perplexity("run"), 4)
        self.assertAlmostEqual(trained["last_test_perplexity"], self.perplexity("run", last), 4)
        tune = ("lmrun", "train", "run", "--data=data", "--out=next", "--overwrite", "--epochs=1")
        for command, output in {
            ("lmrun", "predict", "run", "--prompt=the"): None,
            ("lmc", "compile", "run", "--entry=predict", "-o", "out"): "out",
            ("lmc", "export", "run", "-o", "out"): "out",
            tune: "next/weights.safetensors",
        }.items():
            results = []
            for choice in ((), (best,), (last,)):
                printed = self.ok(*command, *choice).stdout
                results.append(self.read(output) if output else printed)
            self.assertTrue(results[0] == results[1] != results[2], command)

    def test_weights_that_the_user_puts_there_come_first(self):
        self.spoil_validation()
        trained = self.train()
        for name, figure in {"weights": "last_test_perplexity", "best": "test_perplexity"}.items():
            # A folder in which neither file has the run's mark means its best again.
            path = f"run/{name}.safetensors"
            self.write(path, weights_file.serialize(weights_file.parse(self.read(path))))
            self.assertAlmostEqual(self.perplexity("run"), trained[figure], 4)

    def test_a_stop_within_an_epoch_counts_until_the_run_resumes(self):
        stopped = self.train("--max-steps=150")
        whole, stop = self.metrics()
        self.assertLess(stop["valid_loss"], whole["valid_loss"])
        self.assertEqual(stopped["valid_loss"], stop["valid_loss"])
        self.assertEqual(self.read("run/best.safetensors"), self.read("run/weights.safetensors"))

        self.train("--max-steps", whole["steps"], out="epoch")
        self.assertEqual(
            self.read("run/best-epoch.safetensors"), self.read("epoch/best.safetensors")
        )
        self.result("train", "--resume=run", "--max-steps", 2 * whole["steps"])
        self.assertFalse((self.folder / "run/best-epoch.safetensors").exists())


class OverwriteTest(ResumeCase):
    def setUp(self):
        super().setUp()
        self.new()
        self.train("--max-steps=20")
        self.earlier = self.run_files()

    def run_files(self):
        files = (self.folder / "run").iterdir()
        return {p.name: p.read_bytes() for p in files if p.is_file() and p.name != ".lock"}

    def diverge(self, *words):
        done = execute(self.folder, "lmrun", *TRAIN, "--overwrite", *words)
        self.assertIn("training diverged", done.stderr)
        self.assertTrue(self.run_files() == self.earlier)
        return done.stderr

    def test_an_early_divergence_leaves_the_earlier_run(self):
        self.assertIn("run has its earlier model\n", self.diverge("--set=lr=1e38"))
        self.assertEqual(sorted(os.listdir(self.folder / "run")), sorted(self.earlier))

    def test_a_late_divergence_leaves_both_models(self):
        message = self.diverge("--set=decay=1e60", "--set=decay_after=0", "--checkpoint-every=0")
        self.assertIn("run/overwrite-diverged this run's best", message)
        expected = self.train("--epochs=1", out="epoch")["test_perplexity"]
        kept = self.result("eval", "run/overwrite-diverged", TEXT)
        self.assertAlmostEqual(kept["perplexity"], expected, 4)

    def test_a_killed_run_resumes_and_then_replaces_the_model(self):
        process = self.launch(*TRAIN, "--overwrite", "--seed=2", "--epochs", 10**9)
        self.wait_for("run/overwrite-unfinished/checkpoint.safetensors", process)
        process.kill()
        process.wait()
        self.assertTrue(self.run_files() == self.earlier)
        self.assertIn("has its earlier model", self.ok("lmrun", "eval", "run", TEXT).stderr)
        self.result("train", "--resume=run", "--epochs=2")
        self.train("--seed=2", "--epochs=2", out="unbroken")
        self.assert_same_run("run")

    def test_an_interrupted_run_leaves_no_earlier_best(self):
        self.write("data/train.txt", sentences(20_000))
        process = self.launch(*TRAIN, "--overwrite", "--epochs", 10**9)
        self.wait_for("run/overwrite-unfinished/checkpoint.safetensors", process)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(TIMEOUT), 1)
        self.assertEqual(self.run_files().keys(), self.earlier.keys())
        self.assertNotEqual(self.read("run/best.safetensors"), self.earlier["best.safetensors"])

    def test_links_and_permissions_stay(self):
        run = self.folder / "run"
        for name in self.earlier:
            (run / name).chmod(0o600)
            (run / name).rename(self.folder / f"real-{name}")
            (run / name).symlink_to(f"../real-{name}")
        self.train("--overwrite", "--max-steps=30")
        self.train("--max-steps=30", out="unbroken")
        self.assert_same_run("run")
        for name in self.earlier:
            self.assertTrue((run / name).is_symlink(), name)
            self.assertEqual((run / name).stat().st_mode & 0o777, 0o600, name)


class PytorchCheckpointTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.new(tied="true")
        self.train("--max-steps=5")
        self.ok("lmc", "compile", "run", "--entry=score", "-o", "m.plan")
        self.tied = weights_file.parse(self.read("run/weights.safetensors"))
        self.table = self.tied["encoder.weight"]

    def results(self, *words):
        self.ok("lmc", "export", "run", "-o", "m.onnx", *words)
        scores = [self.ok("lmrun", "score", m, TEXT, *words).stdout for m in ("run", "m.plan")]
        return scores, self.read("m.onnx")

    def test_loads_as_it_was_saved(self):
        expected = self.results()
        both = self.tied | {"decoder.weight": self.table}
        decoder = {name: tensor for name, tensor in both.items() if name != "encoder.weight"}
        for prefix in ("", "module.", "model._orig_mod."):
            for tensors, aliases in (
                (both, {}),
                (decoder, {"encoder.weight": "decoder.weight"}),
                (self.tied, {"decoder.weight": "encoder.weight"}),
            ):
                content = weights_file.serialize(
                    {prefix + name: tensor for name, tensor in tensors.items()},
                    {"format": "pt"} | {prefix + a: prefix + b for a, b in aliases.items()},
                )
                self.write("saved", content)
                self.assertTrue(self.results("--weights=saved") == expected, (prefix, aliases))

    def test_refuses_what_is_not_the_same_model(self):
        other = Tensor(self.table.shape, [0.5, *self.table.values[1:]])
        zeros = Tensor([20], [0] * 20)
        for pattern, tensors in {
            "'decoder.weight', and it differs from 'encoder.weight'": {"decoder.weight": other},
            "norm.bias": {"decoder.bias": zeros, "norm.bias": zeros},
        }.items():
            self.write("saved", weights_file.serialize(self.tied | tensors))
            for model in ("run", "m.plan"):
                self.refused(pattern, "lmrun", "score", model, "--weights=saved")


DROPOUT = """
dim batch = 8
parameter @w : f32[] = constant(1)
state @random.seed : i64[] = seed
state @random.counter : i64[]
EXTRA
func @NAME(%x: f32[batch]) {
  %seed = load @random.seed : i64[]
  %counter = load @random.counter : i64[]
  %draw = random %seed, %counter stream=0 : f32[batch]
  %rate = constant value=0.5 : f32[batch]
  %mask = less %draw, %rate
  %zero = constant value=0 : f32[batch]
  %scaled = divide %x, %rate
  %dropped = select %mask, %zero, %scaled
  %w = load @w : f32[]
  %ws = broadcast %w : f32[batch]
  %guess = multiply %dropped, %ws
  %squares = multiply %guess, %guess
  %loss = reduce_sum %squares axes=[0]
  return loss = %loss
}
"""


class ValidationTest(ToolCase):
    TRAIN = ("train", "graph.lmir", "--data=x.safetensors", "--out=run", "--set=lr=1e-12")

    def setUp(self):
        super().setUp()
        self.write("x.safetensors", weights_file.serialize({"x": Tensor([80], [3] * 80)}))
        self.graph = DROPOUT.replace("EXTRA", "").replace("NAME", "fit")

    def test_has_no_dropout(self):
        self.write("graph.lmir", self.graph)
        trained = self.result(*self.TRAIN, "--epochs=1")
        self.assertEqual((trained["valid_loss"], trained["test_loss"]), (72, 72))
        self.assertNotEqual(json.loads(self.read("run/metrics.jsonl"))["train_loss"], 72)
        evaluated = self.result("eval", "run", "--data=x.safetensors", "--split=2,1,1")
        self.assertEqual((evaluated["loss"], evaluated["examples"]), (72, 20))

    def test_a_stored_copy_of_the_training_loss_loses_it(self):
        stored = DROPOUT.replace("EXTRA", "state @train.loss_sum : f64[]")
        self.write("run/model.fbs", stored.replace("NAME", "validate"))
        self.write("run/weights.safetensors", weights_file.serialize({"w": Tensor([], [1])}))
        self.assertEqual(self.result("eval", "run", "--data=x.safetensors")["loss"], 72)

    def test_other_noise_needs_a_validate(self):
        for old, new in {"select %mask, %zero, %scaled": "add %x, %draw", "=0.5": "=0.3"}.items():
            self.write("graph.lmir", self.graph.replace(old, new))
            self.refused("other than dropout.*entry point 'validate'", "lmrun", *self.TRAIN)
