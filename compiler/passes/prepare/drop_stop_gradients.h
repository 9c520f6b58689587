#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Replaces each `stop_gradient(x)` by x, so that later passes see through it.
///
/// A function that is still to be differentiated is left alone.
void drop_stop_gradients(Function& function);

}  // namespace lmc
