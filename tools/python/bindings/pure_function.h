// Entry points for a framework that owns the parameters and state, and asks for gradients itself.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/module.h"

namespace lmc::python {

/// Groups of globals that cross as one tensor, along a new first axis: its name, and theirs.
using Stacks = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// A model with this one entry point, and no globals. After its own inputs come the stacks, the
/// parameters, and each other global that it loads. The last value of a stack is the output
/// NAME.next. Random numbers depend on the input `random.seed` alone. Outputs that are floats
/// may be cast to one type.
Module pure_function(const Module& model, const std::string& entry, const Stacks& stacks,
                     std::optional<DType> floats);

/// The names and types of the inputs, or of the outputs, of a model's first entry point.
using Ports = std::vector<std::pair<std::string, Type>>;
Ports inputs_of(const Module& model);
Ports outputs_of(const Module& model);

/// Records a pure function again, on other inputs, and returns its outputs.
Values inline_function(const Module& model, const Values& inputs);

/// A copy whose extents are numbers.
Module with_dimensions(const Module& model, const Bindings& dimensions);

}  // namespace lmc::python
