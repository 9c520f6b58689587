"""What the tests of lmc.torch share: the loop that a scan means, and a comparison with it."""

import functools
import unittest
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map

import lmc.torch
from harness import has_gpu
from lmc.torch._running import function

TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4}


def loop(step, carry, xs, dim=0, reverse=False):
    times = range(tree_leaves(xs)[0].shape[dim])
    ys = {}
    for t in reversed(times) if reverse else times:
        carry, ys[t] = step(carry, tree_map(lambda x, t=t: x.select(dim, t), xs))

    def stack(*each):
        return None if each[0] is None else torch.stack(each, dim)

    return carry, tree_map(stack, *(ys[t] for t in times))


def with_gradients(results, inputs):
    """The tensors among the results, and then the gradients of a fixed weighting of them."""
    outputs = [y for y in tree_leaves(results) if y is not None]
    live = [y for y in outputs if y.requires_grad]
    weights = [torch.arange(y.numel(), device=y.device).cos().view(y.shape).to(y) for y in live]
    inputs = [x for x in inputs if x.requires_grad]
    if not (live and inputs):
        return outputs
    return [*outputs, *torch.autograd.grad(live, inputs, weights, materialize_grads=True)]


def plans_compiled(test):
    """A list that grows with each plan that is compiled during the test."""
    plans, original = [], function.compile_with_gradients

    @functools.wraps(original)
    def counting(*arguments):
        plans.append(original(*arguments))
        return plans[-1]

    patch = mock.patch.object(function, "compile_with_gradients", counting)
    patch.start()
    test.addCleanup(patch.stop)
    return plans


class TorchCase(unittest.TestCase):
    device = "cpu"

    def setUp(self):
        if self.device == "cuda" and not (has_gpu() and torch.cuda.is_available()):
            self.skipTest("there is no GPU")
        super().setUp()
        torch.manual_seed(0)

    def randn(self, *shape, dtype=torch.float64):
        return torch.randn(shape, device=self.device, dtype=dtype, requires_grad=True)

    def assert_close(self, actual, expected, tolerance=None):
        """Each tensor's error is relative to its largest element, or to 1."""
        self.assertEqual(len(actual), len(expected))
        for i, (a, b) in enumerate(zip(actual, expected, strict=True)):
            bound = tolerance or TOLERANCES.get(b.dtype, 0)
            scale = (
                max(float(b.detach().double().nan_to_num(0, 0, 0).abs().max()), 1)
                if b.numel()
                else 0
            )
            torch.testing.assert_close(
                a, b, rtol=0, atol=bound * scale, equal_nan=True, msg=lambda m, i=i: f"{i}: {m}"
            )

    def assert_as_loop(self, step, init, xs, others=(), scan=lmc.torch.scan, **options):
        inputs = [*tree_leaves((init, xs)), *others]
        results = [run(step, init, xs, **options) for run in (scan, loop)]
        self.assertEqual(*(repr(tree_map(lambda _: 0, each)) for each in results))
        self.assert_close(*(with_gradients(each, inputs) for each in results))
