#include "tools/training/session/launch.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <memory>
#include <streambuf>
#include <vector>

#include "runtime/cpu/host.h"
#include "support/error.h"
#include "tools/command_line/run_tool.h"

namespace lmc {
namespace {

/// As Open MPI's, Slurm's or another launcher says. A job script that Slurm runs has none of these.
int64_t processes_launched() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(name)) return std::atoll(count);
  }
  return 1;
}

/// While it lives, what is written to the stream is lost.
class Silence : std::streambuf {
 public:
  explicit Silence(std::ostream& stream) : stream_(stream), usual_(stream.rdbuf(this)) {}
  Silence(const Silence&) = delete;
  Silence& operator=(const Silence&) = delete;
  ~Silence() override { stream_.rdbuf(usual_); }

 private:
  int_type overflow(int_type letter) override { return traits_type::not_eof(letter); }

  std::ostream& stream_;
  std::streambuf* usual_;
};

// The main thread is stuck, so nothing can unwind. Files are replaced in one step, and stay whole.
[[noreturn]] void give_up(std::string_view what, int64_t seconds, bool trains) {
  const std::string message = strf(
      "lmrun: error: rank {} has waited {} s for the other ranks in {}: one has died or stalled\n"
      "{}  to fix: {}; if a rank was only slow, raise --rank-timeout\n",
      world().self().rank, seconds, what, trains ? "  kept:   the last checkpoint, if any\n" : "",
      trains ? "go on with `lmrun train --resume FOLDER`" : "start again");
  std::fputs(message.c_str(), stderr);
  std::_Exit(EXIT_FAILURE);
}

void run_joined(std::string_view command, int64_t launched, const std::function<void()>& run) {
  if (world().self().ranks != launched) {
    throw Error(
        "the launcher started {} processes, but Open MPI joins {}\n"
        "  to fix: start them with Open MPI's mpirun, or with `srun --mpi=pmix`;\n"
        "          or give --alone to processes that are not one run",
        launched, world().self().ranks);
  }
  world().require_same(strf("{} {}", command, lmc_version()), "command or version");
  if (world().is_first()) return run();
  const Silence results(std::cout);
  const Silence notes(std::cerr);
  run();
}

}  // namespace

void run_as_rank(std::string_view command, const RunFlags& flags,
                 const std::function<void()>& run) {
  const int64_t launched = processes_launched();
  if (flags.is_alone || launched <= 1) return run();
  world().join(flags.rank_timeout, [seconds = flags.rank_timeout, trains = command == "train"](
                                       std::string_view what) { give_up(what, seconds, trains); });
  try {
    run_joined(command, launched, run);
  } catch (const std::exception& error) {
    // A failing status would have the launcher end the rank that reports it too soon.
    if (world().fail(error.what())) return;
    if (world().is_first()) throw;
    throw Error("rank {}: {}", world().self().rank, error.what());
  }
  world().leave();
}

void note_separate_copies(std::string_view command) {
  if (const int64_t launched = processes_launched(); launched > 1) {
    print_note(strf("{} is not divided among ranks: each of the {} processes runs all of it",
                    command, launched));
  }
}

std::optional<int64_t> common_budget(std::optional<int64_t> own) {
  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  const int64_t bytes = own.value_or(kNone);
  std::vector<int64_t> all(world().self().ranks);
  world().start_gather(&bytes, sizeof bytes, all.data());
  world().finish("the start");
  const int64_t least = std::ranges::min(all);
  return least == kNone ? std::nullopt : std::optional(least);
}

InstanceHandle create_instance_of_rank(const lmc_plan& plan, int threads) {
  if (world().is_alone()) return create_instance(plan, threads);
  if (lmc_plan_device(&plan) == std::string_view("cpu")) {
    const int share = std::max(runtime::available_threads() / world().sharers(), 1);
    return create_instance(plan, threads > 0 ? threads : share);
  }
  // A scheduler may show each rank its own GPU alone.
  lmc_gpu_info second{};
  const std::unique_ptr<lmc_status, DestroyHandle> sees_one(lmc_gpu_query(1, &second));
  return create_instance(plan, threads, sees_one ? 0 : world().local_rank());
}

}  // namespace lmc
