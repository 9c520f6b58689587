#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "schema/plan_generated.h"

namespace lmc {

/// What a plan's sizes come to, for one call's bounded dimensions. plan.fbs has the rule.
class Sizes {
 public:
  /// The size that stands for the first dimension.
  static constexpr int64_t kFirst = std::numeric_limits<int64_t>::min();

  /// Throws Error for a formula that has no value.
  Sizes(std::vector<int64_t> dimensions, std::span<const plan::Formula> formulas);

  int64_t operator()(int64_t size) const;
  std::vector<int64_t> operator()(std::vector<int64_t> sizes) const;

 private:
  std::vector<int64_t> values_;
};

}  // namespace lmc
