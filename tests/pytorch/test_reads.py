"""What a step reads from outside itself is never stale, and is seldom traced or compiled again."""

import collections
import dataclasses
import functools
import time
import types
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from lmc.torch._tracing import step as tracing
from torch_case import TorchCase, plans_compiled

SETTINGS = {"gain": 1.0}
OFFSET = 0.0


def offset():
    return OFFSET


@dataclasses.dataclass
class Config:
    rounds: int = 1


class Cell(nn.Module):
    leak = 0.5

    def __init__(self):
        super().__init__()
        self.config, self.act = Config(), torch.tanh
        self.net = nn.Sequential(nn.Linear(4, 4), nn.LeakyReLU())
        self.table = np.ones(2)

    @property
    def gain(self):
        return SETTINGS["gain"] * float(self.table[1])

    def forward(self, h, x):
        for _ in range(self.config.rounds):
            h = self.act(self.net(h) * self.gain + x * self.leak + offset())
        return (h if self.training else -h), h


class CpuTest(TorchCase):
    def test_nothing_that_a_step_reads_is_stale(self):
        cell = Cell().to(self.device, torch.float64)
        h, xs = self.randn(3, 4), self.randn(3, 3, 4)
        changes = [
            lambda: None,
            lambda: cell.net[0].weight.data.mul_(2),
            lambda: setattr(cell.net[0], "weight", nn.Parameter(self.randn(4, 4))),
            lambda: SETTINGS.update(gain=0.5),
            lambda: cell.table.fill(3),
            lambda: globals().update(OFFSET=0.25),
            lambda: setattr(Cell, "leak", 2.0),
            lambda: setattr(cell, "leak", 3.0),
            lambda: setattr(cell.net[1], "negative_slope", 0.3),
            lambda: setattr(cell.config, "rounds", 2),
            lambda: setattr(cell, "act", torch.sigmoid),
            lambda: cell.net.register_forward_hook(lambda module, x, y: y * OFFSET),
            cell.eval,
        ]
        for number, change in enumerate(changes):
            change()
            with self.subTest(number):
                self.assert_as_loop(cell, h, xs, [*cell.parameters()])

    def test_nor_is_the_sign_of_a_zero(self):
        h, xs, zero = self.randn(3, 4), self.randn(2, 3, 4), [0.0]

        def step(h, x):
            return h.copysign(zero[0]) + x, (x / zero[0]).detach().sign()

        class Gain(float):
            pass

        for zero[0] in 0.0, -0.0, 0.0, 1.0, -0.0, 0.0, Gain(0.0), Gain(-0.0):
            self.assert_as_loop(step, h, xs)
        self.assert_as_loop(lambda h, x: (h.copysign(0.0), x.copysign(-0.0)), h, xs)

    def test_nor_is_what_a_library_reads_for_it(self):
        h, xs = self.randn(3, 4), self.randn(2, 3, 4)
        options, optimizer = collections.UserDict(gain=1.0), torch.optim.SGD([h], lr=1.0)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

        def step(h, x):
            return h * (options["gain"] * schedule.get_last_lr()[0]), x

        for change in optimizer.step, schedule.step, lambda: options.update(gain=3.0):
            change()
            self.assert_as_loop(step, h, xs)

    def test_nor_is_what_it_looks_up_by_a_string(self):
        h, xs, cell = self.randn(3, 4), self.randn(2, 3, 4), nn.Module()
        cell.act, cell.mode, names = nn.Tanh(), 0, ["boost", "act"]

        def matching(h, x):
            match cell:
                case nn.Module(mode=1):
                    return h, x
            return x, h

        for step, change in (
            (lambda h, x: (h * (1 + hasattr(cell, names[0])), x), {"boost": None}),
            (lambda h, x: (cell.get_submodule(names[1])(h), x), {"act": nn.Sigmoid()}),
            (matching, {"mode": 1}),
        ):
            self.assert_as_loop(step, h, xs)
            setattr(cell, *change.popitem())
            self.assert_as_loop(step, h, xs)

    def test_nor_is_what_it_reaches_in_other_ways(self):
        h, xs = self.randn(3, 4), self.randn(2, 3, 4)
        block, options = nn.Module(), types.SimpleNamespace(gain=1.0)
        block.act = nn.LeakyReLU()
        loss = nn.TripletMarginWithDistanceLoss(
            distance_function=lambda a, b: (a * b).sum(1) * options.gain
        )
        twins = [{"GAIN": 1.0}, {"GAIN": 1.0}]
        for scope in twins:
            exec("step = lambda h, x: (h * GAIN, x)", scope)
        steps = [
            lambda h, x: (sum(each(h) for each in block._modules.values()), x),
            lambda h, x: (h, loss(h, x, -x)),
            *(scope["step"] for scope in twins),
        ]
        for gain in 1.0, 0.5:
            block.act.negative_slope = options.gain = twins[1]["GAIN"] = gain
            for step in steps:
                self.assert_as_loop(step, h, xs)

    def test_nor_is_a_hook_on_all_modules(self):
        h, xs, act = self.randn(3, 4), self.randn(2, 3, 4), nn.Tanh()

        def check():
            self.assert_as_loop(lambda h, x: (act(h + x), h), h, xs)

        check()
        with nn.modules.module.register_module_forward_hook(lambda module, x, y: y * 2):
            check()
        check()

    def test_nor_is_the_grad_mode(self):
        def step(h, x):
            return h + x if torch.is_grad_enabled() else h - x, h

        for mode in False, True, False:
            with torch.set_grad_enabled(mode):
                self.assert_as_loop(step, self.randn(3, 4), self.randn(2, 3, 4))

    def test_fresh_closures_are_not_traced_again(self):
        def run(w, options):
            step = functools.partial(lambda v, h, x: ((h @ w + x * v).tanh(), options.b), w[0])
            self.assert_as_loop(step, self.randn(3, 4), self.randn(2, 3, 4), [w, options.b])

        run(self.randn(4, 4), types.SimpleNamespace(b=self.randn(2)))
        with mock.patch.object(tracing, "_trace", side_effect=AssertionError):
            run(self.randn(4, 4), types.SimpleNamespace(b=self.randn(2), unread=time.time()))

    def test_an_annealed_number_compiles_once_more(self):
        plans, h, xs = plans_compiled(self), self.randn(3, 4), self.randn(2, 3, 4)
        for epoch in range(1, 7):
            heat = 0.9**epoch

            def step(h, x, heat=heat, epoch=epoch):
                return F.softplus(h / heat + x / epoch).clamp(max=1 + heat), h.lerp(x, 1 - heat)

            self.assert_as_loop(step, h, xs)
        self.assertEqual(len(plans), 2)


class GpuTest(CpuTest):
    device = "cuda"
