"""The parts of tools/bench that need the package lmc or matplotlib."""

import json
import sys
from xml.etree import ElementTree

from harness import BIN, ROOT, ToolCase

BENCH = ROOT / "tools/bench"


class DotTest(ToolCase):
    def test_runs_on_numpys_arrays(self):
        # The script itself fails if the bound result differs from NumPy's.
        words = ("--bin", BIN, "--only=dot", "--sides=50", "--turns=1")
        table = self.ok(sys.executable, "-B", BENCH / "cpu.py", *words).stdout
        for form in "a map and a sum", "matmuls":
            self.assertRegex(table, rf"x'Ay as {form}, f64, n = 50 \| \d+ µs \| NumPy")


class PlotTest(ToolCase):
    def setUp(self):
        super().setUp()
        cudnn_ms = {(32, 1): 3, (64, 1): 3, (96, 1): 3, (32, 8): 3, (64, 8): None, (96, 8): 0.8}
        jobs = [
            {"hidden": h, "batch": b, "scan": scan, "ms": ms, "device_name": "GPU", "error": ""}
            for (h, b), cudnn in cudnn_ms.items()
            for scan, ms in (("auto", 1), ("cudnn", cudnn))
        ]
        self.write("out.json", json.dumps({"precision": "bf16", "jobs": jobs}))

    def redraw(self, *python_options):
        return self.ok(sys.executable, "-B", *python_options, BENCH / "sweep.py", "out", "--redraw")

    def test_has_a_point_for_each_ratio_and_is_reproducible(self):
        self.redraw()
        plot = self.read("out.svg")

        def depths(batch):
            line = ElementTree.fromstring(plot).find(f".//*[@id='batch-{batch}']")
            return [float(point.get("y")) for point in line.iterfind(".//{*}use")]

        high, low = depths(8)
        self.assertEqual(depths(1), [high] * 3)
        self.assertGreater(low, high)
        (self.folder / "out.svg").unlink()
        self.redraw()
        self.assertEqual(self.read("out.svg"), plot)

    def test_the_table_needs_no_matplotlib(self):
        done = self.redraw("-S")  # which hides every installed package
        self.assertIn("**0.80x**", done.stdout)
        self.assertIn("out.svg needs matplotlib", done.stderr)
        self.assertFalse((self.folder / "out.svg").exists())
