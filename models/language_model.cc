#include "models/language_model.h"

#include <cmath>
#include <functional>
#include <optional>
#include <string>

#include "compiler/builder/layers.h"
#include "compiler/builder/ragged.h"
#include "models/block.h"
#include "models/decoding.h"
#include "models/network.h"
#include "models/training.h"
#include "support/error.h"

namespace lmc::models {
namespace {

constexpr int64_t kUsualVocabulary = 10'000;
/// How many steps of a single stream `evaluate` takes at once.
constexpr int64_t kUsualWindow = 500;
/// A varying window has room for this many deviations above `steps`, which cuts one draw in 50
/// short. Every call pays for all of the room.
constexpr double kRoomInDeviations = 2;

/// The network in one entry point. Each has its own state, so none disturbs another.
struct Network {
  /// ids [steps, batch] -> the last layer's output, [steps, batch, width]
  Value encode(Value ids) const {
    const double row_rate = is_training ? recipe.embedding_dropout : 0;
    Value x = embedding_with_dropout(entry, ids, table(), row_rate).named("embedded");
    const auto drop_between = [&](Value y) { return drop(y, recipe.layer_dropout); };
    for (int64_t index = 0; index < recipe.layers; ++index) {
      if (index == 0) x = drop(x, recipe.input_dropout);
      if (index > 0 && !recipe.blocks) x = drop_between(x);
      const Layer layer{.entry = entry,
                        .input = x,
                        .units = units_of(index),
                        .index = index,
                        .is_training = is_training,
                        .settings = cell_settings(recipe),
                        .state_prefix = prefix,
                        .options = options,
                        .resume = resume};
      x = recipe.blocks ? residual_block(cell, layer, drop_between) : cell.record(layer);
    }
    return recipe.blocks ? last_norm(entry, x) : x;
  }

  /// [..., width] -> [..., vocab]
  Value decode(Value x) const {
    const Dim width = x.shape().back();
    if (recipe.tied && width != embedding_width()) {
      throw Error("tied=true needs the last layer's output as wide as the embedding, {}, not {}",
                  embedding_width(), width);
    }
    const Value weight =
        recipe.tied ? table() : entry.parameter("decoder.weight", {vocab, width}, init());
    const Value bias =
        entry.parameter("decoder.bias", {vocab}, recipe.scaled_init ? filled_with(0) : init());
    return linear(x, weight, bias).named("logits");
  }

  /// The last layer's output and the ids that it should predict -> [steps, batch]
  Value losses(Value x, Value targets) const {
    return softmax_cross_entropy(decode(x), targets).named("losses");
  }

  Value drop(Value x, std::optional<double> rate = {}) const {
    return is_training ? sequence_dropout(entry, recipe, x, rate) : x;
  }

  Fill init() const { return uniform(-recipe.init, recipe.init); }
  int64_t embedding_width() const { return recipe.embedding.value_or(recipe.hidden); }
  Value table() const {
    return entry.parameter("encoder.weight", {vocab, embedding_width()}, init());
  }

  int64_t units_of(int64_t layer) const {
    const bool meets_table = recipe.tied && layer == recipe.layers - 1 && recipe.projection == 0;
    return meets_table ? embedding_width() : recipe.hidden;
  }

  EntryPoint& entry;
  const Recipe& recipe;
  const Cell& cell;
  Dim vocab;
  std::string prefix;
  bool is_training = false;
  ScanOptions options = {};
  std::function<Value(Value state)> resume = {};
};

// Each row of tokens [steps + 1, batch] predicts the next.
Value inputs_of(Value tokens) { return slice(tokens, 0, 0, tokens.shape()[0] - 1); }
Value targets_of(Value tokens) { return slice(tokens, 0, 1, tokens.shape()[0] - 1); }

/// Means over the steps of a training window: all of them, or with a length the first so many.
class Window {
 public:
  Window(const Dim& steps, const Dim& batch, Value length) : tokens_(steps * batch) {
    if (!length) return;
    const Value count = cast(length, DType::kF32) * extent_of(batch, DType::kF32);
    weights_ = select(within_lengths(steps, broadcast(length, {batch})), 1 / maximum(count, 1), 0);
  }

  /// Of x [steps, batch].
  Value mean(Value x) const {
    return weights_ ? sum(x * weights_) : sum(x) / maximum(extent_of(tokens_, DType::kF32), 1);
  }

  /// Of x [steps, batch, width].
  Value mean_square(Value x) const {
    const Value width = extent_of(x.shape()[2], DType::kF32);
    if (!weights_) return mean(x * x) / width;
    return sum(x * x * reshape(weights_, {x.shape()[0], x.shape()[1], 1})) / width;
  }

 private:
  Dim tokens_;
  Value weights_;  // [steps, batch], zero past the length
};

Value change_by_step(Value x) {
  const Dim changes = x.shape()[0] - 1;
  return slice(x, 0, 1, changes) - slice(x, 0, 0, changes);
}

Objective training_objective(Network network, const Dim& steps, const Dim& batch) {
  EntryPoint& entry = network.entry;
  const Recipe& recipe = network.recipe;
  const auto room = static_cast<int64_t>(std::ceil(kRoomInDeviations * recipe.steps_deviation));
  const Value tokens = entry.input("tokens", {DType::kI32, {steps + room + 1, batch}});
  const Value length = room > 0 ? entry.input("train.length", {DType::kI32}) : Value();
  if (length) network.options.lengths = broadcast(length, {batch});
  // Recorded ahead of the network, so that the softmax and its gradient stay one kernel.
  const Window window(steps + room, batch, length);

  const Value output = network.encode(inputs_of(tokens));
  const Value dropped = network.drop(output);
  const Value losses = network.losses(dropped, targets_of(tokens));
  const Value mean = window.mean(losses);

  Value minimized = mean;
  if (recipe.loss == "sum") {
    minimized =
        length ? mean * cast(length, DType::kF32) : sum(losses) / extent_of(batch, DType::kF32);
  }
  if (recipe.output_penalty > 0) {
    minimized = minimized + recipe.output_penalty * window.mean_square(dropped);
  }
  if (recipe.change_penalty > 0) {
    const Window changes(steps + room - 1, batch, length ? length - 1 : Value());
    minimized = minimized + recipe.change_penalty * changes.mean_square(change_by_step(output));
  }
  return {.minimized = minimized, .loss = mean};
}

// A text's last window is short, so only the first `length` steps count.
void record_scoring(const Network& network, const Dim& steps, const Dim& batch) {
  EntryPoint& entry = network.entry;
  const Value tokens = entry.input(network.prefix + ".tokens", {DType::kI32, {steps + 1, batch}});
  const Value length = entry.input(network.prefix + ".length", {DType::kI32});
  const Value is_counted = iota({DType::kI32, {steps, batch}}, 0) < length;
  const Value losses = network.losses(network.encode(inputs_of(tokens)), targets_of(tokens));
  add_to_loss_sum(entry, network.prefix + ".loss_sum", sum(select(is_counted, losses, 0)));
}

void record_prediction(const Network& network) {
  const Value token = network.entry.input("predict.token", {DType::kI32, {1, 1}});
  const Value logits = reshape(network.decode(network.encode(token)), {network.vocab});
  network.entry.output("predict.probabilities", softmax(logits));
}

void note_recipe(Builder& model, const Recipe& recipe, const Cell& cell) {
  model.property("task", "language-model");
  model.property("cell", std::string(cell.name));
  model.property("unit", recipe.unit);
  if (!recipe.blank_lines.empty()) model.property("blank_lines", recipe.blank_lines);
  model.property("steps_deviation", strf("{}", recipe.steps_deviation));
}

}  // namespace

Module record_language_model(const Recipe& recipe, const Cell& cell) {
  Builder model;
  note_recipe(model, recipe, cell);
  const Dim vocab = model.dimension("vocab", kUsualVocabulary);
  const Dim steps = model.dimension("steps", recipe.steps);
  const Dim batch = model.dimension("batch", recipe.batch);
  const Dim window = model.dimension("window", kUsualWindow);

  record_training(model, recipe, [&](EntryPoint& entry) {
    return training_objective({entry, recipe, cell, vocab, "train", /*is_training=*/true}, steps,
                              batch);
  });
  model.entry_point("validate", [&](EntryPoint& entry) {
    record_scoring({entry, recipe, cell, vocab, "validate"}, steps, batch);
  });
  model.entry_point("evaluate", [&](EntryPoint& entry) {
    record_scoring({entry, recipe, cell, vocab, "evaluate"}, window, 1);
  });
  model.entry_point("predict", [&](EntryPoint& entry) {
    record_prediction({entry, recipe, cell, vocab, "predict"});
  });
  record_decoding(model, vocab,
                  [&](EntryPoint& entry, auto prefix, Value ids, const Breaks& breaks) {
                    Network network{entry, recipe, cell, vocab, prefix};
                    network.options.resets = breaks.resets;
                    network.resume = breaks.resume;
                    return network.decode(network.encode(ids));
                  });
  return model.finish();
}

}  // namespace lmc::models
