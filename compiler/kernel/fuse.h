#pragma once

#include <functional>

#include "compiler/kernel/command.h"

namespace lmc {

/// Makes the command of a scan that has its own kernel. Its results have homes in the storage, and
/// so have the fixed weights of its matmuls.
using LowerScan = std::function<Command(Scan scan, const Storage& storage)>;

/// Turns a function into commands: library calls, scans, and fused kernels for everything between
/// them. Its temporaries are added to `memory`.
std::vector<Command> fuse(Function& function, const NamedViews& named, Memory& memory,
                          const LowerScan& lower_scan, Loops loops);

struct TwoCalls {
  std::vector<Command> forward;
  std::vector<Command> backward;
};

/// The same, with all that only the `later` outputs need in a second call. What that call reads of
/// the first one's buffers moves to the saved section.
TwoCalls fuse_in_two(Function& function, const std::set<std::string>& later,
                     const NamedViews& named, Memory& memory, const LowerScan& lower_scan);

}  // namespace lmc
