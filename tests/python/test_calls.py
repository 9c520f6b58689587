"""The calls with no state that lmc.torch stands on, here on NumPy's memory and on a mock GPU."""

import sys

import numpy as np

import lmc
from harness import ToolCase
from lmc import _core
from mock_nvidia import MockGpuCase

MODEL = """
dim steps = 3
func @run(%xs: f32[steps,2,4], %dy: f32[steps,2,4], %w: f32[4,4]) {
  %h0 = constant value=0 : f32[2,4]
  %last, %ys = scan carry(%h = %h0) over(%x = %xs) {
    %hw = matmul %h, %w
    %sum = add %x, %hw
    %next = tanh %sum
    yield carry(%next) emit(%next)
  }
  %terms = multiply %ys, %dy
  %loss = reduce_sum %terms axes=[0,1,2]
  %dxs, %dw = gradient %loss, %xs, %w
  return ys = %ys, dxs = %dxs, dw = %dw
}
"""

# The mock's kernels do nothing, so any aligned number will do for an address.
ON_A_MOCK_GPU = """
import sys, lmc
call = lmc._core._Call(lmc.Model.load("model.lmir"), gpu=0, precision="f32", bounds={"steps": 3},
                       later_inputs=["dy"], later_outputs=["dxs", "dw"], threads=0)
for label, address in ("first", 256), ("other", 512), ("second", 256), ("third", 256):
    print(label, file=sys.stderr, flush=True)
    call.forward([address] * 3, [3], 256, 256, 0)
    call.backward([address] * 5, [3], 256, 256, 0)
call.check(True)
"""


def expected(xs, dy, w):
    hs = [np.zeros_like(xs[0])]
    for x in xs:
        hs.append(np.tanh(x + hs[-1] @ w))
    dxs, dh = np.zeros_like(xs), 0
    for t in reversed(range(len(xs))):
        dxs[t] = (dy[t] + dh) * (1 - hs[t + 1] ** 2)
        dh = dxs[t] @ w.T
    return np.stack(hs[1:]), dxs, sum(h.T @ dx for h, dx in zip(hs[:-1], dxs, strict=True))


def addresses(*arrays):
    return [array.ctypes.data for array in arrays]


class CallTest(ToolCase):
    def compile(self, text, steps):
        self.write("model.lmir", text)
        return _core._Call(
            lmc.Model.load(self.folder / "model.lmir"),
            gpu=None,
            precision="f32",
            bounds={"steps": steps},
            later_inputs=["dy"],
            later_outputs=["dxs", "dw"],
            threads=1,
        )

    def check_pass(self, call, steps):
        random = np.random.default_rng(steps)
        xs, dy = (random.random((steps, 2, 4), np.float32) for _ in range(2))
        w = random.random((4, 4), np.float32) - 0.5
        ys, dxs, dw = np.empty_like(xs), np.empty_like(xs), np.empty_like(w)
        blocks = [np.full(size, 255, np.uint8) for size in call.sizes([steps])]
        saved, forward, backward = addresses(*blocks)
        call.forward(addresses(xs, w, ys), [steps], saved, forward, 0)
        call.backward(addresses(xs, w, dy, dxs, dw), [steps], saved, backward, 0)
        for actual, wanted in zip((ys, dxs, dw), expected(xs, dy, w), strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-5)

    def test_forward_then_backward(self):
        call = self.compile(MODEL, 5)
        self.assertIn("@run.backward", call.explanation)
        self.assertFalse(call.has_indices)
        self.check_pass(call, 5)
        with self.assertRaisesRegex(lmc.Error, "2 inputs and 1 output"):
            call.forward([], [5], 0, 0, 0)

    def test_one_plan_for_any_steps_up_to_its_bound(self):
        call = self.compile(MODEL, 1 << 16)
        for steps in 1, 2, 9, 2:
            self.check_pass(call, steps)
        self.assertLess(call.sizes([9])[0], 2048)
        with self.assertRaisesRegex(lmc.Error, "outside 1 to its bound of 65536"):
            call.sizes([1 << 17])

    def test_a_model_that_needs_a_fixed_shape_says_so(self):
        second = "%second = slice %ys axis=0 start=1 : f32[1,2,4]\n  return second = %second,"
        with self.assertRaisesRegex(_core._NeedsFixedShape, "may not fit"):
            self.compile(MODEL.replace("return", second), 5)
        self.assertTrue(issubclass(_core._NeedsFixedShape, lmc.Error))


class MockGpuTest(MockGpuCase):
    def test_a_call_that_comes_again_becomes_a_graph(self):
        self.write("model.lmir", MODEL)
        self.set(MOCK_TRACE=1)
        log = self.ok(sys.executable, "-c", ON_A_MOCK_GPU).stderr
        captures = "mock: capture\nmock: end\n" * 2
        self.assertEqual(log[log.index("first") :], f"first\nother\nsecond\n{captures}third\n")
