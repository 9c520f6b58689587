"""`lmc compile --emit c`: the source, built and run as a user would, for three processors."""

import math
import random
import re
import shutil
import subprocess
from array import array

import manual
from harness import BIN, ROOT, TIMEOUT, ToolCase
from weights_file import Tensor, parse, serialize

STRICT = "-std=c99 -Wall -Wextra -pedantic -Werror -O2"
FRAMES, STEPS, INPUTS, UNITS, OUTPUTS = 20, 7, 5, 37, 19

# No extent is a whole number of vectors.
STREAM = f"""
dim steps = {STEPS}
parameter @w : f32[{UNITS},{INPUTS}]
parameter @r : f32[{UNITS},{UNITS}]
parameter @head : f16[{UNITS},{OUTPUTS}]
state @h : f32[1,{UNITS}] = constant(0.25)

func @forward(%xs: f32[steps,1,{INPUTS}]) {{
  %w = load @w : f32[{UNITS},{INPUTS}]
  %r = load @r : f32[{UNITS},{UNITS}]
  %narrow = load @head : f16[{UNITS},{OUTPUTS}]
  %h0 = load @h : f32[1,{UNITS}]
  %wt = transpose %w permutation=[1,0]
  %last, %hs = scan carry(%h = %h0) over(%x = %xs) {{
    %xw = matmul %x, %wt
    %hr = matmul %h, %r
    %sum = add %xw, %hr
    %gate = sigmoid %xw
    %bent = tanh %sum
    %next = multiply %gate, %bent
    yield carry(%next) emit(%next)
  }}
  store @h, %last
  %head = cast %narrow : f32[{UNITS},{OUTPUTS}]
  %logits = matmul %hs, %head
  %e = exp %logits
  %total = reduce_sum %e axes=[2]
  %column = reshape %total : f32[steps,1,1]
  %totals = broadcast %column : f32[steps,1,{OUTPUTS}]
  %root = sqrt %totals
  %sine = sin %logits
  %power = pow %root, %sine
  %log = log %power
  %ys = erf %log
  return %ys
}}
"""

# Its names are keywords, macros and comments of C, and collide once they are identifiers.
HOSTILE = """
parameter @"//w" : f32[3,2]
state @int : f32[2]
state @"int/" : f32[2] = constant(-inf)

func @"3-main//"(%"a.b": i32[], %"a/b": f32[2], %__FILE__: f32[2]) {
  %table = load @"//w" : f32[3,2]
  %row = gather %table, %"a.b"
  %sum = load @int : f32[2]
  %most = load @"int/" : f32[2]
  %scaled = multiply %row, %"a/b"
  %more = add %sum, %scaled
  %higher = maximum %most, %__FILE__
  store @int, %more
  store @"int/", %higher
  return "state" = %more, "//" = %higher
}
"""

# Both models in one program, which runs the stream twice. It needs no library either.
CALLER = """
#include "stream.h"
#include "odd-names.h"

static const float xs[] = {{{xs}}};
static stream_state stream;
static odd_names_state odd;
float results[{count}];

int compute(void) {{
  const float scale[2] = {{2, 3}}, low[2] = {{-5, -7}};
  const int32_t row = 1, no_row = 3;
  float* next = results;
  int failed = 0;
  stream_init(&stream);
  odd_names_init(&odd);
  for (int pass = 0; pass < 2; ++pass, stream_reset(&stream)) {{
    for (int frame = 0; frame < {frames}; ++frame, next += {frame_out})
      failed |= stream_run_forward(&stream, xs + frame * {frame_in}, next);
    failed |= odd_names_run_3_main(&odd, &row, scale, low, results + {count} - 4,
                                   results + {count} - 2);
  }}
  float ignored[2];
  const int fault = odd_names_run_3_main(&odd, &no_row, scale, low, ignored, ignored);
  return failed || fault == 0 || odd_names_message(fault)[0] != 'i';
}}
"""

ONE_CALL = """
#include "m.h"
static m_state state;
float results[{count}];
int compute(void) {{ return m_init(&state), m_run_forward({arguments}); }}
"""

HOSTED = """
#include <stdio.h>
int main(void) { return compute() || fwrite(results, sizeof results, 1, stdout) != 1; }
"""

BARE_AARCH64 = r"""
static void call_linux(long number, long a, const void* b, long c) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x2 __asm__("x2") = c;
  register const void* x1 __asm__("x1") = b;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
}
void _start(void) {
  enum { kWrite = 64, kExit = 93 };
  const int failed = compute();
  call_linux(kWrite, 1, results, sizeof results);
  call_linux(kExit, failed, 0, 0);
}
"""

NODE = """
const fs = require("fs");
const {exports: m} = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync("program")));
process.exitCode = m.compute();
fs.writeSync(1, new Uint8Array(m.memory.buffer, m.results.value, 4 * process.argv[2]));
"""


def drawn(*shape: int) -> Tensor:
    source = random.Random(str(shape))
    return Tensor(list(shape), [source.uniform(-0.4, 0.4) for _ in range(math.prod(shape))])


def literals(tensor: Tensor) -> str:
    return ",".join(value.hex() for value in array("f", tensor.values))


class CCase(ToolCase):
    def need(self, *programs: str) -> None:
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"there is no {program}")

    def shell(self, command: str) -> bytes:
        done = subprocess.run(
            ["sh", "-ec", command],
            cwd=self.folder,
            capture_output=True,
            timeout=TIMEOUT,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        return done.stdout

    def assert_near(self, actual: bytes, expected: list[float], tolerance: float) -> None:
        errors = [abs(a - b) for a, b in zip(array("f", actual), expected, strict=True)]
        self.assertEqual([error for error in errors if not error <= tolerance], [])


class TwoModelsInCTest(CCase):
    """The C, a frame at a time, against a plan that takes the whole stream in one call."""

    def setUp(self) -> None:
        super().setUp()
        xs = drawn(FRAMES * STEPS, 1, INPUTS)
        weights = {
            "w": drawn(UNITS, INPUTS),
            "r": drawn(UNITS, UNITS),
            "head": drawn(UNITS, OUTPUTS),
        }
        self.write("stream.lmir", STREAM)
        self.write("w", serialize(weights))
        self.write("in", serialize({"xs": xs}))
        self.write("odd.lmir", HOSTILE)
        self.write("table", serialize({"//w": Tensor([3, 2], range(6))}))
        self.ok("lmc", "compile", "stream.lmir", "--weights=w", "--emit=c")
        self.ok("lmc", "compile", "odd.lmir", "--weights=table", "--emit=c", "-o", "odd-names.c")
        files = "--weights=w", "--inputs=in", "--outputs=out"
        self.ok("lmrun", "call", "stream.lmir", "--target=cpu", *files)
        self.expected = [*parse(self.read("out"))["ys"].values] * 2 + [8, 18, -5, -7]
        self.caller = CALLER.format(
            xs=literals(xs),
            count=len(self.expected),
            frames=FRAMES,
            frame_in=STEPS * INPUTS,
            frame_out=STEPS * OUTPUTS,
        )

    def check(self, compiler: str, start: str = HOSTED, run: str = "./program") -> None:
        with self.subTest(compiler):
            self.write("main.c", self.caller + start)
            build = f"{compiler.replace(' ', f' {STRICT} ', 1)} main.c stream.c odd-names.c"
            self.assert_near(self.shell(f"{build} -o program; {run}"), self.expected, 1e-5)

    def test_gcc(self):
        self.need("gcc")
        self.check("gcc -march=native -mno-avx512f")
        self.check("gcc -DLMC_PLAIN_C -O1 -fsanitize=address")

    def test_clang(self):
        self.need("clang")
        self.check("clang -march=native -fno-math-errno")

    def test_aarch64(self):
        self.need("clang", "ld.lld", "qemu-aarch64")
        compiler = "clang --target=aarch64-linux-gnu -ffreestanding -nostdlib -static -fuse-ld=lld"
        self.check(compiler, BARE_AARCH64, "qemu-aarch64 program")

    def test_wasm32(self):
        self.need("clang", "wasm-ld", "node")
        self.write("run.js", NODE)
        compiler = "clang --target=wasm32 -msimd128 -nostdlib -Wl,--no-entry,--export-all"
        self.check(compiler, "", f"node run.js {len(self.expected)}")

    def test_objects_need_nothing_and_export_only_their_own_names(self):
        self.need("gcc", "g++", "nm")
        for level in ("-O0", "-O3"):
            symbols = self.shell(
                f"gcc {STRICT} {level} -fno-stack-protector -c stream.c; nm -gj stream.o"
            )
            wanted = [f"stream_{name}" for name in ("init", "message", "reset", "run_forward")]
            self.assertEqual(symbols.decode().split(), wanted)
        self.shell("g++ -Wall -Wextra -pedantic -Werror -fsyntax-only -x c++ odd-names.h")
        self.assertRegex(self.shell("gcc -ffast-math -E stream.c 2>&1 >/dev/null || :"), b"without")


class EmitCTest(CCase):
    def test_the_manual(self):
        self.need("cc")
        manual.extract(ROOT / "docs/real-time.md", self.folder, "An example")
        printed = self.shell(f'PATH="{BIN}:$PATH"; . ./commands.sh')
        self.assertEqual(printed, b"0 8 4 2\n1 0.5 3 1.5\n")

    def test_real_models_give_their_stored_outputs(self):
        self.need("cc")
        for name in ("amp16", "amp40", "dtln_1"):
            folder = self.outside_data(f"data/real-models/{name}")
            with self.subTest(name):
                self.ok("lmc", "import", folder / "model.onnx", "-o", name)
                self.ok("lmc", "compile", name, "--emit=c", "-o", "m.c")
                inputs, outputs = (
                    parse((folder / f"{side}.safetensors").read_bytes()) for side in ("in", "out")
                )
                arguments, expected = ["&state"], []
                for side, port in re.findall(r' (in|out)_\w+: "(.*)"', self.read("m.h").decode()):
                    if side == "in":
                        arguments.append(f"(const float[]){{{literals(inputs[port])}}}")
                    else:
                        arguments.append(f"results + {len(expected)}")
                        expected += outputs[port].values
                caller = ONE_CALL.format(count=len(expected), arguments=",".join(arguments))
                self.write("main.c", caller + HOSTED)
                build = f"cc {STRICT} -march=native main.c m.c -o program"
                self.assert_near(self.shell(f"{build}; ./program"), expected, 1e-4)

    def test_a_trained_model_keeps_what_infers(self):
        self.need("cc")
        self.new(epochs=1)
        self.refused("--emit c needs weights", "lmc", "compile", "model.fbs", "--emit=c")
        self.train("--target=cpu")
        command = "lmc", "compile", "run", "--emit=c", "-o", "lm.c"
        self.refused("@train_step changes the parameter", *command, "--entry=train_step")
        self.ok(*command)
        entries = re.findall(r"int lm_run_(\w+)", self.read("lm.h").decode())
        self.assertIn("predict", entries)
        self.assertNotIn("train_step", entries)
        self.shell(f"cc {STRICT} -O0 -c lm.c")

    def test_refusals(self):
        def refused(pattern: str, model: str, *words: str, status: int = 1) -> None:
            self.write("m.lmir", model)
            self.refused(pattern, "lmc", "compile", "m.lmir", "--emit=c", *words, status=status)

        plain = "func @f(%x: f32[4]) { %y = exp %x return %y }"
        refused("needs -o NAME.c", plain, "-o", "m.h")
        refused("cannot start the names of C functions", plain, "-o", 'a"b.c')
        refused("cannot start the names of C functions", plain, "-o", "3d.c")
        refused("--precision.*makes no plan", plain, "--precision=int8", status=2)
        refused("exp of an f64 needs a math library", plain.replace("f32", "f64"))
        refused(
            "the state 's' starts at random",
            "state @s : f32[] = normal(0, 1) func @f() { %y = load @s : f32[] return %y }",
        )
        refused(
            "values of the inputs of @f decide",
            "dim n = 2 func @f(%size: i64[], %x: f32[n]) { return y = %x }"
            "func @f.dimensions(%size: i64[]) { return n = %size }",
        )
        (self.folder / "m.h").mkdir()
        refused("the header m.h is a folder", plain)
