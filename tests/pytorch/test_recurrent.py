"""lmc.torch against the same equations in PyTorch."""

import copy
import io
import unittest

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import lmc
from harness import ROOT, ToolCase, has_gpu
from lmc.torch import Recurrent
from torch_case import plans_compiled


def lstm(layer):
    gates = layer.gates(4)

    def step(h, c, x):
        i, f, g, o = lmc.split(gates(x, h), 4)
        c = lmc.sigmoid(f) * c + lmc.sigmoid(i) * lmc.tanh(g)
        return lmc.sigmoid(o) * lmc.tanh(c), c

    return layer.run([layer.state("h"), layer.state("c")], step)


def masked_sum(layer):
    """Its output is linear in w, with a random mask at each step."""
    w = layer.parameter("w", [layer.hidden], lmc.filled_with(1))

    def step(h, x):
        term = x * w
        return h + (lmc.dropout(layer.entry, term, 0.5) if layer.is_training else term)

    return layer.run([layer.state("h")], step)


def with_idle_state(layer):
    idle = layer.state("idle")
    return layer.run([layer.state("h")], lambda h, x: h + x * idle)


def as_wide_as_its_input(layer):
    return layer.run([layer.state("h", layer.input_width)], lambda h, x: h + x)


def looking_up(layer):
    table = layer.parameter("table", [4, layer.hidden])

    def step(h, x):
        return h + lmc.gather(table, lmc.cast(lmc.sum(x, [1]), "i32"))

    return layer.run([layer.state("h")], step)


def with_second_input(layer):
    keep = layer.entry.input("keep", [layer.input.shape[1], 1])
    return layer.run([layer.state("h")], lambda h, x: keep * h + x)


def updating_its_weight(layer):
    w = layer.parameter("w", [layer.hidden])
    layer.entry.update(w, 0.5 * w)
    return layer.run([layer.state("h")], lambda h, x: w * h + x)


def flat(result):
    y, state = result
    return [y, *state] if isinstance(state, tuple) else [y, state]


class Cases:
    """For each device. In f64 a result must equal PyTorch's to rounding."""

    def setUp(self):
        if self.device == "cuda" and not (has_gpu() and torch.cuda.is_available()):
            self.skipTest("there is no GPU")
        super().setUp()
        torch.manual_seed(0)

    def randn(self, *shape):
        return torch.randn(shape, device=self.device, dtype=torch.float64, requires_grad=True)

    def twins(self, cell, kind, *sizes, **options):
        theirs = kind(*sizes, **options).to(self.device, torch.float64)
        ours = Recurrent(cell, *sizes, **options).to(self.device, torch.float64)
        ours.load_state_dict(theirs.state_dict())
        return ours, theirs

    def assert_same(self, ours, theirs, inputs, run, run_theirs=None):
        results = flat(run(ours)), flat((run_theirs or run)(theirs))
        cotangents = [torch.randn_like(result) for result in results[1]]
        gradients = [
            torch.autograd.grad(outputs, [*inputs, *module.parameters()], cotangents)
            for outputs, module in zip(results, [ours, theirs], strict=True)
        ]
        torch.testing.assert_close(*results, rtol=1e-10, atol=1e-12)
        torch.testing.assert_close(*gradients, rtol=1e-10, atol=1e-12)

    def test_changing_batch_sizes_and_lengths(self):
        ours, theirs = self.twins(lstm, nn.LSTM, 3, 5, 2)
        plans = plans_compiled(self)
        for steps, batch in (5, 2), (8, 3), (7, 3), (5, 2):
            x, h, c = self.randn(steps, batch, 3), self.randn(2, batch, 5), self.randn(2, batch, 5)
            self.assert_same(ours, theirs, [x, h, c], lambda m, x=x, hx=(h, c): m(x, hx=hx))
        self.assertLessEqual(len(plans), 2, "all but the first shape share a plan")

    def test_a_stock_cell_in_both_directions_with_lengths(self):
        ours, theirs = self.twins("gru", nn.GRU, 3, 4, batch_first=True, bidirectional=True)
        x, lengths = self.randn(3, 6, 3), torch.tensor([6, 1, 4])

        def packed(module):
            y, h = module(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
            return pad_packed_sequence(y, batch_first=True)[0], h

        self.assert_same(ours, theirs, [x], lambda m: m(x, None, lengths.tolist()), packed)

    def test_heads_do_not_see_each_other(self):
        module = Recurrent("slstm", 3, 8, heads=2).to(self.device, torch.float64)
        h, zeros = self.randn(1, 2, 8), torch.zeros(1, 2, 8, device=self.device).double()
        y, _ = module(self.randn(4, 2, 3), (h, zeros, zeros, zeros))
        (gradient,) = torch.autograd.grad(y[..., :4].sum(), h)
        self.assertTrue(gradient[..., :4].all() and not gradient[..., 4:].any())

    def test_several_calls_wait_for_one_backward_pass_while_weights_change(self):
        ours, theirs = self.twins(lstm, nn.LSTM, 3, 5, 2)
        x = self.randn(10, 2, 3)

        def in_halves(module):
            first, state = module(x[:5])
            second, state = module(x[5:], state)
            return torch.cat([first, second]), state

        self.assert_same(ours, theirs, [x], in_halves)
        for module in ours, theirs:
            module.weight_hh_l0.data.mul_(2)  # in place
            module.weight_ih_l1.data = module.weight_ih_l1.data + 1  # at a new address
        self.assert_same(ours, theirs, [x], in_halves)

    def test_results_and_gradients_outlive_later_calls_and_change_in_place(self):
        ours, theirs = self.twins(lstm, nn.LSTM, 3, 5, 2)
        batches = self.randn(3, 4, 2, 3)
        states = []
        for module in ours, theirs:
            module.bias_hh_l0.requires_grad_(False)
            states.append([])
            for x in batches:
                y, (h, c) = module(x)
                states[-1].append(h)
                if module is theirs:  # whose backward pass reads its outputs
                    y, c = y.clone(), c.clone()
                (y.mul_(2).sum() + c.mul_(3).sum()).backward()
                module.weight_ih_l0.grad.mul_(0.5)
        torch.testing.assert_close(*states, rtol=1e-10, atol=1e-12)
        gradients = ([p.grad for p in module.parameters()] for module in (ours, theirs))
        torch.testing.assert_close(*gradients, rtol=1e-10, atol=1e-12)

    def test_results_have_the_type_of_the_parameters(self):
        ours, theirs = self.twins(lstm, nn.LSTM, 3, 5)
        x = self.randn(4, 2, 3)
        for dtype in torch.float16, torch.bfloat16:
            module = copy.deepcopy(ours).to(dtype)
            y = module(x.to(dtype))[0]
            y.sum().backward()
            self.assertEqual([y.dtype, module.weight_hh_l0.grad.dtype], [dtype] * 2)
            bound = 4 * torch.finfo(dtype).eps
            torch.testing.assert_close(y.double(), theirs(x)[0], rtol=0, atol=bound)
        with torch.autocast(self.device, torch.bfloat16):
            self.assertEqual(ours.float()(x.bfloat16())[0].dtype, torch.float32)

    def test_a_state_that_no_loop_carries_stays_as_it_was(self):
        module = Recurrent(with_idle_state, 3, 3).to(self.device, torch.float64)
        x, idle, h = self.randn(4, 2, 3), self.randn(1, 2, 3), self.randn(1, 2, 3)
        _, state = module(x, (idle, h))
        torch.testing.assert_close(state, (idle, h + x.sum(0) * idle), rtol=1e-10, atol=1e-12)

    def test_backward_sees_the_masks_of_its_forward_call(self):
        module = Recurrent(masked_sum, 64, 64).to(self.device)
        x = torch.ones(4, 2, 64, device=self.device)
        torch.manual_seed(1)
        first, second = module(x)[1], module(x)[1]
        self.assertFalse(torch.equal(first, second))
        first.sum().backward()
        torch.testing.assert_close(module.w_l0.grad, first.sum([0, 1]))
        torch.manual_seed(1)
        self.assertTrue(torch.equal(module(x)[1], first))
        with torch.inference_mode():
            self.assertTrue((module.eval()(x)[1] == 4).all())
        self.assertTrue((module(x)[1] == 4).all())

    def test_differentiating_a_gradient_raises(self):
        ours, theirs = self.twins(lstm, nn.LSTM, 3, 5, 2)
        x, head = self.randn(5, 2, 3), self.randn(5)
        expected = torch.autograd.grad(theirs(x)[0].sum(), x)[0]
        for scale in 1, head:  # The first gives a cotangent that needs no gradient.
            score = (ours(x)[0] * scale).sum()
            (gradient,) = torch.autograd.grad(score, x, create_graph=True)
            if scale is not head:
                torch.testing.assert_close(gradient, expected, rtol=1e-10, atol=1e-12)
            penalised = score + gradient.pow(2).sum()
            for wanted in [x, ours.weight_hh_l1] if scale is not head else [head]:
                with self.assertRaisesRegex(lmc.Error, "no second derivatives"):
                    torch.autograd.grad(penalised, wanted, retain_graph=True)

    def test_a_fault_surfaces_by_the_next_call_and_only_once(self):
        module = Recurrent(looking_up, 1, 3).to(self.device)
        good = torch.ones(2, 2, 1, device=self.device)
        expected = module(good)[0]
        for next_call in lambda y: module(good), lambda y: y.sum().backward():
            with self.assertRaisesRegex(lmc.Error, "id 7 .* out of range"):
                if self.device == "cuda":
                    torch.cuda._sleep(100_000_000)  # so that the fault is still to come
                next_call(module(7 * good)[0])
            self.assertTrue(torch.equal(module(good)[0], expected))


class CpuTest(Cases, ToolCase):
    device = "cpu"

    def test_copies_are_whole_and_independent(self):
        ours, _ = self.twins(lstm, nn.LSTM, 3, 5, 2)
        x = self.randn(5, 2, 3)
        expected = ours(x)
        file = io.BytesIO()
        torch.save(ours, file)
        file.seek(0)
        copies = copy.deepcopy(ours), torch.load(file, weights_only=False)
        ours.reset_parameters()
        for module in copies:
            torch.testing.assert_close(module(x), expected, rtol=0, atol=0)

    def test_a_pass_copies_no_tensor(self):
        module, x = (
            Recurrent(lstm, 4, 4, 3, batch_first=True),
            torch.zeros(4, 2, 4, requires_grad=True),
        )
        state, cotangent = (torch.zeros(3, 4, 4), torch.zeros(3, 4, 4)), torch.zeros(2, 4, 4)

        def one_pass():
            y = module(x, state)[0].transpose(0, 1)
            torch.autograd.grad(y, [x, *module.parameters()], cotangent)

        one_pass()
        with torch.autograd.profiler.profile() as profile:
            one_pass()
        names = {event.name for event in profile.function_events}
        self.assertIn("DirectBackward", names)
        self.assertFalse(names & {"aten::copy_", "aten::cat"})

    def test_a_module_that_the_release_pickled_still_runs(self):
        module, x, y = torch.load(ROOT / "tests/fixtures/torch1/recurrent.pt", weights_only=False)
        torch.testing.assert_close(module(x)[0], y)

    def test_mistakes(self):
        module, x = Recurrent(lstm, 3, 5), torch.zeros(4, 2, 3)
        for pattern, call in {
            r"\[steps, batch, 3\].* not \[4, 2, 2\]": lambda: module(x[..., :2]),
            r"some elements, not \[0, 2, 3\]": lambda: module(x[:0]),
            "weight_ih_l0 is torch.float32": lambda: module(x.double()),
            r"\['h', 'c'\] as \[\[1, 2, 5\], \[1, 2, 5\]\]": lambda: module(x, x),
            r"lengths \[2\] of integers": lambda: module(x, lengths=torch.ones(2)),
            "pad it": lambda: module(pack_padded_sequence(x, [4, 4])),
            "unknown cell 'lstn'.*lstm": lambda: Recurrent("lstn", 3, 5),
            "same parameters": lambda: Recurrent(
                lambda layer: (masked_sum if layer.is_training else lstm)(layer), 3, 3
            ),
            "same parameters and": lambda: Recurrent(  # with the same state
                lambda layer: (masked_sum if layer.is_training else as_wide_as_its_input)(layer),
                3,
                3,
            ),
            r"one shape in all layers, but rnn.state.h_l1 is \[6\]": lambda: Recurrent(
                as_wide_as_its_input, 3, 5, 2, bidirectional=True
            ),
            "same parameters and states": lambda: Recurrent(
                lambda layer: (with_idle_state if layer.is_training else as_wide_as_its_input)(
                    layer
                ),
                3,
                3,
            ),
            "no dot, unlike in rnn.state.h.next": lambda: Recurrent(
                lambda layer: layer.run([layer.state("h.next")], lambda h, x: h + x), 3, 3
            ),
            "the input 'keep', which nobody gives": lambda: Recurrent(with_second_input, 3, 3),
            "cannot update the parameter rnn.w_l0": lambda: Recurrent(updating_its_weight, 3, 3)(x),
            "needs a GPU": lambda: Recurrent(lstm, 3, 5, precision="bf16")(x),
        }.items():
            with self.assertRaisesRegex((ValueError, TypeError, lmc.Error), pattern):
                call()


class GpuTest(Cases, unittest.TestCase):
    device = "cuda"

    def test_it_follows_the_current_stream(self):
        ours, theirs = self.twins(lstm, nn.LSTM, 3, 5, 2)
        x, h, c = self.randn(5, 2, 3), self.randn(2, 2, 5), self.randn(2, 2, 5)
        torch.cuda.synchronize()

        def late(module):
            torch.cuda._sleep(20_000_000)  # work on any other stream would run ahead of its input
            return module(x + 1, (h, c))

        for stream in torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream():
            with torch.no_grad():
                x += 1
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                self.assert_same(ours, theirs, [x, h, c], late)
        ours.synchronize()

    def test_the_host_does_not_wait_for_a_cell_without_indices(self):
        module, x = Recurrent(lstm, 3, 5).cuda(), torch.zeros(4, 2, 3, device="cuda")
        for cycles in 0, 0, 2_000_000_000:  # The first passes compile and allocate.
            torch.cuda.synchronize()
            torch.cuda._sleep(cycles)
            slept = torch.cuda.current_stream().record_event()
            for _ in range(3):
                module(x)[0].sum().backward()
        self.assertFalse(slept.query())
        module.synchronize()

    def test_it_gets_the_memory_in_pytorchs_unused_cache(self):
        module, x = Recurrent(lstm, 8, 512).cuda(), torch.zeros(200, 256, 8, device="cuda")
        torch.cuda.empty_cache()
        spare = 32 << 20  # less than the output alone
        torch.empty(torch.cuda.mem_get_info()[0] - spare, dtype=torch.uint8, device="cuda")
        self.assertLess(torch.cuda.mem_get_info()[0], 2 * spare)
        with torch.no_grad():
            self.assertTrue(module(x)[0].isfinite().all())
