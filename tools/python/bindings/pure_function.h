// Entry points for a framework that owns the parameters and state, and asks for gradients itself.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/module.h"

namespace lmc::python {

/// Groups of globals that cross as one tensor, along a new first axis: its name, and theirs.
using Stacks = std::map<std::string, std::vector<std::string>>;

/// A model with this one entry point, and no globals. Each stack, and each other global that it
/// loads, becomes an input of that name. The last value of a stack is the output NAME.next.
Module pure_function(const Module& model, const std::string& entry, const Stacks& stacks);

/// Of such a model, the product of its Jacobian with a cotangent. It has the same inputs, and
/// NAME.cotangent for each of `outputs`; it gives NAME.gradient for each of `inputs`. It computes
/// the function again, so a caller keeps only the inputs between the two.
Module gradient_function(const Module& model, const std::string& entry, const Stacks& stacks,
                         const std::vector<std::string>& outputs,
                         const std::vector<std::string>& inputs);

std::vector<std::string> input_names(const Module& model, const std::string& entry);

/// Whether the model has an index that could be out of range.
bool has_indices(Module& model);

}  // namespace lmc::python
