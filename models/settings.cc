#include "models/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "models/cells.h"
#include "support/error.h"

namespace lmc::models {
namespace {

constexpr int64_t kMostLayers = 256;
constexpr int64_t kLargestCount = 1'000'000'000;
constexpr std::string_view kNotePrefix = "set.";

using Names = std::vector<std::string_view>;

/// The values that a key takes, and where they go.
struct Field {
  std::string expected;
  /// Returns whether the text is such a value.
  std::function<bool(Recipe&, const std::string&)> set;
};

/// When a key has an effect: if another key has one of some values. By default, always.
struct Condition {
  std::string_view key;
  std::string Recipe::*member = nullptr;
  Names values;
};

struct Key {
  std::string_view name;
  Field field;
  std::string meaning;
  Condition condition = {};
};

struct Group {
  std::string_view heading;
  std::vector<Family> families;
  std::vector<Key> keys;
};

template <class Number, class Member, class Predicate>
Field number(Member Recipe::*member, std::string expected, Predicate is_in_range) {
  return {std::move(expected), [=](Recipe& recipe, const std::string& text) {
            const char* end = text.data() + text.size();
            Number value{};
            const auto parsed = std::from_chars(text.data(), end, value);
            recipe.*member = value;
            return parsed.ec == std::errc() && parsed.ptr == end && is_in_range(value);
          }};
}

template <class Member>
Field whole(Member Recipe::*member, int64_t least = 1, int64_t most = kLargestCount) {
  return number<int64_t>(member, strf("a whole number from {} to {}", least, most),
                         [=](int64_t n) { return n >= least && n <= most; });
}

Field positive(double Recipe::*member) {
  return number<double>(member, "a number above 0",
                        [](double x) { return x > 0 && std::isfinite(x); });
}

Field amount(double Recipe::*member) {
  return number<double>(member, strf("a number from 0 to {}", kLargestCount),
                        [](double x) { return x >= 0 && x <= kLargestCount; });
}

template <class Member>
Field rate(Member Recipe::*member) {
  return number<double>(member, "a number that is at least 0 and below 1",
                        [](double x) { return x >= 0 && x < 1; });
}

Field choice(std::string Recipe::*member, const Names& choices) {
  return {"one of " + join(choices, ", "), [=](Recipe& recipe, const std::string& text) {
            recipe.*member = text;
            return std::ranges::count(choices, text) > 0;
          }};
}

Field flag(bool Recipe::*member) {
  return {"true or false", [=](Recipe& recipe, const std::string& text) {
            recipe.*member = text == "true";
            return text == "true" || text == "false";
          }};
}

Field any_text(std::string Recipe::*member) {
  return {"text", [=](Recipe& recipe, const std::string& text) {
            recipe.*member = text;
            return true;
          }};
}

Key one_of(std::string_view name, std::string Recipe::*member, const Names& choices) {
  return {name, choice(member, choices), join(choices, ", ")};
}

Condition for_cell(std::string_view cell) { return {"cell", &Recipe::cell, {cell}}; }
Condition for_optimizer(Names names) { return {"optimizer", &Recipe::optimizer, std::move(names)}; }
Condition for_schedule(Names names) { return {"schedule", &Recipe::schedule, std::move(names)}; }

std::vector<Key> network_keys() {
  Names cells;
  for (const Cell& cell : all_cells()) cells.push_back(cell.name);
  return {
      {"cell", choice(&Recipe::cell, cells), "the recurrent cell"},
      {"hidden", whole(&Recipe::hidden), "the width of each layer"},
      {"layers", whole(&Recipe::layers, 1, kMostLayers), "how many recurrent layers"},
      {"batch", whole(&Recipe::batch), "sequences that train side by side"},
      {"steps", whole(&Recipe::steps), "tokens or rows of each sequence"},
      {"init", positive(&Recipe::init), "weights start uniform between -init and init"},
      {"scaled_init", flag(&Recipe::scaled_init),
       "but a layer's within 1/sqrt(width), and the decoder's bias at 0"},
      {"dropout", rate(&Recipe::dropout), "the rate of dropout around each layer"},
      {"layer_dropout", rate(&Recipe::layer_dropout), "another rate between layers"},
      {"locked_dropout", flag(&Recipe::locked_dropout), "whether one mask serves all steps"},
      {"weight_dropout", rate(&Recipe::weight_dropout), "dropout of the recurrent weights"},
      {"projection", whole(&Recipe::projection), "the output's width, by default half of hidden",
       for_cell("projected-lstm")},
      {"zoneout", rate(&Recipe::zoneout), "how often a unit keeps its state",
       for_cell("zoneout-lstm")},
      {"heads",
       whole(&Recipe::heads),
       "how many heads share the layer's width",
       {"cell", &Recipe::cell, {"slstm", "gated-delta", "gla", "mamba2", "rwkv7", "mlstm"}}},
  };
}

std::vector<Key> text_keys() {
  return {
      one_of("unit", &Recipe::unit, {"word", "character"}),
      {"embedding", whole(&Recipe::embedding), "the embedding's width, by default hidden"},
      {"input_dropout", rate(&Recipe::input_dropout), "another rate of dropout on the embedding"},
      {"embedding_dropout", rate(&Recipe::embedding_dropout), "dropout of its whole rows"},
  };
}

std::vector<Key> language_model_keys() {
  return {
      {"tied", flag(&Recipe::tied), "whether the decoder's weight is the embedding"},
      {"blocks", flag(&Recipe::blocks), "whether a layer is a residual block with a gated MLP"},
      {"blank_lines", choice(&Recipe::blank_lines, {"skip", "eos"}),
       "skip a blank line, or count it as eos"},
      {"loss", choice(&Recipe::loss, {"sum", "mean"}), "sum or mean, over the steps"},
      {"steps_deviation", amount(&Recipe::steps_deviation),
       "above 0, windows vary in length by this much"},
      {"output_penalty", amount(&Recipe::output_penalty),
       "times the mean square of the last layer's dropped output"},
      {"change_penalty", amount(&Recipe::change_penalty),
       "times the mean square of its change from step to step"},
  };
}

std::vector<Key> forecaster_keys() {
  return {
      {"target", any_text(&Recipe::target), "the column to forecast"},
      {"features", any_text(&Recipe::features),
       "columns to read, with commas between; by default all of numbers"},
      {"horizon", whole(&Recipe::horizon), "how many rows ahead"},
  };
}

std::vector<Key> table_keys() {
  return {
      {"time", any_text(&Recipe::time),
       "the column or columns of the time, or none; by default auto"},
      {"dates", choice(&Recipe::dates, {"auto", "day-first", "month-first", "year-first"}),
       "for 01/02/03: auto, day-first, month-first or year-first"},
      {"series", any_text(&Recipe::series),
       "the column or columns that tell several series apart, or none"},
      {"max_gap",
       number<double>(&Recipe::max_gap, "a number of at least 1",
                      [](double x) { return x >= 1 && std::isfinite(x); }),
       "no window spans a step in time of more than this many usual ones"},
      {"decimal", choice(&Recipe::decimal, {"auto", "point", "comma"}),
       "the decimal mark: auto, point or comma"},
  };
}

std::vector<Key> labelled_text_keys() {
  return {
      {"label", any_text(&Recipe::label),
       "the labels' column: its name, or with no header its number"},
      {"text", any_text(&Recipe::text), "the texts' column or columns, in the same way"},
  };
}

std::vector<Key> update_keys() {
  return {
      one_of("optimizer", &Recipe::optimizer,
             {"sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw", "asgd"}),
      {"momentum", rate(&Recipe::momentum), "by default 0.9, but 0 for rmsprop",
       for_optimizer({"momentum", "nesterov", "rmsprop"})},
      {"beta1", rate(&Recipe::beta1), "smooths the gradient", for_optimizer({"adam", "adamw"})},
      {"beta2", rate(&Recipe::beta2), "smooths its square",
       for_optimizer({"rmsprop", "adam", "adamw"})},
      {"epsilon", positive(&Recipe::epsilon), "is added to the root of that",
       for_optimizer({"rmsprop", "adam", "adamw"})},
      {"average_from", whole(&Recipe::average_from, 0), "epochs before averaging may start",
       for_optimizer({"asgd"})},
      {"average_lag", whole(&Recipe::average_lag, 0),
       "also wait until validation is worse than before the last N epochs",
       for_optimizer({"asgd"})},
      {"weight_decay", amount(&Recipe::weight_decay), "pulls every weight toward 0"},
      one_of("clip_by", &Recipe::clip_by, {"global-norm", "norm", "value", "none"}),
      {"clip",
       positive(&Recipe::clip),
       "the limit",
       {"clip_by", &Recipe::clip_by, {"global-norm", "norm", "value"}}},
      {"accumulate", whole(&Recipe::accumulate), "batches whose mean gradient makes one update"},
      {"freeze", any_text(&Recipe::freeze), "parameters that stay as they are: encoder,*_l0"},
  };
}

std::vector<Key> schedule_keys() {
  return {
      {"epochs", whole(&Recipe::epochs), "passes over the training data"},
      {"lr", positive(&Recipe::lr), "the first learning rate"},
      one_of("schedule", &Recipe::schedule, {"step", "cosine", "plateau"}),
      {"decay", positive(&Recipe::decay), "multiplies the rate at each fall",
       for_schedule({"step", "plateau"})},
      {"decay_after", whole(&Recipe::decay_after, 0), "the epoch that falls are counted from",
       for_schedule({"step"})},
      {"decay_every", whole(&Recipe::decay_every), "epochs from one fall to the next",
       for_schedule({"step"})},
      {"patience", whole(&Recipe::patience, 0), "epochs that may pass with no new best",
       for_schedule({"plateau"})},
      {"min_lr", amount(&Recipe::min_lr), "the rate falls no lower"},
      {"warmup", whole(&Recipe::warmup, 0), "updates over which the rate rises from 0"},
      {"early_stop", whole(&Recipe::early_stop, 0),
       "stop after this many epochs with no new best; 0 for never"},
  };
}

const std::vector<Group>& all_groups() {
  using enum Family;
  const std::vector<Family> all{kLanguageModel, kForecaster, kClassifier, kOwnGraph};
  static const std::vector<Group> groups{
      {"stock networks", {kLanguageModel, kForecaster, kClassifier}, network_keys()},
      {"models of text", {kLanguageModel, kClassifier}, text_keys()},
      {"language models", {kLanguageModel}, language_model_keys()},
      {"the forecaster", {kForecaster}, forecaster_keys()},
      {"the forecaster's files", {kForecaster}, table_keys()},
      {"the classifier's files", {kClassifier}, labelled_text_keys()},
      {"the update", all, update_keys()},
      {"the schedule", all, schedule_keys()},
  };
  return groups;
}

const Key& find_key(Family family, std::string_view name) {
  Names choices;
  for (const Group& group : all_groups()) {
    const bool applies = std::ranges::count(group.families, family) > 0;
    for (const Key& key : group.keys) {
      if (applies) choices.push_back(key.name);
      if (key.name != name) continue;
      if (applies) return key;
      throw Error("{} is a key of {}, and has no effect on this model", name, group.heading);
    }
  }
  throw Error("unknown key '{}': choose from {}", name, join(choices, ", "));
}

}  // namespace

Settings parse_settings(const std::vector<std::string>& pairs) {
  Settings settings;
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) throw Error("expected KEY=VALUE, not '{}'", pair);
    settings[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return settings;
}

Recipe with_settings(Recipe recipe, const Settings& settings) {
  for (const auto& [name, text] : settings) {
    const Field& field = find_key(recipe.family, name).field;
    if (field.set(recipe, text)) continue;
    throw Error("{} must be {}, not '{}'", name, field.expected, text);
  }
  return recipe;
}

void require_effect(const Recipe& recipe, const Settings& settings) {
  if (recipe.layers == 1 && !recipe.blocks && settings.contains("layer_dropout")) {
    throw Error("layer_dropout is for two layers or more, not layers=1");
  }
  for (const auto& [name, text] : settings) {
    const auto& [key, member, values] = find_key(recipe.family, name).condition;
    if (member == nullptr || std::ranges::count(values, recipe.*member) > 0) continue;
    throw Error("{} is for {}={} alone, not {}", name, key, join(values, " or "), recipe.*member);
  }
}

bool is_schedule_key(std::string_view key) {
  return std::ranges::count(schedule_keys(), key, &Key::name) > 0;
}

bool is_reading_key(std::string_view key) {
  return std::ranges::count(table_keys(), key, &Key::name) > 0 ||
         std::ranges::count(labelled_text_keys(), key, &Key::name) > 0;
}

void note_settings(Module& model, const Settings& settings) {
  for (const auto& [key, text] : settings) model.properties[strf("{}{}", kNotePrefix, key)] = text;
}

Settings noted_settings(const Module& model) {
  Settings settings;
  for (const auto& [name, text] : model.properties) {
    if (name.starts_with(kNotePrefix)) settings[name.substr(kNotePrefix.size())] = text;
  }
  return settings;
}

std::string describe_settings() {
  std::string text;
  for (const Group& group : all_groups()) {
    text += strf("Keys of {}:\n", group.heading);
    for (const Key& key : group.keys) {
      const Names& values = key.condition.values;
      const std::string when = values.empty() ? "" : strf("{}: ", join(values, ", "));
      text += strf("  {:<19}{}{}\n", key.name, when, key.meaning);
    }
    text += '\n';
  }
  return text;
}

}  // namespace lmc::models
