#include "models/forecaster.h"

#include <cstdint>
#include <string>

#include "compiler/builder/layers.h"
#include "models/network.h"
#include "models/training.h"
#include "support/format.h"

namespace lmc::models {
namespace {

/// One column: its value, and its change from the row before.
constexpr int64_t kUsualInputs = 2;

/// series [steps, batch, inputs] -> [batch]
Value forecast(EntryPoint& entry, const Recipe& recipe, const Cell& cell, const Shape& series,
               bool is_training) {
  Value x = entry.input("series", {DType::kF32, series});
  for (int64_t index = 0; index < recipe.layers; ++index) {
    if (is_training && index > 0) x = sequence_dropout(entry, recipe, x, recipe.layer_dropout);
    x = cell.record({.entry = entry,
                     .input = x,
                     .units = recipe.hidden,
                     .index = index,
                     .is_training = is_training,
                     .settings = cell_settings(recipe)});
  }
  Value last = slice(x, 0, series[0] - 1, 1);
  if (is_training) last = dropout(entry, last, recipe.dropout);
  const Fill init = uniform(-recipe.init, recipe.init);
  const Value weight = entry.parameter("decoder.weight", {1, x.shape()[2]}, init);
  const Value bias =
      entry.parameter("decoder.bias", {1}, recipe.scaled_init ? filled_with(0) : init);
  return reshape(linear(last, weight, bias), {series[1]}).named("forecast");
}

}  // namespace

Module record_forecaster(const Recipe& recipe, const Cell& cell) {
  Builder model;
  model.property("task", "forecaster");
  model.property("cell", std::string(cell.name));
  model.property("target", recipe.target);
  model.property("features", recipe.features);
  model.property("horizon", strf("{}", recipe.horizon));
  model.property("decimal", recipe.decimal);
  model.property("time", recipe.time);
  model.property("dates", recipe.dates);
  model.property("series", recipe.series);
  model.property("max_gap", strf("{}", recipe.max_gap));
  const Dim batch = model.dimension("batch", recipe.batch);
  const Shape series{model.dimension("steps", recipe.steps), batch,
                     model.dimension("inputs", kUsualInputs)};

  record_training(model, recipe, [&](EntryPoint& entry) {
    const Value error = forecast(entry, recipe, cell, series, /*is_training=*/true) -
                        entry.input("change", {DType::kF32, {batch}});
    const Value loss = mean(error * error, {0});
    return Objective{.minimized = loss, .loss = loss};
  });
  model.entry_point("forward", [&](EntryPoint& entry) {
    entry.output("forecast", forecast(entry, recipe, cell, series, /*is_training=*/false));
  });
  return model.finish();
}

}  // namespace lmc::models
