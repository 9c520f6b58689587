#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/type.h"

namespace lmc {

/// Finds the dimensions that give tensors their extents, and remembers what decided each.
class DimensionSolver {
 public:
  /// A tensor's shape in the model, and its extents in a file.
  struct Sample {
    std::string description;
    Shape shape;
    Extents extents;
  };

  /// The first binding of a name stands. `origin` follows "batch=4" in messages.
  void bind(const std::string& name, int64_t extent, const std::string& origin);
  /// Solves each axis that has one open dimension, such as `steps+1`, until none is left. Earlier
  /// samples decide first. An axis with no solution binds nothing.
  void solve(const std::vector<Sample>& samples);

  const Bindings& bindings() const { return bindings_; }
  /// "batch=4 from the input 'x'", for each dimension in the shape. All must be bound.
  std::vector<std::string> explain(const Shape& shape) const;

 private:
  bool solve_axis(const Dim& dim, int64_t extent, const std::string& description);

  Bindings bindings_;
  std::map<std::string, std::string> origins_;
};

}  // namespace lmc
