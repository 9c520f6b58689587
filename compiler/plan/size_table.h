#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "compiler/kernel/formula.h"
#include "schema/plan_generated.h"

namespace lmc {

/// Turns counts into a plan's sizes, and gathers the formulas that those stand for.
class SizeTable {
 public:
  explicit SizeTable(size_t bounded_dimensions) : first_(bounded_dimensions) {}

  int64_t operator()(const Formula& formula);
  std::vector<int64_t> operator()(const Shape& shape);

  const std::vector<plan::Formula>& formulas() const { return formulas_; }

 private:
  int64_t polynomial(const Dim& dim, const Bindings* bounds);
  int64_t symbol(const std::string& name, const Bindings* bounds);
  int64_t step(Formula::Operation operation, int64_t a, int64_t b);

  size_t first_;
  std::vector<plan::Formula> formulas_;
  std::map<std::tuple<Formula::Operation, int64_t, int64_t>, int64_t> known_;
};

}  // namespace lmc
