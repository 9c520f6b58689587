"""`lmrun call` and `lmrun bench` on graphs of any kind."""

import json
import math
import random
import struct

from harness import VOCABULARY, ToolCase, execute, has_gpu

CPU = ("--target", "cpu")
FILES = ("--inputs", "in", "--outputs", "out")
CODES = {"BOOL": "B", "I32": "i", "I64": "q", "F16": "e", "F32": "f", "F64": "d"}

AXPY = """
dim n = 1000
func @axpy(%a: f32[], %x: f32[n], %y: f32[n]) {
  %as = broadcast %a : f32[n]
  %ax = multiply %as, %x
  %sum = add %ax, %y
  return z = %sum
}
"""
KINDS = """
dim n = 8
func @forward(%keep: bool[n], %big: i64[n], %small: i32[], %x: f64[n], %unused: f32[]) {
  %twice = add %big, %big
  %square = multiply %small, %small
  %zero = subtract %x, %x
  %kept = select %keep, %x, %zero
  return mask = %keep, square = %square, twice = %twice, kept = %kept
}
func @other(%z: f32[n-5]) {
  return same = %z
}
"""
POLYNOMIALS = """
dim steps = 50
dim rows = 50
dim side = 50
func @f(%flat: f32[rows*steps], %edges: f32[2*steps+1], %square: f32[side*side]) {
  %a = iota axis=0 : i32[steps]
  %b = iota axis=0 : i32[rows]
  %c = iota axis=0 : i32[side]
  return steps = %a, rows = %b, side = %c
}
"""
LOOKUP = """
dim rows = 9
dim n = 9
parameter @table : f32[rows] = constant(7)
func @f(%ids: i32[n], %shift: f32[rows]) {
  %table = load @table : f32[rows]
  %moved = add %table, %shift
  %found = gather %moved, %ids
  return found = %found
}
"""
SLICE = """
dim n = 9
dim start = 0
dim size = 1
func @cut(%x: f32[n], %bounds: i64[2]) {
  %part = slice %x axis=0 start=start : f32[size]
  %total = reduce_sum %part axes=[0]
  return part = %part, total = %total
}
func @cut.dimensions(%bounds: i64[2]) {
  %n = constant value=n : i64[2]
  %inside = minimum %bounds, %n
  %first = slice %inside axis=0 start=0 : i64[1]
  %end = slice %inside axis=0 start=1 : i64[1]
  %count = subtract %end, %first
  %start = reshape %first : i64[]
  %size = reshape %count : i64[]
  return start = %start, size = %size
}
"""
HEAD = """
dim batch = 2
dim size = 2
parameter @w : f32[] = constant(1)
func @fit(%x: f32[batch,3], %count: i64[]) {
  %w = load @w : f32[]
  %head = slice %x axis=1 start=0 : f32[batch,size]
  %total = reduce_sum %head axes=[0,1]
  %loss = multiply %total, %w
  return loss = %loss
}
func @fit.dimensions(%count: i64[]) {
  return size = %count
}
"""
# Each axis becomes a kept and a summed one, of which one has extent 1.
SUM_ALONG = """
dim rows = 2
dim columns = 2
dim kept_rows = 1
dim summed_rows = 2
dim kept_columns = 2
dim summed_columns = 1
func @forward(%x: f32[rows,columns], %axis: i32[]) {
  %apart = reshape %x : f32[kept_rows,summed_rows,kept_columns,summed_columns]
  %y = reduce_sum %apart axes=[1,3]
  return y = %y
}
func @forward.dimensions(%axis: i32[]) {
  %zero = constant value=0 : i32[]
  %one = constant value=1 : i32[]
  %rows = constant value=rows : i32[]
  %columns = constant value=columns : i32[]
  %down = equal %axis, %zero
  %a = select %down, %one, %rows
  %b = select %down, %rows, %one
  %c = select %down, %columns, %one
  %d = select %down, %one, %columns
  return kept_rows = %a, summed_rows = %b, kept_columns = %c, summed_columns = %d
}
"""
EMPTY = """
dim m = 2
dim k = 2
func @f(%a: f64[m,k], %b: f64[k,2]) {
  %product = matmul %a, %b
  %top = reduce_max %a axes=[1]
  %joined = concat %product, %b axis=0
  return product = %product, top = %top, joined = %joined
}
"""


def tensor(dtype, *values):
    return dtype, [len(values)], list(values)


def scalar(dtype, value):
    return dtype, [], [value]


def serialize(tensors):
    """The header has no padding, so the tensors are aligned to nothing."""
    header, data = {}, b""
    for name, (dtype, shape, values) in tensors.items():
        start = len(data)
        data += struct.pack(f"<{len(values)}{CODES[dtype]}", *values)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def parse(content):
    (size,) = struct.unpack_from("<Q", content)
    tensors = {}
    for name, at in json.loads(content[8 : 8 + size]).items():
        code, start = CODES[at["dtype"]], 8 + size + at["data_offsets"][0]
        assert start % struct.calcsize(code) == 0, f"{name} is misaligned"
        values = struct.unpack_from(f"<{math.prod(at['shape'])}{code}", content, start)
        tensors[name] = at["dtype"], at["shape"], list(values)
    return tensors


AXPY_INPUTS = {"a": scalar("F32", 2), "x": tensor("F32", 1, 2, 3), "y": tensor("F32", 10, 20, 30)}
AXPY_OUTPUTS = {"z": tensor("F32", 12, 24, 36)}
KINDS_INPUTS = {
    "keep": tensor("BOOL", 1, 0, 1),
    "big": tensor("I64", 2**60 + 1, -1, 0),
    "small": scalar("I32", -7),
    "x": tensor("F64", 0.1, 0.2, 0.3),
    "unused": scalar("F32", 0),
}
KINDS_OUTPUTS = {
    "mask": tensor("BOOL", 1, 0, 1),
    "square": scalar("I32", 49),
    "twice": tensor("I64", 2**61 + 2, -2, 0),
    "kept": tensor("F64", 0.1, 0, 0.3),
}


class GraphCase(ToolCase):
    def setUp(self):
        super().setUp()
        graphs = {"axpy": AXPY, "kinds": KINDS, "polynomials": POLYNOMIALS, "lookup": LOOKUP}
        for name, text in graphs.items():
            self.write(name, text)
        self.write("out", "an earlier result")

    def call(self, model, inputs, *words, target=CPU):
        self.write("in", serialize(inputs))
        self.done = self.ok("lmrun", "call", model, *FILES, *target, *words)
        return parse(self.read("out"))

    def call_fails(self, pattern, model, inputs, *words):
        self.write("in", serialize(inputs))
        self.refused(pattern, "lmrun", "call", model, *FILES, *CPU, *words)


class CallTest(GraphCase):
    def test_takes_sizes_from_the_inputs(self):
        self.assertEqual(self.call("axpy", AXPY_INPUTS), AXPY_OUTPUTS)
        self.assertEqual(self.done.stdout, "z: f32[3]\n")
        ones = AXPY_INPUTS | {"x": tensor("F32", 4), "y": tensor("F32", 1)}
        self.assertEqual(self.call("axpy", ones, "--json"), {"z": tensor("F32", 9)})
        result = json.loads(self.done.stdout)
        self.assertEqual(result["outputs"], [{"name": "z", "type": "f32[1]"}])
        self.assertEqual((result["entry"], result["device"]), ("axpy", "cpu"))

    def test_keeps_every_type_and_compiles_only_forward(self):
        """At this size, @other would not compile."""
        self.assertEqual(self.call("kinds", KINDS_INPUTS), KINDS_OUTPUTS)
        z = tensor("F32", 1, 2)
        self.assertEqual(self.call("kinds", {"z": z}, "--entry", "other"), {"same": z})

    def test_converts_within_a_kind(self):
        mixed = AXPY_INPUTS | {"a": scalar("F16", 2), "x": tensor("F64", 1, 2, 3)}
        self.assertEqual(self.call("axpy", mixed), AXPY_OUTPUTS)
        self.assertIn("rounding 'x' from f64 to f32", self.done.stderr)
        self.assertNotIn("'a'", self.done.stderr)
        wide = self.call("axpy", mixed, "--precision", "f64")
        self.assertEqual(wide, {"z": tensor("F64", 12, 24, 36)})

    def test_solves_polynomial_extents(self):
        sizes = {"flat": 12, "edges": 7, "square": 25}
        inputs = {name: tensor("F32", *[0] * size) for name, size in sizes.items()}
        found = {name: t[1] for name, t in self.call("polynomials", inputs).items()}
        self.assertEqual(found, {"steps": [3], "rows": [4], "side": [5]})
        odd = inputs | {"square": tensor("F32", 0, 0)}
        self.call_fails(r"'square' in in is f32\[2\], .*side\*side", "polynomials", odd)

    def test_takes_a_plan(self):
        self.ok("lmc", "compile", "axpy", "-o", "plan", "--dim", "n=3", *CPU)
        self.assertEqual(self.call("plan", AXPY_INPUTS), AXPY_OUTPUTS)
        self.call_fails("'x'.*n=3 in the plan", "plan", AXPY_INPUTS | {"x": tensor("F32", 1)})

    def test_takes_weights(self):
        inputs = {"ids": tensor("I64", 1, 0, 1), "shift": tensor("F32", 1, 2)}
        self.assertEqual(self.call("lookup", inputs), {"found": tensor("F32", 9, 8, 9)})
        self.assertIn("has no weights", self.done.stderr)
        self.write("w", serialize({"table": tensor("F32", 10, 20)}))
        found = self.call("lookup", inputs, "--weights=w")
        self.assertEqual(found, {"found": tensor("F32", 22, 11, 22)})
        inputs["shift"] = tensor("F32", 1)
        self.call_fails("'shift'.*rows=2 from the weight 'table'", "lookup", inputs, "--weights=w")

    def test_a_model_folder_agrees_with_predict(self):
        self.new()
        self.train("--max-steps", 20, *CPU)
        inputs = {"predict.token": ("I32", [1, 1], [VOCABULARY.index("<eos>")])}
        _, _, called = self.call("run", inputs, "--entry", "predict")["predict.probabilities"]
        for best in self.result("predict", "run", "--prompt", "", *CPU)["top"]:
            self.assertAlmostEqual(called[VOCABULARY.index(best["token"])], best["probability"])
        self.call_fails("no entry point 'forward'.*train_step, validate", "run", inputs)


class CallShapesTest(GraphCase):
    def cut(self, start, end):
        return {"x": tensor("F32", 1, 2, 3, 4), "bounds": tensor("I64", start, end)}

    def test_values_decide_the_bounds_of_a_slice(self):
        self.write("slice", SLICE)
        for bounds, part in {(1, 3): [2, 3], (2, 2**63 - 1): [3, 4], (7, 9): []}.items():
            expected = {"part": tensor("F32", *part), "total": scalar("F32", sum(part))}
            self.assertEqual(self.call("slice", self.cut(*bounds)), expected)
        self.call_fails("size=-2, which cannot be an extent", "slice", self.cut(3, 1))
        short = self.cut(0, 1) | {"bounds": tensor("I64", 1)}
        self.call_fails(r"'bounds' is i64\[1\]", "slice", short)

    def test_a_plan_takes_only_the_values_that_it_was_compiled_for(self):
        self.write("slice", SLICE)
        sizes = ("--dim=n=4", "--dim=start=1", "--dim=size=2")
        self.ok("lmc", "compile", "slice", "-o", "plan", *sizes, *CPU)
        self.assertEqual(self.call("plan", self.cut(1, 3))["part"], tensor("F32", 2, 3))
        self.call_fails("make start=2, against start=1 in the plan", "plan", self.cut(2, 4))

    def test_commands_that_make_up_inputs_find_values_that_suit(self):
        self.write("slice", SLICE)
        sizes = ("--dim=n=40", "--dim=start=17", "--dim=size=6")
        self.ok("lmc", "compile", "slice", "-o", "plan", *sizes, *CPU)
        self.assertIn("passed", self.ok("lmc", "check", "plan").stdout)
        self.ok("lmrun", "bench", "plan", "--min-ms=1")
        self.refused("no values of 'bounds'", "lmc", "check", "plan", "--input=bounds=1:9")

    def test_training_checks_the_values_in_its_data(self):
        self.write("head", HEAD)
        x = ("F32", [40, 3], [1, 2, 4] * 40)
        self.write("two", serialize({"x": x, "count": scalar("I64", 2)}))
        self.write("three", serialize({"x": x, "count": scalar("I64", 3)}))
        train = ("lmrun", "train", "head", "--epochs=1", "--set=lr=1e-9", *CPU)
        self.ok(*train, "--data=two", "--out=run")
        self.assertAlmostEqual(self.result("eval", "run", "--data=two", *CPU)["loss"], 6, places=4)
        message = "'count' make size=3 in @{}, but the plan has size=2"
        self.refused(message.format("validate"), "lmrun", "eval", "run", "--data=three", *CPU)
        failed = execute(self.folder, *train, "--data=three", "--out=other")
        self.assertRegex(failed.stderr, message.format("(train_step|validate)"))
        self.assertEqual(failed.returncode, 1)

    def test_values_decide_an_axis(self):
        self.write("along", SUM_ALONG)
        x = ("F32", [2, 3], [1, 2, 3, 4, 5, 6])
        for axis, y in enumerate([("F32", [1, 3], [5, 7, 9]), ("F32", [2, 1], [6, 15])]):
            self.assertEqual(self.call("along", {"x": x, "axis": scalar("I64", axis)}), {"y": y})
        sizes = ("rows=3", "kept_rows=1", "summed_rows=2", "kept_columns=2", "summed_columns=1")
        dims = [f"--dim={size}" for size in sizes]
        self.refused("reshape.* has 6 elements", "lmc", "compile", "along", *dims, *CPU)

    def test_tensors_may_be_empty(self):
        empty = AXPY_INPUTS | {"x": tensor("F32"), "y": tensor("F32")}
        self.assertEqual(self.call("axpy", empty), {"z": tensor("F32")})
        self.assertEqual(self.call("axpy", empty, "--dim=n=0"), {"z": tensor("F32")})
        self.write("empty", EMPTY)
        outputs = self.call("empty", {"a": ("F64", [1, 0], []), "b": ("F64", [0, 2], [])})
        zeros = ("F64", [1, 2], [0, 0])
        self.assertEqual(
            outputs, {"product": zeros, "top": tensor("F64", -math.inf), "joined": zeros}
        )
        b = ("F64", [1, 2], [5, 6])
        outputs = self.call("empty", {"a": ("F64", [0, 1], []), "b": b})
        self.assertEqual(
            outputs, {"product": ("F64", [0, 2], []), "top": tensor("F64"), "joined": b}
        )
        self.new()
        self.refused("'batch' cannot be 0", "lmrun", "bench", "model.fbs", "--dim=batch=0")

    def test_a_graph_of_doubles_reports_f64(self):
        self.write("doubles", AXPY.replace("f32", "f64"))
        self.call("doubles", AXPY_INPUTS, "--json")
        self.assertEqual(json.loads(self.done.stdout)["precision"], "f64")
        self.assertIn(" in f64", self.ok("lmc", "compile", "doubles", *CPU).stderr)
        self.call("kinds", KINDS_INPUTS, "--json")
        self.assertEqual(json.loads(self.done.stdout)["precision"], "f32")


class CallErrorsTest(GraphCase):
    def test_names_the_tensor(self):
        for pattern, change in {
            "has a surplus 'w'": {"w": scalar("F32", 1)},
            r"'x' in in is i32\[3\], but @axpy takes f32\[n\]": {"x": tensor("I32", 1, 2, 3)},
            r"'a' in in is f32\[1\], but @axpy takes f32\[\]": {"a": tensor("F32", 1)},
            r"'y' in in is f32\[2\].*n=3 from the input 'x'": {"y": tensor("F32", 1, 2)},
        }.items():
            self.call_fails(pattern, "axpy", AXPY_INPUTS | change)
        self.call_fails("lacks 'a' and lacks 'x' and lacks 'y'", "axpy", {})
        self.call_fails("'x'.*n=4 from --dim", "axpy", AXPY_INPUTS, "--dim", "n=4")
        self.call_fails("no dimension 'm'", "axpy", AXPY_INPUTS, "--dim", "m=4")
        self.call_fails("no entry point 'f'.*one of axpy", "axpy", AXPY_INPUTS, "--entry", "f")
        for pattern, change in {
            "'keep' in in is i32": {"keep": tensor("I32", 1, 0, 1)},
            "'keep'.*neither 0 nor 1": {"keep": tensor("BOOL", 1, 2, 1)},
            "small.*4294967296": {"small": scalar("I64", 2**32)},
        }.items():
            self.call_fails(pattern, "kinds", KINDS_INPUTS | change)

    def test_a_failure_in_the_call_replaces_nothing(self):
        self.call_fails("17", "lookup", {"ids": tensor("I32", 17), "shift": tensor("F32", 1, 2)})
        self.write("reserved", AXPY.replace("z =", "__metadata__ ="))
        self.call_fails("reserves the name '__metadata__'", "reserved", AXPY_INPUTS)

    def test_spares_its_inputs(self):
        self.write("in", serialize(AXPY_INPUTS))
        (self.folder / "link").symlink_to("in")
        call = ("lmrun", "call", "axpy", *CPU, "--inputs")
        for path in ("in", "./in", "link", "axpy"):
            self.refused("would replace the input", *call, "in", "--outputs", path)
        self.refused("cannot write absent/out", *call, "in", "--outputs", "absent/out")
        self.refused("cannot read axpy as safetensors", *call, "axpy", "--outputs", "out")
        self.refused("--outputs is required", *call, "in", status=2)


class BenchGraphTest(GraphCase):
    BENCH = ("bench", *CPU, "--min-ms", 1)

    def test_times_any_entry_point_on_zeros(self):
        keys = {"step_ms", "device", "device_name", "precision", "entry", "arena_bytes", "model"}
        timed = self.result(*self.BENCH, "kinds")
        self.assertEqual((set(timed), timed["entry"]), (keys, "forward"))
        self.assertEqual(self.result(*self.BENCH, "kinds", "--entry=other")["entry"], "other")
        self.ok("lmc", "compile", "lookup", "-o", "plan", *CPU)
        report = self.ok("lmrun", *self.BENCH, "plan", "--profile").stdout
        self.assertRegex(report, r"(?s)found.*in all.*\nf: [\d.]+ us a call\n")

    def test_takes_sizes_and_values_from_a_file(self):
        self.write("in", serialize(AXPY_INPUTS))
        arenas = [
            self.result(*self.BENCH, "axpy", *words)["arena_bytes"]
            for words in (["--inputs=in"], ["--dim=n=3"], [])
        ]
        self.assertEqual(arenas[0], arenas[1])
        self.assertLess(arenas[0], arenas[2])
        self.write("in", serialize({"ids": tensor("I32", 17), "shift": tensor("F32", 1, 2)}))
        self.refused("17", "lmrun", *self.BENCH, "lookup", "--inputs=in")
        self.refused("lacks 'a'", "lmrun", *self.BENCH, "axpy", "--inputs=in")

    def test_a_language_model_keeps_its_own_rules(self):
        self.new()
        bench = ("lmrun", *self.BENCH, "model.fbs")
        self.refused("one of train_step, validate", *bench, "--entry=forward", status=2)
        self.refused("runs on random tokens", *bench, "--inputs=out", status=2)


class DotCase(GraphCase):
    def check_both_forms(self, *target):
        """Sums of these integers are exact in f64, in any order, and not in f32."""
        self.ok("three_argument_dot", "dot.fbs")
        draw = random.Random(0)
        for rows, columns in (1, 1), (1, 5), (5, 1), (37, 53), (1000, 1000):
            x, a, y = (draw.choices(range(-999, 999), k=k) for k in (rows, rows * columns, columns))
            inputs = {
                "x": tensor("F64", *x),
                "A": ("F64", [rows, columns], a),
                "y": tensor("F64", *y),
            }
            dot = sum(x[k // columns] * a[k] * y[k % columns] for k in range(len(a)))
            for entry in "map_reduce", "products":
                with self.subTest(entry=entry, rows=rows, columns=columns):
                    outputs = self.call("dot.fbs", inputs, "--entry", entry, target=target)
                    self.assertEqual(outputs, {"dot": scalar("F64", dot)})


class ThreeArgumentDotTest(DotCase):
    def test_on_the_cpu(self):
        self.check_both_forms(*CPU)


class ThreeArgumentDotOnGpuTest(DotCase):
    def test_on_the_gpu(self):
        if not has_gpu():
            self.skipTest("there is no GPU")
        self.check_both_forms("--target", "cuda")


class CallOnGpuTest(GraphCase):
    def test_keeps_every_type(self):
        if not has_gpu():
            self.skipTest("there is no GPU")
        self.assertEqual(self.call("kinds", KINDS_INPUTS, target=("--target=cuda",)), KINDS_OUTPUTS)
