#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "compiler/ir/module.h"
#include "compiler/onnx/import/integer.h"
#include "compiler/onnx/unique_names.h"

namespace lmc::onnx {

/// Thrown when the graph shows that a dimension is not free: two inputs name one batch differently,
/// say. Types that hold it are already recorded, so the import starts again with this in hand.
struct Equation {
  std::string dimension;  ///< or a multiple of a quotient
  Dim value;              ///< in dimensions that were declared before it
  std::string premise;    ///< the fingerprints of what these names stood for
};

using Equations = std::map<std::string, Equation>;

/// The module's dimensions, and the function that computes those that no input's shape gives.
class Dimensions {
 public:
  Dimensions(Module& module, UniqueNames& names, const Equations& equations)
      : module_(module), names_(names), equations_(equations) {}

  /// A dynamic axis of an input. Axes of one name are equal.
  Dim of_input(const std::string& name);
  /// A formula becomes a dimension, named after `hint`.
  Dim extent(const Integer& integer, std::string_view hint);
  /// Raises the defaults of its dimensions until it is at least 1, as a model must be sound under
  /// them: a long window may need more than the usual extent.
  void make_room(const Dim& extent);
  /// Has the function check a condition, under a name that says what must hold.
  void check(const Integer& condition, std::string_view name);
  /// Throws the Equation that makes the two equal, if they differ and there is one.
  void unify(const Dim& a, const Dim& b) const;

  int64_t op_count() const { return std::ssize(function_.front().body.nodes); }
  /// Adds the function to the module, if it has anything to do.
  void finish(const std::string& name);

 private:
  /// In the function, where all arithmetic is f64.
  struct Computed {
    Value value;
    double usual;             ///< under the dimensions' defaults
    std::string fingerprint;  ///< of its formula; the same in every reading of the graph
  };
  struct Declared {
    size_t order;
    std::optional<Computed> computed;
  };

  /// `own` is the fingerprint of the dimension that is solved for.
  std::optional<Dim> solution(const std::string& name, const std::string& own) const;
  /// Replaces each quotient that an equation has solved for.
  Dim with_solutions(const Dim& polynomial);
  /// If `solved` is one dimension plus a number, looks for a default of it that makes both equal.
  void agree_by_default(const Dim& solved, const Dim& quotient);
  /// A quotient comes after all that it holds.
  std::pair<size_t, size_t> order_of(const std::string& symbol) const;
  std::string premise(std::string own, const Dim& value) const;
  /// That of an input's axis is its name. Empty for a name that is not declared.
  std::string fingerprint(const std::string& name) const;
  Dim declare(const std::string& name, int64_t usual, std::optional<Computed> computed = {});
  void give(const std::string& name, Value value);
  Computed compute(const Integer& integer);
  Computed compute(const Dim& polynomial);
  Computed compute_symbol(const std::string& symbol);
  Computed compute_element(Value input, int64_t index);
  Computed apply(const OpDef& op, const std::vector<Computed>& operands);
  Computed leaf(const Dim& dim);
  Function& function() { return function_.front(); }

  Module& module_;
  UniqueNames& names_;
  const Equations& equations_;
  std::map<std::string, Dim> input_axes_;
  std::map<std::string, Declared> declared_;
  std::list<Function> function_ = std::list<Function>(1);
  std::unordered_map<Value, Value> arguments_;
  // Equal formulas get one value, and so one dimension.
  std::map<std::shared_ptr<const Formula>, Computed> formulas_;
  std::map<std::string, Computed> by_recipe_;
  std::unordered_map<Value, Dim> extents_;
  std::set<std::string> solved_quotients_;
};

}  // namespace lmc::onnx
