#pragma once

#include <memory>
#include <string>

#include "compiler/ir/bounds.h"

namespace lmc {

/// A count that follows from a call's dimensions, such as a kernel's blocks: an extent, or what
/// rounding up makes of some. It stays an extent, and so a plain number, wherever it can.
class Formula {
 public:
  /// As in schema/plan.fbs.
  enum class Operation { kAdd, kMultiply, kDivideUp };
  struct Step;

  Formula(int64_t number = 0) : extent_(number) {}     // NOLINT(google-explicit-constructor)
  Formula(Dim extent) : extent_(std::move(extent)) {}  // NOLINT(google-explicit-constructor)

  /// Its last step, or null if it is an extent.
  const Step* step() const { return step_.get(); }
  const Dim& extent() const { return extent_; }
  int64_t bound() const;
  bool is_static() const { return !step_ && extent_.is_static(); }
  bool is(int64_t number) const { return !step_ && extent_ == number; }

  friend Formula operator+(const Formula& a, const Formula& b);
  friend Formula operator*(const Formula& a, const Formula& b);
  friend Formula ceil_div(const Formula& a, int64_t divisor);

 private:
  explicit Formula(Step step);

  Dim extent_;
  std::shared_ptr<const Step> step_;
};

struct Formula::Step {
  Operation operation;
  Formula a;
  Formula b;
};

Formula ceil_div(const Formula& a, int64_t divisor);

/// Where a bounded dimension stands among those that a call gives.
int64_t position_of(const std::string& dimension, const Bindings& bounds);

/// As C++: a plain number, or else a cast to `type`. A kernel has the call's dimensions as d0,
/// d1...
std::string source_text(const Formula& formula, std::string_view type = "index_t");

}  // namespace lmc
