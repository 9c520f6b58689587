#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Removes the entry points that change a parameter. The pass does this under precision int8 only,
/// which is for inference.
///
///   func @train_step { ... store @w, new }  func @predict { ... }   becomes   func @predict { ...
///   }
///
/// Throws Error if that leaves none.
void drop_training(Module& module);

}  // namespace lmc
