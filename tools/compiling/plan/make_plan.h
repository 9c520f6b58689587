// What `lmc compile` does, for any caller.
#pragma once

#include <string>
#include <vector>

#include "compiler/driver/compile.h"
#include "tools/compiling/model/model.h"

namespace lmc {

struct PlanRequest {
  CompileFlags flags;
  std::string output;                ///< empty to write no plan file
  std::vector<std::string> entries;  ///< none for all
  bool is_for_inference = false;
  bool is_stateless = false;
  std::vector<std::string> later;  ///< as in CompileOptions
  Bindings bounds;
  bool explain = false;
  bool tunes = false;
  std::string source_folder;
};

struct MadePlan {
  Compilation compilation;
  CompileOptions options;  ///< as they were chosen for this machine
};

/// Writes no file but the cache's. Throws Error if the request does not suit the model.
MadePlan make_plan(Model model, const PlanRequest& request);

/// Writes the files that the request names, and prints the explanation if it asks for one.
void deliver(const Compilation& compilation, const PlanRequest& request);

}  // namespace lmc
