"""Random numbers inside lmc.torch.scan."""

import torch
from torch import distributions, nn
from torch.nn import functional as F

import lmc.torch
from torch_case import TorchCase, with_gradients


def draw(x):
    """From ones: each draw's mean and variance, and the draw."""
    odds = torch.tensor([1.0, 3, 0, 4], device=x.device)
    return [
        (0.5, 1 / 12, torch.rand_like(x)),
        (1, 4, 1 + 2 * torch.randn(x.shape, device=x.device)),
        (0.3, 0.21, torch.bernoulli(0.3 * x)),
        (1, 1 / 3, F.dropout(x, 0.25)),
        (0.5, 0.25, torch.empty_like(x).exponential_(2)),
        (3, 1 / 3, torch.empty_like(x).uniform_(2, 4)),
        (-0.5, 1 / 12, F.rrelu(-x, 0, 1, training=True)),
        (2, 9, torch.empty_like(x).normal_(2, 3)),
        (4, 2, torch.randint(2, 7, x.shape, device=x.device)),
        (2, 2, x.clone().random_(5)),
        (4, 2, x.long().random_(2, 7)),
        (125, 2, x.char().random_(123, None)),
        (2, 2, x.long().geometric_(0.5)),
        (15 / 8, 87 / 64, torch.multinomial(odds * x[:, None], 1)),
        (2, 4, distributions.Normal(2 * x, 2).rsample()),
        (0, 2, distributions.Laplace(0 * x, 1).rsample()),
        (0.5, 1 / 12, distributions.ContinuousBernoulli(x / 2).rsample()),
        (0.75, 3 / 16, 1.0 - torch.multinomial(odds[:3] * x[:, None], 2)[:, 1]),
        (0.25, 3 / 16, F.gumbel_softmax(x[:, None].expand(-1, 4), hard=True)[:, 0]),
    ]


def draw_with_defaults(x):
    """PyTorch's dispatcher leaves out an argument that equals its default."""
    return [
        (1, 1, nn.Dropout()(x)),
        (1, 1, F.dropout(x.clone(), 0.5, inplace=True)),
        (1, 1, F.dropout1d(x[:, None], 0.5)),
        (0.5, 0.25, x.clone().bernoulli_()),
        (0.5, 0.25, torch.zeros_like(x).bernoulli_(0.5)),
        (0.5, 0.25, x.bernoulli(0.5)),
        (0.5, 0.25, x.bool().random_()),
        (0.5, 1 / 12, x.clone().uniform_()),
        (0, 1, x.clone().normal_()),
        (1, 1, torch.normal(x)),
        (1, 1, x.clone().exponential_()),
        (1, 4, x.clone().log_normal_().log()),
    ]


class CpuTest(TorchCase):
    def check(self, draw):
        def step(h, x):
            return h, [y.float() for _, _, y in draw(x)]

        ones = torch.ones(100, 400, device=self.device)
        runs = []
        for seed in 1, None, 1:
            if seed:
                torch.manual_seed(seed)
            runs.append(lmc.torch.scan(step, (), ones)[1])
        for i, (mean, variance, _) in enumerate(draw(ones[0])):
            first, second, repeated = (run[i] for run in runs)
            with self.subTest(i):
                self.assertAlmostEqual(float(first.mean()), mean, delta=0.025 * variance**0.5)
                self.assertAlmostEqual(float(first.var()), variance, delta=0.06 * variance)
                self.assertFalse(torch.equal(first[0], first[1]), "each step draws anew")
                self.assertFalse(torch.equal(first, second), "and so does each call")
                self.assertTrue(torch.equal(first, repeated))

    def test_random_numbers_have_their_distributions_and_follow_the_seed(self):
        self.check(draw)

    def test_default_arguments_hold(self):
        self.check(draw_with_defaults)

    def test_a_range_with_too_many_integers_is_refused(self):
        with self.assertRaisesRegex(lmc.Error, "random_ at .* at most 65,536"):
            lmc.torch.scan(lambda h, x: (h, x.long().random_()), (), self.randn(2, 3))

    def test_the_backward_pass_sees_the_forward_masks(self):
        xs = self.randn(6, 50)
        ys = lmc.torch.scan(lambda h, x: (h, F.dropout(x, 0.5)), (), xs)[1]
        is_kept = ys != 0
        self.assertAlmostEqual(float(is_kept.float().mean()), 0.5, delta=0.15)
        self.assert_close(with_gradients(ys, [xs]), with_gradients(2 * is_kept * xs, [xs]))


class GpuTest(CpuTest):
    device = "cuda"
