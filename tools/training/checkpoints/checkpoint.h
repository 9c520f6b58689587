// All that a training run depends on, in one file. docs/formats.md gives the layout.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/safetensors.h"
#include "tools/training/checkpoints/run_state.h"
#include "tools/training/session/flags.h"
#include "tools/training/session/session.h"

namespace lmc {

/// Indexed by Split.
using DataSources = std::array<DataSource, 3>;

/// The part that stays as it is while a run goes on.
struct RunSetup {
  std::string model;       ///< as text IR, with the run's dimensions
  std::string vocabulary;  ///< as a vocab.txt, or empty
  TrainFlags flags;        ///< those that the model and the vocabulary do not already reflect
  DataSources data;
};

/// The content of a checkpoint file.
std::string write_checkpoint(const RunSetup& setup, const RunState& state,
                             std::span<const runtime::StoredTensor> tensors);

class Checkpoint {
 public:
  /// Throws Error if any byte is changed or missing, or if it comes from a newer format.
  explicit Checkpoint(const std::filesystem::path& path);
  Checkpoint(const Checkpoint&) = delete;
  Checkpoint& operator=(const Checkpoint&) = delete;

  const std::string& content() const { return content_; }
  const RunSetup& setup() const { return setup_; }
  const RunState& state() const { return state_; }
  /// Gives the session its parameters and state.
  void restore(Session& session) const;

 private:
  std::filesystem::path path_;
  std::string content_;
  std::vector<runtime::StoredTensor> tensors_;  // views into `content_`
  RunSetup setup_;
  RunState state_;
};

}  // namespace lmc
