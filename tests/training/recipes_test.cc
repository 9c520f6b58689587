#include <gmock/gmock.h>

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "compiler/builder/builder.h"
#include "compiler/formats/model_file.h"
#include "models/stock.h"
#include "support/error.h"

namespace lmc::testing {
namespace {

using models::Settings;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Recipes, AwdLstmHasThePapersShapesAndSchedule) {
  const Module model = record_stock_model("awd-lstm", {});
  const auto expect = [&model](const char* name, const Shape& shape, const Fill& fill) {
    EXPECT_EQ(model.global(name).type.shape, shape) << name;
    EXPECT_EQ(model.global(name).fill, fill) << name;
  };
  const auto by_width = [](double width) {
    return uniform(-1 / std::sqrt(width), 1 / std::sqrt(width));
  };
  expect("encoder.weight", {Dim::symbol("vocab"), 400}, uniform(-0.1, 0.1));
  expect("rnn.weight_ih_l0", {4600, 400}, by_width(1150));
  expect("rnn.weight_hh_l1", {4600, 1150}, by_width(1150));
  expect("rnn.weight_ih_l2", {1600, 1150}, by_width(400));
  expect("decoder.bias", {Dim::symbol("vocab")}, filled_with(0));
  EXPECT_THROW(model.global("decoder.weight"), Error);
  EXPECT_EQ(model.dimensions.at("batch"), 20);
  EXPECT_EQ(model.dimensions.at("steps"), 70);
  for (const auto& [key, value] : Settings{{"lr", "30"},
                                           {"decay", "1"},
                                           {"epochs", "500"},
                                           {"average_lag", "5"},
                                           {"steps_deviation", "5"}}) {
    EXPECT_EQ(model.properties.at(key), value) << key;
  }
}

TEST(Recipes, RefuseSettingsThatCannotWork) {
  for (const auto& [settings, message] : std::vector<std::pair<Settings, std::string>>{
           {{{"tied", "yes"}}, "tied must be true or false, not 'yes'"},
           {{{"tied", "true"}, {"cell", "projected-lstm"}},
            "as wide as the embedding, 200, not 100"},
           {{{"momentum", "0.9"}}, "momentum is for optimizer=momentum or nesterov or rmsprop"},
           {{{"horizon", "2"}}, "horizon is a key of the forecaster"},
           {{{"freeze", "encoder,rn"}}, "'rn' matches none of encoder.weight, rnn."},
           {{{"freeze", "*"}}, "leaves no parameter to train"},
           {{{"schedule", "plateau"}, {"decay", "1"}}, "needs a decay below 1"},
       }) {
    const auto record = [&given = settings] { record_stock_model("ptb-small", given); };
    EXPECT_THAT(record, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(Recipes, ChangeWithoutLosingWhatARunAdded) {
  const auto trained = [](const Settings& settings) {
    Module model = record_stock_model("wikitext2", settings);
    model.dimensions.at("vocab") = 77;
    model.properties["blank_lines"] = "skip";
    model.properties["note"] = "kept";
    return model;
  };
  Module before = trained({{"hidden", "8"}, {"lr", "3"}});
  before.dimensions.at("batch") = 64;
  const Module changed = change_stock_model(before, {{"lr", "2"}, {"batch", "20"}});
  const Module expected = trained({{"hidden", "8"}, {"lr", "2"}, {"batch", "20"}});
  EXPECT_TRUE(write_model(changed) == write_model(expected));
}

}  // namespace
}  // namespace lmc::testing
