#pragma once

#include <string>

#include "compiler/backends/c/weights.h"

namespace lmc::c {

struct Files {
  std::string header;
  std::string source;
};

/// NAME.h and NAME.c, for a program whose arena is planned. Each command is a call of a static
/// function, and each scan a loop around such calls. Throws Error for what C cannot do.
Files emit_program(const Program& program, const Weights& weights, const std::string& name);

}  // namespace lmc::c
