#pragma once

#include "compiler/ir/module.h"
#include "support/error.h"

namespace lmc {

/// A sound module is too large. A pass can make one so, as a gradient does by keeping every step.
struct LimitError : Error {
  using Error::Error;
};

inline constexpr int kMaxScanDepth = 16;
// Of a model as it is recorded or read. Passes may add to all three.
inline constexpr int64_t kMaxRank = 8;
inline constexpr int64_t kMaxOps = 100'000;
inline constexpr int64_t kMaxGlobals = 10'000;

/// Throws Error if a model of that size is past a limit. Readers ask as they go, to refuse quickly.
void verify_size(int64_t ops, int64_t globals);

/// Throws Error, naming the place, unless the module is well formed: values are defined before they
/// are used, every op accepts its operands and attributes and has the result types that it infers,
/// every extent is sound under the module's dimensions, and loads and stores fit their globals.
///
/// Names reach generated code, so they may hold only letters, digits and `_ . / : -`.
void verify(const Module& module);

/// `verify`, and what must hold of a model that is yet to be compiled: inputs and outputs have
/// names, one name means one tensor, no tensor has too many axes, and nothing
/// claims to be the compiler's own.
void verify_model(const Module& module);

}  // namespace lmc
