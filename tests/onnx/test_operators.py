"""What ONNX's own cases leave out, against ONNX Runtime. One model holds many operators, since
each model costs a run of the C++ compiler."""

import numpy as np
from onnx import TensorProto, numpy_helper

from onnx_case import OnnxCase, floats, graph, integers, model, node, run_onnx_runtime

STEPS, BATCH, WIDTH, HIDDEN = 6, 3, 2, 5
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
END = np.iinfo(np.int64).max


def all_outputs(nodes):
    return " ".join(name for each in nodes for name in each.output if name[:1] not in ("", "_"))


class Layers:
    """Recurrent layers side by side, each with weights of its own."""

    def __init__(self):
        self.nodes, self.weights = [], {}

    def add(self, operator, optional="B", **attributes):
        ways = 2 if attributes.get("direction") == "bidirectional" else 1
        rows, tag = GATES[operator] * HIDDEN, len(self.nodes)
        shapes = {"W": (rows, WIDTH), "R": (rows, HIDDEN), "B": (2 * rows,), "P": (3 * HIDDEN,)}
        self.weights |= {f"{role}{tag}": floats(ways, *shape) for role, shape in shapes.items()}
        names = {"B": f"B{tag}", "L": "lengths", "H": f"h{ways}", "C": f"c{ways}", "P": f"P{tag}"}
        inputs = [name if role in optional else "-" for role, name in names.items()]
        outputs = [f"y{tag}", f"y{tag}_h", f"y{tag}_c"]
        if operator != "LSTM":
            inputs, outputs = inputs[:3], outputs[:2]
        inputs = f"x W{tag} R{tag} " + " ".join(inputs)
        self.nodes.append(
            node(operator, inputs, " ".join(outputs), hidden_size=HIDDEN, **attributes)
        )

    def model(self, x=("steps", "batch", WIDTH), state=lambda ways: (ways, "rows", HIDDEN)):
        inputs = {"x": list(x), "lengths": (TensorProto.INT32, [None])}
        inputs |= {f"{name}{ways}": list(state(ways)) for name in "hc" for ways in (1, 2)}
        return model(self.nodes, inputs, all_outputs(self.nodes), self.weights)


def layer_inputs():
    states = {f"{name}{ways}": floats(ways, BATCH, HIDDEN) for name in "hc" for ways in (1, 2)}
    return {"x": floats(STEPS, BATCH, WIDTH), "lengths": np.int32([2, STEPS, 0]), **states}


class RecurrentTest(OnnxCase):
    def test_directions_lengths_and_initial_states(self):
        layers = Layers()
        layers.add("LSTM", "BLHC", direction="bidirectional")
        layers.add("LSTM", "CP", direction="reverse")
        layers.add("GRU", "BLH", direction="reverse", linear_before_reset=1)
        layers.add("GRU", "BH", direction="bidirectional")
        layers.add("RNN", "LH", direction="reverse")
        self.assert_round_trip(self.save(layers.model()), layer_inputs())
        for length in (STEPS + 1, -1):
            beyond = layer_inputs() | {"lengths": np.int32([2, length, 0])}
            self.call_refused(f"{length} in %lengths is out of range.* 0 to {STEPS}", beyond)

    def test_clip_coupled_gates_and_every_activation(self):
        layers = Layers()
        layers.add("LSTM", "BHCP", clip=0.4)
        layers.add("LSTM", input_forget=1)
        layers.add("GRU", clip=0.4, linear_before_reset=1)
        layers.add("GRU", activations=["Softsign", "Elu"], activation_alpha=[0.7])
        layers.add("RNN", direction="bidirectional", activations=["Softplus", "Relu"], clip=1.0)
        layers.add(
            "LSTM",
            direction="bidirectional",
            activations="HardSigmoid LeakyRelu ScaledTanh Sigmoid ThresholdedRelu Affine".split(),  # noqa: SIM905
            activation_alpha=[0.3, 0.1, 1.2, 0.2, 0.6],
            activation_beta=[0.4, 0.8, 0.1],
        )
        self.assert_round_trip(self.save(layers.model()), layer_inputs())

    def test_batch_first_is_the_same_layer_transposed(self):
        """ONNX Runtime has no layout=1."""
        layers, inputs = Layers(), layer_inputs()
        layers.add("LSTM", "BLHC", direction="bidirectional", layout=0)
        wanted = run_onnx_runtime(self.save(layers.model()), inputs)
        next(each for each in layers.nodes[0].attribute if each.name == "layout").i = 1
        self.imported(self.save(layers.model(("n", "t", WIDTH), lambda ways: ("n", ways, HIDDEN))))
        found = self.call({k: v.swapaxes(0, 1) if v.ndim == 3 else v for k, v in inputs.items()})
        self.assert_close(found, {k: np.moveaxis(v, -2, 0) for k, v in wanted.items()})

    def test_two_layers_that_share_weights_still_do(self):
        layers = Layers()
        layers.add("GRU", linear_before_reset=1)
        layers.nodes.append(node("GRU", "x W0 R0", "back", hidden_size=HIDDEN, direction="reverse"))
        self.assert_round_trip(self.save(layers.model()), layer_inputs())
        self.assertEqual(
            sorted(self.tensors("model/weights.safetensors")),
            ["R0", "W0", "rnn.bias_hh_l0", "rnn.bias_ih_l0"],
        )


class OperatorTest(OnnxCase):
    def check(self, nodes, weights, *sizes, opset=17):
        source = model(nodes, {"x": ["n", "m"]}, all_outputs(nodes), weights, opset=opset)
        self.assert_round_trip(self.save(source), *({"x": floats(*size)} for size in sizes))

    def test_elementwise(self):
        on_x = "Abs Softsign Softplus Elu LeakyRelu ThresholdedRelu HardSigmoid Identity Dropout"
        on_two = "Sum Max Min Equal Less Greater LessOrEqual GreaterOrEqual"
        nodes = [node(name, "x", name) for name in on_x.split()]
        nodes += [node(name, "x w", name) for name in on_two.split()]
        nodes += [node(name, "Less GreaterOrEqual", name) for name in ("And", "Or", "Xor")]
        nodes += [
            node("Not", "Less", "Not"),
            node("Reciprocal", "Softplus", "Reciprocal"),
            node("Clip", "x - half", "Clip"),
            node("Pow", "x three", "cube"),
            node("Pow", "Abs half", "root"),
            node("Mul", "x three", "_wide"),
            node("Cast", "_wide", "Cast", to=TensorProto.INT32),
            node("CastLike", "Less x", "CastLike"),
        ]
        numbers = {"w": floats(4), "half": np.float32(0.5), "three": np.float32(3)}
        self.check(nodes, numbers, (3, 4))

    def test_reductions_and_indexing(self):
        nodes = [
            node("ReduceMin", "x", "least", axes=[0], keepdims=0),
            node("ArgMax", "x", "place", axis=1),
            node("GatherElements", "x place", "largest", axis=1),
            node("LayerNormalization", "x gain bias", "normal mean", epsilon=0.1),
            node("Tile", "x repeats", "tiled"),
            node("Flatten", "tiled", "flat", axis=0),
            node("Gather", "x picks", "columns", axis=1),
        ]
        weights = {"gain": floats(4), "bias": floats(4)}
        weights |= {"repeats": integers(2, 3), "picks": integers(-1, 0, 2)}
        self.check(nodes, weights, (3, 4))

    def test_sorting_scattering_and_padding(self):
        nodes = [
            node("Relu", "x", "_ties"),
            node("TopK", "_ties two", "top top_places"),
            node("TopK", "x two", "low low_places", axis=0, largest=0),
            node("ScatterElements", "x top_places top", "replaced", axis=1),
            node("ScatterElements", "x low_places low", "added", reduction="add"),
            node("GatherND", "x pairs", "elements"),
            node("Pad", "x margins filler", "padded"),
            node("ReduceL2", "x", "norm", axes=[1]),
            node("Shape", "x", "_shape"),
            node("ReduceProd", "_shape", "size"),
            node("Reshape", "x size", "flat"),
            node("BatchNormalization", "x gain bias mean variance", "normal", epsilon=0.1),
        ]
        weights = {name: floats(5) + 1 for name in ("gain", "bias", "mean", "variance")}
        weights |= {"two": integers(2), "pairs": integers([0, -1], [2, 1])}
        weights |= {"margins": integers(1, 0, 2, 3), "filler": np.float32(7)}
        self.check(nodes, weights, (6, 5))

    def test_cases_that_the_manual_settles(self):
        nodes = [
            node("ReduceL2", "x", "norms", noop_with_empty_axes=1),
            node("ScatterElements", "x places x", "repeated"),
        ]
        weights = {"places": integers(1, 1, 0)}
        self.imported(self.save(model(nodes, {"x": [3]}, all_outputs(nodes), weights, opset=18)))
        wanted = {"norms": np.float32([1, 2, 4]), "repeated": np.float32([-4, 2, -4])}
        self.assert_close(self.call({"x": np.float32([-1, 2, -4])}), wanted)

    def test_shapes_that_are_no_polynomial(self):
        seven = numpy_helper.from_array(np.float32([7]))
        nodes = [
            node("Shape", "x", "shape"),
            node("Size", "x", "size"),
            node("Div", "shape two", "halves"),
            node("ConstantOfShape", "halves", "sevens", value=seven),
            node("Slice", "x zero end one two", "even"),
            node("Slice", "x back end zero", "tail"),
            node("Slice", "x one back one", "middle"),
            node("Slice", "middle one end one", "of_maybe_nothing"),
            node("Split", "x", "left right", axis=1, num_outputs=2),
            node("Constant", "", "_start", value_int=1),
            node("Constant", "", "_step", value_int=3),
            node("Range", "_start size _step", "range"),
        ]
        numbers = {"zero": 0, "one": 1, "two": 2, "back": -3, "end": END}
        self.check(nodes, {k: integers(v) for k, v in numbers.items()}, (2, 7), (7, 4), opset=18)

    def test_a_reshape_decides_an_extent_beside_a_common_axis(self):
        nodes = [
            node("Slice", "x one two", "second"),
            node("Shape", "x", "columns", start=1),
            node("Reshape", "second columns", "y"),
        ]
        weights = {"one": integers(1), "two": integers(2)}
        path = self.save(model(nodes, {"x": ["rows", "columns"]}, "y", weights))
        self.assert_round_trip(path, {"x": floats(2, 3)}, {"x": floats(5, 4)})
        self.call_refused("extent_of_second_must_be_1", {"x": floats(1, 3)})

    def test_an_equation_stays_with_its_extent_when_another_becomes_known(self):
        # The first Add solves for the rows of `part`. The second makes them a plain number.
        nodes = [
            node("Shape", "x", "shape"),
            node("Div", "shape two", "halves"),
            node("ConstantOfShape", "halves", "part"),
            node("Add", "part w", "y"),
            node("Add", "x v", "z"),
        ]
        weights = {"two": integers(2), "w": floats(3, 1), "v": floats(6, 1)}
        path = self.save(model(nodes, {"x": ["n", "m"]}, "y z", weights))
        self.assert_round_trip(path, {"x": floats(6, 8)}, {"x": floats(6, 5)})

    def test_an_equation_stays_with_its_axis_when_a_step_becomes_known(self):
        nodes = [
            node("Shape", "x", "rows", end=1),
            node("Div", "rows two", "half"),
            node("Concat", "half ones", "steps", axis=0),
            node("Slice", "x starts ends - steps", "part"),
            node("Add", "part w", "y"),
            node("Add", "x v", "z"),
        ]
        weights = {"two": integers(2), "ones": integers(1, 1), "w": floats(3, 1)}
        weights |= {"starts": integers(0, 0, 0), "ends": integers(9, 3, 5), "v": floats(4, 1, 1)}
        path = self.save(model(nodes, {"x": ["n", "m", "k"]}, "y z", weights))
        self.assert_round_trip(path, {"x": floats(4, 6, 7)})

    def test_attributes_of_older_opsets(self):
        nodes = [
            node("Unsqueeze", "x", "cube", axes=[0]),
            node("Softmax", "cube", "over_two_axes"),
            node("Slice", "x", "part", starts=[1], ends=[-1], axes=[1]),
            node("Split", "x", "first rest", split=[1, 2]),
            node("Clip", "x", "clipped", min=-0.2, max=0.3),
        ]
        self.check(nodes, {}, (3, 4), opset=9)

    def test_scan_and_if(self):
        step = [node("Mul", "sum a", "_product"), node("Add", "_product b", "_next")]
        step += [node("Tanh", "_next", "next"), node("Add", "next w", "emit")]
        body = graph(step, {"sum": ["n"], "a": ["n"], "b": ["n"]}, "next emit")
        nodes = [
            node("ReduceMax", "x", "_start", axes=[1], keepdims=0),
            node(
                "Scan",
                "_start x x",
                "last all",
                body=body,
                num_scan_inputs=2,
                scan_input_axes=[1, 1],
                scan_input_directions=[1, 0],
                scan_output_axes=[1],
            ),
            node("Size", "w", "_size"),
            node("Equal", "_size one", "_is_single"),
            node(
                "If",
                "_is_single",
                "chosen",
                then_branch=graph([node("Neg", "x", "yes")], {}, "yes"),
                else_branch=graph([node("Exp", "x", "no")], {}, "no"),
            ),
        ]
        self.check(nodes, {"w": floats(1), "one": np.int64(1)}, (3, 4))

    def test_a_shape_that_breaks_a_rule_is_refused_when_it_is_known(self):
        self.imported(self.save(model([node("Squeeze", "x", "y")], {"x": ["n", 1]}, "y")))
        rule = "Squeeze:y:with_no_axes_named_a_dynamic_axis_must_not_be_1"
        self.call_refused(rule, {"x": floats(1, 1)})
