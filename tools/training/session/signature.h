#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/compiling/model/model.h"

namespace lmc {

/// What an entry point takes and gives, in the model's own types and dimensions.
struct Signature {
  struct Input {
    std::string name;
    Type type;
  };
  std::string entry;
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  std::vector<Shape> output_shapes;
  bool has_parameters = false;

  /// With no name, takes the only entry point, else `forward`. Throws Error with the choices.
  static Signature of(const Model& model, const std::optional<std::string>& entry);
};

}  // namespace lmc
