"""`--loss cross-entropy` on outputs that are normalised already."""

import numpy as np
from onnx import TensorProto

from onnx_case import OnnxCase, floats, integers, model, node

WEIGHTS = {"last": integers(-1), "first": integers(0), "half": np.float32(0.5)}
SOFTMAX = node("Softmax", "x", "p")
EXP_AND_SUM = [node("Exp", "x", "e"), node("ReduceSum", "e last", "total")]


def log_softmax(x):
    x = np.float64(x) - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def source(nodes, classes=3):
    return model(nodes, {"x": ["batch", classes]}, nodes[-1].output[0], WEIGHTS)


class CrossEntropyTest(OnnxCase):
    # The first row's target has a probability that f32 cannot hold.
    X, TARGET = np.float32([[200, 0, 1], [1, 2, 4]]), integers(1, 2)

    def assert_loss(self, onnx_model, x, target, log_probabilities):
        self.imported(self.save(onnx_model), "--loss=cross-entropy")
        loss = self.call({"x": x, "target": target}, "model", "--entry=fit")["loss"]
        wanted = -log_probabilities[np.arange(len(x)), target].mean()
        np.testing.assert_allclose(loss, wanted, rtol=1e-5)

    def test_comes_from_the_logits(self):
        endings = {
            "softmax": [SOFTMAX],
            "log-softmax": [node("LogSoftmax", "x", "y")],
            "log of softmax": [SOFTMAX, node("Log", "p", "y")],
            "exp of log-softmax": [node("LogSoftmax", "x", "l"), node("Exp", "l", "y")],
            "spelled out": [*EXP_AND_SUM, node("Div", "e total", "y")],
            "by a reciprocal": [
                *EXP_AND_SUM,
                node("Reciprocal", "total", "scale"),
                node("Mul", "e scale", "y"),
            ],
            "moved": [
                node("Transpose", "x", "turned"),
                node("Softmax", "turned", "p", axis=0),
                node("Unsqueeze", "p first", "a"),
                node("Cast", "a", "b", to=TensorProto.DOUBLE),
                node("Transpose", "b", "c", perm=[0, 2, 1]),
                node("Squeeze", "c first", "d"),
                node("Identity", "d", "y"),
            ],
        }
        for name, nodes in endings.items():
            with self.subTest(name):
                self.assert_loss(source(nodes), self.X, self.TARGET, log_softmax(self.X))

    def test_of_a_mean_of_softmaxes(self):
        nodes = [SOFTMAX, node("Neg", "x", "n"), node("Softmax", "n", "q")]
        nodes += [node("Add", "p q", "both"), node("Mul", "both half", "y")]
        x = 3 * floats(2, 3)
        mean = (np.exp(log_softmax(x)) + np.exp(log_softmax(-x))) / 2
        self.assert_loss(source(nodes), x, self.TARGET, np.log(mean))

    def test_one_column_decides_between_two_classes(self):
        x = np.float32([[-200], [2]])
        for operator in ("Sigmoid", "Identity"):
            binary = source([node(operator, "x", "y")], classes=1)
            self.assert_loss(binary, x, integers(1, 0), log_softmax(np.hstack([0 * x, x])))

    def test_attention_within_the_model_is_no_distribution(self):
        nodes = [node("Unsqueeze", "x last", "column"), node("Softmax", "column", "p", axis=1)]
        nodes += [node("Unsqueeze", "x one", "row"), node("Mul", "p row", "weighted")]
        nodes += [node("ReduceSum", "weighted one", "y", keepdims=0)]
        attention = model(nodes, {"x": ["batch", 3]}, "y", WEIGHTS | {"one": integers(1)})
        self.assert_loss(attention, self.X, self.TARGET, log_softmax(self.X))

    def test_refuses_what_is_no_choice_along_the_last_axis(self):
        for cause, nodes in [
            ("does not run along", [node("Softmax", "x", "y", axis=0)]),
            ("does not run along", [node("LogSoftmax", "x", "y", axis=0)]),
            ("does not run along", [SOFTMAX, node("Transpose", "p", "y")]),
            ("from a Sigmoid", [node("Sigmoid", "x", "y")]),
            ("neither logits nor probabilities", [SOFTMAX, node("Mul", "p x", "y")]),
        ]:
            self.import_refused(cause, source(nodes), "--loss=cross-entropy")
