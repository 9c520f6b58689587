#pragma once

#include "compiler/kernel/command.h"

namespace lmc {

/// Turns a function into commands: library calls, loops, persistent scans, and fused kernels for
/// everything between them. Its temporaries are added to `memory`.
std::vector<Command> fuse(Function& function, const NamedViews& named, Memory& memory);

}  // namespace lmc
