"""`lmc check` on stock models."""

from harness import ToolCase, execute, has_gpu
from weights_file import Tensor, serialize

CPU = ("--target", "cpu")
# Right in f32 for the inputs that the check draws, and not for large ones.
CANCELLING = """
dim n = 2
func @forward(%x: f32[n], %y: f32[n]) { %sum = add %x, %y %z = subtract %sum, %x return %z }
func @other(%w: f32[]) { %v = exp %w return %v }
"""


class CheckTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.new()
        self.model = ("model.fbs", "--data", "data", *CPU)

    def test_covers_every_entry_point_and_parameter(self):
        report = self.ok("lmc", "check", *self.model).stdout
        for entry in ("train_step", "validate", "evaluate", "predict"):
            self.assertIn(f"@{entry}, call 2\n", report)
        for value in ("output loss", "state evaluate.loss_sum", "change in encoder.weight"):
            self.assertIn(f"  {value}\n", report)
        self.assertNotIn("rounding hides", report)
        self.assertIn("passed against the interpreter", report)

    def test_fails_where_f32_cannot_meet_the_tolerance(self):
        for reference in ("interpreter", "stepwise"):
            self.ok("lmc", "check", *self.model, "--entry", "train_step", "--reference", reference)
            words = ("check", *self.model, "--entry", "predict", "--reference", reference)
            self.assertNotIn("train_step", self.ok("lmc", *words).stdout)
            done = execute(self.folder, "lmc", *words, "--tolerance", "1e-11")
            self.assertEqual(done.returncode, 1)
            self.assertIn("the output predict.probabilities differs in call 1", done.stderr)

    def test_judges_a_chaotic_cell_at_its_own_gains(self):
        self.new(cell="layer-norm-lstm", hidden=64, layers=2)
        report = self.ok("lmc", "check", *self.model, "--entry", "evaluate").stdout
        self.assertRegex(report, r"state evaluate.state.h_l1  INCONCLUSIVE")
        self.assertRegex(report, r"passed against the interpreter, in part with window=\d+:")

    def test_takes_the_weights_of_a_folder_or_a_plan(self):
        self.train("--epochs", 1, *CPU)
        self.ok("lmc", "compile", "run", "-o", "run.plan", *CPU)
        trained = self.ok("lmc", "check", "run", *CPU).stdout
        self.assertEqual(self.ok("lmc", "check", "run.plan").stdout, trained)
        self.assertNotEqual(self.ok("lmc", "check", *self.model).stdout, trained)

    def test_refuses_what_it_cannot_check(self):
        check = ("lmc", "check", *self.model)
        self.refused("no 'step': choose from train_step", *check, "--entry", "step")
        self.refused("has an input 'x'", *check, "--input", "x=1")
        self.refused("holds i32", *check, "--input", "tokens=0.5")
        self.refused("NAME=LOW:HIGH", *check, "--input", "tokens=3:1", status=2)
        self.refused("with itself", *check, "--precision=f64", "--reference=stepwise", status=2)


class CheckOwnInputsTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.write("m.lmir", CANCELLING)
        self.check = ("lmc", "check", "m.lmir", *CPU, "--inputs=in")

    def give(self, *x):
        self.write("in", serialize({"x": Tensor([3], x), "y": Tensor([3], [0.5, 0.25, 1])}))

    def test_the_verdict_is_on_those_inputs(self):
        self.give(1, 2, 3)
        report = self.ok(*self.check).stdout
        self.assertIn("@forward, call 2\n  0.0e+00  output z", report)
        self.assertNotIn("@other", report)
        self.ok("lmc", "compile", "m.lmir", "--dim=n=3", "-o", "m.plan", *CPU)
        self.assertEqual(self.ok("lmc", "check", "m.plan", "--inputs=in").stdout, report)

        self.give(1, 1e9, 3)
        done = execute(self.folder, *self.check)
        self.assertIn("[1], is 0, and should be 0.25", done.stderr)
        self.assertEqual(done.returncode, 1)

    def test_refusals(self):
        self.give(1, 2, 3)
        self.refused("lacks 'w' and has a surplus 'x'", *self.check, "--entry=other")
        self.refused(r"'x' in in is f32\[3\].*from --dim", *self.check, "--dim=n=4")
        self.refused("for one --entry", *self.check, "--entry=other", "--entry=forward", status=2)
        self.refused("excludes", *self.check, "--input=x=1", status=2)


class CheckOnGpuTest(ToolCase):
    def test_a_large_model_gets_a_stepwise_reference(self):
        if not has_gpu():
            self.skipTest("there is no GPU")
        self.ok("lmc", "new", "ptb-medium", "-o", "model.fbs")
        done = self.ok("lmc", "check", "model.fbs")
        self.assertIn("the interpreter would take", done.stderr)
        self.assertIn("passed against an f64 stepwise plan", done.stdout)
