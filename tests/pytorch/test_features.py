"""lmc.torch under PyTorch's own features: compiling, exporting, transforms and other ranks."""

import copy
import gc
import io
import os
import random
import tempfile
import unittest

import torch
from torch import distributed, nn
from torch.autograd import forward_ad
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.checkpoint import checkpoint

import lmc.torch
import recurrences
from torch_case import TorchCase, loop, plans_compiled, with_gradients


class Model(nn.Module):
    """A scan, and a layer."""

    def __init__(self):
        super().__init__()
        self.cell, self.layer = nn.Linear(8, 8), nn.GRU(8, 8, batch_first=True)
        self.is_compiled = False

    def forward(self, x):
        gain = self.cell.bias.sigmoid()

        def step(state, x):
            h = torch.tanh(self.cell(state["h"]) + x) * gain
            return {"h": h}, h + 0 * recurrences.Spike.apply(h)

        scan = lmc.torch.scan if self.is_compiled else loop
        last, ys = scan(step, {"h": x.new_zeros(len(x), 8)}, x, dim=1)
        return self.layer(ys)[0] + last["h"][:, None]


def twins(device="cpu", dtype=torch.float64):
    torch.manual_seed(0)
    theirs = Model().to(device, dtype)
    ours = lmc.torch.convert(copy.deepcopy(theirs))
    ours.is_compiled = True
    return ours, theirs


def train_on_a_rank(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    x = torch.randn(2, 3, 4, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    for is_sharded in False, True:
        ours, theirs = twins()
        if is_sharded:
            for part in ours.layer, ours:
                fully_shard(part, mesh=init_device_mesh("cpu", (2,)))
        for model in ours, theirs:  # A change in place drops FSDP's own hook from a view.
            model.layer.register_forward_hook(lambda _, __, out: (out[0].mul_(2), out[1]))
        ours = ours if is_sharded else nn.parallel.DistributedDataParallel(ours)
        for model, rows in (ours, x[rank]), (theirs, x.flatten(0, 1)):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
            for _ in range(2):
                optimizer.zero_grad()
                model(rows).square().mean().backward()
                optimizer.step()
        weights = [each.full_tensor() if is_sharded else each for each in ours.parameters()]
        torch.testing.assert_close(weights, list(theirs.parameters()), rtol=1e-9, atol=1e-12)
    distributed.barrier()  # Else a rank may lose its peer while it still reads from it.
    # Gloo's threads outlive destroy_process_group, and one that frees a tensor while Python shuts
    # down aborts the process (pytorch/pytorch#190489). So a rank that passed skips the shutdown.
    os._exit(0)


class Cases:
    def assert_same(self, ours, theirs, run, run_ours=None, tolerance=None):
        x = self.randn(3, 4, 8, dtype=theirs.cell.bias.dtype)
        found = with_gradients((run_ours or run)(ours, x), [x, *ours.parameters()])
        self.assert_close(
            found, with_gradients(run(theirs, x), [x, *theirs.parameters()]), tolerance
        )

    def test_compile_takes_it_as_one_graph(self):
        ours, theirs = twins(self.device)
        for backend in "aot_eager", "inductor":
            compiled = torch.compile(ours, fullgraph=True, backend=backend)
            self.assert_same(ours, theirs, Model.forward, lambda _, x, run=compiled: run(x))
        with torch.no_grad():
            x = self.randn(2, 5, 8)
            self.assert_close([compiled(x)], [theirs(x)])

    def test_compile_does_not_take_the_first_step_for_all(self):
        compiled = torch.compile(lmc.torch.scan, fullgraph=True, backend="aot_eager")
        xs = self.randn(4, 3, 2)
        zeros = torch.zeros_like(xs[0])
        for step, init in (
            (lambda v, x: (v + x - recurrences.Spike.apply(v), v), zeros),
            (lambda h, x: (h / len(h) + x, x), zeros[:1] + 1),
            (lambda h, x: (h / 2 + x.to(h.dtype) + 0 * x, x), zeros.long()),
        ):
            self.assert_as_loop(step, init, xs, scan=compiled)
        with torch.autocast(self.device, torch.bfloat16):
            for x in xs.float(), xs[:, :2].float():  # The second has a symbolic batch.
                found = compiled(lambda h, x: (h @ x.mT @ x, h), x[0], x)
                self.assertEqual([y.dtype for y in found], [torch.bfloat16, torch.float32])
        with self.assertRaisesRegex(Exception, "random number in Python|Random.random"):
            compiled(lambda h, x: (h + random.random(), x), zeros, xs)

    def test_an_exported_program_holds_all_that_it_needs(self):
        ours, theirs = twins(self.device)
        file = io.BytesIO()
        with torch.no_grad():
            torch.export.save(torch.export.export(ours, (self.randn(3, 4, 8).detach(),)), file)
        file.seek(0)
        lmc.torch._running.function.Function._known.clear()
        self.assert_same(torch.export.load(file).module(), theirs, lambda m, x: m(x))

    def test_func_grad(self):
        x = self.randn(3, 4, 8)

        def gradients(model):
            def loss(weights):
                return torch.func.functional_call(model, weights, x).square().sum()

            return torch.func.grad(loss)(dict(model.named_parameters()))

        ours, theirs = twins(self.device)
        found = list(gradients(ours).values())
        self.assert_close(
            found, torch.autograd.grad(theirs(x).square().sum(), [*theirs.parameters()])
        )

    def test_checkpoints_and_moved_activations(self):
        ours, theirs = twins(self.device)
        self.assert_same(
            ours, theirs, Model.forward, lambda m, x: checkpoint(m, x, use_reentrant=False)
        )

        def with_hooks(model, x):
            with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda x: x):
                return model(x)

        self.assert_same(ours, theirs, Model.forward, with_hooks)

    def test_checkpoints_of_layers_that_use_other_results(self):
        xs, w, v = self.randn(3, 5, 4), self.randn(4, 4), self.randn(4, 4)

        def step(h, x):
            gate = torch.sigmoid(h @ v + x)
            return torch.tanh(h @ w + x) * gate, gate

        def gradients(scan):
            def layer(xs, uses_both):
                h, ys = scan(step, torch.zeros_like(xs[0]), xs)
                return h + (ys if uses_both else xs)

            y = xs
            for uses_both in True, False:
                y = checkpoint(layer, y, uses_both, use_reentrant=False)
            return with_gradients(y, [xs, w, v])

        for _ in range(2):
            self.assert_close(gradients(lmc.torch.scan), gradients(loop))

    def test_results_may_change_in_place_and_be_differentiated_twice_over(self):
        ours, theirs = twins(self.device)
        x = self.randn(3, 4, 8)
        y = ours.layer(x)[0].mul_(2).sum()
        first, second = (torch.autograd.grad(y, x, retain_graph=True) for _ in range(2))
        self.assert_close(
            [*first, *second], 2 * torch.autograd.grad(2 * theirs.layer(x)[0].sum(), x)
        )

    def test_second_derivatives_raise(self):
        (ours, _), x = twins(self.device), self.randn(3, 4, 8)
        (gradient,) = torch.autograd.grad(ours(x).sum(), x, create_graph=True)
        with self.assertRaisesRegex(lmc.Error, "no second derivatives"):
            gradient.square().sum().backward()
        first = torch.func.grad(lambda x: ours(x).sum())
        with self.assertRaisesRegex(lmc.Error, "no second derivatives"):
            torch.func.grad(lambda x: first(x).square().sum())(x)

    def test_an_unused_output_adds_nothing_to_a_gradient(self):
        plans, h, xs = plans_compiled(self), self.randn(3, 4), self.randn(5, 3, 4)

        def step(h, x):
            return torch.tanh(h + x), (h, h.square().sum(1).sqrt())

        # The slope of the norm is infinite at 0.
        for init, used in (0 * h, 1), (0 * h, 1), (h, 2), (0 * h, 1):
            results = (run(step, init, xs)[1][:used] for run in (lmc.torch.scan, loop))
            self.assert_close(*(with_gradients(each, [init, xs]) for each in results))
        self.assertEqual(len(plans), 2)

    def test_16_bits_give_the_loops_types_and_at_most_twice_its_error(self):
        cell, xs = nn.LSTMCell(32, 32).to(self.device), self.randn(20, 8, 32, dtype=torch.float32)

        def results(run, dtype, autocast=None):
            module, x = copy.deepcopy(cell).to(dtype), xs.detach().to(dtype).requires_grad_()

            def step(state, x):
                state = module(x, state)
                return state, state[0]

            with torch.autocast(self.device, autocast, enabled=autocast is not None):
                found = run(step, (torch.zeros_like(x[0]),) * 2, x)
            return with_gradients(found, [x, *module.parameters()])

        exact = results(loop, torch.float64)

        def error(found):
            return max(
                ((a - b).norm() / b.norm()).item() for a, b in zip(found, exact, strict=True)
            )

        for how in (torch.bfloat16,), (torch.float16,), (torch.float32, torch.bfloat16):
            ours, theirs = results(lmc.torch.scan, *how), results(loop, *how)
            self.assertEqual([x.dtype for x in ours], [x.dtype for x in theirs])
            self.assertLess(error(ours), 2 * error(theirs))

    def test_layers_of_16_bits(self):
        ours, theirs = (model.layer for model in twins(self.device))
        x = self.randn(3, 4, 8)
        for dtype in torch.float16, torch.bfloat16:
            y, h = copy.deepcopy(ours).to(dtype)(x.to(dtype))
            self.assertEqual([y.dtype, h.dtype], [dtype] * 2)
            self.assert_close([y.double()], [theirs(x)[0]], 4 * torch.finfo(dtype).eps)


class CpuTest(Cases, TorchCase):
    def test_pickles_and_copies(self):
        ours, theirs = twins()
        file = io.BytesIO()
        torch.save(ours, file)
        file.seek(0)
        for other in copy.deepcopy(ours), torch.load(file, weights_only=False):
            self.assert_same(other, theirs, Model.forward)

    def test_forward_mode_and_vmap_raise(self):
        (ours, _), x = twins(), self.randn(3, 4, 8).detach()
        with forward_ad.dual_level(), self.assertRaisesRegex(lmc.Error, "no forward-mode"):
            ours.requires_grad_(False)(forward_ad.make_dual(x, x))
        with self.assertRaisesRegex(lmc.Error, "no forward-mode"):
            torch.func.jvp(ours, (x,), (x,))
        with self.assertRaisesRegex(lmc.Error, "under torch.vmap"):
            torch.vmap(ours)(x[None])

    @unittest.skipUnless(hasattr(torch.jit, "trace"), "this PyTorch has no torch.jit.trace")
    def test_tracing_says_why_not(self):
        (ours, _), x = twins(), self.randn(3, 4, 8)
        for module in ours, ours.layer:
            with self.assertRaisesRegex(lmc.Error, "cannot be traced .* ONNX"):
                torch.jit.trace(module, x)

    def test_two_ranks_train_as_one(self):
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(train_on_a_rank, (folder,), nprocs=2)


class GpuTest(Cases, TorchCase):
    device = "cuda"

    def test_a_capture_survives_the_collection_of_another_plan(self):
        x, graph = self.randn(3, 4, 8), torch.cuda.CUDAGraph()
        functions = lmc.torch._running.function.Function._known
        functions.clear()
        layer = lmc.torch.Recurrent("gru", 8, 5).to(x)
        layer(x)[0].sum().backward()
        with torch.cuda.graph(graph):
            functions.clear()
            gc.collect()
            doubled = 2 * x.detach()
        graph.replay()
        self.assert_close([doubled], [2 * x.detach()])

    def test_a_cuda_graph_holds_both_passes(self):
        ours, theirs = twins("cuda")
        x = self.randn(3, 4, 8)
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            with_gradients(ours(x), [x, *ours.parameters()])
        with torch.cuda.graph(graph, stream=side):
            found = with_gradients(ours(x), [x, *ours.parameters()])
        # As after hundreds of other steps.
        lmc.torch._running.function.Function._known.clear()
        lmc.torch._scan.history_of.cache_clear()
        gc.collect()
        for _ in range(2):
            x.data.normal_()
            graph.replay()
            self.assert_close(found, with_gradients(theirs(x), [x, *theirs.parameters()]))
