// Pictures of a model, in Graphviz's language. Names appear only as escaped text.
#pragma once

#include <string>

#include "compiler/ir/module.h"
#include "compiler/kernel/program.h"

namespace lmc {

/// A box for each op, and a frame for each entry point and each scan's body.
std::string to_dot(const Module& module);

/// A box for each kernel and product, and an arrow for each tensor that passes through memory.
std::string to_dot(const Program& program);

}  // namespace lmc
