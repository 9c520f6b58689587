#pragma once

#include <optional>
#include <set>

#include "compiler/ir/notes.h"
#include "compiler/target/target.h"
#include "support/shard.h"

namespace lmc {

/// What `--scan` asks for: "auto", or a name from scan/strategies.cc. Only those that other code
/// refers to have a constant.
struct ScanStrategy {
  static const ScanStrategy kAuto, kPersistent, kStepwise, kCudnn;

  std::string_view name = "auto";

  friend bool operator==(ScanStrategy, ScanStrategy) = default;
};

inline constexpr ScanStrategy ScanStrategy::kAuto{}, ScanStrategy::kPersistent{"persistent"},
    ScanStrategy::kStepwise{ScanChoice::kStepwise}, ScanStrategy::kCudnn{"cudnn"};

inline std::string to_string(ScanStrategy strategy) { return std::string(strategy.name); }

struct CompileOptions {
  Target target;
  Precision precision = Precision::kF32;
  ScanStrategy scan = ScanStrategy::kAuto;
  Bindings dimensions;                   ///< replace the model's defaults
  std::optional<int64_t> memory_budget;  ///< the most bytes that the arena may have

  /// Some choices rest on an estimate. Each has a name, a knob, under which this may give the rank
  /// of another candidate: 0 is the compiler's own choice, and past the last one is the last one.
  std::map<std::string, int> ranks;

  /// Whether the plan has kernels for bound views that are not dense. A tool that only runs the
  /// plan itself saves the time to compile them.
  bool takes_strided_views = true;

  /// The process of a data-parallel run that the plan is for.
  std::optional<Shard> shard;

  /// Whether the plan is for calls that keep nothing, on memory that the caller owns.
  bool is_stateless = false;
  /// The inputs and outputs of such a plan that belong to a second, backward call.
  std::set<std::string> later;
  /// The dimensions of such a plan that each call gives, with the most that it may.
  Bindings bounds;

  int rank(const std::string& knob) const { return ranks.contains(knob) ? ranks.at(knob) : 0; }
};

}  // namespace lmc
