"""A run that is stopped, killed or starved goes on to the same bits.

LMC_KILL_RUNS is the number of runs that KillTest kills: 3, or 50 for the full check.
"""

import collections
import contextlib
import fcntl
import os
import random
import resource
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import weights_file
from harness import TIMEOUT, ToolCase, Word, command_line, execute, sentences

# Between them they have every kind of state: carried, random, optimizer's, averaged and scheduled.
AWD = (
    "awd-lstm embedding=8 hidden=16 layers=2 batch=4 steps=8 steps_deviation=1 lr=5 epochs=3"
    " average_lag=0 average_from=1"
)
ADAM = (
    "ptb-small hidden=16 layers=1 batch=4 steps=5 dropout=0.3 optimizer=adam lr=0.1 accumulate=3"
    " schedule=plateau decay=0.5 warmup=50 epochs=6"
)
START = ("train", "model.fbs", "--data", "data", "--threads", 1, "--seed", 5)
TIMED = ("seconds", "words_per_second", "examples_per_second")


def untimed(figures):
    return {key: value for key, value in figures.items() if key not in TIMED}


class ResumeCase(ToolCase):
    def record(self, recipe: str) -> None:
        name, *settings = recipe.split()
        self.ok("lmc", "new", name, "-o", "model.fbs", *(f"--set={pair}" for pair in settings))

    def assert_same_run(self, run: str, other: str = "unbroken") -> None:
        for name in ("weights.safetensors", "best.safetensors", "model.fbs", "vocab.txt"):
            self.assertTrue(self.read(f"{run}/{name}") == self.read(f"{other}/{name}"), name)
        self.assertEqual(*([untimed(line) for line in self.metrics(r)] for r in (run, other)))
        self.assertEqual(*(sorted(os.listdir(self.folder / r)) for r in (run, other)))

    def launch(self, *words: Word, **options) -> subprocess.Popen[bytes]:
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
        process = subprocess.Popen(command_line("lmrun", *words), cwd=self.folder, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def wait_for(self, pattern: str, process: subprocess.Popen[bytes]) -> None:
        """Until a file of that name is there, or the process has ended."""
        deadline = time.monotonic() + TIMEOUT
        while process.poll() is None and not any(self.folder.glob(pattern)):
            self.assertLess(time.monotonic(), deadline)


class ResumeTest(ResumeCase):
    def check_stops(self, recipe: str) -> None:
        self.record(recipe)
        unbroken = self.result(*START, "--out", "unbroken")
        epoch = self.metrics("unbroken")[0]["steps"]
        self.result(*START, "--out", "run", "--max-steps", 7)
        for stop in (epoch, epoch + 1, 2 * epoch + 9):
            self.assertEqual(
                self.result("train", "--resume=run", "--max-steps", stop)["steps"], stop
            )
        resumed = self.result("train", "--resume=run", "--max-steps", 10**6)
        self.assertEqual(untimed(resumed), untimed(unbroken))
        self.assert_same_run("run")

    def test_with_averaging_and_varying_windows(self) -> None:
        self.check_stops(AWD)

    def test_with_adam_accumulation_and_a_plateau(self) -> None:
        self.check_stops(ADAM)
        self.assertLess(self.metrics()[-1]["learning_rate"], 0.1)

    def test_needs_only_the_checkpoint_and_the_data(self) -> None:
        self.record(ADAM)
        self.write("all.txt", self.read("data/train.txt").replace(b"cat", b"Cat"))
        start = ("train", "model.fbs", "--data=all.txt", "--split=3,1,1", "--lowercase")
        self.result(*start, "--out=unbroken", "--max-steps=15", "--precision=f64")
        self.result(*start, "--out=first", "--max-steps=5", "--precision=f64")
        self.write("run/checkpoint.safetensors", self.read("first/checkpoint.safetensors"))
        (self.folder / "model.fbs").unlink()
        done = execute(self.folder / "data", "lmrun", "train", "--resume=../run", "--max-steps=15")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assert_same_run("run")
        self.assertIn("give a larger --max-steps", self.ok("lmrun", "train", "--resume=run").stderr)
        self.assert_same_run("run")

    def test_named_files_when_the_data_moves(self) -> None:
        self.new()
        self.write("outside.txt", sentences(20, seed=7))
        self.write("data/inside.txt", sentences(20, seed=8))
        start = (*START, "--train=-", "--valid=outside.txt", "--test=data/inside.txt")
        text = sentences(200, seed=9)
        self.ok("lmrun", *start, "--out=unbroken", "--max-steps=9", input=text)
        self.ok("lmrun", *start, "--out=run", "--max-steps=4", input=text)
        (self.folder / "data").rename(self.folder / "moved")
        self.ok("lmrun", "train", "--resume=run", "--data=moved", "--max-steps=9", input=text)
        self.assert_same_run("run")

    def test_takes_a_plan_of_its_model(self) -> None:
        self.new()
        self.ok("lmc", "compile", "model.fbs", "--data=data")
        self.train(model="model.plan", out="unbroken")
        self.train("--max-steps", 9, model="model.plan")
        self.result("train", "--resume=run", "--max-steps=20")
        # Training does not use this dimension.
        self.ok("lmc", "compile", "model.fbs", "--data=data", "--dim=score_steps=1")
        self.result("train", "model.plan", "--resume=run", "--max-steps=1000")
        self.assert_same_run("run")
        self.refused("holds its own model", "lmrun", "train", "model.fbs", "--resume=run")


class RefusalTest(ResumeCase):
    RESUME = ("lmrun", "train", "--resume=run", "--max-steps=200")

    def setUp(self) -> None:
        super().setUp()
        self.new()
        self.train("--max-steps", 110)

    def test_changed_data(self) -> None:
        shutil.copytree(self.folder / "data", self.folder / "moved")
        for name in ("test", "valid", "train"):
            text = self.read(f"data/{name}.txt")
            self.write(f"data/{name}.txt", text.replace(b"cat", b"dog", 1))
            self.refused(f"data has changed .*data/{name}.txt", *self.RESUME)
            self.write(f"moved/{name}.txt", text.replace(b"\n", b"\r\n"))
        self.ok(*self.RESUME, "--data=moved")

    def test_damaged_checkpoint(self) -> None:
        whole = self.read("run/checkpoint.safetensors")
        flips = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in (3, 200, -2000)]
        for damaged in (*flips, whole[:-1], b""):
            self.write("run/checkpoint.safetensors", damaged)
            self.refused("checkpoint.safetensors is damaged", *self.RESUME)
        (self.folder / "run/checkpoint.safetensors").unlink()
        self.refused("has no checkpoint.*new run from its weights", *self.RESUME)
        self.refused("no such folder", "lmrun", "train", "--resume=absent")

    def test_options_that_would_change_the_run(self) -> None:
        for option in ("--seed=2", "--set=lr=1", "--dim=batch=2", "--out=other", "--lowercase"):
            self.refused("excludes", *self.RESUME, option, status=2)
        self.refused("already reached epoch 2", *self.RESUME, "--epochs=1")

    def test_a_new_memory_budget_counts(self) -> None:
        self.refused("raise --memory-budget", *self.RESUME, "--memory-budget=1KB")
        self.ok(*self.RESUME, "--memory-budget=1GB")

    def test_a_second_run_in_the_folder(self) -> None:
        first = self.launch("train", "--resume=run", "--epochs", 10**9, "--max-steps", 10**12)
        self.wait_for("run/.lock", first)
        for words in (("train", "--resume=run"), (*START, "--out=run", "--overwrite")):
            done = execute(self.folder, "lmrun", *words)
            self.assertEqual(done.returncode, 1)
            self.assertIn("another run is using run", done.stderr)
        self.assertIsNone(first.poll())

    def test_a_full_disk(self) -> None:
        checkpoint = self.read("run/checkpoint.safetensors")
        names = sorted(os.listdir(self.folder / "run"))
        limit = len(checkpoint) // 2
        done = execute(
            self.folder,
            *self.RESUME,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr, "cannot write run/checkpoint.*\n.*the last checkpoint")
        self.assertTrue(self.read("run/checkpoint.safetensors") == checkpoint)
        self.assertEqual(sorted(os.listdir(self.folder / "run")), names)
        self.ok(*self.RESUME)

    def test_a_closed_pipe(self) -> None:
        self.train("--max-steps", 200, out="unbroken")
        reader, writer = os.pipe()
        os.close(reader)
        process = self.launch(*self.RESUME[1:], stdout=writer, stderr=writer)
        os.close(writer)
        self.assertEqual(process.wait(TIMEOUT), 1)
        self.assert_same_run("run")

    def test_an_update_that_spoils_the_weights(self) -> None:
        # The one step's loss is finite, since it comes before the update.
        spoil = ("lmrun", *START, "--out=run", "--overwrite", "--set=lr=1e60", "--max-steps=1")
        self.refused("is not finite after step 1\n.*nothing in run was changed", *spoil)


class ReplacedFilesTest(ResumeCase):
    def diverge(self, *words: Word) -> None:
        self.assertIn("training diverged", execute(self.folder, "lmrun", *words).stderr)

    def test_the_best_weights_of_a_diverged_run_stay(self) -> None:
        self.new(decay=1e60, decay_after=1, lr=0.3, epochs=9)
        self.diverge(*START, "--out=run")
        best, (first, second) = self.read("run/best.safetensors"), self.metrics()
        self.assertLess(second["valid_loss"], first["valid_loss"])
        for stop in (first["steps"] - 1, first["steps"] + 1):
            self.result("train", "--resume=run", "--max-steps", stop)
            self.assertTrue(self.read("run/best.safetensors") == best)
        self.result("train", "--resume=run", "--max-steps", second["steps"])
        self.result(*START, "--out=unbroken", "--max-steps", second["steps"])
        self.assert_same_run("run")
        self.assertEqual(*map(weights_file.parse, (best, self.read("run/best.safetensors"))))

        self.diverge(*START, "--out=run", "--overwrite")
        for run in ("run", "unbroken"):
            self.result(*START, "--out", run, "--overwrite", "--max-steps=2")
        self.assert_same_run("run")

    def test_no_weights_stand_beside_another_runs_model(self) -> None:
        self.new()
        self.train("--max-steps=1")
        (self.folder / "run/vocab.txt").unlink()
        (self.folder / "run/vocab.txt").mkdir()  # So the next run ends where it would write that.
        again = (*START, "--out=run", "--overwrite", "--max-steps=1")
        self.assertIn("cannot write run/vocab.txt", execute(self.folder, "lmrun", *again).stderr)
        self.assertEqual(self.read("run/weights.safetensors"), b"")
        self.assertFalse((self.folder / "run/best.safetensors").exists())
        (self.folder / "run/vocab.txt").rmdir()
        self.result("train", "--resume=run")
        self.result(*START, "--out=unbroken", "--max-steps=1")
        self.assert_same_run("run")

    def test_a_private_file_stays_private(self) -> None:
        self.new()
        self.train("--max-steps=1")
        weights = self.folder / "run/weights.safetensors"
        weights.chmod(0o600)
        self.result("train", "--resume=run", "--max-steps=2")
        self.assertEqual(weights.stat().st_mode & 0o777, 0o600)


class SharedTokensTest(ResumeCase):
    def test_an_entry_that_is_being_written_is_waited_for(self) -> None:
        self.set(LMC_CACHE_DIR=self.folder / "cache")
        self.new()
        self.write("data/train.txt", sentences(50_000))
        first = self.launch(*START, "--out=first", "--epochs", 10**9)
        self.wait_for("first/checkpoint.safetensors", first)
        (entry,) = self.folder.resolve().glob("cache/*.tokens")
        with entry.open("rb") as mapped:
            fcntl.flock(mapped, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Its writer has let go.
            whole = mapped.read()
        first.kill()
        entry.unlink()

        with entry.open("wb", buffering=0) as writer:
            fcntl.flock(writer, fcntl.LOCK_EX)
            writer.write(whole[:999])
            second = self.launch(*START, "--out=second", "--max-steps=1")
            while second.poll() is None and entry not in open_files(second):
                time.sleep(0.01)
            time.sleep(0.2)
            writer.write(whole[999:])
            fcntl.flock(writer, fcntl.LOCK_UN)
            self.assertEqual(second.wait(TIMEOUT), 0)
            self.assertEqual(entry.stat().st_ino, os.fstat(writer.fileno()).st_ino)


def open_files(process: subprocess.Popen[bytes]) -> list[Path]:
    with contextlib.suppress(OSError):
        return [link.readlink() for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    return []


class KillTest(ResumeCase):
    START = (*START, "--epochs", 12, "--checkpoint-every", 0)

    def kill_twice(self, number: int, seconds: float) -> collections.Counter[str]:
        """At a random moment, and at one in mid-write. Then the run goes to its end."""
        run, chance, tally = f"run{number}", random.Random(number), collections.Counter()

        def command() -> tuple[Word, ...]:
            can_resume = (self.folder / run / "checkpoint.safetensors").exists()
            return ("train", "--resume", run) if can_resume else (*self.START, "--out", run)

        for in_mid_write in (False, True):
            process = self.launch(*command())
            self.wait_for(f"{run}/*.tmp", process)
            time.sleep(chance.uniform(0, seconds / 2))
            if in_mid_write:
                self.wait_for(f"{run}/checkpoint*.tmp", process)
            process.kill()
            tally["kills"] += process.wait() < 0
            tally["drafts"] += any(self.folder.glob(f"{run}/*.tmp"))
        if tally["kills"] == 0:  # It was over too soon, and proves nothing.
            shutil.rmtree(self.folder / run)
            return self.kill_twice(number, seconds / 4)
        self.result(*command())
        self.assert_same_run(run)
        return tally

    def test_killed_runs_end_on_the_same_bits(self) -> None:
        self.record(AWD)
        device = self.result(*self.START, "--out", "compiled", "--max-steps", 1)["device"]
        unbroken = self.launch(*self.START, "--out", "unbroken")
        self.wait_for("unbroken/checkpoint.safetensors", unbroken)
        began = time.monotonic()
        self.assertEqual(unbroken.wait(TIMEOUT), 0)
        seconds = time.monotonic() - began

        runs = int(os.environ.get("LMC_KILL_RUNS", "3"))
        with ThreadPoolExecutor(max(os.cpu_count() // 2, 1)) as pool:
            tallies = pool.map(lambda number: self.kill_twice(number, seconds), range(runs))
        tally = sum(tallies, collections.Counter())
        print(f"{runs} runs on {device}, {tally['kills']} kills, {tally['drafts']} in mid-write")
