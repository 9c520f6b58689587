// What passes decide about a node, and hand on to later ones. A model has none of it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/ir/type.h"

namespace lmc {

/// How a scan is run.
struct ScanChoice {
  /// The strategy that leaves a body to the general passes, and repeats its commands.
  static constexpr std::string_view kStepwise = "stepwise";
  /// A nest of scans. On a CPU they are loops of commands too, until the back end joins them.
  static constexpr std::string_view kLocal = "local";

  std::string strategy;
  std::string reason;  ///< for --explain
  std::string knob;    ///< see CompileOptions::ranks
  Axes tiling;         ///< which of the strategy's candidates, in numbers that only it reads
  std::optional<int64_t> half;        ///< 0 or 1, if it keeps to that half of the GPU
  std::optional<int64_t> chunk_rows;  ///< if it loops over chunks of rows, to save memory
  std::optional<int64_t> threads;     ///< if it is a loop of a local nest that a thread block runs

  friend bool operator==(const ScanChoice&, const ScanChoice&) = default;
};

struct Notes {
  std::optional<ScanChoice> choice;
  /// Of a padded matmul: past these, both operands are zeros along the contracted axis.
  std::optional<int64_t> terms;
  bool is_quantized = false;  ///< a matmul that runs in int8
  bool is_narrow = false;     ///< a matmul whose result has the 16 bits of its operands
  /// Of a scan and its gradient: only the carries are saved, and each step is computed again.
  bool recomputes = false;
  /// Of such a scan: the type in which it saves them, if its matmuls round them to that anyway.
  std::optional<DType> saved_as;

  friend bool operator==(const Notes&, const Notes&) = default;
};

}  // namespace lmc
