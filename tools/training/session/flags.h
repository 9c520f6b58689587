#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tools/compiling/model/flags.h"

namespace lmc {

inline constexpr int kMostThreads = 1024;

/// What every lmrun command takes.
struct RunFlags : CompileFlags {
  int threads = 0;
  bool json = false;
  bool is_alone = false;
  int64_t rank_timeout = 300;  ///< seconds
};

struct TrainFlags : RunFlags {
  std::optional<std::string> out;
  std::optional<std::string> resume;
  bool overwrite = false;
  std::vector<std::string> settings;        ///< each KEY=VALUE
  std::optional<int64_t> checkpoint_every;  ///< seconds
  std::optional<int64_t> epochs;
  std::optional<int64_t> max_steps;
  int64_t seed = 1;
};

struct EvalFlags : RunFlags {
  std::string text;
  std::vector<std::string> settings;
};

struct PredictFlags : RunFlags {
  std::optional<std::string> prompt;
  std::string text;
  std::optional<int64_t> top;
  std::vector<std::string> settings;
};

struct ScoreFlags : RunFlags {
  std::string text;
  bool per_token = false;
  bool has_id_column = false;
};

struct GenerateFlags : RunFlags {
  std::string prompt;
  int64_t lines = 1;
  int64_t max_tokens = 1000;
  double temperature = 1;
  int64_t top_k = std::numeric_limits<int64_t>::max();
  double top_p = 1;
  int64_t seed = 1;
  std::optional<int64_t> beam;
};

struct CallFlags : RunFlags {
  std::optional<std::string> entry;
  std::string inputs;
  std::string outputs;
};

struct BenchFlags : RunFlags {
  std::vector<std::string> more_models;
  std::optional<std::string> entry;
  std::string inputs;
  std::string text;
  int64_t min_ms = 100;
  bool profile = false;
};

}  // namespace lmc
