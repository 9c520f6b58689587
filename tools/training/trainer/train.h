// What `lmrun train` does, for any caller.
#pragma once

#include "tools/training/session/caller.h"
#include "tools/training/session/flags.h"
#include "tools/training/trainer/run_result.h"

namespace lmc {

/// Starts a run or resumes one, writes its folder, and tests its weights. Prints only notes.
/// Throws Error if it fails or diverges, or if the caller stops it.
RunResult train(const TrainFlags& flags, Caller& caller);

}  // namespace lmc
