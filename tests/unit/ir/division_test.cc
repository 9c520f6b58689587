#include "compiler/ir/division.h"

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "compiler/ir/bounds.h"

namespace lmc {
namespace {

const Dim kSteps = Dim::symbol("steps");

TEST(Division, RoundsDown) {
  for (const int64_t slope : {-3, 1, 4, 6}) {
    for (const int64_t offset : {-7, 0, 5}) {
      const Dim inner = floor_div(kSteps * slope + offset, 4);
      const Dim outer = floor_div(inner * kSteps + inner + 1, 3);
      for (int64_t steps = 0; steps < 13; ++steps) {
        const double first = std::floor(static_cast<double>(steps * slope + offset) / 4);
        const double second = std::floor((first * static_cast<double>(steps + 1) + 1) / 3);
        EXPECT_EQ(inner.evaluate({{"steps", steps}}), first) << to_string(inner);
        EXPECT_EQ(outer.evaluate({{"steps", steps}}), second) << to_string(outer);
        EXPECT_EQ(substitute(outer, [&](const std::string&) { return steps; }).extent(), second);
      }
    }
  }
}

TEST(Division, GivesEqualQuotientsOneForm) {
  EXPECT_EQ(floor_div(kSteps * 4 + 3, 2), kSteps * 2 + 1);
  EXPECT_EQ(floor_div(kSteps - 1, 2) + 1, floor_div(kSteps + 1, 2));
  EXPECT_EQ(floor_div(kSteps * 2 + 1, 4), floor_div(kSteps, 2));
  EXPECT_EQ(floor_div(floor_div(kSteps + 1, 2) + 1, 2), floor_div(kSteps + 3, 4));
}

TEST(Division, LastsThroughTextAndFiles) {
  const Module module = parse("dim n = 5\nstate @s : f32[floor_div(3*n-1,2)]", "text");
  const Dim extent = read_model(write_model(module), "file").globals.front().type.shape.front();
  EXPECT_EQ(to_string(extent), "floor_div(n+1,2)+n-1");
  EXPECT_EQ(dimensions_in(extent), std::set<std::string>{"n"});
}

TEST(Division, RefusesWhatItCannotKnow) {
  const Dim bounded = Dim::symbol("n", std::make_shared<const Bindings>(Bindings{{"n", 9}}));
  EXPECT_EQ(floor_div(bounded * 2 + 1, 2).bound(), 9);
  EXPECT_THROW(floor_div(bounded, 2), NeedsFixedShape);
  EXPECT_THROW(floor_div(kSteps, 0), Error);
  for (const char* damaged : {"floor_div(n,0)", "floor_div(n)", "floor_div(,2)", "floor_div(n),2)"})
    EXPECT_THROW(Dim::symbol(damaged).evaluate({{"n", 1}}), Error) << damaged;
}

}  // namespace
}  // namespace lmc
