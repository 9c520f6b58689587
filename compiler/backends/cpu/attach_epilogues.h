#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// On a CPU, makes the pointwise kernel that follows a product a part of that product.
///
///   gates = h @ w;  kernel: h, c = cell(gates[:, 0:n], gates[:, n:2n], ..., c)
/// becomes one command, in which a thread computes some columns of each gate, and at once runs the
/// kernel on them. They are then still in its cache, and the threads meet once instead of twice.
///
/// Both stay apart if either touches an input or an output, since a caller may bind views to those.
void attach_epilogues(Program& program, const CompileOptions& options);

}  // namespace lmc
