"""What lmc.torch.scan promises about its arguments and results, and what it refuses."""

import collections
import contextlib
import functools
import inspect
import io
import random
import threading
import time
import types
import typing
import warnings
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

import lmc
from lmc.torch import scan
from lmc.torch._running import function, sized_call
from torch_case import TorchCase, loop, plans_compiled, with_gradients

State = collections.namedtuple("State", ["h", "count"])


class CpuTest(TorchCase):
    def test_trees_axes_and_directions(self):
        w = self.randn(4, 4)

        def step(carry, x):
            h = torch.tanh(x["a"] + carry["state"].h @ w) * x["b"][0]
            state = State(h, carry["state"].count + 1)
            return {"state": state, "fixed": carry["fixed"]}, [h, None, (x["a"], w[0])]

        h, counts = self.randn(3, 4), torch.zeros(3, dtype=torch.int64, device=self.device)
        init = {"state": State(h, counts), "fixed": h}
        for dim, reverse in (1, True), (-1, False):
            wide = self.randn(5, 3, 12).movedim(0, dim)
            a, _, b = wide.chunk(3, 2 if dim == 1 else 1)
            self.assert_as_loop(step, init, {"b": [b], "a": a}, [w], dim=dim, reverse=reverse)

    def test_inputs_of_any_strides_that_alias(self):
        x = self.randn(6, 6, 6)
        for xs in (
            (x, x.mT),
            (x[:, :, 1:2].expand(6, 6, 6), x.flip(0)),
            (x[::2, :, 1::2], x[:3, :, 3:]),
        ):
            self.assert_as_loop(lambda h, x: (h * x[0] + x[1], h), xs[0][0], xs, [x])

    def test_a_first_step_may_broadcast_or_convert_the_carry(self):
        def step(h, x):
            h = h.sum(0) + x
            return h, h

        xs = self.randn(4, 3, 2)
        for init in self.randn(1, 2), torch.tensor([1], device=self.device), xs[0].detach().float():
            inputs = [init, xs]
            results = [
                with_gradients(run(step, init, xs, reverse=True), inputs) for run in (scan, loop)
            ]
            self.assert_close(*results, 1e-6)

    def test_small_integers(self):
        def drawn(dtype, *shape):
            limits = torch.iinfo(dtype)
            found = torch.randint(limits.min, limits.max + 1, shape, device=self.device)
            found[..., :2] = torch.tensor([limits.min, limits.max])
            return found.to(dtype)

        dtypes = torch.uint8, torch.int8, torch.int16
        w, offset, large = self.randn(256), drawn(torch.int8, 4), torch.tensor(70000)

        def wrapping(x):
            sums = x + x, x * 3 - 100, -x, x.abs(), x + offset, x.sum(1), x.sum(1, dtype=x.dtype)
            scalars = x == -1, x < large, x // 70000, x.maximum(large), x.to(torch.int8)
            return sums, scalars, (x >> 2, x << 3, ~x, x & x[0], x.all(1), x.any(0), *x.max(1))

        def step(carry, x):
            (h, count), (done, (frame, _, sample)) = carry, x
            h = (h * (1 - done[:, None]) + frame.double() / 255 + sample.double() / 32768).tanh()
            masked = torch.where(done[:, None], 2, h)
            ys = w[frame.long()], masked, frame.t()[1:], (h * 99).to(torch.int8)
            return (h, count + frame), (ys, [wrapping(each) for each in x[1]])

        init = self.randn(3, 4), drawn(torch.uint8, 3, 4)
        xs = drawn(torch.uint8, 5, 3) % 2, [drawn(dtype, 5, 3, 4) for dtype in dtypes]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "where received a uint8")
            self.assert_as_loop(step, init, xs, [w])
        with self.assertRaisesRegex(lmc.Error, "depends on values"):  # It is a mask, not indices.
            scan(lambda h, done: (h, h[done]), init[0], xs[0])

    def test_lengths_and_resets(self):
        w, h0, fresh, xs = self.randn(4, 4), self.randn(3, 4), self.randn(4), self.randn(5, 3, 4)
        lengths = [5, 0, 3]
        resets = torch.tensor(
            [[1, 0, 0], [0, 0, 1], [1, 1, 0], [0, 0, 1], [0, 0, 0]], device=self.device
        )

        def step(h, x):
            h = (h @ w).square().add(1).log() / x
            return h, h * 2

        def by_rows(reset_to):
            lasts, ys = [], torch.zeros_like(xs)
            for row, length in enumerate(lengths):
                h = h0[row]
                for t in range(length):
                    h, ys[t, row] = step(reset_to if resets[t, row] else h, xs[t, row])
                lasts.append(h)
            return torch.stack(lasts), ys

        is_live = torch.arange(5)[:, None] < torch.tensor(lengths)
        padded = xs.masked_fill(~is_live.to(self.device)[..., None], torch.nan)
        for given in None, fresh:
            found = scan(step, h0, padded, lengths=lengths, resets=resets, reset_to=given)
            expected = by_rows(0 * fresh if given is None else fresh)
            self.assert_close(*(with_gradients(each, [w, h0, fresh]) for each in (found, expected)))

    def test_changing_shapes_share_plans(self):
        plans, cell = plans_compiled(self), nn.GRUCell(5, 8).to(self.device, torch.float64)

        def step(h, x):
            h = cell(x, h)
            return h, h.view(len(h), 2, -1).sum(1)

        for steps, batch in (5, 20), (3, 32), (9, 7), (1, 12), (40, 2), (2, 1):
            xs = self.randn(steps, batch, 5)
            self.assert_as_loop(step, self.randn(batch, 8), xs, [*cell.parameters()])
        self.assertLessEqual(len(plans), 3)

    def test_a_large_result_takes_no_cotangent_until_it_is_used(self):
        plans, xs = plans_compiled(self), self.randn(3, 70_001)

        def gradient(run, uses_all):
            last, ys = run(lambda h, x: (torch.tanh(h + x),) * 2, torch.zeros_like(xs[0]), xs)
            return with_gradients([last, ys][: 1 + uses_all], [xs])[-1:]

        for uses_all, allocates in (False, False), (False, False), (True, False), (False, True):
            with mock.patch.object(sized_call, "zero_bytes", wraps=sized_call.zero_bytes) as zeros:
                self.assert_close(gradient(scan, uses_all), gradient(loop, uses_all))
            self.assertEqual(zeros.called, allocates)
        self.assertEqual(len(plans), 2)

    def test_what_no_gradient_reaches_has_none(self):
        h, xs, head, gate = self.randn(3, 4), self.randn(3, 3, 4), self.randn(4), self.randn(4)
        late = self.randn(3, 4)

        def step(carry, x):
            h, late = carry
            h = torch.tanh(h + x) * (gate > 0)
            return (h, h), (h * head, h.detach() + gate.new_ones(4), late * 2)

        def facts(run):
            (last, _), ys = run(step, (h, late), xs)
            inputs = h, late, xs, head, gate
            gradients = [
                torch.autograd.grad(y.sum(), inputs, retain_graph=True, allow_unused=True)
                for y in (last, ys[0], ys[2])
            ]
            return [[each is None for each in row] for row in gradients], ys[1].requires_grad

        self.assertEqual(facts(scan), facts(loop))

        def of_operators(step, init, xs):
            with FlopCounterMode(display=False):  # Any mode makes a scan use its operators.
                return scan(step, init, xs)

        self.assertEqual(facts(of_operators)[0], facts(loop)[0])

    def test_a_gradient_follows_what_is_detached_or_viewed_in_place(self):
        def step(h, x):
            target, square = (h * x).detach_(), h[:, :, None] * x[:, None]
            torch.einsum("bii->bi", square).add_(x)
            base = h.sin()
            straight = base.detach()
            straight += x.sigmoid()
            early = straight * 2
            with torch.no_grad():
                base *= 3
            return (h - target).tanh(), (square, early, straight + 1, base + 1)

        self.assert_as_loop(step, self.randn(3, 4), self.randn(3, 3, 4))

    def test_a_write_through_data_is_the_loops_or_refused(self):
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.x = x
                return x * x

            @staticmethod
            def backward(ctx, gradient):
                return 2 * ctx.x * gradient

        def binarised(h, x):
            y, gate = h @ weight + x, h.sigmoid().clone()
            y.data.copy_(y.data.sign() * y.data.abs().mean())
            gate.data[:, :2].round_()
            return (y * gate).tanh(), y

        def spoiling(use):
            def step(h, x):
                y = h + x
                z = use(y)
                y.data[0].zero_()
                return z, y

            return step

        weight, h, xs = self.randn(4, 4), self.randn(3, 4), self.randn(3, 3, 4)
        for step in binarised, spoiling(torch.tanh), spoiling(lambda y: y * h.detach()):
            self.assert_as_loop(step, h, xs, [weight])
        uses = [
            *(torch.sin, torch.relu_, Square.apply),
            lambda y: y.view(3, 4) @ weight,
            lambda y: y * F.nll_loss(y, y.argmax(1), weight[0].detach()),
        ]
        for use in uses:
            with self.subTest(use), self.assertRaisesRegex(lmc.Error, "zero_ .* has saved"):
                scan(spoiling(use), h, xs)

    def test_types_of_16_bits_follow_the_loop(self):
        w, xs = self.randn(4, 4).float(), torch.full((2, 3), 0.1, device=self.device).half()
        with torch.autocast(self.device, torch.bfloat16):
            found, expected = (
                run(lambda h, x: (h @ w, (h, x == 0.1, x < 0.1)), w, xs)[1] for run in (scan, loop)
            )
        self.assertEqual(found[0].dtype, expected[0].dtype)
        self.assert_close([found[0][0], *found[1:]], [w, *expected[1:]])

    def test_a_flat_state_may_have_heads(self):
        weights = self.randn(3, 40, 80)

        def by_heads(h):
            return (h.view(-1, 3, 1, 40) @ weights / 6).view(-1, 3, 2, 40)

        for gates in (
            lambda h, x: (by_heads(h).transpose(1, 2).flatten(1) + x).chunk(2, 1),
            lambda h, x: (by_heads(h).transpose(1, 2).flatten(2) + x.view(-1, 2, 120)).unbind(1),
            lambda h, x: [y.flatten(1) for y in (by_heads(h) + x.view(-1, 3, 2, 40)).unbind(2)],
        ):

            def step(h, x, gates=gates):
                keep, new = gates(h, x)
                return h.lerp(new.tanh(), keep.sigmoid()), h

            with lmc.torch.explain() as lines:
                self.assert_as_loop(step, self.randn(5, 120), self.randn(20, 5, 240), [weights])
            if self.device == "cuda":
                self.assertNotIn("stepwise", str(lines))

    def test_a_step_may_compute_with_the_batch(self):
        for batch in 4, 6:
            h, xs = self.randn(batch, 2), self.randn(50, batch, 2)
            self.assert_as_loop(lambda h, x: (torch.cat([h, x])[-len(h) :] * h[-9:], h), h, xs[:2])
            _, ys = scan(
                lambda h, x: (h, torch.randint(1, len(h), h.shape, device=h.device)), h, xs
            )
            self.assertEqual(ys.unique().tolist(), [*range(1, batch)])

    def test_what_it_cannot_take_is_an_error_with_the_line(self):
        total, seen, draws = torch.zeros(3, 4, device=self.device), [], np.random.default_rng(0)
        tokens = iter(range(9))
        norm = nn.BatchNorm1d(4).to(self.device)
        hooked, sparse, kept = nn.Identity(), total.to_sparse(), {}
        lazy, recurrent = nn.LazyLinear(4), lmc.torch.Recurrent("gru", 4, 4).to(self.device)
        local = threading.local()
        local.gain = 2
        hooked.register_full_backward_hook(lambda *_: None)
        named = {
            "fft_rfft": lambda h, x: (h, torch.fft.rfft(x).abs()),
            "special_zeta .*no operator": lambda h, x: (h, torch.special.zeta(x, x)),
            "tensor .*reads a tensor's value": lambda h, x: (h, torch.tensor([1, x[0, 0]])),
            "bool .*reads a tensor's value": lambda h, x: (h if x.sum() > 0 else x, x),
            "item .*reads a tensor's value": lambda h, x: (h * x[0, 0].item(), x),
            "add_ .*a tensor from outside": lambda h, x: (h, total.add_(x)),
            "mul_ .*its carry in place": lambda h, x: (h.mul_(2), x),
            "detach_ .*its carry in place": lambda h, x: (h.detach_(), x),
            "setitem .*its input in place": lambda h, x: (h, x.__setitem__(0, 1)),
            "add .*resize `out`": lambda h, x: (h, torch.add(h, x, out=x.new_empty(0))),
            "view .*as another type": lambda h, x: (h, x.view(torch.int32)),
            "getitem": lambda h, x: (h, x[x > 0]),
            "grad .*autograd": lambda h, x: (h, torch.autograd.grad(h.sum(), h)[0]),
            "cond .*holds a function": lambda h, x: (h, torch.cond(x.sum() > 0, abs, abs, [x])),
            "manual_seed .*new numbers": lambda h, x: (h, x * bool(torch.manual_seed(0))),
            "linalg_inv .*at most 32": lambda h, x: (h, torch.linalg.inv(x[0, 0].expand(40, 40))),
        }
        others = {
            "changes something outside": [
                lambda h, x: (h, seen.append(x)),
                lambda h, x: (h if random.random() < 2 else x, x),
                lambda h, x: (h if draws.random() < 2 else x, x),
                lambda h, x: (h if next(tokens) < 99 else x, x),
            ],
            "does not compute the same": [lambda h, x: (h * time.perf_counter(), x)],
            "from outside the step in place": [lambda h, x: (norm(h), x)],
            "kept in a Python object": [lambda h, x: (h * kept.setdefault("mask", x > 0), x)] * 2,
            "threading.local": [lambda h, x: (h * getattr(local, "gain", 1), x)],
            "lazy module": [lambda h, x: (lazy(h), x)],
            "vmap": [lambda h, x: (h, torch.vmap(torch.dot)(h, x))],
            "a scan itself": [lambda h, x: (h, recurrent(x[None])[0])],
            "a backward hook": [lambda h, x: (hooked(h), x)],
            "no sparse tensors": [lambda h, x: (h, sparse @ x.t())],
            "changes its carry from": [lambda h, x: (torch.cat([h, x]), x)],
            "must return a pair": [lambda h, x: h],
            "same structure": [lambda h, x: ((h, h), x)],
            "cannot call lmc.torch.scan": [lambda h, x: scan(lambda a, b: (a, b), h, x)],
        }
        for pattern, step in named.items():
            name, _, reason = pattern.partition(" ")
            others[f"{name} at test_scan.py:{inspect.getsourcelines(step)[1]}:{reason}"] = [step]
        for pattern, steps in others.items():
            for step in steps:
                with self.subTest(pattern), self.assertRaisesRegex((lmc.Error, TypeError), pattern):
                    scan(step, torch.ones_like(total), torch.ones(2, 3, 4, device=self.device))
        self.assertFalse(total.any() or norm.num_batches_tracked or seen or kept)

    def test_a_refused_step_leaves_no_stand_in_behind(self):
        class Neuron(nn.Module):
            def __init__(self):
                super().__init__()
                self.is_new, self.log = True, types.SimpleNamespace(inputs=[])
                self.register_buffer("voltage", torch.ones(4))

            @functools.cached_property
            def gain(self):
                return torch.ones(4)

            def forward(self, h, x):
                if self.is_new:
                    self.masks, self.is_new = {"all": ones(4)}, False
                self.voltage = self.voltage * self.gain + x
                self.log.inputs.append(x)
                return h + self.voltage * self.masks["all"], h

        ones, neuron, h = functools.cache(torch.ones), Neuron(), torch.zeros(4)
        with self.assertRaisesRegex(lmc.Error, "kept in a Python object"):
            scan(neuron, h, torch.ones(3, 4))
        self.assertEqual(loop(neuron, h, torch.ones(3, 4))[0].tolist(), [2 + 3 + 4] * 4)
        self.assertEqual(len(neuron.log.inputs), 3)

    def test_a_step_may_name_objects_that_hide_their_dicts(self):
        class Doubler:
            __dict__ = property()

            def twice(self, x):
                return 2 * x

        T = typing.TypeVar("T")

        def step(h, x):
            return typing.cast(T, Doubler().twice(h) + x), h

        self.assert_as_loop(step, self.randn(3), self.randn(2, 3))

    def test_a_step_may_call_converted_layers_and_name_its_ranges(self):
        layer = nn.GRU(4, 4).to(self.device, torch.float64)

        def step(h, x):
            with torch.profiler.record_function("decode"), torch.random.fork_rng():
                return layer(x[None], h)[::-1]

        h, xs = self.randn(1, 3, 4), self.randn(2, 3, 4)
        expected = with_gradients(loop(step, h, xs), [h, xs, *layer.parameters()])
        lmc.torch.convert(layer)
        self.assert_close(with_gradients(scan(step, h, xs), [h, xs, *layer.parameters()]), expected)

    def test_an_index_out_of_range_is_an_error_with_the_line(self):
        h, table = self.randn(3, 4), self.randn(4, 4)
        steps = [
            ("embedding", lambda h, x: (h + F.embedding(x, table), h)),
            ("one_hot", lambda h, x: (h + F.one_hot(x, 4), h)),
            ("one_hot", lambda h, x: (h + F.one_hot(F.one_hot(x, 5).argmax(1), 4), h)),
        ]
        good = torch.tensor([[0, 3, 1], [2, 2, 0]], device=self.device)
        for name, step in steps:
            place = f"{name} at test_scan.py:{inspect.getsourcelines(step)[1]}"
            with self.subTest(place):
                self.assert_as_loop(step, h, good)
                with self.assertRaisesRegex(lmc.Error, f"id 4 is out of range: {place} .* 0 to 3"):
                    scan(step, h, good + 1)
                    sized_call.synchronize()

    def test_adding_zero_clears_the_sign_of_a_zero(self):
        h, xs = -torch.zeros_like(self.randn(3, 4)), -torch.zeros_like(self.randn(2, 3, 4))
        for number, step in enumerate(
            [
                lambda h, x: (h, torch.atan2(x + 0.0, h - 1)),
                lambda h, x: (h, (h + 1).copysign(2 * (x - -0.0).tanh())),
                lambda h, x: (x + torch.zeros_like(x), h.reciprocal().sign()),
                lambda h, x: (h, sum([x]).rsqrt().sign()),
                lambda h, x: (h, (x + 0).pow(h - 3).sign()),
                lambda h, x: (h, x[None].sum(0).signbit()),
                lambda h, x: (h, torch.full_like(x, -0.0).sum().signbit()),
                lambda h, x: (h, x.new_full([0], -1.0).sum().signbit()),
            ]
        ):
            with self.subTest(number):
                self.assert_close(scan(step, h, xs), loop(step, h, xs))
        ys = scan(lambda h, x: (h, (x + 0).log()), h, xs.requires_grad_())[1]
        self.assertTrue(torch.autograd.grad(ys.sum(), xs)[0].isposinf().all())

    def test_an_index_is_negative_only_where_pytorch_allows_it(self):
        h, good = self.randn(2, 4), torch.tensor([[0, 3], [2, 1]], device=self.device)
        steps = [
            lambda h, x: (h.index_add(1, x, h[:, :2], alpha=2), h),
            lambda h, x: (h.clone().index_copy_(-1, x, h[:, :2]), h),
            lambda h, x: (F.max_unpool1d(h[:, :2], x.expand(2, 2), 2), h),
        ]
        for number, step in enumerate(steps):
            self.assert_as_loop(step, h, good)
            for bad in -1, 4:
                with self.subTest(number), self.assertRaisesRegex(lmc.Error, f"id {bad} is out"):
                    scan(step, h, good.masked_fill(good == 0, bad))
                    sized_call.synchronize()
        self.assert_as_loop(lambda h, x: (h.index_fill(1, x, 2), h[:, x]), h, good - 4)
        self.assert_as_loop(lambda h, x: (h.T.index_fill(0, x, 2).T.view(2, 4), h), h, good - 4)

    def test_bad_arguments(self):
        h, xs = self.randn(3, 4), self.randn(2, 3, 4)
        for pattern, arguments, options in (
            ("init must be tensors.* not int", ((h, 0), xs), {}),
            ("xs must hold a tensor", (h, ()), {}),
            (r"one number of steps .*\[2, 3\]", (h, (xs, h)), {}),
            (r"above 0, not \[0\]", (h, xs[:0]), {}),
            ("no dim 3", (h, xs), {"dim": 3}),
            (r"lengths \[3\]", (h, xs), {"lengths": [1]}),
            (r"resets \[2, 3\]", (h, xs), {"resets": h}),
            ("reset_to needs resets", (h, xs), {"reset_to": h}),
            ("precision f32 does not suit", (h, xs), {"precision": "f32"}),
        ):
            with self.assertRaisesRegex((ValueError, TypeError), pattern):
                scan(lambda h, x: (h + x, h), *arguments, **options)

    def test_explain_lists_each_scan(self):
        h, xs, w = self.randn(3, 4), self.randn(20, 3, 4), self.randn(4, 4)
        with lmc.torch.explain() as lines:
            scan(lambda h, x: ((h - h.mean(0)) @ w * x, h), h, xs)
        cause = (
            "mean at test_scan.py:\\d+ mixes" if self.device == "cuda" else "computes few values"
        )
        self.assertRegex(str(lines), f"stepwise, since .*{cause}")
        self.assertEqual(len(lines), 2, "forward and backward")

    def test_a_long_compile_says_so(self):
        with (
            mock.patch.object(function, "SECONDS_BEFORE_NOTE", 0),
            contextlib.redirect_stderr(io.StringIO()) as log,
        ):
            scan(lambda h, x: (h.cos() + x, h), self.randn(7), self.randn(2, 7))
        self.assertIn("lmc: compiling", log.getvalue())


class GpuTest(CpuTest):
    device = "cuda"
