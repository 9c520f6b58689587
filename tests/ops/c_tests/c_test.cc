// Every case as emitted C, forward and backward, against the interpreter.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/backends/c/names.h"
#include "compiler/formats/text.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "support/format.h"
#include "tests/ops/c_tests/emitted_module.h"
#include "tests/ops/cases/case.h"
#include "tools/check/deviation.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

// In C a parameter is a constant.
void make_stored_globals_state(Module& module) {
  for (const Function& function : module.functions) {
    for (const Node& node : function.body.nodes) {
      if (!node.is(kStore)) continue;
      std::ranges::find(module.globals, node.text("global"), &Global::name)->kind =
          Global::Kind::kState;
    }
  }
}

using Ops = ::testing::TestWithParam<Group>;

TEST_P(Ops, MatchTheInterpreter) {
  Module all;
  NamedElements data;
  for (const Case& test_case : GetParam().cases) data.merge(record(test_case, all).data);
  make_stored_globals_state(all);
  EmittedModule emitted(std::move(all), data);

  for (const Case& test_case : GetParam().cases) {
    Module module;
    const RecordedCase recorded = record(test_case, module);
    run_pass("differentiate", module, {});
    Interpreter interpreter(module);
    const Precision precision = test_case.uses_bf16  ? Precision::kBF16
                                : test_case.uses_f16 ? Precision::kTF32
                                                     : Precision::kF32;
    EXPECT_EQ(
        mismatches(run(recorded, emitted), run(recorded, interpreter), tolerance_of(precision)),
        "");
  }
}

// Each way to pack weights, with whole tiles and parts of tiles.
Group weight_cases() {
  return {"weights",
          {{"one_row",
            [](Inputs& in) {
              return Values{matmul(in.floats({1, 9}), in.global({9, 421}))};
            }},
           {"transposed",
            [](Inputs& in) {
              return Values{matmul(in.floats({15, 9}), transpose(in.global({150, 9})))};
            }},
           {"on_the_left",
            [](Inputs& in) {
              return Values{matmul(in.global({70, 33}), in.floats({33, 2}))};
            }},
           {"sliced",
            [](Inputs& in) {
              const Value part = slice(slice(in.global({9, 40}), 0, 2, 5), 1, 3, 21);
              return Values{matmul(in.floats({3, 5}), part)};
            }},
           {"batched", [](Inputs& in) {
              return Values{matmul(in.floats({3, 2, 7}), in.global({3, 7, 18}))};
            }}}};
}

std::vector<Group> groups() {
  std::vector<Group> all = all_groups();
  all.push_back(weight_cases());
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Ops, ::testing::ValuesIn(groups()), ::testing::PrintToStringParamName());

// The verifier refuses such names, but the source does not rely on that.
TEST(Names, EndNoCommentOrString) {
  const std::string name = "*/\"?\?/\n#x\\\xff";
  EXPECT_EQ(c::string_literal(name), R"("\052/\042\077\077/\012#x\134\377")");
  c::Identifiers identifiers;
  EXPECT_EQ(identifiers.make("in", name), "in_x");
  EXPECT_EQ(identifiers.make("in", "x"), "in_x_2");
  EXPECT_EQ(identifiers.make("in", "x.2"), "in_x_2_2");
}

// A plan takes these from the processor or the math library.
TEST(OwnFunctions, AgreeWithTheMathLibrary) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Elements numbers{std::nan("")};
  for (const float size : {0.0f, 2e-38f, 1e-9f, 0.3f, 0.5f, 0.99999f, 1.0f, 1.4142f, 1.4143f, 2.0f,
                           3.0f, 7.5f, 49.0f, 127.0f, 8388609.0f, 1e20f, 3e38f, kInfinity})
    numbers.insert(numbers.end(), {size, -size});
  Elements xs, ys;
  for (const double x : numbers) {
    xs.insert(xs.end(), numbers.size(), x);
    ys.insert(ys.end(), numbers.begin(), numbers.end());
  }
  EmittedModule emitted(parse(strf(R"(func @f(%x: f32[{0}], %y: f32[{0}]) {{
    %root = sqrt %x
    %power = pow %x, %y
    %sine = sin %x
    return %root, %power, %sine
  }})",
                                   xs.size()),
                              "functions"),
                        {});
  emitted.write("x", xs);
  emitted.write("y", ys);
  emitted.run("f");

  const auto expect = [&](const std::string& output, double tolerance, auto exact) {
    const Elements actual = emitted.read(output);
    for (size_t i = 0; i < xs.size(); ++i) {
      auto wanted = static_cast<float>(exact(xs[i], ys[i]));
      if (std::fpclassify(wanted) == FP_SUBNORMAL) wanted = 0;
      const bool is_near =
          std::isfinite(wanted) && std::abs(actual[i] - wanted) <= tolerance * std::abs(wanted);
      EXPECT_TRUE(is_near || actual[i] == wanted || (std::isnan(actual[i]) && std::isnan(wanted)))
          << strf("{} of {}, {} is {}, not {}", output, xs[i], ys[i], actual[i], wanted);
    }
  };
  expect("root", 0, [](double x, double) { return std::sqrt(x); });
  expect("power", 0x1p-23, [](double x, double y) { return std::pow(x, y); });
  expect("sine", 0x1p-22, [](double x, double) { return std::sin(x); });
}

}  // namespace
}  // namespace lmc::testing
