#pragma once

#include <cstdint>
#include <memory>

#include "runtime/core/plan.h"

namespace lmc::runtime {

/// One call of a stateless plan, whose arguments have been checked.
struct Call {
  const Entry& entry;
  Bases bases;
  int64_t cleared_saved_bytes;  ///< 0 for a backward call
  void* stream;
};

/// The means to run a stateless plan's commands, on memory that it does not own. One thread at a
/// time may use it.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  /// Prepares an entry of the plan, at any dimensions, to be called. Returns the bytes that
  /// libraries need, which follow the entry's own in its workspace.
  virtual int64_t adopt(const Entry& entry) = 0;
  virtual void forget(const Entry& entry) = 0;

  virtual void launch(const Call& call) = 0;
  /// For the calls so far, but not for those that went into a graph of the caller's.
  virtual void wait() = 0;

  /// Host memory that kernels can write, at `fault_address`.
  virtual volatile Fault& fault() = 0;
  virtual uintptr_t fault_address() = 0;
};

/// For the device that the plan was compiled for. It borrows the plan.
std::unique_ptr<Launcher> make_launcher(const Plan& plan, const lmc_options& options);

}  // namespace lmc::runtime
