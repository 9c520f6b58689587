"""Several ranks compute what one process does, and end well when one of them does not."""

import json
import math
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import weights_file
from harness import TIMEOUT, ToolCase, Word, command_line, execute, has_gpu, sentences
from mock_nvidia import MockGpuCase
from test_golden import GoldenCase
from test_resume import ADAM, AWD, ResumeCase, untimed
from weights_file import Tensor

# Shared memory and loopback alone, on however few cores, also in a container.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated --mca pml ob1"
    " --mca btl self,vader --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo"
)
# Only the slow unwinder gets from Open MPI's plug-ins back to a library that has a name.
SUPPRESSIONS = Path(__file__).resolve().with_name("open_mpi.supp")
LEAKS = f"suppressions={SUPPRESSIONS}:print_suppressions=0:fast_unwind_on_malloc=0"
START = ("train", "model.fbs", "--data=data", "--target=cpu", "--precision=f64")
ROUNDING = 1e-9


def mpirun(*groups: tuple[int, tuple[Word, ...]]) -> list[str]:
    """Each group is a number of ranks, and their arguments to lmrun."""
    line = MPIRUN.split()
    for ranks, words in groups:
        line += ["-n", str(ranks), "-x", f"LSAN_OPTIONS={LEAKS}"]
        line += [*command_line("lmrun", *words), ":"]
    return line[:-1]


class RanksCase(ResumeCase):
    def run_ranks(self, *groups, text: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            mpirun(*groups),
            cwd=self.folder,
            input=text,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            check=False,
        )

    def on_ranks(self, ranks: int, *words: Word):
        done = self.run_ranks((ranks, (*words, "--json")))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stderr.count("running on"), 1, done.stderr)
        result = json.loads(done.stdout)
        self.assertEqual(result.pop("ranks"), ranks)
        return result

    def assert_close(self, ours, theirs, tolerance: float = ROUNDING) -> None:
        for key, value in untimed(ours).items():
            if isinstance(value, float):
                self.assertTrue(math.isclose(value, theirs[key], rel_tol=tolerance), (ours, theirs))
            elif key != "device_name":
                self.assertEqual(value, theirs[key], key)

    def assert_close_runs(self, run: str, other: str, tolerance: float = ROUNDING) -> None:
        for name in ("weights", "best"):
            paths = [self.folder / r / f"{name}.safetensors" for r in (run, other)]
            ours, theirs = (weights_file.parse(path.read_bytes()) for path in paths)
            self.assertEqual(ours.keys(), theirs.keys())
            for key, (_, values) in theirs.items():
                error = max(abs(a - b) for a, b in zip(ours[key].values, values, strict=True))
                self.assertLessEqual(error, tolerance * max(map(abs, values)), key)
        for ours, theirs in zip(self.metrics(run), self.metrics(other), strict=True):
            self.assert_close(ours, theirs, tolerance)

    def assert_trains_alike(self, ranks: int, *start: Word) -> None:
        alone = self.result(*start, "--out=alone")
        self.assert_close(self.on_ranks(ranks, *start, "--out=run"), alone)
        self.assert_close_runs("run", "alone")


class GoldenOnRanksCase(RanksCase, GoldenCase):
    def result(self, *words: Word):
        return self.on_ranks(self.ranks, *words)

    def check_on(self, name: str, ranks: int) -> None:
        self.ranks = ranks
        self.check(name, "cpu", "f32")


class GoldenLstmOnRanksTest(GoldenOnRanksCase):
    def test_two(self) -> None:
        self.check_on("lstm", 2)

    def test_three(self) -> None:
        self.check_on("lstm", 3)

    def test_four(self) -> None:
        self.check_on("lstm", 4)


class GoldenGruOnRanksTest(GoldenOnRanksCase):
    def test_two(self) -> None:
        self.check_on("gru", 2)

    def test_three(self) -> None:
        self.check_on("gru", 3)

    def test_four(self) -> None:
        self.check_on("gru", 4)


# Rows meet before the loss, each knows its place, and the weight also reaches the loss directly.
CENTRED = """
dim batch = 5
parameter @w : f32[3,2] = uniform(-1.0, 1.0)
func @forward(%x: f32[batch,3], %y: f32[batch,2]) {
  %w = load @w : f32[3,2]
  %h = matmul %x, %w : f32[batch,2]
  %t = tanh %h : f32[batch,2]
  %total = reduce_sum %t axes=[0] : f32[2]
  %totals = broadcast %total : f32[batch,2]
  %mixed = multiply %t, %totals : f32[batch,2]
  %place = iota axis=0 : f32[batch,2]
  %goal = multiply %y, %place : f32[batch,2]
  %error = subtract %mixed, %goal : f32[batch,2]
  %squares = multiply %error, %error : f32[batch,2]
  %fit = reduce_sum %squares axes=[0,1] : f32[]
  %ww = multiply %w, %w : f32[3,2]
  %penalty = reduce_sum %ww axes=[0,1] : f32[]
  %loss = add %fit, %penalty : f32[]
  return %loss
}
"""


class SameMathsTest(RanksCase):
    def test_every_dropout_with_tied_weights_and_varying_windows(self) -> None:
        self.record(AWD)
        self.assert_trains_alike(3, *START, "--epochs=2")

    def test_cells_that_sum_or_draw_inside_the_scan(self) -> None:
        for cell in ("layer-norm-lstm", "zoneout-lstm"):
            with self.subTest(cell):
                self.new(cell=cell, batch=3)
                self.assert_trains_alike(2, *START, "--max-steps=5", "--overwrite")

    def test_a_classifier(self) -> None:
        lines = sentences(90).splitlines()
        self.write(
            "texts.tsv", "".join(f"{s[0]}\t{s[: 5 + i % 17]}\n" for i, s in enumerate(lines))
        )
        self.record("classifier hidden=8 layers=1 batch=5 steps=6 epochs=2")
        self.assert_trains_alike(2, *START[:2], "--data=texts.tsv", *START[3:])
        evaluate = ("eval", "run", "--data=texts.tsv", *START[3:])
        self.assert_close(self.on_ranks(2, *evaluate), self.result(*evaluate))

    def test_a_graph_whose_rows_meet(self) -> None:
        chance = random.Random(0)
        tensors = {
            name: Tensor([100, width], [chance.uniform(-1, 1) for _ in range(100 * width)])
            for name, width in (("x", 3), ("y", 2))
        }
        self.write("all.safetensors", weights_file.serialize(tensors))
        self.write("graph.lmir", CENTRED)
        options = ("--data=all.safetensors", "--set=lr=0.01", "--epochs=2", *START[3:])
        self.assert_trains_alike(2, "train", "graph.lmir", *options)

    def test_eval_and_score(self) -> None:
        self.new()
        self.train("--max-steps=30")
        evaluate = ("eval", "run", "--text=data/test.txt", "--dim=window=30", *START[3:])
        self.assert_close(self.on_ranks(3, *evaluate), self.result(*evaluate))

        score, text = ("score", "run", "--json", *START[3:]), sentences(10) + "\nthe unseen\n"
        alone = self.ok("lmrun", *score, input=text).stdout.splitlines()
        divided = self.run_ranks((3, score), text=text).stdout.splitlines()
        self.assertEqual(len(alone), 12)
        for ours, theirs in zip(divided, alone, strict=True):
            self.assert_close(json.loads(ours), json.loads(theirs))


class LostRankTest(RanksCase):
    """The run has too many epochs to end by itself."""

    def setUp(self) -> None:
        super().setUp()
        self.record(ADAM)

    def disturb(self, sent: signal.Signals, *words: Word) -> str:
        """Signals the second of two ranks after a checkpoint. Returns what the run printed."""
        start = (*START, "--out=run", "--epochs=1000000", "--checkpoint-every=0", *words)
        with (self.folder / "log").open("w") as log:
            launcher = subprocess.Popen(
                mpirun((2, start)),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.addCleanup(launcher.wait)
        self.addCleanup(launcher.terminate)
        self.wait_for("run/metrics.jsonl", launcher)
        ranks = two_ranks_of(launcher)
        self.assertEqual(len(ranks), 2, self.read("log"))
        os.kill(ranks[1], sent)
        self.assertNotEqual(launcher.wait(TIMEOUT), 0)
        deadline = time.monotonic() + TIMEOUT
        while any(is_running(pid) for pid in ranks.values()):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)
        return self.read("log").decode()

    def assert_resumes(self, ranks: int) -> None:
        content = self.read("run/checkpoint.safetensors")
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        limit = ("--max-steps", json.loads(header["__metadata__"]["state"])["step"] + 50)
        resume = ("train", "--resume=run", *limit)
        resumed = self.on_ranks(ranks, *resume) if ranks > 1 else self.result(*resume)
        unbroken = self.result(*START, "--out=unbroken", "--epochs=1000000", *limit)
        self.assert_close(resumed, unbroken, 1e-6)
        self.assert_close_runs("run", "unbroken", 1e-6)

    def test_killed_and_resumed_on_three(self) -> None:
        self.assertRegex(self.disturb(signal.SIGKILL), "rank 1 .*signal 9")
        self.assert_resumes(3)

    def test_stalled_and_resumed_alone(self) -> None:
        printed = self.disturb(signal.SIGSTOP, "--rank-timeout=10")
        self.assertRegex(printed, "error: rank 0 has waited 10 s .*: one has died or stalled")
        self.assert_resumes(1)

    def test_asked_to_stop(self) -> None:
        self.assertEqual(self.disturb(signal.SIGTERM).count("error: interrupted after step"), 1)
        self.assert_resumes(2)


class StalledScoringTest(RanksCase):
    def test_only_the_input_may_take_any_time(self) -> None:
        self.new()
        self.train("--max-steps=1")
        score = ("score", "run", "--target=cpu")
        self.run_ranks((2, score))  # Compiles, which no short limit should have to cover.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        line = mpirun((2, (*score, "--rank-timeout=5")))
        launcher = subprocess.Popen(line, cwd=self.folder, text=True, **pipes)
        self.addCleanup(launcher.wait)
        self.addCleanup(launcher.terminate)
        for pause in (0, 6):
            time.sleep(pause)
            print("the cat", file=launcher.stdin, flush=True)
            self.assertRegex(launcher.stdout.readline(), r"\t3\t0$")
        os.kill(two_ranks_of(launcher)[1], signal.SIGSTOP)
        errors = launcher.communicate(sentences(5000), TIMEOUT)[1]
        self.assertIn("rank 0 has waited 5 s for the other ranks in sharing the text", errors)


def two_ranks_of(launcher: subprocess.Popen) -> dict[int, int]:
    """The process id of each."""
    ranks = {}
    for children in Path(f"/proc/{launcher.pid}/task").glob("*/children"):
        for pid in children.read_text().split():
            variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            ranks[int(b"OMPI_COMM_WORLD_RANK=1" in variables)] = int(pid)
    return ranks


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class RefusedRanksTest(RanksCase):
    def setUp(self) -> None:
        super().setUp()
        self.new()
        self.start = ("train", "--out=run", "--target=cpu")
        self.usual = (*self.start, "model.fbs", "--data=data")

    def assert_refused(self, pattern: str, *groups) -> None:
        before = self.files()
        done = self.run_ranks(*groups)
        self.assertRegex(done.stderr, f"lmrun: error: .*{pattern}")
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        self.assertEqual(self.files(), before)

    def test_ranks_that_differ(self) -> None:
        self.new("other.fbs", clip=1)
        self.train("--max-steps=1", out="trained")
        self.write("other.txt", sentences(300, seed=9))
        for what, words in {
            "model": (*self.start, "other.fbs", "--data=data"),
            "data": (*self.usual, "--train=other.txt"),
            "--seed": (*self.usual, "--seed=2"),
            "--max-steps": (*self.usual, "--max-steps=2"),
            "--out": ("train", "--out=other", "--target=cpu", "model.fbs", "--data=data"),
            "precision": (*self.usual, "--precision=f64"),
            "weights": (*self.usual, "--weights=trained/weights.safetensors"),
            "command": ("eval", "trained", "--text=other.txt"),
        }.items():
            with self.subTest(what):
                pattern = f"rank 1 differs from rank 0 in its {what}"
                self.assert_refused(pattern, (1, self.usual), (1, words))

    def test_ranks_that_split_one_file_differently(self) -> None:
        self.write("texts.tsv", "".join(f"{s[0]}\t{s}\n" for s in sentences(90).splitlines()))
        self.record("classifier hidden=8 layers=1 batch=5 steps=6")
        words = (*self.start, "model.fbs", "--data=texts.tsv")
        self.assert_refused("differs from rank 0", (1, words), (1, (*words, "--split=2,1,1")))

    def test_an_error_of_one_rank_names_it(self) -> None:
        lost = (*self.start, "absent.fbs", "--data=data")
        done = self.run_ranks((1, self.usual), (1, lost))
        self.assertRegex(done.stderr, "lmrun: error: rank 1: .*absent.fbs")
        self.assertEqual(done.returncode, 1)

    def test_more_ranks_than_rows(self) -> None:
        words = (*self.usual, "--dim=batch=1")
        self.assert_refused("a batch of 1 row cannot be divided among 2 ranks", (2, words))

    def test_the_ranks_of_a_machine_share_its_memory(self) -> None:
        def budget(ranks: int) -> float:
            errors = self.run_ranks((ranks, (*self.usual, "--set=hidden=1000000"))).stderr
            number, unit = re.search(r"budget is ([\d.]+) ([MGT])B", errors).groups()
            return float(number) * 1000 ** "MGT".index(unit)

        self.assertAlmostEqual(budget(2) / budget(1), 0.5, delta=0.05)

    def test_all_take_the_least_budget(self) -> None:
        def megabytes_of_rank_0(*words_of_rank_1: Word) -> float:
            words = (*self.usual, "--max-steps=1", "--overwrite")
            done = self.run_ranks((1, words), (1, (*words, *words_of_rank_1)))
            self.assertEqual(done.returncode, 0, done.stderr)
            return float(re.search(r"an arena of ([\d.]+) MB", done.stderr)[1])

        self.write("data/train.txt", " ".join(f"w{number}" for number in range(3000)))
        self.new(batch=12, steps=35)
        self.assertGreater(megabytes_of_rank_0(), 4)
        self.assertLessEqual(megabytes_of_rank_0("--memory-budget=3MB"), 3)

    def test_a_command_that_is_not_divided_says_so(self) -> None:
        bench = ("bench", "model.fbs", "--target=cpu", "--data=data", "--min-ms=1")
        self.assertIn("each of the 2 processes runs all", self.run_ranks((2, bench)).stderr)
        self.assertNotIn("not divided", self.ok("lmrun", *bench).stderr)

    def test_a_plan(self) -> None:
        self.ok("lmc", "compile", "model.fbs", "--data=data", "--entry=train_step", "--target=cpu")
        words = (*self.start, "model.plan", "--data=data")
        self.assert_refused("each rank compiles a plan of its own", (2, words))

    def test_another_rank_than_the_process_is(self) -> None:
        pattern = "compiled for rank 1 of 2, and this process is rank 0 of 1"
        self.refused(pattern, "lmrun", *self.usual, "--rank=1/2")
        self.refused("expected I/N", "lmrun", *self.usual, "--rank=2/2", status=2)

    def test_a_launcher_that_open_mpi_does_not_know(self) -> None:
        self.set(PMI_SIZE=2, OMPI_MCA_ess_singleton_isolated=1)
        self.set(OMPI_MCA_pml="ob1", OMPI_MCA_btl="self", LSAN_OPTIONS=LEAKS)
        self.refused("started 2 processes, but Open MPI joins 1", "lmrun", *self.usual)

    def test_only_ranks_need_mpi(self) -> None:
        self.write("broken/libmpi.so.40", "")
        self.set(LD_LIBRARY_PATH=self.folder / "broken", PMI_SIZE=2)
        self.refused("Open MPI could not be loaded.*--alone", "lmrun", *self.usual)
        self.ok("lmrun", *self.usual, "--alone", "--max-steps=1")

    def test_processes_that_are_not_one_run(self) -> None:
        first, second = (("train", "model.fbs", "--data=data", f"--out={out}") for out in "ab")
        options = ("--alone", "--max-steps=1", "--json")
        done = self.run_ranks((1, (*first, *options)), (1, (*second, "--seed=2", *options)))
        self.assertEqual([json.loads(line)["ranks"] for line in done.stdout.splitlines()], [1, 1])


class RanksOnMockGpusTest(RanksCase, MockGpuCase):
    TRAIN = ("train", "model.fbs", "--data=data", "--out=run", "--max-steps=2")

    def setUp(self) -> None:
        super().setUp()
        self.new(batch=2, steps=5)
        self.set(MOCK_TRACE=1)

    def test_each_takes_its_gpu_and_the_first_ones_id(self) -> None:
        self.set(MOCK_GPUS=2)
        done = self.run_ranks((2, self.TRAIN))
        self.assertEqual(done.returncode, 0, done.stderr)
        for rank in (0, 1):
            self.assertIn(f"rank {rank} takes GPU {rank}\n", done.stderr)
            self.assertIn(f"rank {rank} of 2 joins with the id of rank 0\n", done.stderr)

    def test_collectives_are_captured(self) -> None:
        printed = self.ok("lmrun", *self.TRAIN, "--rank=0/1").stderr
        calls = " ".join(re.findall(r"mock: (\w+)\n", printed))
        graphs = re.findall("capture(.*?) end", calls)
        self.assertTrue(any("sum" in graph and "gather" in graph for graph in graphs), calls)

    def commands(self, rank: str, *options: str) -> list[str]:
        self.ok("lmc", "new", "ptb-medium", "-o", "medium.fbs")
        start = ("compile", "medium.fbs", "--target=cuda:sm_90", "--entry=train_step")
        self.ok("lmc", *start, f"--rank={rank}", *options)
        step = self.ok("lmc", "dump", "medium.plan").stdout.partition("@train_step,")[2]
        return re.findall(r"^ +\d+ (.*)", step.partition("\n\n")[0], re.MULTILINE)

    def test_no_collective_runs_beside_a_persistent_scan(self) -> None:
        commands = self.commands("0/2")
        scans = [i for i, line in enumerate(commands) if line.startswith("persistent")]
        collectives = [i for i, line in enumerate(commands) if line.startswith("all_")]
        self.assertLess(scans[-1], collectives[0])
        self.assertEqual([commands[i] for i in scans + collectives if "lane" in commands[i]], [])

    def test_buckets_leave_during_a_stepwise_backward_pass(self) -> None:
        kinds = " ".join(line.split()[0] for line in self.commands("0/2", "--scan=stepwise"))
        self.assertRegex(kinds, "all_reduce stepwise .*all_reduce stepwise .*all_reduce")

    def test_unequal_shares_send_the_same(self) -> None:
        first, last = (
            re.findall(r"(all_\w+) .*\((.*) from each rank", "\n".join(self.commands(rank)))
            for rank in ("0/3", "2/3")
        )
        self.assertEqual(first, last)
        self.assertIn(("all_gather", "637.0 KB"), first)  # 35 steps of 7 rows of 650 floats

    def test_only_ranks_need_nccl(self) -> None:
        self.remove("nccl")
        pattern = "NCCL 2 could not be loaded.*needed by: all_.*or train on one GPU"
        self.refused(pattern, "lmrun", *self.TRAIN, "--rank=0/1")
        self.ok("lmrun", *self.TRAIN)


class OneRankCase(ToolCase):
    """--rank 0/1 runs a plan's collectives without MPI."""

    def check(self, target: str, precision: str, scan: str, tolerance: float) -> None:
        words = [f"w{i}" for i in range(2000)]
        for part, count in (("train", 20_000), ("valid", 2000), ("test", 500)):
            self.write(f"data/{part}.txt", " ".join(random.Random(count).choices(words, k=count)))
        self.new(hidden=100, layers=2, batch=8, steps=10, dropout=0.3, clip=0.5)
        options = (f"--target={target}", f"--precision={precision}", f"--scan={scan}")
        self.ok("lmc", "compile", "model.fbs", "--data=data", *options, "--rank=0/1",
                "--entry=train_step")  # fmt: skip
        self.assertRegex(self.ok("lmc", "dump", "model.plan").stdout, "(?s)all_gather.*all_reduce")

        start = ("train", "model.fbs", "--data=data", *options)
        self.ok("lmrun", *start, "--out=first", "--max-steps=1")
        self.ok("lmrun", *start, "--out=plain", "--max-steps=10")
        done = execute(
            self.folder,
            "lmrun",
            *(*start, "--out=run", "--max-steps=10", "--rank=0/1"),
            env=os.environ | {"NCCL_SOCKET_IFNAME": "lo"},
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        first, plain, ours = (
            weights_file.parse(self.read(f"{run}/weights.safetensors"))
            for run in ("first", "plain", "run")
        )
        for key, (_, values) in plain.items():
            change = math.dist(values, first[key].values)
            self.assertLessEqual(math.dist(values, ours[key].values), tolerance * change, key)
        losses = [self.metrics(run)[0]["valid_loss"] for run in ("run", "plain")]
        self.assertTrue(math.isclose(*losses, rel_tol=1e-4), losses)


class OneRankOnCpuTest(OneRankCase):
    def test_matches_the_plain_run(self) -> None:
        self.check("cpu", "f32", "auto", 1e-4)


class OneRankOnGpuTest(OneRankCase):
    def setUp(self) -> None:
        if not has_gpu():
            self.skipTest("there is no GPU")
        super().setUp()

    def test_persistent_in_bf16(self) -> None:
        self.check("cuda", "bf16", "persistent", 2e-2)

    def test_stepwise_in_f32(self) -> None:
        self.check("cuda", "f32", "stepwise", 1e-4)
