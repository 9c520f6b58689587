#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"

namespace lmc::onnx {

struct Formula;

/// Starts the name of each dimension that a formula gives. Unlike an input's, it may be 0.
inline constexpr std::string_view kComputedPrefix = "extent_of_";

/// Of a dimension, or of a quotient.
bool may_be_zero(const std::string& symbol);

/// An integer that is known before the graph runs, and so may decide a shape.
///
/// ONNX computes shapes with tensors, and the IR has them in its types. Arithmetic on these gives a
/// Dim where it can, and else a formula, which Dimensions turns
/// into a dimension of its own. So an operator's shape rule is written once, for both.
///
/// An input's dimension is taken to be at least 1. A truth value is 0 or 1.
class Integer {
 public:
  Integer(int64_t number = 0) : polynomial_(number) {}             // NOLINT(*-explicit-constructor)
  Integer(Dim polynomial) : polynomial_(std::move(polynomial)) {}  // NOLINT(*-explicit-constructor)
  /// Of an input of the graph, in row-major order.
  static Integer element(Value input, int64_t index);

  /// Just one of these two is not null.
  const Dim* polynomial() const { return formula_ ? nullptr : &polynomial_; }
  const std::shared_ptr<const Formula>& formula() const { return formula_; }
  std::optional<int64_t> number() const;
  int depth() const;

  friend Integer operator+(const Integer& a, const Integer& b);
  friend Integer operator-(const Integer& a, const Integer& b);
  friend Integer operator*(const Integer& a, const Integer& b);
  /// Rounds toward zero.
  friend Integer operator/(const Integer& a, const Integer& b);
  friend Integer operator!(const Integer& truth) { return 1 - truth; }
  friend Integer minimum(const Integer& a, const Integer& b);
  friend Integer maximum(const Integer& a, const Integer& b);
  friend Integer less(const Integer& a, const Integer& b);
  friend Integer equal(const Integer& a, const Integer& b);
  friend Integer select(const Integer& condition, const Integer& a, const Integer& b);

 private:
  Integer(const OpDef& op, std::vector<Integer> operands);

  Dim polynomial_;
  std::shared_ptr<const Formula> formula_;
};

using Integers = std::vector<Integer>;

/// An elementwise op on its operands or, with no op, an element of an input.
struct Formula {
  const OpDef* op = nullptr;
  Integers operands;
  Value input;
  int64_t index = 0;
  int depth = 1;
};

}  // namespace lmc::onnx
