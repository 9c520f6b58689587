#pragma once

#include <string>

#include "compiler/backends/c/emit_program.h"
#include "compiler/ir/module.h"

namespace lmc {

/// Runs every pass, and writes the module as the text of NAME.h and NAME.c. Throws Error for what
/// C cannot do, such as changing a parameter.
c::Files compile_to_c(Module module, const c::Weights& weights, const std::string& name);

}  // namespace lmc
