// Long work in the libraries, which must neither hold the GIL nor keep Ctrl-C waiting.
#pragma once

#include <functional>

#include "tools/training/session/caller.h"

namespace lmc::python {

/// What follows a signal, once the work has been asked to stop.
enum class OnSignal {
  kLeave,  ///< the work ends in the background
  kWait,   ///< for work that saves something; a second signal leaves it
};

/// Runs `work` on a thread of its own, while this one passes what it prints to sys.stdout and
/// sys.stderr, and runs Python's signal handlers. Throws what a handler raises, or Error if the
/// work fails. The work may outlive this call, so it must own all that it uses, and no Python
/// object.
void run_job(std::function<void(Caller&)> work, OnSignal on_signal);

}  // namespace lmc::python
