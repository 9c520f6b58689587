"""When the machine lets a command down, it recovers or says why, and the last checkpoint stands.

test_resume.py has a full disk and a closed pipe in training, and test_bad_input.py a loss of NaN.
"""

import os
import re
import resource
import subprocess

from harness import TIMEOUT, ToolCase, command_line, execute, is_sanitized, sentences
from mock_nvidia import MockGpuCase

TRAIN = ("lmrun", "train", "model.fbs", "--data=data", "--out=run")
COMPILE = ("lmc", "compile", "model.lmir", "--target=cpu", "-o")
MODEL = "dim n = 9\nfunc @f(%x: f32[n]) {\n %y = tanh %x\n return %y\n}"


def limit(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


class CacheFaultTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.write("model.lmir", MODEL)
        self.cache = self.folder / "cache"
        self.set(LMC_CACHE_DIR=self.cache)

    def entries(self):
        return {path: path.read_bytes() for path in self.cache.iterdir()}

    def test_a_damaged_entry_is_made_again(self):
        self.ok(*COMPILE, "first.plan")
        whole = self.entries()
        self.assertTrue(whole)
        for damage in (lambda data: b"", lambda data: data[:-1], lambda data: data[:-9] + b"x" * 9):
            for path, data in whole.items():
                path.write_bytes(damage(data))
            self.ok(*COMPILE, "again.plan")
            self.assertTrue(self.read("again.plan") == self.read("first.plan"))
            self.assertTrue(self.entries() == whole)

    def test_one_that_cannot_be_written_only_costs_time(self):
        self.ok(*COMPILE, "first.plan")
        # Permissions do not stop root, but a folder in each entry's place does.
        for path in self.entries():
            path.unlink()
            path.mkdir()
        self.cache.chmod(0o555)
        self.addCleanup(self.cache.chmod, 0o755)
        for cache in (self.cache, self.folder / "model.lmir/cache"):
            self.set(LMC_CACHE_DIR=cache)
            self.ok(*COMPILE, "again.plan")
            self.assertTrue(self.read("again.plan") == self.read("first.plan"))
        self.assertEqual(list(self.cache.glob("*.tmp")), [])

    def test_several_processes_fill_it_at_once(self):
        self.new()
        self.write("data/train.txt", sentences(50_000))  # so long that its ids are cached too
        words = ("compile", "model.fbs", "--target=cpu", "--entry=predict", "--data=data", "-o")
        plans = [f"{number}.plan" for number in range(3)]
        processes = [
            subprocess.Popen(
                command_line("lmc", *words, plan), cwd=self.folder, stderr=subprocess.DEVNULL
            )
            for plan in plans
        ]
        self.assertEqual([process.wait(TIMEOUT) for process in processes], [0] * len(plans))
        filled = self.entries()
        self.assertEqual({path.suffix for path in filled}, {".kernels", ".tokens"})
        self.ok("lmc", *words, "later.plan")
        self.assertTrue(self.entries() == filled)
        self.assertEqual(len({self.read(plan) for plan in (*plans, "later.plan")}), 1)


class HostFaultTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.write("model.lmir", MODEL)

    def fails(self, pattern, *words, **options):
        before = self.files()
        done = execute(self.folder, *words, **options)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr, f"(?s)error: .*{pattern}")
        self.assertTrue(self.files() == before)

    def test_a_full_disk_leaves_the_earlier_file(self):
        self.new()
        self.ok(*COMPILE, "model.plan")
        full = limit(resource.RLIMIT_FSIZE, 1000)
        self.fails("cannot write model.plan", *COMPILE, "model.plan", **full)
        self.fails("cannot write model.fbs", "lmc", "new", "ptb-small", "-o", "model.fbs", **full)
        self.fails("cannot write /dev/full: No space left", *COMPILE, "/dev/full")
        self.set(LMC_CACHE_DIR=self.folder / "cache")
        self.fails("cannot write .*kernels.cc.*TMPDIR", *COMPILE, "model.plan", **full)

    def test_no_memory(self):
        if is_sanitized():
            self.skipTest("AddressSanitizer needs terabytes of addresses")
        small = limit(resource.RLIMIT_AS, 1 << 30)
        bench = ("lmrun", "bench", "--target=cpu", "--threads=1", "--memory-budget=8GB")
        big = ("model.lmir", "--dim=n=200000000")
        self.fails("no room for its arena of 1.6 GB.*to fix:", *bench, *big, **small)
        self.fails("out of memory\n +to fix:", *bench, "/dev/zero", **small)

    def test_output_that_goes_nowhere(self):
        reader, closed = os.pipe()
        os.close(reader)
        with open(closed, "wb") as pipe, open("/dev/full", "wb") as full:
            for output, reason in ((pipe, "Broken pipe"), (full, "No space left on device")):
                done = subprocess.run(
                    command_line("lmc", "dump", self.folder / "model.lmir"),
                    stdout=output,
                    stderr=subprocess.PIPE,
                    text=True,
                    check=False,
                )
                message = f"lmc: error: cannot write the results: {reason}\n"
                self.assertEqual((done.returncode, done.stderr), (1, message))


class GpuFaultTest(MockGpuCase):
    RESUME = ("lmrun", "train", "--resume=run", "--max-steps=20")

    def setUp(self):
        super().setUp()
        self.new()

    def test_no_memory(self):
        self.ok(*TRAIN, "--max-steps=5")
        self.set(MOCK_MEMORY=2000)
        self.refused("no room for .*2.0 KB of the GPU's 1.0 GB are free.*to fix:", *self.RESUME)

    def test_clusters_are_those_that_the_gpu_can_hold(self):
        def largest(cluster):
            self.set(MOCK_CLUSTER=cluster)
            done = self.ok("lmc", "compile", "model.fbs", "--entry=train_step", "--explain")
            return max(map(int, re.findall(r"a cluster of (\d+)", done.stdout)), default=1)

        self.new(hidden=200, batch=20, steps=20)
        self.assertLessEqual(largest(4), 4)
        self.assertGreater(largest(16), 4)
        self.set(MOCK_CLUSTER=4)
        pattern = "cannot hold a cluster of .*--target cuda:sm_90:108"
        self.refused(pattern, "lmrun", "bench", "model.plan")

    def test_a_failed_launch(self):
        self.set(MOCK_LAUNCHES=10)
        done = execute(self.folder, *TRAIN)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "(?s)@train_step.*CUDA_ERROR_LAUNCH_FAILED.*--resume run")
        self.assertIn("resuming after step 1\n", self.ok(*self.RESUME, "--target=cpu").stderr)
