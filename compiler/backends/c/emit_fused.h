#pragma once

#include <string>

#include "compiler/kernel/command.h"

namespace lmc::c {

/// A C function's parameters, one for each of the graph's arguments, and its body. The innermost
/// loops vectorise. Throws Error for a function of f64, which only a math library has.
std::string emit_fused(const Launch::Part& part);

}  // namespace lmc::c
