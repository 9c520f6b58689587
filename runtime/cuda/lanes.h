#pragma once

#include <functional>
#include <map>

#include "runtime/core/plan.h"
#include "runtime/cuda/driver.h"

namespace lmc::runtime::cuda {

/// A stream for each lane that a plan uses, and always one for lane 0.
class Lanes {
 public:
  explicit Lanes(const Plan& plan);

  CUstream stream(uint32_t lane) const { return streams_.at(lane).get(); }

  /// Calls `enqueue` with each of the entry's commands and its lane's stream. The lanes fork from
  /// `origin`, which is capturing, and join it again.
  void spread(const Entry& entry, CUstream origin,
              const std::function<void(const Command&, CUstream)>& enqueue) const;

 private:
  void add(uint32_t lane);

  std::map<uint32_t, Owned<CUstream>> streams_;
};

}  // namespace lmc::runtime::cuda
