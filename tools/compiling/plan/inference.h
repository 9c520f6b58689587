#pragma once

#include <string>
#include <vector>

#include "tools/compiling/model/model.h"

namespace lmc {

/// The entry points of a plan that is to be deployed: those `named`, or else all that do not train.
/// Throws Error unless the model has all that such a plan must carry.
std::vector<std::string> inference_entries(const Model& model, std::vector<std::string> named);

}  // namespace lmc
