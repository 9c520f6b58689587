#pragma once

#include <vector>

#include "runtime/core/plan.h"
#include "runtime/cuda/driver.h"

namespace lmc::runtime::cuda {

/// The most blocks in a cluster, if each takes all the shared memory that it can.
int largest_cluster(const Gpu& gpu);

/// A plan's compiled kernels, loaded into the current context.
class Kernels {
 public:
  Kernels(const Plan& plan, const lmc_gpu_info& gpu);

  /// Throws Error if this GPU cannot hold together the blocks that wait for each other: a cluster,
  /// or the whole grid.
  void check_residency(const Launch& launch) const;
  void enqueue(const Launch& launch, const Site& site) const;

 private:
  const Plan& plan_;
  lmc_gpu_info gpu_;
  std::vector<Owned<CUmodule>> modules_;
  std::vector<CUfunction> functions_;
};

}  // namespace lmc::runtime::cuda
