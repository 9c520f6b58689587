#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/core/plan.h"
#include "runtime/cpu/instruction_set.h"
#include "runtime/cpu/shared_object.h"
#include "runtime/cpu/thread_pool.h"

namespace lmc::runtime {

/// A matrix product of one shape and layout, cut into tasks for the threads.
///
/// The order of its sums depends on its shape alone, and so its bits on no number of threads.
class CpuProduct {
 public:
  struct Operands {
    const std::byte* a;
    const std::byte* b;
    std::byte* c;
    const std::byte* packed_b;  ///< what pack_b made of `b`; may be null unless it is quantised
    std::byte* workspace;
    CpuKernel epilogue;  ///< or null
    void* const* epilogue_arguments;
    bool is_odd_step = false;  ///< of the loop around it
  };

  /// Throws Error for a type that the CPU does not multiply. Borrows the product and the pool.
  static std::unique_ptr<CpuProduct> make(const Product& product, const InstructionSet& set,
                                          ThreadPool& pool);
  virtual ~CpuProduct() = default;

  /// Both are multiples of a cache line, to which both kinds of memory should be aligned.
  virtual int64_t workspace_bytes() const = 0;
  virtual int64_t packed_b_bytes() const = 0;

  /// Does once, for several runs with one `b`, the rearranging that each would do.
  virtual void pack_b(const std::byte* b, std::byte* packed_b, std::byte* workspace) const = 0;
  virtual void run(const Operands& operands) const = 0;
};

}  // namespace lmc::runtime
