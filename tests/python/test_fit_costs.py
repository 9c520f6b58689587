"""tools/bench/fit_costs.py, on times that known costs give."""

import json
import re
import subprocess
import sys

from harness import ROOT, ToolCase, execute


class FitCostsTest(ToolCase):
    def test_it_recovers_the_costs_behind_the_times(self):
        kernels = []
        for hidden, steps in (16, 5), (16, 50), (64, 20):
            self.new(hidden=hidden, steps=steps)
            done = execute(self.folder, "time_tilings", "cuda:sm_90", "count", "model.fbs", 0)
            if "NVRTC" in done.stderr:
                self.skipTest("NVRTC is not installed")
            lines = [json.loads(line) for line in done.stdout.splitlines()]
            self.assertEqual(len(lines), 2, done.stderr)
            kernels += [line | {"model": f"{hidden}-{steps}"} for line in lines]
        for kernel in kernels:
            start, *rest = (n * ns for n, ns in zip(kernel["counts"], kernel["costs"], strict=True))
            kernel["us"] = (3 * start + sum(rest)) / 1e3
        self.write("timings.json", json.dumps(kernels))

        command = [sys.executable, ROOT / "tools/bench/fit_costs.py", "fit", "timings.json"]
        report = subprocess.check_output(command, cwd=self.folder, text=True)
        self.assertIn("fitted costs:  median error 0%", report)
        self.assertNotIn("present costs: median error 0%", report)
        fitted = float(re.search(r"= \{(.*?),", report)[1])
        self.assertAlmostEqual(fitted / kernels[0]["costs"][0], 3, delta=0.1)
