#include "tools/lmrun/signals.h"

#include <atomic>
#include <csignal>

namespace lmc {
namespace {

std::atomic<bool> has_signal = false;

void note_signal(int /*signal*/) { has_signal = true; }

}  // namespace

bool StopOnSignal::asks_to_stop() const { return has_signal; }

void StopOnSignal::set_stoppable(bool is_stoppable) {
  previous_interrupt_ = std::signal(SIGINT, is_stoppable ? note_signal : previous_interrupt_);
  previous_terminate_ = std::signal(SIGTERM, is_stoppable ? note_signal : previous_terminate_);
  if (!is_stoppable) has_signal = false;
}

}  // namespace lmc
