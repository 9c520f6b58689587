#pragma once

#include <map>
#include <string>
#include <string_view>

#include "compiler/ir/module.h"
#include "lmc/runtime.h"
#include "runtime/ranks/world.h"

namespace lmc {

/// The tensors of which a rank's plan holds only its own rows. Through this, tasks and checkpoints
/// deal in whole batches, and need not know of ranks.
class DividedTensors {
 public:
  /// There are none.
  DividedTensors() = default;
  /// Of a module that is not compiled yet.
  DividedTensors(const Module& module, runtime::World& world);

  /// A tensor of the plan, as it would be in a single process.
  const lmc_tensor_info& whole(const lmc_tensor_info& own) const;
  /// This rank's part of a view of the whole tensor.
  lmc_view own_rows(std::string_view name, lmc_view view) const;
  /// Copies the whole tensor to `target`. If it is divided, all ranks must call this.
  void read(lmc_instance* instance, const lmc_tensor_info& own, char* target) const;

 private:
  runtime::World* world_ = nullptr;
  int64_t rows_ = 0;
  std::map<std::string, size_t, std::less<>> axes_;
  mutable std::map<std::string, lmc_tensor_info> wholes_;
};

}  // namespace lmc
