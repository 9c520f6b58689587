#include "models/classifier.h"

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "compiler/builder/layers.h"
#include "compiler/builder/ragged.h"
#include "compiler/builder/sampling.h"
#include "models/network.h"
#include "models/training.h"

namespace lmc::models {
namespace {

constexpr int64_t kUsualVocabulary = 10'000;
constexpr int64_t kUsualClasses = 2;

struct Network {
  /// [batch, classes]
  Value logits(EntryPoint& entry, bool is_training) const {
    const Value tokens = entry.input("tokens", {DType::kI32, {steps, batch}});
    const Value lengths = entry.input("lengths", {DType::kI32, {batch}});
    const Fill init = uniform(-recipe.init, recipe.init);
    const Value table =
        entry.parameter("encoder.weight", {vocab, recipe.embedding.value_or(recipe.hidden)}, init);
    Value x = embedding_with_dropout(entry, mask_padding(tokens, lengths), table,
                                     is_training ? recipe.embedding_dropout : 0);
    for (int64_t index = 0; index < recipe.layers; ++index) {
      const std::optional<double> rate = index == 0 ? recipe.input_dropout : recipe.layer_dropout;
      if (is_training) x = sequence_dropout(entry, recipe, x, rate);
      x = bidirectional([&](bool reverse) {
            const Layer layer{.entry = entry,
                              .input = x,
                              .units = recipe.hidden,
                              .index = index,
                              .is_training = is_training,
                              .settings = cell_settings(recipe),
                              .options = {.reverse = reverse, .lengths = lengths}};
            return Step{.emits = {cell.record(layer)}};
          }).emits[0];
    }
    x = max(mask_padding(x, lengths, -std::numeric_limits<double>::infinity()), {0});
    x = select(reshape(lengths, {batch, 1}) > 0, x, 0);
    if (is_training) x = dropout(entry, x, recipe.dropout);
    const Value weight = entry.parameter("decoder.weight", {classes, x.shape()[1]}, init);
    const Value bias =
        entry.parameter("decoder.bias", {classes}, recipe.scaled_init ? filled_with(0) : init);
    return linear(x, weight, bias).named("logits");
  }

  const Recipe& recipe;
  const Cell& cell;
  Dim vocab;
  Dim classes;
  Dim steps;
  Dim batch;
};

}  // namespace

Module record_classifier(const Recipe& recipe, const Cell& cell) {
  Builder model;
  model.property("task", "classifier");
  model.property("cell", std::string(cell.name));
  model.property("unit", recipe.unit);
  model.property("label", recipe.label);
  model.property("text", recipe.text);
  const Network network{.recipe = recipe,
                        .cell = cell,
                        .vocab = model.dimension("vocab", kUsualVocabulary),
                        .classes = model.dimension("classes", kUsualClasses),
                        .steps = model.dimension("steps", recipe.steps),
                        .batch = model.dimension("batch", recipe.batch)};

  record_training(model, recipe, [&](EntryPoint& entry) {
    const Value logits = network.logits(entry, /*is_training=*/true);
    const Value labels = entry.input("labels", {DType::kI32, {network.batch}});
    const Value loss = mean(softmax_cross_entropy(logits, labels), {0});
    return Objective{.minimized = loss, .loss = loss};
  });
  model.entry_point("forward", [&](EntryPoint& entry) {
    entry.output("log_probabilities", log_softmax(network.logits(entry, /*is_training=*/false)));
  });
  return model.finish();
}

}  // namespace lmc::models
