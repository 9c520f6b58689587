"""What it takes to use lmc outside its checkout."""

import math
import re
import shutil

import weights_file
from harness import BIN, VOCABULARY, ToolCase, execute, is_sanitized

SYSTEM_LIBRARIES = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64"}
CHECK_OF_PREDICT = """
func @predict.dimensions(%predict.token: i32[1,1]) {
  %token = reshape %predict.token : i32[]
  %one = constant value=1 : i32[]
  %is_one = equal %token, %one
  return is_one = %is_one
}
"""


class EmbeddingTest(ToolCase):
    def test_the_example_in_the_docs_trains(self) -> None:
        self.assertIn("model.plan: No such file", execute(self.folder, "runtime_example").stderr)
        self.ok("lmc", "new", "ptb-small", "-o", "model.fbs", "--set=steps=2", "--set=batch=4")
        self.ok("lmc", "compile", "model.fbs")
        # Small random weights find each of the 10,000 words about as likely.
        loss = float(self.ok("runtime_example").stdout.removeprefix("loss "))
        self.assertAlmostEqual(loss, math.log(10_000), delta=0.15)
        # The update raises the bias of a word that was to be predicted past its first range.
        bias = weights_file.parse(self.read("weights.safetensors"))["decoder.bias"].values
        self.assertGreater(bias[3], 0.3)

    def test_threads_share_a_plan_and_steady_running_allocates_nothing(self) -> None:
        self.new(hidden=128, batch=16, dropout=0.1)  # large enough for a step to be shared out
        self.write("vocab.txt", "".join(f"{token}\n" for token in VOCABULARY))
        entries = "--entry=train_step", "--entry=predict"
        self.ok("lmc", "compile", "model.fbs", "--vocab=vocab.txt", "--target=cpu", *entries)
        self.assertEqual(self.ok("eight_threads", "model.plan").stdout, "0 mismatches\n")
        if is_sanitized():
            self.skipTest("AddressSanitizer needs its own malloc")
        at_start, later = map(int, self.ok("steady_running", "model.plan").stdout.split())
        self.assertGreater(at_start, 0)
        self.assertEqual(later, 0)

        # The same where each call checks an input's value.
        self.write("checked.lmir", self.ok("lmc", "dump", "model.fbs").stdout + CHECK_OF_PREDICT)
        self.ok("lmc", "compile", "checked.lmir", "--vocab=vocab.txt", "--target=cpu", *entries)
        self.assertEqual(self.ok("steady_running", "checked.plan").stdout.split()[1], "0")

    def test_the_programs_need_only_the_standard_libraries(self) -> None:
        if is_sanitized():
            self.skipTest("AddressSanitizer needs libraries of its own")
        for program in ("lmc", "lmrun"):
            listing = self.ok(shutil.which("readelf"), "--dynamic", BIN / program).stdout
            needed = set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", listing))
            self.assertIn("libc", needed)
            self.assertLessEqual(needed, SYSTEM_LIBRARIES)
