"""What the ONNX tests share: small models, and both lmc and ONNX Runtime to run them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from safetensors import numpy as safetensors

from harness import ToolCase

PYTORCH = Path(__file__).parent / "pytorch"
TOLERANCE = 1e-5
CPU = ("--target", "cpu")
RANDOM = np.random.default_rng(0)

onnxruntime.set_default_logger_severity(3)


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def integers(*values):
    return np.array(values, np.int64)


def node(operator, inputs, outputs, **attributes):
    """The names are separated by spaces, and "-" leaves one out."""

    def names(text):
        return ["" if name == "-" else name for name in text.split()]

    return helper.make_node(operator, names(inputs), names(outputs), **attributes)


def graph(nodes, inputs, outputs, weights=None):
    """`inputs` gives each a shape, or for other types than float an element type and a shape."""

    def declared(name, kind):
        element, shape = kind if isinstance(kind, tuple) else (onnx.TensorProto.FLOAT, kind)
        return helper.make_tensor_value_info(name, element, shape)

    return helper.make_graph(
        nodes,
        "test",
        [declared(*each) for each in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(data), name) for name, data in (weights or {}).items()],
    )


def model(*parts, opset=17):
    return helper.make_model(
        graph(*parts), ir_version=8, opset_imports=[helper.make_opsetid("", opset)]
    )


def run_onnx_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


class OnnxCase(ToolCase):
    def save(self, source, name="m.onnx"):
        self.write(name, source.SerializeToString())
        return self.folder / name

    def save_tensors(self, name, tensors):
        self.write(name, safetensors.save({k: np.array(v, order="C") for k, v in tensors.items()}))

    def tensors(self, name):
        return safetensors.load(self.read(name))

    def imported(self, path, *words):
        self.ok("lmc", "import", path, "-o", "model", "--overwrite", *words)

    def exported(self, source="model", *words):
        """The path of a file that ONNX's own checker accepts, and `lmc import` too."""
        self.ok("lmc", "export", source, "-o", "out.onnx", *words)
        onnx.checker.check_model(self.folder / "out.onnx", full_check=True)
        self.ok("lmc", "import", "out.onnx", "-o", "back", "--overwrite")
        return self.folder / "out.onnx"

    def call(self, inputs, source="model", *words):
        self.save_tensors("in", inputs)
        self.ok("lmrun", "call", source, "--inputs", "in", "--outputs", "out", *CPU, *words)
        return self.tensors("out")

    def call_refused(self, pattern, inputs):
        self.save_tensors("in", inputs)
        self.refused(pattern, "lmrun", "call", "model", "--inputs", "in", "--outputs", "out", *CPU)

    def assert_close(self, found, wanted):
        self.assertEqual(found.keys(), wanted.keys())
        for name, tensor in wanted.items():
            np.testing.assert_allclose(
                found[name], tensor, rtol=0, atol=TOLERANCE, err_msg=name, strict=True
            )

    def assert_round_trip(self, path, *cases):
        """lmc runs the model as ONNX Runtime does, and so does ONNX Runtime what lmc exports."""
        self.imported(path)
        again = self.exported()
        for inputs in cases:
            wanted = run_onnx_runtime(path, inputs)
            self.assert_close(self.call(inputs), wanted)
            self.assert_close(run_onnx_runtime(again, inputs), wanted)

    def import_refused(self, pattern, source, *words):
        self.write("m.onnx", source if isinstance(source, bytes) else source.SerializeToString())
        self.refused(pattern, "lmc", "import", "m.onnx", "-o", "model", *words)

    def take_a_step(self, batch, *words, rate):
        """One step of plain SGD from the folder "model" to the folder "run"."""
        self.save_tensors("batch", batch)
        files = [f"--{split}=batch" for split in ("train", "valid", "test")]
        settings = ("--set=optimizer=sgd", f"--set=lr={rate}", "--set=clip=1e9", "--epochs=1")
        size = f"--dim=batch={len(batch['target'])}"
        train = ("train", "model", "--out=run", "--overwrite")
        self.ok("lmrun", *train, *files, *settings, size, *CPU, *words)
