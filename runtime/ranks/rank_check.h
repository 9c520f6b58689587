#pragma once

#include "runtime/core/plan.h"
#include "runtime/ranks/world.h"

namespace lmc::runtime {

/// Throws Error if the plan is for another rank than this process is, or if the other ranks' plans
/// have other collectives, on which they would hang or add up the wrong things.
void check_rank(const Plan& plan, World& world);

}  // namespace lmc::runtime
