"""A large vocabulary and a long window under --memory-budget."""

import random
import re

import weights_file
from harness import ToolCase

F32 = ("--precision", "f32")


class MemoryBudgetTest(ToolCase):
    def setUp(self):
        super().setUp()
        words = [f"w{number}" for number in range(3000)]
        random.Random(0).shuffle(words)
        for part, count in {"train": 3000, "valid": 500, "test": 300}.items():
            self.write(f"data/{part}.txt", " ".join(words[:count]))
        self.new(batch=12, steps=35, init=0.5, dropout=0.2)

    def test_chunks_train_as_the_whole_does(self):
        whole = self.train("--max-steps=3", *F32, out="whole")
        chunked = self.train("--max-steps=3", *F32, "--memory-budget=3MB", out="chunked")
        for key in ("valid_perplexity", "test_perplexity"):
            self.assertAlmostEqual(chunked[key] / whole[key], 1, delta=1e-5)
        losses = [self.metrics(run)[0]["train_perplexity"] for run in ("whole", "chunked")]
        self.assertAlmostEqual(losses[0] / losses[1], 1, delta=1e-5)
        ours, theirs = (
            weights_file.parse(self.read(f"{run}/weights.safetensors"))
            for run in ("chunked", "whole")
        )
        for name, (_, values) in theirs.items():
            error = max(abs(a - b) for a, b in zip(ours[name].values, values, strict=True))
            self.assertLess(error, 1e-5, name)

        bench = ("bench", "whole", "--min-ms=1", *F32)
        self.assertGreater(self.result(*bench)["arena_bytes"], 6e6)
        self.assertLess(self.result(*bench, "--memory-budget=3MB")["arena_bytes"], 3e6)

    def test_chunks_match_the_reference_in_the_usual_precision(self):
        self.ok(
            "lmc",
            "check",
            "model.fbs",
            "--dim=vocab=3001",
            "--dim=steps=7",
            "--entry=train_step",
            "--memory-budget=2MB",
        )

    def test_a_long_window_is_computed_again_in_spans(self):
        shape = ("--dim=vocab=5", "--dim=batch=12", "--dim=steps=211", "--entry=train_step", *F32)
        self.new(hidden=24, layers=2, dropout=0.2)

        def explained(*options):
            return self.ok("lmc", "compile", "model.fbs", "--explain", *shape, *options).stdout

        self.assertGreater(float(re.search(r"peak memory: ([\d.]+) MB", explained())[1]), 5)
        self.assertIn("which the gradient computes again", explained("--memory-budget=2.5MB"))
        self.ok("lmc", "check", "model.fbs", *shape, "--memory-budget=2.5MB")

    def test_so_is_one_that_a_strategy_would_take_whole(self):
        shape = ("--dim=vocab=5", "--dim=batch=12", "--dim=steps=211", "--entry=train_step", *F32)
        self.new(cell="min-gru", hidden=24, layers=2)
        on_a_gpu = ("lmc", "compile", "model.fbs", *shape, "--target=cuda:sm_90")
        self.refused("at least 2.6 MB", *on_a_gpu, "--memory-budget=1MB", "--scan=local")
        self.refused("at least 1.5 MB", *on_a_gpu, "--memory-budget=1MB")

    def test_half_a_million_words_fit_in_four_gibibytes(self):
        self.new(hidden=256, layers=2, batch=128, steps=35)
        options = ["--dim=vocab=500000", "--memory-budget=4GiB", "--entry=train_step", "--explain"]
        explanation = self.ok("lmc", "compile", "model.fbs", *options).stdout
        self.assertLess(float(re.search(r"peak memory: ([\d.]+) GB", explanation)[1]), 4.29)
        self.assertIn("the memory budget has room for 224 rows at a time", explanation)

    def test_says_what_to_reduce(self):
        train = ("lmrun", "train", "model.fbs", "--data=data", "--out=run")
        advice = r"budget is 400.0 KB.*coder.weight \(192.1 KB\).*halving vocab to 1501 needs"
        self.refused(f"needs at least .*{advice}", *train, "--memory-budget=400KB")
        self.refused("expected a size such as 4GiB", *train, "--memory-budget=lots", status=2)
        self.ok("lmc", "compile", "model.fbs", "--data=data", "--entry=predict")
        self.refused(
            "model.plan needs .* budget is 1.0 KB",
            "lmrun",
            "bench",
            "model.plan",
            "--memory-budget=1k",
        )
