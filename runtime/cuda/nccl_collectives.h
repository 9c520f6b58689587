#pragma once

#include <memory>
#include <string_view>

#include "runtime/core/plan.h"
#include "runtime/cuda/driver.h"
#include "runtime/ranks/world.h"

namespace lmc::runtime::cuda {

/// A plan's collectives, through NCCL. Destroy every graph that holds one of them first: NCCL waits
/// for that.
class Collectives {
 public:
  virtual ~Collectives() = default;

  /// The first call for each connects the GPUs: make that outside a capture.
  virtual void enqueue(const Collective& collective, const Site& site) = 0;
  /// Throws Error if a link to another rank has failed.
  virtual void check() const = 0;
};

/// Joins the GPU whose context is current to those of the other ranks, which must call this too.
std::unique_ptr<Collectives> load_nccl(World& world, std::string_view needed_by);

}  // namespace lmc::runtime::cuda
