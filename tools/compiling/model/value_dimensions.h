#pragma once

#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "runtime/core/safetensors.h"

// Dimensions that the values of inputs decide, such as a slice's bounds. The model computes them
// in a function of its own, whose outputs have the dimensions' names. An output that is a bool is a
// condition, which the inputs must meet.
namespace lmc {

/// "forward.dimensions"
std::string dimension_function_of(const std::string& entry);
bool is_dimension_function(const Function& function);
/// Whether it is the entry's, and takes inputs. The runtime then runs it before each call.
bool checks_inputs_of(const Function& function, const std::string& entry);

/// Gives `train_step` and `validate` the function of the entry point that they were made from.
void extend_dimension_function_to_training(Module& module);

/// A module with only that function, and its dimensions bound, for the interpreter.
Module function_alone(const Module& module, const std::string& name, const Bindings& known);

/// What that function gives for the entry's inputs: nothing if there is none. `known` has the
/// dimensions that the inputs' shapes decide. Throws Error if a result cannot be an extent.
Bindings dimensions_from_values(const Module& module, const std::string& entry,
                                const Bindings& known,
                                const std::vector<runtime::StoredTensor>& inputs);

/// What all such functions with no input give. These hold for every entry point.
Bindings derived_dimensions(const Module& module, const Bindings& known);

}  // namespace lmc
