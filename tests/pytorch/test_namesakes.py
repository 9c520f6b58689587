"""lmc.torch's LSTM, GRU and RNN against their namesakes."""

import copy
import itertools
import os

import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import lmc.torch
from torch_case import TorchCase, plans_compiled, with_gradients
from torch_layers import SHAPES, make_case, make_pass, narrow_passes, usual_passes
from torch_timing import peak_megabytes, worst_error

IS_LARGE = os.environ.get("LMC_TEST_LARGE") == "1"
KINDS = [
    (nn.LSTM, {}),
    (nn.LSTM, {"proj_size": 2}),
    (nn.GRU, {}),
    (nn.RNN, {}),
    (nn.RNN, {"nonlinearity": "relu"}),
]
# Each of these has plans of its own, so a usual run takes every sixth.
FORMS = list(itertools.product([1, 2], [True, False], [False, True], KINDS))
if not IS_LARGE:
    FORMS = FORMS[::6]


def unpacked(result):
    y, state = result
    return y.data if isinstance(y, PackedSequence) else y, state


class CpuTest(TorchCase):
    def twins(self, kind, *sizes, **options):
        theirs = kind(*sizes, **options).to(self.device, torch.float64)
        ours = getattr(lmc.torch, kind.__name__)(*sizes, **options).to(self.device, torch.float64)
        ours.load_state_dict(theirs.state_dict())
        return ours, theirs

    def assert_same(self, twins, inputs, run):
        self.assert_close(
            *(with_gradients(unpacked(run(each)), [*inputs, *each.parameters()]) for each in twins)
        )

    def test_options(self):
        for layers, bias, bidirectional, (kind, own) in FORMS:
            options = {"num_layers": layers, "bias": bias, "bidirectional": bidirectional, **own}
            twins = self.twins(kind, 3, 4, **options)
            widths = [own.get("proj_size", 4), 4][: 1 + (kind is nn.LSTM)]
            states = [self.randn(layers * (1 + bidirectional), 3, width) for width in widths]
            x = self.randn(3, 3, 3)
            for batch_first, has_state, form in itertools.product(
                [False, True], [False, True], ["padded", "packed", "alone"]
            ):
                for each in twins:
                    each.batch_first = batch_first
                hx = [each[:, 0].contiguous() if form == "alone" else each for each in states]
                hx = (tuple(hx) if kind is nn.LSTM else hx[0]) if has_state else None

                def run(module, form=form, hx=hx, x=x):
                    if form == "packed":
                        return module(pack_padded_sequence(x, [2, 3, 1], enforce_sorted=False), hx)
                    return module(x[:, 0] if form == "alone" else x, hx)

                with self.subTest(
                    kind.__name__, **options, first=batch_first, form=form, hx=has_state
                ):
                    self.assert_same(twins, [x, *states], run)

    def test_resets_clear_a_row_before_its_step(self):
        ours, theirs = self.twins(nn.LSTM, 3, 4, 2, batch_first=True)
        x, h, c = self.randn(3, 5, 3), self.randn(2, 3, 4), self.randn(2, 3, 4)
        resets = torch.tensor(
            [[1, 0, 0], [0, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 1]], device=self.device
        )

        def run(module):
            if module is ours:
                return ours(x, (h, c), resets=resets)
            state, ys = (h, c), []
            for t in range(5):
                y, state = theirs(
                    x[:, t : t + 1], [each * (1 - resets[t, :, None]) for each in state]
                )
                ys.append(y)
            return torch.cat(ys, 1), state

        self.assert_same((ours, theirs), [x, h, c], run)

    def test_dropout_acts_between_layers_in_training(self):
        ours, theirs = self.twins(nn.GRU, 3, 4, 2, dropout=1 - 1e-9)
        x = self.randn(3, 2, 3)
        for is_training in True, False:
            self.assert_same(
                (ours, theirs), [x], lambda m, t=is_training: (m.train(t)(x)[0].detach(), ())
            )

    def test_convert_keeps_parameters_and_hooks(self):
        model = nn.ModuleDict({"rnn": nn.GRU(3, 4), "rest": nn.Sequential(nn.LSTM(4, 2))})
        model.to(self.device, torch.float64).rnn.register_forward_hook(
            lambda *call: call[-1][0] * 2
        )
        twins, parameters = (model, copy.deepcopy(model)), list(model.parameters())
        self.assertIs(lmc.torch.convert(model), model)
        self.assertEqual([type(model.rnn), type(model.rest[0])], [lmc.torch.GRU, lmc.torch.LSTM])
        self.assertEqual(list(map(id, model.parameters())), list(map(id, parameters)))
        x = self.randn(3, 2, 3)
        self.assert_same(twins, [x], lambda m: m.rest(m.rnn(x)))

    def test_convert_keeps_parametrizations(self):
        twins = self.twins(nn.RNN, 3, 4)[1], nn.RNN(3, 4).to(self.device, torch.float64)
        twins[1].load_state_dict(twins[0].state_dict())
        for each in twins:
            parametrize.register_parametrization(each, "weight_hh_l0", nn.Tanh())
        self.assertIsInstance(lmc.torch.convert(twins[0]), lmc.torch.RNN)
        x = self.randn(3, 2, 3)
        self.assert_same(twins, [x], lambda m: m(x))

    def test_large_scans_run_in_halves(self):
        for kind, options, batch in (nn.RNN, {"bidirectional": True}, 4096), (nn.LSTM, {}, 1024):
            twins, x = self.twins(kind, 2, 32, **options), self.randn(257, batch, 2)
            with lmc.torch.explain() as scans:
                self.assert_same(twins, [x], lambda m, x=x: m(x))
            self.assertEqual(len(scans), 8 if options else 4)

    def test_an_empty_batch(self):
        y, (h, _) = self.twins(nn.LSTM, 3, 4)[0](self.randn(5, 0, 3))
        self.assertEqual([y.shape, h.shape], [(5, 0, 4), (1, 0, 4)])

    def test_an_epoch_in_batches_by_a_budget_of_tokens_compiles_few_plans(self):
        plans, twins = plans_compiled(self), self.twins(nn.LSTM, 2, 3)
        lengths = torch.randint(2, 121, [1500]).sort(descending=True).values.tolist()
        while lengths:
            rows = 2000 // lengths[0]
            batch, lengths = lengths[:rows], lengths[rows:]
            x = self.randn(batch[0], len(batch), 2)
            self.assert_same(twins, [x], lambda m, x=x, n=batch: m(pack_padded_sequence(x, n)))
        self.assertLessEqual(len(plans), 6)

    def test_mistakes(self):
        module, x = lmc.torch.LSTM(3, 4).to(self.device), torch.zeros(5, 2, 3, device=self.device)
        for pattern, call in {
            "rows of 3 elements": lambda: module(x[..., :2]),
            "2 or 3 axes": lambda: module(x[None]),
            "2 states, not 1": lambda: module(x, x),
            r"a state \[1, 2, 4\]": lambda: module(x, (x, x)),
            r"resets \[5, 2\]": lambda: module(x, resets=x),
            "torch.float64": lambda: module(x.double()),
            "only LSTM": lambda: lmc.torch.GRU(3, 4, proj_size=2),
        }.items():
            with self.assertRaisesRegex((ValueError, RuntimeError), pattern):
                call()


class GpuTest(CpuTest):
    device = "cuda"

    def test_a_pass_needs_no_more_memory_than_its_namesakes(self):
        for name in SHAPES if IS_LARGE else ["hydrology", "tagger"]:
            case = make_case(name)
            narrow = [narrow_passes(*case, dtype) for dtype in (torch.bfloat16, torch.float16)]
            for passes in usual_passes(*case), *narrow:
                theirs, ours = map(peak_megabytes, passes)
                self.assertLessEqual(ours, theirs, name)
            for peer, own in narrow:
                self.assertLess(worst_error(own(), [x.double() for x in peer()]), 2e-2, name)

    def test_wide_layers_take_many_rows_of_changing_counts(self):
        theirs = nn.GRU(16, 1000, device="cuda", dtype=torch.float64)
        ours = lmc.torch.convert(copy.deepcopy(theirs)).half()
        for steps, batch in (20, 120), (9, 128), (23, 65), (1, 40):
            x, cotangent = (torch.randn(steps, batch, n, device="cuda") for n in (16, 1000))
            with lmc.torch.explain() as scans:
                results = make_pass(ours, x, cotangent)()
            self.assertLess(worst_error(results, make_pass(theirs, x, cotangent)()), 5e-3)
            if torch.cuda.get_device_capability() == (9, 0):
                self.assertIn("wgmma", str(scans))

    def test_an_epoch_needs_the_memory_of_its_largest_batch(self):
        module = lmc.torch.LSTM(64, 128, 2).cuda()

        def peak(shapes):
            torch.cuda.reset_peak_memory_stats()
            for steps, batch in shapes:
                module(torch.zeros(steps, batch, 64, device="cuda"))[0].sum().backward()
            return torch.cuda.max_memory_allocated()

        shapes = [(steps, 4000 // steps) for steps in range(120, 10, -7)]
        peak(shapes)
        whole = peak(shapes)
        self.assertEqual(whole, max(peak([shape]) for shape in shapes))
        self.assertLess(peak([(steps // 10, batch) for steps, batch in shapes]), whole)
