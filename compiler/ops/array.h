#pragma once

#include <vector>

#include "compiler/ir/op_def.h"

namespace lmc {

/// A constant whose attribute `elements` lists them in row-major order.
extern const RegisteredOp kArray;

std::vector<Number> elements_of(const Node& array);

}  // namespace lmc
