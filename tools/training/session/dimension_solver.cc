#include "tools/training/session/dimension_solver.h"

#include <algorithm>
#include <optional>
#include <set>

#include "compiler/ir/division.h"
#include "support/format.h"

namespace lmc {
namespace {

std::set<std::string> symbols_in(const Shape& shape) {
  std::set<std::string> names;
  for (const Dim& dim : shape) names.merge(dimensions_in(dim));
  return names;
}

/// Several values of the dimension then give one extent, so that tells nothing.
bool is_divided(const std::string& name, const Dim& dim) {
  for (const auto& [symbols, coefficient] : dim.terms()) {
    for (const std::string& symbol : symbols) {
      if (symbol != name && dimensions_in(Dim::symbol(symbol)).contains(name)) return true;
    }
  }
  return false;
}

/// A value of `name`, from 0 up, that makes `dim` equal `extent`.
std::optional<int64_t> find_root(const Dim& dim, int64_t extent, const std::string& name,
                                 Bindings bindings) {
  const auto at = [&](int64_t value) {
    bindings[name] = value;
    return dim.evaluate(bindings);
  };
  const bool is_linear = std::ranges::all_of(
      dim.terms(), [&name](const auto& term) { return std::ranges::count(term.first, name) <= 1; });
  int64_t root = 0;
  if (!is_linear) {
    while (root < extent && at(root) < extent) ++root;
  } else if (const int64_t slope = at(1) - at(0); slope != 0) {
    root = (extent - at(0)) / slope;
  } else {
    return std::nullopt;
  }
  return root >= 0 && at(root) == extent ? std::optional(root) : std::nullopt;
}

}  // namespace

void DimensionSolver::bind(const std::string& name, int64_t extent, const std::string& origin) {
  bindings_.emplace(name, extent);
  origins_.emplace(name, origin);
}

void DimensionSolver::solve(const std::vector<Sample>& samples) {
  for (bool progress = true; progress;) {
    progress = false;
    for (const auto& [description, shape, extents] : samples) {
      if (shape.size() != extents.size()) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        progress |= solve_axis(shape[axis], extents[axis], description);
      }
    }
  }
}

bool DimensionSolver::solve_axis(const Dim& dim, int64_t extent, const std::string& description) {
  std::set<std::string> open = symbols_in({dim});
  std::erase_if(open, [this](const std::string& name) { return bindings_.contains(name); });
  if (open.size() != 1 || is_divided(*open.begin(), dim)) return false;
  const std::optional<int64_t> root = find_root(dim, extent, *open.begin(), bindings_);
  if (root) bind(*open.begin(), *root, "from " + description);
  return root.has_value();
}

std::vector<std::string> DimensionSolver::explain(const Shape& shape) const {
  std::vector<std::string> reasons;
  for (const std::string& name : symbols_in(shape)) {
    reasons.push_back(strf("{}={} {}", name, bindings_.at(name), origins_.at(name)));
  }
  return reasons;
}

}  // namespace lmc
