#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/kernel/program.h"

namespace lmc::c {

/// Each parameter's elements, dense and of its own type.
using Weights = std::map<std::string, std::string>;

/// The constant arrays of the source. It has only those that were asked for.
class WeightArrays {
 public:
  /// It refers to both. Throws Error if a parameter is missing.
  WeightArrays(const Program& program, const Weights& weights);

  bool contains(BufferId buffer) const { return parameters_.contains(buffer); }
  /// The name of the array with the parameter as it is.
  std::string whole(BufferId buffer);
  /// The same for its elements at these positions, where -1 stands for a zero.
  std::string rearranged(BufferId buffer, std::vector<int64_t> positions);

  const std::string& definitions() const { return definitions_; }

 private:
  const Weights& weights_;
  std::map<BufferId, const Tensor*> parameters_;
  std::map<std::pair<BufferId, std::vector<int64_t>>, std::string> names_;
  std::string definitions_;
};

}  // namespace lmc::c
