#pragma once

#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"

namespace lmc {

/// Reads a scan's body as sums and products, so that the way it was spelled does not matter.
class StepAlgebra {
 public:
  /// The columns of a value from `start` on, along its last axis.
  struct Term {
    Value value;
    Dim start;
  };
  struct Monomial {
    double coefficient;
    Values factors;
  };
  using Polynomial = std::vector<Monomial>;

  explicit StepAlgebra(Scan scan);

  /// Whether it depends on a carry or a sequence.
  bool varies(Value value) const { return varying_.contains(value); }
  /// The first value of the body that computes the same.
  Value first(Value value) const { return lookup(firsts_, value); }

  /// What adds up to a value, through slices of columns and repetitions of rows. Zeros are left
  /// out. Nothing if there are very many.
  std::optional<std::vector<Term>> terms(Value value) const;

  /// The value multiplied out, as far as what is no sum or product. Nothing if that is long.
  std::optional<Polynomial> expand(Value value) const;

 private:
  std::optional<Polynomial> expand(Value value, int depth) const;

  std::unordered_set<Value> varying_;
  ValueMap firsts_;
};

}  // namespace lmc
