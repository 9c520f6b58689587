// The text form of the graph IR. docs/formats.md has its grammar.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/module.h"

namespace lmc {

/// Text that `parse` turns back into the same module. A value with no name is numbered, and the
/// second and later values of one name get `#1`, `#2`, ..., which is no part of the name.
std::string print(const Module& module);

/// A verified module. Throws Error that starts with `origin`, and where the fault is in one place,
/// its line and column.
Module parse(std::string_view text, std::string_view origin);

}  // namespace lmc
