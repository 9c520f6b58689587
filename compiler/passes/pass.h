#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

struct Program;

/// A transformation of the graph IR or, after fusion, of its commands. Pass, file, flag and lit
/// test share a name.
struct Pass {
  std::string_view name;  ///< "hoist-from-scan"
  std::string_view summary;
  // It has one of these.
  void (*run)(Module& module, const CompileOptions& options) = nullptr;
  void (*run_on_commands)(Program& program, const CompileOptions& options) = nullptr;
};

/// The places in the pipeline where a back end or a scan strategy runs passes of its own.
enum class Hook {
  kAfterBinding,  ///< every extent is known, and convolutions are still whole
  kBeforeGradients,
  kAfterChoice,   ///< each scan has a strategy, and nothing is padded yet
  kAfterPadding,  ///< before the strategies are chosen again
  kAfterLastChoice,
  kBeforeFusion,
  kAfterFusion,  ///< from here on, passes run on commands
  kSchedule,
};

/// Passes by name, in their order.
using HookedPasses = std::vector<std::pair<Hook, std::string_view>>;

/// Defining one, in the pass's own file, makes it known to `lmc opt` and to the pipeline.
struct RegisteredPass : Pass {
  explicit RegisteredPass(const Pass& pass);
};

/// Adapts a pass that looks at one function at a time and has no options.
template <void (*transform)(Function&)>
void on_each_function(Module& module, const CompileOptions& /*options*/) {
  for (Function& function : module.functions) transform(function);
}

/// Sorted by name.
std::vector<const Pass*> all_passes();

/// An unknown name is an Error that lists the passes.
const Pass& find_pass(std::string_view name);

/// Runs a pass on the graph and verifies the result; a module that it broke is an InternalError
/// that names it.
void run_pass(std::string_view name, Module& module, const CompileOptions& options);

}  // namespace lmc
