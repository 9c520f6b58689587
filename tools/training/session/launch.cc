#include "tools/training/session/launch.h"

#include <cstdio>
#include <cstdlib>

#include "support/error.h"
#include "tools/common/console.h"

namespace lmc {
namespace {

/// As Open MPI's, Slurm's or another launcher says. A job script that Slurm runs has none of these.
int64_t processes_launched() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(name)) return std::atoll(count);
  }
  return 1;
}

class Silence : public Console {
  void write(Stream /*stream*/, std::string_view /*lines*/) override {}
};

// The command's thread is stuck, so nothing can unwind. Files are replaced in one step, and stay
// whole.
[[noreturn]] void give_up(int64_t rank, std::string_view what, int64_t seconds, bool trains) {
  const std::string message = strf(
      "lmrun: error: rank {} has waited {} s for the other ranks in {}: one has died or stalled\n"
      "{}  to fix: {}; if a rank was only slow, raise --rank-timeout\n",
      rank, seconds, what, trains ? "  kept:   the last checkpoint, if any\n" : "",
      trains ? "go on with `lmrun train --resume FOLDER`" : "start again");
  std::fputs(message.c_str(), stderr);
  std::_Exit(EXIT_FAILURE);
}

void run_joined(std::string_view command, int64_t launched, World& world,
                const std::function<void()>& run) {
  if (world.self().ranks != launched) {
    throw Error(
        "the launcher started {} processes, but Open MPI joins {}\n"
        "  to fix: start them with Open MPI's mpirun, or with `srun --mpi=pmix`;\n"
        "          or give --alone to processes that are not one run",
        launched, world.self().ranks);
  }
  world.require_same(strf("{} {}", command, lmc_version()), "command or version");
  if (world.is_first()) return run();
  Silence silence;
  const Redirection muted(silence);
  run();
}

}  // namespace

void run_as_rank(std::string_view command, const RunFlags& flags, World& world,
                 const std::function<void()>& run) {
  const int64_t launched = processes_launched();
  if (flags.is_alone || launched <= 1) return run();
  world.join(flags.rank_timeout,
             [&world, seconds = flags.rank_timeout, trains = command == "train"](
                 std::string_view what) { give_up(world.self().rank, what, seconds, trains); });
  try {
    run_joined(command, launched, world, run);
  } catch (const std::exception& error) {
    // A failing status would have the launcher end the rank that reports it too soon.
    if (world.fail(error.what())) return;
    if (world.is_first()) throw;
    throw Error("rank {}: {}", world.self().rank, error.what());
  }
  world.leave();
}

void note_separate_copies(std::string_view command) {
  if (const int64_t launched = processes_launched(); launched > 1) {
    print_note(strf("{} is not divided among ranks: each of the {} processes runs all of it",
                    command, launched));
  }
}

}  // namespace lmc
