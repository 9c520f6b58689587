#pragma once

#include <functional>
#include <string>

#include "compiler/kernel/literal.h"
#include "compiler/kernel/scalar_graph.h"

namespace lmc {

/// The pattern with {0}, {1}, ... replaced.
std::string expand(std::string pattern, const std::vector<std::string>& operands);
/// "const float* __restrict__ a0", for each argument.
std::vector<std::string> parameters(const std::vector<Argument>& arguments);

/// ", i64 d0, i64 d1": the parameters that follow a GPU kernel's pointers. Without a `type`, the
/// arguments.
std::string dimension_list(size_t count, std::string_view type = "");

/// Scalars as C++, for every back end. Scalar 7 is called v7 and argument 2 is called a2: no name
/// from a model reaches generated source.
class ScalarText {
 public:
  /// What follows a scalar's name where the emitter keeps it in an array, such as "[l]".
  using Subscript = std::function<std::string(ScalarId)>;

  ScalarText(const ScalarGraph& graph, Subscript subscript)
      : graph_(graph), subscript_(std::move(subscript)) {}

  /// The line that defines index_t.
  std::string index_type() const;
  std::string type(ScalarId id) const;
  std::string name(ScalarId id) const;
  std::string index(const Index& index) const;
  /// For any scalar that the emitter does not define itself.
  std::string expression(ScalarId id) const;
  /// One step of a reduction.
  std::string fold(ScalarId reduction, const std::string& a, const std::string& b) const;
  std::string store(const Store& store) const;

 private:
  const ScalarGraph& graph_;
  Subscript subscript_;
};

/// The coordinates, for these extents, of the row-major position that `flat` names.
std::vector<std::string> coordinates(const std::string& flat, const std::vector<Formula>& extents);

}  // namespace lmc
