#pragma once

#include <cstdint>
#include <vector>

#include "runtime/core/plan.h"
#include "runtime/cpu/products.h"
#include "runtime/cpu/shared_object.h"
#include "runtime/cpu/thread_pool.h"

namespace lmc::runtime {

/// A plan's loaded kernels, and the threads that run its launches and products.
class CpuExecutor {
 public:
  /// With 0 threads, it uses all that it may.
  CpuExecutor(const Plan& plan, int threads);

  ThreadPool& pool() { return pool_; }
  Products& products() { return products_; }

  /// Makes and allocates all that an entry's commands need to run.
  void prepare(const Entry& entry);
  void forget(const Entry& entry);

  /// A launch or a product.
  void run(const Command& command, Bases bases, Iterations iterations);

 private:
  /// Leaves the kernel's arguments in `arguments_`.
  CpuKernel kernel_of(const Launch& launch, Bases bases, Iterations iterations);

  const InstructionSet& set_;
  std::vector<SharedObject> objects_;
  std::vector<CpuKernel> kernels_;
  ThreadPool pool_;
  Products products_;
  std::vector<void*> arguments_;
};

}  // namespace lmc::runtime
