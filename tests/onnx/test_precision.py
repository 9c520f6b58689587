"""An imported model keeps its file's precision on a GPU."""

from pathlib import Path

from harness import has_gpu
from onnx_case import OnnxCase, floats, model, node, run_onnx_runtime

# Two products, as `lmc import` stored them in format 1, with no mark that they were imported.
UNMARKED = Path(__file__).parent / "unmarked"


class PrecisionTest(OnnxCase):
    def wide_model(self):
        weights = {"w": floats(64, 64) / 8}
        return self.save(model([node("MatMul", "x w", "y")], {"x": ["batch", 64]}, "y", weights))

    def assert_f32_by_default(self, folder):
        draw = ("lmc", "dump", folder, "--dot", "--fused", "--target=cuda:sm_90")
        kernels = self.ok(*draw).stdout
        self.assertEqual(kernels, self.ok(*draw, "--precision=f32").stdout)
        self.assertNotEqual(kernels, self.ok(*draw, "--precision=bf16").stdout)

    def test_unless_another_is_asked_for(self):
        self.imported(self.wide_model(), "--loss=mse")
        self.assert_f32_by_default("model")
        self.take_a_step({"x": floats(32, 64), "target": floats(32, 64)}, rate=0.1)
        self.assert_f32_by_default("run")

    def test_a_folder_without_the_mark_is_recognised(self):
        self.assertNotIn(b"imported", (UNMARKED / "model.fbs").read_bytes())
        self.assert_f32_by_default(UNMARKED)

    def test_on_the_gpu(self):
        if not has_gpu():
            self.skipTest("there is no GPU")
        path, inputs = self.wide_model(), {"x": floats(32, 64)}
        self.imported(path)
        self.save_tensors("in", inputs)
        result = self.result("call", "model", "--inputs=in", "--outputs=out", "--target=cuda")
        self.assertEqual(result["precision"], "f32")
        self.assert_close(self.tensors("out"), run_onnx_runtime(path, inputs))
