"""The forecaster, the classifier and a user's own graph, from files to predictions."""

import json
import math
import random
import re
import shutil
import statistics

import weights_file
from harness import ROOT, ToolCase, execute
from weights_file import Tensor

HEADER = ["date", "load", "wind"]


def measurements(count: int) -> list[list[str]]:
    """A load with a trend and a cycle, that follows the wind of the row before."""
    chance, rows, wind = random.Random(0), [], 0.0
    for day in range(count):
        load = 1000 + day / 2 + 20 * math.sin(day / 2) + 5 * wind
        wind = chance.gauss(0, 1)
        rows.append([f"{1000 + day}-01-01", f"{load:.2f}", f"{wind:.2f}"])
    return rows


def csv(rows: list[list[str]], separator: str = ",") -> str:
    return "".join(separator.join(row) + "\n" for row in rows)


class ForecasterTest(ToolCase):
    def setUp(self) -> None:
        super().setUp()
        self.rows = measurements(600)
        self.write("load.csv", csv([HEADER, *self.rows]))
        settings = ("--set=hidden=16", "--set=steps=8", "--set=lr=0.02")
        self.ok("lmc", "new", "forecaster", "-o", "model.fbs", *settings)
        self.start = ("train", "model.fbs", "--data=load.csv", "--set=target=load")

    def test_beats_repeating_the_last_value(self) -> None:
        trained = self.result(*self.start, "--out=run")
        loads = [float(row[1]) for row in self.rows]
        baseline = statistics.mean((loads[i] - loads[i - 1]) ** 2 for i in range(570, 600))
        self.assertAlmostEqual(trained["test_baseline_mse"], baseline)
        self.assertLess(trained["test_mse"], baseline / 10)

        self.write("last.csv", csv([HEADER, *self.rows[570 - 8 :]]))
        evaluated = self.result("eval", "run", "--data=last.csv")
        self.assertEqual(evaluated["examples"], 30)
        self.assertAlmostEqual(evaluated["mse"], trained["test_mse"], places=4)

        # The forecast for a row is the same whether or not the file has that row.
        self.write("with.csv", csv([HEADER, *self.rows[-9:]]))
        self.write("without.csv", csv([HEADER, *self.rows[:-1]]))
        forecast = self.result("predict", "run", "--data=without.csv")["forecast"]
        error = self.result("eval", "run", "--text=with.csv")["mse"]
        self.assertAlmostEqual((forecast - loads[-1]) ** 2, error, places=4)

    def test_resumes_with_a_longer_horizon(self) -> None:
        start = (*self.start, "--set=horizon=3", "--epochs=3")
        self.result(*start, "--out=unbroken")
        self.result(*start, "--out=run", "--max-steps=20")
        resumed = self.result("train", "--resume=run", "--max-steps=99")
        self.assertEqual(*(self.read(f"{r}/weights.safetensors") for r in ("run", "unbroken")))
        loads = [float(row[1]) for row in self.rows]
        baseline = statistics.mean((loads[i] - loads[i - 3]) ** 2 for i in range(570, 600))
        self.assertAlmostEqual(resumed["test_baseline_mse"], baseline)

    def test_reads_a_table_however_it_was_saved(self) -> None:
        self.result(*self.start, "--out=run", "--max-steps=1")
        table = [HEADER, *self.rows[:20]]
        clean = csv(table)
        self.write("clean.csv", clean)
        expected = self.result("eval", "run", "--data=clean.csv")
        german = csv(table, ";").replace(".", ",")
        for name, content in {
            "decimal commas": german,
            "thousands points": re.sub(r";1(\d\d\d),", r";1.\1,", german),
            "mark and CRLF": german.replace("\n", "\r\n").encode("utf-8-sig"),
            "UTF-16 with tabs": csv(table, "\t").encode("utf-16"),
            "title": "Load\nRecorded, roughly, in 2020\n\n" + clean,
            "title with separators": "load;;\n;;\n" + german,
            "separator line": "sep=|\n" + csv(table, "|"),
            "empty rows": clean.replace("\n", "\n\n,,\n"),
            "quotes": csv([[f'"{cell.replace(".", ",")}"' for cell in row] for row in table]),
            "text column": csv([[*row, '"a;b, ""c""\nd"'] for row in table]),
            "other order and case": csv([row[::-1] for row in table], ", ").upper(),
            "minus signs": clean.replace(",-", ",\u2212"),
            "total": clean + "Total,20000,3\n",
        }.items():
            with self.subTest(name):
                self.write("saved.csv", content)
                self.assertEqual(self.result("eval", "run", "--data=saved.csv"), expected)

    def test_names_what_is_wrong_with_a_table(self) -> None:
        def changed(*cells: str) -> str:
            return "Title\n\n" + csv(
                [HEADER, *self.rows[:3], ["1002-06-01", *cells], *self.rows[3:]]
            )

        for pattern, content in {
            "every value of the column 'load' is missing": "date,load\n2024-01-01,NA\n",
            "row 7, column 'load': '12 kW' is not a number": changed("12 kW", "1"),
            "row 7, column 'load': '1,5' does not have the decimal point": changed('"1,5"', "1"),
            r"column 'wind': '\(1.40\)' is not a number.*features=": re.sub(
                r",-(.*)", r",(\1)", csv([HEADER, *self.rows])
            ),
            "row 7 has a quote that is never closed": changed('"1', "1"),
            "row 2 has 5 cells.*decimal commas": csv([HEADER, *self.rows]).replace(".", ","),
            "'1,250' may be 1250 or 1.25.*decimal=comma": "load;wind\n" + "1,250;2\n" * 99,
            "no column 'load': row 1 has 'a', 'b'": "a,b\n1,2\n",
            "2 columns named 'load'": "load,load\n1,2\n",
            "too few rows": csv([HEADER, *self.rows[:9]]),
            "no rows below its header": csv([HEADER]),
            "is empty": "\n",
        }.items():
            with self.subTest(pattern):
                self.write("load.csv", content)
                self.refused(pattern, "lmrun", *self.start, "--out=run")
        self.write("load.csv", csv([HEADER, *self.rows]))
        self.refused("--set target=NAME.*'date', 'load'", "lmrun", *self.start[:3], "--out=run")


def reviews(count: int) -> list[tuple[str, str]]:
    """The label is in the order of two words, among others that mean nothing."""
    chance, examples = random.Random(0), []
    for _ in range(count):
        label = chance.choices(["rising", "falling", "flat"], [3, 2, 1])[0]
        clues = {"rising": ["low", "high"], "falling": ["high", "low"], "flat": []}[label]
        words = chance.choices("abcdef", k=chance.randint(0, 8))
        for place, clue in zip(sorted(chance.sample(range(12), 2)), clues, strict=False):
            words.insert(place, clue)
        examples.append((label, " ".join(words)))
    return examples


class ClassifierTest(ToolCase):
    START = ("train", "model.fbs", "--data=all.tsv", "--out=run")

    def setUp(self) -> None:
        super().setUp()
        self.write("all.tsv", csv([["label", "text"], *map(list, sorted(reviews(800)))], "\t"))
        settings = ("hidden=16", "embedding=8", "steps=12", "lr=0.02", "embedding_dropout=0")
        self.ok("lmc", "new", "classifier", "-o", "model.fbs", *(f"--set={s}" for s in settings))

    def test_beats_the_commonest_label(self) -> None:
        trained = self.result(*self.START, "--lowercase")
        self.assertLess(trained["test_baseline_accuracy"], 0.7)
        self.assertGreater(trained["test_accuracy"], 0.95)

        examples = [("rising", "a LOW b b high"), ("flat", ""), ("falling", "high c low")]
        self.write("some.tsv", csv(list(map(list, examples)), "\t").encode("utf-8-sig"))
        evaluated = self.result("eval", "run", "--data=some.tsv")
        self.assertEqual((evaluated["accuracy"], evaluated["baseline_accuracy"]), (1, 1 / 3))
        alone = [self.result("predict", "run", "--prompt", text)["top"][0] for _, text in examples]
        loss = -statistics.mean(math.log(top["probability"]) for top in alone)
        self.assertAlmostEqual(evaluated["loss"], loss, places=4)
        lines = "".join(f"{text}\n" for _, text in examples)
        printed = self.ok("lmrun", "predict", "run", input=lines).stdout.splitlines()
        self.assertEqual([line.split("\t")[0] for line in printed], [x for x, _ in examples])

        self.write("some.tsv", "flat\ta\nsteep\tb\n")
        self.refused(
            "some.tsv:2: the model has no label 'steep'", "lmrun", "eval", "run", "--text=some.tsv"
        )
        done = self.ok("lmrun", "predict", "run", "--prompt", "a " * 13)
        self.assertIn("only the first 12 tokens", done.stderr)

    def test_names_what_is_wrong_with_a_file(self) -> None:
        self.write("all.tsv", self.read("all.tsv") + b"Flat\ta\n")
        log = self.ok("lmrun", *self.START[:-1], "--max-steps=1", "--out=other").stderr
        self.assertIn("all.tsv:802: no other line has the label 'Flat'", log)
        self.refused("has not been trained", "lmrun", "predict", "model.fbs", "--prompt=a")
        for pattern, content in {
            "all.tsv:3: there is no tab": "good\tyes\n\nbad,no\n",
            "all.tsv:1: there is no label": "\tyes\n",
            "only the label 'good'": "".join(f"good\tyes {i}\n" for i in range(30)),
            "the label must come first": "".join(f"text {i}\tgood\n" for i in range(30)),
            "too few examples": "good\tyes\nbad\tno\n",
            "has no examples": "",
        }.items():
            self.write("all.tsv", content)
            self.refused(pattern, "lmrun", *self.START)


class TasksOfFormat1Test(ToolCase):
    def test_a_run_goes_on_as_it_began(self) -> None:
        shutil.copytree(ROOT / "tests/fixtures/tasks1", self.folder, dirs_exist_ok=True)
        on_cpu = ("--target=cpu", "--threads=1")
        for task, as_then in ("forecaster", ["--set=time=none"]), ("classifier", []):
            with self.subTest(task):
                data = f"--data={task}.txt"
                now = self.result("eval", task, data, *as_then, *on_cpu)
                for name, value in json.loads(self.read(f"{task}.eval.json")).items():
                    self.assertAlmostEqual(now[name], value, places=4)
                resumed = self.result("train", "--resume", task, data, "--max-steps=6", *on_cpu)
                then = json.loads(self.read(f"{task}.resumed.json"))["test_loss"]
                last = resumed.get("last_test_loss", resumed["test_loss"])
                self.assertAlmostEqual(last, then, places=5)

        # A new run from those weights cuts at the gap, and keeps copies together.
        for task, data in ("forecaster", "30 windows"), ("classifier", "32 texts"):
            start = ("train", task, f"--data={task}.txt", "--max-steps=1", f"--out=new-{task}")
            self.assertIn(f"training on {data}", self.ok("lmrun", *start, *on_cpu).stderr)


REGRESSION = """
dim batch = 8
dim width = 1
parameter @w : f32[width,1]

func @NAME(%x: f32[width,batch], %y: f32[batch,1]) {
  %w = load @w : f32[width,1]
  %rows = transpose %x permutation=[1,0]
  %guess = matmul %rows, %w
  %error = subtract %guess, %y
  %square = multiply %error, %error
  %loss = reduce_sum %square axes=[0,1]
  UPDATE
  return loss = %loss
}
"""
OWN_UPDATE = """%slope = gradient %loss, %w
  %rate = constant value=0.02 : f32[width,1]
  %step = multiply %rate, %slope
  %next = subtract %w, %step
  store @w, %next"""


class OwnGraphTest(ToolCase):
    START = ("train", "graph.lmir", "--data=all.safetensors", "--out=run")

    def setUp(self) -> None:
        super().setUp()
        chance = random.Random(0)
        self.x = [[chance.gauss(0, 1) for _ in range(203)] for _ in range(3)]
        self.y = [2 * a - b + 0.5 * c for a, b, c in zip(*self.x, strict=True)]
        x = Tensor([3, 203], [value for row in self.x for value in row])
        self.tensors = {"x": x, "y": Tensor([203, 1], self.y)}
        self.write("all.safetensors", weights_file.serialize(self.tensors))
        self.write("graph.lmir", REGRESSION.replace("NAME", "forward").replace("UPDATE", ""))

    def learned(self) -> list[float]:
        return list(weights_file.parse(self.read("run/weights.safetensors"))["w"].values)

    def assert_learned(self) -> None:
        for ours, true in zip(self.learned(), (2, -1, 0.5), strict=True):
            self.assertAlmostEqual(ours, true, places=3)

    def test_a_loss_is_enough(self) -> None:
        stopped = self.result(*self.START, "--set=lr=0.05", "--max-steps=5")
        w = self.learned()
        squares = [
            (sum(w[i] * self.x[i][row] for i in range(3)) - self.y[row]) ** 2 for row in range(203)
        ]
        # The graph's loss is a sum over its batch of 8.
        self.assertAlmostEqual(stopped["test_loss"], 8 * statistics.mean(squares[-11:]), places=3)
        evaluated = self.result("eval", "run", "--data=all.safetensors")
        self.assertAlmostEqual(evaluated["loss"], 8 * statistics.mean(squares), places=3)

        self.result("train", "--resume=run", "--max-steps=30")
        again = ("--overwrite", "--set=optimizer=momentum", "--set=momentum=0.5")
        self.result("train", "run", *self.START[2:], *again)
        self.assert_learned()
        self.assertEqual(self.metrics()[0]["learning_rate"], 0.05)
        self.refused("lmrun call", "lmrun", "predict", "run")

    def test_a_graph_may_be_f64(self) -> None:
        self.write("graph.lmir", self.read("graph.lmir").replace(b"f32", b"f64"))
        self.result(*self.START, "--set=lr=0.1", "--set=accumulate=2", "--set=schedule=cosine")
        self.assert_learned()

    def test_a_graph_may_have_its_own_step(self) -> None:
        self.write(
            "graph.lmir", REGRESSION.replace("NAME", "train_step").replace("UPDATE", OWN_UPDATE)
        )
        self.refused("own train_step", "lmrun", *self.START, "--set=optimizer=adam")
        self.assertEqual(self.result(*self.START, "--set=epochs=3")["steps"], 3 * 23)
        self.assert_learned()

    def test_names_what_does_not_fit(self) -> None:
        for pattern, y in {
            "lacks 'y'": {},
            "'x' has 203 examples .* 'y' has 2": {"y": Tensor([2, 1], [0, 0])},
            r"'y' .* is f32\[203\], but the model takes f32\[8,1\]": {"y": Tensor([203], self.y)},
            "only the axis of the examples": {"y": Tensor([203, 2], self.y * 2)},
        }.items():
            self.write("all.safetensors", weights_file.serialize({"x": self.tensors["x"]} | y))
            self.refused(pattern, "lmrun", *self.START)
        self.write("graph.lmir", self.read("graph.lmir").replace(b"return loss", b"return cost"))
        done = execute(self.folder, "lmrun", *self.START)
        self.assertIn("scalar output named 'loss'", done.stderr)
