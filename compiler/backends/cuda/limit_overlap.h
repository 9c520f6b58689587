#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// In a plan of two calls, has a command that needs new memory wait until old memory is free.
///
/// Side work may run at any time, so whatever it reads cannot be reused: each layer's gradients
/// would have memory of their own, on top of all that the caller holds. Buffers that are dead in
/// program order may now linger only up to a few megabytes. Run it before `assign-lanes`.
void limit_overlap(Program& program, const CompileOptions& options);

}  // namespace lmc
