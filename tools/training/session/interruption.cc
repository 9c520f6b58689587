#include "tools/training/session/interruption.h"

#include <atomic>
#include <csignal>

#include "tools/training/session/launch.h"

namespace lmc {
namespace {

std::atomic<bool> interrupted = false;

void note_interruption(int /*signal*/) { interrupted = true; }

}  // namespace

CatchInterruptions::CatchInterruptions()
    : previous_interrupt_(std::signal(SIGINT, note_interruption)),
      previous_terminate_(std::signal(SIGTERM, note_interruption)) {}

CatchInterruptions::~CatchInterruptions() {
  std::signal(SIGINT, previous_interrupt_);
  std::signal(SIGTERM, previous_terminate_);
  interrupted = false;
}

bool is_interrupted() { return world().any(interrupted, "a step"); }

void throw_if_interrupted() {
  if (is_interrupted()) throw Interrupted();
}

}  // namespace lmc
