"""What exporters write around their layers, against ONNX Runtime. tests/fuzz/onnx has these models
as seeds: `python test_exporters.py FOLDER` writes them."""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper

from onnx_case import OnnxCase, floats, graph, integers, model, node, run_onnx_runtime

INT32, INT64, BOOL = TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL
FLOAT = TensorProto.FLOAT


def of_nodes(nodes, inputs, weights, opset=19):
    """Every result whose name starts with no "_" is an output."""
    outputs = " ".join(name for each in nodes for name in each.output if name[0] != "_")
    return model(nodes, inputs, outputs, weights, opset=opset)


def loop_body(nodes, carries, outputs):
    return graph(nodes, {"i": (INT64, []), "go": (BOOL, [])} | carries, outputs)


def loops():
    as_keras = loop_body(
        [
            node("Gather", "x time", "row"),
            node("MatMul", "h kernel", "product"),
            node("Add", "product row", "sum"),
            node("Tanh", "sum", "next"),
            node("Identity", "next", "emit"),
            node("Add", "time one32", "later"),
            node("Cast", "later", "a", to=FLOAT),
            node("Cast", "bound", "b", to=FLOAT),
            node("Less", "a b", "more"),
            node("Identity", "kernel", "same_kernel"),
        ],
        {"time": (INT32, []), "h": [3], "bound": (INT32, []), "kernel": [3, 3]},
        "more later next bound same_kernel emit",
    )
    counted = loop_body(
        [node("Gather", "x i", "row"), node("Mul", "h row", "next")], {"h": [3]}, "go next"
    )
    downwards = loop_body(
        [
            node("Gather", "x time", "row"),
            node("Sub", "time two", "earlier"),
            node("GreaterOrEqual", "earlier zero", "inside"),
            node("Less", "i two", "early"),
            node("And", "inside early", "more"),
        ],
        {"time": (INT64, [])},
        "more earlier row",
    )
    nodes = [
        node("Shape", "x", "_shape"),
        node("Gather", "_shape zero", "_steps"),
        node("Cast", "_steps", "_bound", to=INT32),
        node("Less", "zero32 _bound", "_any"),
        node("Loop", "- _any zero32 h0 _bound w", "time_n h_n _b _w hs", body=as_keras),
        node("Loop", "_steps yes h0", "products", body=counted),
        node("Sub", "_steps one", "_last"),
        node("Loop", "no_limit yes _last", "stop rows", body=downwards),
    ]
    weights = {"zero": 0, "one": 1, "two": 2, "zero32": np.int32(0), "one32": np.int32(1)}
    weights |= {"yes": True, "no_limit": 2**63 - 1, "h0": floats(3), "w": floats(3, 3)}
    return of_nodes(nodes, {"x": ["steps", 3]}, weights)


def folding():
    """Shapes that pass through matrices, floats and a scan."""
    nothing = numpy_helper.from_array(integers(0))
    nodes = [
        node("Shape", "x", "_shape"),
        node("Gather", "_shape last", "_columns"),
        # F.pad(x, (1, 9 - columns))
        node("Sub", "nine _columns", "_missing"),
        node("ConstantOfShape", "two", "_others", value=nothing),
        node("Concat", "one _missing _others", "_pads", axis=0),
        node("Reshape", "_pads pairs", "_pairs"),
        node("Slice", "_pairs last before_all zero last", "_flipped"),
        node("Transpose", "_flipped", "_sides"),
        node("Reshape", "_sides last", "_margins"),
        node("Pad", "x _margins", "filled"),
        node("Pad", "x _margins", "mirrored", mode="reflect"),
        # ceil(shape / 3), and floor(shape * 1.5)
        node("Cast", "_shape", "_floats", to=FLOAT),
        node("Div", "_floats three", "_thirds"),
        node("Ceil", "_thirds", "_ceiling"),
        node("Mul", "_floats more", "_longer"),
        node("Concat", "_ceiling _longer", "_extents", axis=0),
        node("Cast", "_extents", "_sizes", to=INT64),
        node("ConstantOfShape", "_sizes", "zeros"),
        node("ReduceMax", "_floats", "_longest", keepdims=0),
        node("Range", "half _longest half", "halves"),
        node("CumSum", "_shape axis", "_sums"),
        node("MatMul", "_sums mixer", "_mixed"),
        node("ConstantOfShape", "_mixed", "other_zeros"),
        node("Sqrt", "squares", "_roots"),
        node("MatMul", "_roots swap", "_swapped"),
        node("Cast", "_swapped", "_repeats", to=INT64),
        node("Tile", "x _repeats", "tiled"),
    ]
    lists = {"zero": 0, "one": 1, "two": 2, "nine": 9, "last": -1, "before_all": 1 - 2**63}
    weights = {name: integers(number) for name, number in lists.items()}
    weights |= {"pairs": integers(-1, 2), "axis": 0, "mixer": integers([1, 0], [1, 2])}
    weights |= {"three": np.float32(3), "more": np.float32(1.5), "half": np.float32(0.5)}
    weights |= {"squares": np.float32([4, 9]), "swap": np.float32([[0, 1], [1, 0]])}
    return of_nodes(nodes, {"x": ["rows", "columns"]}, weights)


def signals():
    nodes = [node("Pad", "x pads", mode, mode=mode) for mode in ("edge", "reflect", "wrap")]
    nodes += [
        node("Pad", "x crops", "cropped"),
        node("Resize", "x - twice", "nearest", mode="nearest", nearest_mode="floor"),
        node("Resize", "x - twice", "linear", mode="linear"),
        node("Resize", "x - - sizes", "_fitted", mode="linear", axes=[2]),
        node("InstanceNormalization", "_fitted gain gain", "normal", epsilon=0.1),
        node("PRelu", "x slopes", "leaky"),
        node("Mul", "x large", "_large"),
        node("Mod", "_large slopes", "rest", fmod=1),
        node("ReverseSequence", "x lengths", "backwards", batch_axis=0, time_axis=1),
        node("Slice", "x start end", "_corner"),
        node("Neg", "_corner", "_block"),
        node("ScatterND", "x box _block", "pasted"),
        node("ScatterND", "x shuffled _block", "scattered"),
        node("ScatterND", "x repeated _block", "highest", reduction="max"),
    ]
    box = np.stack(np.meshgrid([0, 1], [1, 2], indexing="ij"), axis=-1)
    weights = {"pads": integers(0, 0, 3, 0, 1, 2), "crops": integers(0, 1, -1, 0, -2, 2)}
    weights |= {"twice": np.float32([1, 1, 2]), "sizes": integers(5), "gain": floats(4)}
    weights |= {"slopes": floats(4, 1), "large": np.float32(1e6), "lengths": integers(3, 0)}
    weights |= {"start": integers(0, 0), "end": integers(2, 2)}
    weights |= {"box": box, "shuffled": box[:, ::-1], "repeated": box // 2}
    return of_nodes(nodes, {"x": [2, 4, "steps"]}, weights)


def small_integers():
    doubling = loop_body([node("Add", "n n", "next")], {"n": (TensorProto.UINT8, [4])}, "go next")
    nodes = [
        node("Mul", "x bytes", "products"),
        node("Cast", "products", "signed", to=TensorProto.INT8),
        node("Add", "signed offsets", "_sums"),
        node("Cast", "_sums", "numbers", to=FLOAT),
        node("Cast", "_sums", "_words", to=TensorProto.UINT16),
        node("Concat", "_words words", "joined", axis=0),
        node("Loop", "two yes x", "_fourfold", body=doubling),
        node("Sub", "_fourfold bytes", "rest"),
    ]
    weights = {"bytes": np.uint8([1, 2, 200, 255]), "offsets": np.int8([-128, 127, -1, 5])}
    weights |= {"words": np.uint16([65535]), "two": 2, "yes": True}
    return of_nodes(nodes, {"x": (TensorProto.UINT8, [4])}, weights)


def branches():
    nodes = [
        node("ReduceSum", "x", "_total", keepdims=0),
        node("Less", "_total zero", "_is_negative"),
        node(
            "If",
            "_is_negative",
            "y",
            then_branch=graph([node("Neg", "x", "yes")], {}, "yes"),
            else_branch=graph([node("Sqrt", "x", "no")], {}, "no"),
        ),
    ]
    return of_nodes(nodes, {"x": ["n"]}, {"zero": np.float32(0)})


class ExportersTest(OnnxCase):
    def check(self, source, *cases):
        """Both ways, and `lmc import` reads what `lmc export` wrote."""
        path = self.save(source)
        self.assert_round_trip(path, *cases)
        self.assert_close(self.call(cases[0], "back"), run_onnx_runtime(path, cases[0]))

    def test_loops(self):
        self.check(loops(), {"x": floats(8, 3)}, {"x": floats(1, 3)})

    def test_constants_fold_through_any_operator(self):
        self.check(folding(), {"x": floats(4, 6)}, {"x": floats(3, 11)})

    def test_signals(self):
        self.check(signals(), {"x": floats(2, 4, 7)})

    def test_a_condition_on_data(self):
        self.check(branches(), {"x": np.float32([-4, 1])}, {"x": np.float32([4, 1])})

    def test_small_integers_wrap_around(self):
        path, x = self.save(small_integers()), np.uint8([0, 100, 129, 255])
        notes = self.ok("lmc", "import", path, "-o", "model").stderr
        self.assertIn("'x' is now i32", notes)
        wanted = run_onnx_runtime(path, {"x": x})
        wanted = {k: v if k == "numbers" else v.astype(np.int32) for k, v in wanted.items()}
        self.assert_close(self.call({"x": x.astype(np.int32)}), wanted)

    def test_a_box_of_constant_indices_is_no_scatter(self):
        source = signals()
        del source.graph.output[:]
        source.graph.output.add(name="pasted")
        self.imported(self.save(source))
        self.assertNotRegex(self.ok("lmc", "dump", "model/model.fbs").stdout, "scatter|gather")

    def test_what_only_running_would_tell_is_refused(self):
        until_small = loop_body(
            [node("Tanh", "h", "next"), node("Less", "tenth next", "more")], {"h": []}, "more next"
        )
        weights = {"yes": True, "tenth": np.float32(0.1), "scales": np.float32([0.7])}
        forever = loop_body([node("Tanh", "h", "next")], {"h": []}, "go next")
        for pattern, body in (("may only compare a counter", until_small), ("never ends", forever)):
            loop = node("Loop", "- yes x", "y", body=body)
            self.import_refused(pattern, model([loop], {"x": []}, "y", weights))
        resized = model([node("Resize", "x - scales", "y")], {"x": ["n"]}, "y", weights)
        self.import_refused("must follow exactly from .* --shape", resized)


if __name__ == "__main__":
    for make in (loops, folding, signals, small_integers, branches):
        Path(sys.argv[1], f"{make.__name__}.onnx").write_bytes(make().SerializeToString())
