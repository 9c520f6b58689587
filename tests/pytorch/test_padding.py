"""Padding, hidden or given, against each row run alone by a module that pads nothing."""

import math
import unittest

import torch

import lmc
from harness import has_gpu
from lmc.torch import Recurrent
from lmc.torch._running.function import Function


def log_odds(p):
    return lmc.log(p / (1 - p))


def probabilities(layer):
    """Not finite at 0 or 1, inside the loop or around it."""
    gates = layer.gates(1)
    skip = layer.parameter("skip", [layer.hidden, layer.input_width])
    y = layer.run([layer.state("h")], lambda h, p: lmc.sigmoid(gates(log_odds(p), log_odds(h))))
    return lmc.sigmoid(lmc.linear(log_odds(layer.input), skip) + log_odds(y))


def running_sum(layer):
    return layer.run([layer.state("h")], lambda h, x: h + x)


def own_loop(layer):
    first = layer.state("h")
    (last,), (y,) = lmc.scan([first], [layer.input], lambda h, x: ([h + x + 1], [h + x]))
    layer.entry.update(first, last)
    return y


def less_its_mean(layer):
    return running_sum(layer) - lmc.mean(layer.input, [0])


def plus_the_step_before(layer):
    x = layer.input
    earlier = lmc.slice(x, 0, 0, x.shape[0] - 1)
    return running_sum(layer) + lmc.concat([lmc.zeros([1, *x.shape[1:]]), earlier], 0)


def over_the_step_count(layer):
    count = lmc.extent_of(layer.input.shape[0])
    return layer.run([layer.state("h")], lambda h, x: h + x / count)


def looking_at_all_steps(layer):
    return layer.run([layer.state("h")], lambda h, x: h + x * lmc.max(layer.input, [0]))


def masked_by_row(layer):
    steps, batch, width = layer.input.shape
    mask = layer.entry.random_uniform([batch, steps, width])
    return running_sum(layer) * lmc.transpose(mask, [1, 0, 2])


def centred_on_the_batch(layer):
    return layer.run([layer.state("h")], lambda h, x: h + x - lmc.mean(x, [0]))


def dropping(layer):
    y = layer.run([layer.state("h")], lambda h, x: h + lmc.dropout(layer.entry, x, 0.5))
    return lmc.dropout(layer.entry, y, 0.5)


NO_LENGTHS = {
    own_loop: "is a loop of its own",
    less_its_mean: "combines steps",
    plus_the_step_before: "combines steps",
    over_the_step_count: "depends on the number of steps",
    looking_at_all_steps: "reads the whole sequence",
    masked_by_row: "depends on the number of steps",
    centred_on_the_batch: "may mix one row's padding",
}


def step_by_step(module, x, h0):
    """`probabilities` in PyTorch, on one row with no padding."""
    last = []
    for index in range(module.num_layers):
        halves = []
        for suffix in f"l{index}", f"l{index}_reverse":
            w, r, b, c, skip = (
                getattr(module, f"{name}_{suffix}")
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "skip")
            )
            h, y = h0[len(last)], x.new_zeros(len(x), module.hidden_size)
            for t in reversed(range(len(x))) if halves else range(len(x)):
                y[t] = h = torch.sigmoid(w @ x[t].logit() + r @ h.logit() + b + c)
            halves.append(torch.sigmoid(x.logit() @ skip.T + y.logit()))
            last.append(h)
        x = torch.cat(halves, -1)
    return x, torch.stack(last)


class Cases:
    def setUp(self):
        if self.device == "cuda" and not (has_gpu() and torch.cuda.is_available()):
            self.skipTest("there is no GPU")
        torch.manual_seed(0)

    def rand(self, *shape):
        return 0.1 + 0.8 * torch.rand(shape, device=self.device, dtype=torch.float64)

    def module(self, cell, *sizes, **options):
        return Recurrent(cell, *sizes, **options).to(self.device, torch.float64)

    def assert_rows_run_alone(self, module, steps, lengths):
        x, h0 = self.rand(steps, 3, 3), self.rand(4, 3, 2).requires_grad_()
        own = lengths or [steps] * 3
        for row, length in enumerate(own):
            x[length:, row] = torch.tensor([math.nan, math.inf, 0])
        x.requires_grad_()
        y, last = x.new_zeros(steps, 3, 4), torch.zeros_like(h0)
        for row, length in enumerate(own):
            y[:length, row], last[:, row] = step_by_step(module, x[:length, row], h0[:, row])

        results = module(x, h0, lengths), (y, last)
        cotangents = torch.randn_like(y), torch.randn_like(last)
        wanted = [x, h0, *module.parameters()]
        gradients = [torch.autograd.grad(each, wanted, cotangents) for each in results]
        torch.testing.assert_close(*results, rtol=1e-10, atol=1e-12)
        torch.testing.assert_close(*gradients, rtol=1e-10, atol=1e-12)

    def test_a_cell_need_not_be_finite_in_the_padding(self):
        module = self.module(probabilities, 3, 2, 2, bidirectional=True)
        self.assert_rows_run_alone(module, 6, [6, 0, 2])
        self.assert_rows_run_alone(module, 5, [1, 4, 5])
        self.assert_rows_run_alone(module, 5, None)

    def test_stock_cells_that_project_outside_their_loop_ignore_the_padding(self):
        lengths = [1, 3]
        for cell in "mamba", "mlstm":
            module, x = self.module(cell, 3, 4), self.rand(3, 2, 3)
            cotangent, results = self.rand(3, 2, 4), []
            for filler in 0.5, math.nan:
                x[1:, 0] = cotangent[1:, 0] = filler
                given = x.clone().requires_grad_()
                y, _ = module(given, lengths=lengths)
                results.append(
                    [y, *torch.autograd.grad(y, [given, *module.parameters()], cotangent)]
                )
            torch.testing.assert_close(*results, rtol=0, atol=0)


class CpuTest(Cases, unittest.TestCase):
    device = "cpu"

    def assert_first_length_does_not_matter(self, cell, *sizes, **options):
        x, results = self.rand(5, 2, 3), []
        for earlier in [], [x[:2]]:
            Function._known.clear()
            torch.manual_seed(1)
            module = self.module(cell, *sizes, **options)
            for each in earlier:
                module(each)
            torch.manual_seed(1)
            results.append(module(x))
        torch.testing.assert_close(*results, rtol=1e-12, atol=0)

    def test_masks_do_not_depend_on_the_plans_bound(self):
        self.assert_first_length_does_not_matter(dropping, 3, 3, 2, dropout=0.5)

    def test_a_cell_that_padding_could_change_runs_at_its_exact_length(self):
        for cell in NO_LENGTHS:
            with self.subTest(cell.__name__):
                self.assert_first_length_does_not_matter(cell, 3, 3)

    def test_such_a_cell_refuses_lengths(self):
        for cell, reason in NO_LENGTHS.items():
            with self.subTest(cell.__name__), self.assertRaisesRegex(lmc.Error, reason):
                self.module(cell, 3, 3)(self.rand(5, 2, 3), lengths=[5, 2])

    def test_a_cell_that_orders_steps_itself_refuses_to_run_in_reverse(self):
        for cell in own_loop, plus_the_step_before:
            with self.assertRaisesRegex(lmc.Error, "cannot run in reverse"):
                Recurrent(cell, 3, 3, bidirectional=True)

    def test_a_mean_over_steps_suits_both_directions(self):
        x = self.rand(5, 2, 3)
        y, _ = self.module(less_its_mean, 3, 3, bidirectional=True)(x)
        sums = torch.cat([x.cumsum(0), x.flip(0).cumsum(0).flip(0)], -1)
        torch.testing.assert_close(y, sums - x.mean(0).repeat(1, 2), rtol=1e-12, atol=1e-12)

    def test_a_stock_model_refuses_a_cell_that_would_ignore_its_resets(self):
        with self.assertRaisesRegex(lmc.Error, "cannot start anew.* a loop of its own"):
            lmc.new("ptb-small", cell=own_loop)


class GpuTest(Cases, unittest.TestCase):
    device = "cuda"
