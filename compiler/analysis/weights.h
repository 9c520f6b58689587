#pragma once

#include <set>
#include <string>

#include "compiler/ir/module.h"

namespace lmc {

/// The values that only a caller can change: parameters that no function stores, and their casts,
/// pads, concats and views other than broadcasts.
class FixedWeights {
 public:
  explicit FixedWeights(const Module& module);

  bool contains(Value value) const;

 private:
  std::set<std::string> parameters_;
};

}  // namespace lmc
