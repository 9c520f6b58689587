#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "models/cell_settings.h"

namespace lmc::models {

/// What a recipe records. `kOwnGraph` is the training alone, for a graph that the user recorded.
enum class Family { kLanguageModel, kForecaster, kClassifier, kOwnGraph };

/// What decides a model and its training. settings.cc explains each field that is a key of `--set`.
struct Recipe {
  Family family = Family::kOwnGraph;

  // The network.
  std::string cell = "lstm";
  std::string unit = "word";
  int64_t hidden = 128;
  std::optional<int64_t> embedding;
  int64_t layers = 2;
  bool tied = false;
  int64_t batch = 20;
  int64_t steps = 35;
  double steps_deviation = 0;
  double init = 0.1;
  bool scaled_init = false;
  int64_t projection = 0;  ///< 0 for half of the layer's width
  double zoneout = CellSettings().zoneout;
  int64_t heads = CellSettings().heads;
  bool blocks = false;

  // Against overfitting.
  double dropout = 0;
  std::optional<double> input_dropout;
  std::optional<double> layer_dropout;
  bool locked_dropout = false;
  double embedding_dropout = 0;
  double weight_dropout = 0;
  double output_penalty = 0;
  double change_penalty = 0;

  // The data.
  std::string blank_lines;
  std::string target;
  std::string features;
  int64_t horizon = 1;
  std::string decimal = "auto";
  std::string time = "auto";
  std::string dates = "auto";
  std::string series = "auto";
  double max_gap = 5;
  std::string label = "auto";
  std::string text = "auto";

  // The update.
  std::string loss = "mean";
  std::string optimizer = "adam";
  std::optional<double> momentum;
  double beta1 = 0.9;
  std::optional<double> beta2;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double clip = 1;
  std::string clip_by = "global-norm";
  int64_t accumulate = 1;
  std::string freeze;

  // The schedule.
  int64_t epochs = 20;
  double lr = 1e-3;
  std::string schedule = "step";
  double decay = 1;
  int64_t decay_after = 0;
  int64_t decay_every = 1;
  int64_t patience = 0;
  double min_lr = 0;
  int64_t warmup = 0;
  int64_t early_stop = 0;
  int64_t average_from = 0;
  int64_t average_lag = 0;
};

}  // namespace lmc::models
