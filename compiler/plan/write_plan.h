#pragma once

#include "compiler/plan/arena.h"
#include "compiler/plan/generate.h"

namespace lmc {

/// All that goes into a plan.
struct PlanContents {
  const CompileOptions& options;
  const Module& module;
  const Program& program;
  const Code& code;
  ArenaSizes arena{};
  std::optional<CallLayouts> layouts;  ///< of a stateless plan, in place of the arena
  std::string_view model;              ///< the file that it was compiled from
};

/// The FlatBuffer of schema/plan.fbs.
std::string write_plan(const PlanContents& contents);

}  // namespace lmc
