#pragma once

#include <array>

#include "compiler/kernel/program.h"

namespace lmc {

/// The size of each section.
using ArenaSizes = std::array<int64_t, 3>;

/// Gives every buffer of a scheduled program its offset.
///
/// Two scratch buffers share bytes if every use of one is sure to be done before any use of the
/// other starts, on whatever lanes they run. Entry points never overlap, so they share all of it.
ArenaSizes plan_arena(Program& program);

}  // namespace lmc
