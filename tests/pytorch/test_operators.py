"""PyTorch's operators inside lmc.torch.scan, with their gradients."""

import functools

import numpy as np
import torch
from torch import distributions, nn, special
from torch.nn import functional as F
from torch.nn.utils import prune

import lmc.torch
from torch_case import TorchCase, loop, with_gradients


class Twice(torch.autograd.Function):
    """It has two results, and a backward pass that is not linear."""

    @staticmethod
    def forward(x, gain, limit):
        return (x * gain).round(), x.sum(1), x > 0

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0], output[0])
        ctx.limit = inputs[2]

    @staticmethod
    def backward(ctx, rounded, total, _):
        x, y = ctx.saved_tensors
        dx = (rounded + total[:, None]).clamp(-ctx.limit, ctx.limit).clone()
        dx[x.abs() > 1] = 0
        return dx, (rounded * y).sum(0), None


twice = Twice.apply


class Spike(torch.autograd.Function):
    """As the libraries of spiking networks write it."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda")
    def forward(ctx, x, threshold, sharpness=2):
        if x.requires_grad:
            ctx.save_for_backward(x, threshold)
            ctx.sharpness = sharpness
        return (x > threshold).to(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, dy):
        x, threshold = ctx.saved_tensors
        dx = dy / (1 + ctx.sharpness * (x - threshold).abs()) ** 2
        return dx, -dx if threshold.requires_grad else None, None


def spikes(x, w):
    with torch.no_grad():
        constant = Spike.apply(x, w)
    return Spike.apply(x, w, 3), constant * x


def in_place(x, _):
    y = x.clone()
    early = y[:, 1:]
    y[:, 0] = x[:, 5] * 2
    y[:, 1::2] *= 3
    y.t()[2].mul_(-2)
    y.view(3, 2, 3).diagonal(0, 1, 2).add_(1)
    y[y > 1] = 0.5
    y.unsqueeze_(0).mul_(2)
    with torch.no_grad():
        y[0, 1].clamp_(max=0)
    return y, early + 1, torch.zeros_like(x).copy_(x[0]).masked_fill_(x > 0, 2)


def put(x, _):
    y, ids = x.clone(), x.argmax(1)
    y[torch.arange(3, device=x.device), ids] = x[:, 0] * 3
    return y, x.index_put((ids[:2] % 3,), x[:2] * 2, accumulate=True), x.index_add(1, ids, x[:, :3])


def at_a_time(x, w):
    """Its indices have no axes, as a step's counter has none."""
    cache, t, cube = x.clone(), x[0].argmax(), x.view(3, 2, 3)
    column = cache[:, t]
    cache[:, t] = x[:, 0] * 2
    cache[t % 3][t] += 1
    return cache, column * 1, w[t - 6], cube[..., None, t % 3], cube[t % 3, [1, 0], t // 2]


def without_gradient(x, _):
    y = x.clone()
    row = y[0]
    y *= 2
    with torch.no_grad():
        scale = x.abs().mean() + row.sum()
    return x * scale + x.data * x.detach() + row


def on_bounds(x, w):
    zero = x - x.detach()
    return zero.clamp(0, 1), zero.clamp_max(0), zero.clamp(min=w - w.detach()), zero.sinc()


def exactly(x, *elements):
    """Those numbers, with a gradient for x."""
    zeros = (x - x.detach()).flatten()[: len(elements)]
    return zeros + x.new_tensor(elements)


def ties(x, w):
    a, b = exactly(x, 0, 0, 1, 2, 0, 1), exactly(w, 0, 1, 1, 1, -1, 0)
    holes = a.masked_fill(a == 2, torch.nan)
    bounded = a.clamp(b, b.roll(1)), a.relu().clamp(b.detach(), b), a.clamp(a * 2, a * 3)
    return a.fmax(b), a.fmin(b), holes.fmax(b), b.fmin(holes), a.median(), *bounded


def on_margins(x, w):
    scores, labels = exactly(x, 1, 0, 0.5)[None], torch.tensor([[0, -1, -1]], device=x.device)
    corners = exactly(w, -1, -1, 1, 0.3).view(1, 1, 2, 2)
    return (
        F.multi_margin_loss(scores, labels[:, 0]),
        F.multilabel_margin_loss(scores, labels),
        F.grid_sample(x[None, None], corners, padding_mode="border", align_corners=True),
    )


def zero_times_log(x, w):
    a, y = exactly(x, 0, 0, 2, 0), exactly(w, 0.3, 2, 0.5, 1)
    constant = a[:2].xlogy(x.new_tensor([0, -1]))
    return a.xlogy(y), special.xlog1py(a, y), a.xlogy(3), torch.xlogy(2, y), constant


def concentrations_of_one(x, w):
    a, p = exactly(x, 1, 1, 2), w[:3].softmax(0)
    kinds = distributions.Gamma(a, 2), distributions.Beta(a, a.flip(0)), distributions.Dirichlet(a)
    return [each.log_prob(p) for each in kinds]


def certainties(x, w):
    p, targets = exactly(x, 0, 1, 0.25, 0.75), x.new_tensor([0, 1, 1, 0])
    return F.binary_cross_entropy(p, targets, w[:4].detach(), reduction="sum"), p.logit(0.25)


def integer_powers(x, w):
    a, n = (x * 3).long(), (w * 9).long()
    return 2 ** n.abs(), a**n, a.int() ** n.int(), 3 ** (n.abs() + 50), a.byte() ** n.byte()


def bools_in_order(x, w):
    a, b = x > 0, w > 0
    return a.maximum(b), a.fmin(b), a.sign(), a.add(b, alpha=False), a.prod(0, dtype=torch.bool)


def reduced(x, w, how):
    """Elements tie, and some are zero."""
    x, ids = x + (x.round() - x).detach(), (x * w > 0).long() * 2
    return [
        (
            (x * 2).scatter_reduce(1, ids[:2], x[:2], how, include_self=includes),
            (x * 5).long().scatter_reduce(0, ids, (x * w * 5).long(), how, include_self=includes),
            x.index_reduce(1, ids[0], x * 3, how.replace("sum", "mean"), include_self=includes),
        )
        for includes in (True, False)
    ]


def quantized(x, w):
    scale, zero = w[:1].detach().abs().float() + 0.1, (w[:1] > 0).int()
    fake = torch.fake_quantize_per_tensor_affine
    return fake(x, 0.1, 2, 0, 9), fake(x, scale, zero, -2, 2), fake(x.float(), 0.25, 0, -4, 3)


def few_of_many(x, _):
    many = (x[:, :, None] * torch.arange(1, 21, device=x.device)).flatten(1).sin()
    odd = many.detach().clone()
    odd[0, 1:], odd[1, 5], odd[1, 3] = -torch.inf, torch.nan, torch.inf
    return *many.topk(3), *many.t().topk(2, 0, largest=False), odd.topk(3).values


def masked_attention(x, w):
    is_seen = torch.ones(3, 3, dtype=torch.bool, device=x.device).tril(-1)
    return F.scaled_dot_product_attention(x[None], x[None] * w, x[None], is_seen)


def matrices(x):
    return x.view(2, 3, 3) + 0.5 * torch.eye(3, device=x.device)


def definite(x):
    return matrices(x) @ matrices(x).mT + torch.eye(3, device=x.device)


def gaussian(x, w):
    belief = distributions.MultivariateNormal(w[:3], definite(x))
    return belief.log_prob(x[:2, :3]), belief.entropy()


def bits(x, w):
    a, b, places = (x * 1e17).long(), (w * 1e8).int(), x.argsort() * 14 - 7
    changed = b.clone()
    changed <<= 3
    changed ^= b
    return a & b, a | 5, a ^ a[0], ~b, a << 9, a >> 63, b >> 3, a << places, a >> places, changed


def into_out(x, w):
    y = x.detach().clone()
    return torch.add(y, w.detach(), out=y), torch.sum(y, 0, out=torch.empty_like(w))


# Each takes x [3, 6] and w [6].
GROUPS = {
    "arithmetic": [
        lambda x, w: (x + w, x - 2, 2 - x, x * w, x / w, 1 / x, -x, x.add(w, alpha=3)),
        lambda x, w: (x**2, x**3, x.abs() ** 0.5, x.abs() ** -1.5, 2**x, x.abs() ** w, x.square()),
        lambda x, w: (x % 0.7, x.fmod(0.7), x.detach() // 0.3, x.div(w, rounding_mode="trunc")),
        lambda x, w: (x.floor(), x.ceil(), x.trunc(), x.round(), x.sign(), x.frac()),
        lambda x, w: (x.lerp(w, 0.3), x.lerp(w, x.sigmoid()), x.addcmul(x, w), x.addcdiv(x, w)),
        lambda x, w: (
            x.maximum(w),
            torch.min(x, w),
            x.clamp(-0.5, 1),
            x.clamp(min=w),
            x.clip(max=0),
        ),
        lambda x, w: (x.exp(), x.expm1(), x.exp2(), x.abs().log(), x.abs().log1p(), x.abs().log2()),
        lambda x, w: (x.sin(), x.cos(), x.tan(), x.sinh(), x.cosh(), x.erf(), x.tanh().atanh()),
        lambda x, w: (x.logaddexp(w), x.sigmoid().logit(), torch.xlogy(x, w.abs()), x.nan_to_num()),
        lambda x, w: (x.float().double().round(), x.bfloat16().double().detach()),
        on_bounds,
        ties,
        on_margins,
        quantized,
    ],
    "special": [
        lambda x, w: (x.atan2(w), (x * 1e-6).atan() * 1e6, x.tanh().asin(), x.tanh().acos()),
        lambda x, w: (x.asinh(), (x * x + 2).acosh(), x.hypot(w), x.copysign(w), x.fmax(w)),
        lambda x, w: ((x * 4).lgamma(), (x.abs() + 9).digamma(), x.detach().digamma().atan()),
        lambda x, w: (x.tanh().erfinv(), distributions.Normal(w, 2).icdf(x.sigmoid())),
        lambda x, w: F.binary_cross_entropy(x.sigmoid(), (x * w).sigmoid()),
        lambda x, w: F.gaussian_nll_loss(x, x * w, x.exp()),
        lambda x, w: F.gaussian_nll_loss(x, w.expand(3, 6), w[:3].abs(), True, 0.5, "none"),
        lambda x, w: distributions.Categorical(logits=x).log_prob(x.argmin(1)),
        lambda x, w: distributions.kl_divergence(*(distributions.Normal(y, 2) for y in (x, w))),
    ],
    "entropies": [zero_times_log, concentrations_of_one, certainties],
    "logic": [
        lambda x, w: (x > w, x <= 0, x != x, (x > 0) & (w < 0), ~(x > 0) | (x > 1), x.isfinite()),
        lambda x, w: (
            torch.where(x > 0, x, w),
            torch.where(x > 0, 1, 2),
            (x > 0) * x,
            (x > 0).sum(1),
        ),
        lambda x, w: (
            (x * 9).long() // 4,
            (x * 9).int() % 4,
            (x * 9).long() / 2,
            (x * 9).long() > 1.5,
        ),
        lambda x, w: (
            (x > 1).any(1),
            (x > -1).all(0),
            (x > 0).any(),
            torch.heaviside(x.detach(), w.detach()),
        ),
        bits,
        integer_powers,
        bools_in_order,
    ],
    "activations": [
        lambda x, w: (F.rrelu(x), F.rrelu(x * 1, 0.1, 0.5, inplace=True)),
        lambda x, w: (F.relu(x), F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh"), F.mish(x)),
        lambda x, w: (F.elu(x * 500), F.selu(x), F.celu(x, 2), F.leaky_relu(x, 0.2), F.prelu(x, w)),
        lambda x, w: (F.softplus(x), F.softplus(x, 3, 2), F.logsigmoid(x), F.softsign(x), F.glu(x)),
        lambda x, w: (F.hardtanh(x), F.relu6(x * 9), F.threshold(x, 0.1, 2)),
        lambda x, w: (F.softshrink(x), F.tanhshrink(x), F.relu(x * 1, inplace=True)),
    ],
    "reductions": [
        lambda x, w: (x.sum(), x.sum(1), x.mean(0, True), x.amax(1), x.amin((0, 1)), x.max()),
        lambda x, w: (*x.max(1), *x.min(0, True), x.argmax(), x.argmin(1), x.logsumexp(1)),
        lambda x, w: (x.var(1), x.std(0, correction=0), *torch.var_mean(x, 1, keepdim=True)),
        lambda x, w: (x.norm(dim=1), x.norm(1), x.norm(3, 0), x.norm(torch.inf, 1), F.normalize(x)),
        lambda x, w: (x.softmax(0), x.log_softmax(1), x.cumsum(1), x.cumprod(1), x.prod(1)),
        lambda x, w: (
            *x.sort(1),
            *x.topk(2),
            *x.topk(2, 0, largest=False),
            x.argsort(descending=True),
        ),
        lambda x, w: (*x.cummax(1), *x.round().cummin(0), x.logcumsumexp(1), torch.cdist(x, x * w)),
        lambda x, w: (*x.median(1), *x.kthvalue(2), torch.searchsorted(w.sort()[0], x)),
        lambda x, w: (F.avg_pool1d(x, 2), F.avg_pool1d(x, 3, 2, 1, True)),
        lambda x, w: (F.avg_pool1d(x, 2, 4, 1, True, False), F.adaptive_avg_pool1d(x, 4)),
        lambda x, w: F.avg_pool2d(x[None], (2, 3), divisor_override=5),
        lambda x, w: (*x[0, 0].max(0), *x[0, 0].sort(), x[0, 0].softmax(0)),
    ],
    "norms": [
        lambda x, w: (F.layer_norm(x, [6], w, w), F.layer_norm(x.view(3, 2, 3), [2, 3])),
        lambda x, w: (
            F.rms_norm(x, [6], w),
            F.group_norm(x, 2, w, w),
            F.cosine_similarity(x, w[None]),
        ),
        lambda x, w: F.batch_norm(x, w.detach(), w.detach().exp(), w, w),
        lambda x, w: F.batch_norm(x, None, None, w, training=True),
        lambda x, w: (F.mse_loss(x, x * w), F.cross_entropy(x, x.argmin(1), reduction="none")),
    ],
    "movement": [
        lambda x, w: (
            x.t(),
            x.view(3, 2, 3).permute(2, 0, 1).flatten(1),
            x[None, :, None].squeeze(),
        ),
        lambda x, w: (
            x[1],
            x[:, -2],
            x[:, 1:-1],
            x[:, ::4],
            x[-9:2, 4:99],
            x[..., None].expand(3, 6, 2),
        ),
        lambda x, w: (*x.chunk(4, 1), *x.split([1, 5], 1), *x.unbind(), x.narrow(1, 2, 3)),
        lambda x, w: (torch.cat([x, w[None]]), torch.stack([x, x * w], -1), x.repeat(2, 1, 2)),
        lambda x, w: (
            x.flip(1),
            x.roll(2, 1),
            x.roll(-1),
            x.repeat_interleave(2, 1),
            x.tril(1),
            x.triu(-1),
        ),
        lambda x, w: (
            F.pad(x, (1, -2, 2, 0), value=3),
            F.pad(x[None], (1, 2), "circular"),
            x.diff(),
        ),
        lambda x, w: (
            x.diagonal(1),
            x.t().diagonal(-2),
            torch.diag_embed(x, 1),
            w.diag(),
            x.trace(),
        ),
        lambda x, w: (
            x.new_ones(2),
            torch.full_like(x, 3),
            x.new_tensor([[1, 2.5]]),
            x * torch.tensor(2),
        ),
        lambda x, w: (
            torch.arange(1, 9, 3, device=x.device),
            x.new_zeros(3, 0),
            torch.linspace(0, 1, 5),
        ),
        lambda x, w: (x.new(x.size()).fill_(2), x * torch.from_numpy(np.arange(6.0)).to(x)),
        lambda x, w: (x.unfold(1, 3, 2), x.clone().fill_diagonal_(2)),
        in_place,
        into_out,
        without_gradient,
    ],
    "indexing": [
        lambda x, w: (
            x.gather(1, x.argsort()[:2, :4]),
            w[x.argmax(1)],
            x[:, [4, -1]],
            x[[0, 2], [1, 1]],
        ),
        lambda x, w: (x.view(3, 2, 3)[[0, 1], :, [2, 0]], x.index_select(1, x.argmax(1))),
        lambda x, w: (F.embedding(x.argmax(0), x, padding_idx=1), F.one_hot(x.argmax(1), 6)),
        lambda x, w: (
            x.scatter(1, x.argmax(1, True), 2),
            x.scatter(1, x.argsort()[:2, :2], x[:2, :2] * 2),
        ),
        lambda x, w: x.scatter_add(0, (x > 0).long(), x * w),
        lambda x, w: (x.masked_scatter(x > 0, x * w), w[0].scatter(0, x.argmax() * 0, w[1])),
        put,
        at_a_time,
        few_of_many,
    ],
    "reducing_scatters": [
        functools.partial(reduced, how=how) for how in ("sum", "mean", "prod", "amax", "amin")
    ],
    "products": [
        lambda x, w: (
            x @ w,
            w @ x.t(),
            w @ w,
            x @ x.t(),
            torch.outer(w, x[0]),
            F.linear(x, x, w[:3]),
        ),
        lambda x, w: (
            torch.bmm(x.view(3, 2, 3), x.view(3, 3, 2)),
            x.addmm(x[:, :3], x, beta=2, alpha=3),
        ),
        lambda x, w: (torch.einsum("bi,bj->bij", x, x), torch.einsum("bi,i,ci", [x, w, x])),
        lambda x, w: (
            torch.baddbmm(w[:2], x.view(3, 2, 3), x.view(3, 3, 2)),
            torch.tensordot(x, x, 2),
        ),
        lambda x, w: F.scaled_dot_product_attention(x[None], x[None] * w, x[None], is_causal=True),
        lambda x, w: (
            F.conv1d(x[None], x.view(2, 3, 3), w[:2], stride=2, padding=2, dilation=2),
            F.conv1d(x, w.view(3, 1, 2), groups=3),
        ),
        masked_attention,
        lambda x, w: F.bilinear(x[:, :3], x[:, 3:], x.view(2, 3, 3), w[:2]),
    ],
    "windows": [
        lambda x, w: F.conv2d(x.view(1, 2, 3, 3), (x * w).view(9, 2, 1, 1), stride=(1, 2)),
        lambda x, w: F.conv2d(x[:, None, None], x[:2].view(4, 1, 1, 3), w[:4], padding="same"),
        lambda x, w: F.conv3d(x.view(1, 1, 2, 3, 3), w.view(1, 1, 2, 1, 3), padding=(0, 1, 1)),
        lambda x, w: F.conv_transpose1d(x, x.view(3, 2, 3), w[:2], 2, 1, 1),
        lambda x, w: F.conv_transpose2d(x.view(2, 3, 3), w.view(2, 1, 3, 1), None, 2, 0, 1, 2, 2),
        lambda x, w: (F.max_pool1d(x, 2), F.max_pool1d(x.round() + (x - x.detach()), 3, 1, 1)),
        lambda x, w: F.max_pool2d(x[None], 2, (2, 3), 1, (1, 2), True, return_indices=True),
        lambda x, w: (F.avg_pool3d(x.view(1, 2, 3, 3), 2, 1), F.adaptive_max_pool1d(x, 2)),
    ],
    "factors": [
        lambda x, w: (matrices(x).inverse(), torch.linalg.solve(matrices(x), w.view(2, 3))),
        lambda x, w: (matrices(x).det(), *matrices(x).slogdet(), definite(x).logdet()),
        lambda x, w: torch.cholesky_solve(matrices(x), torch.linalg.cholesky(definite(x))),
        lambda x, w: torch.cholesky_inverse(torch.linalg.cholesky(definite(x))),
        lambda x, w: (matrices(x).tril(-1).det(), x[:1, :1].det()),
        gaussian,
    ],
    "custom": [lambda x, w: twice(x, w, 0.5), spikes],
}


class CpuTest(TorchCase):
    def check(self, functions, others=()):
        xs, w = self.randn(2, 3, 6), self.randn(6)
        with torch.device(self.device):
            self.assert_as_loop(
                lambda h, x: (h + x, [each(h * x, w) for each in functions]),
                self.randn(3, 6),
                xs,
                [w, *others],
            )

    def test_remainders_are_exact_near_multiples(self):
        def step(h, pairs):
            return h, [(a % b, a.fmod(b), a.detach() // b.detach()) for a, b in pairs]

        counts = torch.tensor([0, 1, -1, 3, 10, -10, 49, 1000, 1e6, 1e12], dtype=torch.float64)
        units = torch.tensor([0.1, -0.1, 0.7, 1 / 3, 3], dtype=torch.float64)
        a, b = torch.broadcast_tensors(counts[:, None] * units, units)
        b = b.clone()
        b[1, :2] = torch.tensor([0, torch.inf])
        pairs = [
            [x[None].to(self.device, dtype, copy=True).requires_grad_() for x in (a, b)]
            for dtype in (torch.float64, torch.float32)
        ]
        found, expected = (run(step, (), pairs)[1] for run in (lmc.torch.scan, loop))
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
        gradients = (with_gradients(each, [*pairs[0], *pairs[1]]) for each in (found, expected))
        torch.testing.assert_close(*gradients, equal_nan=True)

    def test_the_normal_tail_keeps_its_digits(self):
        def step(h, xs):
            return h, (xs[0].erfc(), special.erfcx(xs[1]), special.log_ndtr(xs[2]))

        def results(run, xs):
            ys = run(step, (), xs)[1]
            return [*ys, *torch.autograd.grad(sum(y.sum() for y in ys), xs)]

        grid = torch.linspace(-1, 1, 201, device=self.device)[None]
        for dtype, reach, bound in (torch.float64, 26, 1e-11), (torch.float32, 9, 1e-4):
            xs = [(grid * reach).to(dtype).requires_grad_() for _ in range(3)]
            found = results(lmc.torch.scan, xs)
            expected = results(loop, [x.double() for x in xs])
            torch.testing.assert_close(found, expected, rtol=bound, atol=0, check_dtype=False)

    def test_a_failed_factorisation_says_where(self):
        def step(h, a):
            failures = (
                torch.linalg.inv_ex(a),
                torch.linalg.solve_ex(a, a),
                torch.linalg.cholesky_ex(a),
            )
            return h, [each.info for each in failures]

        rows = [[[2, 1], [1, 2]], [[0, 0], [0, 1]], [[1, 1], [1, 1]], [[1, 2], [2, 1]]]
        matrices = torch.tensor([rows], dtype=torch.float64, device=self.device)
        self.assert_as_loop(step, (), matrices)
        matrices[0, :, 0, 0] = torch.nan
        sizes = lmc.torch.scan(lambda h, a: (h, torch.stack([a.det(), a.logdet()])), (), matrices)[
            1
        ]
        self.assertTrue(sizes.isnan().all())

    def test_modules(self):
        modules = nn.ModuleDict(
            {
                "cell": nn.GRUCell(6, 6),
                "plain": nn.RNNCell(6, 6, nonlinearity="relu"),
                "layers": nn.LSTM(6, 4, 2, bidirectional=True),
                "projected": nn.LSTM(6, 4, proj_size=2),
                "block": nn.TransformerEncoderLayer(6, 2, 5, dropout=0),
            }
        ).to(self.device, torch.float64)
        functions = [
            lambda x, _: (modules.cell(x, x), modules.plain(x), modules.projected(x[None])),
            lambda x, _: (modules.layers(x.view(1, 3, 6)), modules.block(x[:, None])),
        ]
        self.check(functions, modules.parameters())

    def test_functions_whose_gpu_kernels_have_f32_constants(self):
        if self.device != "cpu":
            self.skipTest("PyTorch's result is not exact there")
        normed = nn.utils.parametrizations.weight_norm(nn.Linear(6, 2)).double()
        with self.assertWarns(FutureWarning):
            hooked = nn.utils.weight_norm(nn.Linear(6, 2).double())
        self.check(
            [lambda x, _: (F.hardswish(x * 3), normed(x), hooked(x))],
            [*normed.parameters(), *hooked.parameters()],
        )

    def test_what_pytorch_derives_and_keeps_stays_real(self):
        linear = prune.l1_unstructured(nn.Linear(6, 2).to(self.device, torch.float64), "weight", 4)
        prior = distributions.Categorical(self.randn(6).detach().softmax(0))
        h, xs = self.randn(3, 6), self.randn(2, 3, 6)

        def step(h, x):
            return h + x * prior.logits, linear(h)

        for _ in range(2):
            linear.weight_orig.data.mul_(2)
            kept = linear.weight
            lmc.torch.scan(step, h, xs)
            self.assertIs(linear.weight, kept)
            self.assert_as_loop(step, h, xs, [*linear.parameters()])

    def test_a_wrong_certainty_has_a_bounded_gradient(self):
        targets = torch.tensor([1.0, 0, 1], dtype=torch.float64, device=self.device)
        self.check([lambda x, _: F.binary_cross_entropy(exactly(x, 0, 1, 1e-14), targets)])

    def test_extreme_arguments_keep_their_digits(self):
        def step(h, x):
            far, near = x
            return h, [
                (far.asinh(), far.hypot(far * 2), far.logaddexp(far * 0), near.erfinv()),
                ((far / 0).lgamma(), (far * 0 - 2).digamma(), (far / 0).norm(-2)),
            ]

        for dtype, bound in (torch.float64, 1e-13), (torch.float32, 1e-5):
            last = 1 - torch.finfo(dtype).eps / 2
            far = [1e-25, -1e-5, 0.5, -40, 1e10, -1e25]
            near = [0, 1e-25, -1e-5, 0.09, 0.11, 0.49, -0.5, 0.9, 0.9999, last, -1, 2]
            xs = [torch.tensor([each], dtype=dtype, device=self.device) for each in (far, near)]
            found, expected = (run(step, (), xs)[1] for run in (lmc.torch.scan, loop))
            torch.testing.assert_close(found, expected, rtol=bound, atol=0, equal_nan=True)

    def test_a_remainder_that_would_be_inexact_is_nan(self):
        xs = torch.tensor([[1e25]], device=self.device)
        self.assertTrue(lmc.torch.scan(lambda h, x: (h, x % 3), (), xs)[1].isnan().all())

    def test_a_matrix_exponential_is_right_or_nan(self):
        def step(h, a):
            return h, torch.linalg.matrix_exp(a)

        a = self.randn(4, 4).detach()
        stiff, turn = -a @ a.T, a - a.T
        xs = torch.stack([a * 0, a * 1e-9, a, stiff * 30, turn * 1000])[None].requires_grad_()
        self.assert_as_loop(step, (), xs)
        found = lmc.torch.scan(step, (), xs.float(), precision=None if a.is_cpu else "bf16")[1]
        self.assert_close([found], [step((), xs.float().double())[1].float()])
        self.assertTrue(lmc.torch.scan(step, (), turn[None] * 1e6)[1].isnan().all())


for name, functions in GROUPS.items():
    setattr(CpuTest, f"test_{name}", lambda self, functions=functions: self.check(functions))


class GpuTest(CpuTest):
    device = "cuda"
