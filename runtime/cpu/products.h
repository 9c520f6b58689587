#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "runtime/cpu/host.h"
#include "runtime/cpu/product.h"

namespace lmc::runtime {

/// The products of a device, their workspace, and the packed copies of their right operands.
///
/// A copy lasts as long as is safe and pays: until a parameter changes, for one loop, or not at
/// all.
class Products {
 public:
  /// Borrows both.
  Products(const InstructionSet& set, ThreadPool& pool) : set_(set), pool_(pool) {}

  /// Makes and allocates all that the products in a command of an entry need to run.
  void prepare(const Command& outermost);
  void forget(const Product& product) { prepared_.erase(&product); }
  void note_changed_parameters();
  /// Takes the lasting copies of a device with the same weights. Whichever needs one first packs
  /// it.
  void share_copies(const Products& source);

  /// Fills in the workspace and packed b.
  void run(const Product& product, CpuProduct::Operands operands, Iterations iterations);

 private:
  struct LastingCopy {
    Workspace memory;
    std::atomic<bool> is_current = false;
    std::mutex packing;
  };

  struct Prepared {
    std::unique_ptr<CpuProduct> code;
    const std::shared_ptr<LastingCopy>* lasting = nullptr;  ///< in `lasting_`
    int64_t passing_offset = -1;                            ///< of any other copy
  };

  /// All that the content of a copy depends on, so that entry points can share it.
  using CopyKey =
      std::tuple<int64_t, int64_t, bool, int64_t, int64_t, int64_t, bool, int64_t, int64_t>;

  const InstructionSet& set_;
  ThreadPool& pool_;
  std::unordered_map<const Product*, Prepared> prepared_;
  std::map<CopyKey, std::shared_ptr<LastingCopy>> lasting_;
  Workspace passing_;
  Workspace workspace_;
};

}  // namespace lmc::runtime
