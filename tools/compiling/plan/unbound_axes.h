#pragma once

#include <string_view>

#include "tools/compiling/plan/make_plan.h"

namespace lmc {

/// An imported model's default extents are lmc's guess, which its author never chose. This names
/// each that the request leaves for `result`, such as "the plan", to fix.
void note_unbound_axes(const Module& module, const PlanRequest& request, std::string_view result);

}  // namespace lmc
