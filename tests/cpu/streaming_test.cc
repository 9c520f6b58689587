// What a CPU plan does for small models: generated loops and matmuls, and concats in pieces.
#include <gmock/gmock.h>

#include <random>
#include <string>
#include <string_view>

#include "compiler/driver/compile.h"
#include "compiler/formats/text.h"
#include "tools/check/compiled_module.h"
#include "tools/check/deviation.h"
#include "tools/reference/interpreter.h"

namespace lmc {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// Calls the function three times, and changes the parameters before the last. Returns what the
/// plan says of itself.
std::string check(std::string_view text, const Target& target = Target::host_cpu()) {
  const Module module = parse(text, "the test");
  const Function& function = module.functions.front();
  const Compilation compilation =
      compile(parse(text, "the test"), {.target = target, .takes_strided_views = false});
  CompiledModule compiled(load_plan(compilation.plan, "the plan"));
  Interpreter interpreter(module);
  std::minstd_rand generator(1);
  const auto draw = [&](const std::string& name, const Type& type) {
    Elements numbers(type.elements().extent());
    for (double& x : numbers) x = std::uniform_real_distribution<float>(-0.5, 0.5)(generator);
    compiled.write(name, numbers);
    interpreter.write(name, numbers);
  };
  const auto compare = [&](const std::string& name) {
    EXPECT_LT(Deviation::measure(compiled.read(name), interpreter.read(name)).relative(), 1e-5)
        << name;
  };
  for (int call = 0; call < 3; ++call) {
    for (const Global& global : module.globals) {
      if (call == 0 || (call == 2 && global.kind == Global::Kind::kParameter))
        draw(global.name, global.type);
    }
    for (const Value input : function.body.arguments()) draw(input.name(), input.type());
    compiled.run(function.name);
    interpreter.run(function.name);
    for (const std::string& output : function.output_names) compare(output);
    for (const Global& global : module.globals) compare(global.name);
  }
  return compilation.explanation;
}

// Rows that fill no whole vector, weights on either side, a batch, and a loop within a loop.
TEST(SmallWork, IsRightForEachWidthOfVector) {
  constexpr std::string_view kModel = R"(
    parameter @gain : f32[1,19]
    parameter @r : f32[19,19]
    parameter @left : f32[7,5]
    parameter @heads : f32[2,19,11]
    func @f(%xs: f32[5,2,1], %h0: f32[2,19], %frame: f32[5,37]) {
      %gain = load @gain : f32[1,19]
      %r = load @r : f32[19,19]
      %rt = transpose %r permutation=[1,0]
      %last, %hs = scan carry(%h = %h0) over(%x = %xs) reverse=1 {
        %in = matmul %x, %gain
        %settled = scan carry(%g = %h) steps=2 {
          %mixed = matmul %g, %rt
          %sum = add %mixed, %in
          %next = tanh %sum
          yield carry(%next)
        }
        yield carry(%settled) emit(%settled)
      }
      %heads = load @heads : f32[2,19,11]
      %each = contract %hs, %heads subscripts="tbk,bkn->btn"
      %left = load @left : f32[7,5]
      %filtered = matmul %left, %frame
      return %last, %each, %filtered
    })";
  const Target host = Target::host_cpu();
  EXPECT_THAT(check(kModel), HasSubstr("panels of @r"));
  check(kModel, Target::parse("cpu:x86-64"));
  if (host.architecture.starts_with("x86-64-v4")) check(kModel, Target::parse("cpu:x86-64-v3"));
}

TEST(SmallWork, TakesAMatmulThatInt8LeavesInF32) {
  constexpr std::string_view kModel = R"(
    parameter @w : f32[16,4]
    func @f(%x: f32[8,16]) {
      %w = load @w : f32[16,4]
      %y = matmul %x, %w
      return %y
    })";
  const CompileOptions options{Target::parse("cpu:x86-64-v3"), Precision::kInt8};
  EXPECT_THAT(compile(parse(kModel, "the test"), options).explanation, HasSubstr("panels of @w"));
}

TEST(Pieces, ShiftAndSwapAStateThatOthersRead) {
  check(R"(
    state @cache : f32[3,4,33]
    state @pair : f32[2,40]
    func @f(%x: f32[3,1,33]) {
      %cache = load @cache : f32[3,4,33]
      %kept = slice %cache axis=1 start=1 : f32[3,3,33]
      %shifted = concat %kept, %x axis=1
      store @cache, %shifted
      %pair = load @pair : f32[2,40]
      %first = slice %pair axis=0 start=0 : f32[1,40]
      %second = slice %pair axis=0 start=1 : f32[1,40]
      %swapped = concat %second, %first axis=0
      store @pair, %swapped
      %change = subtract %shifted, %cache
      return %change
    })");
}

TEST(Pieces, GoThroughReshapesAndTransposes) {
  const std::string explanation = check(R"(
    func @f(%a: f32[2,3,20], %b: f32[2,1,20], %c: f32[70]) {
      %bent = tanh %b
      %rows = concat %a, %bent axis=1
      %turned = transpose %rows permutation=[2,0,1]
      %flat = reshape %turned : f32[160]
      %all = concat %c, %flat axis=0
      %wide = concat %a, %a axis=2
      %squares = multiply %wide, %wide
      return %all, %squares
    })");
  EXPECT_THAT(explanation, HasSubstr("kernel %wide"));
  EXPECT_THAT(explanation, Not(HasSubstr("kernel %flat")));
}

}  // namespace
}  // namespace lmc
