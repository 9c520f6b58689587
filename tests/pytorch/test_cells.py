"""Published recurrences and seeded random steps, against the plain loop."""

import os
import random
import unittest
from unittest import mock

import torch
from torch.nn import functional as F

import lmc.torch
import recurrences
from torch_case import TorchCase, plans_compiled, with_gradients

IS_LARGE = os.environ.get("LMC_TEST_LARGE") == "1"
NAMES = list(recurrences.CASES)
TIMED, QUICK = 1, 2  # where a case has its sizes
# Their spikes and samples flip with rounding.
ONLY_F64 = "alif", "rssm"

UNARY = [
    *(torch.tanh, torch.sigmoid, torch.sin, F.silu, F.gelu, F.softplus, F.elu, F.normalize),
    lambda x: x.softmax(-1),
    lambda x: F.layer_norm(x, x.shape[-1:]),
    lambda x: x.roll(1, -1),
    lambda x: x.flip(-1),
    lambda x: x.cumsum(-1) / 3,
    lambda x: x - x.mean(-1, keepdim=True),
    lambda x: x.unflatten(-1, (2, -1)).transpose(-1, -2).flatten(-2),
    lambda x: x.clone().mul_(0.5).add_(x.detach(), alpha=0.1),
]
BINARY = [
    *(torch.add, torch.sub, torch.mul, torch.maximum, torch.logaddexp),
    lambda a, b: a / (1 + b * b),
    lambda a, b: torch.where(b > 0, a, b),
    lambda a, b: torch.cat([a[..., :2], b[..., 2:]], -1),
    lambda a, b: torch.einsum("...i,...j,...j->...i", a, b, b.tanh()) / 4,
]


def random_step(rng, weights, carries):
    """Each instruction is a function, and which of the values so far it takes."""
    products = [lambda x, w=w: F.linear(x, w, w[0]) / 2 for w in weights]
    program = []
    for count in range(carries + 2, carries + 2 + rng.randint(4, 10)):
        pool = rng.choice([UNARY, BINARY, BINARY, products])
        places = [rng.randrange(count - 3, count), rng.randrange(count)]
        program.append((rng.choice(pool), places[: 1 + (pool is BINARY)]))

    def step(carry, x):
        values = [*x, *carry]
        for function, places in program:
            values.append(function(*(values[i] for i in places)))
        return [each.tanh() for each in values[-carries:]], values[-2]

    return step


class CpuTest(TorchCase):
    def compare(self, name, size, dtype):
        kind, (sizes, steps, batch) = recurrences.CASES[name][0], recurrences.CASES[name][size]
        with torch.device(self.device):
            module = kind(*sizes).to(dtype)
            inputs = module.inputs(steps, batch)
        for key, x in inputs.items():
            inputs[key] = x.to(dtype).requires_grad_() if x.is_floating_point() else x
        leaves = [*module.parameters(), *inputs.values()]
        with torch.backends.cudnn.flags(enabled=False):  # Its convolutions are in TF32.
            expected = with_gradients(module(**inputs), leaves)
        with mock.patch.object(recurrences, "scan", lmc.torch.scan):
            self.assert_close(with_gradients(module(**inputs), leaves), expected)
            with mock.patch(
                "lmc.torch._scan.trace_step", side_effect=AssertionError("traced again")
            ):
                module(**inputs)

    def compare_in_both_types(self, name, size):
        for dtype in [torch.float64, torch.float32][: 1 if name in ONLY_F64 else 2]:
            with self.subTest(name, dtype=dtype):
                self.compare(name, size, dtype)

    def test_published_recurrences(self):
        for name in NAMES:
            self.compare_in_both_types(name, QUICK)

    def test_large_states_at_changing_lengths(self):
        plans = plans_compiled(self)
        for name, sizes in {"delta-64": (3, 64), "mamba": (520, 16)}.items():
            for steps in 37, 5, 41, 16:
                case = (recurrences.CASES[name][0], (sizes, steps, 4))
                with (
                    self.subTest(name, steps=steps),
                    mock.patch.dict(recurrences.CASES, {name: case}),
                    lmc.torch.explain() as lines,
                ):
                    self.compare(name, TIMED, torch.float32)
                    if self.device == "cpu":
                        self.assertIn("local, since", str(lines))
        self.assertEqual(len(plans), 4, "each has one for its first length, and one for the others")

    def test_random_steps(self):
        for seed in range(100 if IS_LARGE else 10):
            rng = random.Random(seed)
            width = rng.choice([4, 6, 18])
            shape = [*rng.choice([[3], [1], [2, 3]]), width]
            steps, dim = rng.choice([1, 2, 7]), rng.randrange(len(shape) + 1)
            weights = [self.randn(width, width) for _ in range(2)]
            init = [self.randn(*shape) for _ in range(rng.randint(1, 3))]
            xs = [self.randn(steps, *shape).movedim(0, dim) for _ in range(2)]
            step = random_step(rng, weights, len(init))
            with self.subTest(seed=seed):
                self.assert_as_loop(step, init, xs, weights, dim=dim, reverse=rng.random() < 0.3)


class GpuTest(CpuTest):
    device = "cuda"

    def test_a_gradient_takes_the_memory_of_saved_states_unless_the_graph_is_kept(self):
        with torch.device("cuda"):
            module = recurrences.Mamba2(2, 64)
            inputs = module.inputs(1024, 3)
        inputs |= {name: inputs[name].bfloat16() for name in module.narrow}
        leaves = [x.requires_grad_() for x in inputs.values()]
        with (
            mock.patch.object(recurrences, "scan", lmc.torch.scan),
            torch.autocast("cuda", torch.bfloat16),
        ):
            y = module(**inputs)
        cotangent, gradients, growths = torch.randn_like(y), [], []
        for keeps in True, True, False:
            before = torch.cuda.memory_allocated()
            torch.cuda.reset_peak_memory_stats()
            gradients.append(torch.autograd.grad(y, leaves, cotangent, retain_graph=keeps))
            growths.append(torch.cuda.max_memory_allocated() - before)
        for each in gradients[1:]:
            torch.testing.assert_close(each, gradients[0], rtol=0, atol=0)
        self.assertEqual(growths[1] - growths[2], y.nbytes)


def large_test(name):
    @unittest.skipUnless(IS_LARGE, "it needs LMC_TEST_LARGE=1")
    def test(self):
        self.compare_in_both_types(name, TIMED)

    return test


for name in NAMES:
    setattr(GpuTest, f"test_{name.replace('-', '_')}_as_timed", large_test(name))
