// The one op that multiplies and sums, under `matmul`, `linear` and `einsum`.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/graph.h"

namespace lmc {

/// An operand, with a letter for each of its axes.
struct Factor {
  Value value;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  /// Of those of its axes, in that order.
  Shape extents(std::string_view some) const;
  Dim elements(std::string_view some) const;
  /// The value with its axes in another order.
  Value as(std::string_view order) const;
  /// With one more axis in front, whose letter no contraction has.
  Factor stacked(Value runs) const;
};

/// result = sum of a * b, over the letters that the result lacks. A letter occurs in at least two
/// of the three, and once in each.
///
/// A `contract` node has the three in its attribute `subscripts`, as "bik,bkj->bij". Without that
/// it is [..., k] x [k, n], which is called a `matmul`.
struct Contraction {
  Factor a;
  Factor b;
  std::string result;

  static Contraction of(const Node& node);

  /// The letters of all three, of both operands alone, of a and the result, and of b and the
  /// result.
  std::string batch() const;
  std::string summed() const;
  std::string rows() const;
  std::string columns() const;

  /// The terms in each sum, and in all.
  Dim depth() const { return a.elements(summed()); }
  Dim multiplies() const { return a.value.type().elements() * b.elements(columns()); }
};

/// Records it. With no batch axis it is a `matmul` between views, which is what most passes work
/// on, and of integers it is a sum.
Value contract(const Contraction& contraction);

/// The same value as one elementwise product and its sum.
Value as_sum(const Contraction& contraction);
/// The same as [batch, m, k] x [batch, k, n] between views, which is what libraries take.
Value as_batched_matmul(const Contraction& contraction);

bool is_matmul(const Node& node);
bool is_batched(const Node& node);
/// The `matmul` that makes the value, or null.
Node* matmul_of(Value value);

}  // namespace lmc
