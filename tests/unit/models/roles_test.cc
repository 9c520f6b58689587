#include "models/roles.h"

#include <gmock/gmock.h>

#include "compiler/formats/text.h"
#include "support/error.h"

namespace lmc::models {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Roles, FollowFromTheDocumentedNames) {
  const Roles roles;
  EXPECT_EQ(roles.of("learning_rate"), Role::kLearningRate);
  EXPECT_EQ(roles.of("train.loss_sum"), Role::kLossSum);
  EXPECT_EQ(roles.of("train.finite_steps"), Role::kFiniteSteps);
  EXPECT_EQ(roles.of("train.state.h_l0"), Role::kEpochState);
  EXPECT_EQ(roles.of("optimizer.average.count"), Role::kAverage);
  EXPECT_EQ(roles.of("optimizer.mean.w"), Role::kOptimizerState);
  EXPECT_EQ(roles.of("constant.table"), Role::kConstant);
  EXPECT_EQ(roles.of("learning_rate_scale"), Role::kNone);
  EXPECT_EQ(roles.of("trainer"), Role::kNone);
}

TEST(Roles, ThatAreDeclaredComeBeforeNames) {
  Builder model;
  declare_role(model, "eta", Role::kLearningRate);
  declare_role(model, "train.visits", Role::kNone);
  const Roles roles(model.finish().properties);
  EXPECT_EQ(roles.name_of(Role::kLearningRate), "eta");
  EXPECT_EQ(roles.of("learning_rate"), Role::kNone);
  EXPECT_EQ(roles.of("train.visits"), Role::kNone);
  EXPECT_EQ(roles.name_of(Role::kLossSum), "train.loss_sum");
}

TEST(Roles, RefuseWhatCannotHold) {
  const auto expect_refusal = [](const char* text, const char* reason) {
    const Module model = parse(text, "the test");
    EXPECT_THAT([&] { Roles(model.properties).check(model); },
                ThrowsMessage<Error>(HasSubstr(reason)));
  };
  expect_refusal(R"(property training_role.x = "rate")", "choose from learning-rate, loss-sum");
  expect_refusal(R"(property training_role.a = "loss-sum" property training_role.b = "loss-sum")",
                 "'a' and 'b' both have the role loss-sum");
  expect_refusal(R"(property training_role.s = "constant" state @s : f32[])",
                 "has no parameter of that name");
}

}  // namespace
}  // namespace lmc::models
