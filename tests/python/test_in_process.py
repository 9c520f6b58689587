"""Compiling and training need no program of lmc's, and leave Python free meanwhile."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import lmc
import weights_file
from harness import TINY, ToolCase

COMPILE = "import lmc; lmc.compile(lmc.new('ptb-small', hidden=8), 'model.plan', target='cpu')"


def doubling():
    builder = lmc.Builder()
    builder.entry_point("double", lambda entry: entry.output("y", 2 * entry.input("x", [3])))
    return builder.finish()


class InProcessTest(ToolCase):
    def hold_the_cxx_compiler(self):
        """It makes the file `started`, and then waits for the file `go`."""
        self.write(
            "cxx",
            f"#!/bin/sh\ntouch {self.folder}/started\n"
            f"while [ -d {self.folder} ] && [ ! -e {self.folder}/go ]; do sleep 0.05; done\n"
            f'[ -e {self.folder}/go ] && exec {os.environ.get("LMC_CXX", "c++")} "$@"\n',
        )
        (self.folder / "cxx").chmod(0o700)
        self.set(LMC_CXX=self.folder / "cxx", LMC_CACHE_DIR=self.folder / "cache")

    def await_the_cxx_compiler(self):
        deadline = time.monotonic() + 120
        while not (self.folder / "started").exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    def start(self, code):
        handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        child = subprocess.Popen(
            [sys.executable, "-c", handler + code],
            cwd=self.folder,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(child.stderr.close)
        self.addCleanup(child.kill)
        return child

    def test_a_package_without_its_programs_compiles_and_trains(self):
        ignored = shutil.ignore_patterns("bin", "__pycache__")
        shutil.copytree(Path(lmc.__file__).parent, self.folder / "lmc", ignore=ignored)
        folders = [each for each in os.get_exec_path() if not shutil.which("lmc", path=each)]
        self.set(PATH=os.pathsep.join(folders), PYTHONPATH=self.folder)
        self.write(
            "program.py",
            f"import lmc; assert lmc.__file__.startswith('{self.folder}')\n"
            f"model = lmc.new('ptb-small', **{TINY})\n"
            "print(lmc.train(model, data='data', out='run', max_steps=3)['steps'])\n"
            "print(lmc.compile('run', inference=True, entry='predict').entries)\n",
        )
        self.assertEqual(self.ok(sys.executable, "program.py").stdout, "3\n['predict']\n")

    def test_other_threads_run_while_it_compiles(self):
        self.hold_the_cxx_compiler()

        def release():
            self.await_the_cxx_compiler()
            self.write("go", "")

        other = threading.Thread(target=release)
        other.start()
        instance = lmc.Instance(lmc.compile(doubling(), target="cpu"))
        other.join()
        instance.write("x", [1, 2, 3])
        instance.run("double")
        self.assertEqual(instance.read("y").tolist(), [2, 4, 6])

    def test_ctrl_c_does_not_wait_for_the_compiler(self):
        self.hold_the_cxx_compiler()
        self.set(TMPDIR=self.folder)
        child = self.start(COMPILE)
        self.await_the_cxx_compiler()
        child.send_signal(signal.SIGINT)
        self.assertEqual(child.wait(timeout=60), -signal.SIGINT)
        self.assertFalse((self.folder / "model.plan").exists())

    def test_sigterm_ends_the_process_after_a_checkpoint(self):
        self.new(epochs=100_000)
        child = self.start("import lmc; lmc.train('model.fbs', data='data', out='run')")
        next(line for line in child.stderr if line.startswith("epoch"))
        child.terminate()
        self.assertRegex(child.stderr.read(), r"interrupted after step \d+; .*--resume run`\n$")
        self.assertEqual(child.wait(), -signal.SIGTERM)

    def test_a_message_may_quote_any_bytes(self):
        with self.assertRaisesRegex(lmc.Error, "absent-\ufffd"):
            lmc.compile(self.folder / os.fsdecode(b"absent-\xff"))

    def test_a_declared_input_follows_the_schedule(self):
        def train_step(entry):
            w = entry.parameter("w", [], lmc.filled_with(0))
            entry.update(w, w + entry.input("eta", []))
            entry.output("loss", w + lmc.sum(entry.input("x", [2])))

        def validate(entry):
            w = entry.parameter("w", [], lmc.filled_with(0))
            entry.output("loss", w + lmc.sum(entry.input("x", [2])))

        builder = lmc.Builder()
        builder.entry_point("train_step", train_step)
        builder.entry_point("validate", validate)
        builder.declare_role("eta", "learning-rate")
        self.write("x", weights_file.serialize({"x": weights_file.Tensor([2], [0, 0])}))
        paths = {"data": self.folder / "x", "out": self.folder / "run"}
        result = lmc.train(builder.finish(), **paths, epochs=3, set={"lr": 4, "decay": 0.5})
        self.assertEqual(result["last_test_loss"], 4 + 2 + 1)
