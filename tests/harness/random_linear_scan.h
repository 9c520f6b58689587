#pragma once

#include "compiler/ir/module.h"

namespace lmc::testing {

/// An entry point `run` with one scan whose transition is linear, elementwise or by a small matrix,
/// and the gradients of all its inputs. It may have lengths and resets, and emits what is not
/// linear.
Module record_random_linear_scan(int seed);

}  // namespace lmc::testing
