#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/kernel/program.h"
#include "compiler/target/options.h"

namespace lmc {

/// The step that turns the graph into commands. Every other step is a pass.
inline constexpr std::string_view kFuseStep = "fuse";

struct Phase {
  std::string_view name;
  std::string_view outcome;  ///< what holds after it
  std::vector<std::string_view> steps;
};

/// All that comes before generating code, with the passes of the target's back end and of the scan
/// strategies in their places.
std::vector<Phase> phases(const Target& target);

/// A module on its way through the pipeline. It borrows the module and the options.
class Lowering {
 public:
  Lowering(Module& module, const CompileOptions& options) : module_(module), options_(options) {}

  /// Throws Error for an unknown step, and for one on the wrong side of fusion.
  void run(std::string_view step);
  /// Runs the pipeline to the end of a phase, or through the first step of that name.
  void run_through(std::string_view phase_or_step);

  /// Nothing until the module is fused. It refers to the module's nodes.
  std::optional<Program>& program() { return program_; }

 private:
  Module& module_;
  const CompileOptions& options_;
  std::optional<Program> program_;
};

/// The phases that work on the graph, which leave the module ready for fusion.
void run_pipeline(Module& module, const CompileOptions& options);

/// Every phase.
Program lower(Module& module, const CompileOptions& options);

}  // namespace lmc
