#pragma once

#include <exception>

namespace lmc {

struct Interrupted : std::exception {};

/// While one lives, SIGINT and SIGTERM make throw_if_interrupted throw instead of ending the
/// process, so that a run can stop between two steps and save its work.
class CatchInterruptions {
 public:
  CatchInterruptions();
  ~CatchInterruptions();
  CatchInterruptions(const CatchInterruptions&) = delete;
  CatchInterruptions& operator=(const CatchInterruptions&) = delete;

 private:
  void (*previous_interrupt_)(int);
  void (*previous_terminate_)(int);
};

/// Every rank must call these at the same points. A signal to one stops them all.
bool is_interrupted();
void throw_if_interrupted();

}  // namespace lmc
