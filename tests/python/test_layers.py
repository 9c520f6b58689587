"""Values and gradients against PyTorch's, at the edges of each function."""

import unittest

import numpy as np
from numpy.testing import assert_allclose

import lmc

try:
    import torch
    from torch.nn import functional
except ImportError:
    torch = None


def clamp(x, low, high):
    """PyTorch's versions differ on the gradient at a bound."""
    y = x.clamp(low, high)
    return torch.where(y == x, x, y.detach())


INF = float("inf")
X = np.array(
    [
        [0, -1, 1, 2, 0.5],
        [-800, 800, -30, 30, 2.5],
        [-INF, 0.25, -INF, 3, -2],
        [-INF] * 5,
        [INF, 1, -1.5, 0, 1],
        [np.nan, 0, 1e-9, -1e-9, 1.5],
        [0] * 5,
    ]
)
# Each is lmc's function, and PyTorch's, which may be absent until it is called.
PAIRS = {
    "relu": (lmc.relu, lambda x: x.relu()),
    "silu": (lmc.silu, lambda x: functional.silu(x)),  # noqa: PLW0108
    "gelu": (lmc.gelu, lambda x: functional.gelu(x)),  # noqa: PLW0108
    "gelu_tanh": (lmc.gelu_tanh, lambda x: functional.gelu(x, approximate="tanh")),
    "clamp": (lambda x: lmc.clamp(x, -1, 2), lambda x: clamp(x, -1, 2)),
    "clamp_above": (lambda x: lmc.clamp(x, high=0), lambda x: clamp(x, None, 0)),
    "clamp_crossed": (lambda x: lmc.clamp(x, 2, 1), lambda x: x.clamp(2, 1)),
    "logsumexp": (lambda x: lmc.logsumexp(x, [1]), lambda x: x.logsumexp(1)),
    "softmax": (lambda x: lmc.softmax(x, 0), lambda x: x.softmax(0)),
    "log_softmax": (lambda x: lmc.log_softmax(x, 0), lambda x: x.log_softmax(0)),
    "rms_norm": (
        lambda x: lmc.rms_norm(x, lmc.constant(2, [5])),
        lambda x: 2 * x * (x.square().mean(-1, keepdim=True) + 2**-23).rsqrt(),
    ),
    "cumsum": (lambda x: lmc.cumsum(x, 1), lambda x: x.cumsum(1)),
} | {
    name: (getattr(lmc, name), lambda x, name=name: getattr(x, name)())
    for name in ("sin", "cos", "erf", "floor", "round", "sign")
}


def instance_of(function):
    builder = lmc.Builder()
    builder.entry_point("f", function)
    return lmc.Instance(lmc.compile(builder.finish(), precision="f64"))


class LayersTest(unittest.TestCase):
    @unittest.skipIf(torch is None, "PyTorch is not installed")
    def test_values_and_gradients(self):
        def function(entry):
            x = entry.input("x", X.shape)
            for name, (ours, _) in PAIRS.items():
                y = ours(x)
                entry.output(name, y)
                loss = lmc.sum(y * (1 + lmc.iota(y.shape, 0, "f32")))
                entry.output(f"{name}.slope", lmc.gradient(loss, [x])[0])

        instance = instance_of(function)
        instance.write("x", X)
        instance.run("f")
        for name, (_, theirs) in PAIRS.items():
            with self.subTest(name):
                x = torch.tensor(X, requires_grad=True)
                y = theirs(x)
                (y.movedim(0, -1) * torch.arange(1, len(X) + 1)).sum().backward()
                assert_allclose(instance.read(name), y.detach(), rtol=1e-9, atol=1e-12)
                assert_allclose(instance.read(f"{name}.slope"), x.grad, rtol=1e-9, atol=1e-12)

    def test_a_strided_convolution_divides_a_dimension(self):
        builder = lmc.Builder()
        steps = builder.dimension("steps", 5)

        def function(entry):
            x = lmc.iota([1, 1, steps], 2, "f32")
            w = lmc.constant_array([[[1.0, 10.0]]])
            y = lmc.convolution(x, w, stride=2, padding=[1, 0])
            self.assertEqual(list(y.shape), [1, 1, (steps + 1) // 2])
            entry.output("y", y)
            entry.output("up", lmc.transposed_convolution(y, w, stride=2, padding=1))
            entry.output("means", lmc.average_pool(y, [2], ceil_mode=True))
            with self.assertRaisesRegex(lmc.Error, r"the stride \[1,2\] does not suit 1 spatial"):
                lmc.max_pool(x, [2], stride=[1, 2])

        builder.entry_point("f", function)
        instance = lmc.Instance(lmc.compile(builder.finish(), precision="f64"))
        instance.run("f")
        assert_allclose(instance.read("y"), [[[0, 21, 43]]])
        assert_allclose(instance.read("up"), [[[0, 21, 210, 43]]])
        assert_allclose(instance.read("means"), [[[10.5, 43]]])

    def test_one_hot_refuses_an_id_out_of_range(self):
        instance = instance_of(
            lambda entry: entry.output("y", lmc.one_hot(entry.input("ids", [2], "i32"), 3))
        )

        def encoded(*ids):
            instance.write("ids", np.array(ids))
            instance.run("f")
            return instance.read("y")

        assert_allclose(encoded(2, 0), [[0, 0, 1], [1, 0, 0]])
        with self.assertRaisesRegex(lmc.Error, "id 3 .* out of range"):
            encoded(3, 0)
