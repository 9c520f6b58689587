#pragma once

#include "compiler/kernel/program.h"
#include "compiler/target/options.h"

namespace lmc {

/// Prepares a scheduled program for the views that a caller may bind to its inputs and outputs.
/// A runtime has no compiler, so all that any view needs is made here:
///
/// - A launch that touches such a tensor keeps its kernel for dense views, and gains variants that
///   read the strides from memory: one for contiguous rows, and one for any strides.
/// - A tensor that any other command touches, or one tiny beside its kernel's work, gains kernels
///   that copy it from and to a view, for the layouts that the command cannot take.
/// - Each entry point lists the inputs that an output may replace in place.
void prepare_for_views(Program& program, const CompileOptions& options);

}  // namespace lmc
