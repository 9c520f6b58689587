#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Keeps each 16-bit or padded copy of a parameter between calls, as a derived global.
///
///   pad(bf16(load @w)) ... store @w, new
/// becomes
///   load @w.copy0      ... store @w, new;  store @w.copy0, pad(bf16(new))
///
/// The update then writes the copy while it has the new weight in a register, and evaluation
/// converts nothing. kRefreshFunction rebuilds every copy after a caller has written a parameter.
///
/// A 16-bit concat of several parameters is kept too, if no function stores any of them.
void cache_weight_copies(Module& module);

}  // namespace lmc
