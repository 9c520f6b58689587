"""lmrun score and lmrun generate."""

import json
import math
import random
import select
import subprocess

import weights_file
from harness import TIMEOUT, VOCABULARY, ToolCase, command_line, has_gpu

WORDS = [word for word in VOCABULARY if word != "<eos>"]
# On a GPU the default is bf16, in which two ways to one figure agree in fewer digits.
F32 = ("--precision", "f32")


def random_lines(lengths):
    draw = random.Random(1)
    return [" ".join(draw.choices(WORDS, k=length)) for length in lengths]


class DecodingCase(ToolCase):
    def setUp(self):
        """The folder "run" has large random weights, so that every token of a context matters."""
        super().setUp()
        self.new("model.fbs", init=1, lr=1e-9)
        self.train("--max-steps", 1)

    def set_bias(self, token, bias):
        weights = weights_file.parse(self.read("run/weights.safetensors"))
        weights["decoder.bias"].values[VOCABULARY.index(token)] = bias
        self.write("run/weights.safetensors", weights_file.serialize(weights))

    def scores(self, text, *options, model="run"):
        done = self.ok("lmrun", "score", model, "--json", *options, input=text)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def assert_same_scores(self, lines, options, reference, delta, model="run"):
        ours, theirs = (
            self.scores("\n".join(lines), "--per-token", *each, model=model)
            for each in (options, reference)
        )
        for line, other in zip(ours, theirs, strict=True):
            for a, b in zip(line["per_token"], other["per_token"], strict=True):
                self.assertAlmostEqual(a["log_probability"], b["log_probability"], delta=delta)


class ScoreTest(DecodingCase):
    def test_a_score_is_the_log_probability_from_a_cleared_state(self):
        lines = ["the cat sat on a mat in his park", "", "zebra <unk> dog", "a <eos> a"]
        scores = self.scores("\n".join(lines), *F32)
        self.assertEqual(
            [(s["tokens"], s["unknown"]) for s in scores], [(10, 0), (1, 0), (4, 1), (4, 0)]
        )
        for line, score in zip(lines, scores, strict=True):
            self.write("line.txt", f"\n{line}\n")
            alone = self.result("eval", "run", "--text=line.txt", "--blank-lines=eos", *F32)
            expected = -alone["tokens"] * math.log(alone["perplexity"])
            self.assertAlmostEqual(score["log_probability"], expected, delta=1e-4)

    def test_neighbours_change_no_bit(self):
        lengths = [*random.Random(1).choices(range(30), k=700), 333]
        lines = random_lines(lengths)
        self.write("lines.txt", "\n".join(lines))
        together = self.scores("", "--text", "lines.txt")
        self.assertEqual([s["tokens"] for s in together], [length + 1 for length in lengths])
        self.assertEqual(self.scores("\n".join(lines[::-7]) + "\n"), together[::-7])
        self.assertEqual(self.scores(lines[-1]), together[-1:])

    def test_a_line_inherits_no_state_from_the_one_before_it_in_its_row(self):
        lines = random_lines([20, 0, 3, 7, 0, 0, 1, 8, 15, 140, 2])
        one_row = ("--dim", "score_batch=1", *F32)
        for cell in ("slstm", "projected-lstm"):
            with self.subTest(cell):
                self.new("model.fbs", cell=cell, layers=2, init=0.4, lr=1e-9)
                self.train("--max-steps", 1, out=cell)
                self.assert_same_scores(lines, one_row, F32, delta=1e-4, model=cell)

    def test_repeats_ids_and_gives_each_token(self):
        text = "take 1\tthe zebra\nutt2 the zebra\nutt3\n"
        first, second, empty = self.scores(text, "--id-column", "--per-token")
        self.assertEqual([s.pop("id") for s in (first, second, empty)], ["take 1", "utt2", "utt3"])
        self.assertEqual(first, second)
        self.assertEqual([t["token"] for t in first["per_token"]], ["the", "<unk>", "<eos>"])
        each = [t["log_probability"] for t in first["per_token"]]
        self.assertAlmostEqual(sum(each), first["log_probability"], places=9)
        plain = self.ok("lmrun", "score", "run", "--id-column", "--per-token", input=text).stdout
        columns = ["take 1", f"{sum(each):.6f}", "3", "1", " ".join(f"{x:.6f}" for x in each)]
        self.assertEqual(plain.splitlines()[0].split("\t"), columns)

    def test_answers_each_line_before_the_next_is_sent(self):
        command = command_line("lmrun", "score", "run", "--json")
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, cwd=self.folder, bufsize=0, **pipes) as process:
            for sent, tokens in ((b"\n", 1), (b"the cat\r", 3), (b"\na\n", 2)):
                process.stdin.write(sent)
                self.assertTrue(select.select([process.stdout], [], [], TIMEOUT)[0])
                self.assertEqual(json.loads(process.stdout.readline())["tokens"], tokens)
            self.assertEqual(process.communicate()[0], b"")
        self.assertEqual(process.returncode, 0)

    def test_a_plan_scores_and_generates_unless_it_leaves_that_out(self):
        self.ok("lmc", "compile", "run", "-o", "all.plan", *F32)
        (ours,), (theirs,) = self.scores("a cat", model="all.plan"), self.scores("a cat", *F32)
        self.assertAlmostEqual(ours["log_probability"], theirs["log_probability"], delta=1e-4)
        for options in ((), ("--beam", 3)):
            texts = [
                self.result("generate", m, *options, *F32)["text"] for m in ("all.plan", "run")
            ]
            self.assertEqual(*texts)
        self.refused("--dim beams=9", "lmrun", "generate", "all.plan", "--beam", 9)
        self.ok("lmc", "compile", "run", "-o", "score.plan", "--entry", "score")
        self.assertNotIn("train", self.ok("lmc", "dump", "score.plan").stdout)
        self.refused("no entry point 'predict'", "lmrun", "generate", "score.plan")
        self.ok("lmc", "compile", "run", "-o", "step.plan", "--entry", "train_step")
        self.ok("lmrun", "bench", "step.plan", "--min-ms=1")
        self.refused("scor", "lmc", "compile", "run", "--entry", "scor")

    def test_times_a_whole_text(self):
        timed = self.result("bench", "run", "--entry=score", "--text=data/test.txt", "--min-ms=1")
        self.assertAlmostEqual(timed["words_per_second"] * timed["step_ms"] / 1e3, 700)
        self.assertEqual(timed["device"], "cuda" if has_gpu() else "cpu")

    def test_refuses_weights_that_hold_nan(self):
        self.set_bias("cat", math.nan)
        self.refused("NaN", "lmrun", "score", "run", "--text", "data/test.txt")
        self.refused("NaN", "lmrun", "generate", "run")
        self.refused("NaN", "lmrun", "generate", "run", "--beam", 3)


class ScoreOnGpuTest(DecodingCase):
    def test_every_strategy_gives_the_cpus_scores(self):
        if not has_gpu():
            self.skipTest("there is no GPU")
        # Wide enough for the loop of many rows to be one kernel, with more lines than rows.
        self.new("model.fbs", hidden=136, layers=2, init=0.2, lr=1e-9)
        self.train("--max-steps", 1, "--scan", "cudnn", out="wide")
        self.assertIn("score_steps = 8", self.ok("lmc", "dump", "wide").stdout)
        lines = random_lines(random.Random(1).choices(range(1, 12), k=3000))
        for scan, precision, delta in (
            ("auto", "bf16", 2e-2),
            ("persistent", "f32", 1e-4),
            ("cudnn", "f32", 1e-4),
        ):
            with self.subTest(scan):
                options = ("--scan", scan, "--precision", precision)
                self.assert_same_scores(lines, options, ("--target", "cpu"), delta, model="wide")


class GenerateTest(DecodingCase):
    def test_a_seed_decides_the_text(self):
        texts = [
            self.result("generate", "run", "--seed", s, "--lines", 3)["text"] for s in (5, 5, 6)
        ]
        self.assertEqual(texts[0], texts[1])
        self.assertNotEqual(texts[0], texts[2])
        self.assertEqual(texts[0].count("\n"), 3)

    def test_every_way_to_be_greedy_follows_predict(self):
        self.set_bias("<eos>", -50)
        words = ["the", "cat"]
        while len(words) < 6:
            words.append(
                self.result("predict", "run", "--prompt", " ".join(words), *F32)["top"][0]["token"]
            )
        expected = " ".join(words) + "\n"
        for option in ("--temperature=0", "--top-k=1", "--top-p=0", "--beam=1"):
            done = self.ok(
                "lmrun", "generate", "run", "--prompt=the cat", "--max-tokens=4", option, *F32
            )
            self.assertEqual(done.stdout, expected, option)

    def test_reports_what_score_gives_its_text(self):
        self.set_bias("<eos>", -50)
        for options in (("--temperature", 3, "--top-k", 5), ("--beam", 3)):
            result = self.result(
                "generate", "run", "--prompt=a dog", "--max-tokens=9", *options, *F32
            )
            (score,) = self.scores("a dog " + result["text"], "--per-token", *F32)
            each = [t["log_probability"] for t in score["per_token"]][2 : 2 + result["tokens"]]
            self.assertEqual(len(each), 9)
            self.assertAlmostEqual(sum(each), result["log_probability"], delta=1e-4)

    def test_beams_find_the_line_that_greed_misses(self):
        tokens = ["<eos>", "<unk>", "a", "b", "x", "y", "z"]
        follows = {"<eos>": {"a": 0.6, "b": 0.4}, "a": {"x": 0.55, "y": 0.45}, "b": {"z": 1}}
        self.write_bigram_model(tokens, follows)
        self.assertEqual(self.result("generate", "bigram", "--temperature=0")["text"], "a x\n")
        best = self.result("generate", "bigram", "--beam=2")
        self.assertEqual((best["text"], best["tokens"]), ("b z\n", 3))
        self.assertAlmostEqual(best["log_probability"], math.log(0.4), delta=1e-4)

    def write_bigram_model(self, tokens, follows):
        """Its state is the last token, one-hot. A token that `follows` lacks ends the line."""
        n = len(tokens)
        (self.folder / "bigram").mkdir()
        self.new("bigram/model.fbs", cell="elman", hidden=n)
        identity = [10.0 * (i == j) for i in range(n) for j in range(n)]
        logits = [
            math.log(follows.get(last, {"<eos>": 1}).get(token, 1e-20))
            for token in tokens
            for last in tokens
        ]
        matrices = {
            "encoder.weight": identity,
            "rnn.weight_ih_l0": identity,
            "rnn.weight_hh_l0": [0] * n * n,
            "decoder.weight": logits,
        }
        weights = {name: weights_file.Tensor([n, n], m) for name, m in matrices.items()}
        for name in ("rnn.bias_ih_l0", "rnn.bias_hh_l0", "decoder.bias"):
            weights[name] = weights_file.Tensor([n], [0] * n)
        self.write("bigram/weights.safetensors", weights_file.serialize(weights))
        self.write("bigram/vocab.txt", "\n".join(tokens))

    def test_refuses_settings_that_make_no_sense(self):
        for options in (
            ["--temperature=-1"],
            ["--temperature=nan"],
            ["--top-p=1.5"],
            ["--top-k=0"],
            ["--beam=2", "--top-k=3"],
        ):
            self.refused(
                options[0].partition("=")[0], "lmrun", "generate", "run", *options, status=2
            )
