#pragma once

#include "tools/training/session/caller.h"

namespace lmc {

/// While a run can save its work, SIGINT and SIGTERM ask it to stop. At any other time they end
/// the process.
class StopOnSignal : public Caller {
 public:
  bool asks_to_stop() const override;
  void set_stoppable(bool is_stoppable) override;

 private:
  void (*previous_interrupt_)(int) = nullptr;
  void (*previous_terminate_)(int) = nullptr;
};

}  // namespace lmc
