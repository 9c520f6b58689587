#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// A transformation of the graph IR. Pass, file, flag and lit test share a name.
struct Pass {
  std::string_view name;  ///< "hoist-from-scan"
  std::string_view summary;
  void (*run)(Module& module, const CompileOptions& options);
};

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

/// Runs a pass and verifies the result; a module that it broke is an InternalError that names it.
/// An unknown name is an Error that lists the passes.
void run_pass(std::string_view name, Module& module, const CompileOptions& options);

}  // namespace lmc
