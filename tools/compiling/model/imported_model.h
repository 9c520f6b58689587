// A model that was trained elsewhere keeps its file's precision, which its results were judged in.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/target.h"

namespace lmc {

/// Names the format that a model was imported from.
inline constexpr const char* kImportedProperty = "imported";

/// Sets that property in a model that `lmc import` stored without it.
void mark_if_imported(Module& module);

/// The precision for a model when none is asked for.
Precision usual_precision(const Module& module, const Target& target);

}  // namespace lmc
