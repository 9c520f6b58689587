"""What `lmc import` refuses. Each refusal has the exit status 1 and writes nothing."""

import os

import numpy as np
from onnx import TensorProto, helper

from onnx_case import PYTORCH, OnnxCase, floats, graph, integers, model, node

X = {"x": ["n", 3]}


def with_weight():
    return model([node("Add", "x w", "y")], X, "y", {"w": np.float32([1, 2, 3])})


def with_external_weight(**entries):
    source = with_weight()
    tensor = source.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return source


def lstm(**attributes):
    layer = node("LSTM", "x W R", "y", **{"hidden_size": 2} | attributes)
    return model([layer], {"x": ["t", "n", 3]}, "y", {"W": floats(1, 8, 3), "R": floats(1, 8, 2)})


class UnsupportedTest(OnnxCase):
    def test_all_that_is_lacking_is_named_at_once(self):
        inner = graph([node("Det", "a", "b")], {"a": [3]}, "b")
        nodes = [
            node("NonZero", "x", "c"),
            node("Tanh", "c", "t", domain="org.example"),
            node("ArgMax", "t", "a", select_last_index=1),
            node("Pad", "a", "p", mode="mirror", colour=1),
            node("Cast", "p", "s", to=TensorProto.STRING),
            node("Scan", "s", "y", body=inner, num_scan_inputs=1),
        ]
        self.import_refused(
            """operators .*: "Det", "NonZero", "org.example.Tanh"\n"""
            """.* attributes .*: ArgMax's "select_last_index" = 1, Pad's "colour", """
            """Pad's "mode" = "mirror"\n.* types .*: COMPLEX64, STRING, UINT64""",
            model(nodes, {"x": (TensorProto.UINT64, [3])}, "y", {"w": np.complex64(1)}),
        )

    def test_an_input_axis_that_would_have_to_be_empty(self):
        nodes = [node("Concat", "x x", "twice", axis=0), node("Add", "twice x", "y")]
        self.import_refused(r"cannot broadcast %twice \(f32\[2\*n,3\]\)", model(nodes, X, "y"))

    def test_attributes(self):
        for pattern, attributes in {
            'LSTM.s "output_sequence"': {"output_sequence": 1},
            'the activation "Gelu" is not supported': {"activations": ["Sigmoid", "Gelu", "Tanh"]},
            "has a value that no activation takes": {"activation_alpha": [0.5]},
            'the direction "up" is none of': {"direction": "up"},
            'the attribute "layout" is 2, and must be 0 or 1': {"layout": 2},
            'the attribute "clip" is INT, and must be FLOAT': {"clip": 1},
            r"W must be f32\[1,12,3\], but is f32\[1,8,3\]": {"hidden_size": 3},
        }.items():
            self.import_refused(pattern, lstm(**attributes))

    def test_modes_types_and_versions(self):
        training = model([node("Dropout", "x - on", "y")], X, "y", {"on": True})
        self.import_refused("training_mode is not supported", training)
        same = [node("Identity", "x", "y")]
        self.import_refused("lmc needs at least its rank", model(same, {"x": None}, "y"))
        self.import_refused("it has opset 99, and lmc reads 7 to", model(same, X, "y", opset=99))

    def test_a_shape_that_only_running_would_tell(self):
        nodes = [node("Cast", "s", "shape", to=TensorProto.INT64), node("Reshape", "x shape", "y")]
        self.import_refused('"shape" .* decides a shape', model(nodes, X | {"s": [2]}, "y"))


class DamageTest(OnnxCase):
    def test_other_files(self):
        whole = (PYTORCH / "stacked.onnx").read_bytes()
        for content in (b"", b"some text\n", whole[: len(whole) // 2], whole[1:]):
            self.import_refused("cannot import m.onnx: it is not an ONNX model", content)
        self.import_refused("zip archive, as torch.save writes", b"PK\3\4" + bytes(40))
        self.import_refused("git lfs pull", b"version https://git-lfs.github.com/spec/v1\n")

    def test_graphs(self):
        for pattern, nodes in {
            '"y" is not defined before its use': [node("Neg", "y", "y")],
            '"y" is defined twice': [node("Neg", "x", "y"), node("Exp", "x", "y")],
            "its input 1 is missing": [node("Add", "x", "y")],
            "it has 2 inputs, and takes at most 1": [node("Neg", "x x", "y")],
            "there is no axis 2 among 2": [node("Softmax", "x", "y", axis=2)],
        }.items():
            self.import_refused(pattern, model(nodes, X, "y"))

    def test_a_tensor_must_have_the_bytes_of_its_shape(self):
        for pattern, extent in (("takes 4398046511104 bytes, but it has 12", 2**40), ("negat", -3)):
            source = with_weight()
            source.graph.initializer[0].dims[0] = extent
            self.import_refused(f'the tensor "w": .*{pattern}', source)

    def test_limits(self):
        chain = [node("Neg", f"v{i}", f"v{i + 1}") for i in range(100_001)]
        self.import_refused("at most 100000 ops", model(chain, {"v0": [3]}, "v100001"))
        powers = [node("Pow", "x e", f"v{i}") for i in range(2000)]
        self.import_refused("at most 100000 ops", model(powers, X, "v0", {"e": np.float32(64)}))
        self.import_refused("more than 4096 inputs", model([node("Sum", "x " * 5000, "y")], X, "y"))
        deep = model([node("Reshape", "x s", "y")], X, "y", {"s": integers(-1, *[1] * 8)})
        self.import_refused("more than 8 axes", deep)

    def test_names_are_made_safe_and_stay_distinct(self):
        odd = 'a"; b'
        source = model(
            [helper.make_node("Sub", [odd, "a___b"], ["y"])], {odd: [2], "a___b": [2]}, "y"
        )
        notes = self.ok("lmc", "import", self.save(source), "-o", "model").stderr
        self.assertIn(r""""a\"; b" is now named 'a___b_1""", notes)
        found = self.call({"a___b_1": np.float32([5, 7]), "a___b": np.float32([1, 2])})
        self.assert_close(found, {"y": np.float32([4, 5])})

    def test_a_model_folder_is_not_replaced_unasked(self):
        self.imported(PYTORCH / "stacked.onnx")
        self.import_refused("already has a model.fbs: .*--overwrite", with_weight())


class ExternalDataTest(OnnxCase):
    def setUp(self):
        super().setUp()
        for name in ("outside.bin", "in/parts/w.bin"):
            self.write(name, np.float32([9, 4, 5, 6]).tobytes())

    def check_refused(self, pattern, **entries):
        self.save(with_external_weight(**entries), "in/m.onnx")
        self.refused(pattern, "lmc", "import", "in/m.onnx", "-o", "model")

    def test_is_found_from_the_models_folder(self):
        self.imported(
            self.save(with_external_weight(location="parts/w.bin", offset=4), "in/m.onnx")
        )
        self.assertEqual(self.tensors("model/weights.safetensors")["w"].tolist(), [4, 5, 6])

    def test_stays_inside_the_folder(self):
        (self.folder / "in/link.bin").symlink_to("../outside.bin")
        absolute = self.folder / "outside.bin"
        for location in ("../outside.bin", "parts/../../outside.bin", absolute, "link.bin", ""):
            self.check_refused("is not inside the model's folder", location=location)

    def test_must_be_a_file_with_those_bytes(self):
        os.mkfifo(self.folder / "in/pipe")
        self.check_refused("is not a plain file", location="pipe")
        self.check_refused('cannot read its external data "absent"', location="absent")
        self.check_refused("from byte 8 of .* which has only 16", location="parts/w.bin", offset=8)
        self.check_refused("which is no size", location="parts/w.bin", offset=-4)
        self.check_refused("its external length is 16", location="parts/w.bin", length=16)
