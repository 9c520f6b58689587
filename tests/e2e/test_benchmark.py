"""tools/bench, with stand-ins for lmc, PyTorch and JAX that give fixed times."""

import json
import sys
from pathlib import Path

from harness import BIN, ROOT, Finished, ToolCase, execute

# Takes the interpreter's place, so its first argument is the peer's program.
PEERS = """
import os, sys
sys.path.insert(0, os.path.dirname(sys.argv.pop(1)))
from cases import Result
from worker import serve

TIMES = {"torch-eager": 9.0, "torch-graph": 4.0, "torch-compiled": 3.0, "torch-padded": 1.0}

def prepare(job):
    if job.runner == "jax" and job.size == "large":
        os.abort()
    def measure():
        print("chatter from a framework", end="")
        if job.precision == "tf32" and job.batch == 20 and job.cell == "lstm":
            raise RuntimeError("capture failed\\nwith details")
        if job.precision == "f16" and job.size == "small":
            os._exit(3)
        if job.runner == "jax-unrolled":
            return Result({"small": 2.0}.get(job.size, 6.0), "Some GPU")
        return Result(TIMES.get(job.runner, 5.0), "Some GPU")
    return measure

serve(prepare, threads=True)
"""
LMC = """
import sys
if "--set=cell=slstm" in sys.argv or "--set=hidden=3" in sys.argv:
    sys.exit("lmc: error: it does not fit\\n  to fix: shrink it")
"""
# A plan's file is named after its settings.
LMRUN = """
import json, sys, time
TIMES = {"elman": 1.0, "batch=128": 2.0, "hidden=64-batch=8-bf16-cudnn": 0.4, "cudnn": 1.5}
for plan in (word for word in sys.argv if word.endswith(".plan")):
    print("running on cuda", file=sys.stderr)
    if "projected" in plan:
        sys.exit("lmrun: error: its blocks cannot all be resident")
    if "hidden=5-batch=1-bf16-auto" in plan:
        time.sleep(600)
    ms = next((ms for name, ms in TIMES.items() if name in plan), 0.5)
    print(json.dumps({"step_ms": ms, "device_name": "Some GPU"}), flush=True)
"""

TABLE = """\
| lstm, batch 20, ms a step | small | medium |
| --- | ---: | ---: |
| PyTorch, eager, bf16 | 9.000 | 9.000 |
| PyTorch, CUDA graph, f32 | 4.000 | 4.000 |
| PyTorch, CUDA graph, tf32 | failed | failed |
| PyTorch, CUDA graph, bf16 | 4.000 | 4.000 |
| PyTorch, CUDA graph, f16 | failed | 4.000 |
| JAX, scan, bf16 | 5.000 | 5.000 |
| JAX, scan unrolled, bf16 | 2.000 | 6.000 |
| fastest peer | 2.000 | 4.000 |
| **lmc, bf16** | **0.500** | **0.500** |
| **speed-up** | **4.00x** | **8.00x** |
| PyTorch, CUDA graph, hidden size padded to 16, bf16 (another model) | 1.000 | 1.000 |
| PyTorch, CUDA graph, hidden size padded to 16, f16 (another model) | failed | 1.000 |
"""


class StandInCase(ToolCase):
    def program(self, name: str, source: str) -> Path:
        self.write(name, f"#!{sys.executable} -B\n{source}")
        (self.folder / name).chmod(0o755)
        return self.folder / name

    def script(self, name: str, *words: str | Path) -> Finished:
        return execute(self.folder, sys.executable, "-B", ROOT / "tools/bench" / name, *words)

    def stand_in_for_lmc(self) -> Path:
        self.program("bin/lmc", LMC)
        return self.program("bin/lmrun", LMRUN).parent


class BenchmarkTest(StandInCase):
    def benchmark(self, programs: Path, peers: str, *words: str) -> Finished:
        python = self.program("python", peers)
        return self.script("run.py", "--bin", programs, "--python", python, *words)

    def test_a_failing_job_loses_no_other_figure(self) -> None:
        done = self.benchmark(
            self.stand_in_for_lmc(), PEERS, "--sizes", "small", "medium", "--json"
        )
        self.assertEqual(done.returncode, 1)
        self.assertIn(TABLE, done.stdout)
        self.assertIn(
            "medium lstm batch 20 tf32 failed: RuntimeError: capture failed\n", done.stdout
        )
        self.assertIn("jax-unrolled small lstm batch 20 bf16: 2.0000 ms\n", done.stderr)
        cases = json.loads(done.stdout.splitlines()[-1])["cases"]
        self.assertEqual([case["speed_up"] for case in cases], [4, 8])

    def test_a_crash_while_preparing_loses_no_other_figure(self) -> None:
        done = self.benchmark(self.stand_in_for_lmc(), PEERS, "--peers", "jax", "jax-unrolled")
        self.assertIn("| JAX, scan, bf16 | 5.000 | 5.000 | failed |", done.stdout)
        self.assertIn("| JAX, scan unrolled, bf16 | 2.000 | 6.000 | 6.000 |", done.stdout)

    def test_summarises_every_comparison(self) -> None:
        done = self.benchmark(self.stand_in_for_lmc(), PEERS, "--extended", "--sizes", "medium")
        lines = done.stdout.split("\n\n")[1].splitlines()[2:]
        rows = {title: rest for title, *rest in (line[2:-2].split(" | ") for line in lines)}
        self.assertEqual(len(rows), 21)
        for title, expected in {
            "training step": ("0.500 ms", "4.000 ms", "**8.00x** as fast"),
            "layer-norm-lstm": ("0.500 ms", "3.000 ms", "**6.00x** as fast"),
            "gru": ("0.500 ms", "4.000 ms", "**8.00x** as fast"),
            "projected-lstm": ("failed", "0.500 ms", "-"),
            "zoneout-lstm": ("0.500 ms", "0.500 ms", "**1.00x** as long"),
            "slstm": ("failed", "0.500 ms", "-"),
            "elman": ("1.000 ms", "0.500 ms", "**2.00x** as long"),
            "batch 128": ("2.000 ms", "4.000 ms", "**2.00x** as fast"),
            "batch-1 evaluation": ("1.00 µs", "8.00 µs", "**8.00x** as fast"),
            "one token": ("500.00 µs", "4000.00 µs", "**8.00x** as fast"),
        }.items():
            cells = rows[f"{title}, medium"]
            self.assertEqual((cells[0], cells[2], cells[3]), expected, title)
        self.assertEqual(
            rows["training step, medium"][1], "PyTorch, CUDA graph, f32 (a peer failed)"
        )
        self.assertEqual(rows["gru, medium"][1], "PyTorch, CUDA graph, f32")
        self.assertEqual(rows["gru, medium"][-1], "1.000 ms (2.00x)")
        self.assertEqual(rows["tf32, medium"][-1], "failed")
        self.assertIn("bf16 failed: its blocks cannot all be resident\n", done.stdout)
        self.assertIn("bf16 failed: it does not fit to fix: shrink it\n", done.stdout)

    def test_compares_every_stock_cell(self) -> None:
        cells = self.ok("lmc", "new", "--help").stdout.partition("Cells:")[2].split()
        self.assertIn("elman", cells)
        done = self.benchmark(self.stand_in_for_lmc(), PEERS, "--extended", "--peers", "--json")
        cases = json.loads(done.stdout.splitlines()[-1])["cases"]
        self.assertEqual({case["cell"] for case in cases}, set(cells))

    def test_a_missing_framework_is_reported(self) -> None:
        done = self.benchmark(self.stand_in_for_lmc(), "import absent_framework", "--extended")
        self.assertIn("| fastest peer | - | - | - |", done.stdout)
        self.assertIn("| **lmc, tf32** | **0.500** | **0.500** | **0.500** |", done.stdout)
        self.assertRegex(done.stdout, "torch-compiled medium layer-norm-lstm .*absent_framework")

    def test_missing_programs_are_reported_before_any_work(self) -> None:
        done = self.benchmark(self.folder, PEERS)
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("has no lmc: run tools/build.sh", done.stderr)

    def test_times_the_real_lmc(self) -> None:
        done = self.benchmark(BIN, PEERS, "--target", "cpu", "--sizes", "small", "--json")
        self.assertEqual(done.returncode, 0, done.stderr)
        (case,) = json.loads(done.stdout.splitlines()[-1])["cases"]
        self.assertAlmostEqual(case["speed_up"] * case["ms"], 9)

    def test_lmrun_times_several_models_until_one_fails(self) -> None:
        self.new()
        self.new("wide.fbs", batch=8)
        models = ["model.fbs", "wide.fbs", "absent.fbs", "model.fbs"]
        options = ["--data", "data", "--min-ms", "1", "--json"]
        done = execute(self.folder, "lmrun", "bench", *models, *options)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "error: .*absent.fbs")
        timed = [json.loads(line) for line in done.stdout.splitlines()]
        words = [(t["model"], round(t["words_per_second"] * t["step_ms"] / 1e3)) for t in timed]
        self.assertEqual(words, [("model.fbs", 20), ("wide.fbs", 40)])


class SweepTest(StandInCase):
    def sweep(self, *words: str) -> Finished:
        options = ["--bin", self.stand_in_for_lmc(), "--batches", "1", "8"]
        return self.script("sweep.py", "out", *options, *words)

    def test_names_the_worst_ratio_and_redraws_from_its_figures(self) -> None:
        done = self.sweep("--hiddens", "32", "64")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("| 64 | **3.00x** (1.500 / 0.500) | **0.80x** (0.400 / 0.500) |", done.stdout)
        self.assertRegex(done.stdout, r"(?s)\*0.80x\*\*, at hidden 64 and batch 8.*1\sof\s4\ssizes")
        self.assertEqual(self.script("sweep.py", "out", "--redraw").stdout, done.stdout)

    def test_a_failure_or_a_hang_loses_no_other_figure(self) -> None:
        done = self.sweep("--hiddens", "3", "5", "32", "--timeout", "5")
        self.assertEqual(done.returncode, 1)
        self.assertIn("| 3 | **-** (none / none) | **-** (none / none) |", done.stdout)
        self.assertIn("| 5 | **-** (1.500 / none) | **3.00x** (1.500 / 0.500) |", done.stdout)
        self.assertIn("- hidden 5 batch 1 auto failed: ended by signal 9", done.stdout)
        self.assertRegex(done.stdout, r"3\smore\scould\snot")

    def test_refuses_figures_that_it_cannot_read(self) -> None:
        self.write("out.json", "{}")
        done = self.script("sweep.py", "out", "--redraw")
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("cannot read a sweep from out.json", done.stderr)
