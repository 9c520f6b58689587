// A graph without a `validate` is given a copy of its training loss, which must lose its dropout.
#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Takes the dropout out of such a copy, and returns whether it had any. A `validate` that the user
/// recorded is left alone.
///
/// Dropout is known by its equation, whoever wrote it: a select between 0 and x / (1 - p), on a
/// random mask that chooses 0 with probability p. Its mean is x, which takes its place.
bool remove_dropout_from_validation(Module& module);

/// Whether the function has a `random` op.
bool draws_random_numbers(const Function& function);

}  // namespace lmc
