#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Added to the name of an entry point for its twin that counts no loss.
inline constexpr const char* kSkipSuffix = ".skip";

/// A language model's `evaluate` reads one stream, which has no rows to divide, and every rank must
/// carry its state through all of it. So ranks take turns at the windows, and for the others run
/// this twin, from which the output layer and the softmax fall away as dead code.
void add_skipping_entry(Module& module);

}  // namespace lmc
