"""The node cases that the onnx package generates, for operators that the stored ones leave out.
An operator's cases lie side by side in one model, since each model costs a run of the C++
compiler."""

import importlib
import re

import numpy as np
from onnx import compose, helper
from onnx.backend.test.case import node as generated

from onnx_case import OnnxCase

# lmc has no sequences, optional values or unsigned integers of 32 and 64 bits, and NumPy's
# safetensors have no bf16. An expanded case is made of other operators.
LEFT_OUT = re.compile("_seq|_opt|uint32|uint64|bfloat16|_expanded")
# Floats that decide a shape.
CONSTANTS = {"scales", "start", "limit", "delta"}


def cases_of(module):
    earlier = len(generated._NodeTestCases)
    importlib.import_module(f"{generated.__name__}.{module}")
    return [each for each in generated._NodeTestCases[earlier:] if not LEFT_OUT.search(each.name)]


def widened(tensor):
    tensor = np.asarray(tensor)
    return tensor.astype(np.int32) if tensor.dtype.kind in "iu" and tensor.itemsize < 4 else tensor


class GeneratedNodeTest(OnnxCase):
    def check(self, module):
        cases = cases_of(module)
        empty = helper.make_graph([], module, [], [])
        whole = helper.make_model(empty, opset_imports=cases[0].model.opset_import)
        inputs, wanted, options = {}, {}, []
        for case in cases:
            graph = compose.add_prefix(case.model, f"{case.name}.").graph
            whole.graph.MergeFrom(graph)
            given, results = case.data_sets[0]
            for declared, tensor in zip(graph.input, map(widened, given), strict=True):
                if declared.name.split(".")[1] in CONSTANTS and tensor.dtype.kind == "f":
                    options += ["--const", f"{declared.name}={','.join(map(str, tensor.flat))}"]
                else:
                    inputs[declared.name] = tensor
            wanted |= {y.name: widened(x) for y, x in zip(graph.output, results, strict=True)}
        self.imported(self.save(whole), *options)
        found = self.call(inputs)
        self.assertEqual(found.keys(), wanted.keys())
        for name, tensor in wanted.items():
            with self.subTest(name):
                # ONNX's own runner allows 1e-3, which is one step of an f16.
                share = 1e-3 if tensor.dtype == np.float16 else 1e-4
                np.testing.assert_allclose(found[name], tensor, share, 1e-6, strict=True)

    def test_control_flow(self):
        for module in ("if_", "loop"):
            self.check(module)

    def test_elementwise(self):
        for module in ("ceil", "hardswish", "isnan", "mod", "prelu"):
            self.check(module)

    def test_instance_normalization(self):
        self.check("instance_normalization")

    def test_pad(self):
        self.check("pad")

    def test_range(self):
        self.check("rangeop")

    def test_resize(self):
        for module in ("resize", "upsample"):
            self.check(module)

    def test_reverse_sequence(self):
        self.check("reversesequence")

    def test_scatter(self):
        for module in ("scatterelements", "scatternd"):
            self.check(module)
