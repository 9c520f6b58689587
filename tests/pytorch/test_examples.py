"""The programs in the README and in docs/pytorch.md."""

import sys

import manual
from harness import ROOT, ToolCase


class ExamplesTest(ToolCase):
    def printed_by(self, page, program):
        manual.extract(ROOT / page, self.folder)
        return self.ok(sys.executable, program).stdout

    def test_the_readme_scans(self):
        self.assertIn("[100, 32, 64]", self.printed_by("README.md", "scan.py"))

    def test_a_policy_learns_to_remember(self):
        rewards = [
            float(line.split()[-1])
            for line in self.printed_by("docs/pytorch.md", "policy.py").splitlines()
        ]
        self.assertLess(rewards[0], 0.7, "with no memory, the reward is 0.5")
        self.assertGreater(rewards[-1], 0.95)

    def test_a_cell_of_the_builder_learns(self):
        self.assertRegex(self.printed_by("docs/pytorch.md", "recall.py"), r"accuracy 1\.00")
