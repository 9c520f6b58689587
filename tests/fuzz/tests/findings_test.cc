// Inputs that once crashed a reader, or broke what readers.cc requires of it.

#include <gmock/gmock.h>

#include <cmath>

#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "compiler/plan/describe.h"
#include "schema/envelope.h"
#include "schema/plan_generated.h"
#include "support/error.h"
#include "tests/fuzz/readers.h"
#include "tests/fuzz/seeds.h"
#include "tools/training/trainer/line_chart.h"

namespace lmc::fuzz {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void expect_refused(std::string_view reader, std::string_view input, const std::string& message) {
  EXPECT_THAT([&] { find_reader(reader)->read(input); }, ThrowsMessage<Error>(HasSubstr(message)))
      << input;
}

/// The seed, with the number of each JSON field of that name replaced.
std::string checkpoint_with(std::string_view field, std::string_view old, std::string_view number) {
  const std::string key = strf(R"(\"{}\":)", field);
  return replace_all(checkpoint_seeds()[0], strf("{}{}", key, old), strf("{}{}", key, number));
}

TEST(Model, KeepsAFillOfMinusZero) {
  const Module module = parse("parameter @t : f32[2] = uniform(-1, -0.0)", "text");
  EXPECT_TRUE(std::signbit(read_model(write_model(module), "file").globals.front().fill.b));
}

TEST(Checkpoint, TakesOnlyIntegersThatFit) {
  for (const char* number : {"1e300", "1.5", "true", "9223372036854775808"}) {
    expect_refused("checkpoint", checkpoint_with("step", "9", number), "one of its integers");
    expect_refused("checkpoint", checkpoint_with("batches", "4", number), "one of its integers");
  }
  expect_refused("checkpoint", checkpoint_with("threads", "0", "4294967297"), "of its integers");
}

TEST(Checkpoint, HasNoCountsThatWouldOverflow) {
  for (const char* number : {"-1", "9223372036854775807"}) {
    expect_refused("checkpoint", checkpoint_with("items", "140", number), "no run has such");
    expect_refused("checkpoint", checkpoint_with("batches", "3", number), "no run has such");
  }
}

TEST(Checkpoint, FiguresReachThePictureOnlyAsText) {
  EXPECT_THAT(draw_svg({{.title = "</text><script>&"}}),
              HasSubstr(">&lt;/text&gt;&lt;script&gt;&amp;</text>"));
}

TEST(Plan, CountsLaunchesPastAnyInteger) {
  const std::string seed = plan_seeds()[0];
  const auto plan = plan::UnPackPlan(seed.data());
  auto& commands = plan->entries[0]->commands;
  commands.resize(1);
  commands[0]->action.Set(plan::ProductT());
  for (int depth = 0; depth < 2; ++depth) {
    plan::LoopT loop;
    loop.count = int64_t{1} << 40;
    loop.body.swap(commands);
    commands.emplace_back(new plan::CommandT)->action.Set(std::move(loop));
  }
  EXPECT_THAT(describe_plan(seal({packed(*plan)}), "a plan"),
              HasSubstr("launches: 1208925819614629174706176\n"));
}

}  // namespace
}  // namespace lmc::fuzz
