#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"

namespace lmc {

/// All that the compiler knows about an op. Constructing a RegisteredOp makes it known by name.
struct OpDef {
  std::string_view name;

  /// The result types. Throws Error, in the user's names, for operands that do not fit. Ops whose
  /// type does not follow from their operands (constant, cast, reshape, ...) check the type that
  /// the node's result already has, and return it.
  std::vector<Type> (*infer)(const Node& node) = nullptr;

  /// The gradient of each operand, given those of the results. A null Value stands for zero on
  /// either side, and some result has a gradient. Null for an op that no gradient flows through.
  Values (*gradient)(const Node& node, const Values& result_gradients) = nullptr;

  /// For an elementwise op, whose operands all have its shape: one element as a C++ expression,
  /// with {0}, {1}, ... for the operands. It may call the functions of each back end's prelude,
  /// such as exp_ and max_. The emitter converts it to the result type.
  std::string_view scalar = {};
  /// What takes its place for integers, if `scalar` could overflow, which C++ leaves undefined.
  std::string_view wrapping = {};

  /// The same on constants.
  double (*fold)(std::span<const double> operands) = nullptr;

  bool is_elementwise() const { return !scalar.empty(); }
  std::string formula(DType result) const {
    return std::string(is_float(result) || wrapping.empty() ? scalar : wrapping);
  }
};

struct RegisteredOp : OpDef {
  explicit RegisteredOp(const OpDef& definition);
};

/// Null if there is none.
const OpDef* find_op(std::string_view name);
std::vector<const OpDef*> all_ops();

}  // namespace lmc
