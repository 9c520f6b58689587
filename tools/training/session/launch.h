// A command as one of the processes that mpirun or srun started.
#pragma once

#include <functional>
#include <string_view>

#include "tools/training/session/caller.h"
#include "tools/training/session/flags.h"

namespace lmc {

/// Joins the other ranks if a launcher started any, and calls `run`. Only the first rank prints.
/// An error that several ranks meet is thrown on the first of them, and the others return.
void run_as_rank(std::string_view command, const RunFlags& flags, World& world,
                 const std::function<void()>& run);

/// For a command that is not divided: says so, if a launcher started several processes.
void note_separate_copies(std::string_view command);

}  // namespace lmc
